package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Seal is what a shard has to commit. It shares nothing that the shard
// changes, so another goroutine can write it while the shard takes new batches.
type Seal struct {
	Memo Memo

	schema  *arrow.Schema
	batches []arrow.RecordBatch
	rows    int
	// deleted are the hot rows that no reader may see, and dropped those of them that are not written.
	deleted, dropped record.RowSet

	data    lake.File // Once written.
	deletes []fileDeletes
}

// fileDeletes is all the deleted rows of a file that has new ones.
type fileDeletes struct {
	segment uint32
	of      lake.File
	rows    record.RowSet
	written lake.File
}

// Freeze starts a new hot segment, and returns the old one with the deletes
// since the last commit. Install must follow before the next Freeze.
func (s *Shard) Freeze() *Seal {
	g := s.hot
	s.frozen, s.hot = g, s.newSegment()
	seal := &Seal{
		Memo: s.Memo(), schema: s.schema, batches: g.batches, rows: g.rows,
		deleted: g.deleted.Snapshot(), dropped: g.dropped.Snapshot(),
	}
	for _, g := range s.segments {
		if g != nil && g.sealed() && g.deleted.Len() > g.committedDeletes {
			seal.deletes = append(seal.deletes, fileDeletes{segment: g.id, of: g.file, rows: g.deleted.Snapshot()})
		}
	}
	return seal
}

// Write writes the seal's files, and returns the change that adds them, less
// its ledger. After an error, another call writes what is still missing.
func (s *Seal) Write(ctx context.Context, t lake.Table) (lake.Change, error) {
	if s.data.Location == "" && s.rows > s.dropped.Len() {
		var err error
		if s.data, err = t.WriteData(ctx, s.schema, lake.Partition{}, s.fill); err != nil {
			return lake.Change{}, err
		}
		if rows := s.deleteRows(); rows.Len() > 0 {
			s.deletes = append(s.deletes, fileDeletes{segment: ownSegment, of: s.data, rows: rows})
		}
	}
	change := lake.Change{Schema: s.schema, Key: KeyColumns(s.schema, s.Memo.Key)}
	if s.data.Location != "" {
		change.Add = []lake.File{s.data}
	}
	for i := range s.deletes {
		d := &s.deletes[i]
		if d.written.Location == "" {
			var err error
			if d.written, err = t.WriteDeletes(ctx, d.of, d.rows); err != nil {
				return lake.Change{}, err
			}
		}
		change.Deletes = append(change.Deletes, d.written)
	}
	return change, nil
}

// ownSegment marks the deletes of the seal's own data file.
const ownSegment = ^uint32(0)

// fill hands over the rows that are not dropped, in order.
func (s *Seal) fill(add func([]arrow.Array) error) error {
	var scratch []*record.Column
	for _, f := range s.schema.Fields() {
		scratch = append(scratch, record.NewColumn(f.Type))
	}
	var keep []int32
	first := 0
	for _, b := range s.batches {
		keep = keep[:0]
		for i := range int(b.NumRows()) {
			if !s.dropped.Has(first + i) {
				keep = append(keep, int32(i))
			}
		}
		first += int(b.NumRows())
		if len(keep) == 0 {
			continue
		}
		columns := b.Columns()
		if len(keep) < int(b.NumRows()) {
			columns = slices.Clone(columns)
			for i, c := range scratch {
				c.Truncate(0)
				c.AppendRows(columns[i], keep)
				columns[i] = c.Borrow()
			}
		}
		if err := add(columns); err != nil {
			return err
		}
	}
	return nil
}

// deleteRows returns the positions in the data file of the rows that record deletes.
func (s *Seal) deleteRows() record.RowSet {
	var positions record.RowSetBuilder
	gaps := 0
	for row := range s.deleted.All() {
		if s.dropped.Has(row) {
			gaps++
		} else {
			positions.Add(row - gaps)
		}
	}
	return positions.Snapshot()
}

// Install replaces the frozen rows by their file, once the seal is committed.
func (s *Shard) Install(seal *Seal) {
	frozen := s.frozen
	s.frozen, s.view, s.segments[frozen.id] = nil, nil, nil
	sealed := &segment{id: frozen.id, file: seal.data, rows: seal.data.Rows}
	for _, d := range seal.deletes {
		if d.segment == ownSegment {
			sealed.deleted, sealed.committedDeletes = d.rows.Extend(), d.rows.Len()
		} else {
			s.segments[d.segment].committedDeletes = d.rows.Len()
		}
	}
	if !sealed.sealed() {
		return
	}
	s.segments[frozen.id] = sealed
	moved := map[uint32]uint32{} // The pinned rows.
	position := uint32(0)
	for row, n := range frozen.entries {
		if seal.dropped.Has(row) {
			continue
		}
		pinned := frozen.pinned.Has(row)
		if pinned {
			moved[uint32(row)] = position
		}
		switch {
		case frozen.dropped.Has(row): // Replaced while the commit ran.
			sealed.deleted.Add(int(position))
		case !pinned && !s.history:
			s.index.entry(n).row = position
		default:
			// Such a row outlives its place in the index.
			if e := s.index.entry(n); e.segment == frozen.id && e.row == uint32(row) {
				e.row = position
			}
		}
		position++
	}
	for lsn, at := range s.handovers {
		if len(moved) == 0 {
			break
		}
		if at.segment == frozen.id {
			s.handovers[lsn] = location{at.segment, moved[at.row]}
		}
	}
}
