package parquet

import (
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnstream/tarn/internal/record"
)

func TestOnlyUUIDsLackBounds(t *testing.T) {
	id := record.Field("id", record.UUID)
	schema := arrow.NewSchema([]arrow.Field{id, record.Field("inner", arrow.StructOf(id)), record.Field("n", record.Long)}, nil)
	const row = `[{"id": "f79c3e09-677c-4bbd-a479-3f349cb785e7", "inner": {"id": "079c3e09-677c-4bbd-a479-3f349cb785e7"}, "n": 1}]`
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(row))
	if err != nil {
		t.Fatal(err)
	}
	written, err := Write(io.Discard, schema, func(add func([]arrow.Array) error) error { return add(batch.Columns()) })
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []bool{false, false, true} {
		chunk, err := written.Footer.RowGroup(0).ColumnChunk(i)
		if err != nil {
			t.Fatal(err)
		}
		stats, err := chunk.Statistics()
		if got := stats != nil && stats.HasMinMax(); err != nil || got != want {
			t.Errorf("%s has bounds: %t, %v; want %t", chunk.PathInSchema(), got, err, want)
		}
	}
}
