package query

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake/hudi"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

// A Hudi table stores some types and names otherwise, and has statistics of its own.
func TestAHudiTableAnswersAsAnIcebergTableDoes(t *testing.T) {
	skipIfShort(t)
	nested := schemaOf(field(1, "n", record.Long), field(30, "a b", record.StructOf(field(31, "c-d", record.Time), field(32, "at", record.Timestamp))),
		field(33, "ids", arrow.ListOfField(field(34, "element", record.UUID))),
		field(35, "m", arrow.MapOfFields(record.WithFieldID(arrow.Field{Name: "key", Type: record.Int}, 36), field(37, "value", record.Decimal(5, 2)))))
	const row = `[{"n":1,"a b":{"c-d":"01:02:03.000004","at":"1500-01-02T03:04:05"},"ids":["7fffffff-0000-0000-0000-000000000001",null],"m":[{"key":7,"value":"-1.25"}]},{"n":2}]`
	for seed := range *pruneSeeds {
		plain, copying := newFixture(t, Settings{}).stored(), newFixture(t, Settings{}).stored()
		var err error
		copying.Table, err = hudi.New(store.Local{Disk: store.OS{}}, store.Location(copying.f.dir)).Load(t.Context(), "t")
		copying.f.must(err)
		agree := func(sql string) (skipped bool) {
			_, want, _ := plain.both(sql)
			pruned, whole, result := copying.both(sql)
			if (pruned != want || whole != want) && (!strings.HasPrefix(want, "error") || sql == "FROM t") {
				t.Errorf("seed %d: %s\n got %s\n and %s\nwant %s", seed, sql, pruned, whole, want)
			}
			return result != nil && result.FilesSkipped > 0
		}
		for _, s := range []*stored{plain, copying} {
			dice{rand.New(rand.NewPCG(seed, 1))}.fill(s)
		}
		d, skipping := dice{rand.New(rand.NewPCG(seed, 2))}, false
		agree("FROM t")
		for range 12 {
			skipping = agree("SELECT n FROM t WHERE "+d.predicate(1, "")) || skipping
		}
		if !skipping {
			t.Errorf("seed %d: no query skipped a file", seed)
		}
		for _, s := range []*stored{plain, copying} {
			s.add("", s.f.batch(nested, row))
		}
		agree("FROM t")
	}
}
