package ingest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/table"
)

func (w *writer) Freeze(periodic bool) pipeline.Commit {
	w.behind = w.Full()
	switch {
	case w.ignored:
	case w.outdated:
		return reload{}
	case w.dirty || w.drifted():
		return w.freeze()
	case periodic:
		return &refresh{w: w, table: w.table}
	}
	return nil
}

func (w *writer) freeze() *flush {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := &flush{w: w, seal: w.shard.Freeze(), letters: w.letters, cursors: w.cursors.freeze(), delivered: w.delivered}
	if len(w.letters) > 0 {
		w.ledger.Letters.Table = cmp.Or(w.ledger.Letters.Table, w.run.pipeline.errorsTable())
		w.ledger.Letters.Sequence++
		f.delivered = false
	}
	if w.shard.Upserts() {
		w.ledger.NoteAge(&w.committed, time.Now(), time.Duration(w.run.Table.TombstoneTTL))
	}
	if w.table.Copier() != nil {
		f.seal.Pack(w.packing())
		f.repack, w.repack = w.repack, nil
	}
	w.ledger.Fresh = w.fresh.rows.UTC()
	ledger := w.ledger.Clone()
	ledger.Memo = f.seal.Memo
	f.commit = commit.New(w.table, ledger, f.write)
	f.commit.Perish(w.run.perishes(time.Now()))
	w.dirty, w.frozen, w.letters, w.letterBytes = false, true, nil, 0
	w.dirtySince, w.frozenSince = time.Time{}, w.dirtySince
	return f
}

// packing says how the next commit fills the files of a copy-on-write table.
func (w *writer) packing() table.Packing {
	p := table.Packing{FileBytes: int64(w.run.Table.Compact.FileSize), Thorough: w.repack != nil}
	if w.shard.Upserts() {
		p.Horizon = w.committed.CommittedBy(time.Now().Add(-time.Duration(w.run.Table.TombstoneTTL)))
	}
	return p
}

// perishes returns by when a shard must commit the files that it began to write at a time. Shard 0 cannot tell them from orphans.
func (t *tableRun) perishes(began time.Time) time.Time {
	return began.Add(max(time.Duration(t.Table.Retain.Orphans), time.Hour) / 2)
}

// install takes a later version of the table, with the columns that other shards have given it. It must be called with mu held.
func (w *writer) install(t lake.Table) {
	if w.table = t; w.ledger.Shard.Several() && !w.shard.Absorb(t.State()) {
		w.outdated = true
	}
}

// reload stands in for the commit of a writer that is outdated.
type reload struct{}

func (reload) Attempt(context.Context) error { return commit.ErrChanged }
func (reload) Done()                         {}

// commitNow commits while no loop runs. After an error the writer must be retired.
func (w *writer) commitNow(ctx context.Context) error { return w.land(ctx, w.freeze()) }

func (w *writer) land(ctx context.Context, c pipeline.Commit) error {
	err := w.run.waits.Retry(ctx, "commit", func() error { return c.Attempt(ctx) })
	if err == nil {
		c.Done()
	}
	return err
}

// flush commits a seal with its ledger and outbox, and then delivers the outbox.
type flush struct {
	w       *writer
	seal    *table.Seal
	letters []deadletter.Letter
	cursors map[int32]frozenCursor
	commit  *commit.Commit
	repack  *repack

	result    lake.Table
	delivered bool
}

func (f *flush) write(ctx context.Context, base lake.Table, ledger *commit.Ledger) (lake.Change, error) {
	if err := f.writeCursors(ctx, base, ledger); err != nil {
		return lake.Change{}, err
	}
	if len(f.letters) > 0 {
		location, err := deadletter.WriteOutbox(ctx, f.w.run.pipeline.in.Lake, base, f.letters)
		if err != nil {
			return lake.Change{}, err
		}
		ledger.Letters.Outbox, f.letters = append(slices.Clone(ledger.Letters.Outbox), location), nil
	}
	change, err := f.seal.Write(ctx, base)
	ledger.ForgottenMs = f.seal.ForgottenMs()
	return change, err
}

func (f *flush) Attempt(ctx context.Context) (err error) {
	if f.result == nil {
		if f.result, err = f.w.run.pipeline.in.budget.attempt(ctx, f.w.claim, f.commit); err != nil {
			return err
		}
	}
	if f.delivered {
		return nil
	}
	return f.w.deliver(ctx, f.result, f.commit.Ledger().Letters)
}

func (f *flush) Done() {
	w := f.w
	w.mu.Lock()
	w.shard.Install(f.seal, f.result.State())
	w.install(f.result)
	if f.repack != nil {
		f.repack.from, f.repack.to = f.seal.Copied()
	}
	w.committed, w.frozen, w.frozenSince = f.commit.Ledger(), false, time.Time{}
	w.ledger.Letters.Outbox = w.committed.Letters.Outbox
	f.installCursors()
	w.mu.Unlock()
	w.run.unclaimed = false
	w.noteDelivered()
	w.hold(w.shard.HeldBytes() + w.letterBytes)
	w.run.count(func(c *Counters) { c.Commits++ })
	w.askForRound()
}

// deliver brings the table of dead letters in line with a committed ledger. A reingest's letters wait for the swap.
func (w *writer) deliver(ctx context.Context, at lake.Table, box commit.Letters) error {
	t := w.run
	if t.replaces != nil {
		return nil
	}
	defer t.pipeline.in.stored.forget()
	return t.pipeline.in.office(cmp.Or(box.Table, t.pipeline.errorsTable()), t.pipeline.Table.Upkeep).Deliver(ctx, t.name, at, box)
}

func (w *writer) noteDelivered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.owesLetters() {
		w.fresh.letters = w.fresh.rows
	}
	if w.delivered = true; w.run.replaces == nil {
		w.ledger.Letters.Outbox = nil
	}
}

// refresh stands in for the commit of an idle table, which makes no snapshot but must notice what other engines do.
type refresh struct {
	w     *writer
	table lake.Table
}

func (r *refresh) Attempt(ctx context.Context) error {
	now, err := commit.Refresh(ctx, r.table)
	if err == nil {
		r.table = now
	}
	return err
}

func (r *refresh) Done() {
	r.install()
	r.w.askForRound()
}

func (r *refresh) install() {
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	r.w.install(r.table)
}
