package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// ErrShardCount means that a table was made with another number of shards than was asked for.
var ErrShardCount = errors.New("a table keeps its number of shards")

// Shard returns a table as the writer of one of its count shards sees it: with only that shard's files and ledger. Its commits
// carry the other shards' ledgers forward, and only shard 0 expires snapshots and finds orphans. With one shard it is the table itself.
func Shard(t lake.Table, index, count int) (lake.Table, error) {
	if count <= 1 {
		_, err := readCounted(t.State(), 1)
		return t, err
	}
	of := lake.Shard{Index: index, Count: count}
	return (&shardTable{of: of, restUntil: new(atomic.Pointer[time.Time])}).at(t.Of(of))
}

func readCounted(state *lake.State, count int) (storedLedger, error) {
	stored, err := readStored(state)
	if has := len(stored.Shards); err == nil && has != 0 && has != count {
		err = failure.Fatalf("table.shards is %d, but the table was made with %d, and %w; restore the setting, or run tarn reingest", count, has, ErrShardCount)
	}
	return stored, err
}

// shardTable is one shard of a table that has several, at one version.
type shardTable struct {
	lake.Table // Has the shard's files, and the ledger of the whole table.
	of         lake.Shard
	stored     storedLedger
	// stream is the ledger of a shard that knows best what feeds the table.
	stream Ledger
	state  lake.State
	// restUntil is when the shard may commit again. Its versions share it.
	restUntil *atomic.Pointer[time.Time]
}

// at returns the shard at another version.
func (s *shardTable) at(t lake.Table) (lake.Table, error) {
	whole := t.State()
	stored, err := readCounted(whole, s.of.Count)
	if err != nil {
		return nil, err
	}
	ledgers, err := stored.ledgers()
	if err != nil {
		return nil, err
	}
	if whole.Stray != "" && ledgers == nil {
		return nil, ErrNotOurs
	} else if whole.Stray != "" {
		return nil, failure.Fatalf("another engine has written %s, whose rows are not all of one shard; give them their %s, in a table partitioned by that, or run tarn reingest", whole.Stray, lake.ShardColumn)
	}
	next := &shardTable{Table: t, of: s.of, stored: stored, state: *whole, restUntil: s.restUntil}
	for _, l := range ledgers {
		if next.stream.Kind == cdc.Unknown && l.CommitID != "" {
			next.stream = l
		}
	}
	d := stored.doubtOf(s.of.Index, whole)
	next.state.Ledger, next.state.LedgerCopy, next.state.Foreign, next.state.Rewritten = "", "", d.Foreign, d.Rewritten
	if ledgers == nil || ledgers[s.of.Index].CommitID == "" {
		return next, nil
	}
	if own := stored.alone(s.of.Index); d.Copied {
		next.state.LedgerCopy = own
	} else {
		next.state.Ledger = own
	}
	return next, nil
}

func (s *shardTable) State() *lake.State { return &s.state }

func (s *shardTable) With(layout lake.Layout) lake.Table {
	next := *s
	next.Table = s.Table.With(layout)
	return &next
}

// Reload returns ErrChanged if the table can no longer be taken as this shard. A new load says why.
func (s *shardTable) Reload(ctx context.Context) (lake.Table, error) {
	now, err := s.Table.Reload(ctx)
	switch {
	case err != nil:
		return nil, err
	case now == s.Table:
		return s, nil
	}
	return s.later(now)
}

func (s *shardTable) later(t lake.Table) (lake.Table, error) {
	next, err := s.at(t)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrChanged, err.Error())
	}
	return next, nil
}

// Commit takes a change with the shard's own ledger and schema.
func (s *shardTable) Commit(ctx context.Context, change lake.Change) (lake.Table, error) {
	if change.Schema = table.Reconcile(change.Schema, &s.state); change.Schema == nil {
		return nil, ErrClash
	}
	return s.commitTo(ctx, s.Table, change)
}

// commitTo commits to this version, as t sees it.
func (s *shardTable) commitTo(ctx context.Context, t lake.Table, change lake.Change) (lake.Table, error) {
	stored, err := parseStored(change.Ledger)
	if err != nil {
		return nil, err
	}
	own, err := parseEntry(stored.Shards[0])
	if err != nil {
		return nil, err
	}
	other := &s.stream
	if other.CommitID != "" && (other.Topic != own.Topic || other.Source != own.Source) || other.Kind != cdc.Unknown && own.Kind != cdc.Unknown && !sameStream(&own, other) {
		return nil, fmt.Errorf("%w, which gave it another topic, kind or key", ErrChanged)
	}
	if other.Kind != cdc.Unknown {
		change.Key = table.KeyColumns(change.Schema, other.Key)
	}
	if change.Ledger, err = s.stored.with(s.of, stored, s.Table.State()); err != nil {
		return nil, err
	}
	next, err := t.Commit(ctx, change)
	if errors.Is(err, lake.ErrMisplaced) {
		return nil, fmt.Errorf("%w: %w", ErrChanged, err)
	} else if err != nil {
		return nil, err
	}
	if t != s.Table {
		next = next.Of(s.of)
	}
	return s.later(next)
}

func sameStream(a, b *Ledger) bool {
	return a.Kind == b.Kind && a.History == b.History && (a.KeyForm == b.KeyForm || a.KeyForm == 0 || b.KeyForm == 0) &&
		slices.Equal(slices.Sorted(slices.Values(a.Key)), slices.Sorted(slices.Values(b.Key)))
}

func (s *shardTable) Expire(ctx context.Context, keep lake.Keep) (lake.Table, func(context.Context) (lake.Garbage, error), error) {
	if s.of.Index != 0 {
		return s, nil, nil
	}
	now, find, err := s.Table.Expire(ctx, keep)
	if err != nil || now == s.Table {
		return s, find, err
	}
	now, err = s.later(now)
	return now, find, err
}

func (s *shardTable) Orphans(ctx context.Context, before time.Time, others ...string) (lake.Garbage, error) {
	if s.of.Index != 0 {
		return lake.Garbage{}, nil
	}
	return s.Table.Orphans(ctx, before, others...)
}

// Whole returns all of a table, at the version of one of its shards.
func Whole(t lake.Table) lake.Table {
	if s, ok := t.(*shardTable); ok {
		return s.Of(lake.Shard{Index: lake.AllShards, Count: s.of.Count})
	}
	return t
}

// checkContinues returns ErrChanged unless a later version of a shard differs only in what other shards may change.
func checkContinues(a, b *lake.State) error {
	switch {
	case a.Ledger != b.Ledger || a.LedgerCopy != b.LedgerCopy || !slices.Equal(locations(a), locations(b)) || a.Schema != nil && b.Schema == nil:
		return ErrChanged
	case a.Schema != nil && table.Reconcile(a.Schema, b) == nil:
		return ErrClash
	}
	return nil
}

// follows reports whether a shard is as a change to it at base has left it. Other shards may have committed since.
func follows(base *lake.State, change *lake.Change, now *lake.State) bool {
	if now.Ledger != change.Ledger || now.Foreign || table.Reconcile(change.Schema, now) == nil {
		return false
	}
	missing := map[string]bool{}
	for _, f := range slices.Concat(base.Data, change.Add) {
		missing[f.Location] = true
	}
	for _, f := range change.Remove {
		delete(missing, f.Location)
	}
	return len(now.Data) == len(missing) && !slices.ContainsFunc(now.Data, func(f lake.File) bool { return !missing[f.Location] })
}
