package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// produceVersion is the last before flexible headers, which leaves the correlation id alone before a response.
const produceVersion = 8

// A sender is a connection to the only broker. As in a real producer, a request does not wait for the answer
// to the last: one goroutine may send while another confirms. franz-go's raw requests cannot do that in order.
type sender struct {
	net.Conn
	batches [partitions][]byte
	request []byte
}

func (s *sender) send(batches *[partitions]kmsg.RecordBatch) error {
	topic := kmsg.ProduceRequestTopic{Topic: latencyTopic}
	for p, b := range batches {
		if b.NumRecords > 0 {
			s.batches[p] = appendBatch(s.batches[p][:0], b, time.Now())
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(p), Records: s.batches[p]})
		}
	}
	request := &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{topic}}
	s.request = new(kmsg.RequestFormatter).AppendRequest(s.request[:0], request, 0)
	_, err := s.Write(s.request)
	return err
}

// confirm reads the next answer, and fails unless each batch got the offsets that the schedule expects.
func (s *sender) confirm(batches *[partitions]kmsg.RecordBatch) error {
	var header [8]byte // The size, which counts the correlation id after it.
	if _, err := io.ReadFull(s, header[:]); err != nil {
		return err
	}
	body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
	if _, err := io.ReadFull(s, body); err != nil {
		return err
	}
	response := kmsg.ProduceResponse{Version: produceVersion}
	if err := response.ReadFrom(body); err != nil {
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
