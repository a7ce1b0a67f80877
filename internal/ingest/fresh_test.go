package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

// slowLog answers where the log ended when it was asked, a while later, and can be down.
type slowLog struct {
	simLog
	delay time.Duration
	asked *atomic.Int64
}

func (l slowLog) Ends(ctx context.Context, topics []string) []source.Ends {
	l.asked.Add(1)
	defer time.Sleep(l.delay)
	return l.simLog.Ends(ctx, topics)
}

func (s *site) startSlow(delay time.Duration) (*ingest.Ingester, slowLog) {
	log := slowLog{simLog{s.memoryLog, new(atomic.Bool)}, delay, new(atomic.Int64)}
	in := ingest.New([]ingest.Settings{s.settings}, ingest.Deps{
		Lake: s.world.Lake(nil), Dial: func() (ingest.Source, error) { return log, nil }, MemoryBytes: 1 << 30, Log: slog.New(slog.DiscardHandler),
	})
	stopped := make(chan error)
	go func() { stopped <- in.Run(s.t.Context()) }()
	s.t.Cleanup(func() { <-stopped })
	synctest.Wait()
	return in, log
}

// catchUp waits for up to a minute, and says how long that took.
func (s *site) catchUp(in *ingest.Ingester, name string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	err := in.CatchUp(ctx, []string{name})
	return time.Since(began), err
}

// caughtUp requires that no timer had a part in it.
func (s *site) caughtUp(in *ingest.Ingester, name string) {
	s.t.Helper()
	if took, err := s.catchUp(in, name); err != nil || took > 0 {
		s.t.Fatalf("%s: %v after %s", name, err, took)
	}
}

func (s *site) staysBehind(in *ingest.Ingester, name string, after time.Duration, parts ...string) {
	s.t.Helper()
	took, err := s.catchUp(in, name)
	if err == nil || took != after {
		s.t.Fatalf("%s: %v after %s; want an error after %s", name, err, took, after)
	}
	s.mentions(err.Error(), parts...)
}

func (s *site) view(in *ingest.Ingester, name string) *table.View {
	s.t.Helper()
	view, err := in.View(s.t.Context(), name, 0)
	s.must(err)
	return view
}

func (s *site) expectFresh(in *ingest.Ingester, name string, want time.Time, committed bool) {
	s.t.Helper()
	if view := s.view(in, name); !view.FreshAsOf.Equal(want) || view.Committed != committed {
		s.t.Fatalf("%s is fresh as of %s, committed %t; want %s, %t", name, view.FreshAsOf, view.Committed, want, committed)
	}
}

func TestCatchUpCoversEveryKindOfOffset(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.chunkSize = func() int { return 1 }
		s.hide(true)
		p := s.start(nil)
		s.caughtUp(p.Ingester, topic) // No topic, so no table.
		s.sendNumbers(0, 50)
		s.hide(false)
		s.caughtUp(p.Ingester, "T")
		s.expect(p.Ingester, "n", numbersBelow(50)...)

		s.change(0, func(*logPartition) { s.partitions = append(s.partitions, new(logPartition)) })
		s.send(1, "", `{"n":50}`)
		s.abort(1, 3)
		s.send(0, "", "not JSON")
		s.caughtUp(p.Ingester, "?")
		s.expectOutcomes(p, ingest.Outcomes{Applied: 51, Control: 1, Absent: 3, DeadLettered: 1})

		s.caughtUp(p.Ingester, "main_errors")
		s.expectLetters("50 open")
		commits := s.status(p.Ingester).Counters.Commits
		s.sendNumbers(51, 52)
		pass(time.Second / 2)
		if s.caughtUp(p.Ingester, "main_errors"); s.status(p.Ingester).Counters.Commits != commits {
			s.t.Error("a table without new dead letters was committed")
		}
		asked := time.Now()
		s.send(0, "", "not JSON")
		pass(10 * time.Second)
		s.expectFresh(p.Ingester, "main_errors", asked, false)
	})
}

func TestWaitersShareOnlyALaterQuestion(t *testing.T) {
	atSite(t, 1, func(s *site) {
		const delay, waiters = 10 * time.Millisecond, 20
		in, log := s.startSlow(delay)
		time.Sleep(delay) // The load asks too.
		synctest.Wait()
		log.asked.Store(0)
		results := make(chan time.Duration)
		wait := func() {
			took, err := s.catchUp(in, topic)
			if err != nil {
				s.t.Error(err)
			}
			results <- took
		}
		go wait()
		synctest.Wait()
		for range waiters {
			go wait()
		}
		<-results
		for range waiters {
			if took := <-results; took != 2*delay {
				s.t.Errorf("a waiter that came during a question was answered after %s", took)
			}
		}
		if n := log.asked.Load(); n != 2 {
			s.t.Errorf("the source was asked %d times", n)
		}
	})
}

func TestCatchUpWaitsForAnOpenTransaction(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 1)
		in, _ := s.startSlow(0)
		s.caughtUp(in, topic)
		before := time.Now()
		s.change(0, func(p *logPartition) { p.open = 2 })
		s.staysBehind(in, topic, time.Minute, "is 2 offsets behind", "transaction is open in partition 0 from offset 1")
		s.expectFresh(in, topic, before, false)
		time.AfterFunc(5*time.Second, func() {
			s.change(0, func(p *logPartition) { p.open = 0 })
			s.sendNumbers(1, 3)
		})
		if took, err := s.catchUp(in, topic); err != nil || took != 5*time.Second {
			t.Fatalf("%v after %s", err, took)
		}
	})
}

func TestATableThatStartsBehindAnOpenTransactionIsNotFresh(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 1)
		s.change(0, func(p *logPartition) { p.open = 2 })
		in, _ := s.startSlow(0)
		s.expectFresh(in, topic, time.Time{}, false)
	})
}

func TestCatchUpSaysWhatIsInTheWay(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 1)
		in, log := s.startSlow(0)
		_, err := in.Pause(s.t.Context(), nil)
		s.must(err)
		s.caughtUp(in, topic)
		s.sendNumbers(1, 4)
		s.staysBehind(in, topic, 0, "is 3 offsets behind", "paused", "tarn resume t", "fresh as of 2000-01-01T00:00:00.000Z")
		s.staysBehind(in, "main_errors", 0, "dead letters", "paused")
		s.staysBehind(s.committed(), topic, 0, "no topic of this node's pipelines feeds it")
		_, err = in.Resume(s.t.Context(), nil)
		s.must(err)
		s.caughtUp(in, topic)

		log.down.Store(true)
		s.staysBehind(in, topic, time.Minute, "may be behind", "the brokers are down")
		s.staysBehind(in, "other", time.Minute, "has not listed its topics", "the brokers are down")
		time.AfterFunc(5*time.Second, func() { log.down.Store(false) })
		_, err = s.catchUp(in, topic)
		s.must(err)

		s.change(0, func(p *logPartition) { p.Start, p.End = 10, 12 })
		s.staysBehind(in, topic, 0, "offsets behind", "it has failed", "tarn offsets reset")
		s.change(0, func(*logPartition) { s.id = "second" })
		s.staysBehind(in, topic, 0, "it has failed")
	})
}

func TestCatchUpWaitsForALoadAndEndsWithAPause(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 1)
		s.must(s.once())
		s.sendNumbers(1, 2)
		var catalog switchable
		catalog.set(errors.New("the catalog is away"))
		p := s.start(catalog.hook)
		s.staysBehind(p.Ingester, topic, time.Minute, "it is loading", "the catalog is away")
		time.AfterFunc(time.Second, func() { _, _ = p.Pause(s.t.Context(), nil) })
		s.staysBehind(p.Ingester, topic, time.Second, "paused")
		_, err := p.Resume(s.t.Context(), nil)
		s.must(err)
		catalog.set(nil)
		_, err = s.catchUp(p.Ingester, topic)
		s.must(err)
		s.expect(p.Ingester, "n", "0", "1")
	})
}

func TestFreshnessStopsWithTheTable(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Commit.Interval = unit.Duration(time.Hour)
		s.sendNumbers(0, 1)
		in, log := s.startSlow(0)
		pass(time.Minute)
		s.expectFresh(in, topic, time.Now(), false)
		_, err := in.Pause(s.t.Context(), nil)
		s.must(err)
		paused := time.Now()
		pass(time.Minute)
		s.expectFresh(in, topic, paused, false)
		s.expectFresh(s.committed(), topic, paused, true)
		_, err = in.Resume(s.t.Context(), nil)
		s.must(err)

		pass(time.Minute)
		lost := time.Now()
		log.down.Store(true)
		pass(time.Minute)
		s.expectFresh(in, topic, lost, false)
		log.down.Store(false)

		// A failed table is served as committed, which was all that there was until it failed.
		pass(time.Minute)
		failed := time.Now()
		s.change(0, func(p *logPartition) { p.Start, p.End = 10, 12 })
		pass(time.Minute)
		s.expectFresh(in, topic, failed, true)
	})
}

// A table that holds one row and cannot commit falls behind by more marks than it keeps.
func TestFreshnessIsTrueOfATableThatLags(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Commit.Rows, s.settings.Table.Compact.Enabled, s.settings.Table.Retain.Snapshots = 1, false, 2
		s.chunkSize = func() int { return 1 }
		var stuck atomic.Bool
		p := s.start(func(step, _ string) error {
			if step == laketest.StepCommit && stuck.Load() {
				return errors.New("the catalog is away")
			}
			return nil
		})
		var sent []time.Time
		var last time.Time
		for i := range 200 {
			if stuck.Store(i > 3 && i < 150); i%10 == 0 {
				pass(time.Millisecond)
				s.sendNumbers(len(sent), len(sent)+1)
				sent = append(sent, time.Now())
			}
			pass(time.Second)
			view := s.view(p.Ingester, topic)
			due, _ := slices.BinarySearchFunc(sent, view.FreshAsOf, time.Time.Compare)
			if view.Rows() < int64(due) || view.FreshAsOf.Before(last) || i == 149 && time.Since(last) < time.Minute {
				s.t.Fatalf("after %d s: %d rows of %d, fresh as of %s, and before of %s", i, view.Rows(), due, view.FreshAsOf, last)
			}
			last = view.FreshAsOf
		}
		if time.Since(last) > time.Second {
			s.t.Errorf("it has caught up, but is fresh as of %s", last)
		}
	})
}

func TestGoingBackTakesBackFreshness(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 3)
		p := s.start(nil)
		_, err := p.Pause(s.t.Context(), nil)
		s.must(err)
		s.reset(p, "0:1")
		s.expect(p.Ingester, "n", "0")
		s.expectFresh(p.Ingester, topic, time.Time{}, false)
		s.expectFresh(s.committed(), topic, time.Time{}, true)
	})
}

func (s *site) expectAt(in *ingest.Ingester, at time.Time, columns []string, want ...string) *table.View {
	s.t.Helper()
	view, err := in.ViewAt(s.t.Context(), topic, at)
	s.must(err)
	if got := s.rowsOf(view, columns...); !slices.Equal(got, want) || !view.Committed || view.FreshAsOf.After(at) {
		s.t.Fatalf("at %s, fresh as of %s:\n got %q\nwant %q", at, view.FreshAsOf, got, want)
	}
	return view
}

func TestTimeTravel(t *testing.T) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.settings.Table.FormatVersion, s.settings.Table.Key = version, []string{"id"}
				s.partitionBy("bucket(2, id)")
				p, columns := s.start(nil), []string{"id", "v"}
				step := func(do func()) time.Time {
					pass(time.Minute)
					do()
					synctest.Wait()
					return time.Now()
				}
				write := func(values ...string) time.Time {
					return step(func() {
						for _, value := range values {
							s.send(0, "", value)
						}
						s.commit(p)
					})
				}
				first := write(`{"id":1,"v":"a"}`, `{"id":2,"v":"a"}`, `{"id":3,"v":"a"}`)
				firstID := s.metadata().CurrentSnapshot().SnapshotID
				second := write(`{"id":1,"v":"b","extra":1}`)
				compacted := step(func() { s.compact(p) })
				reingested := step(func() {
					_, err := p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
					s.must(err)
				})
				s.must(p.stop())
				rolledBack := step(func() { s.rollBack(firstID) })

				for _, in := range []*ingest.Ingester{s.committed(), s.start(nil).Ingester} {
					for _, at := range []time.Time{first, second.Add(-time.Millisecond), rolledBack} {
						if view := s.expectAt(in, at, columns, "1 a", "2 a", "3 a"); view.Schema.HasField("extra") || !view.FreshAsOf.After(first.Add(-2*time.Second)) {
							s.t.Errorf("at %s: fresh as of %s, with %s", at, view.FreshAsOf, view.Schema)
						}
					}
					for _, at := range []time.Time{second, compacted, reingested, rolledBack.Add(-time.Millisecond)} {
						s.expectAt(in, at, columns, "1 b", "2 a", "3 a")
					}
					_, err := in.ViewAt(s.t.Context(), topic, first.Add(-time.Microsecond))
					if early, _ := errors.AsType[lake.TooEarly](err); !early.Earliest.Equal(first) || early.Expired {
						s.t.Errorf("before the first commit: %v", err)
					}
				}
			})
		})
	}
}

func TestAnExpiredSnapshotOutlivesItsReaders(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Retain.Age = unit.Duration(time.Hour)
		p := s.start(nil)
		s.commit(p, event("c", 1, "a", lsn(1)))
		first := time.Now()
		pass(time.Minute)
		s.commit(p, event("c", 2, "a", lsn(2)))
		pass(time.Minute)
		s.compact(p)
		compacted := time.Now()
		var view *table.View
		var err error
		for ; err == nil; pass(time.Minute) {
			var next *table.View
			if next, err = p.ViewAt(s.t.Context(), topic, first); err == nil {
				view = next
			}
		}
		s.mentions(err.Error(), "expired", "table.retain", "the earliest time possible is "+compacted.UTC().Format("2006-01-02T15:04:05"))
		pass(5 * time.Minute)
		if got := s.rowsOf(view, "id"); !slices.Equal(got, []string{"1"}) {
			s.t.Errorf("the view holds %q", got)
		}
		// Those who look back after an expiry do not hold up its files.
		for range 10 {
			s.expectAt(p.Ingester, compacted, []string{"id"}, "1", "2")
			pass(time.Minute)
		}
		if slices.Contains(s.world.Disk.Paths(), view.Files[0].Name()) {
			s.t.Error("the file is still there")
		}
	})
}

func TestFewOldViewsAreKept(t *testing.T) {
	atSite(t, 1, func(s *site) {
		p := s.start(nil)
		var times []time.Time
		var views []*table.View
		for n := range 10 {
			s.sendNumbers(n, n+1)
			s.commit(p)
			times, views = append(times, time.Now()), append(views, s.expectAt(p.Ingester, time.Now(), []string{"n"}, numbersBelow(n+1)...))
			pass(time.Second)
		}
		for _, n := range []int{9, 2, 0} {
			if kept := s.expectAt(p.Ingester, times[n], []string{"n"}, numbersBelow(n+1)...) == views[n]; kept != (n > 0) {
				s.t.Errorf("view %d was kept: %t", n, kept)
			}
		}
	})
}
