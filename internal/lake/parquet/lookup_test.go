package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarnstream/tarn/internal/record"
)

func TestLookupFindsTheRowsThatWereWritten(t *testing.T) {
	const rows = groupRows + 30_000
	r := rand.New(rand.NewPCG(1, 2))
	element := record.WithFieldID(record.Field("element", record.Long), 9)
	fields := []arrow.Field{
		record.WithFieldID(record.Field("distinct", record.String), 1),
		record.WithFieldID(record.Field("repeating at first", record.String), 2),
		record.WithFieldID(record.Field("list", arrow.ListOfField(element)), 3),
	}
	var columns []*record.Column
	for _, f := range fields {
		columns = append(columns, record.NewColumn(f.Type))
	}
	for row := range rows {
		if r.IntN(5) == 0 {
			for _, c := range columns {
				c.AppendNull()
			}
			continue
		}
		columns[0].AppendString(fmt.Sprint(row, strings.Repeat(".", r.IntN(100))))
		columns[1].AppendString(fmt.Sprint(max(row, 20_000), strings.Repeat("-", 60)))
		for range r.IntN(4) {
			columns[2].Children[0].AppendInt64(int64(row))
		}
		columns[2].EndList()
	}
	all := []arrow.Array{columns[0].Finish(), columns[1].Finish(), columns[2].Finish()}
	var file bytes.Buffer
	_, err := Write(&file, arrow.NewSchema(fields, nil), func(add func([]arrow.Array) error) error {
		for span := range slices.Chunk(record.Span(0, rows), 5000) {
			if err := add([]arrow.Array{record.Take(all[0], span), record.Take(all[1], span), record.Take(all[2], span)}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if f, err := open(bytes.NewReader(file.Bytes())); err != nil || !f.worthSeeking(f.footer.MetaData().RowGroup(0), fields[:1], 8) {
		t.Fatalf("a few rows of a large column are not sought: %v", err)
	}

	for round := range 30 {
		wanted := []int{0, groupRows - 1, groupRows, rows - 1}[:round%5]
		for range []int{1, 6, 500}[round%3] {
			wanted = append(wanted, r.IntN(rows))
		}
		wanted = append(wanted, wanted[0])
		slices.Sort(wanted)
		var positions []int32
		for _, row := range wanted {
			positions = append(positions, int32(row))
		}
		for i, f := range fields {
			got, err := Lookup(t.Context(), bytes.NewReader(file.Bytes()), f, wanted)
			if err != nil || !array.Equal(got, record.Take(all[i], positions)) {
				t.Fatalf("round %d, %s, rows %v: %v\n%v", round, f.Name, wanted, err, got)
			}
		}
	}
	if got, err := Lookup(t.Context(), bytes.NewReader(file.Bytes()), record.WithFieldID(record.Field("later", record.String), 20), []int{5}); err != nil || got.NullN() != 1 {
		t.Errorf("a column that the file lacks: %v, %v", got, err)
	}
}

func TestOneRowOfEveryScalarType(t *testing.T) {
	const rows = 70_000
	r := rand.New(rand.NewPCG(3, 4))
	var fields []arrow.Field
	var all []arrow.Array
	for _, c := range []struct {
		arrow.DataType
		add func(*record.Column)
	}{
		{record.Bool, func(c *record.Column) { c.AppendBool(r.IntN(2) == 0) }},
		{record.Int, func(c *record.Column) { c.AppendInt32(r.Int32()) }},
		{record.Double, func(c *record.Column) { c.AppendFloat64(r.Float64()) }},
		{record.TimestampTZ, func(c *record.Column) { c.AppendInt64(r.Int64()) }},
		{record.Decimal(9, 2), func(c *record.Column) { c.AppendDecimal(decimal128.FromI64(r.Int64N(1e9) - 5e8)) }},
		{record.Decimal(30, 2), func(c *record.Column) { c.AppendDecimal(decimal128.FromI64(-r.Int64())) }},
		{record.UUID, func(c *record.Column) { c.AppendUUID([16]byte{3: byte(r.Int()), 15: byte(r.Int())}) }},
		{record.String, func(c *record.Column) { c.AppendString(fmt.Sprint(r.IntN(9))) }},
	} {
		// A column that is required, one that has some nulls, and one that has long runs of them.
		for i, null := range []func(int) bool{func(int) bool { return false }, func(int) bool { return r.IntN(3) == 0 }, func(row int) bool { return row/9000%3 > 0 }} {
			column := record.NewColumn(c.DataType)
			for row := range rows {
				if null(row) {
					column.AppendNull()
				} else {
					c.add(column)
				}
			}
			f := record.WithFieldID(record.Field(fmt.Sprint("c", len(all)), c.DataType), len(all)+1)
			f.Nullable = i > 0
			fields, all = append(fields, f), append(all, column.Finish())
		}
	}
	var file bytes.Buffer
	if _, err := Write(&file, arrow.NewSchema(fields, nil), func(add func([]arrow.Array) error) error { return add(all) }); err != nil {
		t.Fatal(err)
	}
	for _, row := range append(r.Perm(rows)[:20], 0, 1, 7, 8, 9, 32767, 32768, 65536, rows-1) {
		got, err := LookupAll(t.Context(), bytes.NewReader(file.Bytes()), fields, []int{row})
		if err != nil {
			t.Fatal(err)
		}
		for i, f := range fields {
			if want := record.Take(all[i], []int32{int32(row)}); !array.Equal(got[i], want) {
				t.Errorf("row %d of %s: got %v, want %v", row, f, got[i], want)
			}
		}
	}
}
