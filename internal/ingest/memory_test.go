package ingest_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

// startWithin starts a process with so much memory.
func (s *site) startWithin(l lake.Catalog, memoryBytes int64, indexes *table.IndexPool) *process {
	ctx, cancel := context.WithCancel(s.t.Context())
	p := &process{cancel: cancel, done: make(chan struct{}), Ingester: ingest.New([]ingest.Settings{s.settings}, ingest.Deps{
		Lake: l, Dial: func() (ingest.Source, error) { return s.memoryLog, nil },
		MemoryBytes: memoryBytes, Indexes: indexes, Log: slog.New(slog.DiscardHandler),
	})}
	go func() {
		defer close(p.done)
		p.err = p.Run(ctx)
	}()
	s.t.Cleanup(func() { _ = p.stop() })
	synctest.Wait()
	return p
}

// postKeys gives every step-th key below end a value.
func (s *site) postKeys(end, step, value int) {
	for id := 0; id < end; id += step {
		s.post(message{value: fmt.Sprintf(`{"id":%d,"v":%d}`, id, value)})
	}
}

func (s *site) expectValues(in *ingest.Ingester, want map[string]int) {
	s.t.Helper()
	got := map[string]int{}
	for _, v := range s.rows(in, topic, "v") {
		got[v]++
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Fatalf("rows by value: %v, want %v", got, want)
	}
}

func TestIndexLargerThanMemory(t *testing.T) {
	const keys, poolBytes = 12_000, 256 << 10
	atSite(t, 1, func(s *site) {
		s.settings.Table.Key, s.settings.Table.Commit.Interval = []string{"id"}, unit.Duration(time.Second)
		pool := table.NewIndexPool(s.t.TempDir(), poolBytes)
		for round, c := range []struct {
			step int
			want map[string]int
		}{{1, map[string]int{"0": keys}}, {2, map[string]int{"0": 6000, "1": 6000}}, {3, map[string]int{"0": 4000, "1": 4000, "2": 4000}}} {
			s.postKeys(keys, c.step, round)
			p := s.startWithin(s.world.Lake(nil), 2*poolBytes, pool)
			pass(2 * time.Second)
			_, err := p.Compact(s.t.Context(), nil)
			s.must(err)
			s.expectValues(p.Ingester, c.want)
			if held := pool.HeldBytes(); held == 0 || held > poolBytes+poolBytes/8 {
				s.t.Fatalf("the index holds %d bytes", held)
			}
			if s.must(p.stop()); pool.HeldBytes() != 0 {
				s.t.Fatalf("%d bytes are held after the stop", pool.HeldBytes())
			}
		}
	})
}

// The commit is too large for the index to be corrected at once, and the next changes are to its last rows.
func TestRowsAreFoundWhileTheIndexCatchesUpWithACommit(t *testing.T) {
	const keys = 20_000
	atSite(t, 1, func(s *site) {
		s.settings.Table.Key = []string{"id"}
		s.postKeys(keys, 1, 0)
		p := s.startWithin(s.world.Lake(nil), 1<<30, table.NewIndexPool(s.t.TempDir(), 1<<30))
		for round := 1; round <= 2; round++ {
			_, err := p.Commit(s.t.Context(), nil)
			s.must(err)
			s.post(message{value: fmt.Sprintf(`{"id":%d,"v":1}`, keys-round)})
			synctest.Wait()
			s.expectValues(p.Ingester, map[string]int{"0": keys - round, "1": round})
		}
		s.must(p.stop())
		s.expectValues(s.committed(), map[string]int{"0": keys - 2, "1": 2})
	})
}

func TestIndexWaitsForItsDisk(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Key = []string{"id"}
		dir := s.t.TempDir() + "/absent"
		s.postKeys(5000, 1, 0)
		p := s.startWithin(s.world.Lake(nil), 1<<30, table.NewIndexPool(dir, 1))
		pass(time.Second)
		status := s.status(p.Ingester)
		if s.mentions(fmt.Sprint(status.Waits), "key index", "free space in data_dir"); status.Rows >= 5000 {
			s.t.Fatalf("it took all %d rows", status.Rows)
		}
		s.must(os.Mkdir(dir, 0o755))
		pass(time.Minute)
		s.expectValues(p.Ingester, map[string]int{"0": 5000})
	})
}

func TestRowsWaitInTheLogWhileCommitsFail(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var store switchable
		p := s.startWithin(s.world.Lake(store.hook), 32<<10, nil)
		store.set(failure.Retriablef("down"))
		// Or a short batch, which fits the budget, might be taken while the rest are posted.
		_, err := p.Pause(s.t.Context(), nil)
		s.must(err)
		s.postKeys(5000, 1, 0)
		_, err = p.Resume(s.t.Context(), nil)
		s.must(err)
		pass(time.Minute)
		if rows := s.status(p.Ingester).Rows; rows == 0 || rows > 1000 {
			s.t.Fatalf("%d rows are held, where one batch spends the budget", rows)
		}
		store.set(nil)
		pass(2 * time.Minute)
		s.expectValues(p.Ingester, map[string]int{"0": 5000})
	})
}

// Three quarters of the budget start a commit. The rest is for the rows that come meanwhile, but for what other tables need.
func TestRowsComeInDuringACommitForMemory(t *testing.T) {
	const step = 20
	fill := func(failure error) (atCommit, taken int64) {
		atSite(t, 1, func(s *site) {
			var store switchable
			p := s.startWithin(s.world.Lake(store.hook), 256<<10, nil)
			store.set(failure)
			for range 400 {
				s.postKeys(step, 1, 0)
				synctest.Wait()
				status := s.status(p.Ingester)
				if taken = status.Rows; atCommit == 0 && status.HotRows < taken {
					atCommit = taken
				}
			}
			store.set(nil)
		})
		return atCommit, taken
	}
	atCommit, _ := fill(nil)
	_, taken := fill(failure.Retriablef("down"))
	if want := atCommit * 15 / 12; atCommit == 0 || taken < want-2*step || taken > want+2*step {
		t.Errorf("a commit began at %d rows, and %d were taken while it was stuck; want about %d", atCommit, taken, want)
	}
}

// slowLake holds up every read of a data file until it is opened, and counts those that wait.
type slowLake struct {
	lake.Catalog
	open    chan struct{}
	waiting *atomic.Int32
}

type slowTable struct {
	lake.Table
	slow slowLake
}

func (l slowLake) Load(ctx context.Context, name string) (lake.Table, error) {
	t, err := l.Catalog.Load(ctx, name)
	return slowTable{t, l}, err
}

func (t slowTable) With(layout lake.Layout) lake.Table {
	return slowTable{t.Table.With(layout), t.slow}
}

func (t slowTable) Read(ctx context.Context, file lake.File, fields []arrow.Field, visit func([]arrow.Array) error) error {
	t.slow.waiting.Add(1)
	select {
	case <-t.slow.open:
	case <-ctx.Done():
	}
	return t.Table.Read(ctx, file, fields, visit)
}

func TestQueriesAreAnsweredWhileTheIndexIsRebuilt(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Key = []string{"id"}
		for id := range 5 {
			s.post(message{value: fmt.Sprintf(`{"id":%d,"v":0}`, id)})
			s.must(s.once())
		}
		s.postKeys(2, 1, 1)
		slow := slowLake{s.world.Lake(nil), make(chan struct{}), new(atomic.Int32)}
		p := s.startWithin(slow, 1<<30, table.NewIndexPool(s.t.TempDir(), 1<<20))
		if state, files := s.status(p.Ingester).State, slow.waiting.Load(); state != ingest.Loading || files != 2 {
			s.t.Fatalf("the table is %s, with %d files being read; the pool allows 2", state, files)
		}
		s.expectValues(p.Ingester, map[string]int{"0": 5})
		view, err := p.View(s.t.Context(), topic, 0)
		s.must(err)
		fallback := weak.Make(view)

		close(slow.open)
		synctest.Wait()
		s.expectValues(p.Ingester, map[string]int{"0": 3, "1": 2})
		if runtime.GC(); fallback.Value() != nil {
			s.t.Error("the view that served meanwhile is still held")
		}
	})
}
