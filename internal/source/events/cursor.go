package events

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
)

// A cursor is this, and then stored as JSON.
const (
	cursorPrefix = "events/1:"
	landedBytes  = 12
)

// place is where a reader is, apart from the objects that have landed.
type place struct {
	// Received counts messages, so that one without objects moves the cursor too, and is deleted after a commit.
	Received int64 `json:"received"`
	// Object is the one of which only the first Records have been read, if any is.
	Object  *object `json:"object,omitempty"`
	ID      uint64  `json:"id,omitempty,string"`
	WriteID uint64  `json:"write_id,omitempty,string"`
	Records int64   `json:"records,omitempty"`
}

type stored struct {
	place
	// Landed has, by id, each object's id in 8 bytes and the Unix minute of its last notification in 4, little-endian.
	Landed []byte `json:"landed,omitempty"`
}

func formatCursor(p place, landed map[uint64]uint32) string {
	s := stored{place: p}
	for _, id := range slices.Sorted(maps.Keys(landed)) {
		s.Landed = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(s.Landed, id), landed[id])
	}
	text, _ := json.Marshal(s) // It holds only text and numbers.
	return cursorPrefix + string(text)
}

func parseCursor(cursor string) (place, map[uint64]uint32, error) {
	landed := map[uint64]uint32{}
	if cursor == "" {
		return place{}, landed, nil
	}
	text, ours := strings.CutPrefix(cursor, cursorPrefix)
	if !ours {
		return place{}, nil, failure.Fatalf("the position %.20q is not one of storage events, version 1; upgrade tarn, or if another source fed this table, name a new one", cursor)
	}
	var s stored
	if json.Unmarshal([]byte(text), &s) != nil || len(s.Landed)%landedBytes != 0 || s.Records < 0 {
		return place{}, nil, failure.Fatalf("the list of the objects that have landed is damaged; roll the table back, or name a new one")
	}
	for e := range slices.Chunk(s.Landed, landedBytes) {
		landed[binary.LittleEndian.Uint64(e)] = binary.LittleEndian.Uint32(e[8:])
	}
	return s.place, landed, nil
}
