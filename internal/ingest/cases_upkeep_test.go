package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/unit"
)

// A gate holds up the first read of a data file after it is closed.
type gate struct {
	closed atomic.Bool
	open   chan struct{}
}

func (g *gate) hook(step, path string) error {
	if step == "open" && isDataFile(path) && g.closed.Swap(false) {
		<-g.open
	}
	return nil
}

func TestARowDeletedDuringACompactionStaysDeleted(t *testing.T) {
	for _, version := range []int{2, 3} {
		for name, meanwhile := range map[string]func(s *site, p *process){
			"committed": func(s *site, p *process) { s.commit(p, event("d", 1, "", lsn(10)), event("u", 3, "b", lsn(11))) },
			"still hot": func(s *site, _ *process) { s.post(event("d", 1, "", lsn(10)), event("u", 3, "b", lsn(11))) },
			"with all of its file": func(s *site, p *process) {
				s.commit(p, event("d", 1, "", lsn(10)), event("u", 2, "a", lsn(11)), event("u", 3, "b", lsn(12)))
			},
			"while another engine compacts": func(s *site, _ *process) {
				s.post(event("d", 1, "", lsn(10)), event("u", 3, "b", lsn(11)))
				synctest.Wait()
				s.must(s.rewrite(0, "id"))
			},
		} {
			t.Run(fmt.Sprint(name, ", version ", version), func(t *testing.T) {
				atSite(t, 1, func(s *site) {
					s.settings.Table.FormatVersion = version
					g := &gate{open: make(chan struct{})}
					p := s.start(g.hook)
					s.commit(p, event("c", 1, "a", lsn(1)), event("c", 2, "a", lsn(2)))
					s.commit(p, event("c", 3, "a", lsn(3)), event("c", 4, "a", lsn(4)))
					g.closed.Store(true)
					var compacting sync.WaitGroup
					var err error
					compacting.Go(func() { _, err = p.Compact(s.t.Context(), nil) })
					synctest.Wait()
					meanwhile(s, p)
					synctest.Wait()
					close(g.open)
					compacting.Wait()
					s.must(err)
					synctest.Wait()
					s.expect(p.Ingester, "id v", "2 a", "3 b", "4 a")

					s.commit(p, event("u", 4, toast, lsn(20)))
					s.expect(s.committed(), "id v", "2 a", "3 b", "4 a")
					s.must(p.stop())
					s.land(event("c", 1, "a", lsn(1)), event("d", 2, "", lsn(21)))
					s.expect(s.committed(), "id v", "3 b", "4 a")
				})
			})
		}
	}
}

func TestACompactionThatWasGivenUpOnDoublesNothing(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var slow atomic.Bool
		p := s.start(func(step, _ string) error {
			if step == "commit" && slow.Swap(false) {
				time.Sleep(time.Second)
			}
			return nil
		})
		s.commit(p, event("c", 1, "a", lsn(1)))
		s.commit(p, event("c", 2, "a", lsn(2)))
		slow.Store(true)
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Millisecond)
		defer cancel()
		if _, err := p.Compact(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			s.t.Fatal(err)
		}
		for n := range 7 { // The next round begins while that commit is still under way.
			s.post(event("c", 3+n, "a", lsn(3+n)))
		}
		s.compact(p)
		s.commit(p, event("d", 1, "", lsn(20)))
		s.expect(s.committed(), "id", "2", "3", "4", "5", "6", "7", "8", "9")
	})
}

func TestAPausedTableIsLeftAlone(t *testing.T) {
	atSite(t, 1, func(s *site) {
		g := &gate{open: make(chan struct{})}
		g.closed.Store(true)
		p := s.start(g.hook)
		for n := range 8 {
			s.commit(p, message{value: fmt.Sprintf(`{"n":%d}`, n)})
		}
		_, err := p.Pause(s.t.Context(), nil)
		s.must(err)
		close(g.open)
		if pass(5 * time.Minute); s.status(p.Ingester).Files != 8 {
			s.t.Fatal("a compaction landed during the pause")
		}
		_, err = p.Resume(s.t.Context(), nil)
		s.must(err)
		if pass(time.Minute); s.status(p.Ingester).Files != 1 {
			s.t.Fatal("none landed after it")
		}
	})
}

func TestASlowCompactionLandsWhileIngestGoesOn(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Commit.Interval = unit.Duration(time.Second)
		// Eight files are due, and so take ten seconds to read.
		p := s.start(func(step, path string) error {
			if step == "open" && isDataFile(path) {
				time.Sleep(1250 * time.Millisecond)
			}
			return nil
		})
		var want []string
		for second := range 20 {
			s.post(event("u", 0, fmt.Sprint(second), lsn(2*second+1)), event("c", second+1, "a", lsn(2*second+2)))
			pass(time.Second)
			want = append(want, fmt.Sprint(second+1, " a"))
			s.expect(s.committed(), "id v", slices.Sorted(slices.Values(append(want, fmt.Sprint("0 ", second))))...)
		}
		if status := s.status(p.Ingester); status.Upkeep.Compactions != 1 || status.Files != 13 || status.Counters.Commits != 20 {
			s.t.Errorf("%+v, %d files, %d commits", status.Upkeep, status.Files, status.Counters.Commits)
		}
		s.must(p.stop())
		time.Sleep(time.Minute) // For a read that was under way.
	})
}

func TestADeleteOutlivesTheCompactionOfItsFile(t *testing.T) {
	for name, change := range map[string]func(op string, id int, at int) message{
		"change events": func(op string, id, at int) message { return event(op, id, "a", lsn(at)) },
		"plain records": func(op string, id, _ int) message {
			m := message{key: fmt.Sprintf(`{"id":%d}`, id)}
			if op != "d" {
				m.value = m.key
			}
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.settings.Table.Key = []string{"id"}
				p := s.start(nil)
				const large = 5000 // Too large to be merged with the small files.
				for id := range large {
					s.post(change("c", id, id+1))
				}
				s.commit(p)
				first := s.stored().State().Data[0].Location
				s.commit(p, change("d", 0, large+1))
				for id := large; id < large+7; id++ {
					s.commit(p, change("c", id, id+2))
				}
				if files := s.stored().State().Data; len(files) != 2 || !slices.ContainsFunc(files, func(f lake.File) bool { return f.Location == first }) {
					s.t.Fatalf("%d files are left, and the first should be one of two", len(files))
				}
				s.must(p.stop())
				if s.land(); name == "change events" {
					s.land(change("c", 0, 1))
				}
				if rows := s.rows(s.committed(), topic, "id"); len(rows) != large+6 || slices.Contains(rows, "0") || s.storedRowCount() != large+8 {
					s.t.Errorf("%d rows of %d, with the deleted one: %t", len(rows), s.storedRowCount(), slices.Contains(rows, "0"))
				}
			})
		})
	}
}

func TestOneRowAtATimeStaysBoundedAndThenIdle(t *testing.T) {
	commits := 2000
	if testing.Short() {
		commits = 300
	}
	collectRarely(t)
	t.Parallel()
	atSite(t, 1, func(s *site) {
		s.settings.Table.Commit.Interval = unit.Duration(time.Second)
		s.settings.Table.Retain.Snapshots, s.settings.Table.Retain.Age, s.settings.Table.Retain.Grace = 10, unit.Duration(time.Minute), unit.Duration(10*time.Second)
		p := s.start(nil)
		for n := range commits {
			s.sendNumbers(n, n+1)
			if pass(time.Second); n%50 != 0 {
				continue
			}
			if status, paths := s.status(p.Ingester), len(s.world.Disk.Paths()); status.Files > 8 || status.Manifests > 8 || status.Snapshots > 12 || paths > 250 {
				s.t.Fatalf("after %d commits: %d files, %d manifests, %d snapshots, %d files on disk", n, status.Files, status.Manifests, status.Snapshots, paths)
			}
		}
		last := s.metadata().LastSequenceNumber()
		pass(5 * time.Minute)
		if status := s.status(p.Ingester); s.metadata().LastSequenceNumber() != last || status.Snapshots != 1 || status.Counters.Commits != int64(commits) || status.Upkeep.Error != "" {
			s.t.Errorf("an idle table went from snapshot %d to %d: %+v", last, s.metadata().LastSequenceNumber(), status)
		}
		s.expect(s.committed(), "n", numbersBelow(commits)...)
	})
}

func TestRunsThatEndLookAfterTheirTables(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Retain.Snapshots = 2
		for n := range 30 {
			s.sendNumbers(n, n+1)
			s.land(message{value: "garbage"})
			pass(time.Hour)
		}
		for _, name := range []string{topic, "main_errors"} {
			table, err := s.world.Lake(nil).Load(s.t.Context(), name)
			s.must(err)
			if state := table.State(); len(state.Data) > 8 || state.Snapshots > 4 {
				s.t.Errorf("table %s has %d files and %d snapshots", name, len(state.Data), state.Snapshots)
			}
		}
		s.expect(s.committed(), "n", numbersBelow(30)...)
		if letters := s.rows(s.committed(), "main_errors", "status"); len(letters) != 30 {
			s.t.Errorf("%d letters", len(letters))
		}
	})
}

func TestFailingUpkeepIsShownAndStopsNothing(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var broken atomic.Bool
		broken.Store(true)
		p := s.start(func(step, path string) error {
			if step == "open" && isDataFile(path) && broken.Load() {
				return errors.New("a bad sector")
			}
			return nil
		})
		for n := range 10 {
			s.sendNumbers(n, n+1)
			pass(time.Minute)
		}
		status := s.status(p.Ingester)
		if s.mentions(status.Upkeep.Error, "compaction", "a bad sector"); status.State != ingest.Running || status.Files != 10 {
			s.t.Fatalf("%+v", status)
		}
		broken.Store(false)
		if pass(10 * time.Minute); s.status(p.Ingester).Upkeep.Error != "" || s.status(p.Ingester).Files != 1 {
			s.t.Errorf("%+v", s.status(p.Ingester))
		}
	})
}
