package format

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

// batch hands out the rows of some columns as messages.
type batch struct {
	builder    *rows.Builder
	int96      map[int]bool // The columns that hold Parquet's old timestamps as twelve bytes.
	arrays     []arrow.Array
	row, count int
}

func (b *batch) start(arrays []arrow.Array, count int) { b.arrays, b.row, b.count = arrays, 0, count }

func (b *batch) isEmpty() bool { return b.row == b.count }

func (b *batch) next() record.Message {
	for i, a := range b.arrays {
		if fixed, ok := a.(*array.FixedSizeBinary); ok && b.int96[i] && a.IsValid(b.row) {
			b.builder.TimestampTZ(parquet.Int96(fixed.Value(b.row)).ToTime())
		} else {
			b.builder.Arrow(a, b.row)
		}
	}
	b.row++
	return b.builder.Message()
}
