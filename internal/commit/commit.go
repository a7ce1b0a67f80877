package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// ErrChanged means that someone else changed the table. The writer must drop
// what it has not committed, recover from the table and replay.
var ErrChanged = errors.New("the table was changed by another writer")

// Write writes a commit's files. It may add to the ledger, and is called again after an error.
type Write func(ctx context.Context, base lake.Table, ledger *Ledger) (lake.Change, error)

// Commit is one change on its way into a table. Attempt may be called until it succeeds.
type Commit struct {
	base   lake.Table
	ledger Ledger
	write  Write

	change *lake.Change // Once its files are written.
	unsure bool         // An attempt failed, and so may have landed.
}

// New prepares a commit on base, whose files write writes.
func New(base lake.Table, ledger Ledger, write Write) *Commit {
	ledger.CommitID, ledger.Time = uuid.NewString(), time.Now().UTC().Truncate(time.Millisecond)
	return &Commit{base: base, ledger: ledger, write: write}
}

// Ledger returns the ledger as it is committed.
func (c *Commit) Ledger() Ledger { return c.ledger }

// Attempt tries once, and returns the table as the commit left it. It deletes
// no file, because a failed attempt may yet turn out to have landed.
func (c *Commit) Attempt(ctx context.Context) (lake.Table, error) {
	if c.unsure {
		if landed, err := c.settle(ctx); landed != nil || err != nil {
			return landed, err
		}
	}
	if c.change == nil {
		change, err := c.write(ctx, c.base, &c.ledger)
		if err == nil {
			change.Ledger, err = c.ledger.encode()
		}
		if err != nil {
			return nil, err
		}
		c.change = &change
	}
	next, err := c.base.Commit(ctx, *c.change)
	if err == nil {
		return next, nil
	}
	tried := c.base.State().Version
	c.unsure = true
	landed, settleErr := c.settle(ctx)
	switch {
	case landed != nil || errors.Is(settleErr, ErrChanged):
		return landed, settleErr
	case c.base.State().Version != tried || failure.ClassOf(settleErr) == failure.Retriable:
		// Some catalogs call a commit invalid when another branch has merely taken its sequence number.
		return nil, failure.Retriablef("%w", err)
	}
	return nil, err
}

// settle finds out what became of a failed attempt. With neither a table nor an error, it is safe to try again.
func (c *Commit) settle(ctx context.Context) (lake.Table, error) {
	now, err := c.base.Reload(ctx)
	if err != nil {
		return nil, err
	}
	if state := now.State(); state.Ledger == c.change.Ledger && !state.Foreign && state.Schema.Equal(c.change.Schema) {
		return now, nil
	}
	if !same(c.base.State(), now.State()) {
		return nil, ErrChanged
	}
	c.base = now
	return nil, nil
}

// Refresh returns base as it is now, or ErrChanged.
func Refresh(ctx context.Context, base lake.Table) (lake.Table, error) {
	now, err := base.Reload(ctx)
	if err == nil && !same(base.State(), now.State()) {
		return nil, ErrChanged
	}
	return now, err
}

// same reports whether two versions of a table differ only in what a writer
// does not rely on, such as their history, properties and manifests.
func same(a, b *lake.State) bool {
	if a.Version == b.Version {
		return true
	}
	return a.Ledger == b.Ledger && a.LedgerCopy == b.LedgerCopy && a.LastFieldID == b.LastFieldID && a.Schema.Equal(b.Schema) &&
		slices.Equal(locations(a), locations(b))
}

func locations(s *lake.State) []string {
	var all []string
	for _, f := range slices.Concat(s.Data, s.Deletes) {
		all = append(all, f.Location)
	}
	slices.Sort(all)
	return all
}
