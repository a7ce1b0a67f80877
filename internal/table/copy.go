package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// A copy-on-write table has no files of deletes. Its seal writes each file that has lost rows again,
// without them, and keeps the rows that record a delete in hidden files. Nothing compacts beside it.

// copying is the part of a seal that only a copy-on-write table has.
type copying struct {
	Packing
	old      []*oldFile
	hotBytes int64
	planned  bool
}

// oldFile is a sealed file as a seal found it.
type oldFile struct {
	segment *segment // For Install only.
	file    lake.File
	bornMs  int64
	// dead are the rows that no copy of it needs.
	dead record.RowSet
	// Once copied:
	shift       *shift
	forgottenMs int64 // The highest timestamp among the tombstones left out.
}

func (o *oldFile) kept() int { return o.file.Rows - o.dead.Len() }

func (s *Shard) freezeFiles() *copying {
	c := &copying{hotBytes: s.frozen.sizeBytes}
	for _, g := range s.files {
		o := &oldFile{segment: g, file: g.file, bornMs: g.bornMs, dead: g.deleted.Snapshot()}
		if g.file.Hidden {
			o.dead = g.dropped.Snapshot()
		}
		c.old = append(c.old, o)
	}
	return c
}

// Pack must come before Write, if the table is copy-on-write.
func (s *Seal) Pack(p Packing) { s.copying.Packing = p }

// ForgottenMs is the Memo's, once the seal is written.
func (s *Seal) ForgottenMs() int64 {
	latest := s.Memo.ForgottenMs
	for _, f := range s.files {
		for _, o := range f.copies {
			latest = max(latest, o.forgottenMs)
		}
	}
	return latest
}

// Copied returns the files that a written seal has copied, and those that they became.
func (s *Seal) Copied() (from, to []lake.File) {
	for _, f := range s.files {
		for _, o := range f.copies {
			from = append(from, o.file)
		}
		if len(f.copies) > 0 {
			to = appendWritten(to, f.data)
		}
	}
	return from, to
}

// writeCopies is Write for a copy-on-write table, once the hot rows are arranged.
func (s *Seal) writeCopies(ctx context.Context, t lake.Table, change lake.Change) (lake.Change, error) {
	if c := s.copying; !c.planned {
		p := newPacker(c.Packing, c.old, s.rows, c.hotBytes)
		p.all = widened(t.State().Schema, s.schema)
		s.files, c.planned = p.plan(s.files, c.old), true
	}
	err := inParallel(ctx, len(s.files), func(ctx context.Context, i int) error { return s.writeCopy(ctx, t, &s.files[i], change.Key) })
	for _, f := range s.files {
		change.Add = appendWritten(change.Add, f.data)
		for _, o := range f.copies {
			change.Remove = append(change.Remove, o.file)
		}
	}
	return change, err
}

func (s *Seal) writeCopy(ctx context.Context, t lake.Table, f *sealedFile, key []string) error {
	if f.data.Location != "" {
		return nil
	}
	f.first = 0
	for _, o := range f.copies {
		left, err := o.sift(ctx, t, s.schema, s.copying.Horizon)
		if err != nil {
			return err
		}
		o.shift = newShift(left, o.file.Rows, f.first)
		f.first += o.shift.staying
	}
	if f.first+len(f.rows) == 0 {
		return nil
	}
	file := lake.Copy{Schema: s.schema, Key: key, Partition: f.partition, Hidden: f.hidden}
	if len(f.copies) > 0 && !f.hidden {
		file.Succeeds = f.copies[0].file
	}
	data, err := t.Copier().WriteCopy(ctx, file, func(add func([]arrow.Array) error) error {
		fields := s.schema.Fields()
		if !f.hidden {
			fields = append(fields, t.Copier().Carried()...)
		}
		for _, o := range f.copies {
			if err := o.copyRows(ctx, t, fields, add); err != nil {
				return err
			}
		}
		return s.fill(f.rows, add)
	})
	if err == nil {
		f.data = data
	}
	return err
}

// sift returns the rows to leave out: the dead, and the tombstones that may be forgotten.
func (o *oldFile) sift(ctx context.Context, t lake.Table, schema *arrow.Schema, h Horizon) (record.RowSet, error) {
	if !o.file.Hidden || h.Offsets == nil || o.kept() == 0 {
		return o.dead, nil
	}
	left := o.dead.Extend()
	err := readStamps(ctx, t, schema, o.file, func(row int, at stamp) {
		if !o.dead.Has(row) && h.covers(at) {
			left.Add(row)
			o.forgottenMs = max(o.forgottenMs, at.timestampMs)
		}
	})
	return left.Snapshot(), err
}

// copyRows hands over the rows that stay.
func (o *oldFile) copyRows(ctx context.Context, t lake.Table, fields []arrow.Field, add func([]arrow.Array) error) error {
	if o.shift.staying == 0 {
		return nil
	}
	out, first := newCollector(arrow.NewSchema(fields, nil), add), 0
	var run []int32
	err := t.Read(ctx, o.file, fields, func(columns []arrow.Array) error {
		size := columns[0].Len()
		if first+size > o.file.Rows {
			return errTooManyRows(o.file)
		}
		run = run[:0]
		for i := range size {
			if o.shift.stays(uint32(first + i)) {
				run = append(run, int32(i))
			}
		}
		first += size
		return out.take(newSourceBatch(columns), run)
	})
	if err != nil {
		return err
	}
	if first < o.file.Rows {
		return failure.Fatalf("the file %s holds fewer rows than its commit says; restore it", o.file.Name())
	}
	return out.flush()
}

// installCopy returns the segment of a file that a copy-on-write commit has added, or nil if none of its rows was left to write.
// The files that it copied forward to it, until the index has been corrected.
func (s *Shard) installCopy(f *sealedFile, file lake.File) (heir *segment) {
	if len(f.copies) == 1 && !f.hidden && f.first == f.copies[0].file.Rows { // No row has moved.
		heir = f.copies[0].segment
		heir.file, heir.rows = file, file.Rows
		return heir
	}
	if file.Location != "" {
		heir = s.newFile(file, fate{})
	}
	for row := 0; f.hidden && row < file.Rows; row++ {
		heir.deleted.Add(row)
	}
	for _, o := range f.copies {
		g := o.segment
		g.heir, g.shift = heir, o.shift
		if heir != nil {
			o.shift.carry(g.deleted.Snapshot(), &heir.deleted)
			o.shift.carry(g.dropped.Snapshot(), &heir.dropped)
			o.shift.carry(g.pinned.Snapshot(), &heir.pinned)
		}
		s.moves = append(s.moves, &Move{id: g.id, file: o.file, dead: o.dead, key: keyFields(s.schema, s.memo.Key)})
		s.memo.ForgottenMs = max(s.memo.ForgottenMs, o.forgottenMs)
	}
	return heir
}

// dropCopied takes the files that installCopy has replaced out of the table.
func (s *Shard) dropCopied() {
	s.files = slices.DeleteFunc(s.files, func(g *segment) bool { return g.shift != nil })
	s.relocateHandovers()
}
