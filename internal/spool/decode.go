package spool

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	// maxRatio is more than snappy can reach, and keeps a damaged length from taking all memory.
	maxRatio = 22
	// These bound the strings that a decoder remembers.
	maxNames, maxNameBytes = 4096, 256
)

// decoder turns a block into events, which point into its buffers.
type decoder struct {
	events    []record.Event
	spooledMs int64

	plain   []byte
	headers []record.Header
	names   map[string]string
}

// decode reports whether data is sound and holds exactly count events, which is what checks the count.
func (d *decoder) decode(count int64, data []byte) bool {
	if len(data) <= crc32.Size || count < 1 {
		return false
	}
	packed, sum := data[:len(data)-crc32.Size], binary.BigEndian.Uint32(data[len(data)-crc32.Size:])
	size, err := s2.DecodedLen(packed)
	if err != nil || size > maxRatio*len(packed) {
		return false
	}
	d.plain = slices.Grow(d.plain[:0], size)[:size]
	if _, err = s2.Decode(d.plain, packed); err != nil || crc32.ChecksumIEEE(d.plain) != sum {
		return false
	}
	d.events, d.headers = d.events[:0], d.headers[:0]
	c := cursor{rest: d.plain}
	for ; count > 0 && !c.bad; count-- {
		d.events = append(d.events, record.Event{})
		d.event(&c, &d.events[len(d.events)-1])
	}
	return !c.bad && len(c.rest) == 0
}

func (d *decoder) event(c *cursor, e *record.Event) {
	e.Value, e.Key = c.nullable(), c.nullable()
	if n := c.long(); n != 0 {
		first := len(d.headers)
		for ; n > 0 && !c.bad; n-- {
			c.branch()
			d.headers = append(d.headers, record.Header{Key: d.name(c.bytes()), Value: c.nullable()})
		}
		e.Headers = slices.Clip(d.headers[first:])
		if c.long() != 0 || n < 0 {
			c.bad = true
		}
	}
	e.TimestampMs = c.long()
	e.Topic, e.TopicID = d.name(c.bytes()), d.name(c.bytes())
	e.Partition, e.Offset, e.From = int32(c.long()), c.long(), c.long()
	d.spooledMs = c.long()
}

// name saves an allocation for a string that was seen before.
func (d *decoder) name(b []byte) string {
	if s, ok := d.names[string(b)]; ok {
		return s
	}
	if d.names == nil || len(d.names) >= maxNames {
		d.names = map[string]string{}
	}
	s := string(b)
	if len(s) <= maxNameBytes {
		d.names[s] = s
	}
	return s
}

// cursor reads Avro values. Once it is bad, they mean nothing.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) long() int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.bad = true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) bytes() []byte {
	n := c.long()
	if n < 0 || n > int64(len(c.rest)) {
		c.bad = true
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

// branch reports whether a union of two holds its second type.
func (c *cursor) branch() bool {
	i := c.long()
	c.bad = c.bad || i != 0 && i != 1
	return i == 1
}

func (c *cursor) nullable() []byte {
	if !c.branch() {
		return nil
	}
	return c.bytes()
}
