package avro

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"github.com/tarnstream/tarn/internal/decode/schema"
)

var (
	errShort  = errors.New("the message ends too early")
	errVarint = errors.New("a number is cut off or longer than 64 bits")
	errLength = errors.New("a length is negative or runs past the end of the message")
	errBranch = errors.New("the union has no such branch")
	errSymbol = errors.New("the enum has no such symbol")
	errBool   = errors.New("a boolean is neither 0 nor 1")
)

// reader's methods take a position and return the next, which keeps it in a register.
type reader struct {
	body  []byte
	tally *schema.Tally
}

// run is the hot loop. It is one long function because a call for each field would double its cost.
func (r *reader) run(ops []op, pos int) (int, error) {
	body := r.body
	for i := range ops {
		o := &ops[i]
		if o.present != noBranch {
			if pos >= len(body) {
				return o.fail(errShort)
			}
			branch := int16(body[pos])
			if pos++; branch != o.present {
				if branch != o.absent {
					return o.fail(errBranch)
				}
				if o.column != nil {
					o.column.AppendNull()
				}
				continue
			}
		}
		var v int64
		if o.code <= opSkipBytes {
			if pos < len(body) && body[pos] < 0x80 {
				v = unzigzag(uint64(body[pos]))
				pos++
			} else if v, pos = varint(body, pos); pos < 0 {
				return o.fail(errVarint)
			}
			if o.code >= opString && uint64(v) > uint64(len(body)-pos) {
				return o.fail(errLength)
			}
		}
		var err error
		switch o.code {
		case opSkipVarint:
		case opSkipBytes:
			pos += int(v)
		case opLong:
			o.column.AppendInt64(v)
		case opInteger:
			err = o.node.Scalar.AppendInt(o.column, v, r.tally)
		case opString:
			if !o.column.AppendText(body[pos:], int(v)) {
				return o.fail(schema.ErrUTF8)
			}
			pos += int(v)
		case opBytes:
			err = o.node.Scalar.AppendBytes(o.column, body[pos:pos+int(v)], r.tally)
			pos += int(v)
		case opBool:
			if pos >= len(body) {
				return o.fail(errShort)
			}
			if body[pos] > 1 {
				return o.fail(errBool)
			}
			if o.column != nil {
				o.column.AppendBool(body[pos] == 1)
			}
			pos++
		case opRecord:
			if pos, err = r.run(o.children, pos); o.column != nil {
				o.column.EndStruct()
			}
		case opSkips:
			var done int
			if done, pos = skip(o.children, body, pos); done < len(o.children) {
				pos, err = r.run(o.children[done:], pos)
			}
		case opOther:
			pos, err = r.other(o, pos)
		}
		if err != nil {
			return o.fail(err)
		}
	}
	return pos, nil
}

func (o *op) fail(err error) (int, error) { return 0, schema.In(o.node.Name, err) }

func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }

// skip steps over nulls, numbers and short strings, and says how many of ops those were. It calls
// nothing, and so keeps all in registers. What is rare or wrong it leaves to run.
func skip(ops []op, body []byte, pos int) (done, next int) {
	for i := range ops {
		o, at := &ops[i], pos
		if o.present != noBranch {
			if uint(at) >= uint(len(body)) {
				return i, pos
			}
			branch := int16(body[at])
			if at++; branch == o.absent {
				pos = at
				continue
			} else if branch != o.present {
				return i, pos
			}
		}
		switch {
		case o.code == opSkipBytes && uint(at) < uint(len(body)) && body[at]&0x81 == 0: // One byte, and not negative.
			at += 1 + int(body[at]>>1)
		case o.code == opSkipVarint && at+8 <= len(body):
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

// varint returns a negative position if there is no valid number.
func varint(body []byte, pos int) (int64, int) {
	if pos+8 <= len(body) {
		w := binary.LittleEndian.Uint64(body[pos : pos+8 : pos+8])
		last := ^w & 0x8080808080808080
		// Keep the bytes up to the last, then close the gaps between their seven-bit groups.
		w &= last ^ (last - 1)
		w = w&0x007f007f007f007f | w&0x7f007f007f007f00>>1
		w = w&0x00003fff00003fff | w&0x3fff00003fff0000>>2
		w = w&0x000000000fffffff | w&0x0fffffff00000000>>4
		if last != 0 {
			return unzigzag(w), pos + bits.TrailingZeros64(last)/8 + 1
		}
		if pos+8 < len(body) && body[pos+8] < 0x80 { // Nanoseconds since 1970 take nine bytes.
			return unzigzag(w | uint64(body[pos+8])<<56), pos + 9
		}
	}
	u, n := binary.Uvarint(body[pos:])
	if n <= 0 {
		return 0, -1
	}
	return unzigzag(u), pos + n
}

func (r *reader) long(pos int) (int64, int, error) {
	v, next := varint(r.body, pos)
	if next < 0 {
		return 0, 0, errVarint
	}
	return v, next, nil
}

// index reads a number below count, and else returns outOfRange.
func (r *reader) index(pos, count int, outOfRange error) (int, int, error) {
	v, pos, err := r.long(pos)
	if err == nil && uint64(v) >= uint64(count) {
		return 0, 0, outOfRange
	}
	return int(v), pos, err
}

func (r *reader) fixed(pos, size int) ([]byte, int, error) {
	if size > len(r.body)-pos {
		return nil, 0, errShort
	}
	return r.body[pos : pos+size], pos + size, nil
}

func (r *reader) bytes(pos int) ([]byte, int, error) {
	size, pos, err := r.index(pos, len(r.body), errLength)
	if err != nil {
		return nil, 0, err
	}
	return r.fixed(pos, size)
}

func (r *reader) other(o *op, pos int) (int, error) {
	switch o.node.Form {
	case schema.AsList, schema.AsMap:
		return r.collection(o, pos)
	case schema.AsBranches:
		return r.branches(o, pos)
	case schema.AsVariableDecimal:
		return r.variableDecimal(o, pos)
	case schema.AsTimeParts:
		return r.timeParts(o, pos)
	case schema.AsJSON:
		w := jsonWriter{reader: *r}
		pos, err := w.value(o.node.Wire, pos, 0)
		if err == nil && o.column != nil {
			o.column.AppendBytes(w.text)
		}
		return pos, err
	}
	if o.node.Wire.Kind != schema.Enum {
		return r.fixedWidth(o, pos)
	}
	i, pos, err := r.index(pos, len(o.node.Wire.Symbols), errSymbol)
	if err == nil && o.column != nil {
		o.column.AppendString(o.node.Wire.Symbols[i])
	}
	return pos, err
}

func widthOf(t *schema.Type) int {
	switch t.Kind {
	case schema.Bool:
		return 1
	case schema.Float32:
		return 4
	case schema.Float64:
		return 8
	default:
		return t.SizeBytes
	}
}

func (r *reader) fixedWidth(o *op, pos int) (int, error) {
	v, pos, err := r.fixed(pos, widthOf(o.node.Wire))
	if err != nil || o.column == nil {
		return pos, err
	}
	switch o.node.Wire.Kind {
	case schema.Null:
		o.column.AppendNull()
	case schema.Float32:
		o.column.AppendFloat32(math.Float32frombits(binary.LittleEndian.Uint32(v)))
	case schema.Float64:
		o.column.AppendFloat64(math.Float64frombits(binary.LittleEndian.Uint64(v)))
	default:
		err = o.node.Scalar.AppendBytes(o.column, v, r.tally)
	}
	return pos, err
}

func (r *reader) variableDecimal(o *op, pos int) (int, error) {
	scale, pos, err := r.long(pos)
	if err != nil {
		return 0, err
	}
	v, pos, err := r.bytes(pos)
	if err != nil || o.column == nil {
		return pos, err
	}
	return pos, schema.AppendVariableDecimal(o.column, v, scale, r.tally)
}

func (r *reader) timeParts(o *op, pos int) (_ int, err error) {
	var parts schema.TimeParts
	for _, f := range o.node.Wire.Fields {
		t, number, text := f.Type, int64(0), []byte(nil)
		if t.Kind == schema.Union {
			var i int
			if i, pos, err = r.index(pos, len(t.Branches), errBranch); err != nil {
				return 0, err
			}
			t = t.Branches[i]
		}
		switch t.Kind {
		case schema.Int32:
			number, pos, err = r.long(pos)
		case schema.String:
			text, pos, err = r.bytes(pos)
		}
		if err == nil {
			err = parts.Set(f.Name, number, text)
		}
		if err != nil {
			return 0, err
		}
	}
	if o.column == nil {
		return pos, nil
	}
	return pos, o.node.Scalar.AppendParts(o.column, &parts, r.tally)
}

func (r *reader) branches(o *op, pos int) (int, error) {
	all := o.node.Wire.Branches
	i, pos, err := r.index(pos, len(all), errBranch)
	if err != nil {
		return 0, err
	}
	if all[i].Kind == schema.Null {
		if o.column != nil {
			o.column.AppendNull()
		}
		return pos, nil
	}
	for j := range o.children {
		if child := &o.children[j]; child.node.Declared == all[i] {
			if pos, err = r.run(o.children[j:j+1], pos); err != nil {
				return 0, err
			}
		} else if child.column != nil {
			child.column.AppendNull()
		}
	}
	if o.column != nil {
		o.column.EndStruct()
	}
	return pos, nil
}

func (r *reader) collection(o *op, pos int) (int, error) {
	var values int64
	for i := range o.children {
		values += o.children[i].node.Values
	}
	first := 0
	if o.column != nil {
		first = o.column.Children[0].Len()
	}
	pos, err := r.blocks(pos, values, func(pos int) (int, error) { return r.run(o.children, pos) })
	switch {
	case err != nil || o.column == nil:
	case o.node.Form == schema.AsMap:
		err = o.node.EndMap(first)
	default:
		o.column.EndList()
	}
	return pos, err
}

// blocks reads the items of an array or map, each of which counts as that many values.
func (r *reader) blocks(pos int, values int64, item func(pos int) (int, error)) (int, error) {
	for {
		count, next, err := r.long(pos)
		if err == nil && count < 0 { // The block's size in bytes follows.
			count = -count
			_, next, err = r.index(next, len(r.body), errLength)
		}
		if pos = next; err != nil || count == 0 {
			return pos, err
		}
		if uint64(count) > schema.MaxValues {
			return 0, schema.ErrValues
		}
		if err := r.tally.Spend(count * values); err != nil {
			return 0, err
		}
		// Nothing is sized by count: an item that takes bytes fails as soon as they run out.
		for range count {
			if pos, err = item(pos); err != nil {
				return 0, err
			}
		}
	}
}
