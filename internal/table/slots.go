package table

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// A slot is zero, or a tag over an entry's number plus one. The low bits of a key's hash choose its part, and
// the next are its tag. When the numbers need another bit the parts double, and so the tag can spare its lowest:
// growth reads no entry. 36 bits of the hash are always known, so among 50 million keys one lookup in 1,400 reads a wrong entry.
const (
	slotBytes = 6
	slotMask  = 1<<(8*slotBytes) - 1
	partBits  = 12 // A part has up to about 2^partBits keys. Smaller ones page more cheaply, but the garbage collector visits each.
)

func tagOf(key keyHash, numbers uint64) uint64 { return key[0] << partBits & slotMask &^ numbers }

// slots is a hash table in parts, each of which grows and pages by itself.
type slots struct {
	parts   []part
	numbers uint64 // The bits of a slot that hold its number.
	using   *part  // Is not paged out.
	hand    int    // Where evict looks next. Keys hit all parts alike, so any is as good as another.
	file    spillFile
	fileEnd int64
}

// part is a table with linear probing.
type part struct {
	bytes       []byte // Nil while on disk.
	size, count uint32 // In slots.
	fileAt      int64
	fileRoom    int32
	stored      bool // The file has it as it is.
}

const partHeaderBytes = int(unsafe.Sizeof(part{}))

func (t *slots) init(s *share) {
	t.parts, t.numbers = make([]part, 1), 1<<partBits-1
	s.addSlots(partHeaderBytes)
	t.parts[0].reset(0, s)
}

// double adds as many parts as there are, for split to fill, and returns how many that is.
func (t *slots) double(s *share) int {
	half := len(t.parts)
	t.parts, t.using = append(make([]part, 0, 2*half), t.parts...)[:2*half], nil
	s.addSlots(half * partHeaderBytes)
	return half
}

func (t *slots) fetch(p *part, s *share) {
	p.bytes = slices.Grow([]byte(nil), lengthOf(p.size))[:lengthOf(p.size)]
	s.addSlots(cap(p.bytes))
	s.read(&t.file, p.bytes, p.fileAt)
}

// evict pages out one part, if there is any to spare.
func (t *slots) evict(s *share) (bool, error) {
	spare := s.slotBytes.Load() - int64(len(t.parts)*partHeaderBytes)
	if spare <= 2*slotBytes<<partBits {
		return false, nil
	}
	for range t.parts {
		t.hand = (t.hand + 1) % len(t.parts)
		p := &t.parts[t.hand]
		if p.bytes == nil || p == t.using {
			continue
		}
		if !p.stored {
			if len(p.bytes) > int(p.fileRoom) {
				p.fileAt, p.fileRoom = t.fileEnd, int32(max(2*len(p.bytes), 8*1024)&^4095)
				t.fileEnd += int64(p.fileRoom)
			}
			if err := s.write(&t.file, p.bytes, p.fileAt); err != nil {
				return false, err
			}
		}
		s.addSlots(-cap(p.bytes))
		p.bytes, p.stored = nil, true
		return true, nil
	}
	return false, nil
}

// lengthOf pads, so that the last slot too can be loaded as a word.
func lengthOf(size uint32) int { return int(size)*slotBytes + 8 - slotBytes }

func (p *part) get(at uint32) uint64 {
	return binary.LittleEndian.Uint64(p.bytes[at*slotBytes:]) & slotMask
}

func (p *part) put(at uint32, slot uint64) {
	b := p.bytes[at*slotBytes:][:slotBytes]
	binary.LittleEndian.PutUint32(b, uint32(slot))
	binary.LittleEndian.PutUint16(b[4:], uint16(slot>>32))
}

// home goes by the 16 bits that are always tag.
func (p *part) home(slot uint64) uint32 { return uint32(slot >> 32 * uint64(p.size) >> 16) }

func (p *part) next(at uint32) uint32 {
	if at++; at == p.size {
		return 0
	}
	return at
}

// probe returns the first slot from at that is empty or has the tag.
func (p *part) probe(at uint32, tag, numbers uint64) (uint32, uint64) {
	for ; ; at = p.next(at) {
		if slot := p.get(at); slot == 0 || slot&^numbers == tag {
			return at, slot
		}
	}
}

// reset empties p, with room for so many keys and some more. It uses all of what the allocator rounds that up to.
func (p *part) reset(keys uint32, s *share) {
	size := 3*keys + 8
	if s.tight() {
		size = keys + keys/4 + 8
	}
	bytes := slices.Grow([]byte(nil), lengthOf(size))
	s.addSlots(cap(bytes) - cap(p.bytes))
	p.size, p.count, p.stored = uint32((cap(bytes)-lengthOf(0))/slotBytes), 0, false
	p.bytes = bytes[:lengthOf(p.size)]
}

func (p *part) insert(slot uint64) {
	at := p.home(slot)
	for p.get(at) != 0 {
		at = p.next(at)
	}
	p.put(at, slot)
	p.count++
}

// add fills the empty place where a probe ended, and keeps p under two thirds full, or seven eighths if memory is tight.
func (p *part) add(at uint32, slot uint64, s *share) {
	p.put(at, slot)
	if p.count, p.stored = p.count+1, false; 3*p.count < 2*p.size || 8*p.count < 7*p.size && s.tight() {
		return
	}
	old := *p
	p.reset(old.count, s)
	for at := range old.size {
		if slot := old.get(at); slot != 0 {
			p.insert(slot)
		}
	}
}

// split moves the slots that have a bit to upper, without it.
func (p *part) split(upper *part, bit uint64, s *share) {
	old, moving := *p, uint32(0)
	for at := range old.size {
		if old.get(at)&bit != 0 {
			moving++
		}
	}
	p.reset(old.count-moving, s)
	upper.reset(moving, s)
	for at := range old.size {
		if slot := old.get(at); slot&bit != 0 {
			upper.insert(slot &^ bit)
		} else if slot != 0 {
			p.insert(slot)
		}
	}
}

// remove reports whether the slot was there. It closes the gap, so that probes need no marker to pass.
func (p *part) remove(slot uint64) bool {
	gap, found := p.probe(p.home(slot), slot, 0)
	if found == 0 {
		return false
	}
	distance := func(from, to uint32) uint32 { return (to + p.size - from) % p.size }
	for at := p.next(gap); p.get(at) != 0; at = p.next(at) {
		if later := p.get(at); distance(p.home(later), at) >= distance(gap, at) {
			p.put(gap, later)
			gap = at
		}
	}
	p.put(gap, 0)
	p.count, p.stored = p.count-1, false
	return true
}
