package query

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

var everyType = []struct {
	t          arrow.DataType
	json, want string
}{
	{record.Bool, `true`, "true"},
	{record.Int, `-2147483648`, "-2147483648"},
	{record.Long, `9007199254740993`, "9007199254740993"},
	{record.Float, `1.1`, "1.1"},
	{record.Double, `-2.5e300`, "-2.5e+300"},
	{record.Decimal(4, 2), `"-0.05"`, "-0.05"},
	{record.Decimal(9, 0), `"999999999"`, "999999999"},
	{record.Decimal(18, 3), `"-123456789012345.678"`, "-123456789012345.678"},
	{record.Decimal(38, 10), `"-1234567890123456789012345678.0123456789"`, "-1234567890123456789012345678.0123456789"},
	{record.Date, `"1969-12-31"`, "1969-12-31"},
	{record.Time, `"03:04:05.12"`, "03:04:05.120000"},
	{record.Timestamp, `"1969-12-31T23:59:59.999999"`, "1969-12-31T23:59:59.999999"},
	{record.TimestampTZ, `"2024-01-02T03:04:05Z"`, "2024-01-02T03:04:05Z"},
	{record.String, `""`, ""},
	{record.String, `"é"`, "é"},
	{record.String, `"twelve bytes"`, "twelve bytes"},
	{record.String, `"thirteen byte"`, "thirteen byte"},
	{record.Binary, `"AP8="`, "[0 255]"},
	{record.UUID, `"f0112233-4455-6677-8899-aabbccddeeff"`, "f0112233-4455-6677-8899-aabbccddeeff"},
	{listOf(100, record.String), `["a", null, "longer than twelve bytes"]`, "[a <nil> longer than twelve bytes]"},
	{listOf(101, listOf(102, record.Int)), `[[], [1, 2], null]`, "[[] [1 2] <nil>]"},
	{listOf(103, record.StructOf(field(104, "a", record.Decimal(5, 1)))), `[{"a": "1.5"}, null]`, "[[1.5] <nil>]"},
	{record.StructOf(field(105, `it's "x"`, record.Long), field(106, "l", listOf(107, record.Bool))), `{"it's \"x\"": 1, "l": [false]}`, "[1 [false]]"},
	{mapOf(108, record.String, record.StructOf(field(110, "d", record.Date))), `[{"key": "k", "value": {"d": "2024-01-02"}}, {"key": "n", "value": null}]`, "[[k [2024-01-02]] [n <nil>]]"},
}

// Random mixes of a full and a null row, cut and deleted at random, must read
// the same from files and from memory.
func TestEveryTypeSealedAndHot(t *testing.T) {
	f := newFixture(t, Settings{})
	var fields []arrow.Field
	var members, full []string
	for i, c := range everyType {
		fields = append(fields, field(i+1, fmt.Sprint("f", i), c.t))
		members = append(members, fmt.Sprintf(`"f%d": %s`, i, c.json))
		full = append(full, c.want)
	}
	schema := schemaOf(fields...)
	source := f.batch(schema, "[{"+strings.Join(members, ",")+"}, {}]")
	printed := []string{fmt.Sprint(full), fmt.Sprint(make([]any, len(full)))}

	for seed, deletedShare := range []float64{0, 0.3, 0.999} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var picks []int32
		var deleted []int
		var batches []arrow.RecordBatch
		var want []string
		for _, size := range []int{1, 3, 2045, 4200, 7, 1, 100} {
			for range size {
				pick := random.Int32N(2)
				if random.Float64() < deletedShare {
					deleted = append(deleted, len(picks))
				} else {
					want = append(want, printed[pick])
				}
				picks = append(picks, pick)
			}
			batches = append(batches, take(source, picks[len(picks)-size:]))
		}
		f.set("hot", &table.View{Schema: schema, Hot: hot(rowSet(deleted...), batches...)})
		f.set("sealed", &table.View{Schema: schema, Files: []table.FileView{f.seal(fmt.Sprint(seed), take(source, picks), deleted...)}})
		f.expect("FROM hot", fmt.Sprint(want))
		f.expect("FROM sealed", fmt.Sprint(want))
		f.expect("SELECT count(*) FROM hot", fmt.Sprintf("[[%d]]", len(want)))
		f.expect("SELECT count(*) FROM (FROM hot EXCEPT ALL FROM sealed)", "[[0]]")
	}
}

func TestDeletesFollowTheirFiles(t *testing.T) {
	f := newFixture(t, Settings{})
	schema := schemaOf(field(1, "file_row_number", record.Long), field(2, "file_index", record.Long))
	f.seal("ab", numbered(schema, 100, 103)) // What the pattern a? would match too.
	view := &table.View{Schema: schema, Files: []table.FileView{
		f.seal("a?", numbered(schema, 0, 3), 0),
		f.seal("c1=7 {x}", numbered(schema, 3, 6)),
		f.seal("gone", numbered(schema, 6, 8), 0, 1),
		f.seal("[b]'", numbered(schema, 8, 11), 2),
	}, Hot: append(hot(rowSet(1), numbered(schema, 11, 13)), hot(rowSet(0), numbered(schema, 13, 15))...)}
	f.set("t", view)
	f.expect("SELECT list(file_row_number ORDER BY file_index) FROM t", "[[[1 2 3 4 5 8 9 11 14]]]")
	f.expect("SELECT file_index FROM t WHERE file_index BETWEEN 8 AND 10", "[[8] [9]]")
	f.expect("SELECT count(*) FROM t", "[[9]]")

	f.must(os.Remove(view.Files[2].Location))
	f.expect("SELECT count(*) FROM t", "[[9]]") // A file without live rows is not opened.

	f.set("t", &table.View{Schema: schema})
	f.expect("SELECT count(*), max(file_index) FROM t", "[[0 <nil>]]")
}

func TestOldFilesAreReadByFieldID(t *testing.T) {
	f := newFixture(t, Settings{})
	old := schemaOf(
		field(1, "n", record.Int), field(2, "x", record.Float), field(3, "d", record.Decimal(4, 2)), field(4, "dropped", record.String),
		field(5, "s", record.StructOf(field(6, "a", record.Int))),
		field(7, "l", listOf(8, record.StructOf(field(9, "a", record.Int)))),
		field(10, "m", mapOf(11, record.String, record.StructOf(field(13, "a", record.Int)))))
	grown := func(id, added int) arrow.DataType {
		return record.StructOf(field(added, "a", record.String), field(id, "renamed", record.Long))
	}
	current := schemaOf(
		field(20, "dropped", record.String), field(1, `größe "n"`, record.Long), field(2, "x", record.Double), field(3, "d", record.Decimal(30, 2)),
		field(5, "s", grown(6, 21)), field(7, "l", listOf(8, grown(9, 22))), field(10, "m", mapOf(11, record.String, grown(13, 23))),
		field(24, "X", listOf(25, record.Int)), field(26, "unknown", record.Unknown), field(27, "", record.StructOf(field(28, "a", record.Int))))
	rows := f.batch(old, `[{"n": 1, "x": 0.5, "d": "1.25", "dropped": "no", "s": {"a": 2}, "l": [{"a": 3}], "m": [{"key": "k", "value": {"a": 4}}]}, {}]`)
	f.set("t", &table.View{
		Schema: current, Files: []table.FileView{f.seal("old", rows, 1)},
		Hot: hot(rowSet(), f.batch(current, `[{"dropped": "new", "X": [5]}]`)),
	})
	f.expect("FROM t", "[[<nil> 1 0.5 1.25 [<nil> 2] [[<nil> 3]] [[k [<nil> 4]]] <nil> <nil> <nil>] [new <nil> <nil> <nil> <nil> <nil> <nil> [5] <nil> <nil>]]")
	f.expect(`SELECT "größe ""n""", s.renamed, s.a, X_1 FROM tarn.T WHERE d = 1.25 AND x = 0.5 AND dropped IS NULL`, "[[1 2 <nil> <nil>]]")
}

// Every pin gets another view, with other files and columns, but the same live keys.
func TestConcurrentQueriesEachSeeOneView(t *testing.T) {
	f := newFixture(t, Settings{})
	const keys = 3000
	var views []*table.View
	fields := []arrow.Field{field(1, "id", record.Long)}
	for v := range 5 {
		fields = append(fields, field(v+2, fmt.Sprint("a long name ", v), record.String))
		schema, moved := schemaOf(fields...), 500*v
		var deleted []int
		for row := range moved {
			deleted = append(deleted, row)
		}
		views = append(views, &table.View{
			Schema: schema, Files: []table.FileView{f.seal(fmt.Sprint(v), numbered(schema, 0, keys), deleted...)},
			Hot: hot(rowSet(), numbered(schema, 0, moved)),
		})
	}
	pins := 0
	f.views["t"] = func() *table.View { pins++; return views[pins%len(views)] }
	const clients, queries = 20, 3
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for range queries {
				f.expect("SELECT count(*), count(DISTINCT id) FROM t NATURAL JOIN tarn.T AS u", "[[3000 3000]]")
			}
		})
	}
	group.Wait()
	if pins != clients*queries {
		t.Errorf("%d queries pinned %d views", clients*queries, pins)
	}
}

// BenchmarkPoll is what a client that waits for a row pays.
func BenchmarkPoll(b *testing.B) {
	f := newFixture(b, Settings{})
	var fields []arrow.Field
	for i, name := range []string{"id", "seq", "a", "b", "c", "d", "e", "f"} {
		fields = append(fields, field(i+1, name, record.Long))
	}
	for i, name := range []string{"k", "op", "source_topic", "a_longer_text"} {
		fields = append(fields, field(i+10, name, record.String))
	}
	view := &table.View{Schema: schemaOf(fields...)}
	for i := range 30 {
		view.Files = append(view.Files, f.seal(fmt.Sprint(i), numbered(view.Schema, i*10_000, (i+1)*10_000), []int{7}[:i%2]...))
	}
	var batches []arrow.RecordBatch
	var deleted []int
	for first := 0; first < 600_000; first += 6000 {
		batches = append(batches, numbered(view.Schema, 300_000+first, 306_000+first))
		deleted = append(deleted, first, first+2000, first+4000)
	}
	view.Hot = hot(rowSet(deleted...), batches...)
	f.set("t", view)
	f.set("hot", &table.View{Schema: view.Schema, Hot: view.Hot})
	for _, sql := range []string{
		"SELECT 1", "SELECT count(*) FROM t", "SELECT max(seq) FROM t", "SELECT * FROM t WHERE id = 899999",
		"SELECT max(seq) FROM hot", "SELECT * FROM hot WHERE id = 899999",
	} {
		b.Run(sql, func(b *testing.B) {
			for b.Loop() {
				f.answer(sql)
			}
		})
	}
}
