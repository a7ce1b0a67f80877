package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/forward"
)

// MergeStatus makes one status of those of a cluster's nodes. A table or group is Waiting if none of them holds it, or one of its shards.
// A node knows only since when it has not held a shard itself, so none counts as unheld from before changed, when another may last have lost one.
func MergeStatus(nodes []Status, changed time.Time) Status {
	var all Status
	for _, s := range nodes {
		all.Pipelines, all.Tables, all.Forwards = append(all.Pipelines, s.Pipelines...), append(all.Tables, s.Tables...), append(all.Forwards, s.Forwards...)
		all.Reloads = append(all.Reloads, s.Reloads...)
	}
	// A node that has yet to find a topic knows its table from the catalog alone.
	fed := map[string]bool{}
	for _, t := range all.Tables {
		fed[t.Table] = fed[t.Table] || len(t.Shards) > 0
	}
	all.Tables = slices.DeleteFunc(all.Tables, func(t TableStatus) bool { return fed[t.Table] && len(t.Shards) == 0 })
	merged := Status{
		Pipelines: mergeBy(all.Pipelines, func(p PipelineStatus) string { return p.Name }, mergePipeline),
		Tables:    mergeBy(all.Tables, tableKey, func(same []TableStatus) TableStatus { return mergeNodes(same, changed) }),
		Forwards:  mergeBy(all.Forwards, func(f forward.Status) string { return f.Pipeline }, mergeForward),
		Reloads:   all.Reloads,
	}
	slices.SortStableFunc(merged.Tables, func(a, b TableStatus) int { return strings.Compare(a.Table, b.Table) })
	return merged
}

// tableKey keeps apart two topics that claim one name.
func tableKey(t TableStatus) string {
	if len(t.Shards) == 0 {
		return t.Table
	}
	return t.Table + " " + t.Pipeline + " " + t.Topic
}

func mergePipeline(all []PipelineStatus) PipelineStatus {
	merged := PipelineStatus{Name: all[0].Name, Ready: true, Waits: []Wait{}}
	for _, p := range all {
		merged.Topics, merged.Ready, merged.Error = max(merged.Topics, p.Topics), merged.Ready && p.Ready, cmp.Or(merged.Error, p.Error)
		merged.Waits = append(merged.Waits, p.Waits...)
	}
	merged.Waits = mergeBy(merged.Waits, func(w Wait) string { return w.For }, func(same []Wait) Wait { return slices.MinFunc(same, olderFirst) })
	return merged
}

func olderFirst(a, b Wait) int { return a.Since.Compare(b.Since) }

const unheldCause = "no node that answers holds it; it resumes once the cluster has given it to one"

func mergeForward(all []forward.Status) forward.Status {
	if at := slices.IndexFunc(all, func(f forward.Status) bool { return f.State != ForwardOffline }); at >= 0 {
		return all[at]
	}
	merged := all[0]
	merged.State, merged.Error = forward.Waiting, "no node that answers runs it; if forward.node names one, start that"
	return merged
}

// mergeNodes merges what nodes say of one table.
func mergeNodes(all []TableStatus, changed time.Time) TableStatus {
	if len(all[0].Shards) == 0 {
		return slices.MaxFunc(all, func(a, b TableStatus) int { return a.LastCommit.Compare(b.LastCommit) })
	}
	// Nodes whose configurations differ may count the shards differently. A node that has failed for that is heard too.
	count := len(slices.MaxFunc(all, func(a, b TableStatus) int { return cmp.Compare(gravity(a.State), gravity(b.State)) }).Shards)
	merged := mergeTable(slices.DeleteFunc(all, func(t TableStatus) bool { return len(t.Shards) != count }), count)
	for i := range merged.Shards {
		if s := &merged.Shards[i]; s.State == Unheld && merged.State != Ignored {
			merged.State, s.Since = graver(merged.State, Waiting), later(s.Since, changed)
			merged.Waits = append(merged.Waits, Wait{For: fmt.Sprintf("shard %d", s.Shard), Cause: unheldCause, Since: s.Since})
		}
	}
	return merged
}

// gravity ranks the states of shards. One that finds the topic to be no table speaks for all.
func gravity(s State) int {
	return slices.Index([]State{Unheld, Offline, Done, Running, Loading, Paused, Waiting, Failed, Ignored}, s)
}

func graver(a, b State) State {
	if gravity(b) > gravity(a) {
		return b
	}
	return a
}

// sighting is a shard in one of several statuses of its table.
type sighting struct {
	ShardStatus
	in *TableStatus
}

// compareSightings puts last the one to believe: of the node that holds the shard, and of two that think so, the one that took it later.
func compareSightings(a, b sighting) int {
	switch aHeld, bHeld := a.State != Unheld, b.State != Unheld; {
	case aHeld == bHeld:
		return a.Since.Compare(b.Since)
	case aHeld:
		return 1
	}
	return -1
}

// mergeTable makes one status of several that each have some of a table's shards. What is in the table counts once
// for each shard, and what a process has done counts for every part. It is Offline if no shard is held.
func mergeTable(parts []TableStatus, shards int) TableStatus {
	newest := slices.MaxFunc(parts, func(a, b TableStatus) int { return a.LastCommit.Compare(b.LastCommit) })
	merged := emptyStatus(newest.Table, Offline)
	merged.Pipeline, merged.Topic, merged.Counters.Adjusted = newest.Pipeline, newest.Topic, map[string]int64{}
	merged.Manifests, merged.Snapshots, merged.LastCommit = newest.Manifests, newest.Snapshots, newest.LastCommit
	var seen []sighting
	for i := range parts {
		merged.addProcess(&parts[i])
		for _, s := range parts[i].Shards {
			seen = append(seen, sighting{s, &parts[i]})
		}
	}
	slices.SortStableFunc(seen, func(a, b sighting) int { return cmp.Or(cmp.Compare(a.Shard, b.Shard), compareSightings(b, a)) })
	for _, s := range slices.CompactFunc(seen, func(a, b sighting) bool { return a.Shard == b.Shard }) {
		merged.addShard(s, shards)
	}
	if at := slices.IndexFunc(merged.Shards, func(s ShardStatus) bool { return s.Error != "" }); at >= 0 {
		first := merged.Shards[at]
		if merged.Error = first.Error; slices.ContainsFunc(merged.Shards, func(s ShardStatus) bool { return s.State != Unheld && s.Error != first.Error }) {
			merged.Error = fmt.Sprintf("shard %d: %s", first.Shard, first.Error)
		}
	}
	slices.SortStableFunc(merged.Waits, olderFirst)
	slices.SortFunc(merged.Partitions, func(a, b PartitionStatus) int { return cmp.Compare(a.Partition, b.Partition) })
	return merged
}

func (s *TableStatus) addProcess(part *TableStatus) {
	s.Waits, s.ReadOffsets, s.PauseChanged = append(s.Waits, part.Waits...), s.ReadOffsets+part.ReadOffsets, later(s.PauseChanged, part.PauseChanged)
	if since := part.UncommittedSince; !since.IsZero() && (s.UncommittedSince.IsZero() || since.Before(s.UncommittedSince)) {
		s.UncommittedSince = since
	}
	if len(part.Columns) > len(s.Columns) {
		s.Key, s.Columns = part.Key, part.Columns
	}
	c := &s.Counters
	c.Add(part.Counters.Outcomes)
	c.DecodeRetries, c.Commits, c.Failovers = c.DecodeRetries+part.Counters.DecodeRetries, c.Commits+part.Counters.Commits, c.Failovers+part.Counters.Failovers
	for rule, n := range part.Counters.Adjusted {
		c.Adjusted[rule] += n
	}
	s.Upkeep.Add(part.Upkeep.Work)
	s.Upkeep.Error = cmp.Or(s.Upkeep.Error, part.Upkeep.Error)
}

func (s *TableStatus) addShard(shard sighting, shards int) {
	s.Shards, s.State, s.Paused = append(s.Shards, shard.ShardStatus), graver(s.State, shard.State), s.Paused || shard.in.Paused
	s.Rows, s.HotRows, s.SizeBytes = s.Rows+shard.Rows, s.HotRows+shard.HotRows, s.SizeBytes+shard.SizeBytes
	s.Files, s.DeleteFiles = s.Files+shard.Files, s.DeleteFiles+shard.DeleteFiles
	s.Outcomes.Add(shard.Outcomes)
	if shard.Lag >= 0 {
		s.Lag = max(s.Lag, 0) + shard.Lag
	}
	for _, p := range shard.in.Partitions {
		if int(p.Partition)%shards == shard.Shard {
			s.Partitions, s.DelaySeconds = append(s.Partitions, p), max(s.DelaySeconds, p.DelaySeconds)
		}
	}
}
