package commit

import (
	"context"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// NewSwap prepares the commit of a written compaction. Its ledger is the committed one, with its time, since no offset moves.
// It is nil if the compaction has been overtaken.
func NewSwap(base lake.Table, committed Ledger, shard *table.Shard, c *table.Compaction) *Commit {
	if !shard.Swap(c, &committed.Memo) {
		return nil
	}
	swap := New(base, committed, func(ctx context.Context, base lake.Table, _ *Ledger) (lake.Change, error) { return c.Change(ctx, base) })
	swap.ledger.Time = committed.Time
	return swap
}

// Expire returns base without its old snapshots, or ErrChanged.
func Expire(ctx context.Context, base lake.Table, keep lake.Keep) (now lake.Table, expired compact.Expired, err error) {
	s, isShard := base.(*shardTable)
	if now, expired, err = expire(ctx, base, keep); err == nil || !isShard {
		return now, expired, err
	}
	// Most likely another shard has committed since base.
	_, err = contend(ctx, s, s.of.Count, func() error {
		tried, err := Refresh(ctx, base)
		if err != nil {
			return err
		}
		if now, expired, err = expire(ctx, tried, keep); err == nil {
			return nil
		}
		if later, _ := Refresh(ctx, tried); later != nil && later != tried {
			return failure.Retriablef("%w: %w", errLost, err)
		}
		return err
	})
	if err != nil {
		return base, compact.Expired{}, err
	}
	return now, expired, nil
}

func expire(ctx context.Context, base lake.Table, keep lake.Keep) (lake.Table, compact.Expired, error) {
	now, find, err := base.Expire(ctx, keep)
	if err == nil && checkUnchanged(base, now) != nil {
		err = ErrChanged
	}
	if err != nil {
		return base, compact.Expired{}, err
	}
	return now, compact.Expired{Snapshots: max(base.State().Snapshots-now.State().Snapshots, 0), Find: find}, nil
}

// Age is where a table's partitions stood at a time. Rows do not say when they were committed; this does, roughly.
type Age struct {
	Offsets []int64   `json:"offsets,omitempty"`
	Time    time.Time `json:"time"`
}

// NoteAge keeps the few ages that it takes to tell, a quarter late at most, which offsets were committed more than ttl ago.
// It is called before each commit, with the one before.
func (l *Ledger) NoteAge(last *Ledger, now time.Time, ttl time.Duration) {
	for len(l.Ages) > 1 && now.Sub(l.Ages[1].Time) >= ttl {
		l.Ages = l.Ages[1:]
	}
	if n := len(l.Ages); n == 0 && !last.Time.IsZero() || n > 0 && now.Sub(l.Ages[n-1].Time) >= ttl/4 {
		l.Ages = append(slices.Clone(l.Ages), Age{last.nextOffsets(), last.Time})
	}
}

// RestartAges is for when an offset that was committed long ago may have left a new tombstone.
func (l *Ledger) RestartAges(now time.Time) {
	l.Ages = []Age{{Time: now.UTC().Truncate(time.Millisecond)}}
}

// CommittedBy implements compact.Held's.
func (l *Ledger) CommittedBy(t time.Time) table.Horizon {
	if len(l.Partitions) > 0 && !l.Time.IsZero() && !l.Time.After(t) {
		return table.Horizon{Offsets: l.nextOffsets(), Time: t}
	}
	for _, age := range slices.Backward(l.Ages) {
		if !age.Time.After(t) {
			return table.Horizon(age)
		}
	}
	return table.Horizon{}
}

func (l *Ledger) nextOffsets() []int64 {
	offsets := make([]int64, len(l.Partitions))
	for i, p := range l.Partitions {
		offsets[i] = p.Next
	}
	return offsets
}
