package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
)

// Sketch follows a table's kind, key and schema through batches as a Shard would, and keeps no row.
type Sketch struct{ shard *Shard }

// NewSketch starts from what a table has committed. copies says that it is copy-on-write.
func NewSketch(state *lake.State, memo Memo, settings Settings, copies bool) Sketch {
	s := emptyShard(state, settings.Shard, copies)
	s.memo, s.history, s.orderer = memo, settings.History, cdc.NewOrderer(settings.Order, memo.Restarts)
	return Sketch{s}
}

// Add takes a batch, or says why the table would not. A poison error is about one of its messages.
func (k Sketch) Add(b *cdc.Batch) error {
	s := k.shard
	if b.Kind == cdc.Unknown || !slices.ContainsFunc(b.Ops, func(op cdc.Op) bool { return op.HasRow() || op.IsFiltered() || op == cdc.Delete }) {
		return nil
	}
	kind, key, err := s.admit(b)
	if err != nil {
		return err
	}
	next, err := s.conform(b, key)
	if err == nil && len(key) > 0 {
		_, err = s.orderer.Orders(next.Columns, b.Ops)
	}
	if err == nil {
		s.memo.Kind, s.memo.Key, s.schema, s.lastFieldID = kind, key, next.schema, next.lastFieldID
	}
	return err
}

// Memo has the table's kind and key.
func (k Sketch) Memo() Memo { return k.shard.memo }

// Schema returns the table's columns.
func (k Sketch) Schema() *arrow.Schema { return k.shard.schema }
