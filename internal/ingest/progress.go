package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/unit"
)

// progress is what a table knows of one partition beyond its ledger. It outlives writers.
type progress struct {
	end int64 // As last seen, or -1.
	// head is the timestamp of the records in hand, or when the partition was last seen to have none waiting.
	head time.Time
	read time.Time // When it last gave records.
}

// progressOf must be called with mu held.
func (t *tableRun) progressOf(partition int) *progress {
	for len(t.progress) <= partition {
		t.progress = append(t.progress, progress{end: -1, head: time.Now()})
	}
	return &t.progress[partition]
}

func (t *tableRun) noteEnds(ranges []source.Range) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, r := range ranges {
		t.progressOf(i).end = r.End
	}
}

func (t *tableRun) count(add func(*Counters)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	add(&t.counters)
}

// watchedFeed notes a table's progress, and refuses to read over deletes that may have expired.
type watchedFeed struct {
	source.Feed
	w *writer
}

func (f watchedFeed) Take(partition int32) (source.Chunk, bool, error) {
	chunk, ok, err := f.Feed.Take(partition)
	t, p, end, now := f.w.run, &f.w.ledger.Partitions[partition], f.End(partition), time.Now()

	t.mu.Lock()
	seen := t.progressOf(int(partition))
	if len(chunk.Messages) > 0 {
		seen.read = now
	}
	if t.pulled != nil { // Its end is unknown again whenever it has more, and its timestamps may be in any order.
		if seen.end = end; 0 <= end && end <= p.Next {
			seen.head = now
		}
	} else if seen.end = max(seen.end, end); len(chunk.Messages) > 0 {
		seen.head = time.UnixMilli(chunk.Messages[0].TimestampMs)
	}
	t.mu.Unlock()

	if f.w.retention > 0 && (ok || 0 <= end && end <= p.Next) {
		f.w.mu.Lock()
		if ok && now.Sub(time.UnixMilli(p.ReadMs)) > f.w.retention && p.ReadMs != 0 && f.w.shard.Memo().LiveRows > 0 && !f.w.shard.Appends() {
			p.OverdueBefore = max(end, chunk.NextOffset)
		}
		p.ReadMs = now.UnixMilli()
		f.w.mu.Unlock()
	}
	if !ok || p.Next >= p.OverdueBefore {
		return chunk, ok, err
	}
	hole, found := firstHole(p.Next, chunk)
	if !found || hole.Start >= p.OverdueBefore {
		return chunk, ok, err
	}
	if chunk.Release != nil {
		chunk.Release()
	}
	f.w.dirty = true // So that a restart knows too.
	return source.Chunk{}, false, failure.Fatalf("offsets %d-%d were compacted away, and the topic went unread for longer than its delete.retention.ms (%s), so deletes may be lost. "+
		"To rebuild the table, run tarn reingest %s. To accept that and go on, run: %s",
		hole.Start, hole.End-1, unit.Duration(f.w.retention), t.name, t.resetCommand(fmt.Sprintf("%d:%d", partition, p.Next)))
}

// status describes the shard as if it were a table of its partitions alone.
func (t *tableRun) status() TableStatus {
	var live *TableStatus
	if w := t.writer.Load(); w != nil {
		status := w.status(false)
		live = &status
	}
	waits, now := t.waits.List(), time.Now()

	t.mu.Lock()
	defer t.mu.Unlock()
	status := *cmp.Or(live, &t.last)
	status.State, status.Error, status.Waits = t.last.State, t.last.Error, waits
	status.Pipeline, status.Topic, status.Counters = t.pipeline.Name, t.topic, t.counters
	status.Upkeep, status.Paused, status.PauseChanged = t.keeper.Status(), t.paused.Load(), t.pauseChanged
	status.Counters.Adjusted, status.ReadOffsets = maps.Clone(t.counters.Adjusted), t.counters.Total()-t.counters.Skipped
	switch {
	case t.paused.Load() && (status.State == Running || status.State == Loading):
		status.State = Paused
	case len(waits) > 0:
		status.State = Waiting
	}

	status.Partitions = slices.DeleteFunc(append([]PartitionStatus{}, status.Partitions...), func(p PartitionStatus) bool { return !t.owns(int(p.Partition)) })
	unknown := false
	for at := range status.Partitions {
		p := &status.Partitions[at]
		i := int(p.Partition)
		seen := t.progressOf(i)
		if p.EndOffset, p.LastRead = seen.end, seen.read; t.bounded && i < len(t.ends) {
			p.EndOffset = t.ends[i]
		}
		if t.pulled != nil && status.State != Running && status.State != Done {
			p.EndOffset = -1 // Only its reader can tell where such a source ends.
		}
		switch {
		case p.EndOffset >= 0:
			if p.Lag = max(p.EndOffset-p.NextOffset, 0); p.Lag == 0 {
				seen.head = now
			}
		case t.pulled == nil:
			continue
		default:
			unknown = true
		}
		p.DelaySeconds = max(now.Sub(seen.head), 0).Seconds()
		status.Lag, status.DelaySeconds = max(status.Lag, 0)+p.Lag, max(status.DelaySeconds, p.DelaySeconds)
	}
	if unknown {
		status.Lag = -1
	}
	return status
}
