package deadletter

import (
	"context"
	"errors"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// owner is an office, during a delivery, as a compact.Owner.
type owner struct {
	shard  *table.Shard
	table  lake.Table
	ledger commit.Ledger
}

func (o *owner) Do(_ context.Context, f func(compact.Held)) error {
	// No letter is ever deleted, so there is no tombstone to forget.
	f(compact.Held{Shard: o.shard, Table: o.table, CommittedBy: func(time.Time) table.Horizon { return table.Horizon{} }})
	return nil
}

func (*owner) Lapse(context.Context, *table.Lapse) error {
	return errors.New("dead letters have a key, and so no retention")
}

// Commit has nothing to do, since a delivery has just committed.
func (*owner) Commit(context.Context) error { return nil }

func (o *owner) Swap(ctx context.Context, c *table.Compaction) ([]uint32, error) {
	swap := commit.NewSwap(o.table, o.ledger, o.shard, c)
	if swap == nil {
		return nil, compact.ErrInterrupted
	}
	next, err := swap.Attempt(ctx)
	if err != nil {
		return nil, interrupted(err)
	}
	o.table, o.ledger = next, swap.Ledger()
	return o.shard.InstallCompaction(c, next.State()), nil
}

func (*owner) Repack(context.Context) (from, to []lake.File, _ error) {
	return nil, nil, errors.New("dead letters are kept in Iceberg tables, which are compacted instead")
}

func (o *owner) Expire(ctx context.Context, keep lake.Keep) (expired compact.Expired, err error) {
	o.table, expired, err = commit.Expire(ctx, o.table, keep)
	if err != nil {
		_, changed := commit.Refresh(ctx, o.table)
		err = errors.Join(err, changed)
	}
	return expired, interrupted(err)
}

// interrupted makes no fault of a delivery on another node.
func interrupted(err error) error {
	if errors.Is(err, commit.ErrChanged) {
		return compact.ErrInterrupted
	}
	return err
}
