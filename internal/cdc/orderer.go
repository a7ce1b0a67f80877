package cdc

import (
	"math"
	"slices"
	"time"
	"weak"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// The rules that table.order can name. Anything else names a column.
const (
	BySource   = "source"
	ByPosition = "position"
	ByLog      = "log"
)

// Orderer reads each row's Order from a table's columns, for one goroutine.
type Orderer struct {
	rule     string
	restarts []int64
	names    logNames
	orders   []Order // During a call.
	// spare is the last call's buffer. Held strongly, those of hundreds of tables would fill the memory.
	spare weak.Pointer[[]Order]
}

// NewOrderer returns an orderer for a table.order. The empty rule is BySource, which for plain records is ByLog.
// restarts has the last timestamp of each earlier log of the topic.
func NewOrderer(rule string, restarts []int64) *Orderer {
	if rule == "" {
		rule = BySource
	}
	return &Orderer{rule: rule, restarts: restarts, names: logNames{text: map[uint64]string{}}}
}

// Log returns the Order.Log of a change with this timestamp.
func (o *Orderer) Log(timestampMs int64) (log uint16) {
	for _, lastMs := range o.restarts {
		if timestampMs > lastMs {
			log++
		}
	}
	return log
}

func (o *Orderer) byColumn() bool {
	return o.rule != BySource && o.rule != ByPosition && o.rule != ByLog
}

// Needs reports whether Orders reads a column.
func (o *Orderer) Needs(f arrow.Field) bool {
	if IsMeta(f.Name) {
		return f.Name != TopicColumn && f.Name != ShardColumn
	}
	return o.byColumn() && record.SourceName(f) == o.rule
}

// Keeps reports whether a change without a position keeps that of the row that it replaces.
func (o *Orderer) Keeps() bool { return o.rule == BySource }

// Orders returns the order of each arriving change, valid until the next call.
func (o *Orderer) Orders(c Columns, ops []Op) ([]Order, error) {
	orders, err := o.Stored(c, ops)
	for i := range orders {
		switch order := &orders[i]; {
		case order.Streamed:
		case o.byColumn() && ops[i].HasRow():
			return nil, failure.Poisonf("the record has no value for %q, which table.order names", o.rule)
		default:
			order.Position, order.CommitMs = Position{}, 0
		}
	}
	return orders, err
}

// Stored returns the order of each row of a table, valid until the next call.
func (o *Orderer) Stored(c Columns, ops []Op) ([]Order, error) {
	buffer := o.spare.Value()
	if buffer == nil {
		buffer = new([]Order)
		o.spare = weak.Make(buffer)
	}
	*buffer = slices.Grow((*buffer)[:0], len(ops))
	o.orders = (*buffer)[:len(ops)]
	defer func() { o.orders = nil }()
	partitions := c.Get(PartitionColumn).(*array.Int32).Int32Values()
	offsets := c.Get(OffsetColumn).(*array.Int64).Int64Values()
	timestamps := c.Get(TimestampColumn).(*array.Timestamp).TimestampValues()
	for i := range o.orders {
		ms := int64(timestamps[i]) / 1000
		o.orders[i] = Order{Partition: partitions[i], Offset: offsets[i], TimestampMs: ms, Log: o.Log(ms)}
	}
	switch {
	case o.byColumn():
		if err := o.readColumn(c, ops); err != nil {
			return nil, err
		}
	case o.rule != ByLog:
		o.readPositions(c, ops)
	}
	return o.orders, nil
}

func (o *Orderer) readPositions(c Columns, ops []Op) {
	var commits *array.Int64
	if o.rule == BySource {
		commits, _ = c.Get(CommitTimeColumn).(*array.Int64)
	}
	for _, d := range dialects {
		columns := d.arrays(c)
		if columns == nil {
			continue
		}
		d.parse(columns, &o.names, func(row int) *Position {
			order := &o.orders[row]
			order.Dialect, order.Streamed = d.id, ops[row].Positioned() || o.rule == ByPosition && ops[row] != Tombstone
			if commits != nil && commits.IsValid(row) {
				order.CommitMs = commits.Value(row)
			}
			return &order.Position
		})
	}
}

// arrays returns the dialect's columns, or nil if the table lacks them.
func (d *dialect) arrays(c Columns) []arrow.Array {
	var arrays []arrow.Array
	for _, column := range d.columns {
		a := c.Get(column.name)
		if a == nil {
			return nil
		}
		arrays = append(arrays, a)
	}
	return arrays
}

const signBit = 1 << 63

func (o *Orderer) readColumn(c Columns, ops []Op) error {
	at := slices.IndexFunc(c.Fields, func(f arrow.Field) bool { return record.SourceName(f) == o.rule })
	if at < 0 {
		return nil
	}
	column := c.Arrays[at]
	for i := range o.orders {
		if column.IsNull(i) || ops[i] == Delete || ops[i] == Rekey {
			continue
		}
		order := &o.orders[i]
		order.Dialect, order.Streamed = columnDialect, true
		switch a := column.(type) {
		case *array.Int32, *array.Date32:
			order.Major = uint64(arrow.GetData[int32](record.FixedBytes(a))[i]) ^ signBit
		case *array.Int64, *array.Timestamp, *array.Time64:
			order.Major = uint64(arrow.GetData[int64](record.FixedBytes(a))[i]) ^ signBit
		case *array.Float32:
			order.Major = sortable(float64(a.Value(i)))
		case *array.Float64:
			order.Major = sortable(a.Value(i))
		case *array.Decimal128:
			order.Major, order.Minor = uint64(a.Value(i).HighBits())^signBit, a.Value(i).LowBits()
		case *array.String:
			t, ok := parseTime(a.Value(i))
			if !ok {
				return failure.Poisonf("%q, which table.order names, is %.40q: text orders rows only as an ISO 8601 time", o.rule, a.Value(i))
			}
			order.Major, order.Minor = uint64(t.Unix())^signBit, uint64(t.Nanosecond())
		default:
			return failure.Fatalf("table.order names %q, a column of type %s; name a number, a date or a time", o.rule, record.TypeName(a.DataType()))
		}
	}
	return nil
}

// sortable maps floats to integers of the same order.
func sortable(v float64) uint64 {
	if v < 0 {
		return ^math.Float64bits(v)
	}
	return math.Float64bits(v) | signBit
}

func parseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// Record rewrites the position and commit time of the listed rows, which had
// none of their own, to those that they kept. A rebuilt index finds them there.
func (o *Orderer) Record(c Columns, rows []int32, orders []Order) {
	if len(rows) == 0 {
		return
	}
	for _, d := range dialects {
		if d.arrays(c) == nil {
			continue
		}
		patches := make([]*record.Column, len(d.columns))
		for i, column := range d.columns {
			patches[i] = record.NewColumn(column.dataType)
		}
		for _, row := range rows {
			if p := &orders[row].Position; p.Dialect == d.id {
				d.format(p, &o.names, patches)
				continue
			}
			for _, patch := range patches {
				patch.AppendNull()
			}
		}
		for i, column := range d.columns {
			c.overlay(column.name, rows, patches[i].Borrow())
		}
	}
	var kept []int32
	var commits []int64
	for _, row := range rows {
		if orders[row].Dialect != 0 {
			kept, commits = append(kept, row), append(commits, orders[row].CommitMs)
		}
	}
	if len(kept) > 0 {
		c.overlay(CommitTimeColumn, kept, record.FromValues(record.Long, commits))
	}
}

func (c Columns) overlay(name string, rows []int32, patch arrow.Array) {
	at := record.Named(c.Fields, name)
	c.Arrays[at] = record.Overlay(c.Arrays[at], rows, patch)
}

// StoredOps returns the operation of each row of a table. Plain records do not store theirs.
func StoredOps(c Columns, rows int) []Op {
	ops := slices.Repeat([]Op{Create}, rows)
	if letters, ok := c.Get(OpColumn).(*array.String); ok {
		for i := range ops {
			if letter := letters.Value(i); letter != "" {
				ops[i] = Op(letter[0])
			}
		}
	}
	return ops
}
