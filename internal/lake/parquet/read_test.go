package parquet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
)

// mixedFile has a column for the flat reader, and others for the library.
func mixedFile(t *testing.T, rows int) (fields []arrow.Field, columns []arrow.Array, file []byte) {
	field := func(name string, t arrow.DataType, id int) arrow.Field {
		return record.WithFieldID(record.Field(name, t), id)
	}
	fields = []arrow.Field{field("s", record.String, 1), field("b", record.Bool, 2),
		field("n", arrow.StructOf(field("l", arrow.ListOfField(field("element", record.Decimal(9, 2), 5)), 4)), 3)}
	r := rand.New(rand.NewPCG(1, 2))
	for _, f := range fields {
		c, s := record.NewColumn(f.Type), shape{nulls: 0.2, distinct: 3, run: 1}
		for range rows {
			s.append(r, c, f)
		}
		columns = append(columns, c.Finish())
	}
	var out bytes.Buffer
	if _, err := Write(&out, arrow.NewSchema(fields, nil), func(add func([]arrow.Array) error) error { return add(columns) }); err != nil {
		t.Fatal(err)
	}
	return fields, columns, out.Bytes()
}

func TestDamageIsAnErrorAndNoPanic(t *testing.T) {
	fields, _, file := mixedFile(t, 30)
	var unread, unfound int
	for i := range file {
		damaged := slices.Clone(file)
		damaged[i] ^= 4 // Among much else, this turns a data page's type into a dictionary's.
		if Read(t.Context(), bytes.NewReader(damaged), fields, func([]arrow.Array) error { return nil }) != nil {
			unread++
		}
		if _, err := LookupAll(t.Context(), bytes.NewReader(damaged), fields, []int{20}); err != nil {
			unfound++
		}
	}
	if min(unread, unfound) < len(file)/4 {
		t.Errorf("of %d damaged files, %d failed to be read and %d to be searched", len(file), unread, unfound)
	}
}

func TestAVisitorsPanicIsNotTakenForDamage(t *testing.T) {
	fields, _, file := mixedFile(t, 1)
	defer func() {
		if cause := recover(); cause != "broken" {
			t.Errorf("recovered %v", cause)
		}
	}()
	t.Error(Read(t.Context(), bytes.NewReader(file), fields, func([]arrow.Array) error { panic("broken") }))
}

func TestABatchSpansFewRowGroups(t *testing.T) {
	fields, columns, _ := mixedFile(t, 100)
	schema := arrow.NewSchema(fields, nil)
	var file bytes.Buffer
	rows := array.NewTableFromRecords(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, columns, 100)})
	if err := pqarrow.WriteTable(rows, &file, 10, pq.NewWriterProperties(), pqarrow.DefaultWriterProps()); err != nil {
		t.Fatal(err)
	}
	for i, f := range fields {
		holds(t, Read, file.Bytes(), f, columns[i])
		var sizes []int
		err := Read(t.Context(), bytes.NewReader(file.Bytes()), []arrow.Field{f}, func(batch []arrow.Array) error {
			sizes = append(sizes, batch[0].Len())
			return nil
		})
		if err != nil || !slices.Equal(sizes, []int{40, 40, 20}) {
			t.Errorf("%s came in batches of %v (%v)", f.Name, sizes, err)
		}
	}
}
