package ingest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/commit"
)

// In a cluster, Commit, Pause, Resume, Compact, Reset, Replay, Offsets, Spools and Status act on what this node holds, and
// it is no error if that is nothing. A command goes to every node, and these functions make one answer of theirs.
// A shard that nobody holds is left out: MergeStatus tells of it. Letters and Inspect read the catalog, so any one node can answer.

// mergeBy merges the items that have the same key, in the order of their first appearance.
func mergeBy[T any](all []T, key func(T) string, merge func([]T) T) []T {
	var keys []string
	same := map[string][]T{}
	for _, item := range all {
		k := key(item)
		if same[k] == nil {
			keys = append(keys, k)
		}
		same[k] = append(same[k], item)
	}
	merged := make([]T, len(keys))
	for i, k := range keys {
		merged[i] = merge(same[k])
	}
	return merged
}

// MergeNames merges the answers of Commit, Pause or Resume.
func MergeNames(nodes [][]string) []string {
	return mergeBy(slices.Concat(nodes...), func(name string) string { return name }, func(same []string) string { return same[0] })
}

// MergeCompactions merges the answers of Compact.
func MergeCompactions(nodes [][]CompactResult) []CompactResult {
	merged := mergeBy(slices.Concat(nodes...), func(r CompactResult) string { return r.Table }, func(same []CompactResult) CompactResult {
		sum := same[0]
		for _, r := range same[1:] {
			sum.FilesBefore, sum.Files = sum.FilesBefore+r.FilesBefore, sum.Files+r.Files
			sum.Add(r.Work)
		}
		return sum
	})
	slices.SortFunc(merged, func(a, b CompactResult) int { return strings.Compare(a.Table, b.Table) })
	return merged
}

// MergeReplays merges the answers of Replay.
func MergeReplays(nodes [][]ReplayResult) []ReplayResult {
	return mergeBy(slices.Concat(nodes...), func(r ReplayResult) string { return r.Table }, func(same []ReplayResult) ReplayResult {
		sum := same[0]
		for _, r := range same[1:] {
			sum.Matched, sum.Applied, sum.Stale, sum.Filtered = sum.Matched+r.Matched, sum.Applied+r.Applied, sum.Stale+r.Stale, sum.Filtered+r.Filtered
			sum.Control, sum.Decodes, sum.Failing, sum.Cause = sum.Control+r.Control, sum.Decodes+r.Decodes, sum.Failing+r.Failing, cmp.Or(sum.Cause, r.Cause)
		}
		return sum
	})
}

// MergeResets merges the answers of Reset.
func MergeResets(nodes []commit.Reset) commit.Reset {
	merged := commit.Reset{Moves: []commit.Move{}}
	for _, r := range nodes {
		merged.Time, merged.To, merged.NewLog = later(merged.Time, r.Time), cmp.Or(merged.To, r.To), merged.NewLog || r.NewLog
		merged.Moves = append(merged.Moves, r.Moves...)
	}
	slices.SortStableFunc(merged.Moves, func(a, b commit.Move) int { return cmp.Compare(a.Partition, b.Partition) })
	return merged
}

// MergeOffsets merges the answers of Offsets. Each has every partition, and the holder's is the furthest.
func MergeOffsets(nodes [][]TableOffsets) []TableOffsets {
	merged := mergeBy(slices.Concat(nodes...), func(t TableOffsets) string { return t.Table }, mergeTableOffsets)
	slices.SortFunc(merged, func(a, b TableOffsets) int { return strings.Compare(a.Table, b.Table) })
	return merged
}

func mergeTableOffsets(same []TableOffsets) TableOffsets {
	merged := same[0]
	merged.Partitions = []PartitionOffsets{}
	for _, t := range same {
		if merged.TopicID = cmp.Or(merged.TopicID, t.TopicID); t.Error == "" {
			merged.Error = ""
		}
		for i, p := range t.Partitions {
			if i == len(merged.Partitions) {
				merged.Partitions = append(merged.Partitions, p)
			}
			m := &merged.Partitions[i]
			m.CommittedOffset, m.NextOffset = max(m.CommittedOffset, p.CommittedOffset), max(m.NextOffset, p.NextOffset)
			if m.StartOffset, m.EndOffset = max(m.StartOffset, p.StartOffset), max(m.EndOffset, p.EndOffset); m.EndOffset >= 0 {
				m.Lag = max(m.EndOffset-m.NextOffset, 0)
			}
		}
	}
	return merged
}

// MergeSpools merges the answers of Spools.
func MergeSpools(nodes []Spools) Spools {
	merged := Spools{Spools: []Spool{}}
	for _, s := range nodes {
		merged.Spools = append(merged.Spools, s.Spools...)
	}
	return merged
}
