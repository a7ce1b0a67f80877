package sink_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/sink/kafka"
	sourcekafka "github.com/tarnstream/tarn/internal/source/kafka"
)

// cluster has the topic "out.in", and would create any other that it was asked to.
type cluster struct {
	*kfake.Cluster
	t testing.TB
}

func newCluster(t testing.TB, configs map[string]string, options ...kfake.Opt) cluster {
	c, err := kfake.NewCluster(append(options, kfake.NumBrokers(2), kfake.AllowAutoTopicCreation())...)
	must(t, err)
	t.Cleanup(c.Close)
	must(t, c.CreateTopic("out.in", 4, configs))
	return cluster{c, t}
}

func (c cluster) sink(settings kafka.Settings) sink.Sink {
	settings.Topic = "out.{topic}"
	s, err := kafka.New(settings, sourcekafka.Settings{Brokers: c.ListenAddrs()}, slog.New(slog.DiscardHandler))
	return closing(c.t, s, err)
}

func (c cluster) records() (all []*kgo.Record) {
	var count int64
	for _, p := range c.PartitionInfos("out.in") {
		count += p.HighWatermark
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumeTopics("out.in"))
	must(c.t, err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for int64(len(all)) < count {
		fetches := consumer.PollFetches(ctx)
		must(c.t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

func (c cluster) arrived() (all []record.Event) {
	for _, r := range c.records() {
		e, id := record.Event{Origin: record.Origin{Topic: "in", TopicID: "id"}}, r.Headers[len(r.Headers)-1]
		if _, err := fmt.Sscanf(id.Key+" "+string(id.Value), "tarn-event-id id/%d/%d", &e.Partition, &e.Offset); err != nil {
			c.t.Fatalf("the last header is %s: %s", id.Key, id.Value)
		}
		e.Key, e.Value, e.TimestampMs = r.Key, r.Value, r.Timestamp.UnixMilli()
		for _, h := range r.Headers[:len(r.Headers)-1] {
			e.Headers = append(e.Headers, record.Header(h))
		}
		all = append(all, e)
	}
	return all
}

// answer has every produce request refused with a code, or without one by hanging up.
func (c cluster) answer(code *kerr.Error) (restore func()) {
	var over atomic.Bool
	c.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if c.KeepControl(); over.Load() {
			return nil, nil, false
		} else if code == nil {
			return nil, context.Canceled, true
		}
		resp := r.ResponseKind().(*kmsg.ProduceResponse)
		for i, t := range r.(*kmsg.ProduceRequest).Topics {
			resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID})
			for _, p := range t.Partitions {
				resp.Topics[i].Partitions = append(resp.Topics[i].Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: code.Code})
			}
		}
		return resp, nil, true
	})
	return func() { over.Store(true) }
}

// hang holds the next produce request, which the broker then handles late.
func (c cluster) hang(reached func()) (restore func()) {
	wake := make(chan struct{})
	c.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.DropControl()
		reached()
		c.SleepControl(func() { <-wake })
		return nil, nil, false
	})
	return func() { close(wake) }
}

func kafkaSystem(t *testing.T) system {
	c := newCluster(t, map[string]string{"max.message.bytes": fmt.Sprint(limitBytes)})
	return system{Sink: c.sink(kafka.Settings{Compression: "none"}), arrived: c.arrived, hang: c.hang, fail: func() func() { return c.answer(nil) }, limited: true}
}

func TestKafkaCodecsAndVersions(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.V2_4_0(), kversion.Stable()} {
		c := newCluster(t, nil, kfake.MaxVersions(versions))
		for i, codec := range []string{"", "gzip", "lz4", "zstd"} {
			mustSend(t, c.sink(kafka.Settings{Compression: codec}), events(50*i, 50*i+50))
		}
		wantEvents(t, c.arrived(), events(0, 200))
		for _, r := range c.records() {
			if r.Attrs.CompressionType() == 0 || r.ProducerID < 0 {
				t.Fatalf("a record has codec %d and producer %d", r.Attrs.CompressionType(), r.ProducerID)
			}
		}
	}
}

func TestKafkaPartitionsAsJavaDoes(t *testing.T) {
	// Kafka's own tests give these hashes.
	hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107, "a-little-bit-long-string": -985981536}
	c, batch := newCluster(t, nil), events(0, 0)
	for key := range hashes {
		batch = append(batch, record.Event{Origin: record.Origin{Topic: "in"}, Message: record.Message{Key: []byte(key)}})
	}
	mustSend(t, c.sink(kafka.Settings{}), batch)
	for _, r := range c.records() {
		if want := hashes[string(r.Key)] & 0x7fffffff % 4; r.Partition != want {
			t.Errorf("key %s is in partition %d, want %d", r.Key, r.Partition, want)
		}
	}
}

func TestKafkaIDHeader(t *testing.T) {
	for name, want := range map[string]string{"": "tarn-event-id=id/1/0", "none": "tarn-event-id=old", "id": "tarn-event-id=old id=id/1/0"} {
		c, batch := newCluster(t, nil), events(0, 1)
		batch[0].Headers = []record.Header{{Key: "tarn-event-id", Value: []byte("old")}}
		mustSend(t, c.sink(kafka.Settings{IDHeader: name}), batch)
		var got []string
		for _, h := range c.records()[0].Headers {
			got = append(got, h.Key+"="+string(h.Value))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("id_header %q gave %v, want %s", name, got, want)
		}
	}
}

func TestKafkaSplitsABatchOverTheLimit(t *testing.T) {
	s := kafkaSystem(t)
	mustSend(t, s, events(0, 2000))
	wantEvents(t, s.arrived(), events(0, 2000))
}

func TestKafkaRefusesAHugeEventItself(t *testing.T) {
	c, batch, done := newCluster(t, nil), slices.Repeat(events(1, 2), 2), make([]bool, 2)
	batch[0].Value = make([]byte, 65<<20)
	wantError(t, c.sink(kafka.Settings{}).Send(t.Context(), batch, done), failure.Poison, sink.TooLarge)
	wantEvents(t, c.arrived(), nil)
}

func TestKafkaMissingTopicHoldsUpNoOther(t *testing.T) {
	c, batch := newCluster(t, nil), events(0, 3)
	s := c.sink(kafka.Settings{})
	batch[1].Topic = "other"
	for range 2 { // The second time it has been deleted.
		done, err := send(t.Context(), s, batch)
		if wantError(t, err, failure.Retriable, sink.MissingTopic); !slices.Equal(done, []bool{true, false, true}) {
			t.Fatalf("done is %v", done)
		}
		must(t, c.CreateTopic("out.other", 1, nil))
		mustSend(t, s, batch[1:2])
		must(t, c.DeleteTopic("out.other"))
	}
}

func TestKafkaFollowsLeadersAndNewTopics(t *testing.T) {
	c := newCluster(t, nil)
	s := c.sink(kafka.Settings{})
	mustSend(t, s, events(0, 50))
	for p := range int32(4) {
		must(t, c.MoveTopicPartition("out.in", p, 1-c.LeaderFor("out.in", p)))
	}
	mustSend(t, s, events(50, 100))
	wantEvents(t, c.arrived(), events(0, 100))

	must(t, c.DeleteTopic("out.in"))
	must(t, c.CreateTopic("out.in", 2, nil))
	_, err := send(t.Context(), s, events(100, 150))
	wantError(t, err, failure.Retriable, "")
	mustSend(t, s, events(100, 150))
	wantEvents(t, c.arrived(), events(100, 150))
}

// The broker appends these batches and says that it timed out.
func TestKafkaBatchOfUnknownFate(t *testing.T) {
	c := newCluster(t, nil)
	s := c.sink(kafka.Settings{})
	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 1})
	mustSend(t, s, events(0, 1))
	wantEvents(t, c.arrived(), events(0, 1))

	// A different batch under the same sequence number would be taken for a repeat, and lost.
	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 3})
	_, err := send(t.Context(), s, events(5, 6))
	wantError(t, err, failure.Retriable, sink.Timeout)
	mustSend(t, s, events(10, 11))
	wantEvents(t, c.arrived(), slices.Concat(events(0, 1), events(5, 6), events(10, 11)))
}

func TestKafkaBrokerThatHasNoIDsYet(t *testing.T) {
	c := newCluster(t, nil)
	c.ControlKey(int16(kmsg.InitProducerID), func(r kmsg.Request) (kmsg.Response, error, bool) {
		resp := r.ResponseKind().(*kmsg.InitProducerIDResponse)
		resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		return resp, nil, true
	})
	mustSend(t, c.sink(kafka.Settings{}), events(0, 1))
}

func TestKafkaErrors(t *testing.T) {
	for _, e := range []struct {
		code  *kerr.Error
		class failure.Class
		name  string
	}{
		{kerr.NotEnoughReplicas, failure.Retriable, ""},
		{kerr.OutOfOrderSequenceNumber, failure.Retriable, ""},
		{kerr.UnknownTopicOrPartition, failure.Retriable, ""},
		{kerr.ThrottlingQuotaExceeded, failure.Retriable, sink.Throttled},
		{kerr.RecordListTooLarge, failure.Poison, sink.TooLarge},
		{kerr.InvalidRecord, failure.Poison, sink.Rejected},
		{kerr.InvalidTimestamp, failure.Poison, sink.Rejected},
		{kerr.TopicAuthorizationFailed, failure.Fatal, ""},
	} {
		c := newCluster(t, nil)
		s, restore := c.sink(kafka.Settings{}), c.answer(e.code)
		_, err := send(t.Context(), s, events(0, 20))
		wantError(t, err, e.class, e.name)
		restore()
		mustSend(t, s, events(0, 20))
		wantEvents(t, c.arrived(), events(0, 20))
	}
}

func TestKafkaOwnClusterAndCredentials(t *testing.T) {
	source, other := newCluster(t, nil), newCluster(t, nil, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "right"))
	settings := kafka.Settings{Brokers: other.ListenAddrs(), SASL: sourcekafka.SASL{Mechanism: sourcekafka.Plain, User: "u", Password: "right"}}
	mustSend(t, source.sink(settings), events(0, 1))
	wantEvents(t, source.arrived(), nil)

	other.ControlKey(int16(kmsg.SASLAuthenticate), func(r kmsg.Request) (kmsg.Response, error, bool) {
		other.KeepControl()
		resp := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, kmsg.StringPtr(secret)
		return resp, nil, true
	})
	_, err := send(t.Context(), source.sink(settings), events(0, 1))
	wantError(t, err, failure.Fatal, "")
}

func TestKafkaSettings(t *testing.T) {
	for words, s := range map[string]kafka.Settings{
		"topic is empty":      {},
		"not a name":          {Topic: "{table}"},
		"round for ever":      {Topic: "{topic}"},
		"set brokers too":     {Topic: "t", SASL: sourcekafka.SASL{Mechanism: sourcekafka.Plain}},
		"unknown compression": {Topic: "t", Compression: "brotli"},
		"or none":             {Topic: "t", IDHeader: "false"},
		"not an address":      {Topic: "t", Brokers: []string{"kafka://a"}},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error that says %q", err, words)
		}
	}
}

// BenchmarkKafka sets a Send beside franz-go's own producer, which here also waits for each batch.
func BenchmarkKafka(b *testing.B) {
	batch := events(0, 20_000)
	done, c := make([]bool, len(batch)), newCluster(b, nil, kfake.BlackholeProduce())
	b.Run("sink", func(b *testing.B) {
		s := cluster{c.Cluster, b}.sink(kafka.Settings{})
		for b.ReportAllocs(); b.Loop(); {
			must(b, s.Send(b.Context(), batch, done))
		}
	})
	b.Run("franz-go", func(b *testing.B) {
		producer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.DefaultProduceTopic("out.in"))
		must(b, err)
		defer producer.Close()
		for b.ReportAllocs(); b.Loop(); {
			for _, e := range batch {
				producer.Produce(b.Context(), &kgo.Record{Key: e.Key, Value: e.Value}, nil)
			}
			must(b, producer.Flush(b.Context()))
		}
	})
}
