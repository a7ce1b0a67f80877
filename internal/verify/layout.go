package verify

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/record"
)

// layout is a table's columns by their part in the comparison.
type layout struct {
	rules rules
	// history is true if the table keeps every change.
	history bool
	// values are compared cell by cell: first user, and then stamps, which are tarn's.
	values, user, stamps []arrow.Field
	key                  []arrow.Field
	order                *arrow.Field // Nil unless table.order names a column that the table has.
}

func newLayout(schema *arrow.Schema, key []string, history bool, r rules) (*layout, error) {
	l := &layout{rules: r, history: history}
	for _, f := range schema.Fields() {
		switch {
		case f.Name == cdc.TopicColumn || f.Name == cdc.TimestampColumn || f.Name == cdc.OpColumn:
			l.stamps = append(l.stamps, f)
		case !cdc.IsMetaField(f):
			l.user = append(l.user, f)
		}
	}
	l.values = slices.Concat(l.user, l.stamps)
	for _, name := range key {
		at := record.BySourceName(l.user, arrow.Field{Name: name})
		if at < 0 {
			return nil, fmt.Errorf("the key column %q has been dropped or renamed, so no row can be compared", name)
		}
		l.key = append(l.key, l.user[at])
	}
	if at := record.BySourceName(l.user, arrow.Field{Name: r.order}); at >= 0 && r.byColumn() {
		l.order = &l.user[at]
	}
	return l, nil
}

func (l *layout) keyed() bool { return len(l.key) > 0 }

// upserted reports whether the table has a row for each key, and not one for each record.
func (l *layout) upserted() bool { return l.keyed() && !l.history }

// placeHash stands for a record, in a table that has a row for each.
func (l *layout) placeHash(c *change) keyHash {
	var buffer [3 * binary.MaxVarintLen64]byte
	b := binary.AppendVarint(binary.AppendVarint(buffer[:0], int64(c.Partition)), c.Offset)
	if l.rules.old(c.timestampMs) {
		b = binary.AppendVarint(b, c.timestampMs)
	}
	return xxh3.Hash128(b).Bytes()
}

// rows turns a batch of the source, or of a file, into entries.
type rows struct {
	*layout
	valueCells encoder
	keyCells   []encoder
	orderValue encoder
	positions  positions

	entry   entry
	scratch []byte
}

// rows takes, in missing, the ascending rows of each column whose value the database left out.
func (l *layout) rows(user, meta cdc.Columns, c encoding, missing map[string][]int32) *rows {
	r := &rows{layout: l, positions: positionsOf(meta)}
	cells, strays := c.match(user.Fields, user.Arrays, l.user)
	for i, f := range l.user {
		if rows := missing[record.SourceName(f)]; len(rows) > 0 {
			cells[i] = unavailableIn(rows, cells[i])
		}
	}
	for _, f := range l.stamps {
		cells = append(cells, c.of(meta.Get(f.Name), f.Type))
	}
	r.valueCells = inTurn(append(cells, strays...))
	exactly := func(f arrow.Field) encoder {
		if at := record.BySourceName(user.Fields, f); at >= 0 {
			return encoding{}.of(user.Arrays[at], f.Type)
		}
		return encoding{}.of(nil, f.Type)
	}
	for _, f := range l.key {
		r.keyCells = append(r.keyCells, exactly(f))
	}
	if l.order != nil {
		r.orderValue = exactly(*l.order)
	}
	return r
}

// at returns the entry of a row, of which c has the place, time and operation. It is valid until the next call.
func (r *rows) at(row int, from origin, c change) *entry {
	e := &r.entry
	*e = entry{origin: from, change: c, key: e.key[:0], values: e.values[:0]}
	for i := 0; i < len(r.keyCells) && c.op != cdc.Truncate; i++ {
		e.key = r.keyCells[i](e.key, row)
	}
	if r.keyed() || r.history {
		r.locate(e, row)
	}
	if r.upserted() {
		e.hash = xxh3.Hash128(e.key).Bytes()
	} else {
		e.hash, e.logged = r.placeHash(&c), true
	}
	if from != deletedRow && (!e.deletes() || c.op == cdc.Rekey) {
		e.values = r.valueCells(e.values, row)
	}
	return e
}

// checkKey returns why an entry's key is none.
func (l *layout) checkKey(e *entry) error {
	for i, rest := 0, e.key; len(rest) > 0; i++ {
		var c cell
		if c, rest = nextCell(l.key[i].Type, rest); c.tag == nullCell || c.tag == unfitCell {
			return fmt.Errorf("the key column %q, a %s, cannot be %.40s", l.key[i].Name, record.TypeName(c.dataType), c)
		}
	}
	return nil
}

// locate gives an entry its position.
func (r *rows) locate(e *entry, row int) {
	switch {
	case r.orderValue != nil && !isDelete(e.op) && e.op != cdc.Truncate:
		r.scratch = r.orderValue(r.scratch[:0], row)
		value, _ := nextCell(r.order.Type, r.scratch)
		e.position = columnPosition(value)
		e.streamed = e.position.scale != noPosition
	case r.rules.bySource() || r.rules.byPosition():
		p := r.positions.at(row)
		if p.scale != noPosition && r.rules.bySource() {
			p.commitMs = longAt(r.positions.commitMs, row)
		}
		read := e.op == cdc.Read || e.op == cdc.FilteredRead
		e.streamed = p.scale != noPosition && e.op != cdc.Tombstone && (!read || r.rules.byPosition())
		// A snapshot's own position is not used. In the files, its row has the one that it kept.
		if e.streamed || e.origin != sourceRecord {
			e.position = p
		}
	}
}
