package kafka

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/record"
)

// describeEvery is how soon new partitions are used.
const describeEvery = time.Minute

// topic is one that is produced to.
type topic struct {
	name        string
	id          [16]byte
	lanes       []*lane // By partition.
	describedAt time.Time
	err         error // Why the last metadata did not describe it.
}

func (t *topic) forget() { t.describedAt = time.Time{} }

// lane is a partition, and its part of the Send at hand. While that is produced, its leader's sender owns it.
type lane struct {
	topic             *topic
	partition, leader int32
	sequence          int32
	// batchBytes shrinks until the broker takes a batch.
	batchBytes int

	places []int32 // Of its events, in order.
	sent   int     // How many of them have arrived.
	err    error   // Why the next has not.
	// unsure is true if a batch that starts there may have arrived, or may yet.
	unsure bool
}

// topicsOf returns the topics that events go to.
func (s *Sink) topicsOf(events []record.Event) (topics []*topic) {
	for i := range events {
		from := events[i].Topic
		if i > 0 && from == events[i-1].Topic {
			continue
		}
		if s.routes[from] == nil {
			name := s.settings.TopicFor(from)
			if s.topics[name] == nil {
				s.topics[name] = &topic{name: name}
			}
			s.routes[from] = s.topics[name]
		}
		if t := s.routes[from]; !slices.Contains(topics, t) {
			topics = append(topics, t)
		}
	}
	return topics
}

func topicsIn(lanes []*lane) (topics []*topic) {
	for _, l := range lanes {
		if !slices.Contains(topics, l.topic) {
			topics = append(topics, l.topic)
		}
	}
	return topics
}

// describe brings the topics up to date. It creates none.
func (s *Sink) describe(ctx context.Context, topics []*topic) error {
	req, now := kmsg.NewPtrMetadataRequest(), time.Now()
	for _, t := range topics {
		if now.Sub(t.describedAt) > describeEvery {
			t.err = kerr.UnknownTopicOrPartition
			t.forget()
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &t.name})
		}
	}
	if len(req.Topics) == 0 {
		return nil
	}
	resp, err := req.RequestWith(ctx, s.link)
	if err != nil {
		return s.classify(producing(*req.Topics[0].Topic), err)
	}
	for _, described := range resp.Topics {
		if described.Topic != nil && s.topics[*described.Topic] != nil && s.topics[*described.Topic].update(described, now) {
			s.producer.spent = true
		}
	}
	return nil
}

// update reports whether the topic was made anew, which drops its sequence numbers.
func (t *topic) update(described kmsg.MetadataResponseTopic, now time.Time) (anew bool) {
	if t.err = kerr.ErrorForCode(described.ErrorCode); t.err == nil && len(described.Partitions) == 0 {
		t.err = kerr.LeaderNotAvailable // It is still being created.
	}
	if t.err != nil {
		return false
	}
	for _, l := range t.lanes {
		l.leader = -1
	}
	// With the same id, fewer partitions only mean a broker that lags.
	if described.TopicID != t.id || t.id == [16]byte{} && len(described.Partitions) < len(t.lanes) {
		anew, t.lanes = len(t.lanes) > 0, nil
	}
	for len(t.lanes) < len(described.Partitions) {
		t.lanes = append(t.lanes, &lane{topic: t, partition: int32(len(t.lanes)), leader: -1, batchBytes: maxBatchBytes})
	}
	for _, p := range described.Partitions {
		if 0 <= p.Partition && int(p.Partition) < len(t.lanes) {
			t.lanes[p.Partition].leader = p.Leader
		}
	}
	t.id, t.describedAt = described.TopicID, now
	return anew
}

// assign gives each event of a described topic to a lane, and returns the lanes that got any.
func (s *Sink) assign(events []record.Event, topics []*topic) (lanes []*lane) {
	for _, t := range topics {
		for _, l := range t.lanes {
			l.places, l.sent, l.err, l.unsure = l.places[:0], 0, nil, false
		}
	}
	var t *topic
	var keyed kgo.Record
	var shift uint32
	for i := range events {
		e := &events[i]
		if i == 0 || e.Topic != events[i-1].Topic {
			// The shift keeps many topics of one partition from all going to partition 0.
			t, shift = s.routes[e.Topic], crc32.ChecksumIEEE([]byte(e.Topic))>>1
		}
		if t.err != nil {
			continue
		}
		var l *lane
		if keyed.Key = e.Key; e.Key != nil {
			l = t.lanes[s.hash.Partition(&keyed, len(t.lanes))]
		} else {
			l = t.lanes[(shift+uint32(e.Partition))%uint32(len(t.lanes))]
		}
		if len(l.places) == 0 {
			lanes = append(lanes, l)
		}
		l.places = append(l.places, int32(i))
	}
	return lanes
}
