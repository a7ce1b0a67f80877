package table

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// sortedBytes is how much of a long value decides its place. Order only serves pruning, whose bounds are far shorter.
const sortedBytes = 256

// sortKeys has a byte string for each row, and those compare as the rows do.
type sortKeys struct {
	bytes []byte
	ends  []int
}

func (k *sortKeys) reset() { k.bytes, k.ends = k.bytes[:0], k.ends[:0] }

func (k *sortKeys) of(row int) []byte {
	if row == 0 {
		return k.bytes[:k.ends[0]]
	}
	return k.bytes[k.ends[row-1]:k.ends[row]]
}

// add appends the keys of a batch.
func (k *sortKeys) add(columns []arrow.Array, by []lake.SortColumn) {
	for row := range columns[0].Len() {
		for _, c := range by {
			switch null := columns[c.Column].IsNull(row); {
			case null && c.NullsFirst:
				k.bytes = append(k.bytes, 0)
			case null:
				k.bytes = append(k.bytes, 2)
			default:
				start := len(k.bytes) + 1
				k.bytes = appendSortable(append(k.bytes, 1), columns[c.Column], row)
				for i := start; c.Descending && i < len(k.bytes); i++ {
					k.bytes[i] ^= 0xff
				}
			}
		}
		k.ends = append(k.ends, len(k.bytes))
	}
}

func appendSortable(buf []byte, column arrow.Array, row int) []byte {
	switch a := column.(type) {
	case *array.String:
		return appendSortableText(buf, a.Value(row))
	case *array.Binary:
		return appendSortableText(buf, a.ValueString(row))
	case *array.Float32:
		return appendSortableFloat(buf, float64(a.Value(row)))
	case *array.Float64:
		return appendSortableFloat(buf, a.Value(row))
	case *array.Boolean:
		return appendCanonical(buf, column, row)
	}
	start, width := len(buf), record.Width(column.DataType())
	buf = append(buf, record.FixedBytes(column)[row*width:][:width]...)
	// All but a UUID are signed integers with their low byte first.
	if width < 16 || column.DataType().ID() == arrow.DECIMAL128 {
		slices.Reverse(buf[start:])
		buf[start] ^= 0x80
	}
	return buf
}

// appendSortableText ends a text with bytes that are below any which could continue it.
func appendSortableText(buf []byte, text string) []byte {
	for i := range min(len(text), sortedBytes) {
		if buf = append(buf, text[i]); text[i] == 0 {
			buf = append(buf, 1)
		}
	}
	return append(buf, 0, 0)
}

func appendSortableFloat(buf []byte, v float64) []byte {
	bits := math.Float64bits(v)
	switch {
	case math.IsNaN(v):
		bits = math.MaxUint64
	case math.Signbit(v):
		bits = ^bits
	default:
		bits |= 1 << 63
	}
	return binary.BigEndian.AppendUint64(buf, bits)
}
