package hudi

import (
	"context"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// SnapshotAt implements lake.History. A snapshot's name is its instant.
func (t *table) SnapshotAt(at time.Time) (string, error) {
	early := lake.TooEarly{Expired: t.last.Expired}
	for _, s := range slices.Backward(t.last.History) {
		if early.Earliest = time.UnixMilli(s.TimeMs); !early.Earliest.After(at) {
			return s.Instant, nil
		}
	}
	return "", early
}

// Snapshots implements lake.History.
func (t *table) Snapshots(limit int) (found []lake.Snapshot) {
	for _, s := range slices.Backward(t.last.History[max(0, len(t.last.History)-limit):]) {
		found = append(found, lake.Snapshot{ID: s.Instant, Time: time.UnixMilli(s.TimeMs)})
	}
	return found
}

// Past implements lake.History.
func (t *table) Past(ctx context.Context, instant string) (lake.Table, error) {
	at := slices.IndexFunc(t.last.History, func(s snapshot) bool { return s.Instant == instant })
	if at < 0 {
		return nil, failure.Fatalf("table %s has no snapshot %s", t.name, instant)
	}
	return asTable(t.past(ctx, t.last.History[at]))
}

func (t *table) past(ctx context.Context, s snapshot) (*table, error) {
	e, err := t.readEntry(ctx, s.Number)
	if err != nil {
		return nil, err
	}
	past, err := t.after(ctx, e)
	if err == nil {
		past.attempt = nil
	}
	return past, err
}

// beyond returns how many of the oldest snapshots are outside some limits. A count of zero sets none.
func beyond(history []snapshot, sinceMs int64, count int) (n int) {
	if count > 0 {
		n = max(0, len(history)-count)
	}
	for n+1 < len(history) && history[n+1].TimeMs <= sinceMs {
		n++
	}
	return n
}

// Expire implements lake.History. It puts a clean on the timeline, after which Hudi's readers refuse earlier times too.
func (t *table) Expire(ctx context.Context, keep lake.Keep) (lake.Table, func(context.Context) (lake.Garbage, error), error) {
	sinceMs, slackCount := keep.Since.UnixMilli(), max(1, keep.Snapshots/10)-1
	if beyond(t.last.History, sinceMs-max(0, t.lake.Now().UnixMilli()-sinceMs)/10, keep.Snapshots+slackCount) == 0 {
		return t, nil, nil
	}
	now, err := t.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	e := now.nextEntry(kindClean)
	e.History, e.Expired, e.Latest = e.History[beyond(e.History, sinceMs, keep.Snapshots):], true, instantAfter(e.Latest, time.Time{})
	clean, err := cleanMetadata(e)
	if err == nil {
		e.Publish, err = now.stage(ctx, newAttempt(now.last.Number), clean, timelineFolder+"/"+e.Latest+cleanSuffix)
	}
	if err == nil {
		err = now.append(ctx, e)
	}
	if err == nil {
		now, err = now.after(ctx, e)
	}
	if err != nil {
		return nil, nil, err
	}
	return now, func(ctx context.Context) (lake.Garbage, error) { return now.expired(ctx, t.last.oldest()) }, nil
}
