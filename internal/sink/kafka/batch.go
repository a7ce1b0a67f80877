package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/record"
)

// Places in a record batch.
const (
	lengthEnd   = 12
	checksumEnd = 21
	headerBytes = 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// packer writes record batches into memory that it reuses.
type packer struct {
	idHeader   string         // Empty for none.
	compressor kgo.Compressor // Nil for none.

	id, records []byte
	packed      bytes.Buffer
}

// appendBatch appends a batch of the first events that places names: as many as fit in maxBytes
// before compression, and one at least. The same arguments make the same batch, which a broker then knows again.
func (p *packer) appendBatch(out []byte, events []record.Event, places []int32, maxBytes int, by producer, sequence int32) (_ []byte, count, plainBytes int) {
	first := events[places[0]].TimestampMs
	newest, records := first, p.records[:0]
	for ; count < len(places); count++ {
		e, before := &events[places[count]], len(records)
		if records = p.appendRecord(records, e, e.TimestampMs-first, count); count > 0 && headerBytes+len(records) > maxBytes {
			records = records[:before]
			break
		}
		newest = max(newest, e.TimestampMs)
	}
	p.records = records
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(count - 1), FirstTimestamp: first, MaxTimestamp: newest,
		ProducerID: by.id, ProducerEpoch: by.epoch, FirstSequence: sequence, NumRecords: int32(count), Records: records,
	}
	if p.compressor != nil {
		p.packed.Reset()
		if packed, codec := p.compressor.Compress(&p.packed, records); codec > kgo.CodecNone && len(packed) < len(records) {
			batch.Records, batch.Attributes = packed, int16(codec)
		}
	}
	batch.Length = int32(headerBytes - lengthEnd + len(batch.Records))
	start := len(out)
	out = batch.AppendTo(out)
	binary.BigEndian.PutUint32(out[start+checksumEnd-4:], crc32.Checksum(out[start+checksumEnd:], castagnoli))
	return out, count, headerBytes + len(records)
}

// appendRecord does what kmsg.Record would, which needs its length told and its headers copied.
func (p *packer) appendRecord(out []byte, e *record.Event, timestampDelta int64, offsetDelta int) []byte {
	size, headers := 1+varintBytes(timestampDelta)+varintBytes(int64(offsetDelta))+fieldBytes(len(e.Key))+fieldBytes(len(e.Value)), 0
	for _, h := range e.Headers {
		if p.keeps(h) {
			size, headers = size+fieldBytes(len(h.Key))+fieldBytes(len(h.Value)), headers+1
		}
	}
	if p.idHeader != "" {
		p.id = e.AppendID(p.id[:0])
		size, headers = size+fieldBytes(len(p.idHeader))+fieldBytes(len(p.id)), headers+1
	}
	out = append(binary.AppendVarint(out, int64(size+varintBytes(int64(headers)))), 0)
	out = binary.AppendVarint(binary.AppendVarint(out, timestampDelta), int64(offsetDelta))
	out = binary.AppendVarint(appendField(appendField(out, e.Key), e.Value), int64(headers))
	for _, h := range e.Headers {
		if p.keeps(h) {
			out = appendHeader(out, h.Key, h.Value)
		}
	}
	if p.idHeader != "" {
		out = appendHeader(out, p.idHeader, p.id)
	}
	return out
}

func (p *packer) keeps(h record.Header) bool { return p.idHeader == "" || h.Key != p.idHeader }

func appendHeader(out []byte, key string, value []byte) []byte {
	return appendField(append(binary.AppendVarint(out, int64(len(key))), key...), value)
}

func appendField(out, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(out, -1)
	}
	return append(binary.AppendVarint(out, int64(len(b))), b...)
}

// fieldBytes holds for null too, whose length takes one byte as that of nothing does.
func fieldBytes(length int) int { return varintBytes(int64(length)) + length }

func varintBytes(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
