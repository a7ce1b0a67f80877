package compact

import (
	"context"
	"fmt"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
)

// Listing a table's files is dear, so a process that keeps restarting does not begin with it.
const (
	firstSweep = time.Hour
	sweepEvery = day
)

// expire takes old snapshots out of the table, and notes the files that it no longer names.
func (r *round) expire(ctx context.Context) error {
	// Taken before the owner's turn, this is earlier than any file of a commit that has yet to land, however long that is stuck.
	now, retain := time.Now(), r.settings.Retain
	expired, err := r.owner.Expire(ctx, lake.Keep{Since: now.Add(-time.Duration(retain.Age)), Snapshots: retain.Snapshots})
	if err == nil && expired.Find != nil {
		r.did(Work{SnapshotsExpired: int64(expired.Snapshots)})
		err = r.note(expired.Find(ctx))
	}
	if err != nil {
		return fmt.Errorf("expire snapshots: %w", err)
	}
	if !r.thorough && now.Before(r.sweepAt) {
		return nil
	}
	t, err := r.table(ctx)
	if err == nil {
		err = r.note(t.Orphans(ctx, now.Add(-time.Duration(retain.Orphans)), r.sharing...))
	}
	if err != nil {
		r.sweepAt = now.Add(firstSweep)
		return fmt.Errorf("find orphans: %w", err)
	}
	r.sweepAt = now.Add(sweepEvery)
	return nil
}

func (r *round) note(garbage lake.Garbage, err error) error {
	if at := r.crew.lookedBack.Load(); r.crew.Clustered {
		garbage.Since = time.Now()
	} else if at != nil && at.After(garbage.Since) {
		garbage.Since = *at
	}
	if err == nil && len(garbage.Locations) > 0 {
		r.garbage = append(r.garbage, garbage)
	}
	return err
}

// discard deletes the files whose grace is over.
func (r *round) discard(ctx context.Context) error {
	before := time.Now().Add(-max(time.Duration(r.settings.Retain.Grace), r.crew.queryTime))
	var due []string
	var waiting []lake.Garbage
	for _, g := range r.garbage {
		if g.Since.After(before) {
			waiting = append(waiting, g)
		} else {
			due = append(due, g.Locations...)
		}
	}
	if len(due) == 0 || r.addReaders(0) > 0 {
		return nil
	}
	var t lake.Table
	var settled bool
	if err := r.owner.Do(ctx, func(h Held) { t, settled = h.Table, !stillRead(h.Shard, due) }); err != nil || !settled {
		return err // The files of the last compaction are still to be read.
	}
	// What cannot be deleted now is not kept in memory for ever: it will be found as an orphan.
	r.garbage = waiting
	if err := t.Discard(ctx, due); err != nil {
		return fmt.Errorf("delete old files: %w", err)
	}
	r.did(Work{FilesDeleted: int64(len(due))})
	return nil
}
