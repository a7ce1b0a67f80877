package iceberg_test

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
)

func TestBounds(t *testing.T) {
	texts := func(values ...string) func(*record.Column) {
		return func(c *record.Column) {
			for _, v := range values {
				c.AppendString(v)
			}
		}
	}
	floats := func(values ...float64) func(*record.Column) {
		return func(c *record.Column) {
			for _, v := range values {
				c.AppendFloat32(float32(v))
			}
		}
	}
	decimals := func(c *record.Column) {
		c.AppendDecimal(decimal128.FromI64(-129))
		c.AppendDecimal(decimal128.FromI64(128))
	}
	for name, c := range map[string]struct {
		dataType     arrow.DataType
		fill         func(*record.Column)
		lower, upper []byte
		nulls        int64
	}{
		"int":           {record.Int, func(c *record.Column) { c.AppendInt32(1); c.AppendNull(); c.AppendInt32(-1) }, []byte{255, 255, 255, 255}, []byte{1, 0, 0, 0}, 1},
		"NaN":           {record.Float, floats(math.NaN(), 2, 1, math.NaN()), nil, nil, 0},
		"only NaN":      {record.Float, floats(math.NaN()), nil, nil, 0},
		"infinity":      {record.Float, floats(math.Inf(1), math.Inf(-1)), []byte{0, 0, 0x80, 0xff}, []byte{0, 0, 0x80, 0x7f}, 0},
		"zero":          {record.Float, floats(0), []byte{0, 0, 0, 0x80}, []byte{0, 0, 0, 0}, 0},
		"all null":      {record.Long, func(c *record.Column) { c.AppendNulls(2) }, nil, nil, 2},
		"short decimal": {record.Decimal(5, 2), decimals, []byte{0xff, 0x7f}, []byte{0, 0x80}, 0},
		"long decimal":  {record.Decimal(30, 2), decimals, []byte{0xff, 0x7f}, []byte{0, 0x80}, 0},
		"long text":     {record.String, texts(strings.Repeat("a", 20), strings.Repeat("é", 20)), []byte(strings.Repeat("a", 16)), []byte(strings.Repeat("é", 15) + "ê"), 0},
		"no successor":  {record.Binary, texts("a", strings.Repeat("\xff", 20)), []byte("a"), nil, 0},
		"long maximum":  {record.String, texts("a", strings.Repeat("z", 5000)), nil, nil, 0},
		"long minimum":  {record.String, texts(strings.Repeat("a", 5000), "z"), nil, nil, 0},
		"a row group whose maximum Parquet leaves out": {record.String, func(c *record.Column) {
			for range 200_000 {
				c.AppendString("m")
			}
			texts("a"+strings.Repeat(".", 5000), strings.Repeat("z", 5000))(c)
		}, nil, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			table, err := laketest.NewWorld().Lake(nil).Load(t.Context(), "t")
			if err != nil {
				t.Fatal(err)
			}
			column := record.NewColumn(c.dataType)
			c.fill(column)
			schema := arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("v", c.dataType), 7)}, nil)
			file, err := table.WriteData(t.Context(), schema, lake.Partition{}, func(add func([]arrow.Array) error) error { return add([]arrow.Array{column.Finish()}) })
			if err != nil {
				t.Fatal(err)
			}
			entry := file.Entry.(ice.DataFile)
			got := []any{entry.LowerBoundValues()[7], entry.UpperBoundValues()[7], entry.NullValueCounts()[7]}
			if want := []any{c.lower, c.upper, c.nulls}; !reflect.DeepEqual(got, want) {
				t.Errorf("lower, upper, nulls:\n got %v\nwant %v", got, want)
			}
			if got, want := entry.NaNValueCounts()[7], map[string]int64{"NaN": 2, "only NaN": 1}[name]; got != want {
				t.Errorf("got %d NaNs, want %d", got, want)
			}
			if splits := entry.SplitOffsets(); splits[0] != 4 {
				t.Errorf("the first row group follows the magic number, but the splits are %v", splits)
			}
		})
	}
}
