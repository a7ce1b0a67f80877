package record

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

type layout uint8

const (
	layoutFixed  layout = iota // data holds width bytes a row; booleans take a byte until Finish.
	layoutBytes                // offsets index data.
	layoutList                 // offsets index the children: an element, or a key and a value.
	layoutStruct               // rows counts; also Unknown, which has no children.
)

// Column builds one Arrow array. Arrow's own builders cost an interface call
// and a validity bit for each value and cannot take back half a row; here a
// value is one inlined append, and only nulls are noted.
//
// The caller picks the Append method that suits the type; nothing checks it.
type Column struct {
	data     []byte
	offsets  []int32
	nulls    []int32 // Ascending row numbers.
	rows     int
	width    int // A power of two.
	layout   layout
	dataType arrow.DataType

	// Children build a struct's fields, a list's element, or a map's key and value.
	Children []*Column
}

// NewColumn returns an empty column of one of this package's types.
func NewColumn(t arrow.DataType) *Column {
	c := &Column{dataType: t}
	switch t.ID() {
	case arrow.NULL, arrow.STRUCT:
		c.layout = layoutStruct
	case arrow.LIST, arrow.MAP:
		c.layout, c.offsets = layoutList, []int32{0}
	case arrow.STRING, arrow.BINARY:
		c.layout, c.offsets = layoutBytes, []int32{0}
	default:
		c.width = Width(t)
	}
	for _, f := range Children(t) {
		c.Children = append(c.Children, NewColumn(f.Type))
	}
	return c
}

// Width returns the bytes that a value of a fixed-width type takes, else 0.
func Width(t arrow.DataType) int {
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		return (fixed.BitWidth() + 7) / 8
	}
	return 0
}

// Type returns the column's type.
func (c *Column) Type() arrow.DataType { return c.dataType }

// Len returns the number of complete rows.
func (c *Column) Len() int {
	switch c.layout {
	case layoutFixed:
		return len(c.data) >> bits.TrailingZeros(uint(c.width))
	case layoutStruct:
		return c.rows
	default:
		return len(c.offsets) - 1
	}
}

// AppendBool appends to a Bool column.
func (c *Column) AppendBool(v bool) {
	var b byte
	if v {
		b = 1
	}
	c.data = append(c.data, b)
}

// AppendInt32 appends to an Int or Date column.
func (c *Column) AppendInt32(v int32) {
	u := uint32(v)
	c.data = append(c.data, byte(u), byte(u>>8), byte(u>>16), byte(u>>24))
}

// AppendInt64 appends to a Long, Time, Timestamp or TimestampTZ column.
func (c *Column) AppendInt64(v int64) {
	// In this form the compiler stores the pointer, with its write barrier, only when the slice grows.
	// It joins the eight stores into one only if the shifts are unsigned.
	u := uint64(v)
	c.data = append(c.data, byte(u), byte(u>>8), byte(u>>16), byte(u>>24), byte(u>>32), byte(u>>40), byte(u>>48), byte(u>>56))
}

// AppendFloat32 appends to a Float column.
func (c *Column) AppendFloat32(v float32) { c.AppendInt32(int32(math.Float32bits(v))) }

// AppendFloat64 appends to a Double column.
func (c *Column) AppendFloat64(v float64) { c.AppendInt64(int64(math.Float64bits(v))) }

// AppendDecimal appends an unscaled value to a Decimal column.
func (c *Column) AppendDecimal(v decimal128.Num) {
	c.AppendWords(v.LowBits(), uint64(v.HighBits()))
}

// AppendWords appends a value of 16 bytes, as its little-endian halves.
func (c *Column) AppendWords(low, high uint64) {
	c.AppendInt64(int64(low))
	c.AppendInt64(int64(high))
}

// AppendUUID appends to a UUID column.
func (c *Column) AppendUUID(v [16]byte) { c.data = append(c.data, v[:]...) }

// AppendFixed appends values of a fixed-width type other than Bool, which lie end to end.
func (c *Column) AppendFixed(values []byte) { c.data = append(c.data, values...) }

// AppendBytes appends a copy of v to a Binary column, or, if v is valid UTF-8, to a String column.
func (c *Column) AppendBytes(v []byte) {
	if start := len(c.data); len(v) <= cap(c.data)-start {
		c.data = c.data[:start+len(v)] // Unlike append, this needs no write barrier.
		copy(c.data[start:], v)
	} else {
		c.data = append(c.data, v...)
	}
	c.offsets = append(c.offsets, int32(len(c.data)))
}

// topBits holds, for each length up to 16, the bits of two words that ASCII text of that length lacks.
var topBits = func() (masks [17][2]uint64) {
	for i := range 16 {
		masks[i+1] = masks[i]
		masks[i+1][i/8] |= 0x80 << (i % 8 * 8)
	}
	return masks
}()

// AppendText appends the first n bytes of v to a String column, unless they are not valid UTF-8.
// The bytes after them let it check and copy a short string as two words.
func (c *Column) AppendText(v []byte, n int) bool {
	if start := len(c.data); uint(n) <= 16 && len(v) >= 16 && cap(c.data)-start >= 16 {
		low, high := binary.LittleEndian.Uint64(v), binary.LittleEndian.Uint64(v[8:16])
		if mask := &topBits[n]; low&mask[0]|high&mask[1] == 0 {
			out := (*[16]byte)(c.data[start : start+16])
			binary.LittleEndian.PutUint64(out[:], low)
			binary.LittleEndian.PutUint64(out[8:], high)
			c.data = c.data[:start+n]
			c.offsets = append(c.offsets, int32(start+n))
			return true
		}
	}
	if !utf8.Valid(v[:n]) {
		return false
	}
	c.AppendBytes(v[:n])
	return true
}

// AppendString is AppendBytes for a string.
func (c *Column) AppendString(v string) {
	c.data = append(c.data, v...)
	c.offsets = append(c.offsets, int32(len(c.data)))
}

// EndStruct completes a struct row, after one value was appended to each child.
func (c *Column) EndStruct() { c.rows++ }

// EndList completes a list or map row, which holds what the children gained since the last.
func (c *Column) EndList() { c.offsets = append(c.offsets, int32(c.Children[0].Len())) }

// AppendNull appends a null. A null struct is null in every field too.
func (c *Column) AppendNull() {
	c.nulls = append(c.nulls, int32(c.Len()))
	switch c.layout {
	case layoutFixed:
		var zero [16]byte
		c.data = append(c.data, zero[:c.width]...)
	case layoutStruct:
		c.rows++
		for _, child := range c.Children {
			child.AppendNull()
		}
	default:
		c.offsets = append(c.offsets, c.offsets[len(c.offsets)-1])
	}
}

// AppendNulls appends n nulls.
func (c *Column) AppendNulls(n int) {
	for range n {
		c.AppendNull()
	}
}

// HasNullFrom reports whether that row or a later one is null.
func (c *Column) HasNullFrom(row int) bool {
	return len(c.nulls) > 0 && int(c.nulls[len(c.nulls)-1]) >= row
}

// ValueBytes returns a row of a scalar column as it is stored, valid until the column next changes.
func (c *Column) ValueBytes(row int) []byte {
	if c.layout == layoutBytes {
		return c.data[c.offsets[row]:c.offsets[row+1]]
	}
	return c.data[row*c.width:][:c.width]
}

// Truncate drops everything after the first n rows, including a half-built row.
func (c *Column) Truncate(n int) {
	kept, _ := slices.BinarySearch(c.nulls, int32(n))
	c.nulls = c.nulls[:kept]
	switch c.layout {
	case layoutFixed:
		c.data = c.data[:n*c.width]
	case layoutBytes:
		c.offsets = c.offsets[:n+1]
		c.data = c.data[:c.offsets[n]]
	case layoutList:
		c.offsets = c.offsets[:n+1]
		n = int(c.offsets[n])
	case layoutStruct:
		c.rows = n
	}
	for _, child := range c.Children {
		child.Truncate(n)
	}
}

// Finish returns the rows as an array of their own exact size, and empties
// the column, which keeps its buffers for the next batch.
func (c *Column) Finish() arrow.Array {
	data := c.arrayData(slices.Clone)
	c.Truncate(0)
	return array.MakeFromData(data)
}

// Borrow returns the rows without copying them. The array is valid until the column next changes.
func (c *Column) Borrow() arrow.Array {
	return array.MakeFromData(c.arrayData(func(b []byte) []byte { return b }))
}

func (c *Column) arrayData(take func([]byte) []byte) arrow.ArrayData {
	n := c.Len()
	if c.dataType.ID() == arrow.NULL {
		return array.NewData(c.dataType, n, []*memory.Buffer{nil}, nil, n, 0)
	}
	buffers := make([]*memory.Buffer, 1, 3)
	if len(c.nulls) > 0 {
		valid := make([]byte, bitutil.BytesForBits(int64(n)))
		bitutil.SetBitsTo(valid, 0, int64(n), true)
		for _, row := range c.nulls {
			bitutil.ClearBit(valid, int(row))
		}
		buffers[0] = memory.NewBufferBytes(valid)
	}
	if c.offsets != nil {
		buffers = append(buffers, memory.NewBufferBytes(take(arrow.Int32Traits.CastToBytes(c.offsets))))
	}
	switch {
	case c.dataType.ID() == arrow.BOOL:
		packed := make([]byte, bitutil.BytesForBits(int64(n)))
		for i, b := range c.data {
			packed[i>>3] |= b << (i & 7)
		}
		buffers = append(buffers, memory.NewBufferBytes(packed))
	case c.layout == layoutBytes && len(c.data) == 0:
		// Never nil: Arrow would return nil for an empty value, which callers take for null.
		buffers = append(buffers, memory.NewBufferBytes([]byte{}))
	case c.layout == layoutFixed || c.layout == layoutBytes:
		buffers = append(buffers, memory.NewBufferBytes(take(c.data)))
	}
	var children []arrow.ArrayData
	for _, child := range c.Children {
		children = append(children, child.arrayData(take))
	}
	if m, ok := c.dataType.(*arrow.MapType); ok {
		children = []arrow.ArrayData{array.NewData(m.Elem(), c.Children[0].Len(), []*memory.Buffer{nil}, children, 0, 0)}
	}
	return array.NewData(c.dataType, n, buffers, children, len(c.nulls), 0)
}
