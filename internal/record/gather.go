package record

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// AppendRows appends the listed rows of src, whose type has the column's layout.
func (c *Column) AppendRows(src arrow.Array, rows []int32) {
	if len(rows) == 0 {
		return
	}
	if c.dataType.ID() == arrow.NULL {
		c.AppendNulls(len(rows))
		return
	}
	data := src.Data()
	if src.NullN() > 0 {
		c.gatherNulls(src.NullBitmapBytes(), uint(data.Offset()), rows)
	}
	switch c.layout {
	case layoutFixed:
		c.gatherFixed(data, rows)
	case layoutBytes:
		offsets, values := Texts(src)
		c.gatherBytes(offsets, values, rows)
	case layoutStruct:
		c.rows += len(rows)
		for i, child := range ChildArrays(src) {
			c.Children[i].AppendRows(child, rows)
		}
	case layoutList:
		offsets, first := Offsets(src), c.Children[0].Len()
		var elements []int32
		for _, row := range rows {
			for e := offsets[row]; e < offsets[row+1]; e++ {
				elements = append(elements, e)
			}
			c.offsets = append(c.offsets, int32(first+len(elements)))
		}
		for i, child := range ChildArrays(src) {
			c.Children[i].AppendRows(child, elements)
		}
	}
}

// gatherNulls notes every row and keeps the null ones, since a branch on them would be mispredicted.
func (c *Column) gatherNulls(valid []byte, offset uint, rows []int32) {
	n, first := len(c.nulls), int32(c.Len())
	nulls := slices.Grow(c.nulls, len(rows))[:n+len(rows)]
	for i, row := range rows {
		bit := offset + uint(row)
		nulls[n] = first + int32(i)
		n += int(^valid[bit/8] >> (bit % 8) & 1)
	}
	c.nulls = nulls[:n]
}

func (c *Column) gatherBytes(offsets []int32, values []byte, rows []int32) {
	const short = 32 // Copying this many bytes whatever the length takes no call and no branch.
	at, n := len(c.data), len(c.offsets)
	c.offsets = slices.Grow(c.offsets, len(rows))[:n+len(rows)]
	ends, end := c.offsets[n:][:len(rows)], at
	for i, row := range rows {
		end += int(offsets[row+1] - offsets[row])
		ends[i] = int32(end)
	}
	out := slices.Grow(c.data, end-at+short)[:end+short]
	for i, row := range rows {
		from, size := values[offsets[row]:], int(ends[i])-at
		if size <= short && len(from) >= short {
			low, high := [short / 2]byte(from), [short / 2]byte(from[short/2:])
			*(*[short / 2]byte)(out[at:]), *(*[short / 2]byte)(out[at+short/2:]) = low, high
		} else {
			copy(out[at:], from[:size])
		}
		at += size
	}
	c.data = out[:end]
}

func (c *Column) gatherFixed(data arrow.ArrayData, rows []int32) {
	values := bufferBytes(data, 1)
	if c.dataType.ID() == arrow.BOOL {
		for _, row := range rows {
			c.AppendBool(bitutil.BitIsSet(values, data.Offset()+int(row)))
		}
		return
	}
	values = values[data.Offset()*c.width:]
	start := len(c.data)
	c.data = slices.Grow(c.data, len(rows)*c.width)[:start+len(rows)*c.width]
	switch out := c.data[start:]; c.width {
	case 4:
		gather(arrow.GetData[int32](out), arrow.GetData[int32](values), rows)
	case 8:
		gather(arrow.GetData[int64](out), arrow.GetData[int64](values), rows)
	default:
		gather(pairsOf(out), pairsOf(values), rows)
	}
}

func pairsOf(b []byte) [][2]uint64 {
	return unsafe.Slice((*[2]uint64)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/16)
}

func gather[T int32 | int64 | [2]uint64](out, values []T, rows []int32) {
	for i, row := range rows {
		out[i] = values[row]
	}
}

func bufferBytes(data arrow.ArrayData, i int) []byte {
	if b := data.Buffers()[i]; b != nil {
		return b.Bytes()
	}
	return nil
}

// Offsets returns the Len()+1 offsets of a string, binary, list or map array that has rows.
func Offsets(a arrow.Array) []int32 {
	return arrow.GetData[int32](bufferBytes(a.Data(), 1))[a.Data().Offset():][:a.Len()+1]
}

// Texts returns the Offsets of a string or binary array, and the bytes that they index.
func Texts(a arrow.Array) (offsets []int32, values []byte) {
	return Offsets(a), bufferBytes(a.Data(), 2)
}

// FixedBytes returns the values of a fixed-width array other than Bool, end to end.
func FixedBytes(a arrow.Array) []byte {
	width := Width(a.DataType())
	return bufferBytes(a.Data(), 1)[a.Data().Offset()*width:][:a.Len()*width]
}

// ChildArrays returns the arrays of a nested array's children, in the order of Children.
func ChildArrays(a arrow.Array) []arrow.Array {
	switch a := a.(type) {
	case *array.Map:
		return []arrow.Array{a.Keys(), a.Items()}
	case *array.List:
		return []arrow.Array{a.ListValues()}
	case *array.Struct:
		children := make([]arrow.Array, a.NumField())
		for i := range children {
			children[i] = a.Field(i)
		}
		return children
	}
	return nil
}

// Span lists the row numbers from first up to, but not including, end.
func Span(first, end int) []int32 {
	rows := make([]int32, end-first)
	for i := range rows {
		rows[i] = int32(first + i)
	}
	return rows
}

// Take returns the listed rows of a.
func Take(a arrow.Array, rows []int32) arrow.Array {
	c := NewColumn(a.DataType())
	c.AppendRows(a, rows)
	return c.Borrow()
}

// Nulls returns an array of n nulls.
func Nulls(t arrow.DataType, n int) arrow.Array {
	c := NewColumn(t)
	c.AppendNulls(n)
	return c.Borrow()
}

// SizeBytes returns the memory that an array's buffers take.
func SizeBytes(data arrow.ArrayData) int64 {
	var size int64
	for _, b := range data.Buffers() {
		if b != nil {
			size += int64(b.Len())
		}
	}
	for _, child := range data.Children() {
		size += SizeBytes(child)
	}
	return size
}

// Overlay returns base with its listed rows, which ascend, replaced by the rows of patch in turn.
func Overlay(base arrow.Array, rows []int32, patch arrow.Array) arrow.Array {
	if len(rows) == base.Len() {
		return patch
	}
	out, all, from := NewColumn(base.DataType()), Span(0, base.Len()), int32(0)
	for i, row := range rows {
		out.AppendRows(base, all[from:row])
		out.AppendRows(patch, all[i:i+1])
		from = row + 1
	}
	out.AppendRows(base, all[from:])
	return out.Borrow()
}

// FromValues wraps values as an array of a type of their width.
func FromValues[T int32 | int64](t arrow.DataType, values []T) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.MakeFromData(array.NewData(t, len(values), buffers, nil, 0, 0))
}

// Prefix returns the first n values of an array without nulls, sharing its buffers.
func Prefix(a *array.String, n int) arrow.Array {
	offsets := Offsets(a)[:n+1]
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(bufferBytes(a.Data(), 2)[:offsets[n]])}
	return array.MakeFromData(array.NewData(String, n, buffers, nil, 0, 0))
}

// Letters wraps ASCII text as an array of strings of one letter each.
func Letters(text []byte) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(Span(0, len(text)+1))), memory.NewBufferBytes(text)}
	return array.MakeFromData(array.NewData(String, len(text), buffers, nil, 0, 0))
}
