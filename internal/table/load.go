package table

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Committed returns a view of what a table has committed. It builds no key index.
func Committed(ctx context.Context, t lake.Table) (*View, error) {
	s, err := loadFiles(ctx, t, lake.Shard{})
	if err != nil {
		return nil, err
	}
	return s.View(t), nil
}

// CommittedAs is Committed for a shard that the table is not divided into. It has the rows of the shard's partitions.
func CommittedAs(ctx context.Context, t lake.Table, of lake.Shard) (*View, error) {
	s, err := loadFiles(ctx, t, lake.Shard{})
	if err != nil {
		return nil, err
	}
	fields, _ := s.schema.FieldsByName(cdc.PartitionColumn)
	for _, g := range s.files {
		row := 0
		err := t.Read(ctx, g.file, fields, func(arrays []arrow.Array) error {
			partitions, _ := arrays[0].(*array.Int32)
			for i := range arrays[0].Len() {
				partition := 0 // Of another engine's row.
				if partitions != nil && partitions.IsValid(i) {
					partition = max(int(partitions.Value(i)), 0)
				}
				if row++; !of.Owns(partition) {
					g.deleted.Add(row - 1)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return s.View(t), nil
}

// Settings says how a shard treats changes.
type Settings struct {
	// Order is a table.order.
	Order string
	// History keeps every change. It counts only for a table without rows: others go by their Memo.
	History bool
	// Shape stands for the transforms that decide what a row's columns hold.
	Shape string
	// Indexes is where the key index lives.
	Indexes *IndexPool
	// Shard says which of its table's this is.
	Shard lake.Shard
}

// Load builds the shard of a table from the table alone.
func Load(ctx context.Context, t lake.Table, memo Memo, settings Settings) (_ *Shard, err error) {
	s, err := loadFiles(ctx, t, settings.Shard)
	if err != nil {
		return nil, err
	}
	s.index.share.join(settings.Indexes)
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	s.memo, s.orderer = memo, cdc.NewOrderer(settings.Order, memo.Restarts)
	if s.memo = s.Memo(); s.memo.Deleting == nil {
		s.memo.Deleting = map[int32]keyHash{}
	}
	if s.memo.Shape != settings.Shape {
		s.memo.Shape, s.memo.ShapedMs = settings.Shape, s.memo.LatestMs
	}
	if s.memo.Runs == nil {
		s.memo.Runs = map[int32]*cdc.Order{}
	}
	s.handovers, s.history = map[int64]location{}, memo.History || settings.History && len(t.State().Data) == 0 && memo.Kind == cdc.Unknown
	switch {
	case len(memo.Key) > 0 || memo.History && memo.Kind == cdc.Changes:
		err = s.rebuildIndex(ctx, t)
	case t.State().Foreign:
		err = s.recount(ctx, t)
	}
	if err = cmp.Or(err, s.index.share.lost); err != nil {
		return nil, err
	}
	for _, g := range s.files {
		if len(memo.Key) == 0 {
			g.dropped = g.committed.deleted.Extend()
		}
		g.committed = g.fate()
	}
	if t.State().Rewritten && len(memo.Key) > 0 && !s.history {
		s.memo.ForgottenMs = s.memo.LatestMs
	}
	s.hot = s.newSegment()
	return s, nil
}

func loadFiles(ctx context.Context, t lake.Table, of lake.Shard) (*Shard, error) {
	deletes, err := t.ReadDeletes(ctx)
	if err != nil {
		return nil, err
	}
	s := emptyShard(t.State(), of, t.Copier() != nil)
	for _, f := range t.State().Data {
		s.newFile(f, fate{deleted: deletes[f.Location]})
	}
	return s, nil
}

// emptyShard has a table's columns, and none of its files.
func emptyShard(state *lake.State, of lake.Shard, copies bool) *Shard {
	var fields []arrow.Field
	if state.Schema != nil {
		fields = state.Schema.Fields()
	}
	e := evolution{lastFieldID: state.LastFieldID}
	if fields = e.addMeta(fields, cdc.SourceFields()); of.Several() {
		fields = e.addMeta(fields, []arrow.Field{record.Field(cdc.ShardColumn, record.Int)})
	}
	s := &Shard{of: of, turn: make(turn, 1), segments: map[uint32]*segment{}, schema: arrow.NewSchema(fields, nil)}
	s.lastFieldID, s.copies = e.lastFieldID, copies
	return s
}

func (s *Shard) recount(ctx context.Context, t lake.Table) error {
	s.memo.LiveRows, s.memo.OffsetSum = 0, 0
	offsets, _ := s.schema.FieldsByName(cdc.OffsetColumn)
	return s.scan(ctx, t, offsets, func(g *segment, first int, c cdc.Columns) error {
		for i, offset := range c.Arrays[0].(*array.Int64).Int64Values() {
			if !g.deleted.Has(first + i) {
				s.count(offset, 1)
			}
		}
		return nil
	})
}

// rebuildIndex gives each key its live row, or else its latest delete.
func (s *Shard) rebuildIndex(ctx context.Context, t lake.Table) error {
	fields := keyFields(s.schema, s.memo.Key)
	if len(fields) < len(s.memo.Key) {
		return failure.Fatalf("a key column (one of %q) has been dropped or renamed; undo that", s.memo.Key)
	}
	for _, f := range s.schema.Fields() {
		if (s.orderer.Needs(f) || len(s.memo.Key) == 0) && record.ByID(fields, f) < 0 {
			fields = append(fields, f)
		}
	}
	s.memo.LiveRows, s.memo.OffsetSum = 0, 0
	handedAt, keys := map[int64]int64{}, len(s.memo.Key)
	var ordering sync.Mutex // The orderer has one buffer, and learns the names of logs as it reads.
	digest := func(file lake.File, first int, c cdc.Columns) (storedRows, error) {
		b := storedRows{first: first, ops: cdc.StoredOps(c, c.Arrays[0].Len())}
		ordering.Lock()
		orders, err := s.orderer.Stored(c, b.ops)
		b.orders = slices.Clone(orders)
		ordering.Unlock()
		if err != nil {
			return b, failure.Fatalf("a row of the file %s: %w", file.Name(), err)
		}
		b.hashes = s.identify(c, c.Arrays[:keys], b.ops, b.orders)
		lsns, _ := c.Get(cdc.LSNColumn).(*array.Int64)
		for i, op := range b.ops {
			if (op == cdc.Rekey || op == cdc.Delete && s.history && b.orders[i].Streamed) && lsns != nil && lsns.IsValid(i) {
				b.handovers = append(b.handovers, storedHandover{i, lsns.Value(i)})
			}
		}
		return b, nil
	}
	return scanAhead(ctx, s, t, fields, digest, func(g *segment, b storedRows) error { return s.indexRows(g, b, handedAt) })
}

// storedRows is what the index needs of a batch of a file, from row first on.
type storedRows struct {
	first     int
	ops       []cdc.Op
	orders    []cdc.Order
	hashes    []keyHash
	handovers []storedHandover
}

type storedHandover struct {
	row int // In the batch.
	lsn int64
}

// indexRows also drops the deleted rows that record no delete. handedAt has the offset of each handover.
func (s *Shard) indexRows(g *segment, b storedRows, handedAt map[int64]int64) error {
	if err := s.index.check(); err != nil {
		return err
	}
	first, ops, orders, hashes, keyed := b.first, b.ops, b.orders, b.hashes, len(s.memo.Key) > 0
	for _, h := range b.handovers {
		// Of a history's deletes at an LSN, a later one is a tombstone that kept the position.
		if offset, known := handedAt[h.lsn]; !known || orders[h.row].Offset < offset {
			handedAt[h.lsn], s.handovers[h.lsn] = orders[h.row].Offset, location{g.id, uint32(first + h.row)}
		}
		g.pinned.Add(first + h.row)
	}
	rows := make([]int, 0, len(ops))
	for i, op := range ops {
		visible := !g.deleted.Has(first + i)
		if g.bornMs = max(g.bornMs, orders[i].TimestampMs); visible {
			s.count(orders[i].Offset, 1)
		}
		// Plain records have no op, but a key without a live row ends in its delete.
		if visible || op.IsFiltered() || !s.history && (!op.HasRow() || s.memo.Kind != cdc.Changes) {
			hashes[len(rows)], rows = hashes[i], append(rows, i)
		} else {
			g.drop(first + i)
		}
	}
	var old cdc.Order
	for at, n := range s.index.find(hashes[:len(rows)]) {
		row, order, e := first+rows[at], &orders[rows[at]], s.index.entry(n)
		s.order(n, &old)
		switch visible := !g.deleted.Has(row); {
		case s.history:
			if e.state == absent || keyed && order.Supersedes(&old) {
				s.index.set(n, stateAfter(ops[rows[at]]), g, row, order)
			}
		case visible && e.state == live:
			return failure.Fatalf("two live rows have the same key, at partition %d offset %d and at partition %d offset %d; another engine has written one, so delete it",
				e.partition, e.offset, order.Partition, order.Offset)
		case !visible && (e.state == live || e.state == deleted && !order.Supersedes(&old)):
			g.drop(row)
		default:
			s.remove(e)
			if s.index.set(n, deleted, g, row, order); visible {
				s.index.entry(n).state = live
			}
		}
	}
	return nil
}
