package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// linger is how long a producer gathers records: the default of Kafka's Java client.
const linger = 5 * time.Millisecond

// A schedule is what a producer would send to an empty topic at a steady rate, encoded and
// compressed ahead of time: the sender shares its cores with what is measured.
type schedule struct {
	// requests[i] has the records that fall due in the ith linger, and is sent at its end.
	requests [][partitions]kmsg.RecordBatch
	// due has, by partition and offset, when each record falls due.
	due    [partitions][]time.Duration
	values int
	sums   sums
}

// newSchedule spreads the records that have a value evenly. A tombstone is due with its delete.
func newSchedule(rate int, generate func(emit func(key, value []byte)) sums) (*schedule, error) {
	s := new(schedule)
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(latencyTopic)
	var due time.Duration
	var open [partitions]kmsg.RecordBatch
	compressor, err := kgo.DefaultCompressor(kgo.Lz4Compression())
	if err != nil {
		return nil, err
	}
	var scratch bytes.Buffer
	seal := func() {
		sealed := open
		for p := range sealed {
			scratch.Reset()
			packed, codec := compressor.Compress(&scratch, open[p].Records)
			sealed[p].Records, sealed[p].Attributes = bytes.Clone(packed), int16(codec)
			open[p] = kmsg.RecordBatch{Records: open[p].Records[:0]}
		}
		s.requests = append(s.requests, sealed)
	}
	var encoded []byte
	s.sums = generate(func(key, value []byte) {
		if value != nil {
			due = time.Duration(s.values) * time.Second / time.Duration(rate)
			s.values++
		}
		for int(due/linger) > len(s.requests) {
			seal()
		}
		p := partitioner.Partition(&kgo.Record{Key: key}, partitions)
		b := &open[p]
		if b.NumRecords == 0 {
			b.FirstOffset = int64(len(s.due[p]))
		}
		// A record starts with its length, which as zero takes one byte.
		encoded = (&kmsg.Record{OffsetDelta: b.NumRecords, Key: key, Value: value}).AppendTo(encoded[:0])
		b.Records = append(binary.AppendVarint(b.Records, int64(len(encoded)-1)), encoded[1:]...)
		b.NumRecords++
		s.due[p] = append(s.due[p], due)
	})
	seal()
	return s, nil
}

// A sender sends requests one at a time, as a broker handles those of one connection.
type sender struct {
	client  *kgo.Client
	leader  *kgo.Broker
	topicID [16]byte
	buffers [partitions][]byte
}

func newSender(ctx context.Context, broker string) (*sender, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DisableIdempotentWrite())
	if err != nil {
		return nil, err
	}
	topics, err := kadm.NewClient(client).ListTopics(ctx, latencyTopic)
	if err := errors.Join(err, topics.Error()); err != nil {
		client.Close()
		return nil, err
	}
	topic := topics[latencyTopic]
	return &sender{client: client, leader: client.Broker(int(topic.Partitions[0].Leader)), topicID: topic.ID}, nil
}

// send fails unless each batch gets the offsets that the schedule expects.
func (s *sender) send(ctx context.Context, batches *[partitions]kmsg.RecordBatch) error {
	topic := kmsg.ProduceRequestTopic{Topic: latencyTopic, TopicID: s.topicID}
	for p, b := range batches {
		if b.NumRecords > 0 {
			s.buffers[p] = appendBatch(s.buffers[p][:0], b, time.Now())
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(p), Records: s.buffers[p]})
		}
	}
	if len(topic.Partitions) == 0 {
		return nil
	}
	request := kmsg.NewPtrProduceRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, s.leader)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("produce to %s: %w", latencyTopic, err)
			}
			if p.BaseOffset != batches[p.Partition].FirstOffset {
				return fmt.Errorf("%s holds other records; run gen reset-latency", latencyTopic)
			}
		}
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// appendBatch completes b's header, and encodes it into the empty dst.
func appendBatch(dst []byte, b kmsg.RecordBatch, now time.Time) []byte {
	const lengthAt, crcAt = 8, 17 // Each covers what follows it.
	b.FirstOffset, b.Magic, b.LastOffsetDelta = 0, 2, b.NumRecords-1
	b.FirstTimestamp, b.MaxTimestamp = now.UnixMilli(), now.UnixMilli()
	b.PartitionLeaderEpoch, b.ProducerID, b.ProducerEpoch, b.FirstSequence = -1, -1, -1, -1
	dst = b.AppendTo(dst)
	binary.BigEndian.PutUint32(dst[lengthAt:], uint32(len(dst)-lengthAt-4))
	binary.BigEndian.PutUint32(dst[crcAt:], crc32.Checksum(dst[crcAt+4:], castagnoli))
	return dst
}
