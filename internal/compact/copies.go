package compact

import (
	"context"
	"slices"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// repack stands in for compact in a copy-on-write table, whose commits merge files themselves.
func (r *round) repack(ctx context.Context) error {
	if r.effort == Forced {
		from, to, err := r.owner.Repack(ctx)
		if err != nil {
			return err
		}
		if len(from) > 0 {
			r.did(mergeWork(from, to))
		}
	}
	var moves []*table.Move
	var t lake.Table
	if err := r.owner.Do(ctx, func(h Held) { t, moves = h.Table, h.Shard.Moves() }); err != nil || len(moves) == 0 {
		return err
	}
	for i, m := range moves {
		if err := m.MovedKeys(ctx, t, r.repoint(ctx)); err != nil {
			moves = moves[:i]
			_ = r.owner.Do(ctx, func(h Held) { h.Shard.SettleMoves(moves) }) // Or the next round reads them again.
			return err
		}
	}
	return r.owner.Do(ctx, func(h Held) { h.Shard.SettleMoves(moves) })
}

// stillRead reports whether the keys of any of some replaced files may have yet to be read.
func stillRead(shard *table.Shard, locations []string) bool {
	return shard.Unsettled() != nil || slices.ContainsFunc(shard.Moves(), func(m *table.Move) bool { return slices.Contains(locations, m.Location()) })
}
