package query

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

var pruneSeeds = flag.Uint64("prune.seeds", 1, "how many random tables to query with and without pruning")

// stored is a real table, and what queries fetch of it.
type stored struct {
	lake.Table
	f             *fixture
	blind         bool // Prune nothing.
	fetched, held int
}

func (f *fixture) stored() *stored {
	catalog := laketest.NewWorld().Catalog(nil)
	catalog.Files = store.Local{Disk: store.OS{}}
	t, err := iceberg.New(catalog, catalog.Files, f.dir).Load(f.Context(), "t")
	f.must(err)
	s := &stored{Table: t, f: f}
	f.views["t"] = func() *table.View {
		v := &table.View{Schema: s.State().Schema, Lake: s}
		for _, file := range s.State().Data {
			v.Files = append(v.Files, table.FileView{File: file})
		}
		return v
	}
	return s
}

func (s *stored) Matcher(conditions []lake.Condition) func(lake.File) bool {
	if s.blind {
		conditions = nil
	}
	// Another node, which has only the statistics, must skip the same files.
	here, there := s.Table.Matcher(conditions), s.StatisticsMatcher(conditions)
	return func(f lake.File) bool {
		matches, statistics := here(f), s.Statistics(f)
		if there(statistics) != matches || !there(statistics[:len(statistics)-1]) {
			s.f.Errorf("the statistics of %s, whole or cut, judge %v otherwise", f.Name(), conditions)
		}
		return matches
	}
}

func (s *stored) Fetch(ctx context.Context, files []lake.File) ([]string, func(), error) {
	paths, release, err := s.Table.Fetch(ctx, files)
	s.fetched, s.held = s.fetched+len(files), s.held+1
	return paths, func() { s.held--; release() }, err
}

// add commits a file for each partition of each batch.
func (s *stored) add(partitionBy string, batches ...arrow.RecordBatch) {
	layout := lake.Layout{PartitionBy: []lake.PartitionField{}}
	for _, text := range strings.Fields(partitionBy) {
		var field lake.PartitionField
		s.f.must(field.UnmarshalText([]byte(text)))
		layout.PartitionBy = append(layout.PartitionBy, field)
	}
	if s.Copier() != nil { // Its partitioning cannot change.
		layout = lake.Layout{}
	}
	t, change := s.With(layout), lake.Change{Schema: batches[0].Schema()}
	arrangement, err := t.Arrange(change.Schema)
	s.f.must(err)
	for _, batch := range batches {
		numbers := make([]uint32, batch.NumRows())
		if arrangement.Partitioner != nil {
			numbers, err = arrangement.Partitioner.Assign(batch.Columns(), nil)
			s.f.must(err)
		}
		for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
			var rows []int32
			for row, n := range numbers {
				if n == number {
					rows = append(rows, int32(row))
				}
			}
			var partition lake.Partition
			if arrangement.Partitioner != nil {
				partition = arrangement.Partitioner.Partition(number)
			}
			file, err := t.WriteData(s.f.Context(), change.Schema, partition, func(add func([]arrow.Array) error) error { return add(take(batch, rows).Columns()) })
			s.f.must(err)
			change.Add = append(change.Add, file)
		}
	}
	s.Table, err = t.Commit(s.f.Context(), change)
	s.f.must(err)
}

// both returns a query's rows in order, or its error, with pruning and without.
func (s *stored) both(sql string) (pruned, whole string, result *Result) {
	answer := func(blind bool) string {
		var err error
		s.blind = blind
		if result, err = s.f.engine.Query(s.f.Context(), sql); err != nil {
			return "error: " + err.Error()
		}
		rows := make([]string, len(result.Rows))
		for i, row := range result.Rows {
			rows[i] = fmt.Sprint(row)
		}
		slices.Sort(rows)
		return strings.Join(rows, "")
	}
	whole = answer(true)
	return answer(false), whole, result
}

func TestFilesAreSkipped(t *testing.T) {
	f := newFixture(t, Settings{})
	schema := schemaOf(field(1, "id", record.Long), field(2, "s", record.String), field(3, "at", record.TimestampTZ),
		field(4, "price", record.Decimal(9, 2)), field(5, "ok", record.Bool), field(6, "x", record.Double))
	s, now := f.stored(), time.Now().UTC().Format(time.RFC3339)
	s.add("",
		f.batch(schema, `[{"id":1,"s":"a","at":"2020-01-01T05:00:00Z","price":"1.10","ok":true,"x":1},{"id":2,"s":"b","at":"2020-01-01T23:00:00Z","price":"1.20","ok":true,"x":"NaN"}]`),
		f.batch(schema, `[{"id":3,"s":"c","at":"2020-01-02T00:00:00Z","price":"2.10","ok":false,"x":2},{"id":4,"s":"d","at":"2020-01-02T10:00:00Z","price":"2.20","ok":false,"x":3}]`),
		f.batch(schema, `[{"id":5,"at":"`+now+`","price":"3.10","x":4},{"id":6,"at":"`+now+`","price":"3.20","x":5}]`))
	for sql, want := range map[string]int{
		"t WHERE id = 3": 1, "tarn.T WHERE 4 < t.ID": 1, "t WHERE id IN (1, 6)": 2, "t WHERE id = 9": 0, "t WHERE id > 4.5": 1,
		"t WHERE id NOT BETWEEN 1 AND 4": 1, "t WHERE id = 1 OR s = 'd'": 2, "t WHERE id = 1 OR length(s) = 1": 3, "t WHERE id = '3'": 1,
		"t WHERE s IS NULL": 1, "t WHERE s IS NOT NULL AND id + 1 > 0": 2, "t WHERE NOT ok": 1, "t WHERE ok = true": 1,
		"t WHERE price BETWEEN 2 AND 2.105": 1, "t WHERE x < 1.5": 1, "t WHERE x > 10": 1,
		"t WHERE t.at > now() - INTERVAL 1 DAY": 1, "t WHERE t.at >= current_date - 1": 1, "t WHERE t.at::DATE = '2020-01-01'": 1,
		"t WHERE t.at < '2020-01-02 01:00:00+02'": 1, "t WHERE t.at < date_trunc('day', TIMESTAMP '2020-01-02 08:00:00')": 1,
		"t WHERE id > 100 * random() - 200": 3,
		"t WHERE s = 'A' COLLATE nocase":    3, "t WHERE s COLLATE nocase = 'A'": 3, "t WHERE s = 'A'::VARCHAR COLLATE nocase": 3,
		"t a JOIN t b ON a.id + 2 = b.id AND b.id = 3 WHERE a.id = 1":                          2,
		"t a JOIN t b ON a.id + 2 = b.id WHERE a.id = 1":                                       3,
		"t a LEFT JOIN t b ON a.id = b.id AND b.id < 3 WHERE a.id < 4":                         2,
		"t a LEFT JOIN t b ON a.id = b.id AND a.id < 3 AND b.id < 3":                           3,
		"t a LEFT JOIN t b ON a.id = b.id WHERE a.id = 1 AND b.s IS NULL":                      3,
		"range(3) r(id) ANTI JOIN t ON r.id = t.id WHERE id = 5":                               3,
		"range(9) r(id) FULL JOIN t USING (id) WHERE id = 7":                                   3,
		"range(9) a(id) JOIN range(9) b(id) USING (id) JOIN t ON t.id = a.id - 6 WHERE id = 7": 3,
		"t, range(9) a(id) NATURAL JOIN range(9) b(id) WHERE id = 7":                           3,
		"range(9) r(n) ASOF JOIN t ON n >= id WHERE id = 2":                                    3,
		"range(9) r(n) POSITIONAL JOIN t WHERE id = 3":                                         3,
		"t a(s, id) WHERE id = 'c'":                                                            3,
		"(SELECT id + 2 AS id FROM t) t WHERE id = 3":                                          3,
		"(WITH t AS (SELECT id + 2 AS id FROM t WHERE id < 3) FROM t WHERE id = 3)":            1,
		"t WHERE id = 1 AND EXISTS (FROM t u WHERE t.id = 1 AND u.id = 5)":                     2,
		"t, (SELECT DATE '2020-01-01' AS \"current_date\") WHERE t.at >= current_date":         3,
		"(SELECT id FROM t WHERE id = 1 UNION ALL SELECT id FROM t WHERE id = 6) ORDER BY 1":   2,
	} {
		sql = "FROM " + sql
		if pruned, whole, result := s.both(sql); pruned != whole || result == nil {
			t.Errorf("%s\n got %s\nwant %s", sql, pruned, whole)
		} else if result.FilesRead != want || result.FilesSkipped != 3-want {
			t.Errorf("%s: read %d files and skipped %d, want %d read", sql, result.FilesRead, result.FilesSkipped, want)
		}
	}
	// A constant or a query that fails with the clock stopped leaves the session fit for the next.
	f.refuse("FROM t WHERE t.at < now() AND id = 'x'::INT", Execution, "Could not convert")
	f.refuse("SELECT s::INT FROM t WHERE t.at < now()", Execution, "Could not convert")
	f.expect("SELECT count(*) FROM t WHERE t.at < now()", "[[6]]")
	s.fetched = 0
	f.expect("SELECT s FROM t WHERE id = 3", "[[c]]")
	if s.fetched != 1 || s.held != 0 {
		t.Errorf("%d files were fetched, and %d fetches are not released", s.fetched, s.held)
	}
}

func TestPartitionsAreSkipped(t *testing.T) {
	f, schema := newFixture(t, Settings{}), schemaOf(field(1, "id", record.Long), field(2, "s", record.String))
	s := f.stored()
	// Each file's bounds span nearly all the values.
	s.add("bucket(4,id)", numbered(schema, 0, 100))
	s.add("bucket(3,s)", numbered(schema, 0, 100))
	for where, want := range map[string]int{"id = 50": 1 + 3, "s = 's-50'": 4 + 1, "id = 50 AND s = 's-50'": 2, "id <> 50": 7, "id >= 50": 7} {
		if pruned, whole, result := s.both("FROM t WHERE " + where); pruned != whole || result == nil || result.FilesRead != want {
			t.Errorf("%s: want %d files read, got %+v\n got %s\nwant %s", where, want, result, pruned, whole)
		}
	}
}

// unreachable is a store that is down.
type unreachable struct{ plainFiles }

func (unreachable) Fetch(context.Context, []lake.File) ([]string, func(), error) {
	return nil, nil, errors.New("the store is down")
}

func TestBareCountNeedsNoFile(t *testing.T) {
	f, schema := newFixture(t, Settings{}), schemaOf(field(1, "id", record.Long))
	f.set("t", &table.View{Schema: schema, Lake: unreachable{}, Hot: hot(rowSet(0), numbered(schema, 0, 3)),
		Files: []table.FileView{{File: lake.File{Location: "/nowhere", Rows: 10}, Deleted: rowSet(1, 2)}}})
	result, err := f.engine.Query(t.Context(), "SELECT count(*), count(1), COUNT(*) AS n FROM tarn.t x LIMIT 5")
	f.must(err)
	got := fmt.Sprint(result.Rows, result.FilesRead, result.FilesSkipped)
	for _, c := range result.Columns {
		got += " " + c.Name + " " + c.SQLType
	}
	if want := "[[10 10 10]] 0 1 count_star() BIGINT count(1) BIGINT n BIGINT"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	f.expect("SELECT count(*) FROM t LIMIT 0", "[]")
	for _, sql := range []string{
		"count(id) FROM t", "count(NULL) FROM t", "count(DISTINCT 1) FROM t", "count(*) FILTER (id > 1) FROM t", "count(*) OVER () FROM t",
		"count(*) + 1 FROM t", "count(*) FROM t WHERE id > 1", "count(*) FROM t GROUP BY id", "count(*) FROM t HAVING count(*) > 1",
		"count(*) FROM t USING SAMPLE 2", "count(*) FROM t TABLESAMPLE 2", "count(*) FROM t, range(2)", "count(*) FROM t GROUP BY GROUPING SETS ((), ())",
		"count(*) FROM t LIMIT (SELECT max(id) FROM t)",
	} {
		f.refuse("SELECT "+sql, Execution, "the store is down")
	}
	f.refuse("WITH u AS (FROM t LIMIT 1) SELECT count(*) FROM u", Execution, "the store is down")
}

// kindOfColumn is a column of the random table: values that it holds, in order, and constants to compare it with.
type kindOfColumn struct {
	name           string
	narrow, wide   arrow.DataType // Narrow is its type in the first files, which lack it if that is nil.
	values, probes string
	transforms     string
}

const numberProbes = `0|1|-1|2|7|'2'|'1.5'|1.5|-0.5|1.10|1.105|0.1|'0.1'|0.1::FLOAT|0.1::DOUBLE|1e0|-0.0::DOUBLE|'NaN'::DOUBLE|'inf'::FLOAT|3 - 1|NULL|` +
	`16777217|2147483648|-2147483648|9007199254740993|9007199254740992::DOUBLE|99999999999999999999|2::HUGEINT|2::UTINYINT|1.000000000000000000000000000001|true`

const timeProbes = `'2020-01-01'|'2020-01-01 23:30:00'|'2020-01-02 01:00:00+02'|DATE '2020-01-02'|TIMESTAMP '2020-01-01 23:59:59.999999'|'1969-12-31'|'1970-01-01'|` +
	`TIMESTAMPTZ '2020-01-02 01:00:00+01'|TIMESTAMP_NS '2020-01-02 00:00:00.000000001'|TIMESTAMP_S '2020-01-02 00:00:00'|'infinity'|now()|current_date|` +
	`DATE '2020-01-01' + INTERVAL 1 MONTH|TIMESTAMP '1969-12-31 23:00:00'|TIMESTAMP '2020-01-02 01:00:00' AT TIME ZONE 'Europe/Paris'`

const timeValues = `"1969-12-31T23:00:00Z"|"1970-01-01T00:00:00Z"|"2020-01-01T00:00:00Z"|"2020-01-01T23:59:59.999999Z"|"2020-01-02T00:00:00Z"|"2020-02-01T00:00:00Z"|"9999-12-31T00:00:00Z"`

var kindsOfColumn = []kindOfColumn{
	{"i", record.Int, record.Long, `-2147483648|-1|0|1|2|7|16777217`, numberProbes, "i bucket(3,i) truncate(5,i)"},
	{"l", nil, record.Long, `-1|1|2|2147483648|"9007199254740992"|"9007199254740993"`, numberProbes, "bucket(2,l) truncate(2,l)"},
	{"d", record.Decimal(5, 2), record.Decimal(20, 2), `"-1.29"|"-0.50"|"0.10"|"1.10"|"1.11"|"1.50"|"2.00"`, numberProbes, "d bucket(3,d) truncate(50,d)"},
	{"f", record.Float, record.Float, `"-Inf"|-0.5|0|0.1|1.1|16777216|"NaN"`, numberProbes, ""},
	{"x", record.Float, record.Double, `-1|-0.0|0.1|1.1|9007199254740992|"+Inf"|"NaN"`, numberProbes, ""},
	{"b", record.Bool, record.Bool, `false|false|true|true`, `true|false|'t'|1|NULL`, "b"},
	{"s", record.String, record.String, `""|"01"|"1"|"A"|"a"|"aaaaaaaaaaaaaaaaaaab"|"aaaaaaaaaaaaaaaaaaac"|"é"|"😀"`,
		`''|'1'|'a'|'A'|'aaaaaaaaaaaaaaaa'|'aaaaaaaaaaaaaaaaaaab'|'aaaaaaaaaaaaaaab'|'é'|'z'|upper('a')|'A' COLLATE nocase|'e' COLLATE noaccent|'a'::ENUM('z', 'a')`, "s bucket(3,s) truncate(1,s)"},
	{"y", record.Binary, record.Binary, `""|"AA=="|"YQ=="|"YWI="|"/w=="`, `''|'a'|'\xFF'|'ab'::BLOB|'\x00'::BLOB`, "bucket(3,y) truncate(1,y)"},
	{"u", nil, record.UUID, `"00000000-0000-0000-0000-000000000001"|"7fffffff-0000-0000-0000-000000000000"|"80000000-0000-0000-0000-000000000000"|"ffffffff-0000-0000-8000-000000000000"`,
		`'7fffffff-0000-0000-0000-000000000000'|UUID '80000000-0000-0000-0000-000000000000'|'00000000-0000-0000-0000-000000000001'`, "bucket(3,u)"},
	{"dt", record.Date, record.Date, `"1969-12-31"|"1970-01-01"|"2020-01-01"|"2020-01-02"|"2020-02-01"`, timeProbes, "dt day(dt) month(dt) year(dt) bucket(2,dt)"},
	{"ts", record.Timestamp, record.Timestamp, strings.ReplaceAll(timeValues, "Z", ""), timeProbes, "ts hour(ts) day(ts) month(ts) bucket(3,ts)"},
	{"tz", record.TimestampTZ, record.TimestampTZ, timeValues, timeProbes, "tz hour(tz) day(tz) year(tz)"},
	{"tm", record.Time, record.Time, `"00:00:00"|"01:02:03.5"|"23:59:59"`, `'01:02:03.5'|TIME '01:02:03'|'24:00:00'|'00:00:00'`, "tm bucket(2,tm)"},
}

type dice struct{ *rand.Rand }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) column() kindOfColumn { return kindsOfColumn[d.IntN(len(kindsOfColumn))] }

// fill gives the table files under several schemas and partitionings, each with a narrow range of each column.
func (d dice) fill(s *stored) {
	n := 0
	for commit := range 4 {
		fields, partitionBy := []arrow.Field{field(1, "n", record.Long)}, ""
		for i, c := range kindsOfColumn {
			if commit > 0 {
				fields = append(fields, field(i+2, c.name, c.wide))
			} else if c.narrow != nil {
				fields = append(fields, field(i+2, c.name, c.narrow))
			}
		}
		if c := d.column(); c.transforms != "" && c.narrow != nil || commit > 0 && c.transforms != "" {
			partitionBy = d.of(strings.Fields(c.transforms)...)
		}
		var batches []arrow.RecordBatch
		for range 2 {
			rows := []map[string]json.RawMessage{{}, {}, {}}
			for _, c := range kindsOfColumn {
				values := strings.Split(c.values, "|")
				first, nulls := d.IntN(len(values)), []int{0, 0, 0, 3, 10}[d.IntN(5)]
				for _, row := range rows {
					if d.IntN(10) >= nulls {
						row[c.name] = json.RawMessage(values[(first+d.IntN(2))%len(values)])
					}
				}
			}
			for _, row := range rows {
				n++
				row["n"] = json.RawMessage(fmt.Sprint(n))
			}
			text, err := json.Marshal(rows)
			s.f.must(err)
			batches = append(batches, s.f.batch(schemaOf(fields...), string(text)))
		}
		s.add(partitionBy, batches...)
	}
}

func (d dice) predicate(depth int, prefixes ...string) string {
	if depth > 0 && d.IntN(2) == 0 {
		return d.of("", "", "NOT ") + "(" + d.predicate(depth-1, prefixes...) + d.of(" AND ", " OR ") + d.predicate(depth-1, prefixes...) + ")"
	}
	c := d.column()
	name, probe := d.of(prefixes...)+c.name, func() string { return "(" + d.of(strings.Split(c.probes, "|")...) + ")" }
	if c.wide.ID() == arrow.TIMESTAMP {
		name += d.of("", "", "::DATE")
	}
	switch operator := d.of(" = ", " = ", " <> ", " < ", " <= ", " > ", " >= "); d.IntN(8) {
	case 0:
		return name + d.of(" IS NULL", " IS NOT NULL")
	case 1:
		return name + d.of("", " NOT") + " BETWEEN " + probe() + " AND " + probe()
	case 2:
		return name + d.of("", " NOT") + " IN (" + probe() + ", " + probe() + ")"
	case 3:
		return probe() + operator + name
	default:
		return name + operator + probe()
	}
}

func (d dice) query() string {
	join := d.of("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
	switch d.IntN(10) {
	case 0:
		return fmt.Sprintf("SELECT a.n, b.n FROM t a %s t b ON a.n = b.n + 1 AND %s WHERE %s AND %s", join, d.predicate(0, "a.", "b."), d.predicate(1, "a."), d.predicate(1, "b."))
	case 1:
		return fmt.Sprintf("SELECT n, m FROM %s ON n = m AND %s WHERE %s", d.of("t "+join+" range(30) r(m)", "range(30) r(m) "+join+" t"), d.predicate(0, "", "t."), d.predicate(1, ""))
	case 2:
		return fmt.Sprintf("SELECT m FROM range(30) r(m) %s JOIN t ON n = m AND %s", d.of("SEMI", "ANTI"), d.predicate(1, ""))
	case 3:
		return fmt.Sprintf("WITH w AS (FROM t WHERE %s) SELECT n FROM t a WHERE %s AND n + 1 NOT IN (SELECT n FROM w)", d.predicate(0, ""), d.predicate(0, "a."))
	}
	return "SELECT n FROM t WHERE " + d.predicate(d.IntN(3), "")
}

func TestPruningChangesNoAnswer(t *testing.T) {
	for seed := range *pruneSeeds {
		f, d := newFixture(t, Settings{}), dice{rand.New(rand.NewPCG(seed, 1))}
		s := f.stored()
		d.fill(s)
		const queries = 80
		skipping := 0
		for range queries {
			sql := d.query()
			// A file that is not read raises no error.
			pruned, whole, result := s.both(sql)
			if pruned != whole && !strings.HasPrefix(whole, "error") {
				t.Errorf("seed %d: %s\n got %s\nwant %s", seed, sql, pruned, whole)
			} else if result != nil && result.FilesSkipped > 0 {
				skipping++
			}
		}
		if skipping < queries/3 {
			t.Errorf("seed %d: only %d queries of %d skipped a file", seed, skipping, queries)
		}
	}
}

func BenchmarkManyFiles(b *testing.B) {
	f, fields := newFixture(b, Settings{}), []arrow.Field{field(1, "id", record.Long)}
	for i := range 15 {
		fields = append(fields, field(i+2, fmt.Sprint("s", i), record.String))
	}
	batches := make([]arrow.RecordBatch, 5000)
	for i := range batches {
		batches[i] = numbered(schemaOf(fields...), 10*i, 10*i+10)
	}
	f.stored().add("", batches...)
	for _, sql := range []string{"SELECT count(*) FROM t", "FROM t WHERE id = 777", "FROM t WHERE id < 1.5 * 1000", "SELECT sum(id) FROM t"} {
		b.Run(sql, func(b *testing.B) {
			f.answer(sql)
			for b.Loop() {
				f.answer(sql)
			}
		})
	}
}
