package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
)

// A status asks the catalog about so many tables at once, for so long in all. Past that, other nodes' shards are as last seen.
const (
	maxUnheldLoads = 8
	unheldPatience = time.Second
)

// describeUnheld brings up to date what the runs know of shards that are not held here.
func (in *Ingester) describeUnheld(ctx context.Context, tables [][]*tableRun) {
	ctx, cancel := context.WithTimeout(ctx, unheldPatience)
	defer cancel()
	var loads errgroup.Group
	loads.SetLimit(maxUnheldLoads)
	for _, shards := range tables {
		if unheld := slices.DeleteFunc(slices.Clone(shards), (*tableRun).held); len(unheld) > 0 {
			loads.Go(func() error {
				whole, err := in.stored.latest(ctx, unheld[0].name)
				for i := 0; err == nil && i < len(unheld); i++ {
					err = unheld[i].describeCommitted(whole)
				}
				return err
			})
		}
	}
	_ = loads.Wait() // The shard's owner reports what is wrong with the table or the catalog.
}

func (t *tableRun) describeCommitted(whole lake.Table) error {
	stored, err := t.shardOf(whole)
	if err != nil {
		return err
	}
	ledger, err := commit.ReadLedger(stored.State())
	if err != nil {
		return err
	}
	status := describe(t.name, Unheld, stored.State(), &ledger)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last.State == Unheld {
		t.last = status
	}
	return nil
}

// fedStatuses describes the tables that the pipelines feed.
func (in *Ingester) fedStatuses(ctx context.Context) (all []TableStatus) {
	tables := in.byTable()
	in.describeUnheld(ctx, tables)
	for _, shards := range tables {
		if shards[0].shards == 1 && !in.clustered() {
			all = append(all, shards[0].status())
			continue
		}
		parts := make([]TableStatus, len(shards))
		for i, t := range shards {
			parts[i] = t.shardStatus()
		}
		all = append(all, mergeTable(parts, shards[0].shards))
	}
	return all
}

// shardStatus is status as a part for mergeTable.
func (t *tableRun) shardStatus() TableStatus {
	s := t.status()
	shard := ShardStatus{
		Shard: t.shard, State: s.State, Error: s.Error,
		Rows: s.Rows, HotRows: s.HotRows, Files: s.Files, DeleteFiles: s.DeleteFiles, SizeBytes: s.SizeBytes, Lag: s.Lag, Outcomes: s.Outcomes,
	}
	if s.State != Unheld {
		shard.Node = t.pipeline.in.Node
	}
	t.mu.Lock()
	shard.Since = t.heldChanged
	t.mu.Unlock()
	for i := 0; t.shards > 1 && i < len(s.Waits); i++ {
		s.Waits[i].For += fmt.Sprintf(" of shard %d", t.shard)
	}
	s.Shards = []ShardStatus{shard}
	return s
}
