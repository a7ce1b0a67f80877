package table

import (
	"context"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// Change is a batch that the shard is sure to take. It is valid until the shard's next Prepare.
type Change struct {
	*conformed // Nil if the batch has no rows for the table.
	batch      *cdc.Batch
	kind       cdc.Kind
	key        []string
	keyForm    uint64
	// orders and entries have one element for each message, if the table needs its index.
	orders  []cdc.Order
	hashes  []keyHash
	entries []uint32
}

// Prepare does all of applying a batch that can fail or wait, and changes nothing that a query or a commit sees.
//
// A poison error is about one of the batch's messages, and a smaller batch finds
// which. The error may also be a failure.Cut or a failure.Yield, or a *Migration if the table must be rewritten first.
func (s *Shard) Prepare(ctx context.Context, b *cdc.Batch, around Surroundings) (_ *Change, err error) {
	c := &Change{batch: b, kind: s.memo.Kind, key: s.memo.Key}
	// Before the first row, bare keys have nothing to delete, and their types would be a guess.
	noDeletes := s.Appends() || c.kind == cdc.Unknown && b.Kind == cdc.Unknown
	if !slices.ContainsFunc(b.Ops, func(op cdc.Op) bool { return op != cdc.Control && (op != cdc.Tombstone || !noDeletes) }) {
		return c, nil
	}
	truncates := b.Ops[0] == cdc.Truncate
	if c.kind, c.key, err = s.admit(b); err != nil {
		return nil, err
	}
	if c.keyForm, err = s.admitKeyForm(b, c.key); err != nil {
		return nil, err
	}
	if truncates && !s.Appends() && !s.history {
		if s.of.Several() {
			return nil, failure.Fatalf("the source table was truncated, and one shard cannot delete the others' rows; run tarn reingest with a --start after the truncate, or with table.shards set to 1")
		}
		c.kind, c.key = s.memo.Kind, s.memo.Key
		c.orders, err = s.orderer.Orders(b.Meta, b.Ops)
		return c, err
	}
	if s.history {
		b.WriteOps(historyOps(b.Ops))
	}
	if c.conformed, err = s.conform(b, c.key); err != nil {
		return nil, err
	}
	indexed := len(c.key) > 0 || s.history && b.Kind == cdc.Changes
	if indexed {
		if c.orders, err = s.orderer.Orders(c.Columns, b.Ops); err != nil {
			return nil, err
		}
	}
	if c.migrates {
		return nil, &Migration{Schema: c.schema, Reason: c.reason, pinned: b.Pinned, from: s.schema, lastFieldID: s.lastFieldID}
	}
	if indexed {
		c.hashes = s.identify(c.Columns, c.keys, b.Ops, c.orders)
		if c.entries, err = s.enter(c.hashes); err != nil {
			return nil, err
		}
	}
	if truncates && !s.Appends() {
		c.kind, c.key = s.memo.Kind, s.memo.Key
		return c, nil
	}
	if err := s.fill(ctx, c, around); err != nil {
		return nil, err
	}
	s.blank(c)
	return c, nil
}

// enter returns the index's entries for a batch's keys.
func (s *Shard) enter(keys []keyHash) ([]uint32, error) {
	s.turn.take()
	defer s.turn.give()
	if err := s.index.check(); err != nil {
		return nil, err
	}
	entries := s.index.find(keys)
	return entries, s.index.share.lost
}

// Revives reports whether a change gives a row to a key that has none, and is old enough for a later delete
// to have been forgotten. That the index has a delete says nothing: it may be an earlier one.
func (s *Shard) Revives(c *Change) bool {
	if !s.Upserts() || s.memo.ForgottenMs == 0 {
		return false
	}
	s.turn.take()
	defer s.turn.give()
	var old cdc.Order
	for i, n := range c.entries {
		op, order := c.batch.Ops[i], &c.orders[i]
		if wins, _ := s.judge(n, op, order, &old); wins && op.HasRow() && s.index.entry(n).state != live && order.TimestampMs <= s.memo.ForgottenMs {
			return true
		}
	}
	return false
}

// admit checks that a batch belongs to the table's stream, and returns the table's kind and key after it.
func (s *Shard) admit(b *cdc.Batch) (cdc.Kind, []string, error) {
	kind, key := s.memo.Kind, s.memo.Key
	switch {
	case kind == cdc.Unknown:
		return b.Kind, b.Key, nil
	case kind == cdc.Changes && b.Kind == cdc.Plain:
		return kind, key, failure.Poisonf("the record is not a change event, as the others of its topic are")
	case kind == cdc.Plain && b.Kind == cdc.Changes:
		return kind, key, failure.Fatalf("the record is a change event, but the table holds plain records; run tarn reingest with a --start after its last plain record")
	case len(key) == 0 || b.Ops[0] == cdc.Truncate || sameNames(key, b.Key):
		return kind, key, nil
	case !b.Declared && len(b.Key) > 0:
		return kind, key, failure.Poisonf("the record's key is (%s), and the table's is (%s)", strings.Join(b.Key, ", "), strings.Join(key, ", "))
	}
	return kind, key, failure.Fatalf("the record's key is (%s), and the table's is (%s); a table keeps its key, so run tarn reingest with a --start after the change, and have the connector take a new snapshot",
		strings.Join(b.Key, ", "), strings.Join(key, ", "))
}

// admitKeyForm returns the table's KeyForm after a batch. Producers choose the partition by a key's bytes, so in another form it goes to any shard.
func (s *Shard) admitKeyForm(b *cdc.Batch, key []string) (uint64, error) {
	switch {
	case !s.of.Several() || s.history || len(key) == 0 || b.KeyForm == 0:
		return s.memo.KeyForm, nil
	case s.memo.KeyForm != 0 && s.memo.KeyForm != b.KeyForm:
		return 0, failure.Fatalf("the record's key has another schema or schema id than the table's first, which sends keys to other partitions, so one could get a row in two shards; " +
			"set table.shards to 1 and run tarn reingest, or pass over a stray record with tarn offsets reset")
	}
	return b.KeyForm, nil
}

func sameNames(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}

// blank empties the rows that record a delete or were filtered out. They are
// written, and may carry old values that no filter or mask has seen.
func (s *Shard) blank(c *Change) {
	if len(c.key) == 0 {
		return
	}
	var rows []int32
	for i, op := range c.batch.Ops {
		if op.IsFiltered() || op == cdc.Delete {
			rows = append(rows, int32(i))
		}
	}
	for i, f := range c.Fields {
		if !cdc.IsMetaField(f) && !s.orderer.Needs(f) && !slices.Contains(c.key, record.SourceName(f)) &&
			slices.ContainsFunc(rows, func(row int32) bool { return c.Arrays[i].IsValid(int(row)) }) {
			c.Arrays[i] = record.Overlay(c.Arrays[i], rows, record.Nulls(f.Type, len(rows)))
		}
	}
}
