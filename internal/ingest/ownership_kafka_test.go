package ingest_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/table"
)

// tally is a sink that counts what each node sends.
type tally struct {
	node string
	sent *sync.Map
}

func (t tally) Send(_ context.Context, events []record.Event, _ []bool) error {
	for _, e := range events {
		if first, again := t.sent.LoadOrStore(string(e.Value), t.node); again {
			t.sent.Store(string(e.Value), fmt.Sprint(first, t.node))
		}
	}
	return nil
}

func (tally) Appetite() sink.Appetite { return sink.Appetite{Events: 100, SizeBytes: 1 << 20} }

func (tally) Close() error { return nil }

type noMemory struct{}

func (noMemory) Load() ([]byte, error) { return nil, nil }

func (noMemory) Store([]byte) error { return nil }

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("gave up waiting until " + what)
		}
	}
}

func TestShardsAndForwardingMoveOnKafka(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	s := &site{t: t, world: laketest.NewWorld(), settings: ingest.DefaultSettings()}
	s.settings.Name, s.settings.Source.Kafka.Topics, s.settings.Table.Shards = "main", []string{topic}, 2
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, topic))
	s.must(err)
	t.Cleanup(broker.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s.must(err)
	t.Cleanup(producer.Close)
	quiet := slog.New(slog.DiscardHandler)
	dial := func() (*kafka.Client, error) {
		return kafka.Dial(kafka.Settings{Brokers: broker.ListenAddrs()}, 8<<20, quiet)
	}

	d, sent := newDealer(), new(sync.Map)
	join := func(node string) *process {
		deps := s.memberDeps(d, node, nil)
		deps.Dial = func() (ingest.Source, error) { return dial() }
		deps.Forwardings = []ingest.Forwarding{{Settings: s.settings, Open: func(bool) (forward.Plan, func() error, error) {
			return forward.Plan{
				Settings: forward.DefaultSettings(), Name: "main", Subscription: s.settings.Source.Kafka, Memory: noMemory{}, QueueBytes: 1 << 20, Log: quiet,
				Dial:  func() (forward.Source, error) { return dial() },
				Sinks: []forward.Member{{Name: "tally", Timeout: time.Minute, Sink: tally{node, sent}}},
			}, func() error { return nil }, nil
		}}}
		return s.launch(ingest.New([]ingest.Settings{s.settings}, deps))
	}
	nodes := map[string]*process{"a": join("a"), "b": join("b")}

	value := func(n int) string { return fmt.Sprintf(`{"n":%d}`, n) }
	rounds := [][3]string{{"a", "a", "a"}, {"a", "b", "b"}, {"b", "a", "a"}}
	for round, owners := range rounds {
		for i, unit := range []string{table.Unit(topic, 0), table.Unit(topic, 1), "forward:main"} {
			d.give(unit, owners[i])
			s.eventually(owners[i]+" holds "+unit, func() bool { return d.holder(unit) == owners[i] })
		}
		var records []*kgo.Record
		for n := 4 * round; n < 4*round+4; n++ {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(n % 4), Value: []byte(value(n))})
		}
		s.must(producer.ProduceSync(t.Context(), records...).FirstErr())
		s.eventually("all is read and sent", func() bool {
			var all []ingest.Status
			for _, p := range nodes {
				status, err := p.Status(t.Context())
				s.must(err)
				all = append(all, status)
			}
			status := ingest.MergeStatus(all, time.Time{})
			group := status.Forwards[0]
			return len(status.Tables) == 1 && status.Tables[0].Rows == int64(4*round+4) && group.Node == owners[2] && group.Sent == 4
		})
	}
	s.must(nodes["a"].stop())
	s.must(nodes["b"].stop())

	s.expectAll(s.committed(), numberColumn, upTo(12)...)
	for n := range 12 {
		if by, _ := sent.Load(value(n)); by != rounds[n/4][2] {
			t.Errorf("event %d was sent by %v", n, by)
		}
	}
	client, err := dial()
	s.must(err)
	defer client.Close()
	marks, err := client.Marks(t.Context(), "tarn-main")
	s.must(err)
	var mirrored []int64
	for _, m := range marks {
		mirrored = append(mirrored, m.Offset)
	}
	if !slices.Equal(mirrored, []int64{3, 3, 3, 3}) {
		t.Errorf("the group has %+v", marks)
	}
}
