package iceberg

import (
	"slices"
	"strconv"
	"strings"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/lake"
)

// commitLagMs allows for the time between the stamping of a snapshot and the catalog's taking it.
const commitLagMs = 60_000

// collectable reports whether the table's owner lets its files be deleted.
func collectable(metadata icetable.Metadata) bool {
	enabled, ok := metadata.Properties()["gc.enabled"]
	return !ok || strings.EqualFold(enabled, "true")
}

// timeline is a table's snapshots, and when each was current. Its times are in Unix milliseconds.
type timeline struct {
	metadata  icetable.Metadata
	snapshots map[int64]*icetable.Snapshot
	// log has no gaps: Iceberg cuts off all that comes before an expired snapshot.
	log []icetable.SnapshotLogEntry
	// next is the place in log of what last took over from a snapshot.
	next map[int64]int
}

func newTimeline(metadata icetable.Metadata) *timeline {
	all := metadata.Snapshots()
	l := &timeline{metadata, make(map[int64]*icetable.Snapshot, len(all)), slices.Collect(metadata.SnapshotLogs()), make(map[int64]int, len(all))}
	for i := range all {
		l.snapshots[all[i].SnapshotID] = &all[i]
	}
	for i := 1; i < len(l.log); i++ {
		l.next[l.log[i-1].SnapshotID] = i
	}
	return l
}

func (l *timeline) parent(s *icetable.Snapshot) *icetable.Snapshot {
	if s.ParentSnapshotID == nil {
		return nil
	}
	return l.snapshots[*s.ParentSnapshotID]
}

// lastUsed returns when a snapshot was last current, as far as the log tells, but no time before floor.
func (l *timeline) lastUsed(s *icetable.Snapshot, floor int64) int64 {
	if i, ok := l.next[s.SnapshotID]; ok {
		floor = max(floor, l.log[i].TimestampMs)
	}
	return max(floor, s.TimestampMs)
}

// landed returns a time by which the catalog had taken an entry of the log.
func (l *timeline) landed(i int) int64 {
	switch {
	case i >= len(l.log):
		return l.metadata.LastUpdatedMillis() + commitLagMs
	case i+1 < len(l.log):
		return min(l.log[i].TimestampMs+commitLagMs, max(l.log[i].TimestampMs, l.log[i+1].TimestampMs)+1)
	}
	return l.log[i].TimestampMs + commitLagMs
}

// unusedSince returns a time after which none of some snapshots was current, or the head of a branch.
func (l *timeline) unusedSince(ids []int64) (since int64) {
	unlogged := map[int64]bool{}
	for _, id := range ids {
		i, logged := l.next[id] // Otherwise it was current before the log begins, if ever.
		since, unlogged[id] = max(since, l.landed(i), l.snapshots[id].TimestampMs), !logged
	}
	for _, s := range l.snapshots {
		if p := l.parent(s); p != nil && unlogged[p.SnapshotID] {
			since = max(since, s.TimestampMs+commitLagMs)
		}
	}
	return since
}

// due returns the snapshots to expire: none, until a tenth more than keep asks for has gathered.
func (l *timeline) due(keep lake.Keep, now time.Time) []int64 {
	since := keep.Since.UnixMilli()
	slack := max(0, now.UnixMilli()-since) / 10
	if len(l.beyond(since-slack, keep.Snapshots+max(1, keep.Snapshots/10)-1, now)) == 0 {
		return nil
	}
	return l.beyond(since, keep.Snapshots, now)
}

// beyond returns the snapshots that neither the limits nor the table's own rules keep.
func (l *timeline) beyond(since int64, count int, now time.Time) (ids []int64) {
	properties := l.metadata.Properties()
	tableCount, _ := strconv.Atoi(properties["history.expire.min-snapshots-to-keep"])
	tableAge, _ := strconv.ParseInt(properties["history.expire.max-snapshot-age-ms"], 10, 64)
	kept := make(map[int64]bool, len(l.snapshots)) // Has an entry for all that a ref leads to.
	for name, ref := range l.metadata.Refs() {
		kept[ref.SnapshotID] = true
		if ref.SnapshotRefType != icetable.BranchRef {
			continue
		}
		ownCount, ownAge := tableCount, tableAge
		if ref.MinSnapshotsToKeep != nil {
			ownCount = *ref.MinSnapshotsToKeep
		}
		if ref.MaxSnapshotAgeMs != nil {
			ownAge = *ref.MaxSnapshotAgeMs
		}
		var line []*icetable.Snapshot
		for s := l.snapshots[ref.SnapshotID]; s != nil && len(line) < len(l.snapshots); s = l.parent(s) {
			line = append(line, s)
		}
		if name == icetable.MainBranch {
			ownCount = max(ownCount, 1+slices.IndexFunc(line, func(s *icetable.Snapshot) bool { return ledgerOf(s) != "" }))
		}
		for i := 1; i < len(line); i++ {
			id, used := line[i].SnapshotID, l.lastUsed(line[i], line[i-1].TimestampMs)
			kept[id] = kept[id] || i < ownCount || ownAge > 0 && now.UnixMilli()-used < ownAge || used > since && (count <= 0 || i < count)
		}
	}
	// What is staged or rolled back has no place in a count.
	if tableAge > 0 {
		since = min(since, now.UnixMilli()-tableAge)
	}
	for id, s := range l.snapshots {
		if stays, reached := kept[id]; !stays && (reached || l.lastUsed(s, 0) <= since) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
