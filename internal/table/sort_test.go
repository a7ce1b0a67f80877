package table

import (
	"bytes"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

func columnOf[T any](t arrow.DataType, add func(*record.Column, T), values ...T) arrow.Array {
	c := record.NewColumn(t)
	for _, v := range values {
		add(c, v)
	}
	c.AppendNull()
	return c.Finish()
}

func TestSortKeysCompareAsTheirValues(t *testing.T) {
	for _, ascending := range []arrow.Array{
		columnOf(record.Int, (*record.Column).AppendInt32, math.MinInt32, -256, -1, 0, 1, 256, math.MaxInt32),
		columnOf(record.Long, (*record.Column).AppendInt64, math.MinInt64, -1, 0, 255, 256, math.MaxInt64),
		columnOf(arrow.FixedWidthTypes.Boolean, (*record.Column).AppendBool, false, true),
		columnOf(arrow.PrimitiveTypes.Float32, (*record.Column).AppendFloat32, -2, -1, 0, 0.5, 3),
		columnOf(arrow.PrimitiveTypes.Float64, (*record.Column).AppendFloat64, math.Inf(-1), -1e300, -1, 0, 1e-300, 2, math.Inf(1), -math.NaN()),
		columnOf(record.Decimal(38, 2), (*record.Column).AppendDecimal, decimal128.New(-2, 0), decimal128.FromI64(-1), decimal128.FromI64(1), decimal128.New(1, 0)),
		columnOf(record.UUID, (*record.Column).AppendUUID, [16]byte{15: 9}, [16]byte{0: 1}, [16]byte{0: 0x80}),
		columnOf(record.String, (*record.Column).AppendString, "", "\x00", "\x00\x00", "\x01", "a", "a\x00", "ab", "b", "é"),
	} {
		last := ascending.Len() - 1
		for _, by := range []lake.SortColumn{{}, {Descending: true}, {NullsFirst: true}, {Descending: true, NullsFirst: true}} {
			// A second column, which runs the other way, must not decide.
			var keys sortKeys
			keys.add([]arrow.Array{ascending, record.FromValues(record.Int, record.Span(0, last+1))}, []lake.SortColumn{by, {Column: 1, Descending: !by.Descending}})
			for row := range last {
				backwards := by.Descending
				if row+1 == last {
					backwards = by.NullsFirst
				}
				if got := bytes.Compare(keys.of(row), keys.of(row+1)); got == 0 || got > 0 != backwards {
					t.Errorf("%s %+v: rows %d and %d compare as %d", ascending.DataType(), by, row, row+1, got)
				}
			}
		}
	}
}
