// Package table holds one shard of a table in memory: its hot rows, the
// deletes on its sealed files, and the index from each key to its row.
//
// Each key has at most one live row, and a batch replaces rows in one step, so
// a View never shows both versions of a row, or neither. Nothing here is a
// source of truth: a crash loses only what the source will deliver again.
package table

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Memo is what a shard must remember beyond its rows. It is stored in the ledger.
type Memo struct {
	// Kind and Key are fixed by the table's first row. Key holds the source's names.
	Kind cdc.Kind `json:"kind,omitempty"`
	Key  []string `json:"key,omitempty"`
	// KeyForm is the first row's cdc.Batch.KeyForm, if the table keeps each key's latest row in one of several shards.
	KeyForm uint64 `json:"key_form,omitempty,string"`
	// History is true if the table keeps every change.
	History bool `json:"history,omitempty"`
	// LiveRows and OffsetSum, which wraps, let a table be checked against a ledger.
	LiveRows  int64 `json:"live_rows"`
	OffsetSum int64 `json:"offset_sum,string"`
	// Truncate is the latest, which also deletes older changes that have yet to arrive.
	Truncate *cdc.Order `json:"truncate,omitempty"`
	// Deleting has, for each partition whose last message was a delete, its key. The tombstone comes next.
	Deleting map[int32]keyHash `json:"deleting,omitempty"`
	// Shape is that of the Settings. Rows stamped up to ShapedMs may have been made under another.
	Shape    string `json:"shape,omitempty"`
	ShapedMs int64  `json:"shaped_ms,omitempty"`
	// Runs has, for a history without a key, the first change at each partition's present position.
	Runs map[int32]*cdc.Order `json:"runs,omitempty"`
	// LatestMs is the highest record timestamp so far. Restarts has what it was each time the topic's log was replaced.
	LatestMs int64   `json:"latest_ms,omitempty"`
	Restarts []int64 `json:"restarts,omitempty"`
	// Deletes stamped up to ForgottenMs may have left no tombstone. Rows stamped before LapsedMs may have outlived the retention.
	ForgottenMs int64 `json:"forgotten_ms,omitempty"`
	LapsedMs    int64 `json:"lapsed_ms,omitempty"`
}

// Shard is for one goroutine at a time, but for Find.
type Shard struct {
	of          lake.Shard
	memo        Memo
	schema      *arrow.Schema
	lastFieldID int

	// segments has all that the key index may name, by id, and files those of them that are in the table.
	segments map[uint32]*segment
	lastID   uint32
	files    []*segment
	hot      *segment
	frozen   *segment // Hot rows that are being committed, or nil.
	landing  *landing // Nil once the index has caught up with the last commit.

	index   index
	turn    turn
	orderer *cdc.Orderer
	history bool
	// handovers has the delete row of each key change, by LSN.
	handovers map[int64]location
	unsettled *Compaction
	// copies is true if the table is copy-on-write, and so has moves in place of compactions.
	copies bool
	moves  []*Move
	view   *View // Nil when out of date.
}

// Memo returns what the shard remembers now.
func (s *Shard) Memo() Memo {
	memo := s.memo
	memo.Deleting, memo.Runs = maps.Clone(memo.Deleting), maps.Clone(memo.Runs)
	return memo
}

// Kind returns what the table's stream carries, once that is known.
func (s *Shard) Kind() cdc.Kind { return s.memo.Kind }

// Appends reports whether the table is known to have no key.
func (s *Shard) Appends() bool { return s.memo.Kind != cdc.Unknown && len(s.memo.Key) == 0 }

// Upserts reports whether the table keeps each key's latest row, and so has tombstones.
func (s *Shard) Upserts() bool { return len(s.memo.Key) > 0 && !s.history }

// Schema returns the schema of the next view.
func (s *Shard) Schema() *arrow.Schema { return s.schema }

// LastFieldID returns the highest id that the shard has given a column, or knows of.
func (s *Shard) LastFieldID() int { return s.lastFieldID }

// HotRows counts the live rows that are not committed.
func (s *Shard) HotRows() int64 {
	rows := s.hot.rows - s.hot.deleted.Len()
	if s.frozen != nil {
		rows += s.frozen.rows - s.frozen.deleted.Len()
	}
	return int64(rows)
}

// Hot returns the size of what the next commit would take.
func (s *Shard) Hot() (rows int, sizeBytes int64) { return s.hot.rows, s.hot.sizeBytes }

// HeldBytes returns the size of all rows in memory.
func (s *Shard) HeldBytes() int64 {
	if s.frozen == nil {
		return s.hot.sizeBytes
	}
	return s.hot.sizeBytes + s.frozen.sizeBytes
}

// View returns the shard as it is now. It is built on demand, so that batches that no query sees cost nothing.
func (s *Shard) View(files lake.Files) *View {
	if s.view != nil {
		return s.view
	}
	s.view = &View{Schema: s.schema, Key: keyFields(s.schema, s.memo.Key), Lake: files}
	for _, g := range s.files {
		if g.deleted.Len() < g.rows {
			s.view.Files = append(s.view.Files, FileView{File: g.file, Deleted: g.deleted.Snapshot()})
		}
	}
	for _, g := range s.hotSegments() {
		s.view.Hot = append(s.view.Hot, HotView{Batches: slices.Clone(g.batches), Deleted: g.deleted.Snapshot()})
	}
	return s.view
}

// hotSegments returns those that have live rows.
func (s *Shard) hotSegments() []*segment {
	return slices.DeleteFunc([]*segment{s.frozen, s.hot}, func(g *segment) bool { return g == nil || g.deleted.Len() == g.rows })
}

// order reads the order of an index entry.
func (s *Shard) order(n uint32, out *cdc.Order) {
	s.index.order(n, out)
	out.Log = s.orderer.Log(out.TimestampMs)
}

func (s *Shard) newSegment() *segment {
	s.lastID++
	for s.lastID == nowhere.segment || s.segments[s.lastID] != nil { // Ids wrap around.
		s.lastID++
	}
	g := &segment{id: s.lastID}
	s.segments[g.id] = g
	return g
}

// newFile adds the segment of a committed file.
func (s *Shard) newFile(file lake.File, committed fate) *segment {
	g := s.newSegment()
	g.file, g.rows, g.committed = file, file.Rows, committed
	g.deleted, g.dropped = committed.deleted.Extend(), committed.dropped.Extend()
	s.files = append(s.files, g)
	return g
}

// locate returns where a row is now, which is nowhere if a compaction has left it out.
func (s *Shard) locate(at location) location {
	if s.landing != nil && at.segment == s.landing.id {
		at = s.landing.place(int(at.row))
	}
	g := s.segments[at.segment]
	for ; g != nil && g.shift != nil; g = g.heir {
		if !g.shift.stays(at.row) {
			return nowhere
		}
		at = location{g.heir.id, g.shift.to(at.row)}
	}
	switch {
	case g == nil || g.to == nil:
		return at
	case g.to[at.row] == gone:
		return nowhere
	default:
		return location{g.heir.id, g.to[at.row]}
	}
}

// discard drops a row, wherever it is now.
func (s *Shard) discard(at location) {
	g := s.segments[at.segment]
	if g != nil && g.to == nil && g.shift == nil {
		g.drop(int(at.row))
	} else if at = s.locate(at); at != nowhere {
		s.segments[at.segment].drop(int(at.row))
	}
}

// Keyed returns a copy of a committed view that knows its key, by the source's names.
func (v View) Keyed(key []string) *View {
	v.Key = keyFields(v.Schema, key)
	return &v
}

// keyFields returns the table's key columns.
func keyFields(schema *arrow.Schema, key []string) []arrow.Field {
	var fields []arrow.Field
	for _, name := range key {
		for _, f := range schema.Fields() {
			if !cdc.IsMetaField(f) && record.SourceName(f) == name {
				fields = append(fields, f)
			}
		}
	}
	return fields
}

// KeyColumns returns the names that a table's key has among its columns.
func KeyColumns(schema *arrow.Schema, key []string) []string {
	names := []string{}
	for _, f := range keyFields(schema, key) {
		names = append(names, f.Name)
	}
	return names
}
