package parquet_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/record"
)

func TestNumbersThatRepeatGetADictionary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name       string
		value      func(row int64) int64
		dictionary bool
	}{
		{"quantities", func(int64) int64 { return random.Int64N(50) - 10 }, true},
		{"days", func(int64) int64 { return random.Int64N(2500) }, true},
		{"suppliers", func(int64) int64 { return random.Int64N(15_000) }, true},
		{"foreign keys", func(int64) int64 { return random.Int64N(200_000) }, false},
		{"ascending in fours", func(row int64) int64 { return row / 4 }, false},
		{"constant", func(int64) int64 { return 7 }, true},
		{"few and then distinct", func(row int64) int64 { return max(row%9, (row-5000)*1001) }, true},
	} {
		for _, dataType := range []arrow.DataType{arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.FixedWidthTypes.Date32,
			&arrow.Decimal128Type{Precision: 9, Scale: 2}, &arrow.Decimal128Type{Precision: 15, Scale: 2}} {
			column := numbers(dataType, c.value)
			field := record.WithFieldID(arrow.Field{Name: "n", Type: dataType, Nullable: true}, 1)
			var file bytes.Buffer
			written, err := parquet.Write(&file, arrow.NewSchema([]arrow.Field{field}, nil), func(add func([]arrow.Array) error) error {
				return add([]arrow.Array{column})
			})
			if err != nil {
				t.Fatal(err)
			}
			chunk, err := written.Footer.RowGroup(0).ColumnChunk(0)
			if err != nil || chunk.HasDictionaryPage() != c.dictionary {
				t.Fatalf("%s as %s: want dictionary=%t (%v)", c.name, dataType, c.dictionary, err)
			}
			if stats, err := chunk.Statistics(); err != nil || !stats.HasMinMax() || stats.NullCount() != int64(column.NullN()) {
				t.Errorf("%s as %s: the statistics are missing or wrong (%v)", c.name, dataType, err)
			}
			for _, row := range []int{0, 4097, column.Len() - 1} {
				got, err := parquet.Lookup(t.Context(), bytes.NewReader(file.Bytes()), field, []int{row})
				if err != nil || !array.SliceEqual(got, 0, 1, column, int64(row), int64(row+1)) {
					t.Errorf("%s as %s: row %d is %v (%v), want %s", c.name, dataType, row, got, err, column.ValueStr(row))
				}
			}
		}
	}
}

// numbers returns a column in which every tenth row is null.
func numbers(dataType arrow.DataType, value func(row int64) int64) arrow.Array {
	builder := array.NewBuilder(memory.DefaultAllocator, dataType)
	for row := range int64(60_000) {
		if row%10 == 0 {
			builder.AppendNull()
			continue
		}
		switch b := builder.(type) {
		case *array.Int32Builder:
			b.Append(int32(value(row)))
		case *array.Int64Builder:
			b.Append(value(row))
		case *array.Date32Builder:
			b.Append(arrow.Date32(value(row)))
		case *array.Decimal128Builder:
			b.Append(decimal128.FromI64(value(row)))
		}
	}
	return builder.NewArray()
}
