package rows_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

func builder(t testing.TB, types ...arrow.DataType) *rows.Builder {
	t.Helper()
	var fields []arrow.Field
	for i, dataType := range types {
		fields = append(fields, record.Field(string(rune('v'+i)), dataType))
	}
	b, err := rows.NewBuilder(fields)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func decoded(t testing.TB, msgs ...record.Message) (decode.Run, error) {
	return decode.New(decode.Settings{}, decode.Value, "t", nil, nil).Decode(t.Context(), msgs)
}

func TestValuesReachTheirColumns(t *testing.T) {
	moment := time.Date(2024, 1, 31, 0, 4, 5, 123456000, time.FixedZone("", 3600))
	for _, c := range []struct {
		dataType   arrow.DataType
		write      func(*rows.Builder)
		wire, want string
	}{
		{record.Bool, func(b *rows.Builder) { b.Bool(true) }, `true`, "true"},
		{record.Int, func(b *rows.Builder) { b.Int(-7) }, `-7`, "-7"},
		{record.Long, func(b *rows.Builder) { b.Int(math.MinInt64) }, `-9223372036854775808`, "-9223372036854775808"},
		{record.Float, func(b *rows.Builder) { b.Float(float64(float32(0.1)), 32) }, `0.1`, "0.1"},
		{record.Double, func(b *rows.Builder) { b.Float(math.NaN(), 64) }, `"NaN"`, "NaN"},
		{record.Double, func(b *rows.Builder) { b.Number([]byte("-Infinity")) }, `"-Infinity"`, "-Inf"},
		{record.Decimal(38, 2), func(b *rows.Builder) { b.Number([]byte("-123456789012345678901234567890.50")) }, `-123456789012345678901234567890.50`, "-123456789012345678901234567890.50"},
		{record.Decimal(5, 3), func(b *rows.Builder) { b.Number([]byte("-0.010")) }, `-0.010`, "-0.010"},
		{record.String, func(b *rows.Builder) { b.String("a\"\né") }, `"a\"\u000aé"`, "a\"\né"},
		{record.Binary, func(b *rows.Builder) { b.Bytes([]byte{0, 255}) }, `"AP8="`, "AP8="},
		{record.UUID, func(b *rows.Builder) { b.UUID([16]byte{0xab, 15: 1}) }, `"ab000000-0000-0000-0000-000000000001"`, "ab000000-0000-0000-0000-000000000001"},
		{record.Date, func(b *rows.Builder) { b.Date(moment) }, `"2024-01-31"`, "2024-01-31"},
		{record.Time, func(b *rows.Builder) { b.Time(time.Hour + time.Microsecond) }, `"01:00:00.000001"`, "01:00:00.000001"},
		{record.Timestamp, func(b *rows.Builder) { b.Timestamp(moment) }, `"2024-01-31T00:04:05.123456"`, "2024-01-31T00:04:05.123456"},
		{record.TimestampTZ, func(b *rows.Builder) { b.TimestampTZ(moment) }, `"2024-01-30T23:04:05.123456Z"`, "2024-01-30T23:04:05.123456Z"},
		{record.ListOf(record.Long), func(b *rows.Builder) { b.BeginList(); b.Int(1); b.Null(); b.EndList() }, `[1,null]`, "[1,null]"},
		{record.MapOf(record.Int, record.Date), func(b *rows.Builder) { b.Null() }, `null`, "NULL"},
	} {
		b := builder(t, c.dataType)
		c.write(b)
		m := b.Message()
		run, err := decoded(t, m)
		if want := `{"v":` + c.wire + `}`; err != nil || string(m.Value) != want {
			t.Errorf("got %s and %v, want %s", m.Value, err, want)
			continue
		}
		a := run.Columns[0]
		if got := record.Text(a, 0); got != c.want || !arrow.TypeEqual(a.DataType(), c.dataType) || !run.Shape.Declared {
			t.Errorf("%s is the %s %s, want the %s %s", c.wire, a.DataType(), got, c.dataType, c.want)
		}
		b.Arrow(a, 0)
		if again := b.Message(); string(again.Value) != string(m.Value) {
			t.Errorf("from its column %s is %s", m.Value, again.Value)
		}
	}
}

func TestWhatNoColumnHoldsIsPoison(t *testing.T) {
	one := func(dataType arrow.DataType, text string) record.Message {
		b := builder(t, dataType)
		b.Number([]byte(text))
		return b.Message()
	}
	with := func(header, value string) record.Message {
		return record.Message{Value: []byte(value), Headers: []record.Header{{Key: typed.ColumnsHeader, Value: []byte(header)}}}
	}
	for want, m := range map[string]record.Message{
		`field "v": a decimal cannot hold "Infinity"`: one(record.Decimal(38, 0), "Infinity"),
		"does not fit its declared type":              one(record.Decimal(4, 1), "1.25"),
		"not valid UTF-8":                             one(record.String, "\xff"),
		"expected null":                               one(record.Unknown, "AAAA"),
		"a.csv, line 3: too long":                     rows.Refused(nil, errors.New("a.csv, line 3: too long")),
		"version 2, and this tarn reads version 1":    with(`{"version":2,"columns":7}`, `{}`),
		"expected nothing more":                       with(`{"version":1}`, `{}{}`),
		"two columns are named":                       with(`{"version":1,"columns":[{"name":"a","type":"int"},{"name":"a","type":"int"}]}`, `{}`),
	} {
		if _, err := decoded(t, m); failure.ClassOf(err) != failure.Poison || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want poison with %q", err, want)
		}
	}
}

func TestRowsCostNoAllocation(t *testing.T) {
	b, d := builder(t, record.Long, record.TimestampTZ, record.Decimal(9, 2)), decode.New(decode.Settings{}, decode.Value, "t", nil, nil)
	msgs, price := make([]record.Message, 2000), []byte("12.50")
	allocations := testing.AllocsPerRun(3, func() {
		for i := range msgs {
			b.Int(int64(i))
			b.TimestampTZ(time.Unix(int64(i), 0))
			b.Number(price)
			msgs[i] = b.Message()
		}
		if run, err := d.Decode(t.Context(), msgs); err != nil || run.Rows != len(msgs) || run.Columns[0].(*array.Int64).Value(1999) != 1999 {
			t.Fatalf("got %d rows and %v", run.Rows, err)
		}
	})
	if allocations > 200 {
		t.Errorf("%d rows took %.0f allocations", len(msgs), allocations)
	}
}

func TestNames(t *testing.T) {
	got := rows.Names([]string{"id", "", "id", "id_2", "column_2", "id"})
	if want := []string{"id", "column_2_2", "id_3", "id_2", "column_2", "id_4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzRow(f *testing.F) {
	f.Add(`{"version":1,"guessed":true,"columns":[{"name":"a","type":"decimal(4,1)"},{"name":"u","type":"unknown"},`+
		`{"name":"m","type":"map","of":[{"type":"int"},{"type":"struct","of":[{"name":"d","type":"date"}]}]}]}`, `{"a":1.5,"m":[[1,{"d":"2024-01-31"}]]}`)
	f.Fuzz(func(t *testing.T, header, value string) {
		msgs := []record.Message{{Value: []byte(value), Headers: []record.Header{{Key: typed.ColumnsHeader, Value: []byte(header)}}}}
		run, err := decoded(t, msgs...)
		if err != nil && failure.ClassOf(err) != failure.Poison {
			t.Fatal(err)
		}
		for _, a := range run.Columns {
			if a.Len() != 1 || decode.SpellingOf(run, msgs).Of(a).Len() != 1 {
				t.Fatalf("one message gave %d rows", a.Len())
			}
		}
	})
}
