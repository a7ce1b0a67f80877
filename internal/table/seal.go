package table

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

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
	fate    fate // Of the hot rows. Those that are dropped are not written.
	updates []fileUpdate
	copying *copying // In place of updates, if the table is copy-on-write.
	lost    error    // The index's, if it could not be read back. Then the rows may be wrong.

	// Once arranged:
	sources []sourceBatch
	starts  []uint32 // The number of each batch's first row.
	files   []sealedFile
	// Once written, as in a landing:
	places []location
}

// sealedFile is the part of a seal that goes to one partition.
type sealedFile struct {
	partition lake.Partition
	rows      []uint32 // The hot row at each position.
	deleted   record.RowSet
	// In a copy-on-write table, the rows that stay of its copies come before the hot ones.
	copies []*oldFile
	hidden bool
	// Once written:
	data, deletes lake.File
	first         int // The position of the first hot row.
}

// fileUpdate is a sealed file that has lost rows since the last commit.
type fileUpdate struct {
	segment *segment // For Install only.
	file    lake.File
	fate    fate
	// rewrites is true if readers must learn of it.
	rewrites bool
	deletes  lake.File
}

// leaves reports whether nothing is left of the file.
func (u *fileUpdate) leaves() bool { return u.fate.dropped.Len() == u.file.Rows }

// Freeze starts a new hot segment, and returns the old one with the deletes
// since the last commit. Install must follow before the next Freeze or Swap.
func (s *Shard) Freeze() *Seal {
	s.repoint(math.MaxInt)
	g := s.hot
	s.frozen, s.hot = g, s.newSegment()
	seal := &Seal{Memo: s.Memo(), schema: s.schema, batches: g.batches, rows: g.rows, fate: g.fate(), lost: s.index.share.lost}
	if s.copies {
		seal.copying = s.freezeFiles()
		return seal
	}
	for _, g := range s.files {
		if rewrites := g.deleted.Len() > g.committed.deleted.Len(); rewrites || g.dropped.Len() > g.committed.dropped.Len() {
			seal.updates = append(seal.updates, fileUpdate{segment: g, file: g.file, fate: g.fate(), rewrites: rewrites})
		}
	}
	return seal
}

// Write writes the seal's files, and returns the change that adds them, less
// its ledger. After an error, another call writes what is still missing.
func (s *Seal) Write(ctx context.Context, t lake.Table) (lake.Change, error) {
	change, err := s.write(ctx, t)
	if err == nil {
		s.notePlaces()
	}
	return change, err
}

func (s *Seal) write(ctx context.Context, t lake.Table) (lake.Change, error) {
	change := lake.Change{Schema: s.schema, Key: KeyColumns(s.schema, s.Memo.Key)}
	if s.lost != nil {
		return change, s.lost
	}
	if s.files == nil && s.rows > s.fate.dropped.Len() {
		if err := s.arrange(t); err != nil {
			return change, err
		}
	}
	if s.copying != nil {
		return s.writeCopies(ctx, t, change)
	}
	err := inParallel(ctx, len(s.files)+len(s.updates), func(ctx context.Context, i int) error {
		if i < len(s.files) {
			return s.writeFile(ctx, t, &s.files[i])
		}
		if u := &s.updates[i-len(s.files)]; u.rewrites && !u.leaves() {
			return writeDeletes(ctx, t, u.file, u.fate.deleted, &u.deletes)
		}
		return nil
	})
	for _, f := range s.files {
		change.Add, change.Deletes = appendWritten(change.Add, f.data), appendWritten(change.Deletes, f.deletes)
	}
	for _, u := range s.updates {
		if change.Deletes = appendWritten(change.Deletes, u.deletes); u.leaves() {
			change.Remove = append(change.Remove, u.file)
		}
	}
	return change, err
}

// filesAtOnce is how many files one commit writes at a time, so that an object store's latency is not paid for each in turn.
const filesAtOnce = 4

func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func appendWritten(files []lake.File, f lake.File) []lake.File {
	if f.Location == "" {
		return files
	}
	return append(files, f)
}

// writeDeletes fills written, unless an earlier attempt has, or there is nothing to write.
func writeDeletes(ctx context.Context, t lake.Table, of lake.File, rows record.RowSet, written *lake.File) error {
	if written.Location != "" || rows.Len() == 0 {
		return nil
	}
	file, err := t.WriteDeletes(ctx, of, rows)
	if err == nil {
		*written = file
	}
	return err
}

// arrange gives each row that is not dropped its file and position.
func (s *Seal) arrange(t lake.Table) error {
	plan, err := t.Arrange(s.schema)
	if err != nil {
		return err
	}
	var numbers []uint32
	var keys sortKeys
	byNumber, row := make([][]uint32, 1), 0
	if s.sources, s.starts = nil, nil; plan.Partitioner == nil {
		byNumber[0] = make([]uint32, 0, s.rows-s.fate.dropped.Len())
	}
	for _, b := range s.batches {
		s.sources, s.starts = append(s.sources, newSourceBatch(b.Columns())), append(s.starts, uint32(row))
		if len(plan.SortBy) > 0 {
			keys.add(b.Columns(), plan.SortBy)
		}
		if plan.Partitioner != nil {
			if numbers, err = plan.Partitioner.Assign(b.Columns(), numbers[:0]); err != nil {
				return err
			}
		}
		for i := range int(b.NumRows()) {
			// A row that records a delete has no true values to go by, so it stays in the null partition.
			var n uint32
			if plan.Partitioner != nil && !s.fate.deleted.Has(row) {
				n = numbers[i]
			}
			for int(n) >= len(byNumber) {
				byNumber = append(byNumber, nil)
			}
			if !s.fate.dropped.Has(row) {
				byNumber[n] = append(byNumber[n], uint32(row))
			}
			row++
		}
	}
	for n, rows := range byNumber {
		if len(rows) == 0 {
			continue
		}
		f := sealedFile{rows: rows}
		if plan.Partitioner != nil {
			f.partition = plan.Partitioner.Partition(uint32(n))
		}
		if len(plan.SortBy) > 0 {
			slices.SortFunc(rows, func(a, b uint32) int {
				return cmp.Or(bytes.Compare(keys.of(int(a)), keys.of(int(b))), cmp.Compare(a, b))
			})
		}
		var deleted record.RowSetBuilder
		for position, row := range rows {
			if s.fate.deleted.Has(int(row)) {
				deleted.Add(position)
			}
		}
		f.deleted = deleted.Snapshot()
		s.files = append(s.files, f)
	}
	return nil
}

func (s *Seal) writeFile(ctx context.Context, t lake.Table, f *sealedFile) error {
	if f.data.Location == "" {
		data, err := t.WriteData(ctx, s.schema, f.partition, func(add func([]arrow.Array) error) error { return s.fill(f.rows, add) })
		if err != nil {
			return err
		}
		f.data = data
	}
	return writeDeletes(ctx, t, f.data, f.deleted, &f.deletes)
}

// fill hands over some hot rows, in the given order.
func (s *Seal) fill(rows []uint32, add func([]arrow.Array) error) error {
	out := newCollector(s.schema, add)
	var run []int32
	for len(rows) > 0 {
		at, found := slices.BinarySearch(s.starts, rows[0])
		if !found {
			at--
		}
		from, first := s.sources[at], s.starts[at]
		size := uint32(from.columns[0].Len())
		for run = run[:0]; len(rows) > 0 && rows[0]-first < size; rows = rows[1:] {
			run = append(run, int32(rows[0]-first))
		}
		if err := out.take(from, run); err != nil {
			return err
		}
	}
	return out.flush()
}

// Install replaces the frozen rows by their files, once the seal is committed and has left the table at state.
func (s *Shard) Install(seal *Seal, state *lake.State) {
	frozen, stored := s.frozen, filesOf(state)
	s.frozen, s.view = nil, nil
	delete(s.segments, frozen.id)
	for _, u := range seal.updates {
		if u.segment.committed = u.fate; u.leaves() {
			delete(s.segments, u.segment.id)
		}
	}
	s.files = slices.DeleteFunc(s.files, func(g *segment) bool { return s.segments[g.id] == nil })

	l := &landing{id: frozen.id, entries: frozen.entries, places: seal.places, files: slices.Repeat([]uint32{nowhere.segment}, 1+len(seal.files))}
	for n, f := range seal.files {
		var g *segment
		if !s.copies {
			g = s.newFile(stored[f.data.Location], fate{deleted: f.deleted})
		} else if g = s.installCopy(&f, stored[f.data.Location]); g == nil {
			continue
		}
		g.bornMs, g.sinceMs, l.files[1+n] = state.CommittedAt.UnixMilli(), state.CommittedAt.UnixMilli(), g.id
	}
	for row := range frozen.pinned.Snapshot().All() {
		if at := l.place(row); at != nowhere {
			s.segments[at.segment].pinned.Add(int(at.row))
		}
	}
	for row := range frozen.dropped.Snapshot().Without(seal.fate.dropped) { // Replaced while the commit ran.
		if at := l.place(row); at != nowhere {
			s.segments[at.segment].drop(int(at.row))
		}
	}
	if frozen.pinned.Len() > 0 {
		for lsn, at := range s.handovers {
			if at.segment == frozen.id {
				s.handovers[lsn] = l.place(int(at.row))
			}
		}
	}
	s.landing = l
	s.repoint(repointRows)
	if s.copies {
		s.dropCopied()
	}
}

// filesOf returns a table's data files by location.
func filesOf(state *lake.State) map[string]lake.File {
	files := make(map[string]lake.File, len(state.Data))
	for _, f := range state.Data {
		files[f.Location] = f
	}
	return files
}
