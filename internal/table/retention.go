package table

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Lapse is the rows of one file that have outlived a table's retention.
type Lapse struct {
	loss
	schema   *arrow.Schema
	file     lake.File
	deleted  record.RowSet
	beforeMs int64
}

// Lapses returns a Lapse for each of the files that may hold rows stamped before a time, unless
// the table has a key. Until Lapse has had them, nothing else may delete its rows, and no compaction settle.
func (s *Shard) Lapses(files lake.Files, before time.Time) (lapses []*Lapse) {
	if !s.Appends() {
		return nil
	}
	stamps, _ := s.schema.FieldsByName(cdc.TimestampColumn)
	beforeMs := before.UnixMilli()
	mayHold := files.Matcher([]lake.Condition{{Test: lake.Less, Field: stamps[0], Value: beforeMs * 1000}})
	// A history knows each of its events, so as to tell repeats.
	for n := range s.index.size {
		if e := s.index.entry(n); e.state != absent && e.timestampMs < beforeMs {
			s.index.forget(n)
		}
	}
	for _, g := range s.files {
		if g.deleted.Len() < g.rows && mayHold(g.file) {
			lapses = append(lapses, &Lapse{loss: loss{segment: g}, schema: s.schema, file: g.file, deleted: g.deleted.Snapshot(), beforeMs: beforeMs})
		}
	}
	return lapses
}

// Find reads which rows those are, and counts them. A record without a timestamp has no age.
func (l *Lapse) Find(ctx context.Context, t lake.Table) (int, error) {
	err := readStamps(ctx, t, l.schema, l.file, func(row int, at stamp) {
		if 0 < at.timestampMs && at.timestampMs < l.beforeMs && !l.deleted.Has(row) {
			l.add(row, at.offset)
		}
	})
	return l.rows.Len(), err
}

// Lapse deletes the rows that were found. The next seal commits that.
func (s *Shard) Lapse(l *Lapse) {
	s.lose(&l.loss)
	s.memo.LapsedMs = max(s.memo.LapsedMs, l.beforeMs)
}
