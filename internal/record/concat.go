package record

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Concat returns the rows of some arrays of one type, which have rows, end to end.
func Concat(arrays []arrow.Array) arrow.Array {
	c := NewColumn(arrays[0].DataType())
	if flat := c.layout == layoutBytes || c.layout == layoutFixed && c.dataType.ID() != arrow.BOOL; !flat {
		all := Span(0, slices.MaxFunc(arrays, func(a, b arrow.Array) int { return a.Len() - b.Len() }).Len())
		for _, a := range arrays {
			c.AppendRows(a, all[:a.Len()])
		}
		return c.Borrow()
	}
	c.reserve(arrays)
	for _, a := range arrays {
		if a.NullN() > 0 {
			c.noteNulls(a)
		}
		if c.layout == layoutBytes {
			offsets := Offsets(a)
			shift := int32(len(c.data)) - offsets[0]
			for _, end := range offsets[1:] {
				c.offsets = append(c.offsets, end+shift)
			}
		}
		c.data = append(c.data, c.valuesOf(a)...)
	}
	return c.Borrow()
}

// noteNulls is gatherNulls for all the rows of an array. It visits only the null ones.
func (c *Column) noteNulls(a arrow.Array) {
	first, end := a.Data().Offset(), a.Data().Offset()+a.Len()
	valid, shift := a.NullBitmapBytes(), c.Len()-first
	for at := first &^ 7; at < end; at += 8 {
		for nulls := ^valid[at/8]; nulls != 0; nulls &= nulls - 1 {
			if bit := at + bits.TrailingZeros8(nulls); first <= bit && bit < end {
				c.nulls = append(c.nulls, int32(bit+shift))
			}
		}
	}
}

func (c *Column) reserve(arrays []arrow.Array) {
	var rows, nulls, sizeBytes int
	for _, a := range arrays {
		rows, nulls, sizeBytes = rows+a.Len(), nulls+a.NullN(), sizeBytes+len(c.valuesOf(a))
	}
	c.nulls = make([]int32, 0, nulls)
	if c.data = make([]byte, 0, sizeBytes); c.layout == layoutBytes {
		c.offsets = slices.Grow(c.offsets, rows)
	}
}

func (c *Column) valuesOf(a arrow.Array) []byte {
	if c.layout == layoutFixed {
		return FixedBytes(a)
	}
	offsets, values := Texts(a)
	return values[offsets[0]:offsets[a.Len()]]
}
