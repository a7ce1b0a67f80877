package ingest_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/lake/laketest"
)

// These tables are appended to, because an upsert would hide a record that landed twice.

// sendNumbers sends the rows n = from up to to.
func (l *memoryLog) sendNumbers(from, to int) {
	for n := from; n < to; n++ {
		l.send(0, "", fmt.Sprintf(`{"n":%d}`, n))
	}
}

func numbersBelow(end int) (rows []string) {
	for n := range end {
		rows = append(rows, fmt.Sprint(n))
	}
	slices.Sort(rows)
	return rows
}

// atEachStep kills a process at each step of its first commits in turn, and then once after them.
// Another finishes the work, and only then is the power cut: it must not rely on what the first left unsynced.
func atEachStep(t *testing.T, prepare, check func(s *site)) {
	collectRarely(t)
	for steps, last := 1, false; !last; steps++ {
		for _, cutFirst := range []bool{false, true} {
			atSite(t, 1, func(s *site) {
				prepare(s)
				var wire tripwire
				wire.arm(steps, nil)
				p := s.start(wire.hook)
				pass(time.Minute)
				at := wire.trip()
				last = at == "idle"
				s.t.Cleanup(func() {
					if s.t.Failed() {
						s.t.Logf("killed at step %d, %s; power cut at once: %t", steps, at, cutFirst)
					}
				})
				_ = p.stop()
				random := rand.New(rand.NewPCG(uint64(steps), 0))
				if cutFirst {
					s.world.Disk.PowerCut(random)
				}
				s.must(s.once())
				s.world.Disk.PowerCut(random)
				check(s)
			})
		}
	}
}

func TestACrashAtEachStepOfACommit(t *testing.T) {
	atEachStep(t, func(s *site) { s.sendNumbers(0, 100) }, func(s *site) {
		s.expect(s.committed(), "n", numbersBelow(100)...)
		if files := s.status(s.committed()).Files; files != 1 {
			s.t.Fatalf("%d files are live", files)
		}
	})
}

func TestACrashBeforeTheErrorsTableIsWritten(t *testing.T) {
	const bad = `{"n":{"not":"a number"}}`
	atEachStep(t, func(s *site) {
		s.send(0, "", `{"n":0}`)
		s.send(0, "k", bad)
		s.send(0, "", `{"n":1}`)
	}, func(s *site) {
		s.expect(s.committed(), "n", "0", "1")
		letters := s.rows(s.committed(), "main_errors", "status", "_source_offset", "raw_key", "raw_value", "cause")
		if want := "open 1 " + binaryText("k") + " " + binaryText(bad) + " "; len(letters) != 1 || !strings.HasPrefix(letters[0], want) {
			s.t.Fatalf("letters %q, want one that starts with %q", letters, want)
		}
		s.mentions(letters[0], `"n"`)
	})
}

func TestALostCommitReply(t *testing.T) {
	for name, staysDown := range map[string]bool{"and the next call works": false, "and the catalog stays down": true} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				var catalog simOutages
				var replies, removals atomic.Int64
				s.sendNumbers(0, 10)
				p := s.start(func(step, path string) error {
					if step == "remove" {
						removals.Add(1)
					}
					if step == laketest.StepReply && replies.Add(1) == 1 {
						catalog.catalog.Store(staysDown)
						return syscall.ECONNRESET
					}
					return catalog.hook(step, path)
				})
				pass(90 * time.Second)
				catalog.catalog.Store(false)
				pass(time.Minute)
				if status := s.status(p.Ingester); status.State != ingest.Running || status.HotRows != 0 || status.ReadOffsets != 10 || replies.Load() != 1 || removals.Load() != 0 {
					s.t.Errorf("%d commits, %d files removed, %+v", replies.Load(), removals.Load(), status)
				}
				s.expect(s.committed(), "n", numbersBelow(10)...)
			})
		})
	}
}

func TestACatalogOutageWithARestartInsideIt(t *testing.T) {
	atSite(t, 1, func(s *site) {
		const limit, chunk = 50, 10
		s.settings.Table.Commit.Rows, s.chunkSize = limit, func() int { return chunk }
		var outage simOutages
		p, sent := s.start(outage.hook), 0
		load := func(seconds int) {
			for range seconds {
				s.sendNumbers(sent, sent+chunk)
				sent += chunk
				pass(time.Second)
			}
		}
		waiting := func() {
			status := s.status(p.Ingester)
			// One commit's worth is on its way, and one more is held behind it.
			if status.State != ingest.Waiting || status.HotRows > 2*(limit+chunk) {
				s.t.Fatalf("%+v", status)
			}
			s.mentions(fmt.Sprint(status.Waits), "catalog")
		}
		load(10)
		outage.catalog.Store(true)
		load(50)
		waiting()
		s.mentions(fmt.Sprint(p.stop()), "read again", "catalog") // This takes 20 seconds.
		p = s.start(outage.hook)
		load(50)
		waiting()
		outage.catalog.Store(false)
		pass(2 * time.Minute)
		s.expect(s.committed(), "n", numbersBelow(sent)...)
	})
}

// frozenLake calls freeze before each commit.
type frozenLake struct {
	lake.Catalog
	freeze func()
}

type frozenTable struct {
	lake.Table
	freeze func()
}

func (l frozenLake) Load(ctx context.Context, name string) (lake.Table, error) {
	table, err := l.Catalog.Load(ctx, name)
	return frozenTable{table, l.freeze}, err
}

func (t frozenTable) With(layout lake.Layout) lake.Table {
	return frozenTable{t.Table.With(layout), t.freeze}
}

func (t frozenTable) Commit(ctx context.Context, change lake.Change) (lake.Table, error) {
	t.freeze()
	return t.Table.Commit(ctx, change)
}

func TestAZombieIsRefusedByTheSQLiteCatalog(t *testing.T) {
	for _, c := range []struct {
		name       string
		before     int
		properties ice.Properties
	}{
		{name: "both create the table"},
		{name: "the table exists", before: 10},
		{name: "the table asks for retries", before: 10, properties: ice.Properties{"commit.retry.num-retries": "10"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir, s := t.TempDir(), &site{memoryLog: newLog(1), t: t, settings: ingest.DefaultSettings()}
			s.settings.Name, s.settings.Source.Kafka.Topics = "main", []string{topic}
			open := func() lake.Catalog {
				l, err := catalog.Open(t.Context(), catalog.DefaultSettings(), dir, "")
				s.must(err)
				t.Cleanup(func() { _ = l.Close() })
				return l
			}
			once := func(l lake.Catalog) error {
				deps := ingest.Deps{Lake: l, Dial: func() (ingest.Source, error) { return s.memoryLog, nil }, MemoryBytes: 1 << 30, Log: slog.New(slog.DiscardHandler)}
				return ingest.New([]ingest.Settings{s.settings}, deps).Once(t.Context())
			}
			b := open()
			s.sendNumbers(0, c.before)
			s.must(once(b))
			if c.properties != nil {
				s.must(setProperties(t.Context(), dir, c.properties))
			}

			frozen, thaw, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			a := frozenLake{open(), sync.OnceFunc(func() { close(frozen); <-thaw })}
			s.sendNumbers(c.before, 20)
			go func() { done <- once(a) }()
			select {
			case <-frozen:
			case err := <-done:
				t.Fatalf("the zombie ended without a commit: %v", err)
			}
			s.sendNumbers(20, 30)
			s.must(once(b))
			taken, err := b.Load(t.Context(), topic)
			s.must(err)
			close(thaw)
			s.must(<-done)

			now, err := b.Load(t.Context(), topic)
			s.must(err)
			rows, err := storedRows(t.Context(), now, "n")
			s.must(err)
			s.must(sameRows("committed", rows, numbersBelow(30)))
			if now.State().Version != taken.State().Version {
				t.Error("the zombie committed")
			}
		})
	}
}

func TestAZombieCannotSwapInAnOlderTable(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 10)
		s.land()
		var commits atomic.Int64
		var successor error
		p := s.start(func(step, table string) error {
			if step == laketest.StepCommit && table == topic+"__reingest" {
				switch commits.Add(1) {
				case 1: // Something to catch up with.
					s.sendNumbers(10, 20)
				case 2: // It stalls while catching up, and another writer goes further.
					s.sendNumbers(20, 30)
					successor = s.once()
				}
			}
			return nil
		})
		_, err := p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
		s.must(successor)
		s.mentions(fmt.Sprint(err), "another writer")
		s.expect(s.committed(), "n", numbersBelow(30)...)
	})
}

func setProperties(ctx context.Context, dataDir string, properties ice.Properties) error {
	db, err := sql.Open("sqlite", filepath.Join(dataDir, "catalog.db"))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	catalog, err := sqlcatalog.NewCatalog("tarn", db, sqlcatalog.SQLite, nil)
	if err == nil {
		_, _, err = catalog.CommitTable(ctx, tableID, nil, []icetable.Update{icetable.NewSetPropertiesUpdate(properties)})
	}
	return err
}
