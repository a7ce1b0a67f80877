package protobuf

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarnstream/tarn/internal/decode/schema"
)

// errUntidy sends a message to its second reading, which cannot meet it.
var errUntidy = errors.New("the fields are out of order")

type reader struct {
	tally   *schema.Tally
	careful bool // Tidy each level first.

	// Scratch space.
	tidied  []byte
	text    []byte
	slots   []slot
	chosen  []*slot
	entries []entry
}

func (r *reader) reset() {
	const maxKeptBytes, maxKeptEntries = 64 << 10, 1 << 10
	if r.tidied = r.tidied[:0]; cap(r.tidied)+cap(r.text) > maxKeptBytes || cap(r.entries) > maxKeptEntries {
		r.tidied, r.text, r.entries = nil, nil, nil
	}
}

// run is the hot loop. It is one long function because a call for each field would double its cost.
func (r *reader) run(parent *op, body []byte) (err error) {
	if m := parent.field.message; r.careful || m.oneofs > 0 {
		if body, err = r.tidy(m, body); err != nil {
			return err
		}
	}
	pos, ops := 0, parent.children
	for i := 0; i < len(ops); i++ {
		o := &ops[i]
		if o.skips > 0 {
			var done int
			if done, pos = skip(ops[i:i+o.skips], body, pos); done > 0 {
				i += done - 1
				continue
			}
		}
		if o.code == opOther {
			rest, err := r.other(o, body[pos:])
			if pos = len(body) - len(rest); err != nil {
				return schema.In(o.node.Name, err)
			}
			continue
		}
		var tag, v uint64
		next := pos + 1
		if pos < len(body) {
			if tag = uint64(body[pos]); tag >= 0x80 {
				tag, next = varint(body, pos)
			}
		}
		switch {
		case tag != o.tag && o.zero:
		case tag != o.tag:
			if o.column != nil {
				o.column.AppendNull()
			}
			continue
		case next < len(body) && body[next] < 0x80:
			v, pos = uint64(body[next]), next+1
		default:
			if v, pos = varint(body, next); pos < 0 {
				return errUntidy
			}
		}
		start := pos
		if o.code >= opSkipBytes {
			if v > uint64(len(body)-pos) {
				return errUntidy
			}
			pos += int(v)
		}
		switch o.code {
		case opLong:
			o.column.AppendInt64(int64(v))
		case opInt64:
			err = o.node.Scalar.AppendInt(o.column, int64(v), r.tally)
		case opInt32:
			o.column.AppendInt32(int32(v))
		case opBool:
			o.column.AppendBool(v != 0)
		case opVarint:
			err = r.scalar(o, o.field, v, nil)
		case opString:
			if !o.column.AppendText(body[start:cap(body)], int(v)) {
				err = schema.ErrUTF8
			}
		case opBytes:
			err = o.node.Scalar.AppendBytes(o.column, body[start:pos], r.tally)
		case opDecimal:
			if unscaled, scale, ok := cutDecimal(body[start:pos]); ok {
				err = r.decimal(o, unscaled, scale)
			} else {
				err = r.wellKnown(o, body[start:pos])
			}
		case opStruct:
			err = r.run(o, body[start:pos])
			o.column.EndStruct()
		case opValue:
			err = r.value(o, 0, body[start:pos])
		}
		if err != nil {
			return schema.In(o.node.Name, err)
		}
	}
	if pos < len(body) && !parent.field.message.allUnknown(body[pos:]) {
		return errUntidy
	}
	return nil
}

// skip steps over fields that are absent, numbers or short strings, and says how many of ops those were.
// It calls nothing, and so keeps all in registers. What is rare or wrong it leaves to run.
func skip(ops []op, body []byte, pos int) (done, next int) {
	for i := range ops {
		if uint(pos) >= uint(len(body)) {
			break
		}
		o, at := &ops[i], pos+1
		switch tag := uint64(body[pos]); {
		case tag != o.tag && tag < 0x80:
			continue
		case tag != o.tag:
			return i, pos
		case o.code == opSkipBytes && uint(at) < uint(len(body)) && body[at] < 0x80:
			at += 1 + int(body[at])
		case o.code == opSkipVarint && at+8 <= cap(body): // What follows body is read, and then not accepted.
			last := ^binary.LittleEndian.Uint64(body[at:at+8:at+8]) & 0x8080808080808080
			if at += bits.TrailingZeros64(last)/8 + 1; last == 0 && (at > len(body) || body[at-1] >= 0x80) {
				return i, pos
			}
		default:
			return i, pos
		}
		if at > len(body) {
			return i, pos
		}
		pos = at
	}
	return len(ops), pos
}

// allUnknown spares the second reading when a writer has a newer schema than its reader, and so more fields at the end.
func (m *Message) allUnknown(body []byte) bool {
	for len(body) > 0 {
		var it item
		var err error
		if body, err = it.cut(body); err != nil {
			return false
		}
		if _, known := m.find(it.number); known {
			return false
		}
	}
	return true
}

func (r *reader) other(o *op, body []byte) (rest []byte, err error) {
	s, rest, err := r.cutSpan(o.field, body)
	var it item
	switch {
	case err != nil || o.column == nil:
	case o.field.isMap:
		err = r.mapOf(o, &s)
	case o.field.repeated:
		err = r.tally.Spend(s.count * o.children[0].node.Values)
		for err == nil && s.next(&it) {
			err = r.value(&o.children[0], it.bits, it.data)
		}
		o.column.EndList()
	case s.count > 1:
		err = errUntidy
	case s.next(&it) || o.zero:
		err = r.value(o, it.bits, it.data)
	default:
		o.column.AppendNull()
	}
	return rest, err
}

func (r *reader) mapOf(o *op, s *span) error {
	if err := r.tally.Spend(s.count * (o.children[0].node.Values + o.children[1].node.Values)); err != nil {
		return err
	}
	first := o.children[0].column.Len()
	entries, mark, err := r.pushEntries(s)
	defer r.popEntries(mark)
	for i := 0; i < 2*len(entries) && err == nil; i++ {
		if it, child := &entries[i/2][i%2], &o.children[i%2]; i%2 == 1 && it.number == 0 && !child.zero {
			child.column.AppendNull()
		} else {
			err = r.value(child, it.bits, it.data)
		}
	}
	if err != nil {
		return err
	}
	return o.node.EndMap(first)
}

// value appends one value that is present.
func (r *reader) value(o *op, bits uint64, data []byte) error {
	switch m := o.field.message; {
	case m == nil:
		return r.scalar(o, o.field, bits, data)
	case o.node.Form == schema.AsStruct:
		err := r.run(o, data)
		o.column.EndStruct()
		return err
	case o.node.Form == schema.AsJSON || m.known >= knownStruct:
		return r.appendJSON(o, data)
	case m.known == ordinary:
		return r.debeziumRecord(o, data)
	default:
		return r.wellKnown(o, data)
	}
}

// scalar appends a value of f, which is the op's field or the one within its wrapper.
func (r *reader) scalar(o *op, f *field, bits uint64, data []byte) error {
	switch c := o.column; f.kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return o.node.Scalar.AppendBytes(c, data, r.tally)
	case protoreflect.BoolKind:
		c.AppendBool(bits != 0)
	case protoreflect.FloatKind:
		c.AppendInt32(int32(bits))
	case protoreflect.DoubleKind:
		c.AppendFloat64(math.Float64frombits(bits))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		c.AppendDecimal(decimal128.FromU64(bits))
	case protoreflect.EnumKind:
		if symbol, ok := f.symbols[int32(bits)]; ok {
			c.AppendString(symbol)
		} else {
			var digits [11]byte
			c.AppendBytes(strconv.AppendInt(digits[:0], f.integer(bits), 10))
		}
	default:
		return o.node.Scalar.AppendInt(c, f.integer(bits), r.tally)
	}
	return nil
}
