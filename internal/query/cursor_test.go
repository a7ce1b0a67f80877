package query

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func (f *fixture) start(r Request) *Cursor {
	f.Helper()
	c, err := f.engine.Start(f.Context(), r)
	f.must(err)
	f.Cleanup(c.Close)
	return c
}

func (f *fixture) awaitLoad(running, queued int) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); ; runtime.Gosched() {
		if load := f.engine.Load(); load.Running == running && load.Queued == queued {
			return
		} else if time.Now().After(deadline) {
			f.Fatalf("got %+v, want %d running and %d queued", load, running, queued)
		}
	}
}

func TestQueriesWaitTheirTurn(t *testing.T) {
	f := withOrders(t, Settings{MaxConcurrent: 1, MaxQueued: 2})
	ann, bob := &access.User{Name: "ann", Role: access.Reader}, &access.User{Name: "bob", Role: access.Reader}
	first := f.start(Request{SQL: "SELECT 1", User: ann})
	f.refuse("SET timeoutMs = 1; SELECT 2", Timeout, "while it waited")

	ended := make(chan error)
	for i, id := range []string{"second", "third"} {
		go func() {
			_, err := f.engine.collect(t.Context(), Request{SQL: "SELECT 1", User: bob, Variables: Variables{ClientQueryID: id}})
			ended <- err
		}()
		f.awaitLoad(1, i+1)
	}
	f.refuse("SELECT 4", Busy, "query.max_queued")

	all := f.engine.Running(access.Anyone())
	if len(all) != 3 || all[0].ID != first.Stats().ID || all[0].Queued || !all[2].Queued || all[2].ClientQueryID != "third" {
		t.Errorf("got %+v", all)
	}
	if len(f.engine.Running(ann)) != 1 || len(f.engine.Running(nil)) != 0 {
		t.Error("a user sees another's query")
	}
	if f.engine.Cancel(ann, "third") || f.engine.Cancel(bob, all[0].ID) || f.engine.Cancel(nil, all[0].ID) || f.engine.Cancel(ann, "") {
		t.Error("a query was canceled by another user, or without its id")
	}
	f.engine.Cancel(bob, "third")
	f.failed("third", <-ended, Canceled, "on request")

	// Reading to the end is enough to let the next one in.
	for range 2 {
		_, err := first.Next()
		f.must(err)
	}
	f.must(<-ended)
	if got, want := fmt.Sprint(f.engine.Load().Ended), "map[busy:1 canceled:1 failed:0 ok:2 timeout:1 too_large:0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnIdleCursorGivesUpItsSlotButNotItsChunk(t *testing.T) {
	f, schema := newFixture(t, Settings{MaxConcurrent: 1}), schemaOf(field(1, "a_rather_long_name", record.String))
	batch := numbered(schema, 0, 5000)
	f.set("t", &table.View{Schema: schema, Hot: hot(rowSet(), batch)})
	ctx, expire := context.WithCancelCause(t.Context())
	c, err := f.engine.Start(ctx, withParams("FROM t"))
	f.must(err)
	defer c.Close()
	chunk, err := c.Next()
	f.must(err)
	expire(errorf(Timeout, "too late"))
	f.awaitLoad(0, 0)
	f.expect("SELECT max(upper(a_rather_long_name)) FROM t", "[[A_RATHER_LONG_NAME-999]]")
	text := chunk.Vectors[0].Bytes(7)
	if string(text) != "a_rather_long_name-7" || unsafe.SliceData(text) == unsafe.StringData(batch.Column(0).(*array.String).Value(7)) {
		t.Errorf("%q is wrong, or lies in the table's memory, which is no longer pinned", text)
	}
	_, err = c.Next()
	f.failed("FROM t", err, Timeout, "too late")
}

func TestBufferedResultsShareABound(t *testing.T) {
	f := newFixture(t, Settings{MaxResultSize: 40 << 20}) // Of 64 MiB for all.
	first := f.start(withParams("SELECT 1"))
	f.must(first.Hold(40 << 20))
	f.failed("shared", f.start(withParams("SELECT 2")).Hold(30<<20), Busy, "memory.limit")
	f.failed("one", first.Hold(1), TooLarge, "query.max_result_size")
	first.Close()
	f.must(f.start(withParams("SELECT 3")).Hold(30 << 20))
	f.refuse("SET maxQueryResponseSizeBytes = 100; FROM range(100)", TooLarge, "maxQueryResponseSizeBytes")
}

func TestArrow(t *testing.T) {
	f := withOrders(t, Settings{})
	for sql, want := range map[string]string{
		"SELECT count(*) n FROM shop_orders": `n: int64 [3]`,
		"SELECT sum(id) s, list(note ORDER BY id)[:1] l, 'b'::ENUM('b') e, uuid() IS NULL u, TIMESTAMPTZ '1970-01-01' t FROM shop_orders": `s: decimal(38, 0) [6]` +
			`l: list<l: utf8, nullable> [["note-1"]]e: utf8 ["b"]u: bool [false]t: timestamp[us, tz=UTC] [0]`,
	} {
		c := f.start(withParams(sql))
		batch, err := c.NextArrow()
		f.must(err)
		end, err := c.NextArrow()
		f.must(err)
		schema, err := c.ArrowSchema()
		f.must(err)
		c.Close()
		got := ""
		for i, field := range schema.Fields() {
			got += fmt.Sprint(field.Name, ": ", field.Type, " ", batch.Column(i))
		}
		batch.Release()
		if got != want || end != nil {
			t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestTextIsDuckDBsAndCostsNoAllocation(t *testing.T) {
	f := newFixture(t, Settings{})
	const n = "(hash(range) >> (range % 64)::UBIGINT)::HUGEINT * (1 - range % 3)"
	for _, value := range []string{
		"to_months((N % 30)::INT) + to_days((N % 3)::INT) + to_microseconds((N // 4)::BIGINT * (range % 2))",
		"N * 9223372036854775807", "abs(N)::UBIGINT", "(N % 128)::TINYINT", "abs(N % 65536)::USMALLINT", "abs(N % 4294967296)::UINTEGER",
		"((N % 1000) * 0.01)::DECIMAL(4,2)", "(N % 1000000000)::DECIMAL(9,0)", "((N % 1000000000000) * 0.001)::DECIMAL(18,5)", "(N * 0.00000001)::DECIMAL(38,25)",
		"md5(range::VARCHAR)::UUID", "DATE '2000-01-01' + (N % 500000)::INT",
	} {
		chunk, err := f.start(withParams("SELECT v, v::VARCHAR FROM (SELECT " + strings.NewReplacer("N ", n+" ", "(N)", "("+n+")").Replace(value) + " v FROM range(1000))")).Next()
		f.must(err)
		text := make([]byte, 0, 100)
		for row := range chunk.Rows {
			if text = chunk.Vectors[0].AppendText(text[:0], row); string(text) != string(chunk.Vectors[1].Bytes(row)) {
				t.Fatalf("%s: got %s, want %s", value, text, chunk.Vectors[1].Bytes(row))
			}
		}
		if n := testing.AllocsPerRun(100, func() { text = chunk.Vectors[0].AppendText(text[:0], 3) }); n != 0 {
			t.Errorf("%s: %v allocations", value, n)
		}
		f.engine.Cancel(access.Anyone(), f.engine.Running(access.Anyone())[0].ID)
		f.awaitLoad(0, 0)
	}
	chunk, err := f.start(withParams(`SELECT TIMESTAMP_S '1969-12-31 23:59:58', TIMESTAMP_MS '1969-12-31 23:59:59.5',
		TIMESTAMP_NS '1969-12-31 23:59:59.999999999', '-infinity'::TIMESTAMP_S, TIME '00:00:01.5'`)).Next()
	f.must(err)
	got := fmt.Sprint(chunk.Values())
	for _, v := range chunk.Vectors {
		got += fmt.Sprint(" ", v.Micros(0))
	}
	if want := "[[1969-12-31T23:59:58 1969-12-31T23:59:59.500000 1969-12-31T23:59:59.999999999 -infinity 00:00:01.500000]] -2000000 -500000 -1 -9223372036854775807 1500000"; got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func BenchmarkSelectOne(b *testing.B) {
	f := newFixture(b, Settings{})
	for b.Loop() {
		f.expect("SELECT 1", "[[1]]")
	}
}
