package spool

import (
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"strconv"
)

const (
	magic      = "Obj\x01"
	versionKey = "tarn.spool.version"
	version    = 1

	// A header is known by its bytes, so any change here needs a new version.
	schema = `{"type":"record","name":"Event","namespace":"tarn.spool","fields":[` +
		`{"name":"body","type":["null","bytes"]},` +
		`{"name":"key","type":["null","bytes"]},` +
		`{"name":"headers","type":{"type":"array","items":{"type":"record","name":"Header","fields":[` +
		`{"name":"key","type":["string","bytes"]},{"name":"value","type":["null","bytes"]}]}}},` +
		`{"name":"timestamp","type":"long"},` +
		`{"name":"origin","type":{"type":"record","name":"Origin","fields":[` +
		`{"name":"topic","type":"string"},{"name":"topic_id","type":"string"},{"name":"partition","type":"int"},` +
		`{"name":"offset","type":"long"},{"name":"from","type":"long"}]}},` +
		`{"name":"spooled_at","type":{"type":"long","logicalType":"timestamp-millis"}}]}`

	markerBytes = 16
	randomBytes = 12
)

var (
	// preamble is a header up to its marker.
	preamble = func() []byte {
		b := binary.AppendVarint([]byte(magic), 3)
		for _, s := range []string{versionKey, strconv.Itoa(version), "avro.codec", "snappy", "avro.schema", schema} {
			b = appendBytes(b, s)
		}
		return append(b, 0)
	}()
	headerBytes = int64(len(preamble) + markerBytes)
)

// marker is a file's sync marker, which ends its header and each block. Random bytes keep an event from imitating it.
// The rest is a checksum of the header, so that a sound marker can be told from a damaged one without a second copy.
type marker [markerBytes]byte

func newMarker() (m marker) {
	_, _ = rand.Read(m[:randomBytes]) // It never fails.
	binary.BigEndian.PutUint32(m[randomBytes:], m.checksum())
	return m
}

func (m *marker) checksum() uint32 {
	return crc32.Update(crc32.ChecksumIEEE(preamble), crc32.IEEETable, m[:randomBytes])
}

func (m *marker) sound() bool { return binary.BigEndian.Uint32(m[randomBytes:]) == m.checksum() }

// versionOf returns the version that the start of any Avro container names, or 0.
func versionOf(head []byte) int {
	if len(head) < len(magic) || string(head[:len(magic)]) != magic {
		return 0
	}
	c := cursor{rest: head[len(magic):]}
	for n := c.long(); n != 0 && !c.bad; n = c.long() {
		if n < 0 { // A size follows.
			n = -n
			c.long()
		}
		for ; n > 0 && !c.bad; n-- {
			if key, value := c.bytes(), c.bytes(); string(key) == versionKey {
				v, _ := strconv.Atoi(string(value)) // What is no number is no version.
				return v
			}
		}
	}
	return 0
}
