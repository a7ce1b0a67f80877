package ingest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/spool/spooltest"
	"github.com/tarnstream/tarn/internal/unit"
)

// queueSim is one pipeline with a queue for its table and another for its forwarding. After a crash they give their records in another order.
type queueSim struct {
	*pulledSite
	forwarded *pulltest.Memory
	disk      *spooltest.Disk
	sinkDown  atomic.Bool

	mu       sync.Mutex
	marks    []byte
	received map[string]string // By id.
}

// simProcess is the marks' file and the sink, as one process sees them.
type simProcess struct {
	*queueSim
	wire *tripwire
}

func (p simProcess) String() string { return "the marks" }

func (p simProcess) Load() ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.marks, nil
}

func (p simProcess) Store(content []byte) error {
	err := p.wire.hook("marks", "")
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.marks = content
	}
	return err
}

func (p simProcess) Send(_ context.Context, events []record.Event, _ []bool) error {
	if p.wire.hook("send", "") != nil || p.sinkDown.Load() {
		return failure.Retriablef("the sink is down")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range events {
		id := string(e.AppendID(nil))
		if earlier, known := p.received[id]; known && earlier != string(e.Value) {
			p.t.Errorf("the id %s stands for %s and for %s", id, earlier, e.Value)
		}
		p.received[id] = string(e.Value)
	}
	return nil
}

func (simProcess) Appetite() sink.Appetite { return sink.Appetite{Events: 3, SizeBytes: 1 << 20} }
func (simProcess) Close() error            { return nil }

func (s *queueSim) ingester(wire *tripwire) *ingest.Ingester {
	deps, p := s.deps(wire.hook), simProcess{s, wire}
	deps.Forwardings = []ingest.Forwarding{{Settings: s.settings, Open: func(bool) (forward.Plan, func() error, error) {
		settings := spool.DefaultSettings()
		settings.Dir = "/spool"
		spooled, err := spool.Open(s.disk.Mount(wire.hook), settings)
		if err != nil {
			return forward.Plan{}, nil, err
		}
		return forward.Plan{
			Settings: forward.DefaultSettings(), Name: "main", Subscription: s.settings.Source.Subscription(), Memory: noMemory{}, QueueBytes: 1 << 20, Log: deps.Log,
			Sinks: []forward.Member{{Name: "sink", Timeout: time.Minute, Sink: p}}, Spool: spooled,
			Dial: func() (forward.Source, error) {
				pulled, err := pull.New(func(pull.Role) (pull.Stream, error) { return s.forwarded, nil }, pull.Role{Job: pull.Forward}, 2000, slog.New(slog.DiscardHandler))
				return pull.NewForwarded(pulled, "memory", p), err
			},
		}, spooled.Close, nil
	}}}
	return ingest.New([]ingest.Settings{s.settings}, deps)
}

// committedTo and markedTo return how many of a partition's records are durable.
func (s *queueSim) committedTo(partition int32) int {
	if partitions := s.ledger().Partitions; int(partition) < len(partitions) {
		return int(partitions[partition].Next)
	}
	return 0
}

func (s *queueSim) markedTo(partition int32) (records int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var stored struct{ Marks []struct{ Cursor string } }
	if json.Unmarshal(s.marks, &stored) == nil && int(partition) < len(stored.Marks) {
		_, _ = fmt.Sscanf(stored.Marks[partition].Cursor, "v1:%d", &records) // The empty cursor is before all.
	}
	return records
}

func TestQueuesSurviveCrashesPoisonAndOutages(t *testing.T) {
	seeds := uint64(4)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			atPulledSite(t, 2, func(s *pulledSite) {
				sim := &queueSim{pulledSite: s, forwarded: pulltest.NewMemory(topic, 2), disk: spooltest.NewDisk(), received: map[string]string{}}
				sim.play(seed)
			})
		})
	}
}

func (s *queueSim) play(seed uint64) {
	r := rand.New(rand.NewPCG(seed, 10))
	s.settings.Table.Commit.Interval, s.settings.Table.Commit.Rows, s.settings.Table.Shards = unit.Duration(3*time.Second), 5, 1+int(seed%2)
	queues := map[*pulltest.Memory]func(int32) int{s.source: s.committedTo, s.forwarded: s.markedTo}
	for q, durable := range queues {
		q.Queue, q.Poll, q.BatchRecords, q.PaddingBytes = true, 300*time.Millisecond, 7, int(seed%3/2)*5000
		q.OnDone = func(partition int32, records int) {
			if has := durable(partition); records > has {
				s.t.Errorf("partition %d: %d records were released, and %d are durable", partition, records, has)
			}
		}
	}
	var all, good, bad []string
	wire := new(tripwire)
	p := s.launch(s.ingester(wire))
	for range 20 {
		for partition, n := r.Int32N(2), r.IntN(9); n > 0; n-- {
			value := fmt.Sprintf(`{"n":%d}`, len(all))
			if r.IntN(15) == 0 {
				value = value[:len(value)-1]
				bad = append(bad, value)
			} else {
				good = append(good, fmt.Sprint(len(all)))
			}
			all = append(all, value)
			s.source.Add(partition, value)
			s.forwarded.Add(partition, value)
		}
		crash := false
		switch r.IntN(6) {
		case 0, 1:
			crash = true
			wire.arm(1+r.IntN(25), nil)
		case 2:
			s.source.Fail(failure.Retriablef("it is down"))
			s.forwarded.Fail(failure.Retriablef("it is down"))
		case 3:
			s.sinkDown.Store(!s.sinkDown.Load())
		}
		pass(time.Duration(r.IntN(2000)) * time.Millisecond)
		if crash {
			wire.trip()
			_ = p.stop() // It is dead.
			s.disk.Kill()
			for partition := range int32(2) {
				s.source.Reorder(partition, s.committedTo(partition), r)
				s.forwarded.Reorder(partition, s.markedTo(partition), r)
			}
			wire = new(tripwire)
			p = s.launch(s.ingester(wire))
		}
		s.source.Fail(nil)
		s.forwarded.Fail(nil)
	}
	s.must(p.stop())
	s.sinkDown.Store(false)
	s.must(s.ingester(new(tripwire)).Once(s.t.Context()))
	s.check(all, good, bad)
}

func (s *queueSim) check(all, good, bad []string) {
	slices.Sort(good)
	s.expect(s.committed(), "n", good...)
	var letters []string
	s.must(s.committed().Letters(s.t.Context(), ingest.LetterFilter{}, func(l *deadletter.Letter) error {
		letters = append(letters, string(l.Value))
		return nil
	}))
	slices.Sort(letters)
	if slices.Sort(bad); !slices.Equal(letters, bad) {
		s.t.Errorf("dead letters: got %q, want %q", letters, bad)
	}
	unsent := slices.Clone(all)
	for _, value := range s.received {
		unsent = slices.DeleteFunc(unsent, func(other string) bool { return other == value })
	}
	if len(unsent) > 0 {
		s.t.Errorf("never forwarded: %q", unsent)
	}
	for _, q := range []*pulltest.Memory{s.source, s.forwarded} {
		if released := q.Released(0) + q.Released(1); released != len(all) {
			s.t.Errorf("%d of %d records were released", released, len(all))
		}
	}
}
