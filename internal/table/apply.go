package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/cdc"
)

// Result counts the messages of a batch by outcome.
type Result struct {
	Applied, Stale, Filtered, Control int64
	// Failovers counts those that log order decided because commit times contradicted positions.
	Failovers int64
}

// Apply applies a prepared batch.
func (s *Shard) Apply(c *Change) (result Result) {
	ops := c.batch.Ops
	truncates := c.orders != nil && ops[0] == cdc.Truncate && !s.Appends()
	switch {
	case truncates && s.repeatsTruncate(c):
		return Result{Stale: 1}
	case truncates && c.conformed == nil:
		s.truncate()
		return Result{Applied: 1}
	case c.conformed == nil:
		return Result{Control: int64(len(ops))}
	}
	s.memo.Kind, s.memo.Key, s.memo.History, s.view = c.kind, c.key, s.history, nil
	s.memo.KeyForm = c.keyForm
	s.adopt(c.schema, c.lastFieldID)
	s.hot.entries = append(s.hot.entries, c.entries...)
	if len(c.key) > 0 && !truncates {
		result = s.upsert(c)
	} else {
		result = s.appendRows(c)
	}
	s.hot.append(s.schema, c.Arrays)
	s.repoint(repointFactor * len(ops))
	s.memo.LatestMs = max(s.memo.LatestMs, int64(slices.Max(c.Get(cdc.TimestampColumn).(*array.Timestamp).TimestampValues()))/1000)
	return result
}

// Pass notes that a partition's next message was not applied, so that a null value after it echoes no delete.
func (s *Shard) Pass(partition int32) { delete(s.memo.Deleting, partition) }

// Replay is Apply for messages from before their partition's present offset. They keep their place in the order.
func (s *Shard) Replay(partition int32, c *Change) Result {
	deleting, afterDelete := s.memo.Deleting[partition]
	delete(s.memo.Deleting, partition)
	result := s.Apply(c)
	if delete(s.memo.Deleting, partition); afterDelete {
		s.memo.Deleting[partition] = deleting
	}
	return result
}

func (s *Shard) adopt(schema *arrow.Schema, lastFieldID int) {
	if schema == s.schema {
		return
	}
	s.schema, s.lastFieldID = schema, lastFieldID
	s.hot.widen(schema)
	if s.frozen != nil {
		s.frozen.widen(schema)
	}
}

func (s *Shard) appendRows(c *Change) (result Result) {
	for i, offset := range c.Get(cdc.OffsetColumn).(*array.Int64).Int64Values() {
		switch op := c.batch.Ops[i]; {
		case op == cdc.Control || op == cdc.Tombstone:
			result.Control++
		case op.IsFiltered():
			result.Filtered++
		case c.entries != nil && s.repeatsEvent(c.entries[i], s.hot.rows+i, &c.orders[i]):
			result.Stale++
		default:
			s.count(offset, 1)
			result.Applied++
			continue
		}
		s.hot.drop(s.hot.rows + i)
	}
	return result
}

// count adds a row to the live ones, or with -1 takes it away.
func (s *Shard) count(offset, sign int64) {
	s.memo.LiveRows += sign
	s.memo.OffsetSum += sign * offset
}

// judge reports whether a change replaces what the index has for its key. It reads that into old.
func (s *Shard) judge(n uint32, op cdc.Op, order, old *cdc.Order) (wins, failover bool) {
	if s.memo.Truncate != nil && !s.history && !order.Survives(s.memo.Truncate) {
		return false, false
	}
	if s.index.entry(n).state == absent {
		return true, false
	}
	s.order(n, old)
	// The two halves of a primary key's change share a position. Under a table.key that stays the same, the create is the later.
	if order.Partition != old.Partition && order.Streamed && old.Streamed && order.Position == old.Position && order.Unique() {
		switch state := s.index.entry(n).state; {
		case state == live && (op == cdc.Delete || op == cdc.Rekey):
			return false, false
		case state == deleted && op == cdc.Create:
			return true, false
		}
	}
	if op == cdc.Create && s.index.entry(n).state == deleted && order.Waited(old) {
		return true, false
	}
	// What was filtered out may have been a create.
	if (op == cdc.Create || op == cdc.Filtered) && order.SurelyWaited(old) {
		return true, false
	}
	// A change that a create has waited for arrives after it if it was a dead letter, or if the key has moved.
	wins, failover = order.Wins(old)
	return wins && !old.Waited(order), failover
}

// upsert decides each change of a batch that is about to be appended to the hot segment.
func (s *Shard) upsert(c *Change) (result Result) {
	hot, partition := s.hot, c.orders[0].Partition
	deleting, afterDelete := s.memo.Deleting[partition]
	var keepers []int32
	var old cdc.Order
	for i, op := range c.batch.Ops {
		s.index.warm(c.entries, i)
		row, order, n := hot.rows+i, &c.orders[i], c.entries[i]
		echo := op == cdc.Tombstone && afterDelete && deleting == c.hashes[i]
		deleting, afterDelete = c.hashes[i], op == cdc.Delete || op == cdc.Rekey
		if echo || op == cdc.Control {
			hot.drop(row)
			result.Control++
			continue
		}

		e := s.index.entry(n)
		wins, failover := s.judge(n, op, order, &old)
		keep := wins
		switch {
		case e.state == absent && c.kind == cdc.Changes && op == cdc.FilteredRead:
			keep = false // Nothing older can follow, so there is no delete to record.
		case s.history && op.IsFiltered() && c.kind != cdc.Changes:
			keep = false
		case s.history:
			// A filtered change is kept as a deleted row, so that no later one is filled from before it.
			keep = e.state == absent || !c.repeats(i, e, &old, wins)
		}
		switch {
		case op.IsFiltered():
			result.Filtered++
		case keep:
			result.Applied++
		default:
			result.Stale++
		}
		if failover {
			result.Failovers++
		}
		if !keep {
			hot.drop(row)
			continue
		}

		if !order.Streamed && s.orderer.Keeps() {
			if e.state != absent && wins {
				order.Position, order.CommitMs = old.Position, old.CommitMs
				order.Streamed = order.Dialect != 0 && op.Positioned() // As a rebuild would read it.
			}
			keepers = append(keepers, int32(i))
		}
		s.place(c, i, wins)
	}
	if delete(s.memo.Deleting, partition); afterDelete {
		s.memo.Deleting[partition] = deleting
	}
	s.orderer.Record(c.Columns, keepers, c.orders)
	return result
}

// place keeps row i of a change. If it is the latest for its key, the index points at it.
func (s *Shard) place(c *Change, i int, latest bool) {
	op, row, order, n := c.batch.Ops[i], s.hot.rows+i, &c.orders[i], c.entries[i]
	if op.HasRow() || s.history && !op.IsFiltered() {
		s.count(order.Offset, 1)
	} else {
		s.hot.deleted.Add(row)
	}
	if op == cdc.Rekey {
		s.hot.pinned.Add(row)
		s.handovers[c.Get(cdc.LSNColumn).(*array.Int64).Value(i)] = location{s.hot.id, uint32(row)}
	}
	if !latest {
		return
	}
	if !s.history {
		s.remove(s.index.entry(n))
	}
	s.index.set(n, stateAfter(op), s.hot, row, order)
}

func stateAfter(op cdc.Op) state {
	if op.HasRow() {
		return live
	}
	return deleted
}

// remove takes away the row that an entry points at, if any.
func (s *Shard) remove(e *entry) {
	if e.state == live {
		s.count(e.offset, -1)
	}
	if e.state != absent {
		s.discard(location{e.segment, e.row})
	}
	e.state = absent
}

// repeatsTruncate reports whether a truncate is stale. A history has each in its index: they have no key, so they arrive in any order.
func (s *Shard) repeatsTruncate(c *Change) bool {
	if s.history && c.orders[0].Streamed {
		return s.index.entry(c.entries[0]).state != absent
	}
	return !s.noteTruncate(c.orders[0])
}

// noteTruncate reports false for a repeat, which must not remove what a snapshot has read since.
func (s *Shard) noteTruncate(truncate cdc.Order) bool {
	if last := s.memo.Truncate; last != nil {
		if wins, _ := truncate.Wins(last); !wins || truncate.Streamed && truncate.Position == last.Position {
			return false
		}
	}
	s.memo.Truncate = &truncate
	return true
}

func (s *Shard) truncate() {
	s.view = nil
	var order cdc.Order
	for n := range s.index.size {
		if e := s.index.entry(n); e.state == live {
			if s.order(n, &order); !order.Survives(s.memo.Truncate) {
				s.remove(e)
			}
		}
	}
}
