package query

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func bounded(b arrow.RecordBatch) arrow.RecordBatch {
	return record.NewBounded(b.Schema(), b.Columns(), b.NumRows())
}

func TestBatchesInMemoryAreSkipped(t *testing.T) {
	f, schema := newFixture(t, Settings{}), schemaOf(field(1, "id", record.Long), field(2, "s", record.String))
	var batches []arrow.RecordBatch
	for i := range 40 {
		batches = append(batches, bounded(numbered(schema, 100*i, 100*i+100)))
	}
	f.set("t", &table.View{Schema: schema, Hot: hot(rowSet(0, 150, 3950), batches...)})
	// The deleted rows keep their numbers, whatever is skipped before them.
	f.expect("SELECT count(*), min(id), max(id) FROM t WHERE id BETWEEN 149 AND 151 OR id >= 1000", "[[3001 149 3999]]")
	f.expect("SELECT id FROM t WHERE id IN (150, 3949, 3950)", "[[3949]]")

	recent := lake.Condition{Test: lake.AtLeast, Field: schema.Field(0), Value: int64(3899)}
	skipped := hotSegments(f.views["t"](), recent)[0].Skipped
	if want := append(slices.Repeat([]bool{true}, 38), false, false); !slices.Equal(skipped, want) {
		t.Errorf("skipped %v, want all but the last two", skipped)
	}
}

func TestSkippingBatchesChangesNoAnswer(t *testing.T) {
	f, d := newFixture(t, Settings{}), dice{rand.New(rand.NewPCG(1, 2))}
	fields := []arrow.Field{field(1, "n", record.Long)}
	for i, c := range kindsOfColumn {
		fields = append(fields, field(i+2, c.name, c.wide))
	}
	schema := schemaOf(fields...)
	var plain, ranged []arrow.RecordBatch
	for n := range 2 * manyBatches {
		rows := []map[string]json.RawMessage{{"n": fmt.Append(nil, 2*n)}, {"n": fmt.Append(nil, 2*n+1)}}
		for _, c := range kindsOfColumn {
			for _, row := range rows[d.IntN(3):] {
				row[c.name] = json.RawMessage(d.of(strings.Split(c.values, "|")...))
			}
		}
		text, err := json.Marshal(rows)
		f.must(err)
		plain = append(plain, f.batch(schema, string(text)))
		ranged = append(ranged, bounded(plain[n]))
	}
	for range 60 {
		sql := "SELECT n FROM t WHERE " + d.predicate(d.IntN(2), "") + " ORDER BY n"
		f.set("t", &table.View{Schema: schema, Hot: hot(rowSet(3, 20), plain...)})
		if whole, err := f.engine.Query(t.Context(), sql); err == nil {
			f.set("t", &table.View{Schema: schema, Hot: hot(rowSet(3, 20), ranged...)})
			f.expect(sql, fmt.Sprint(whole.Rows))
		}
	}
}
