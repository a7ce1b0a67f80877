package sql

import "slices"

const (
	// maxListed is the most hashes that a cursor lists. Of a larger tie it holds a sketch.
	maxListed = 1024
	// maxRemembered is the most that a reader keeps.
	maxRemembered = 1 << 18
)

// tally is a multiset of the hashes of rows that tie.
type tally struct {
	count  int64
	hashes []uint64 // All of them, or none.
	sketch *sketch  // Set above maxListed.
}

func (t *tally) listed() bool { return int64(len(t.hashes)) == t.count }

func (t *tally) add(hash uint64) {
	if t.count == maxListed {
		t.sketch = t.sketched()
	}
	if t.sketch != nil {
		t.sketch.add(hash, 1)
	}
	if t.listed() && t.count < maxRemembered {
		t.hashes = append(t.hashes, hash)
	} else {
		t.hashes = nil
	}
	t.count++
}

func (t *tally) reset() { *t = tally{hashes: t.hashes[:0]} }

func (t *tally) sketched() *sketch {
	if t.sketch != nil {
		return t.sketch
	}
	s := new(sketch)
	for _, hash := range t.hashes {
		s.add(hash, 1)
	}
	return s
}

// stored returns a copy of what a cursor holds.
func (t *tally) stored() tally {
	if t.sketch == nil {
		return tally{count: t.count, hashes: slices.Clone(t.hashes)}
	}
	return tally{count: t.count, sketch: new(*t.sketch)}
}

// sieve tells the rows of a tie that were read before from those that were not, as the tie is read again.
type sieve struct {
	// The first so many rows were read before, except for those in unread. Their hashes add up to prefixSum.
	prefix    int64
	prefixSum uint64
	unread    map[uint64]int64
	// read counts the rows after those that were read before.
	read map[uint64]int64
	// present is the rows that have come so far.
	present tally
}

// sieveOf takes a tally that is listed. The rows may then come in any order.
func sieveOf(t *tally) *sieve {
	s := &sieve{read: make(map[uint64]int64, len(t.hashes))}
	for _, hash := range t.hashes {
		s.read[hash]++
	}
	return s
}

// passes reports whether the next row is one that was not read before.
func (s *sieve) passes(hash uint64) bool {
	s.present.add(hash)
	if s.prefix == 0 {
		return !take(s.read, hash)
	}
	s.prefix--
	s.prefixSum -= hash
	return take(s.unread, hash)
}

// misled reports whether the prefix has turned out to be other rows than expected.
func (s *sieve) misled() bool { return s.prefix == 0 && s.prefixSum != 0 }

func take(counts map[uint64]int64, hash uint64) bool {
	if counts[hash] == 0 {
		return false
	}
	counts[hash]--
	return true
}
