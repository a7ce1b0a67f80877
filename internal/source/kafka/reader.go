package kafka

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// A chunk ends with the batch that reaches either limit, or where the leader epoch changes.
const (
	maxChunkBytes    = 2 << 20
	maxChunkMessages = 16 << 10
)

// Bits of a batch's attributes.
const (
	codecBits         = 0x07
	logAppendTimeBit  = 0x08
	transactionalBit  = 0x10
	controlBit        = 0x20
	abortMarkerKey    = "\x00\x00\x00\x00" // Version 0, type 0.
	maxHeaderKeysKept = 64
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errMalformed = errors.New("a record batch is malformed")
)

// reader unpacks one partition's segments, in order.
type reader struct {
	nextOffset int64
	epoch      int32 // Leader epoch of the batch before nextOffset, or -1.
	// ratio is the recent peak of unpacked over packed size, which sizes the room for the next batch.
	ratio      float64
	headerKeys map[string]string
}

// chunkMemory is what a chunk borrows until its Release.
type chunkMemory struct {
	arena     arena
	messages  []record.Message
	headers   []record.Header
	markers   []int64
	aborted   int64
	sizeBytes int
}

var freeChunks = sync.Pool{New: func() any { return new(chunkMemory) }}

func (m *chunkMemory) release() {
	m.arena.release()
	m.messages, m.headers, m.markers, m.aborted, m.sizeBytes = m.messages[:0], m.headers[:0], m.markers[:0], 0, 0
	freeChunks.Put(m)
}

// read unpacks about maxBytes, and says how many segments it finished. With an
// error, the chunk holds the batches before the damaged one.
func (r *reader) read(queue []*segment, maxBytes int) (chunk source.Chunk, finished int, err error) {
	m := freeChunks.Get().(*chunkMemory)
	for from := r.nextOffset; finished < len(queue) && err == nil; {
		s := queue[finished]
		if len(s.unread) == 0 {
			r.nextOffset = max(r.nextOffset, s.nextOffset)
			finished++
			continue
		}
		if m.sizeBytes >= maxBytes || len(m.messages) >= maxChunkMessages || r.nextOffset > from && batchEpoch(s.unread) != r.epoch {
			break
		}
		size := batchSize(s.unread)
		if s.unread[magicAt] == batchMagic {
			err = r.readBatch(m, s, s.unread[:size])
		} else {
			err = r.readLegacy(m, s.unread[:size])
		}
		s.unread = s.unread[size:]
	}
	// A second Release must not hand the memory to two chunks.
	return source.Chunk{Messages: m.messages, Markers: m.markers, Aborted: m.aborted, NextOffset: r.nextOffset, Epoch: r.epoch + 1, Release: sync.OnceFunc(m.release)}, finished, err
}

func (r *reader) readBatch(m *chunkMemory, s *segment, raw []byte) error {
	var batch kmsg.RecordBatch
	if batch.ReadFrom(raw) != nil {
		return errMalformed
	}
	if crc32.Checksum(raw[attributesAt:], castagnoli) != uint32(batch.CRC) {
		return errors.New("a record batch fails its checksum")
	}
	last := batch.FirstOffset + int64(batch.LastOffsetDelta)
	aborted := batch.Attributes&transactionalBit != 0 && s.aborted(batch.ProducerID, last)
	control := batch.Attributes&controlBit != 0
	if aborted && !control {
		m.aborted += max(last+1-max(batch.FirstOffset, r.nextOffset), 0)
	}
	if batch.NumRecords != 0 && (control || !aborted) {
		records, err := r.decompress(&m.arena, batch.Records, kgo.CompressionCodecType(batch.Attributes&codecBits))
		if err != nil {
			return fmt.Errorf("a record batch cannot be decompressed: %w", err)
		}
		m.sizeBytes += len(records)
		first := len(m.messages)
		if !r.readRecords(m, &batch, records) {
			m.messages = m.messages[:first]
			return errMalformed
		}
		if control {
			for _, marker := range m.messages[first:] {
				m.markers = append(m.markers, marker.Offset)
				if string(marker.Key) == abortMarkerKey {
					delete(s.aborting, batch.ProducerID)
				}
			}
			m.messages = m.messages[:first]
		}
	}
	r.nextOffset, r.epoch = max(r.nextOffset, last+1), batch.PartitionLeaderEpoch
	return nil
}

// readRecords appends the batch's records from nextOffset on, and reports whether they were well formed.
func (r *reader) readRecords(m *chunkMemory, batch *kmsg.RecordBatch, records []byte) bool {
	pos, previous := 0, int64(-1)
	for range batch.NumRecords {
		var size, timestamp, delta, count int64
		var key, value []byte
		size, pos = varint(records, pos, 32)
		start := pos
		timestamp, pos = varint(records, pos+1, 64) // After the attributes, which are unused.
		if timestamp += batch.FirstTimestamp; batch.Attributes&logAppendTimeBit != 0 {
			timestamp = batch.MaxTimestamp
		}
		delta, pos = varint(records, pos, 32)
		count, pos = varint(records, pos, 32)
		key, pos = field(records, pos, count)
		count, pos = varint(records, pos, 32)
		value, pos = field(records, pos, count)
		var headers []record.Header
		if count, pos = varint(records, pos, 32); count > 0 {
			headers, pos = r.readHeaders(m, records, pos, count)
		}
		if pos > len(records) || int64(pos-start) != size || delta <= previous || delta > int64(batch.LastOffsetDelta) {
			return false
		}
		previous = delta
		if offset := batch.FirstOffset + delta; offset >= r.nextOffset {
			// Filled in place: a literal would be built on the stack, and its copy would wait for those stores.
			m.messages = append(m.messages, record.Message{})
			last := &m.messages[len(m.messages)-1]
			last.Offset, last.TimestampMs, last.Key, last.Value, last.Headers = offset, timestamp, key, value, headers
		}
	}
	return pos == len(records)
}

// varint and field are small enough to be inlined. After a fault, each returns a position past the end.
func varint(records []byte, pos int, bits uint) (v int64, next int) {
	var u uint64
	for shift := uint(0); shift < bits && uint(pos) < uint(len(records)); shift += 7 {
		b := records[pos]
		u |= uint64(b&0x7f) << (shift & 63)
		if pos++; b < 0x80 && b>>(bits-shift) == 0 {
			return int64(u>>1) ^ -int64(u&1), pos
		}
	}
	return 0, len(records) + 1
}

// field takes a key or a value, which is nil if its size is negative.
func field(records []byte, pos int, size int64) (v []byte, next int) {
	if size < 0 {
		return nil, pos
	}
	if size > int64(len(records)-pos) {
		return nil, len(records) + 1
	}
	next = pos + int(size)
	return records[pos:next:next], next
}

func (r *reader) readHeaders(m *chunkMemory, records []byte, pos int, count int64) (headers []record.Header, next int) {
	if count > int64(len(records)-pos) {
		return nil, len(records) + 1
	}
	first := len(m.headers)
	for ; count > 0 && pos <= len(records); count-- {
		var size int64
		var key, value []byte
		size, pos = varint(records, pos, 32)
		key, pos = field(records, pos, size)
		size, pos = varint(records, pos, 32)
		value, pos = field(records, pos, size)
		m.headers = append(m.headers, record.Header{Key: r.headerKey(key), Value: value})
	}
	return m.headers[first:len(m.headers):len(m.headers)], pos
}

// headerKey returns name as a string, without allocating for the few that a topic repeats.
func (r *reader) headerKey(name []byte) string {
	key, ok := r.headerKeys[string(name)]
	if ok {
		return key
	}
	if r.headerKeys == nil || len(r.headerKeys) == maxHeaderKeysKept {
		r.headerKeys = map[string]string{}
	}
	key = string(name)
	r.headerKeys[key] = key
	return key
}

// readLegacy leaves a message set from before Kafka 0.11 to franz-go.
func (r *reader) readLegacy(m *chunkMemory, raw []byte) error {
	answer := kmsg.FetchResponseTopicPartition{RecordBatches: append([]byte(nil), raw...)}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: r.nextOffset}, &answer, legacyDecompressor{}, nil)
	if fetched.Err != nil {
		return fetched.Err
	}
	for _, rec := range fetched.Records {
		message := record.Message{Offset: rec.Offset, TimestampMs: -1, Key: rec.Key, Value: rec.Value}
		if !rec.Timestamp.IsZero() {
			message.TimestampMs = rec.Timestamp.UnixMilli()
		}
		m.messages = append(m.messages, message)
		m.sizeBytes += len(rec.Key) + len(rec.Value)
	}
	r.nextOffset, r.epoch = max(r.nextOffset, next), -1
	return nil
}
