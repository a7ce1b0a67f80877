package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"go.uber.org/goleak"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is an engine, and the tables that it reads.
type fixture struct {
	testing.TB
	Tables // For what a test does not ask of them.
	engine *Engine
	dir    string

	mu    sync.Mutex
	views map[string]func() *table.View
}

func newFixture(t testing.TB, settings Settings) *fixture {
	f := &fixture{TB: t, dir: filepath.Join(t.TempDir(), "o'lake [é]*"), views: map[string]func() *table.View{}}
	f.must(os.Mkdir(f.dir, 0o700))
	f.engine = New(f, Options{Settings: settings, MemoryBytes: 256 << 20, TempDir: filepath.Join(t.TempDir(), "spill"), ReadDirs: []string{f.dir}})
	t.Cleanup(f.engine.Close)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) Names(context.Context) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.views)), nil
}

func (f *fixture) Shards(context.Context, string) (int, error) { return 1, nil }

func (f *fixture) View(_ context.Context, name string, _ int) (*table.View, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := *f.views[name]()
	if v.Lake == nil {
		v.Lake = plainFiles{}
	}
	return &v, nil
}

// plainFiles are local, and have no statistics.
type plainFiles struct{}

func (plainFiles) Matcher([]lake.Condition) func(lake.File) bool {
	return func(lake.File) bool { return true }
}

func (plainFiles) Statistics(lake.File) []byte { return nil }

func (plainFiles) StatisticsMatcher([]lake.Condition) func([]byte) bool {
	return func([]byte) bool { return true }
}

func (plainFiles) Fetch(_ context.Context, files []lake.File) (paths []string, release func(), _ error) {
	for _, f := range files {
		paths = append(paths, f.Name())
	}
	return paths, func() {}, nil
}

func (f *fixture) set(name string, v *table.View) {
	f.views[name] = func() *table.View { return v }
}

// Result is a query's whole answer.
type Result struct {
	Stats
	Columns                 []duck.Column
	Rows                    [][]any
	FilesRead, FilesSkipped int
}

func (e *Engine) Query(ctx context.Context, sql string) (*Result, error) {
	return e.collect(ctx, Request{SQL: sql, User: access.Anyone()})
}

func (e *Engine) collect(ctx context.Context, r Request) (*Result, error) {
	c, err := e.Start(ctx, r)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	s := c.Stats()
	result := &Result{Stats: s, Columns: c.Columns, FilesRead: s.filesRead, FilesSkipped: s.Segments - s.HotSegments - s.filesRead}
	for {
		chunk, err := c.Next()
		if chunk == nil {
			return result, err
		}
		if err := c.Hold(int64(32 * chunk.Rows * len(c.Columns))); err != nil {
			return nil, err
		}
		result.Rows = append(result.Rows, chunk.Values()...)
	}
}

// answer returns the rows as fmt prints them.
func (f *fixture) answer(sql string) string {
	f.Helper()
	result, err := f.engine.Query(f.Context(), sql)
	if err != nil {
		f.Errorf("%s: %v", sql, err)
		return ""
	}
	return fmt.Sprint(result.Rows)
}

func (f *fixture) expect(sql, want string) {
	f.Helper()
	if got := f.answer(sql); got != want {
		f.Errorf("%s\n got %.2000s\nwant %.2000s", sql, got, want)
	}
}

func (f *fixture) refuse(sql string, reason Reason, message string) {
	f.Helper()
	_, err := f.engine.Query(f.Context(), sql)
	f.failed(sql, err, reason, message)
}

func (f *fixture) failed(sql string, err error, reason Reason, message string) {
	f.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Reason != reason || !strings.Contains(e.Message, message) {
		f.Errorf("%.200s\n got %#v\nwant reason %d and %q", sql, err, reason, message)
	} else if leak := strings.Contains(e.Message, "tarn_session") || strings.Contains(e.Message, "LINE 1"); leak {
		f.Errorf("%s: the error shows internals: %v", sql, err)
	}
}

func (f *fixture) seal(name string, batch arrow.RecordBatch, deleted ...int) table.FileView {
	f.Helper()
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &file, nil, pqarrow.DefaultWriterProps())
	f.must(err)
	f.must(w.Write(batch))
	f.must(w.Close())
	path := filepath.Join(f.dir, name)
	f.must(os.WriteFile(path, file.Bytes(), 0o600))
	return table.FileView{File: lake.File{Location: path, Rows: int(batch.NumRows())}, Deleted: rowSet(deleted...)}
}

func (f *fixture) batch(schema *arrow.Schema, rowsJSON string) arrow.RecordBatch {
	f.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rowsJSON))
	f.must(err)
	return batch
}

func rowSet(rows ...int) record.RowSet {
	var set record.RowSetBuilder
	for _, row := range rows {
		set.Add(row)
	}
	return set.Snapshot()
}

func field(id int, name string, t arrow.DataType) arrow.Field {
	return record.WithFieldID(record.Field(name, t), id)
}

func listOf(id int, element arrow.DataType) arrow.DataType {
	return arrow.ListOfField(field(id, "element", element))
}

func mapOf(id int, key, value arrow.DataType) arrow.DataType {
	k := field(id, "key", key)
	k.Nullable = false
	return arrow.MapOfFields(k, field(id+1, "value", value))
}

func schemaOf(fields ...arrow.Field) *arrow.Schema { return arrow.NewSchema(fields, nil) }

func hot(deleted record.RowSet, batches ...arrow.RecordBatch) []table.HotView {
	return []table.HotView{{Batches: batches, Deleted: deleted}}
}

func take(batch arrow.RecordBatch, rows []int32) arrow.RecordBatch {
	var columns []arrow.Array
	for _, c := range batch.Columns() {
		columns = append(columns, record.Take(c, rows))
	}
	return array.NewRecordBatch(batch.Schema(), columns, int64(len(rows)))
}

// numbered returns the rows [first, end): long columns hold the row's number, the others text.
func numbered(schema *arrow.Schema, first, end int) arrow.RecordBatch {
	var columns []arrow.Array
	for _, f := range schema.Fields() {
		c := record.NewColumn(f.Type)
		for i := first; i < end; i++ {
			if f.Type == record.Long {
				c.AppendInt64(int64(i))
			} else {
				c.AppendString(fmt.Sprint(f.Name, "-", i))
			}
		}
		columns = append(columns, c.Finish())
	}
	return array.NewRecordBatch(schema, columns, int64(end-first))
}
