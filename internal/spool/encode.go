package spool

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"unicode/utf8"

	"github.com/klauspost/compress/s2"

	"github.com/tarnstream/tarn/internal/record"
)

// blockBytes bounds a block before compression, unless it is of one event.
const blockBytes = 1 << 20

// encoder turns events into blocks. Their size decides which file they go to, so the markers are filled in afterwards.
type encoder struct {
	plain, packed []byte
	out           []byte // Room for a header, then the blocks.
	ends          []int  // Of the header and of each block.
}

// encode returns the size of the blocks.
func (e *encoder) encode(events []record.Event, batchSize int, nowMs int64) int64 {
	e.out, e.ends = append(e.out[:0], preamble...), e.ends[:0]
	e.leaveMarker()
	for len(events) > 0 {
		n := 0
		for e.plain = e.plain[:0]; n < min(len(events), batchSize); n++ {
			before := len(e.plain)
			if e.plain = appendEvent(e.plain, &events[n], nowMs); len(e.plain) > blockBytes && n > 0 {
				e.plain = e.plain[:before]
				break
			}
		}
		e.block(n)
		events = events[n:]
	}
	return int64(len(e.out)) - headerBytes
}

// block makes a block of what is in plain.
func (e *encoder) block(count int) {
	e.packed = slices.Grow(e.packed[:0], s2.MaxEncodedLen(len(e.plain)))
	e.packed = s2.EncodeSnappy(e.packed[:cap(e.packed)], e.plain)
	e.out = binary.AppendVarint(e.out, int64(count))
	e.out = binary.AppendVarint(e.out, int64(len(e.packed)+crc32.Size))
	e.out = binary.BigEndian.AppendUint32(append(e.out, e.packed...), crc32.ChecksumIEEE(e.plain))
	e.leaveMarker()
}

func (e *encoder) leaveMarker() {
	e.out = append(e.out, make([]byte, markerBytes)...)
	e.ends = append(e.ends, len(e.out))
}

// finish returns what to write to the file of that marker.
func (e *encoder) finish(m marker, withHeader bool) []byte {
	for _, end := range e.ends {
		copy(e.out[end-markerBytes:], m[:])
	}
	if withHeader {
		return e.out
	}
	return e.out[headerBytes:]
}

// The two branches of a union, as Avro writes them.
const (
	firstBranch  = 0
	secondBranch = 2
)

// appendEvent follows schema. Avro's long is Go's varint.
func appendEvent(b []byte, e *record.Event, nowMs int64) []byte {
	b = appendNullable(appendNullable(b, e.Value), e.Key)
	if len(e.Headers) > 0 {
		b = binary.AppendVarint(b, int64(len(e.Headers)))
	}
	for _, h := range e.Headers {
		branch := byte(firstBranch)
		if !utf8.ValidString(h.Key) { // Other readers would refuse it as a string.
			branch = secondBranch
		}
		b = appendNullable(appendBytes(append(b, branch), h.Key), h.Value)
	}
	b = binary.AppendVarint(append(b, 0), e.TimestampMs)
	b = appendBytes(appendBytes(b, e.Topic), e.TopicID)
	b = binary.AppendVarint(b, int64(e.Partition))
	b = binary.AppendVarint(b, e.Offset)
	b = binary.AppendVarint(b, e.From)
	return binary.AppendVarint(b, nowMs)
}

func appendBytes[T string | []byte](b []byte, value T) []byte {
	return append(binary.AppendVarint(b, int64(len(value))), value...)
}

func appendNullable(b, value []byte) []byte {
	if value == nil {
		return append(b, firstBranch)
	}
	return appendBytes(append(b, secondBranch), value)
}
