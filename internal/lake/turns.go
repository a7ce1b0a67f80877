package lake

import (
	"context"
	"sync"

	"github.com/tarnstream/tarn/internal/failure"
)

// Turns serves Table.Turn for the tables of a catalog.
type Turns struct {
	places sync.Map // A channel with one place for each table, by name.
}

// Take waits for a table's turn.
func (t *Turns) Take(ctx context.Context, table string) (done func(), _ error) {
	found, _ := t.places.LoadOrStore(table, make(chan struct{}, 1))
	turn := found.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, failure.Retriablef("wait for another shard's commit to table %s: %w", table, ctx.Err())
	}
}
