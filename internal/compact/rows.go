package compact

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// lapse deletes the rows that have outlived the retention. Each time costs a read of the oldest file, so it lets some gather.
func (r *round) lapse(ctx context.Context) error {
	retention, now := time.Duration(r.settings.Retention), time.Now()
	if retention == 0 || !r.thorough && now.Sub(r.lapsedAt) < min(retention/10, time.Hour) {
		return nil
	}
	var t lake.Table
	var lapses []*table.Lapse
	if err := r.owner.Do(ctx, func(h Held) { t, lapses = h.Table, h.Shard.Lapses(h.Table, now.Add(-retention)) }); err != nil {
		return err
	}
	for i, l := range lapses {
		rows, err := l.Find(ctx, t)
		if lapses[i] = nil; err == nil && rows > 0 {
			err = r.owner.Lapse(ctx, l)
		}
		if err != nil {
			return fmt.Errorf("retention: %w", err)
		}
		r.did(Work{RowsLapsed: int64(rows)})
	}
	r.lapsedAt = now
	if r.thorough && r.work.RowsLapsed > 0 {
		return r.owner.Commit(ctx)
	}
	return nil
}

// compact merges what is due. A forced round goes on with its own output, but not with files that are sealed meanwhile, so that it ends.
func (r *round) compact(ctx context.Context) error {
	if t, err := r.table(ctx); err != nil {
		return err
	} else if t.Copier() != nil {
		return r.repack(ctx)
	}
	if err := r.settle(ctx); err != nil || !r.settings.Compact.Enabled && r.effort != Forced {
		return err
	}
	var eligible map[uint32]bool
	for {
		var files []table.FileState
		var horizon table.Horizon
		var t lake.Table
		p := planner{effort: r.effort, fileBytes: int64(r.settings.Compact.FileSize), nowMs: time.Now().UnixMilli(), forgetMs: -1}
		err := r.owner.Do(ctx, func(h Held) {
			t, files = h.Table, h.Shard.Files()
			if old := h.CommittedBy(time.Now().Add(-time.Duration(r.settings.TombstoneTTL))); old.Offsets != nil && h.Shard.Upserts() {
				horizon, p.forgetMs = old, old.Time.UnixMilli()
			}
		})
		if err != nil {
			return err
		}
		first := eligible == nil
		if !first {
			files = slices.DeleteFunc(files, func(f table.FileState) bool { return !eligible[f.ID] })
		}
		groups := p.plan(files)
		if len(groups) > 0 {
			// Resolving the layout is too slow to do before there is work.
			layout, err := t.Arrange(t.State().Schema)
			if err != nil {
				return err
			}
			if p.sorted = len(layout.SortBy) > 0; p.sorted {
				groups = p.plan(files)
			}
		}
		if groups = slices.DeleteFunc(groups, func(g []table.FileState) bool { return !first && len(g) == 1 }); len(groups) == 0 {
			return nil
		}
		eligible = map[uint32]bool{}
		for _, f := range files {
			eligible[f.ID] = true
		}
		for len(groups) > 0 {
			var batch [][]uint32
			batch, groups = nextBatch(groups)
			written, err := r.merge(ctx, batch, horizon)
			if err != nil {
				return fmt.Errorf("compaction: %w", err)
			}
			for _, id := range written {
				eligible[id] = true
			}
		}
		if r.effort != Forced {
			return nil
		}
	}
}

// merge lands one compaction, and returns the ids of its files.
func (r *round) merge(ctx context.Context, groups [][]uint32, horizon table.Horizon) ([]uint32, error) {
	c, err := r.write(ctx, groups, horizon)
	if err != nil || len(c.Read()) == 0 {
		return nil, err
	}
	ids, err := r.owner.Swap(ctx, c)
	if err != nil {
		return nil, err
	}
	work := mergeWork(c.Read(), c.Written())
	r.did(work)
	r.log.Debug("compacted", "files", work.FilesMerged, "into", work.FilesWritten, "bytes", work.BytesWritten)
	return ids, r.settle(ctx)
}

func mergeWork(from, to []lake.File) Work {
	work := Work{Compactions: 1, FilesMerged: int64(len(from)), FilesWritten: int64(len(to))}
	for _, f := range to {
		work.BytesWritten += f.SizeBytes
	}
	return work
}

// tidyTime is how long a round that was cut short spends on removing what it wrote.
const tidyTime = 2 * time.Second

func (r *round) write(ctx context.Context, groups [][]uint32, horizon table.Horizon) (c *table.Compaction, _ error) {
	select {
	case r.crew.places <- struct{}{}:
		defer func() { <-r.crew.places }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	var t lake.Table
	if err := r.owner.Do(ctx, func(h Held) { t, c = h.Table, h.Shard.Compact(groups, h.Table.State(), horizon) }); err != nil {
		return nil, err
	}
	err := c.Write(ctx, t)
	if err != nil {
		// No commit has named these, and on a full disk they must not wait to be found as orphans.
		var locations []string
		for _, f := range c.Written() {
			locations = append(locations, f.Location)
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTime)
		defer cancel()
		_ = t.Discard(ctx, locations)
	}
	return c, err
}

// settle corrects the key index after a compaction, a little at a time so that ingest does not stall.
func (r *round) settle(ctx context.Context) error {
	var c *table.Compaction
	var t lake.Table
	if err := r.owner.Do(ctx, func(h Held) { t, c = h.Table, h.Shard.Unsettled() }); err != nil || c == nil {
		return err
	}
	if err := c.MovedKeys(ctx, t, r.repoint(ctx)); err != nil {
		return err
	}
	return r.owner.Do(ctx, func(h Held) { h.Shard.Settle() })
}

func (r *round) repoint(ctx context.Context) func(table.Keys) error {
	return func(keys table.Keys) error { return r.owner.Do(ctx, func(h Held) { h.Shard.Repoint(keys) }) }
}
