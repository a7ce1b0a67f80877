package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// ErrChanged means that someone else changed the table. The writer must drop
// what it has not committed, recover from the table and replay.
var ErrChanged = errors.New("the table was changed by another writer")

// ErrClash is an ErrChanged that says nothing of who owns the shard: only its columns are at odds with the table's.
var ErrClash = fmt.Errorf("%w, whose new columns are at odds with this shard's", ErrChanged)

// Write writes a commit's files. It may add to the ledger, and is called again after an error.
type Write func(ctx context.Context, base lake.Table, ledger *Ledger) (lake.Change, error)

// Commit is one change on its way into a table. Attempt may be called until it succeeds.
type Commit struct {
	base   lake.Table
	ledger Ledger
	write  Write
	// others are the ledgers of the shards after the first, if the commit replaces a whole table.
	others []Ledger
	// rewrites is true if the change is to the files of all shards. It is then written again for each version that it is tried on.
	rewrites bool
	perishes time.Time

	change    *lake.Change // Once its files are written.
	writtenAt string       // The table's version then.
	unsure    bool         // An attempt failed, and so may have landed.
}

// New prepares a commit on base, whose files write writes.
func New(base lake.Table, ledger Ledger, write Write) *Commit {
	ledger.CommitID, ledger.Time = uuid.NewString(), time.Now().UTC().Truncate(time.Millisecond)
	return &Commit{base: base, ledger: ledger, write: write}
}

// NewReplacement prepares a commit that gives a whole table other files, and a ledger for each of its new shards.
func NewReplacement(base lake.Table, ledgers []Ledger, change lake.Change) *Commit {
	if len(ledgers) > 1 {
		base = base.Of(lake.Shard{Index: lake.AllShards, Count: len(ledgers)})
	}
	change.Remove = base.State().Data
	c := New(base, ledgers[0], func(context.Context, lake.Table, *Ledger) (lake.Change, error) { return change, nil })
	for _, l := range ledgers[1:] {
		l.CommitID, l.Time = c.ledger.CommitID, c.ledger.Time
		c.others = append(c.others, l)
	}
	return c
}

// NewRewrite prepares the commit of a migration. It rewrites the files of all the table's shards, whose writers then load them again.
func NewRewrite(base lake.Table, ledger Ledger, m *table.Migration) *Commit {
	c := New(base, ledger, func(ctx context.Context, whole lake.Table, _ *Ledger) (lake.Change, error) {
		if ledger.Shard.Several() && !m.StartsFrom(whole.State()) {
			return lake.Change{}, ErrChanged
		}
		return m.Rewrite(ctx, whole, ledger.Key)
	})
	c.rewrites = true
	return c
}

// Ledger returns the ledger as it is committed.
func (c *Commit) Ledger() Ledger { return c.ledger }

// Perish makes ErrChanged of a shard's commit that has not landed by a time, after which another shard may take its files for orphans.
func (c *Commit) Perish(at time.Time) { c.perishes = at }

// Attempt tries once, or for a shard as often as another gets in first, within bounds. It returns the table as the commit left it.
// It deletes no file, because a failed attempt may yet turn out to have landed.
func (c *Commit) Attempt(ctx context.Context) (next lake.Table, err error) {
	s, isShard := c.base.(*shardTable)
	if !isShard {
		return c.try(ctx)
	}
	// The files are written outside the turn.
	if c.change == nil {
		if err := c.writeFiles(ctx); err != nil {
			return nil, err
		}
	}
	err = s.contend(ctx, func() (err error) {
		c.unsure = true // Another shard has probably committed since, and to look is cheaper than to fail.
		next, err = c.try(ctx)
		return err
	})
	return next, err
}

func (c *Commit) writeFiles(ctx context.Context) error {
	base := c.base
	if c.rewrites {
		base = Whole(base)
	}
	change, err := c.write(ctx, base, &c.ledger)
	if err == nil {
		change.Ledger, err = encode(append([]Ledger{c.ledger}, c.others...)...)
	}
	if base.Copier() != nil {
		change.Checkpoint = c.ledger.Checkpoint()
	}
	if err == nil {
		c.change, c.writtenAt = &change, base.State().Version
	}
	return err
}

func (c *Commit) try(ctx context.Context) (lake.Table, error) {
	if c.unsure {
		if landed, err := c.settle(ctx); landed != nil || err != nil {
			return landed, err
		}
	}
	s, isShard := c.base.(*shardTable)
	if isShard && !c.perishes.IsZero() && time.Now().After(c.perishes) {
		return nil, fmt.Errorf("%w, or may have been: the commit's files are old enough to be taken for orphans", ErrChanged)
	}
	if c.change == nil || isShard && c.rewrites && c.writtenAt != s.state.Version {
		if err := c.writeFiles(ctx); err != nil {
			return nil, err
		}
	}
	var next lake.Table
	var err error
	if isShard && c.rewrites {
		next, err = s.commitTo(ctx, Whole(s), *c.change)
	} else {
		next, err = c.base.Commit(ctx, *c.change)
	}
	if err == nil || errors.Is(err, ErrChanged) {
		return next, err
	}
	tried := c.base.State().Version
	c.unsure = true
	landed, settleErr := c.settle(ctx)
	switch moved := c.base.State().Version != tried; {
	case landed != nil || errors.Is(settleErr, ErrChanged):
		return landed, settleErr
	case moved && isShard:
		return nil, failure.Retriablef("%w: %w", errLost, err)
	case moved || failure.ClassOf(settleErr) == failure.Retriable:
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
	if c.landed(now.State()) {
		return now, nil
	}
	if err := checkUnchanged(c.base, now); err != nil {
		return nil, err
	}
	c.base = now
	return nil, nil
}

func (c *Commit) landed(now *lake.State) bool {
	switch _, isShard := c.base.(*shardTable); {
	case !isShard:
		return now.Ledger == c.change.Ledger && !now.Foreign && now.Schema.Equal(c.change.Schema)
	case c.rewrites:
		return now.Ledger == c.change.Ledger
	}
	return follows(c.base.State(), c.change, now)
}

// Refresh returns base as it is now, or ErrChanged.
func Refresh(ctx context.Context, base lake.Table) (lake.Table, error) {
	now, err := base.Reload(ctx)
	if err == nil {
		err = checkUnchanged(base, now)
	}
	if err != nil {
		return nil, err
	}
	return now, nil
}

// checkUnchanged returns ErrChanged unless the writer of base can go on from now.
func checkUnchanged(base, now lake.Table) error {
	if _, isShard := base.(*shardTable); isShard && base != now {
		return checkContinues(base.State(), now.State())
	}
	if !same(base.State(), now.State()) {
		return ErrChanged
	}
	return nil
}

// same reports whether two versions of a table differ only in what a writer
// does not rely on, such as their history, properties and manifests.
func same(a, b *lake.State) bool {
	return a.Version == b.Version || a.LedgerCopy == b.LedgerCopy && a.LastFieldID == b.LastFieldID && SameRows(a, b)
}

// SameRows reports whether two versions of a table or shard have the same ledger, schema and files.
func SameRows(a, b *lake.State) bool {
	return a.Ledger == b.Ledger && a.Schema.Equal(b.Schema) && slices.Equal(locations(a), locations(b))
}

func locations(s *lake.State) []string {
	var all []string
	for _, f := range slices.Concat(s.Data, s.Deletes) {
		all = append(all, f.Location)
	}
	slices.Sort(all)
	return all
}
