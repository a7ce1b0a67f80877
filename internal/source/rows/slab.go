package rows

import "slices"

const slabBytes = 32 << 10

// Slab copies many small values with one allocation. Its zero value is ready.
type Slab struct{ used []byte }

// Keep returns a copy of v that nothing will change.
func (s *Slab) Keep(v []byte) []byte {
	if len(v) > cap(s.used)-len(s.used) {
		s.used = make([]byte, 0, max(len(v), min(2*cap(s.used), slabBytes)))
	}
	start := len(s.used)
	s.used = append(s.used, v...)
	return slices.Clip(s.used[start:])
}
