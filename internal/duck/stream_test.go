package duck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarnstream/tarn/internal/record"
)

type emitter = func(arrow.RecordBatch) error

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openSession(ctx context.Context, t *testing.T) (*DB, *Session) {
	db := must(Open(Options{Namespace: "tarn"}))
	s := must(db.Session(ctx))
	t.Cleanup(func() { s.Release(); db.Close() })
	return db, s
}

func answer(s *Session, sql string) (string, error) {
	rows, err := s.Query(sql)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	all, err := rows.All()
	return fmt.Sprint(all), err
}

// send runs SQL in a session of its own, and emits the result as it is after a trip through Arrow's wire format.
func send(ctx context.Context, db *DB, sql string, emit emitter) error {
	s := must(db.Session(ctx))
	defer s.Release()
	rows, err := s.Query(sql)
	if err != nil {
		return err
	}
	defer rows.Close()
	for {
		batch, err := rows.NextArrow()
		if batch == nil {
			return err
		}
		var wire bytes.Buffer
		err = ipc.NewWriter(&wire, ipc.WithSchema(batch.Schema())).Write(batch)
		if batch.Release(); err != nil {
			return err
		}
		received := must(must(ipc.NewReader(&wire)).Read())
		if err := emit(received); err != nil {
			return err
		}
		for _, column := range received.Columns() {
			wipe(column.Data())
		}
	}
}

// wipe spoils what DuckDB has not copied.
func wipe(data arrow.ArrayData) {
	for _, buffer := range data.Buffers() {
		if buffer != nil {
			clear(buffer.Bytes())
		}
	}
	for _, child := range data.Children() {
		wipe(child)
	}
}

// remote is a stream of the wanted columns of some SQL.
func remote(db *DB, sql string) Stream {
	return Stream{Rows: 1e6, Read: func(ctx context.Context, columns []int, emit emitter) error {
		var list []string
		for _, c := range columns {
			list = append(list, fmt.Sprint("#", c+1))
		}
		return send(ctx, db, fmt.Sprintf("SELECT %s FROM (%s)", strings.Join(list, ", "), sql), emit)
	}}
}

func columnsOf(s *Session, sql string) []Column {
	st := must(s.Prepare(sql))
	defer st.Close()
	return st.Columns
}

func TestEveryTypeComesThroughAStream(t *testing.T) {
	stored := []string{
		"i % 2 = 0", "i::INTEGER", "i * 4000000000", "(i / 7)::FLOAT", "['NaN', 'inf', '-inf', '-0.0', '0.1'][i % 5 + 1]::DOUBLE",
		"(i / 100)::DECIMAL(4,2)", "(-i / 8)::DECIMAL(9,3)", "(i * 1e9)::DECIMAL(18,4)", "(i * -1e24)::DECIMAL(38,10)",
		"['infinity', '0001-01-01', '2024-02-29'][i % 3 + 1]::DATE", "TIME '23:59:59.999999' - to_seconds(i)",
		"['-infinity', '1969-12-31 23:59:59.999999'][i % 2 + 1]::TIMESTAMP", "TIMESTAMPTZ '2024-01-01 00:00:00+02' + to_microseconds(i)",
		"repeat('é', i % 20)", "unhex(repeat('ff00', i % 11))", "md5(i::VARCHAR)::UUID",
		"[repeat('long text', i % 3), NULL, 'x'][:i % 4]", "{a: i, b: {c: if(i % 3 = 0, NULL, md5(i::VARCHAR)::UUID), d: [[i], []]}}",
		"MAP {md5(i::VARCHAR): [{x: (i / 4)::DECIMAL(9,2)}, NULL], 'k': NULL}",
	}
	computed := []string{
		"170141183460469231731687303715884105727 - i", "-170141183460469231731687303715884105727 + i", "(i % 200 - 100)::TINYINT", "(-i)::SMALLINT",
		"(i % 256)::UTINYINT", "(65535 - i)::USMALLINT", "(4294967295 - i)::UINTEGER", "hash(i)", "json_object('key', md5(i::VARCHAR))",
		"[{h: i::HUGEINT << 100, j: to_json(i), t: (i % 9)::TINYINT}]",
	}
	source := func(values []string) string {
		var list []string
		for n, value := range values {
			list = append(list, fmt.Sprintf("if((i + %d) %% 13 = 0, NULL, %s) AS c%[1]d", n, value))
		}
		return "SELECT i, " + strings.Join(list, ", ") + " FROM range(2100) AS r(i)"
	}
	db, s := openSession(t.Context(), t)
	result, table := source(slices.Concat(stored, computed)), source(stored)
	fields, _ := streamedFields(columnsOf(s, table))
	if err := errors.Join(
		s.BindResult("r", columnsOf(s, result), []Stream{remote(db, result+" WHERE i % 9 = 0"), remote(db, result+" WHERE i % 9 > 0")}),
		s.Bind("t", Table{Schema: arrow.NewSchema(fields, nil), Streams: []Stream{remote(db, table)}}),
	); err != nil {
		t.Fatal(err)
	}
	for name, sql := range map[string]string{"r": result, "t": table} {
		for i, want := range columnsOf(s, sql) {
			if got := columnsOf(s, "FROM "+name)[i]; got.Name != want.Name || got.SQLType != want.SQLType {
				t.Errorf("%s has %s %s for %s %s", name, got.Name, got.SQLType, want.Name, want.SQLType)
			}
		}
		if got, want := must(answer(s, "FROM "+name+" ORDER BY i")), must(answer(s, sql)); got != want {
			t.Errorf("%s differs:\n got %.3000s\nwant %.3000s", name, got, want)
		}
	}
	for _, value := range []string{"INTERVAL 1 DAY", "'a'::ENUM('a')", "[row(1, 2)]", "now()::TIMESTAMP_NS", "[1]::INTEGER[1]", "'1'::BIT"} {
		if s.BindResult("r", columnsOf(s, "SELECT "+value), nil) == nil {
			t.Errorf("%s is taken for a type that can be streamed", value)
		}
	}
}

var numberSchema = arrow.NewSchema([]arrow.Field{record.Field("word", record.String), record.Field("n", record.Long)}, nil)

// numbers returns some columns of the rows from first up to end.
func numbers(columns []int, first, end int) arrow.RecordBatch {
	words, longs := record.NewColumn(record.String), record.NewColumn(record.Long)
	for n := first; n < end; n++ {
		words.AppendString(fmt.Sprint("the number ", n))
		longs.AppendInt64(int64(n))
	}
	all := []arrow.Array{words.Finish(), longs.Finish()}
	var fields []arrow.Field
	var arrays []arrow.Array
	for _, c := range columns {
		fields, arrays = append(fields, numberSchema.Field(c)), append(arrays, all[c])
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(end-first))
}

func bindNumbers(t *testing.T, s *Session, reads ...func(context.Context, []int, emitter) error) {
	table := Table{Schema: numberSchema, Segments: []Segment{{Batches: []arrow.RecordBatch{numbers([]int{0, 1}, 0, 10)}}}}
	for _, read := range reads {
		table.Streams = append(table.Streams, Stream{Rows: 1e6, Read: read})
	}
	if err := s.Bind("t", table); err != nil {
		t.Fatal(err)
	}
}

func TestEachScanOpensTheStreamsForItsColumns(t *testing.T) {
	_, s := openSession(t.Context(), t)
	var mu sync.Mutex
	var asked []string
	bindNumbers(t, s, func(_ context.Context, columns []int, emit emitter) error {
		mu.Lock()
		asked = append(asked, fmt.Sprint(columns))
		mu.Unlock()
		return errors.Join(emit(numbers(columns, 10, 10)), emit(numbers(columns, 10, 5000)))
	})
	for _, c := range []struct{ sql, want, asked string }{
		{"SELECT sum(n) FROM t", "[[12497500]]", "[[1]]"},
		{"SELECT n, word FROM t WHERE n = 4999", "[[4999 the number 4999]]", "[[0 1]]"},
		{"SELECT count(*) FROM t", "[[5000]]", "[[0]]"},
		{"SELECT max(a.word) FROM t a JOIN t b ON a.word = 'the number ' || (b.n + 4000)", "[[the number 4999]]", "[[0] [1]]"},
		{"SELECT n FROM t LIMIT 0", "[]", "[]"},
	} {
		asked = nil
		got := must(answer(s, c.sql))
		if slices.Sort(asked); got != c.want || fmt.Sprint(asked) != c.asked {
			t.Errorf("%s gave %s from the columns %v, want %s from %s", c.sql, got, asked, c.want, c.asked)
		}
	}
	asked = nil
	if plan := strings.Join(must(s.Explain("FROM t", nil, false)), "\n"); !strings.Contains(plan, "SCAN workers") || !strings.Contains(plan, "about 1000010 rows") || asked != nil {
		t.Errorf("after reading %v, the plan is\n%s", asked, plan)
	}
}

// counted keeps in open the number of calls of read that have not returned.
func counted(open *atomic.Int64, read func(context.Context, []int, emitter) error) func(context.Context, []int, emitter) error {
	return func(ctx context.Context, columns []int, emit emitter) error {
		open.Add(1)
		defer open.Add(-1)
		return read(ctx, columns, emit)
	}
}

// silent even claims, when it is stopped, that it is complete.
func silent(ctx context.Context, _ []int, _ emitter) error {
	<-ctx.Done()
	return nil
}

func TestAStreamsErrorIsTheQuerys(t *testing.T) {
	_, s := openSession(t.Context(), t)
	lost := errors.New("the lease is lost")
	var open atomic.Int64
	for _, batches := range []int{0, 1, 100} {
		bindNumbers(t, s, counted(&open, silent), counted(&open, func(_ context.Context, columns []int, emit emitter) error {
			batch := numbers(columns, 0, 2048)
			for range batches {
				_ = emit(batch)
			}
			return lost
		}))
		for _, sql := range []string{"SELECT n FROM t WHERE n < 100", "SELECT count(*) FROM t", "SELECT count(*) FROM t a JOIN t b ON a.n = -b.n"} {
			if got, err := answer(s, sql); !errors.Is(err, lost) || open.Load() != 0 {
				t.Errorf("%s gave %.40s and %v, and left %d streams open", sql, got, err, open.Load())
			}
		}
	}
}

func TestABatchOfAnotherShapeIsRefused(t *testing.T) {
	db, s := openSession(t.Context(), t)
	for sent, want := range map[string]string{
		"1": "1::BIGINT", "1, 2": "1", "1.25": "12.5", "[1]": "['a']", "{a: 1}": "{a: 1, b: 2}", "now()": "now()::TIMESTAMP", "now()::TIMESTAMP_MS": "now()::TIMESTAMP",
	} {
		careless := func(ctx context.Context, _ []int, emit emitter) error {
			_ = send(ctx, db, "SELECT "+sent, emit)
			return nil
		}
		if err := s.BindResult("r", columnsOf(s, "SELECT "+want), []Stream{{Read: careless}}); err != nil {
			t.Fatal(err)
		}
		if got, err := answer(s, "FROM r"); err == nil || !strings.Contains(err.Error(), "another node sent") {
			t.Errorf("%s for %s gave %s and %v", sent, want, got, err)
		}
	}
}

func TestStreamsEndWithTheirQuery(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, s := openSession(ctx, t)
	var open, batches atomic.Int64
	endless := counted(&open, func(_ context.Context, columns []int, emit emitter) error {
		for batch := numbers(columns, 0, 2048); ; batches.Add(1) {
			if err := emit(batch); err != nil {
				return err
			}
		}
	})
	once := counted(&open, func(ctx context.Context, columns []int, emit emitter) error {
		return errors.Join(emit(numbers(columns, 0, 2048)), silent(ctx, columns, emit))
	})

	for _, read := range []func(context.Context, []int, emitter) error{endless, once} {
		bindNumbers(t, s, read, counted(&open, silent))
		if got, err := answer(s, "SELECT n FROM t LIMIT 2 OFFSET 20"); got != "[[10] [11]]" || err != nil || open.Load() != 0 {
			t.Errorf("LIMIT gave %s and %v, and left %d streams open", got, err, open.Load())
		}
	}

	bindNumbers(t, s, endless, counted(&open, silent))
	rows := must(s.Query("FROM t"))
	for range 3 {
		must(rows.NextChunk())
	}
	if rows.Close(); open.Load() != 0 || batches.Load() > 1000 {
		t.Errorf("a result that was left had read %d batches, and left %d streams open", batches.Load(), open.Load())
	}

	bindNumbers(t, s, counted(&open, silent), func(context.Context, []int, emitter) error { cancel(); return nil })
	if got, err := answer(s, "SELECT count(*) FROM t"); !errors.Is(err, context.Canceled) || open.Load() != 0 {
		t.Errorf("a canceled query gave %s and %v, and left %d streams open", got, err, open.Load())
	}
}
