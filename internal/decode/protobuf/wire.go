package protobuf

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarnstream/tarn/internal/decode/schema"
)

var (
	errTag      = errors.New("a field's tag is cut off or not valid; the message was not written with this schema")
	errValue    = errors.New("a value is cut off, or runs past the end of its message")
	errWireType = errors.New("the value has another wire type than its field; the message was not written with this schema")
)

// item is one field as it is on the wire.
type item struct {
	number protowire.Number
	wire   protowire.Type
	bits   uint64 // A number.
	data   []byte // Anything else, without its length or its group's tags.
}

// cut reads the field at the start of body.
func (it *item) cut(body []byte) (rest []byte, err error) {
	if len(body) > 1 && body[0] >= 8 && body[0]|body[1] < 0x80 { // Most tags, numbers and lengths take one byte.
		it.number, it.wire = protowire.Number(body[0]>>3), protowire.Type(body[0]&7)
		switch end := 2 + int(body[1]); {
		case it.wire == protowire.VarintType:
			it.bits, it.data = uint64(body[1]), nil
			return body[2:], nil
		case it.wire == protowire.BytesType && end <= len(body):
			it.bits, it.data = 0, body[2:end]
			return body[end:], nil
		}
	}
	var n int
	if it.number, it.wire, n = protowire.ConsumeTag(body); n < 0 || it.wire == protowire.EndGroupType || it.wire > protowire.Fixed32Type {
		it.number = 0
		return nil, errTag
	}
	return it.cutValue(body[n:])
}

// cutValue reads a value of the item's wire type.
func (it *item) cutValue(body []byte) (rest []byte, err error) {
	var n int
	switch it.bits, it.data = 0, nil; it.wire {
	case protowire.VarintType:
		it.bits, n = protowire.ConsumeVarint(body)
	case protowire.Fixed64Type:
		it.bits, n = protowire.ConsumeFixed64(body)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(body)
		it.bits = uint64(bits)
	case protowire.BytesType:
		it.data, n = protowire.ConsumeBytes(body)
	default:
		it.data, n = protowire.ConsumeGroup(it.number, body)
	}
	if n < 0 {
		return nil, errValue
	}
	return body[n:], nil
}

// varint returns a negative position if there is no valid number.
func varint(body []byte, pos int) (uint64, int) {
	if pos+8 <= cap(body) { // What follows body is read, and then not accepted.
		w := binary.LittleEndian.Uint64(body[pos : pos+8 : pos+8])
		last := ^w & 0x8080808080808080
		// Keep the bytes up to the last, then close the gaps between their seven-bit groups.
		w &= last ^ (last - 1)
		w = w&0x007f007f007f007f | w&0x7f007f007f007f00>>1
		w = w&0x00003fff00003fff | w&0x3fff00003fff0000>>2
		w = w&0x000000000fffffff | w&0x0fffffff00000000>>4
		if end := pos + bits.TrailingZeros64(last)/8 + 1; last != 0 && end <= len(body) {
			return w, end
		}
		if last == 0 && pos+8 < len(body) && body[pos+8] < 0x80 { // Nanoseconds since 1970 take nine bytes.
			return w | uint64(body[pos+8])<<56, pos + 9
		}
	}
	v, n := protowire.ConsumeVarint(body[pos:])
	if n < 0 {
		return 0, -1
	}
	return v, pos + n
}

// span is the adjacent items of one field, which cutSpan has checked.
type span struct {
	field  *field
	rest   []byte
	packed []byte
	count  int64 // Of values.
}

// cutSpan takes the items of f from the start of body, and counts their values without storing any.
func (r *reader) cutSpan(f *field, body []byte) (s span, rest []byte, err error) {
	s.field = f
	for rest = body; len(rest) > 0; {
		if number, _, _ := protowire.ConsumeTag(rest); number != f.number {
			break
		}
		var it item
		if rest, err = it.cut(rest); err != nil {
			return s, nil, err
		}
		count := int64(1)
		switch {
		case !f.accepts(it.wire):
			err = errWireType
		case it.wire != f.wire:
			count, err = countPacked(f.wire, it.data)
		case it.wire == protowire.StartGroupType: // Each level of groups scans those within it again.
			err = r.tally.Spend(int64(len(it.data) / schema.BytesPerValue))
		}
		if s.count += count; err != nil {
			return s, nil, err
		}
	}
	s.rest = body[:len(body)-len(rest)]
	return s, rest, nil
}

func countPacked(wire protowire.Type, data []byte) (count int64, err error) {
	for it := (item{wire: wire}); len(data) > 0 && err == nil; count++ {
		if data, err = it.cutValue(data); count == schema.MaxValues {
			return 0, schema.ErrValues
		}
	}
	return count, err
}

// next reads the span's next value, if there is one.
func (s *span) next(it *item) bool {
	for len(s.packed) == 0 {
		if len(s.rest) == 0 {
			return false
		}
		if s.rest, _ = it.cut(s.rest); it.wire == s.field.wire {
			return true
		}
		s.packed = it.data
	}
	it.wire = s.field.wire
	s.packed, _ = it.cutValue(s.packed)
	return true
}
