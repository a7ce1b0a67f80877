package table

import "github.com/tarnstream/tarn/internal/record"

// loss is live rows of one file that are to be deleted. They are found first, which takes long, and go later, all at once.
type loss struct {
	segment   *segment // For the shard's goroutine only.
	rows      record.RowSetBuilder
	offsetSum int64
}

func (l *loss) add(row int, offset int64) {
	l.rows.Add(row)
	l.offsetSum += offset
}

func (s *Shard) lose(l *loss) {
	for row := range l.rows.Snapshot().All() {
		s.discard(location{l.segment.id, uint32(row)})
	}
	s.memo.LiveRows -= int64(l.rows.Len())
	s.memo.OffsetSum -= l.offsetSum
	s.view = nil
}
