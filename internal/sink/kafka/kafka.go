// Package kafka produces events to Kafka, idempotently and with acks=all.
//
// A partition has one batch in flight, and takes no more after a failure, so nothing overtakes an event that was refused.
// When the fate of a batch is unknown, the next Send has a new producer epoch. The broker then refuses a late copy.
//
// franz-go supplies connections, versions, compression and the hash, but its producer is not used. That producer holds
// on to a record in flight whatever its context says, lets later records pass one that it finds too large, and keeps
// to itself the errors that it retries, where a group needs them at once to fail over.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	sourcekafka "github.com/tarnstream/tarn/internal/source/kafka"
)

const (
	appetiteBytes = 16 << 20
	// quickTries is enough to follow a leader that has moved, or replace a dead connection. Longer waits belong to the group.
	quickTries = 3
	// sendersPerBroker share a leader's lanes, so that one compresses while the broker appends another's batch.
	sendersPerBroker = 4
)

// Sink implements sink.Sink.
type Sink struct {
	settings Settings
	cluster  sourcekafka.Settings
	packer   packer // What each sender's starts as.
	hash     kgo.TopicPartitioner

	link *sourcekafka.Link // Nil after a Send that was interrupted.
	// second carries every other sender, since a broker takes one request at a time from a connection.
	second   *sourcekafka.Link
	producer producer
	topics   map[string]*topic // By their own names.
	routes   map[string]*topic // By the names of the events' topics.
	senders  map[senderKey]*sender
}

type senderKey struct{ broker, turn int32 }

// producer is who the brokers count sequence numbers for.
type producer struct {
	id    int64 // Negative until a broker has given one.
	epoch int16
	// spent is true if the sequence numbers can no longer be trusted.
	spent bool
}

// New returns a sink to its settings' own brokers, or else to fallback.
func New(s Settings, fallback sourcekafka.Settings, log *slog.Logger) (*Sink, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	compressor, err := kgo.DefaultCompressor(codecs[cmp.Or(s.Compression, defaultCompression)])
	if err != nil {
		return nil, err
	}
	k := &Sink{
		settings: s, cluster: s.Cluster(fallback), packer: packer{compressor: compressor}, hash: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		producer: producer{id: -1, spent: true}, topics: map[string]*topic{}, routes: map[string]*topic{}, senders: map[senderKey]*sender{},
	}
	if s.IDHeader != none {
		k.packer.idHeader = cmp.Or(s.IDHeader, defaultIDHeader)
	}
	if k.link, err = sourcekafka.NewLink(k.cluster, log); err != nil {
		return nil, err
	}
	return k, nil
}

// Appetite implements sink.Sink.
func (s *Sink) Appetite() sink.Appetite {
	return sink.Appetite{Events: math.MaxInt32, SizeBytes: appetiteBytes}
}

// Close disconnects.
func (s *Sink) Close() error {
	for _, link := range []**sourcekafka.Link{&s.link, &s.second} {
		if *link != nil {
			(*link).Close()
			*link = nil
		}
	}
	return nil
}

// Send implements sink.Sink.
func (s *Sink) Send(ctx context.Context, events []record.Event, done []bool) (err error) {
	for _, link := range []**sourcekafka.Link{&s.link, &s.second} {
		if *link == nil {
			if *link, err = sourcekafka.NewLink(s.cluster, slog.New(slog.DiscardHandler)); err != nil { // New has given the warnings.
				return err
			}
		}
	}
	if err = s.send(ctx, events, done); err != nil && ctx.Err() != nil {
		_ = s.Close() // franz-go would go on writing a request that is given up on, and queue the next behind it.
		return sink.Interrupted(ctx, producing(s.settings.Topic))
	}
	return err
}

func (s *Sink) send(ctx context.Context, events []record.Event, done []bool) error {
	topics := s.topicsOf(events)
	if err := s.describe(ctx, topics); err != nil {
		return err
	}
	lanes := s.assign(events, topics)
	defer func() {
		for _, l := range lanes {
			s.producer.spent = s.producer.spent || l.unsure
		}
	}()
	for try, waiting := 1, lanes; len(waiting) > 0; try++ {
		if err := s.renew(ctx); err != nil {
			return err
		}
		s.produce(ctx, events, done, waiting)
		if waiting = s.review(waiting); try == quickTries || ctx.Err() != nil {
			break
		}
		if err := s.describe(ctx, topicsIn(waiting)); err != nil {
			return err
		}
	}
	return s.verdict(topics, lanes)
}

// renew starts the sequence numbers afresh if they are spent. A producer without transactions may raise its own epoch (KIP-360).
func (s *Sink) renew(ctx context.Context) error {
	switch p := s.producer; {
	case !p.spent:
		return nil
	case p.id >= 0 && p.epoch < math.MaxInt16-1:
		s.producer = producer{id: p.id, epoch: p.epoch + 1}
	default:
		resp, err := s.askForID(ctx)
		if err != nil {
			return s.classify("get a producer id", err)
		}
		s.producer = producer{id: resp.ProducerID, epoch: resp.ProducerEpoch}
	}
	for _, t := range s.topics {
		for _, l := range t.lanes {
			l.sequence = 0
		}
	}
	return nil
}

// askForID waits up to a second or so, because a healthy broker turns down the first request of its life while it fetches a block of ids.
func (s *Sink) askForID(ctx context.Context) (*kmsg.InitProducerIDResponse, error) {
	for pause := 10 * time.Millisecond; ; pause *= 2 {
		resp, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, s.link)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if !errors.Is(err, kerr.CoordinatorLoadInProgress) || pause > time.Second {
			return resp, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// produce has each leader's lanes sent until they are empty or have failed.
func (s *Sink) produce(ctx context.Context, events []record.Event, done []bool, lanes []*lane) {
	led, counts := map[senderKey][]*lane{}, map[int32]int32{}
	for _, l := range lanes {
		if l.err = l.topic.err; l.err == nil && l.leader < 0 {
			l.err = kerr.LeaderNotAvailable
		}
		if l.err == nil {
			id := senderKey{l.leader, counts[l.leader] % sendersPerBroker}
			led[id] = append(led[id], l)
			counts[l.leader]++
		}
	}
	var sending sync.WaitGroup
	for id, lanes := range led {
		if s.senders[id] == nil {
			s.senders[id] = &sender{packer: s.packer}
		}
		sender, link := s.senders[id], [...]*sourcekafka.Link{s.link, s.second}[id.turn%2]
		sending.Go(func() { sender.drain(ctx, link.Broker(id.broker), s.producer, events, done, lanes) })
	}
	sending.Wait()
}

// review returns the lanes that deserve another try at once.
func (s *Sink) review(lanes []*lane) (again []*lane) {
	for _, l := range lanes {
		if l.err == nil || isPoison(l.err) {
			continue
		}
		s.producer.spent = s.producer.spent || isOutOfStep(l.err)
		l.topic.forget()
		again = append(again, l)
	}
	return again
}
