package record

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Concat returns the rows of some arrays of one type, which have rows, end to end.
func Concat(arrays []arrow.Array) arrow.Array {
	c, all := NewColumn(arrays[0].DataType()), []int32(nil)
	flat := c.layout == layoutBytes || c.layout == layoutFixed && c.dataType.ID() != arrow.BOOL
	if flat {
		c.reserve(arrays)
	}
	for _, a := range arrays {
		if len(all) < a.Len() && (!flat || a.NullN() > 0) {
			all = Span(0, a.Len())
		}
		if !flat {
			c.AppendRows(a, all[:a.Len()])
			continue
		}
		if a.NullN() > 0 {
			c.gatherNulls(a.NullBitmapBytes(), uint(a.Data().Offset()), all[:a.Len()])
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

func (c *Column) reserve(arrays []arrow.Array) {
	var rows, sizeBytes int
	for _, a := range arrays {
		rows, sizeBytes = rows+a.Len(), sizeBytes+len(c.valuesOf(a))
	}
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
