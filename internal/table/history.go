package table

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/cdc"
)

// A history table keeps every change as a live row. Its index still has each
// key's latest change: to know a connector's repeats, and to fill large values.

// historyOps shows every kind of delete as one, since these rows are visible.
func historyOps(ops []cdc.Op) []cdc.Op {
	shown := slices.Clone(ops)
	for i, op := range shown {
		if op == cdc.Rekey || op == cdc.Tombstone {
			shown[i] = cdc.Delete
		}
	}
	return shown
}

// repeats reports whether row i, whose key has a change already, is in the history. One that loses may be
// new all the same: it was a dead letter, or its key has moved and the partitions are read out of step.
func (c *Change) repeats(i int, latest *entry, old *cdc.Order, wins bool) bool {
	order := &c.orders[i]
	if order.Streamed && order.Position == old.Position && order.Unique() && (!old.Streamed || stateAfter(c.batch.Ops[i]) == latest.state) {
		return true
	}
	return !wins && order.Partition == old.Partition && !c.batch.Replayed
}

// repeatsEvent is repeats for a table without a key, whose index has each event. One statement
// may insert equal rows at one position; they are twins if no other position came between.
func (s *Shard) repeatsEvent(n uint32, row int, order *cdc.Order) bool {
	run := s.memo.Runs[order.Partition]
	if run == nil || run.Position != order.Position {
		first := *order
		run, s.memo.Runs[order.Partition] = &first, &first
	}
	e := s.index.entry(n)
	if e.state == absent || !order.Streamed {
		s.index.set(n, live, s.hot, row, order)
		return false
	}
	apart := max(order.TimestampMs-e.timestampMs, e.timestampMs-order.TimestampMs)
	return apart > cdc.RestartMs || e.partition == order.Partition && e.offset < run.Offset
}

// identify returns what the index knows each row by: its key or, without one, as in a truncate, the whole event.
func (s *Shard) identify(c cdc.Columns, keys []arrow.Array, ops []cdc.Op, orders []cdc.Order) []keyHash {
	var hashes []keyHash
	if len(keys) > 0 {
		hashes = hashKeys(keys)
	} else {
		hashes = make([]keyHash, len(ops))
	}
	var buf []byte
	for row, op := range ops {
		if len(keys) > 0 && op != cdc.Truncate {
			continue
		}
		buf = append(buf[:0], byte(op))
		for _, part := range [...]uint64{orders[row].Major, orders[row].Minor, orders[row].Row} {
			buf = binary.LittleEndian.AppendUint64(buf, part)
		}
		// The source's columns come first and keep their places, and nulls are left out, so a new column changes nothing.
		for i := 0; !cdc.IsMetaField(c.Fields[i]); i++ {
			if c.Arrays[i].IsValid(row) {
				buf = appendCanonical(binary.AppendUvarint(buf, uint64(i)), c.Arrays[i], row)
			}
		}
		h := xxh3.Hash128(buf)
		hashes[row] = keyHash{h.Hi, h.Lo}
	}
	return hashes
}
