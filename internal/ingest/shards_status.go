package ingest

import (
	"context"
	"fmt"
)

// fedStatuses describes the tables that the pipelines feed.
func (in *Ingester) fedStatuses(_ context.Context) (all []TableStatus) {
	for _, shards := range in.byTable() {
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
