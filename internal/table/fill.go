package table

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Surroundings is what a shard must ask in order to fill the values that a database left out.
type Surroundings interface {
	// Reached reports whether the other partitions have nothing unapplied from before a timestamp.
	Reached(timestampMs int64, rank uint64) bool
	// Exhausted reports whether a record of about that timestamp can no longer be expected from them.
	Exhausted(timestampMs int64) bool
	// Lettered reports whether a message's key has an open dead letter between an earlier change and the message.
	Lettered(msg *record.Message, partition int32, after *cdc.Order) bool
	Lookup(ctx context.Context, file lake.File, field arrow.Field, rows []int) (arrow.Array, error)
}

// Bounds on filling one batch, so that it neither holds up the loop nor swells past memory.
const (
	maxFillRows  = 1024
	maxFillBytes = 64 << 20
)

// location is a row of a segment.
type location struct{ segment, row uint32 }

// nowhere is the location of a row that does not exist.
var nowhere = location{segment: ^uint32(0)}

// fill gives unavailable values those of their key's previous row. For a key
// change, the delete takes the old row's large values, and hands them to the create.
func (s *Shard) fill(ctx context.Context, c *Change, around Surroundings) error {
	b, needy := c.batch, map[int32]string{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(b.Unavailable))) {
		for _, row := range b.Unavailable[name] {
			if b.Ops[row].HasRow() {
				needy[row] = name
			}
		}
	}
	switch {
	case len(needy) == 0 && (len(c.key) == 0 || !slices.Contains(b.Ops, cdc.Rekey)):
		return nil
	case len(c.key) == 0:
		return unfillable(slices.Min(slices.Collect(maps.Values(needy))), "the table has no key")
	}
	sources, err := s.findSources(c, needy, around)
	if err != nil {
		return err
	}
	var sizeBytes int64
	unmatched := maps.Clone(b.Unavailable)
	for i, f := range c.Fields {
		name := record.SourceName(f)
		if cdc.IsMetaField(f) || slices.Contains(c.key, name) {
			continue
		}
		delete(unmatched, name)
		rows := sources.rowsFor(b, f)
		if len(rows) == 0 {
			continue
		}
		values, err := s.gather(ctx, f, rows, sources, around)
		if err != nil {
			return err
		}
		for at, row := range rows {
			// Only a large value is left out, so a null cannot be it, though it can be what is computed from it.
			if values.IsNull(at) && b.Ops[row] != cdc.Rekey && (!slices.Contains(b.Derived, name) || c.movesKey(int(row))) {
				return unfillable(name, "the key's previous row lacks it")
			}
		}
		if sizeBytes += record.SizeBytes(values.Data()); sizeBytes > maxFillBytes && len(b.Ops) > 1 {
			return failure.Cut(len(b.Ops) / 2)
		}
		c.Arrays[i] = record.Overlay(c.Arrays[i], rows, values)
	}
	for name, rows := range unmatched {
		if slices.ContainsFunc(rows, sources.has) && !slices.Contains(b.Derived, name) {
			return unfillable(name, "the table has never had a value for it")
		}
	}
	return nil
}

func unfillable(column, why string) error {
	return failure.Poisonf("the database left out the unchanged value of column %q, and %s; have the connector snapshot the row again, or set REPLICA IDENTITY FULL", column, why)
}

// sources says, for the rows of a batch that will be kept and need values, where those are.
type sources map[int32]location

func (s sources) has(row int32) bool {
	_, ok := s[row]
	return ok
}

// rowsFor returns the ascending rows that take a column from their source.
func (s sources) rowsFor(b *cdc.Batch, f arrow.Field) (rows []int32) {
	unavailable := b.Unavailable[record.SourceName(f)]
	for row := range s {
		if _, found := slices.BinarySearch(unavailable, row); found || b.Ops[row] == cdc.Rekey {
			rows = append(rows, row)
		}
	}
	slices.Sort(rows)
	return rows
}

// findSources judges each needy row against the index, so it cuts the batch where an earlier row would change that.
func (s *Shard) findSources(c *Change, needy map[int32]string, around Surroundings) (sources, error) {
	s.turn.take()
	defer s.turn.give()
	found, touched := sources{}, map[uint32]bool{}
	for i, op := range c.batch.Ops {
		if column, isNeedy := needy[int32(i)]; isNeedy || op == cdc.Rekey {
			if touched[c.entries[i]] || len(found) == maxFillRows {
				return nil, failure.Cut(i)
			}
			from, kept, err := s.findSource(c, i, column, around)
			if err != nil && i > 0 {
				return nil, failure.Cut(i)
			} else if err != nil {
				return nil, err
			}
			if kept {
				found[int32(i)] = from
			}
		}
		touched[c.entries[i]] = true
	}
	return found, nil
}

// findSource returns the row that row i takes its values from, unless it is stale and needs none.
func (s *Shard) findSource(c *Change, i int, column string, around Surroundings) (from location, kept bool, _ error) {
	op, order, e, old := c.batch.Ops[i], &c.orders[i], s.index.entry(c.entries[i]), cdc.Order{}
	wins, _ := s.judge(c.entries[i], op, order, &old)
	if s.history && e.state != absent && c.repeats(i, e, &old, wins) || !s.history && !wins {
		return nowhere, false, nil
	}
	var lsn int64
	lsns, _ := c.Get(cdc.LSNColumn).(*array.Int64)
	if lsns != nil && lsns.IsValid(i) {
		lsn = lsns.Value(i)
	}
	// The old key's present row may be a later one, so a repeated delete also goes by the first.
	if handover, ok := s.handovers[lsn]; ok && op != cdc.Update {
		return handover, true, nil
	}
	if c.movesKey(i) {
		switch {
		case lsn == 0 || !c.batch.HasOldKey(i):
			return nowhere, false, unfillable(column, "the event is an insert that does not say which key it had before")
		case around.Exhausted(order.TimestampMs):
			return nowhere, false, unfillable(column, "the delete of its old key has not arrived")
		}
		return nowhere, false, failure.Yield{Reason: "a key change needs the delete of its old key, from another partition", Rank: uint64(lsn), ForRecord: true}
	}
	// Keys move between partitions when the topic grows or the key's schema changes.
	if (e.state != live || e.partition != order.Partition) && !around.Reached(order.TimestampMs, uint64(lsn)) {
		return nowhere, false, failure.Yield{Reason: "an update needs its key's previous row, which may be in another partition", Rank: uint64(lsn)}
	}
	var why string
	switch {
	case e.state != live || !wins:
		why = "the table has no previous row for the key"
	case around.Lettered(&c.batch.Messages[i], order.Partition, &old):
		why = "the key has an open dead letter, which may have changed it"
	case e.timestampMs <= s.memo.ShapedMs && s.memo.ShapedMs != 0 && (op == cdc.Rekey || c.derives(i)):
		why = "the previous row is from before the transform changed (tarn reingest would renew it)"
	default:
		return s.locate(location{e.segment, e.row}), true, nil
	}
	if op == cdc.Rekey {
		return nowhere, true, nil // The delete stands, and its create will fail.
	}
	return nowhere, false, unfillable(column, why)
}

// movesKey reports whether a row that lacks values must get them from another key.
func (c *Change) movesKey(row int) bool {
	return c.batch.Ops[row] == cdc.Create && c.kind == cdc.Changes
}

// derives reports whether a row lacks a value that a transform computes.
func (c *Change) derives(row int) bool {
	return slices.ContainsFunc(c.batch.Derived, func(name string) bool {
		_, found := slices.BinarySearch(c.batch.Unavailable[name], int32(row))
		return found
	})
}

// gather returns a field's values in the sources of rows.
func (s *Shard) gather(ctx context.Context, f arrow.Field, rows []int32, from sources, around Surroundings) (arrow.Array, error) {
	wanted := map[uint32][]int{}
	for _, row := range rows {
		if at := from[row]; at != nowhere {
			wanted[at.segment] = append(wanted[at.segment], int(at.row))
		}
	}
	values := map[uint32]arrow.Array{}
	for id, positions := range wanted {
		slices.Sort(positions)
		var err error
		if g := s.segments[id]; g.sealed() {
			values[id], err = around.Lookup(ctx, g.file, f, positions)
		} else {
			values[id], err = g.lookup(f, positions)
		}
		if err != nil {
			return nil, fmt.Errorf("read the previous value of column %q: %w", f.Name, err)
		}
	}
	out := record.NewColumn(f.Type)
	for _, row := range rows {
		if at := from[row]; at == nowhere {
			out.AppendNull()
		} else {
			i, _ := slices.BinarySearch(wanted[at.segment], int(at.row))
			out.AppendRows(values[at.segment], []int32{int32(i)})
		}
	}
	return out.Borrow(), nil
}
