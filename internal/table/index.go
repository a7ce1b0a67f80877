package table

import (
	"math/bits"
	"slices"

	"github.com/tarnstream/tarn/internal/cdc"
)

type state uint8

const (
	absent  state = iota // No change to the key counts.
	live                 // The entry points at the key's row.
	deleted              // The entry points at the row that records the delete.
)

// entry is what the index knows of one key. It fills one cache line.
type entry struct {
	key                           keyHash
	major                         uint64
	commitMs, offset, timestampMs int64
	segment, row                  uint32
	partition                     int32
	state                         state
	dialect                       uint8
	streamed, detailed            bool
}

const chunkEntries = 1 << 14

// index maps keys to entries, which are numbered in order of arrival and never
// move: growth rehashes only the slots, and a hot row finds its entry by number.
// Nothing in it is a pointer, so the garbage collector does not scan it.
type index struct {
	// A slot is zero, or 32 bits of a key's hash over its entry's number plus one.
	slots   []uint64
	shift   uint // From a slot or hash to its first place in slots.
	entries [][]entry
	// details parallels entries, and has nil chunks where no position needs it.
	details [][]cdc.Detail
	size    uint32
	free    uint32 // The number of the last forgotten entry, plus one. Its row has the next.
	touched uint64 // Keeps the compiler from removing the loads that warm the cache.
}

func (x *index) entry(n uint32) *entry { return &x.entries[n/chunkEntries][n%chunkEntries] }

// find appends the entry number of each key to out, and makes absent entries for new keys.
func (x *index) find(keys []keyHash, out []uint32) []uint32 {
	x.reserve(len(keys))
	// A lookup misses the cache twice. Loads that depend on nothing overlap, so
	// make them for a group of keys before comparing any.
	for group := range slices.Chunk(keys, 64) {
		var touched uint64
		for i := range group {
			touched += x.slots[group[i][0]>>x.shift]
		}
		for i := range group {
			if slot := x.slots[group[i][0]>>x.shift]; slot != 0 {
				touched += x.entry(uint32(slot) - 1).major
			}
		}
		x.touched = touched
		for _, key := range group {
			out = append(out, x.findOne(key))
		}
	}
	return out
}

func (x *index) findOne(key keyHash) uint32 {
	mask := uint64(len(x.slots) - 1)
	at := key[0] >> x.shift
	for ; x.slots[at] != 0; at = (at + 1) & mask {
		if slot := x.slots[at]; slot>>32 == key[0]>>32 && x.entry(uint32(slot)-1).key == key {
			return uint32(slot) - 1
		}
	}
	if x.free != 0 {
		n := x.free - 1
		e := x.entry(n)
		x.free, *e, x.slots[at] = e.row, entry{key: key}, key[0]>>32<<32|uint64(n+1)
		return n
	}
	if x.size%chunkEntries == 0 {
		var chunk []entry // The first grows by append, so that a small table stays small.
		if x.size > 0 {
			chunk = make([]entry, 0, chunkEntries)
		}
		x.entries, x.details = append(x.entries, chunk), append(x.details, nil)
	}
	last := &x.entries[len(x.entries)-1]
	*last = append(*last, entry{key: key})
	x.size++
	x.slots[at] = key[0]>>32<<32 | uint64(x.size)
	return x.size - 1
}

// forget removes an entry's key. The entry reads as absent until another key takes its number.
func (x *index) forget(n uint32) {
	e, mask := x.entry(n), uint64(len(x.slots)-1)
	at := e.key[0] >> x.shift
	for ; uint32(x.slots[at]) != n+1; at = (at + 1) & mask {
		if x.slots[at] == 0 {
			return
		}
	}
	for next := (at + 1) & mask; x.slots[next] != 0; next = (next + 1) & mask {
		if (next-x.slots[next]>>x.shift)&mask >= (next-at)&mask {
			x.slots[at], at = x.slots[next], next
		}
	}
	x.slots[at], *e, x.free = 0, entry{row: x.free}, n+1
}

// reserve keeps the slots under two thirds full.
func (x *index) reserve(more int) {
	need := uint64(x.size) + uint64(more)
	if 3*need < 2*uint64(len(x.slots)) {
		return
	}
	old, width := x.slots, uint(bits.Len64(need+need/2+1))
	x.slots, x.shift = make([]uint64, 1<<width), 64-width
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		at := slot >> x.shift
		for x.slots[at] != 0 {
			at = (at + 1) & uint64(len(x.slots)-1)
		}
		x.slots[at] = slot
	}
}

func (x *index) order(n uint32, out *cdc.Order) {
	e := x.entry(n)
	out.Dialect, out.Major, out.Detail = e.dialect, e.major, cdc.Detail{}
	out.CommitMs, out.Offset, out.TimestampMs, out.Partition, out.Streamed = e.commitMs, e.offset, e.timestampMs, e.partition, e.streamed
	if e.detailed {
		out.Detail = x.details[n/chunkEntries][n%chunkEntries]
	}
}

func (x *index) set(n uint32, st state, g *segment, row int, o *cdc.Order) {
	e := x.entry(n)
	e.state, e.segment, e.row = st, g.id, uint32(row)
	e.dialect, e.major = o.Dialect, o.Major
	e.commitMs, e.offset, e.timestampMs, e.partition, e.streamed = o.CommitMs, o.Offset, o.TimestampMs, o.Partition, o.Streamed
	if e.detailed = o.Detail != (cdc.Detail{}); e.detailed {
		chunk, at := &x.details[n/chunkEntries], int(n%chunkEntries)
		if at >= len(*chunk) {
			*chunk = append(*chunk, make([]cdc.Detail, cap(x.entries[n/chunkEntries])-len(*chunk))...)
		}
		(*chunk)[at] = o.Detail
	}
}
