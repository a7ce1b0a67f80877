package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	"github.com/tarnstream/tarn/internal/transform"
	"github.com/tarnstream/tarn/internal/unit"
)

// A pulledSite is a site whose source has cursors.
type pulledSite struct {
	*site
	source *pulltest.Memory
	// stream is the source, or something in front of it.
	stream pull.Stream
}

func atPulledSite(t *testing.T, partitions int32, test func(s *pulledSite)) {
	t.Helper()
	atSite(t, int(partitions), func(plain *site) {
		s := &pulledSite{site: plain, source: pulltest.NewMemory(topic, partitions)}
		s.stream, s.source.Poll = s.source, time.Second
		s.settings.Source = ingest.SourceSettings{Pulled: &ingest.PulledSettings{Kind: "memory"}}
		s.must(s.settings.Decode.Format.UnmarshalText([]byte("json")))
		test(s)
	})
}

func (s *pulledSite) deps(hook laketest.Hook) ingest.Deps {
	return ingest.Deps{
		Lake: s.world.Lake(hook), MemoryBytes: 1 << 30, ReadAheadBytes: 2000, Transforms: s.transforms, Log: slog.New(slog.DiscardHandler),
		Dial:       func() (ingest.Source, error) { return nil, errors.New("there is no Kafka") },
		OpenStream: func(pull.Role) (pull.Stream, error) { return s.stream, nil },
	}
}

func (s *pulledSite) idle() *ingest.Ingester {
	return ingest.New([]ingest.Settings{s.settings}, s.deps(nil))
}

func (s *pulledSite) run() *process {
	defer synctest.Wait()
	return s.launch(s.idle())
}

func (s *pulledSite) runOnce() error {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	return s.idle().Once(ctx)
}

func (s *pulledSite) add(partition int32, numbers ...int) {
	for _, n := range numbers {
		s.source.Add(partition, fmt.Sprintf(`{"n":%d}`, n))
	}
}

func (s *pulledSite) state() *lake.State {
	stored, err := s.world.Lake(nil).Load(context.Background(), topic)
	s.must(err)
	return stored.State()
}

func (s *pulledSite) ledger() commit.Ledger {
	ledger, err := commit.ReadLedger(s.state())
	s.must(err)
	return ledger
}

func (s *pulledSite) refuses(err error, parts ...string) {
	s.t.Helper()
	if err == nil {
		s.t.Fatalf("no error about %q", parts)
	}
	s.mentions(err.Error(), parts...)
}

func (s *pulledSite) resetTo(p *process, to string) error {
	defer synctest.Wait()
	_, err := p.Reset(s.t.Context(), ingest.ResetRequest{Table: topic, To: to})
	return err
}

func TestOnlyALedgerWithCursorsHasANewVersion(t *testing.T) {
	for _, shards := range []int{1, 2} {
		atPulledSite(t, 2, func(s *pulledSite) {
			s.settings.Table.Shards = shards
			s.add(0, 1, 2)
			s.add(1, 3)
			s.must(s.runOnce())
			s.add(1, 4)
			s.must(s.runOnce())
			s.expect(s.committed(), "n _source_offset", "1 0", "2 1", "3 0", "4 1")
			s.mentions(s.state().Ledger, `{"version":2,`, `"source":"memory"`, `"cursor":{"text":"v1:2;"}`)
			offsets, err := s.idle().Offsets(s.t.Context(), nil)
			if s.must(err); offsets[0].Error != "" || offsets[0].Partitions[1].Cursor != "v1:2;" || s.source.Released(1) != 2 {
				s.t.Fatalf("offsets %+v, and %d released", offsets, s.source.Released(1))
			}

			s.settings.Source = ingest.SourceSettings{Kafka: source.Subscription{Topics: []string{topic}}}
			s.refuses(s.once(), "fed by source.memory", "now has source.kafka")
			s.world = laketest.NewWorld()
			s.send(0, "", `{"n":1}`)
			s.must(s.once())
			if text := s.state().Ledger; !strings.HasPrefix(text, `{"version":1,`) || strings.Contains(text, "cursor") || strings.Contains(text, `"source"`) {
				s.t.Fatalf("Kafka's ledger has changed: %s", text)
			}
		})
	}
}

func TestALargeCursorIsKeptBesideTheTable(t *testing.T) {
	atPulledSite(t, 1, func(s *pulledSite) {
		s.source.PaddingBytes = 100_000
		files := func() []string {
			return slices.DeleteFunc(s.world.Disk.Paths(), func(path string) bool { return !strings.Contains(path, "tarn-outbox/") })
		}
		p := s.run()
		for n := range 14 {
			s.add(0, n)
			pass(time.Second)
			_, err := p.Commit(s.t.Context(), nil)
			s.must(err)
		}
		s.must(p.stop())
		s.add(0, 14)
		s.must(s.runOnce())
		if ledger := s.ledger(); len(s.state().Ledger) > 3000 || len(files()) != 11 || ledger.LiveRows != 15 {
			s.t.Fatalf("a ledger of %d bytes, %d files and %d rows", len(s.state().Ledger), len(files()), ledger.LiveRows)
		}
		s.must(s.world.Lake(nil).RemoveAside(s.t.Context(), s.ledger().Partitions[0].Cursor.File))
		p = s.run()
		s.mentions(s.status(p.Ingester).Error, "is gone or damaged", "tarn offsets reset")
		s.must(s.resetTo(p, "latest"))
		s.add(0, 15)
		pass(2 * time.Second)
		if status := s.status(p.Ingester); status.State != ingest.Running || status.Rows != 16 {
			s.t.Fatalf("after the reset: %+v", status)
		}
	})
}

// tapped changes each batch of a stream.
type tapped struct {
	*pulltest.Memory
	tap func(*pull.Batch)
}

type tappedReader struct {
	pull.Reader
	tap func(*pull.Batch)
}

func (s tapped) Open(ctx context.Context, topic source.Topic, partition int32, cursor string, start source.Start) (pull.Reader, error) {
	reader, err := s.Memory.Open(ctx, topic, partition, cursor, start)
	return tappedReader{reader, s.tap}, err
}

func (r tappedReader) Next(ctx context.Context) (pull.Batch, error) {
	b, err := r.Reader.Next(ctx)
	if err == nil {
		r.tap(&b)
	}
	return b, err
}

func TestOnceEndsOnASourceThatKeepsGrowing(t *testing.T) {
	atPulledSite(t, 1, func(s *pulledSite) {
		s.add(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
		s.stream = tapped{s.source, func(*pull.Batch) {
			time.Sleep(time.Second)
			s.add(0, 0, 0, 0, 0, 0)
		}}
		s.must(s.runOnce())
		if rows := s.rows(s.committed(), topic, "n"); !slices.Contains(rows, "9") || len(rows) > 12 {
			s.t.Fatalf("got %v", rows)
		}
	})
}

func TestACursorThatMovesWithoutARecordIsCommittedOnce(t *testing.T) {
	atPulledSite(t, 1, func(s *pulledSite) {
		s.add(0, 1)
		s.must(s.runOnce())
		s.add(0, 2)
		s.stream = tapped{s.source, func(b *pull.Batch) {
			after := b.Cursor(len(b.Messages))
			b.Messages, b.Cursor = nil, func(int) string { return after }
		}}
		p := s.run()
		pass(5 * time.Minute)
		if status := s.status(p.Ingester); status.Counters.Commits != 1 || status.Rows != 1 || s.source.Released(0) != 2 {
			s.t.Fatalf("%d commits, %d rows, %d released", status.Counters.Commits, status.Rows, s.source.Released(0))
		}
	})
}

func TestAPulledTableSaysHowItStands(t *testing.T) {
	atPulledSite(t, 2, func(s *pulledSite) {
		s.source.Poll = time.Hour
		s.add(0, 1)
		p := s.run()
		pass(time.Second)
		s.add(1, 2)
		asked := time.Now()
		s.must(p.CatchUp(s.t.Context(), []string{topic}))
		s.expect(p.Ingester, "n", "1", "2")
		if status, fresh := s.status(p.Ingester), s.view(p.Ingester, topic).FreshAsOf; time.Since(asked) > time.Second || fresh.Before(asked) || status.Lag != 0 {
			s.t.Fatalf("after %v: fresh as of %v, with a lag of %d", time.Since(asked), fresh, status.Lag)
		}

		s.source.Fail(failure.Retriablef("it is down"))
		pass(time.Second)
		s.add(0, 3)
		ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
		defer cancel()
		s.refuses(p.CatchUp(ctx, []string{topic}), "it is stuck", "it is down")
		if status := s.status(p.Ingester); status.State != ingest.Waiting || status.Lag != -1 || status.DelaySeconds < 5 {
			s.t.Fatalf("in an outage: %+v", status)
		}
		s.source.Fail(nil)
		s.must(p.CatchUp(s.t.Context(), []string{topic}))
		s.expect(p.Ingester, "n", "1", "2", "3")

		s.source.Fail(failure.Fatalf("it refuses: %w", source.ErrGone))
		pass(time.Millisecond)
		s.refuses(p.CatchUp(s.t.Context(), []string{topic}), "it has failed", "it refuses", "tarn offsets reset t --to earliest")
		s.expect(s.committed(), "n", "1", "2", "3")
	})
}

func TestReadingAheadIsBounded(t *testing.T) {
	atPulledSite(t, 1, func(s *pulledSite) {
		var read atomic.Int64
		s.stream = tapped{s.source, func(b *pull.Batch) { read.Add(int64(len(b.Messages))) }}
		_, err := s.run().Pause(s.t.Context(), nil)
		s.must(err)
		s.add(0, make([]int, 500)...)
		pass(time.Minute)
		if n := read.Load(); n == 0 || n > 30 {
			s.t.Errorf("%d records of over 100 bytes were read into 2000", n)
		}
	})
}

func TestStartAndResetOfCursors(t *testing.T) {
	atPulledSite(t, 1, func(s *pulledSite) {
		s.must(s.settings.Source.Pulled.Start.UnmarshalText([]byte("latest")))
		s.add(0, 1)
		s.must(s.runOnce())
		s.add(0, 2)
		p := s.run()
		s.expect(p.Ingester, "n", "2")
		s.refuses(s.resetTo(p, "0:0"), "has no offsets")
		s.refuses(s.resetTo(p, "earliest"), "would double rows")
		_, err := p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
		s.refuses(err, "--start")
		s.must(p.stop())

		s.source = pulltest.NewMemory(topic, 1)
		s.stream, s.source.Topic.ID, s.source.Poll, s.source.Queue = s.source, "another", time.Second, true
		s.add(0, 7)
		p = s.run()
		s.mentions(s.status(p.Ingester).Error, "is not the one that the table has read", "--to earliest")
		s.must(s.resetTo(p, "earliest"))
		s.expect(p.Ingester, "n _source_offset", "2 0", "7 1")
		s.refuses(s.resetTo(p, "latest"), "no other place")
		_, err = p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic, Start: "earliest"})
		s.refuses(err, "gives each record once")
	})
}

func TestReplayAndReingestOfCursors(t *testing.T) {
	atPulledSite(t, 1, func(s *pulledSite) {
		s.settings.Table.Key, s.settings.Table.Commit.Interval = []string{"n"}, unit.Duration(time.Second)
		s.transform(transform.Settings{Where: "CASE WHEN n = 0 THEN error('zero') ELSE true END"})
		s.add(0, 1, 0, 2, 1)
		s.must(s.runOnce())
		s.expect(s.committed(), "n", "1", "2")

		s.settings.Transform = transform.Settings{}
		p := s.run()
		_, err := p.Replay(s.t.Context(), ingest.ReplayRequest{})
		s.must(err)
		s.expect(p.Ingester, "n", "0", "1", "2")
		s.must(s.resetTo(p, "earliest"))
		s.expect(p.Ingester, "n _source_offset", "0 5", "1 7", "2 6")

		_, err = p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
		s.refuses(err, "gives 4 records", "has read 8", "--force")
		_, err = p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic, Force: true})
		s.must(err)
		s.add(0, 3)
		pass(3 * time.Second)
		s.expect(s.committed(), "n _source_offset", "0 1", "1 3", "2 2", "3 4")
	})
}
