package hudi_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/hudi"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

const home = "/w/t"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, class failure.Class, words string) {
	t.Helper()
	if err == nil || failure.ClassOf(err) != class || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v (%v), want a %v error that says %q", err, failure.ClassOf(err), class, words)
	}
}

func want(t *testing.T, got []string, wanted ...string) {
	t.Helper()
	if !slices.Equal(got, wanted) {
		t.Fatalf("got  %q\nwant %q", got, wanted)
	}
}

// site is a disk with the table t.
type site struct {
	*testing.T
	disk  *laketest.Disk
	files store.Local
}

func newSite(t *testing.T) site {
	disk := laketest.NewDisk()
	return site{t, disk, store.Local{Disk: disk.Mount(nil)}}
}

func (s site) lake(hook laketest.Hook) *hudi.Lake {
	return hudi.New(store.Local{Disk: s.disk.Mount(hook)}, "file:///w")
}

func (s site) load() lake.Table { return load(s.T, s.lake(nil)) }

func load(t *testing.T, l lake.Catalog) lake.Table {
	t.Helper()
	table, err := l.Load(t.Context(), "t")
	must(t, err)
	return table
}

// paths lists the table's files that match, from its folder.
func (s site) paths(pattern string) (paths []string) {
	for object, err := range s.files.List(s.Context(), home) {
		must(s.T, err)
		at := strings.TrimPrefix(store.Path(object.Location), home+"/")
		if matches, _ := path.Match(pattern, at); matches || pattern == "" {
			paths = append(paths, at)
		}
	}
	return paths
}

func (s site) text(at string) string {
	s.Helper()
	text, err := store.ReadFile(s.Context(), s.files, home+"/"+at)
	must(s.T, err)
	return string(text)
}

// seen returns the rows as the most trusting of Hudi's readers finds them: of each
// file group, the newest file that is not after the last commit. It does not know tarn's log.
func (s site) seen(fields ...arrow.Field) (rows []string) {
	s.Helper()
	commits := s.paths(".hoodie/*.commit")
	if len(commits) == 0 {
		return nil
	}
	last := commits[len(commits)-1]
	if !json.Valid([]byte(s.text(last))) || !strings.Contains(s.text(".hoodie/hoodie.properties"), "version=6") {
		s.Fatalf("%s or the properties are torn", last)
	}
	newest, instants := map[string]string{}, map[string]string{}
	for _, at := range s.paths("") {
		name, isData := strings.CutSuffix(path.Base(at), ".parquet")
		if !isData || strings.HasPrefix(at, ".hoodie/") {
			continue
		}
		parts := strings.Split(name, "_")
		group, instant := path.Dir(at)+parts[0], parts[2]
		if instant > path.Base(last) {
			continue
		}
		// Hudi's Java readers would differ over these.
		if instant == instants[group] || instant > path.Base(commits[0]) && !slices.Contains(commits, ".hoodie/"+instant+".commit") {
			s.Fatalf("%s is of no commit among %v, or its group has two files of that commit", at, commits)
		}
		if _, err := s.files.Open(s.Context(), path.Join(home, path.Dir(at), ".hoodie_partition_metadata")); err != nil {
			s.Fatal(err)
		}
		if instant > instants[group] {
			newest[group], instants[group] = at, instant
		}
	}
	for _, at := range newest {
		must(s.T, parquet.ReadFile(s.Context(), s.files, home+"/"+at, fields, spell(&rows)))
	}
	slices.Sort(rows)
	return rows
}

func spell(rows *[]string) func([]arrow.Array) error {
	return func(columns []arrow.Array) error {
		for row := range columns[0].Len() {
			var values []string
			for _, c := range columns {
				values = append(values, c.ValueStr(row))
			}
			*rows = append(*rows, strings.Join(values, " "))
		}
		return nil
	}
}

// rowsOf returns the rows that tarn reads.
func rowsOf(t *testing.T, table lake.Table, fields ...arrow.Field) (rows []string) {
	t.Helper()
	for _, f := range table.State().Data {
		if !f.Hidden {
			must(t, table.Read(t.Context(), f, fields, spell(&rows)))
		}
	}
	slices.Sort(rows)
	return rows
}

// schemaOf numbers fields, and those inside them, from 1.
func schemaOf(fields ...arrow.Field) *arrow.Schema {
	id := 0
	var number func([]arrow.Field) []arrow.Field
	number = func(fields []arrow.Field) (out []arrow.Field) {
		for _, f := range fields {
			id++
			if f = record.WithFieldID(f, id); arrow.IsNested(f.Type.ID()) {
				f.Type = record.WithChildren(f.Type, number(record.Children(f.Type)))
			}
			out = append(out, f)
		}
		return out
	}
	return arrow.NewSchema(number(fields), nil)
}

var (
	simple = schemaOf(record.Field("id", record.Long), record.Field("day", record.String))
	id     = simple.Field(0)
	byDay  = lake.Layout{PartitionBy: []lake.PartitionField{{Column: "day", Transform: lake.Identity}}}
)

func columnsOf(schema *arrow.Schema, rows string) []arrow.Array {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+rows+"]"))
	if err != nil {
		panic(err)
	}
	return batch.Columns()
}

func fill(batches ...[]arrow.Array) lake.Fill {
	return func(add func([]arrow.Array) error) error {
		for _, columns := range batches {
			if err := add(columns); err != nil {
				return err
			}
		}
		return nil
	}
}

// prepare writes rows, given as JSON, to a new file for each partition.
func prepare(t *testing.T, table lake.Table, schema *arrow.Schema, rows string, key ...string) (lake.Change, error) {
	change, columns := lake.Change{Schema: schema, Key: key, Ledger: rows}, columnsOf(schema, rows)
	plan, err := table.Arrange(schema)
	numbers := make([]uint32, columns[0].Len())
	if err == nil && plan.Partitioner != nil {
		numbers, err = plan.Partitioner.Assign(columns, nil)
	}
	if err != nil {
		return change, err
	}
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		var places []int32
		for row, n := range numbers {
			if n == number {
				places = append(places, int32(row))
			}
		}
		c := lake.Copy{Schema: schema, Key: key}
		if plan.Partitioner != nil {
			c.Partition = plan.Partitioner.Partition(number)
		}
		var part []arrow.Array
		for _, column := range columns {
			part = append(part, record.Take(column, places))
		}
		f, err := table.Copier().WriteCopy(t.Context(), c, fill(part))
		if err != nil {
			return change, err
		}
		change.Add = append(change.Add, f)
	}
	return change, nil
}

func add(t *testing.T, table lake.Table, schema *arrow.Schema, rows string, key ...string) (lake.Table, error) {
	change, err := prepare(t, table, schema, rows, key...)
	if err != nil {
		return nil, err
	}
	return table.Commit(t.Context(), change)
}

func mustAdd(t *testing.T, table lake.Table, schema *arrow.Schema, rows string, key ...string) lake.Table {
	t.Helper()
	table, err := add(t, table, schema, rows, key...)
	must(t, err)
	return table
}

// replace makes n the only row, in one of three partitions.
func replace(t *testing.T, table lake.Table, n int) (lake.Table, error) {
	change, err := prepare(t, table.With(byDay), simple, fmt.Sprintf(`{"id":%d,"day":"d%d"}`, n, n%3), "id")
	if err != nil {
		return nil, err
	}
	change.Remove, change.Ledger = table.State().Data, fmt.Sprint(n)
	return table.With(byDay).Commit(t.Context(), change)
}

func mustReplace(t *testing.T, table lake.Table, n int) lake.Table {
	t.Helper()
	table, err := replace(t, table, n)
	must(t, err)
	return table
}

func clean(t *testing.T, table lake.Table, snapshots int) (lake.Table, error) {
	table, find, err := table.Expire(t.Context(), lake.Keep{Snapshots: snapshots})
	if err != nil || find == nil {
		return table, err
	}
	garbage, err := find(t.Context())
	if err != nil {
		return nil, err
	}
	return table, table.Discard(t.Context(), garbage.Locations)
}

var errDead = fmt.Errorf("the process has died: %w", fs.ErrClosed)

// everyType has a column of each type, and names that Avro does not allow.
var everyType = schemaOf(
	record.Field("id", record.Long), record.Field("b", record.Bool), record.Field("int", record.Int), record.Field("f", record.Float),
	record.Field("d", record.Double), record.Field("date", record.Date), record.Field("time", record.Time), record.Field("ts", record.Timestamp),
	record.Field("tz", record.TimestampTZ), record.Field("bin", record.Binary), record.Field("u", record.UUID),
	record.Field("small", record.Decimal(5, 2)), record.Field("wide", record.Decimal(38, 4)),
	record.Field("first name", record.String), record.Field("first-name", record.String), record.Field("1é", record.String),
	record.Field("_hoodie_record_key", record.String), record.Field("l", record.ListOf(record.UUID)), record.Field("m", record.MapOf(record.Int, record.Decimal(9, 1))),
	record.Field("string", record.StructOf(record.Field("a.b", record.Time), record.Field("l", record.ListOf(record.StructOf(record.Field("x", record.Decimal(4, 1))))))),
)

const everyValue = `{"id":1,"b":true,"int":-3,"f":1.5,"d":2.25,"date":"2024-01-02","time":"01:02:03.000004","ts":"2024-01-02T03:04:05.000006",
"tz":"1969-12-31T23:04:05.000006Z","bin":"AP8=","u":"f81d4fae-7dec-11d0-a765-00a0c91e6bf6","small":"-1.25","wide":"12345678901234567890.1234",
"first name":"a","first-name":"b","1é":"c","_hoodie_record_key":"d","l":["f81d4fae-7dec-11d0-a765-00a0c91e6bf6",null],"m":[{"key":7,"value":"0.5"}],
"string":{"a.b":"23:59:59","l":[{"x":"1.5"},null]}},{"id":2}`
