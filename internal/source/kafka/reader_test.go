package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// seal encodes a batch, with its length and checksum.
func seal(batch kmsg.RecordBatch) []byte {
	batch.Magic, batch.Length = batchMagic, int32(batchHeaderBytes-epochAt+len(batch.Records))
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[magicAt+1:], crc32.Checksum(raw[attributesAt:], castagnoli))
	return raw
}

func encodeRecords(n int32) (records []byte) {
	for i := range n {
		r := kmsg.Record{OffsetDelta: i, Value: []byte(value(int64(i))), Headers: []kmsg.Header{{Key: "h"}}}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		records = r.AppendTo(records)
	}
	return records
}

func packLZ4(t testing.TB, data []byte) []byte {
	compressor, err := kgo.DefaultCompressor(kgo.Lz4Compression())
	must(t, err)
	packed, _ := compressor.Compress(new(bytes.Buffer), data)
	return packed
}

func TestLZ4FastPath(t *testing.T) {
	data := encodeRecords(100)
	if got, ok := unpackLZ4(make([]byte, 0, len(data)), packLZ4(t, data)); !ok || !bytes.Equal(got, data) {
		t.Error("a plain frame was not unpacked")
	}
	if _, ok := unpackLZ4(make([]byte, 0, len(data)-1), packLZ4(t, data)); ok {
		t.Error("a frame was unpacked into too little room")
	}
}

func TestLegacyMessage(t *testing.T) {
	raw := (&kmsg.MessageV1{Offset: 4, Magic: 1, Timestamp: 77, Value: []byte("old")}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-epochAt))
	binary.BigEndian.PutUint32(raw[epochAt:], crc32.ChecksumIEEE(raw[magicAt:]))
	whole, err := scanBatches(raw)
	must(t, err)
	chunk, _, err := new(reader).read([]*segment{newSegment(raw, whole.nextOffset, nil)}, maxChunkBytes)
	must(t, err)
	if m := chunk.Messages[0]; m.Offset != 4 || m.TimestampMs != 77 || string(m.Value) != "old" || chunk.NextOffset != 5 {
		t.Errorf("got %+v", chunk)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(encodeRecords(2), int32(2), false)
	f.Add(packLZ4(f, encodeRecords(2)), int32(2), true)
	f.Add(seal(kmsg.RecordBatch{}), int32(0), false)
	f.Fuzz(func(t *testing.T, records []byte, count int32, packed bool) {
		batch := kmsg.RecordBatch{Records: records, NumRecords: count, LastOffsetDelta: 9}
		if packed {
			batch.Attributes = int16(kgo.CodecLz4)
		}
		for _, data := range [][]byte{seal(batch), records} {
			whole, _ := scanBatches(data)
			chunk, _, _ := new(reader).read([]*segment{newSegment(data[:whole.sizeBytes], whole.nextOffset, nil)}, maxChunkBytes)
			previous := int64(-1)
			for _, m := range chunk.Messages {
				if m.Offset <= previous || m.Offset >= chunk.NextOffset {
					t.Fatalf("offset %d follows %d in a chunk that ends at %d", m.Offset, previous, chunk.NextOffset)
				}
				previous = m.Offset
			}
			chunk.Release()
		}
	})
}

func BenchmarkReadRecords(b *testing.B) {
	batch := kmsg.RecordBatch{NumRecords: 4000, LastOffsetDelta: 3999}
	var records []byte
	for i := range batch.NumRecords {
		r := kmsg.Record{OffsetDelta: i, TimestampDelta64: int64(i / 40), Key: make([]byte, 9), Value: make([]byte, 220+i%80)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		records = r.AppendTo(records)
	}
	var m chunkMemory
	for b.Loop() {
		if m.messages = m.messages[:0]; !new(reader).readRecords(&m, &batch, records) {
			b.Fatal("the records are malformed")
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(batch.NumRecords), "ns/record")
}
