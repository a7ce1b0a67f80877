package ingest_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/registry"
)

// land sends messages, and commits them from a new process.
func (s *site) land(messages ...message) {
	s.t.Helper()
	for _, m := range messages {
		s.send(m.partition, m.key, m.value)
	}
	s.must(s.once())
}

func TestResumingAfterAnotherEngineCompactsAndExpires(t *testing.T) {
	t.Run("keyed", func(t *testing.T) {
		atSite(t, 1, func(s *site) {
			s.land(event("c", 1, "a", lsn(1)), event("c", 2, "a", lsn(2)), event("c", 3, "a", lsn(3)))
			s.land(event("u", 2, "b", lsn(4)), event("d", 1, "", lsn(5)))
			s.compactAndExpire(0, "id")
			s.land(event("c", 2, "a", lsn(2)), event("u", 3, "b", lsn(6)))
			s.expect(s.committed(), "id v", "2 b", "3 b")
			if got := s.status(s.committed()).Outcomes; got != (ingest.Outcomes{Applied: 6, Stale: 1}) {
				s.t.Errorf("%+v", got)
			}
		})
	})
	t.Run("appended, under a running writer", func(t *testing.T) {
		atSite(t, 1, func(s *site) {
			s.sendNumbers(0, 10)
			s.start(nil)
			pass(time.Minute)
			s.sendNumbers(10, 20)
			s.compactAndExpire(0)
			pass(3 * time.Minute)
			s.expect(s.committed(), "n", numbersBelow(20)...)
		})
	})
}

func TestALedgerCopyThatTheRowsContradictIsFatal(t *testing.T) {
	for name, damage := range map[string]func(s *site, first int64){
		"a row is gone":         func(s *site, _ int64) { s.compactAndExpire(1) },
		"rolled back before it": func(s *site, first int64) { s.rollBack(first); s.compactAndExpire(0) },
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.sendNumbers(0, 10)
				s.land()
				first := s.metadata().CurrentSnapshot().SnapshotID
				s.sendNumbers(10, 20)
				s.land()
				damage(s, first)
				s.mentions(fmt.Sprint(s.once()), "not the 20 of its last commit", "tarn reingest")
			})
		})
	}
}

func TestARollbackTakesOffsetsAndIndexWithIt(t *testing.T) {
	for name, running := range map[string]bool{"between runs": false, "under a running writer": true} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.land(event("c", 1, "a", lsn(1)), event("c", 2, "a", lsn(2)))
				first := s.metadata().CurrentSnapshot().SnapshotID
				s.land(event("u", 1, "b", lsn(3)), event("d", 2, "", lsn(4)))
				if running {
					s.start(nil)
				}
				s.rollBack(first)
				s.expect(s.committed(), "id v", "1 a", "2 a")
				if at := s.status(s.committed()).Partitions[0].CommittedOffset; at != 2 {
					s.t.Errorf("the offset is %d", at)
				}
				if pass(3 * time.Minute); !running {
					s.land()
				}
				s.expect(s.committed(), "id v", "1 b")
				if got := s.status(s.committed()).Outcomes; got != (ingest.Outcomes{Applied: 4}) {
					s.t.Errorf("%+v", got)
				}
			})
		})
	}
}

func TestRollingBackAReingestOpensTheOldLettersAgain(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.land(message{value: `{"n":0}`}, message{value: "garbage"})
		before, p := s.metadata().CurrentSnapshot().SnapshotID, s.start(nil)
		_, err := p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
		s.must(err)
		s.rollBack(before)
		pass(2 * time.Minute)
		s.must(sameRows("errors table", s.rows(s.committed(), "main_errors", "status", "_source_offset"), []string{"open 1", "superseded 1"}))
	})
}

func TestATrimmedLogStopsTheTableUntilTheGapIsSkipped(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 100)
		s.land()
		s.sendNumbers(100, 201)
		s.change(0, func(p *logPartition) { p.Start = 200 })
		p := s.start(nil)
		s.mentions(s.status(p.Ingester).Error, "100-199", "tarn offsets reset t --to 0:200")
		_, err := p.Reset(s.t.Context(), ingest.ResetRequest{Table: topic, To: "0:200"})
		s.must(err)
		pass(time.Minute)
		s.must(p.stop())
		offsets, err := p.Offsets(s.t.Context(), []string{topic})
		s.must(err)
		if got := s.status(s.committed()).Outcomes; got != (ingest.Outcomes{Applied: 101, Skipped: 100}) || len(offsets[0].Resets) != 1 {
			s.t.Errorf("%+v, %+v", got, offsets)
		}
	})
}

func TestIdlePartitionsDelayNoCommit(t *testing.T) {
	atSite(t, 3, func(s *site) {
		s.start(nil)
		s.send(1, "", `{"n":0}`)
		pass(time.Duration(s.settings.Table.Commit.Interval))
		s.expect(s.committed(), "n", "0")
	})
}

// stumblingRegistry hangs until it is given up on or times out, is then refused twice, and then answers.
type stumblingRegistry struct{ calls atomic.Int64 }

func (r *stumblingRegistry) Schema(ctx context.Context, _ int32) (registry.Schema, error) {
	switch r.calls.Add(1) {
	case 1:
		select {
		case <-ctx.Done():
		case <-time.After(10 * time.Second):
		}
		return registry.Schema{}, failure.Retriablef("timeout")
	case 2:
		return registry.Schema{}, failure.Retriablef("429")
	case 3:
		return registry.Schema{}, failure.Retriablef("503")
	}
	return registry.Schema{Text: `{"type":"record","name":"r","fields":[{"name":"n","type":"long"}]}`}, nil
}

func TestARowWaitsInOrderForItsSchema(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 1)
		s.send(0, "", simFrame(1, []byte{2}))
		s.sendNumbers(2, 3)
		s.registry = new(stumblingRegistry)
		p, began := s.start(nil), time.Now()
		if s.must(p.stop()); time.Since(began) > 0 {
			s.t.Errorf("stopping waited %s for the registry", time.Since(began))
		}
		s.expect(s.committed(), "n", "0")

		s.registry = new(stumblingRegistry)
		p = s.start(nil)
		pass(10 * time.Second)
		s.expect(p.Ingester, "n", "0")
		pass(time.Minute)
		s.expect(s.committed(), "_source_offset n", "0 0", "1 1", "2 2")
	})
}
