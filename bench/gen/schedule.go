package main

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// linger is how long a producer gathers records: the default of Kafka's Java client.
const linger = 5 * time.Millisecond

// sentAt is when a schedule's request is due to be sent.
func sentAt(request int) time.Duration { return time.Duration(request+1) * linger }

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
