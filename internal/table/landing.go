package table

// After a commit the index is corrected for repointRows at once, and then with each batch for repointFactor
// times its rows. A million at once would stop batches and queries for tens of milliseconds.
const (
	repointRows   = 16 << 10
	repointFactor = 8
)

// landing is a committed seal whose rows the index may still know by their hot numbers.
type landing struct {
	id      uint32   // Of the hot segment.
	entries []uint32 // Each hot row's place in the index.
	// places has each hot row's position, and in place of a segment's id its number in files.
	places []location
	files  []uint32 // The segments' ids. The first is nowhere's.
	next   int      // The rows before it are corrected.
}

// notePlaces inverts the files' rows, which is work that the shard's goroutine is spared.
func (s *Seal) notePlaces() {
	s.places = make([]location, s.rows)
	for n, f := range s.files {
		for i, row := range f.rows {
			s.places[row] = location{uint32(n + 1), uint32(f.first + i)}
		}
	}
}

func (l *landing) place(row int) location {
	at := l.places[row]
	if at.segment = l.files[at.segment]; at.segment == nowhere.segment {
		return nowhere
	}
	return at
}

// repoint corrects the index for up to so many rows. It goes in order of arrival, which for new keys is that of the index's pages.
func (s *Shard) repoint(rows int) {
	l := s.landing
	if l == nil {
		return
	}
	for end := l.next + min(rows, len(l.entries)-l.next); l.next < end; l.next++ {
		s.index.warm(l.entries, l.next)
		at := l.place(l.next)
		if at == nowhere {
			continue
		}
		// A replaced row, a pinned one or one of a history has lost its place in the index.
		if e := s.index.entry(l.entries[l.next]); e.segment == l.id && e.row == uint32(l.next) {
			e.segment, e.row = at.segment, at.row
		}
	}
	if l.next == len(l.entries) {
		s.landing = nil
	}
}
