package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// replace ends a reingest. It has staging catch up with the stopped shards, so that no query of theirs goes back
// in time, and then gives its files to the table. t is the table's first shard, which may be held elsewhere.
func (t *tableRun) replace(ctx context.Context, stopped, staging []*tableRun) (result ReingestResult, err error) {
	waits, catalog := staging[0].waits, t.pipeline.in.Lake
	// The table is read before the ends, so the swap is fenced against whatever another writer commits beyond them.
	old := replaced{ledgered: ledgered{name: t.name}, format: t.Table.Format}
	if err := waits.Retry(ctx, "table", func() error { return old.load(ctx, t.pipeline.in) }); err != nil {
		return result, err
	}
	if err := catchUp(ctx, staging); err != nil {
		return result, err
	}
	var next built
	if err := waits.Retry(ctx, "table", func() error { return next.load(ctx, staging) }); err != nil {
		return result, err
	}
	ledger := commit.Merge(next.ledgers)
	if err := staging[0].replaces.checkShrunk(&old.ledger, &ledger); err != nil {
		return result, err
	}
	if len(stopped) == t.shards {
		var c *commit.Commit
		if c, err = next.replacing(&old, t.Table.Layout); err == nil {
			err = t.land(ctx, "swap", c)
		}
	} else {
		err = waits.Retry(ctx, "swap", func() error { return next.overtake(ctx, old, t.pipeline.in, t.Table.Layout) })
	}
	if err != nil {
		return result, err
	}
	t.pipeline.in.Log.Info("reingested", "table", t.name, "rows_before", old.ledger.LiveRows, "rows", ledger.LiveRows)
	for _, run := range slices.Concat(stopped, staging) {
		run.retire()
		run.mu.Lock()
		run.progress = nil
		run.mu.Unlock()
	}
	err = t.waits.Retry(ctx, "table", func() error {
		for _, run := range stopped {
			if _, err := run.open(ctx); err != nil { // Delivers the dead letters.
				return err
			}
		}
		return catalog.Drop(ctx, staging[0].name)
	})
	if err != nil {
		// The next load delivers the letters, and the next reingest drops the name.
		t.log.Warn("the new table is in place, but tidying up was cut short", "leftover", staging[0].name, "error", err)
	}
	return ReingestResult{Table: t.name, RowsBefore: old.ledger.LiveRows, Rows: ledger.LiveRows, Outcomes: ledger.Outcomes()}, nil
}

// built is what a reingest has made.
type built struct {
	state   *lake.State
	schema  *arrow.Schema
	ledgers []commit.Ledger
}

func (b *built) load(ctx context.Context, staging []*tableRun) error {
	first := staging[0].writer.Load()
	*b = built{state: first.table.State(), schema: first.shard.Schema()}
	for _, t := range staging {
		w := t.writer.Load()
		ledger := w.ledger.Clone()
		ledger.Memo, ledger.CommitID = w.shard.Memo(), w.committed.CommitID
		b.ledgers = append(b.ledgers, ledger)
	}
	if len(staging) == 1 {
		return nil
	}
	// A shard that has finished does not know what the others did to the table afterwards.
	whole, err := commit.Whole(first.table).Reload(ctx)
	if err != nil {
		return err
	}
	stored, err := commit.ReadLedgers(whole.State())
	if err != nil {
		return err
	}
	for i, t := range staging {
		var now commit.Ledger
		if len(stored) == len(staging) {
			now = stored[i]
		}
		if now.CommitID != t.writer.Load().committed.CommitID {
			return failure.Fatalf("table %s was changed meanwhile, as by a reingest on another node; let that finish", t.name)
		}
	}
	if b.state = whole.State(); b.state.Schema != nil {
		b.schema = b.state.Schema
	}
	return nil
}

// replacing prepares the commit that puts b in the place of old.
func (b *built) replacing(old *replaced, layout lake.Layout) (*commit.Commit, error) {
	firstID := 1 << 31
	for _, f := range b.schema.Fields() {
		firstID = min(firstID, record.FieldID(f))
	}
	if state := old.table.State(); state.LastFieldID >= firstID && state.Version != "" {
		return nil, failure.Fatalf("the table has gained columns whose ids the new one uses; run the command again with --restart")
	}
	for i := range b.ledgers {
		l := &b.ledgers[i]
		l.Resets, l.Rebuild = slices.Clone(old.ledger.Resets), ""
		inheritCursorFiles(l, &old.ledger)
		for r := range l.Resets {
			l.Resets[r].Moves = slices.DeleteFunc(slices.Clone(l.Resets[r].Moves), func(m commit.Move) bool { return !l.Shard.Owns(int(m.Partition)) })
		}
	}
	change := lake.Change{Schema: b.schema, Key: table.KeyColumns(b.schema, commit.Merge(b.ledgers).Key), Add: b.state.Data, Deletes: b.state.Deletes}
	return commit.NewReplacement(old.table.With(layout), b.ledgers, change), nil
}

// overtake replaces a table whose shards on other nodes go on committing. What they have read beyond b, they read again.
// It may be repeated.
func (b *built) overtake(ctx context.Context, old replaced, in *Ingester, layout lake.Layout) error {
	began, ours := old.ledger, commit.Merge(b.ledgers)
	return commit.Contend(ctx, old.table, func() error {
		if err := old.load(ctx, in); err != nil || oneGeneration(&old.ledger, &ours) {
			return err
		}
		if began.CommitID != "" && !oneGeneration(&old.ledger, &began) || len(old.ledger.Resets) > len(began.Resets) {
			return failure.Fatalf("table %s was reset or replaced meanwhile; run the command again", old.name)
		}
		c, err := b.replacing(&old, layout)
		if err == nil {
			_, err = c.Attempt(ctx)
		}
		return err
	})
}

// replacedEvery is how often a failed shard in a cluster looks whether another node has reingested its table.
const replacedEvery = 2 * time.Second

// awaitOperation returns the next operation, or nil once ctx has ended or there is a reason to try ingest again.
func (t *tableRun) awaitOperation(ctx context.Context) *operation {
	var failed *commit.Ledger
	for look := time.NewTimer(0); ; look.Reset(replacedEvery) {
		if !t.pipeline.in.clustered() {
			look.Stop()
		}
		select {
		case op := <-t.operations:
			return op
		case <-ctx.Done():
			return nil
		case <-look.C:
		}
		now := replaced{ledgered: ledgered{name: t.name}, format: t.Table.Format}
		looking, cancel := context.WithTimeout(ctx, replacedEvery)
		err := now.load(looking, t.pipeline.in)
		cancel()
		switch {
		case err != nil:
		case failed == nil || failed.CommitID == "" && now.ledger.CommitID == "":
			failed = &now.ledger
		case !oneGeneration(failed, &now.ledger):
			return nil
		}
	}
}
