package record

import (
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Bounded is a batch that remembers the range of each column that it is asked about, so rows that
// nobody queries cost nothing. It is safe for concurrent use.
type Bounded struct {
	arrow.RecordBatch
	ranges []atomic.Pointer[Range]
}

// Range is the least and the greatest of some values. Without any, Low is above High.
type Range struct{ Low, High int64 }

// NewBounded is array.NewRecordBatch.
func NewBounded(schema *arrow.Schema, columns []arrow.Array, rows int64) *Bounded {
	return &Bounded{array.NewRecordBatch(schema, columns, rows), make([]atomic.Pointer[Range], len(columns))}
}

// HasRange is true for integers, dates and times.
func HasRange(t arrow.DataType) bool {
	switch t.ID() {
	case arrow.INT32, arrow.INT64, arrow.DATE32, arrow.TIME64, arrow.TIMESTAMP:
		return true
	default:
		return false
	}
}

// Range leaves out nulls. The column's type must have one.
func (b *Bounded) Range(column int) Range {
	if known := b.ranges[column].Load(); known != nil {
		return *known
	}
	var r Range
	if a := b.Column(column); Width(a.DataType()) == 4 {
		r = rangeOf[int32](a)
	} else {
		r = rangeOf[int64](a)
	}
	b.ranges[column].Store(&r)
	return r
}

func rangeOf[T int32 | int64](a arrow.Array) Range {
	r, dense := Range{math.MaxInt64, math.MinInt64}, a.NullN() == 0
	for i, v := range arrow.GetValues[T](a.Data(), 1) {
		if dense || a.IsValid(i) {
			r = Range{min(r.Low, int64(v)), max(r.High, int64(v))}
		}
	}
	return r
}
