package ingest

import (
	"context"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/table"
)

// migrate rewrites the table of a writer that has nothing uncommitted, and retires the writer.
func (t *tableRun) migrate(ctx context.Context, w *writer, m *table.Migration) error {
	defer t.retire()
	t.log.Warn("rewriting the table", "why", m.Reason, "files", len(w.table.State().Data))
	ledger := w.ledger.Clone()
	ledger.Memo = w.shard.Memo()
	c := commit.NewRewrite(w.table, ledger, m)
	c.Perish(t.perishes(time.Now()))
	return t.land(ctx, "rewrite", c)
}

func (t *tableRun) land(ctx context.Context, what string, c *commit.Commit) error {
	return t.waits.Retry(ctx, what, func() error {
		_, err := c.Attempt(ctx)
		return err
	})
}
