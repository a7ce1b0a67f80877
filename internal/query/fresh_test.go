package query

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// lagging is tables without rows, which catch up when a test says so.
type lagging struct {
	Tables
	fresh   map[string]time.Time
	asked   chan []string
	answers chan error
}

func (*lagging) Names(context.Context) ([]string, error) {
	return []string{"new", "old", "unknown"}, nil
}

func (l *lagging) Shards(context.Context, string) (int, error) { return 1, nil }

func (l *lagging) View(_ context.Context, name string, _ int) (*table.View, error) {
	schema := arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("n", record.Long), 1)}, nil)
	return &table.View{Schema: schema, FreshAsOf: l.fresh[name], Committed: name != "new"}, nil
}

func (l *lagging) CatchUp(ctx context.Context, names []string) error {
	l.asked <- names
	select {
	case err := <-l.answers:
		return err
	case <-ctx.Done():
		return errors.New("the private broker is down")
	}
}

func TestFreshnessAndWaiting(t *testing.T) {
	soon, long := time.Now().Add(time.Hour), time.Unix(1000, 0)
	l := &lagging{fresh: map[string]time.Time{"new": soon, "old": long}, asked: make(chan []string, 8), answers: make(chan error)}
	engine := New(l, Options{MemoryBytes: 256 << 20, TempDir: t.TempDir(), Settings: Settings{MaxConcurrent: 1, MaxQueued: 1, LogicalTables: LogicalTables{"both": {"n*", "old"}}}})
	defer engine.Close()
	admin, reader := access.Anyone(), &access.User{Name: "ann", Role: access.Reader, Tables: []string{"both"}}
	run := func(user *access.User, sql string) (Stats, error) {
		cursor, err := engine.Start(t.Context(), Request{SQL: sql, User: user})
		if err != nil {
			return Stats{}, err
		}
		defer cursor.Close()
		return cursor.Stats(), nil
	}
	begin := func(user *access.User, sql string, asks ...string) <-chan error {
		result := make(chan error, 1)
		go func() {
			_, err := run(user, "SET waitForLatest=true; "+sql)
			result <- err
		}()
		if got := <-l.asked; !reflect.DeepEqual(got, asks) {
			t.Fatalf("%s waits for %q", sql, got)
		}
		return result
	}
	fails := func(err error, reason Reason, words string) {
		t.Helper()
		if got, ok := errors.AsType[*Error](err); !ok || got.Reason != reason || !strings.Contains(got.Message, words) {
			t.Fatalf("got %#v, want reason %d and %q", err, reason, words)
		}
	}

	for _, c := range []struct {
		user      *access.User
		sql       string
		fresh     time.Time
		committed []string
	}{
		{admin, "FROM new", soon, nil},
		{admin, "FROM new, old", long, []string{"old"}},
		{admin, "FROM unknown, new", time.Time{}, []string{"unknown"}},
		{reader, `FROM "both"`, long, []string{"both"}},
	} {
		if stats, err := run(c.user, c.sql); err != nil || !stats.FreshAsOf.Equal(c.fresh) || !reflect.DeepEqual(stats.Committed, c.committed) {
			t.Errorf("%s: %+v, %v", c.sql, stats, err)
		}
	}

	// A waiter leaves the only slot to others, and takes the only place in the queue.
	waiter := begin(admin, "FROM new", "new")
	if _, err := run(admin, "FROM old"); err != nil {
		t.Fatal(err)
	}
	_, err := run(admin, "SET waitForLatest=true; FROM new")
	fails(err, Busy, "waiting for their tables")
	l.answers <- nil
	if err := <-waiter; err != nil {
		t.Fatal(err)
	}

	// A statement that is being prepared may name a table or a column that the last record brought.
	go func() { l.answers <- errors.New("waited") }()
	_, err = engine.Describe(t.Context(), Request{SQL: "FROM new", User: admin, Variables: Variables{WaitForLatest: true}})
	fails(err, Execution, "waited")
	<-l.asked

	// A table that has fallen back meanwhile is never read.
	waiter = begin(admin, "FROM old", "old")
	l.answers <- nil
	<-l.asked
	if load := engine.Load(); load.Running != 0 || len(engine.slots) != 0 {
		t.Errorf("the second wait holds a slot: %+v", load)
	}
	l.answers <- nil
	fails(<-waiter, Busy, "being loaded again")

	waiter = begin(reader, `FROM "both"`, "n*", "old")
	l.answers <- errors.New("table old has a private cause")
	fails(<-waiter, Execution, "waitForLatest: table both has not caught up; an admin can see the cause")
	waiter = begin(admin, "SET clientQueryId='mine'; FROM new", "new")
	engine.Cancel(admin, "mine")
	fails(<-waiter, Canceled, "on request")
	_, err = run(reader, "SET waitForLatest=true; FROM new")
	fails(err, UnknownTable, "does not exist")
	_, err = run(admin, "SET waitForLatest=true; SET asOf='2030-01-01'; FROM new")
	fails(err, Invalid, "only one of them")
	if load := engine.Load(); load.Running+load.Queued+len(engine.slots)+len(l.asked) > 0 {
		t.Errorf("something is left: %+v", load)
	}
}
