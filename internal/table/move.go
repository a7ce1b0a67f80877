package table

import (
	"context"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// shift says where a file's rows are in a copy that keeps their order. One commit
// may copy a whole table, so it takes a bit and a half for a row, and not a position.
type shift struct {
	words   []uint64 // The rows that stay.
	starts  []uint32 // The position of each word's first.
	staying int
}

// newShift is for a file whose rows, but for those left out, are copied to the positions from first on.
func newShift(left record.RowSet, rows, first int) *shift {
	s := &shift{words: slices.Repeat([]uint64{^uint64(0)}, (rows+63)/64), staying: rows - left.Len()}
	for row := range left.All() {
		s.words[row/64] &^= 1 << (row % 64)
	}
	s.starts = make([]uint32, len(s.words))
	for i, word := range s.words {
		s.starts[i] = uint32(first)
		first += bits.OnesCount64(word)
	}
	return s
}

func (s *shift) stays(row uint32) bool { return s.words[row/64]>>(row%64)&1 != 0 }

// to returns the position of a row that stays.
func (s *shift) to(row uint32) uint32 {
	return s.starts[row/64] + uint32(bits.OnesCount64(s.words[row/64]&(1<<(row%64)-1)))
}

// carry adds the new positions of rows to out.
func (s *shift) carry(rows record.RowSet, out *record.RowSetBuilder) {
	for row := range rows.All() {
		if s.stays(uint32(row)) {
			out.Add(int(s.to(uint32(row))))
		}
	}
}

// Move is a file that a copy-on-write commit has replaced, and that the index may still name.
type Move struct {
	id   uint32
	file lake.File
	dead record.RowSet
	key  []arrow.Field
}

// Moves returns those that are not settled, oldest first.
func (s *Shard) Moves() []*Move { return slices.Clone(s.moves) }

// Location is that of the old file, which MovedKeys reads.
func (m *Move) Location() string { return m.file.Location }

// MovedKeys is like a Compaction's.
func (m *Move) MovedKeys(ctx context.Context, t lake.Table, visit func(Keys) error) error {
	if len(m.key) == 0 || m.dead.Len() == m.file.Rows {
		return nil
	}
	keys, err := readKeys(ctx, t, m.file, m.key, m.dead, nil, visit)
	if err != nil {
		return err
	}
	return visit(keys)
}

// SettleMoves lets go of old files, once Repoint has had all their MovedKeys.
func (s *Shard) SettleMoves(moves []*Move) {
	for _, m := range moves {
		delete(s.segments, m.id)
	}
	s.moves = slices.DeleteFunc(s.moves, func(m *Move) bool { return s.segments[m.id] == nil })
}

// readKeys appends the keys of a file's rows to keys, and hands them to visit whenever there are enough. It returns the rest.
func readKeys(ctx context.Context, t lake.Table, file lake.File, fields []arrow.Field, but record.RowSet, keys Keys, visit func(Keys) error) (Keys, error) {
	row := 0
	err := t.Read(ctx, file, fields, func(columns []arrow.Array) (err error) {
		for _, key := range hashKeys(columns) {
			if row++; !but.Has(row - 1) {
				keys = append(keys, key)
			}
		}
		if len(keys) >= collectRows {
			err, keys = visit(keys), keys[:0]
		}
		return err
	})
	return keys, err
}
