package table

import (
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

// index maps keys to entries, which are numbered in order of arrival and never
// move: growth rehashes only the slots, and a hot row finds its entry by number.
// What its share of the pool does not hold is on disk. Its zero value is empty, and has no limit.
type index struct {
	share   share
	slots   slots
	entries paged[entry]
	// details parallels entries, and has no pages where no position needs it.
	details paged[cdc.Detail]
	size    uint32
	free    uint32 // The number of the last forgotten entry, plus one. Its row has the next.
	touched uint64 // Keeps the compiler from removing the loads that warm the cache.
}

// entry returns a pointer that is good until keptPages other entries have been used, or the next batch.
func (x *index) entry(n uint32) *entry {
	if e := x.entries.resident(n); e != nil {
		return e
	}
	x.trim()
	return x.entries.fetch(n, &x.share)
}

func (x *index) detail(n uint32) *cdc.Detail {
	if d := x.details.resident(n); d != nil {
		return d
	}
	x.trim()
	return x.details.fetch(n, &x.share)
}

func (x *index) part(key keyHash) *part {
	return x.partAt(int(key[0]) & (len(x.slots.parts) - 1))
}

func (x *index) partAt(i int) *part {
	p := &x.slots.parts[i]
	if p.bytes == nil {
		x.trim()
		x.slots.fetch(p, &x.share)
	}
	x.slots.using = p
	return p
}

// find returns the entry number of each key, and makes absent entries for new keys.
func (x *index) find(keys []keyHash) []uint32 {
	if x.slots.parts == nil {
		x.slots.init(&x.share)
	}
	out := make([]uint32, 0, len(keys))
	before := x.size
	for group := range slices.Chunk(keys, groupKeys) {
		guesses := x.guess(group)
		for i, key := range group {
			if n := guesses[i]; n != 0 && x.entry(n-1).key == key {
				out = append(out, n-1)
			} else {
				out = append(out, x.findOne(key))
			}
		}
	}
	x.share.filling = x.entries.file.backing != nil && len(keys) >= 16*groupKeys && int(x.size-before) > len(keys)*7/8
	return out
}

const groupKeys = 64

// guess returns each key's likely entry number plus one, or zero. A lookup misses the cache twice.
// Loads that depend on nothing overlap, so it makes them for all the keys before comparing any.
func (x *index) guess(keys []keyHash) (guesses [groupKeys]uint32) {
	var touched uint64
	var parts [groupKeys]*part
	var homes [groupKeys]uint32
	numbers := x.slots.numbers
	for i, key := range keys {
		parts[i] = &x.slots.parts[int(key[0])&(len(x.slots.parts)-1)]
		homes[i] = parts[i].home(tagOf(key, numbers))
	}
	for i, p := range parts[:len(keys)] {
		if at := int(homes[i]) * slotBytes; p.bytes != nil {
			touched += uint64(p.bytes[at] + p.bytes[min(at+32, len(p.bytes)-1)])
		}
	}
	for i, p := range parts[:len(keys)] {
		if p.bytes != nil {
			_, slot := p.probe(homes[i], tagOf(keys[i], numbers), numbers)
			guesses[i] = uint32(slot & numbers)
		}
	}
	for _, n := range guesses[:len(keys)] {
		if n == 0 {
			continue
		}
		if e := x.entries.resident(n - 1); e != nil {
			touched += e.major
		}
	}
	x.touched = touched
	return guesses
}

// warm has the cache misses of some entries overlap, if i starts a group, ahead of a loop that would wait for each in turn.
func (x *index) warm(numbers []uint32, i int) {
	if i%groupKeys == 0 {
		x.touch(numbers[i:min(i+groupKeys, len(numbers))])
	}
}

func (x *index) touch(numbers []uint32) {
	var entries [groupKeys]*entry
	for i, n := range numbers {
		entries[i] = x.entries.resident(n)
	}
	var touched uint64
	for _, e := range entries {
		if e != nil {
			touched += e.major
		}
	}
	x.touched = touched
}

func (x *index) findOne(key keyHash) uint32 {
	if uint64(x.size) == x.slots.numbers {
		x.split()
	}
	p, numbers := x.part(key), x.slots.numbers
	tag := tagOf(key, numbers)
	at, slot := p.probe(p.home(tag), tag, numbers)
	for ; slot != 0; at, slot = p.probe(p.next(at), tag, numbers) {
		if n := uint32(slot&numbers) - 1; x.entry(n).key == key {
			return n
		}
	}
	n := x.size
	if x.free == 0 {
		x.size++
	} else {
		n = x.free - 1
		x.free = x.entry(n).row
	}
	*x.entry(n) = entry{key: key}
	p.add(at, tag|uint64(n+1), &x.share)
	return n
}

// split doubles the parts, one at a time, so that memory never holds the slots twice.
func (x *index) split() {
	half := x.slots.double(&x.share)
	for i := range half {
		x.partAt(i).split(&x.slots.parts[half+i], x.slots.numbers+1, &x.share)
	}
	x.slots.numbers = x.slots.numbers<<1 | 1
}

// forget removes an entry's key. The entry reads as absent until another key takes its number.
func (x *index) forget(n uint32) {
	key := x.entry(n).key
	if x.part(key).remove(tagOf(key, x.slots.numbers) | uint64(n+1)) {
		*x.entry(n), x.free = entry{row: x.free}, n+1
	}
}

func (x *index) order(n uint32, out *cdc.Order) {
	e := x.entry(n)
	out.Dialect, out.Major, out.Detail = e.dialect, e.major, cdc.Detail{}
	out.CommitMs, out.Offset, out.TimestampMs, out.Partition, out.Streamed = e.commitMs, e.offset, e.timestampMs, e.partition, e.streamed
	if e.detailed {
		out.Detail = *x.detail(n)
	}
}

func (x *index) set(n uint32, st state, g *segment, row int, o *cdc.Order) {
	e := x.entry(n)
	e.state, e.segment, e.row = st, g.id, uint32(row)
	e.dialect, e.major = o.Dialect, o.Major
	e.commitMs, e.offset, e.timestampMs, e.partition, e.streamed = o.CommitMs, o.Offset, o.TimestampMs, o.Partition, o.Streamed
	if e.detailed = o.Detail != (cdc.Detail{}); e.detailed {
		*x.detail(n) = o.Detail
	}
}

// trim pages out what the pool cannot spare: entries first, since every lookup needs a slot.
// What a full disk does not take stays in memory, and check reports that.
func (x *index) trim() {
	const patience = 8 // After so many failed writes. Pages between them may need none.
	s := &x.share
	s.unwritten = nil
	for failures := 0; failures < patience; {
		var evicted bool
		var err error
		if s.excessPages() {
			if len(x.details.queue) > len(x.entries.queue) {
				evicted, err = x.details.evict(s)
			} else {
				evicted, err = x.entries.evict(s)
			}
		}
		if !evicted && err == nil && s.excessSlots() {
			evicted, err = x.slots.evict(s)
		}
		if err != nil {
			s.unwritten = err
			failures++
		} else if !evicted {
			s.unwritten = nil
			return
		}
	}
}

// rest is trim for when nobody holds a pointer to an entry.
func (x *index) rest() {
	x.entries.clock += keptPages
	x.details.clock += keptPages
	x.trim()
}

// check comes before each batch of keys, which so is all that a full disk can add to memory.
func (x *index) check() error {
	x.rest()
	x.share.press()
	return x.share.err()
}

func (x *index) close() {
	x.slots.file.close()
	x.entries.file.close()
	x.details.file.close()
	x.share.leave()
	x.slots, x.entries, x.details, x.size, x.free = slots{}, paged[entry]{}, paged[cdc.Detail]{}, 0, 0
}
