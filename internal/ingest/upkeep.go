package ingest

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/table"
)

// CompactResult says what a forced round did to a table.
type CompactResult struct {
	Table       string `json:"table"`
	FilesBefore int    `json:"files_before"`
	Files       int    `json:"files"`
	compact.Work
}

// Compact commits the named tables or pipelines, and then does all their upkeep, due or not. No names means all.
func (in *Ingester) Compact(ctx context.Context, names []string) ([]CompactResult, error) {
	tables, err := in.fed(names)
	if err != nil {
		return nil, err
	}
	in.forcing.Add(1)
	defer in.forcing.Add(-1)
	var mu sync.Mutex
	var results []CompactResult
	_, err = together(tables, func(t *tableRun) error {
		result, err := t.compact(ctx)
		if mu.Lock(); err == nil {
			results = append(results, result)
		}
		mu.Unlock()
		return err
	})
	return MergeCompactions([][]CompactResult{results}), err
}

func (t *tableRun) compact(ctx context.Context) (result CompactResult, _ error) {
	force := func(ctx context.Context, o *owner) (err error) {
		if err := o.Commit(ctx); err != nil {
			return err
		}
		result = CompactResult{Table: t.name, FilesBefore: o.w.status(true).Files}
		result.Work, err = t.keeper.Round(ctx, o, compact.Forced)
		result.Files = o.w.status(true).Files
		return err
	}
	if o := t.owner.Load(); o != nil {
		beside, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(o.feeding, cancel)()
		switch err := force(beside, o); {
		case err != nil && ctx.Err() != nil:
			return result, context.Cause(ctx)
		case err == nil || o.feeding.Err() == nil && !errors.Is(err, compact.ErrInterrupted) && !errors.Is(err, commit.ErrChanged):
			return result, err
		}
	}
	err := t.exclusively(ctx, func(ctx context.Context) (bool, error) {
		for {
			w, err := t.open(ctx)
			if err == nil {
				err = force(ctx, &owner{w: w})
			}
			if !errors.Is(err, commit.ErrChanged) {
				return false, err
			}
			t.retire()
		}
	})
	return result, err
}

// keepUp does a round of upkeep after each of the writer's commits, and each time that it finds nothing to commit.
func (t *tableRun) keepUp(forced owner) {
	o := &owner{w: forced.w, loop: forced.loop, feeding: forced.feeding, unasked: true}
	for {
		select {
		case effort := <-o.w.rounds:
			// Its status has the error.
			if _, err := t.keeper.Round(o.loop.Paced(o.feeding), o, effort); t.shard > 0 && errors.Is(err, fs.ErrNotExist) {
				// After a long pause, shard 0 may have deleted files that this one had replaced, but had yet to read the keys of.
				_ = o.Do(o.feeding, func(h compact.Held) { o.w.outdated = h.Shard.Unsettled() != nil })
			}
		case <-o.feeding.Done():
			return
		}
	}
}

// askForRound replaces any request that is still waiting.
func (w *writer) askForRound() {
	select {
	case <-w.rounds:
	default:
	}
	if w.behind {
		w.rounds <- compact.Light
	} else {
		w.rounds <- compact.Usual
	}
}

// owner is a writer as a compact.Owner. It goes through the loop, if one runs.
type owner struct {
	w       *writer
	loop    *pipeline.Loop[*cdc.Batch]
	feeding context.Context // Ends with the loop.
	unasked bool
}

// yields reports whether to leave the table alone: an operator may have paused it for another engine to work on.
func (o *owner) yields() bool { return o.unasked && o.w.run.paused.Load() }

func (o *owner) Do(ctx context.Context, f func(compact.Held)) error {
	err := compact.ErrInterrupted
	locked := func() {
		o.w.mu.Lock()
		defer o.w.mu.Unlock()
		if !o.w.outdated {
			err = nil
			f(compact.Held{Shard: o.w.shard, Table: o.w.table, CommittedBy: o.w.committed.CommittedBy})
		}
	}
	if o.loop == nil {
		locked()
	} else if o.yields() || !o.loop.Do(ctx, locked) {
		return compact.ErrInterrupted
	}
	return err
}

func (o *owner) Lapse(ctx context.Context, rows *table.Lapse) error {
	return o.Do(ctx, func(h compact.Held) {
		h.Shard.Lapse(rows)
		o.w.dirty = true
	})
}

func (o *owner) Commit(ctx context.Context) error {
	switch {
	case o.loop != nil:
		return o.loop.Commit(ctx)
	case o.w.dirty:
		return o.w.commitNow(ctx)
	}
	return nil
}

// repack is what a thorough commit to a copy-on-write table has done. The writer's mu guards it.
type repack struct{ from, to []lake.File }

func (o *owner) Repack(ctx context.Context) (from, to []lake.File, err error) {
	r := new(repack)
	if err = o.Do(ctx, func(compact.Held) { o.w.repack, o.w.dirty = r, true }); err == nil {
		err = o.Commit(ctx)
	}
	o.w.mu.Lock()
	defer o.w.mu.Unlock()
	return r.from, r.to, err
}

// between lands a commit in its turn among the writer's own. begin returns nil to withdraw it.
func (o *owner) between(ctx context.Context, begin func() pipeline.Commit) error {
	var c pipeline.Commit
	if o.loop == nil {
		if c = begin(); c != nil {
			return o.w.land(ctx, c)
		}
		return compact.ErrInterrupted
	}
	landed := o.loop.Between(ctx, func() pipeline.Commit {
		if !o.yields() {
			c = begin()
		}
		return c
	})
	if !landed || c == nil {
		return compact.ErrInterrupted
	}
	return nil
}

func (o *owner) Swap(ctx context.Context, c *table.Compaction) ([]uint32, error) {
	s := &swap{w: o.w, compaction: c}
	err := o.between(ctx, func() pipeline.Commit {
		if s.commit = commit.NewSwap(o.w.table, o.w.committed.Clone(), o.w.shard, c); s.commit == nil {
			return nil
		}
		s.commit.Perish(o.w.run.perishes(c.Began))
		return s
	})
	if err != nil {
		return nil, err
	}
	return s.ids, nil
}

// swap commits a compaction.
type swap struct {
	w          *writer
	compaction *table.Compaction
	commit     *commit.Commit
	result     lake.Table
	ids        []uint32
}

func (s *swap) Attempt(ctx context.Context) (err error) {
	s.result, err = s.commit.Attempt(ctx)
	return err
}

func (s *swap) Done() {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.ids = s.w.shard.InstallCompaction(s.compaction, s.result.State())
	s.w.install(s.result)
	s.w.committed = s.commit.Ledger()
}

func (o *owner) Expire(ctx context.Context, keep lake.Keep) (compact.Expired, error) {
	e := &expiry{refresh: refresh{w: o.w}, keep: keep}
	err := o.between(ctx, func() pipeline.Commit {
		e.table = o.w.table
		return e
	})
	if err != nil {
		return compact.Expired{}, err
	}
	return e.expired, e.err
}

// expiry expires snapshots. It tries once, and keeps its failure to itself, so that it never holds up a commit.
type expiry struct {
	refresh
	keep    lake.Keep
	expired compact.Expired
	err     error
}

func (e *expiry) Attempt(ctx context.Context) error {
	if e.table, e.expired, e.err = commit.Expire(ctx, e.table, e.keep); e.err == nil {
		return nil
	}
	// It may have landed, or failed because the table has changed.
	if err := e.refresh.Attempt(ctx); errors.Is(err, commit.ErrChanged) {
		return err
	}
	return nil
}

func (e *expiry) Done() { e.install() }
