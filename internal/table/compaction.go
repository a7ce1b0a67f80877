package table

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// FileState is a sealed file as the last commit left it.
type FileState struct {
	// ID names the file for as long as the shard is loaded. A later file has a higher one.
	ID        uint32
	Partition string
	SizeBytes int64
	// Of its Rows, nothing needs the Dead, and the Tombstones only record deletes.
	Rows, Dead, Tombstones int
	// It was committed at BornMs, and none of its tombstones before SinceMs.
	// If that was before the shard was loaded, BornMs is its latest record's time where the index has read it, and the rest is zero.
	BornMs, SinceMs int64
}

// Horizon is how far tombstones may be forgotten: below each partition's offset, as committed by a time. The zero value forgets none.
type Horizon struct {
	Offsets []int64
	Time    time.Time
}

func (h Horizon) covers(at stamp) bool {
	return uint(at.partition) < uint(len(h.Offsets)) && at.offset < h.Offsets[at.partition]
}

// Files describes the sealed files, oldest first.
func (s *Shard) Files() []FileState {
	files := make([]FileState, len(s.files))
	for i, g := range s.files {
		dead := g.committed.dropped.Len()
		files[i] = FileState{
			ID: g.id, Partition: g.file.Partition.Key, SizeBytes: g.file.SizeBytes,
			Rows: g.rows, Dead: dead, Tombstones: g.committed.deleted.Len() - dead, BornMs: g.bornMs, SinceMs: g.sinceMs,
		}
	}
	return files
}

// Compaction turns groups of files into one file each, while the shard goes on taking batches and committing them.
//
// Write copies the rows that were needed when it began. Swap and Change then
// carry over the deletes that have been committed since, so the commit changes
// no row and cannot conflict with ingest. After InstallCompaction the old files
// forward to the new, until MovedKeys and Repoint have corrected the index.
type Compaction struct {
	// Began is earlier than any of its files.
	Began time.Time

	schema  *arrow.Schema
	key     []string
	horizon Horizon
	merges  []*merge
}

// merge is one group of files, and the file that they become.
type merge struct {
	inputs []mergeInput
	// data is not written if no row is left.
	data, deletes lake.File
	committed     fate
	forgottenMs   int64 // The highest timestamp among the tombstones left out.
}

type mergeInput struct {
	segment *segment // For the shard's goroutine only.
	file    lake.File
	// begun and swapped are what was committed when the compaction began, and at Swap.
	begun, swapped fate
	left           bool // It was no longer in the table at Swap.
	// to has each row's position in the new file, or gone.
	to []uint32
}

const gone = ^uint32(0)

// Compact begins to merge each group of files, of the table at state.
func (s *Shard) Compact(groups [][]uint32, state *lake.State, horizon Horizon) *Compaction {
	c := &Compaction{Began: time.Now(), schema: state.Schema, key: s.memo.Key, horizon: horizon}
	for _, ids := range groups {
		m := new(merge)
		for _, id := range ids {
			if g := s.segments[id]; g != nil && g.to == nil {
				m.inputs = append(m.inputs, mergeInput{segment: g, file: g.file, begun: g.committed})
			}
		}
		if len(m.inputs) > 0 {
			c.merges = append(c.merges, m)
		}
	}
	return c
}

// Write writes the new data files.
func (c *Compaction) Write(ctx context.Context, t lake.Table) error {
	plan, err := t.Arrange(c.schema)
	if err != nil {
		return err
	}
	// Large merges take turns, since each holds a row group. Small ones mostly wait for the store.
	var small []*merge
	for _, m := range c.merges {
		if m.sizeBytes() < 1<<20 {
			small = append(small, m)
		} else if err := m.write(ctx, t, c, plan.SortBy); err != nil {
			return err
		}
	}
	return inParallel(ctx, len(small), func(ctx context.Context, i int) error { return small[i].write(ctx, t, c, plan.SortBy) })
}

func (m *merge) sizeBytes() (sum int64) {
	for _, in := range m.inputs {
		sum += in.file.SizeBytes
	}
	return sum
}

// Read returns the files that a compaction replaces.
func (c *Compaction) Read() (files []lake.File) {
	for _, m := range c.merges {
		for _, in := range m.inputs {
			files = append(files, in.file)
		}
	}
	return files
}

// Written returns the data files that Write has made so far.
func (c *Compaction) Written() (files []lake.File) {
	for _, m := range c.merges {
		files = appendWritten(files, m.data)
	}
	return files
}

// Swap fixes what a written compaction will commit, and amends the committed memo
// for it. No other commit may be under way from here to InstallCompaction.
// It reports false if another compaction, which its caller had given up on, has landed since this one began.
func (s *Shard) Swap(c *Compaction, memo *Memo) bool {
	if s.unsettled != nil || slices.ContainsFunc(c.merges, (*merge).overtaken) {
		return false
	}
	for _, m := range c.merges {
		memo.ForgottenMs = max(memo.ForgottenMs, m.forgottenMs)
		for i := range m.inputs {
			in := &m.inputs[i]
			in.swapped, in.left = in.segment.committed, s.segments[in.segment.id] == nil
		}
	}
	return true
}

func (m *merge) overtaken() bool {
	return slices.ContainsFunc(m.inputs, func(in mergeInput) bool { return in.segment.to != nil })
}

// Change writes the deletes of the new files, and returns the change that swaps
// them in, less its ledger. After an error, another call writes what is still missing.
func (c *Compaction) Change(ctx context.Context, t lake.Table) (lake.Change, error) {
	schema := t.State().Schema
	change := lake.Change{Schema: schema, Key: KeyColumns(schema, c.key), Rearranges: true}
	err := inParallel(ctx, len(c.merges), func(ctx context.Context, i int) error {
		m := c.merges[i]
		var deleted, dropped record.RowSetBuilder
		for _, in := range m.inputs {
			carry(in.swapped.deleted.All(), in.to, &deleted)
			carry(in.swapped.dropped.All(), in.to, &dropped)
		}
		m.committed = fate{deleted.Snapshot(), dropped.Snapshot()}
		return writeDeletes(ctx, t, m.data, m.committed.deleted, &m.deletes)
	})
	for _, m := range c.merges {
		change.Add, change.Deletes = appendWritten(change.Add, m.data), appendWritten(change.Deletes, m.deletes)
		for _, in := range m.inputs {
			if !in.left {
				change.Remove = append(change.Remove, in.file)
			}
		}
	}
	return change, err
}

// carry adds the new positions of rows to out.
func carry(rows iter.Seq[int], to []uint32, out *record.RowSetBuilder) {
	for row := range rows {
		if to[row] != gone {
			out.Add(int(to[row]))
		}
	}
}

// InstallCompaction replaces the old files by the new, once the change has left the table at state. It returns their ids.
func (s *Shard) InstallCompaction(c *Compaction, state *lake.State) (ids []uint32) {
	stored := filesOf(state)
	for _, m := range c.merges {
		var heir *segment
		if s.memo.ForgottenMs = max(s.memo.ForgottenMs, m.forgottenMs); m.data.Location != "" {
			heir = s.newFile(stored[m.data.Location], m.committed)
			oldest := slices.MinFunc(m.inputs, func(a, b mergeInput) int { return cmp.Compare(a.segment.sinceMs, b.segment.sinceMs) })
			heir.bornMs, heir.sinceMs = state.CommittedAt.UnixMilli(), max(oldest.segment.sinceMs, c.horizon.Time.UnixMilli()+1)
			ids = append(ids, heir.id)
		}
		for _, in := range m.inputs {
			g := in.segment
			if g.heir, g.to = heir, in.to; heir != nil {
				carry(g.deleted.Snapshot().Without(in.swapped.deleted), in.to, &heir.deleted)
				carry(g.dropped.Snapshot().Without(in.swapped.dropped), in.to, &heir.dropped)
				carry(g.pinned.Snapshot().All(), in.to, &heir.pinned)
			}
		}
	}
	s.files = slices.DeleteFunc(s.files, func(g *segment) bool { return g.to != nil })
	s.relocateHandovers()
	s.view, s.unsettled = nil, c
	return ids
}

func (s *Shard) relocateHandovers() {
	for lsn, at := range s.handovers {
		if s.handovers[lsn] = s.locate(at); s.handovers[lsn] == nowhere {
			delete(s.handovers, lsn)
		}
	}
}

// Unsettled returns the installed compaction whose old files the index may still name, or nil.
func (s *Shard) Unsettled() *Compaction { return s.unsettled }

// Keys stands for some keys.
type Keys []keyHash

// MovedKeys calls visit with the keys of the rows that a compaction has moved or forgotten. It reads
// them again, so that a compaction's memory does not grow with the size of a key's hash.
func (c *Compaction) MovedKeys(ctx context.Context, t lake.Table, visit func(Keys) error) error {
	fields := keyFields(c.schema, c.key)
	if len(fields) == 0 {
		return nil // Without a key, nothing looks up a row.
	}
	var keys Keys
	for _, m := range c.merges {
		for _, in := range m.inputs {
			if in.left || in.swapped.dropped.Len() == in.file.Rows {
				continue
			}
			var err error
			if keys, err = readKeys(ctx, t, in.file, fields, in.swapped.dropped, keys, visit); err != nil {
				return err
			}
		}
	}
	return visit(keys)
}

// Repoint makes the index name the present rows of some keys, and forget those that have none.
func (s *Shard) Repoint(keys Keys) {
	// A history has a key many times, and an entry must be forgotten once.
	var unused []uint32
	for _, n := range s.index.find(keys) {
		e := s.index.entry(n)
		if at := s.locate(location{e.segment, e.row}); e.state == absent || at == nowhere {
			unused = append(unused, n)
		} else {
			e.segment, e.row = at.segment, at.row
		}
	}
	slices.Sort(unused)
	for _, n := range slices.Compact(unused) {
		s.index.forget(n)
	}
}

// Settle lets go of a compaction's old files, once Repoint has had all its MovedKeys.
func (s *Shard) Settle() {
	for _, m := range s.unsettled.merges {
		for _, in := range m.inputs {
			delete(s.segments, in.segment.id)
		}
	}
	s.unsettled = nil
}
