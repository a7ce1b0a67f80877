package files

import (
	"encoding/base64"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
)

// A cursor is this, and then base64 of an entry for each file, by id: the id in 8 bytes, the stamp and the digest in 4 each,
// all little-endian; sizeBytes, records, goneAt and the length of partial as uvarints; and partial.
const cursorPrefix = "files/1:"

// entry is what is known of a file, whose id is a hash of its path.
type entry struct {
	// stamp sums up what a listing showed. While that stays the same, the file is not opened again.
	stamp uint32
	// digest is of the first sizeBytes, which the records came from.
	digest             uint32
	sizeBytes, records int64
	// goneAt is the Unix second since when no listing has shown the file, or zero.
	goneAt int64
	// partial is the path, if those bytes hold more records.
	partial string
}

// refusedInPart stands for the path in an entry whose other records wait until the file changes.
const refusedInPart = "-"

// midway reports whether the file was being read.
func (e entry) midway() bool { return e.partial != "" && e.partial != refusedInPart }

func formatCursor(known map[uint64]entry) string {
	var data []byte
	for _, id := range slices.Sorted(maps.Keys(known)) {
		e := known[id]
		data = binary.LittleEndian.AppendUint64(data, id)
		data = binary.LittleEndian.AppendUint32(data, e.stamp)
		data = binary.LittleEndian.AppendUint32(data, e.digest)
		for _, n := range [...]int64{e.sizeBytes, e.records, e.goneAt, int64(len(e.partial))} {
			data = binary.AppendUvarint(data, uint64(n))
		}
		data = append(data, e.partial...)
	}
	return cursorPrefix + base64.RawStdEncoding.EncodeToString(data)
}

func parseCursor(cursor string) (map[uint64]entry, error) {
	known := map[uint64]entry{}
	text, ours := strings.CutPrefix(cursor, cursorPrefix)
	if cursor != "" && !ours {
		return nil, failure.Fatalf("the position %.20q is not one of files, version 1; upgrade tarn, or if another source fed this table, name a new one", cursor)
	}
	damaged := failure.Fatalf("the list of the files that were read is damaged; roll the table back, or build it again with tarn reingest")
	data, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, damaged
	}
	for len(data) > 0 {
		if len(data) < 16 {
			return nil, damaged
		}
		id, e := binary.LittleEndian.Uint64(data), entry{stamp: binary.LittleEndian.Uint32(data[8:]), digest: binary.LittleEndian.Uint32(data[12:])}
		data = data[16:]
		var length int64
		for _, to := range [...]*int64{&e.sizeBytes, &e.records, &e.goneAt, &length} {
			n, used := binary.Uvarint(data)
			if used <= 0 || n > math.MaxInt64 {
				return nil, damaged
			}
			*to, data = int64(n), data[used:]
		}
		if length > int64(len(data)) {
			return nil, damaged
		}
		e.partial, data = string(data[:length]), data[length:]
		known[id] = e
	}
	return known, nil
}
