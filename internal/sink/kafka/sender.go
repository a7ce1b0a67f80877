package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	// maxBatchBytes is within every broker's default. A larger event goes alone, and the broker decides.
	maxBatchBytes = 1_000_000
	// maxEventBytes keeps a request under socket.request.max.bytes, past which a broker just hangs up.
	maxEventBytes = 64 << 20
	// replicationMs is how long a leader may wait for its followers.
	replicationMs = 30_000
)

var errNoAnswer = errors.New("its reply leaves out a partition")

// sender produces to one broker.
type sender struct {
	packer
	batches, spare []byte // Those of the last two requests.
}

type partitionKey struct {
	topic     string
	id        [16]byte
	partition int32
}

// flight is a batch that awaits its answer.
type flight struct {
	*lane
	count, plainBytes int
}

// drain sends each lane's next batch in one request, until every lane is empty or has an error.
func (s *sender) drain(ctx context.Context, broker *kgo.Broker, by producer, events []record.Event, done []bool, lanes []*lane) {
	req, flights := s.request(by, events, lanes, nil)
	for len(flights) > 0 {
		// The next request is packed while this one is answered, in the hope that all of it is taken.
		var next *kmsg.ProduceRequest
		var nextFlights []flight
		var packing sync.WaitGroup
		packing.Go(func() { next, nextFlights = s.request(by, events, lanes, flights) })
		resp, err := broker.Request(ctx, req)
		packing.Wait()
		answers := map[partitionKey]error{}
		if err == nil {
			for _, t := range resp.(*kmsg.ProduceResponse).Topics {
				for _, p := range t.Partitions {
					answers[partitionKey{t.Topic, t.TopicID, p.Partition}] = answerOf(p)
				}
			}
		}
		for _, f := range flights {
			// A reply has names or ids, by its version.
			answer, ok := answers[partitionKey{topic: f.topic.name, partition: f.partition}]
			if !ok {
				answer, ok = answers[partitionKey{id: f.topic.id, partition: f.partition}]
			}
			if !ok {
				if answer = err; err == nil {
					answer = errNoAnswer
				}
			}
			if f.settle(answer, done); answer != nil {
				nextFlights = nil
			}
		}
		if req, flights = next, nextFlights; len(flights) == 0 {
			req, flights = s.request(by, events, lanes, nil)
		}
	}
	if cap(s.records) > 4*maxBatchBytes { // One huge event must not keep its memory for good.
		*s = sender{packer: packer{idHeader: s.idHeader, compressor: s.compressor}}
	}
}

// request packs each lane's next batch, after any that is under way.
func (s *sender) request(by producer, events []record.Event, lanes []*lane, underWay []flight) (*kmsg.ProduceRequest, []flight) {
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, replicationMs
	var flights []flight
	s.batches, s.spare = s.spare[:0], s.batches
	for _, l := range lanes {
		ahead := 0
		if at := slices.IndexFunc(underWay, func(f flight) bool { return f.lane == l }); at >= 0 {
			ahead = underWay[at].count
		}
		rest := l.places[l.sent+ahead:]
		if l.err != nil || len(rest) == 0 {
			continue
		}
		if size := events[rest[0]].SizeBytes(); size > maxEventBytes {
			if ahead == 0 {
				l.err = fmt.Errorf("%w (the event has %s, and tarn sends none over %s)", kerr.MessageTooLarge, unit.Bytes(size).Rounded(), unit.Bytes(maxEventBytes))
			}
			continue
		}
		f, start := flight{lane: l}, len(s.batches)
		s.batches, f.count, f.plainBytes = s.appendBatch(s.batches, events, rest, l.batchBytes, by, (l.sequence+int32(ahead))&math.MaxInt32)
		flights = append(flights, f)
		t := slices.IndexFunc(req.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == l.topic.name })
		if t < 0 {
			t, req.Topics = len(req.Topics), append(req.Topics, kmsg.ProduceRequestTopic{Topic: l.topic.name, TopicID: l.topic.id})
		}
		req.Topics[t].Partitions = append(req.Topics[t].Partitions, kmsg.ProduceRequestTopicPartition{Partition: l.partition, Records: s.batches[start:]})
	}
	return req, flights
}

func answerOf(p kmsg.ProduceResponseTopicPartition) error {
	switch err := kerr.ErrorForCode(p.ErrorCode); {
	case err == nil, errors.Is(err, kerr.DuplicateSequenceNumber):
		return nil
	case len(p.ErrorRecords) > 0 && p.ErrorRecords[0].ErrorMessage != nil:
		return fmt.Errorf("%w (%s)", err, *p.ErrorRecords[0].ErrorMessage)
	default:
		return err
	}
}

func (f flight) settle(answer error, done []bool) {
	switch {
	case answer == nil:
		for _, place := range f.places[f.sent:][:f.count] {
			done[place] = true
		}
		f.sent, f.unsure = f.sent+f.count, false
		f.sequence = (f.sequence + int32(f.count)) & math.MaxInt32
	case nameOf(answer) == sink.TooLarge && f.count > 1 && !f.unsure:
		f.batchBytes = f.plainBytes / 2 // The limit is on batches, so no event need be to blame.
	default:
		// A broker checks records before it appends them. Any other error may come after.
		f.err, f.unsure = answer, f.unsure || !isPoison(answer)
	}
}
