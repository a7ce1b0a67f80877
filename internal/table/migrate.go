package table

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Migration is the error of a batch that needs a column's type changed in a
// way that Iceberg cannot follow in place. The caller commits what it has,
// commits what Rewrite returns, loads the shard again and retries the batch.
type Migration struct {
	// Schema gives the changed columns new ids.
	Schema *arrow.Schema
	Reason string
	pinned map[string]record.Declared
	// from and lastFieldID are the shard's, before the batch.
	from        *arrow.Schema
	lastFieldID int
	// copies has what has been written so far, by the old file's location.
	copies map[string]*copied
}

// copied is a file under the new schema.
type copied struct {
	data, deletes lake.File
	deleted       record.RowSet
}

// StartsFrom reports whether a table still has the columns that the migration was worked out from.
func (m *Migration) StartsFrom(state *lake.State) bool {
	return m.from.Equal(state.Schema) && state.LastFieldID <= m.lastFieldID
}

func (m *Migration) Error() string { return m.Reason + ", which needs the table rewritten" }

// Rewrite copies every file to the new schema, row for row, and returns the
// change that swaps them, less its ledger. It fails rather than alter a value.
// Called again with a later version of the table, it writes only what that adds.
func (m *Migration) Rewrite(ctx context.Context, t lake.Table, key []string) (lake.Change, error) {
	change, err := m.rewrite(ctx, t, key)
	if errors.Is(err, errAltered) {
		// An old integer may be too long for a double, and yet fit a decimal.
		if exact := arrow.NewSchema(withoutNewDoubles(m.Schema.Fields(), t.State().Schema.Fields()), nil); !exact.Equal(m.Schema) {
			m.Schema, m.Reason, m.copies = exact, m.Reason+", or else to a decimal", nil
			return m.rewrite(ctx, t, key)
		}
	}
	return change, err
}

var errAltered = errors.New("an older row does not allow it")

// withoutNewDoubles changes fields so that what was a long, and is to be a double, is a decimal.
func withoutNewDoubles(fields, old []arrow.Field) []arrow.Field {
	for i, f := range fields {
		switch at := record.Named(old, f.Name); {
		case at < 0:
		case f.Type.ID() == arrow.FLOAT64 && old[at].Type.ID() == arrow.INT64:
			fields[i].Type = record.Decimal(record.MaxPrecision, doubleScale)
		case arrow.IsNested(f.Type.ID()):
			fields[i].Type = record.WithChildren(f.Type, withoutNewDoubles(record.Children(f.Type), record.Children(old[at].Type)))
		}
	}
	return fields
}

func (m *Migration) rewrite(ctx context.Context, t lake.Table, key []string) (lake.Change, error) {
	state := t.State()
	change := lake.Change{Schema: m.Schema, Key: KeyColumns(m.Schema, key), Remove: state.Data}
	deletes, err := t.ReadDeletes(ctx)
	if err != nil {
		return change, err
	}
	if m.copies == nil {
		m.copies = map[string]*copied{}
	}
	for _, old := range state.Data {
		c, rows := m.copies[old.Location], deletes[old.Location]
		if c == nil {
			file, err := m.write(ctx, t, old, rows, change.Key)
			if err != nil {
				return change, err
			}
			c = &copied{data: file}
			m.copies[old.Location] = c
		}
		if !sameRows(c.deleted, rows) {
			c.deleted, c.deletes = rows, lake.File{}
		}
		if !old.Hidden {
			if err := writeDeletes(ctx, t, c.data, rows, &c.deletes); err != nil {
				return change, err
			}
		}
		change.Add, change.Deletes = append(change.Add, c.data), appendWritten(change.Deletes, c.deletes)
	}
	return change, nil
}

// write copies one file.
func (m *Migration) write(ctx context.Context, t lake.Table, old lake.File, deleted record.RowSet, key []string) (lake.File, error) {
	var carried []arrow.Field
	fill := func(add func([]arrow.Array) error) error { return m.convert(ctx, t, old, deleted, carried, add) }
	if t.Copier() == nil {
		return t.WriteData(ctx, m.Schema, old.Partition, fill)
	}
	file := lake.Copy{Schema: m.Schema, Key: key, Partition: old.Partition, Hidden: old.Hidden}
	if !old.Hidden {
		file.Succeeds, carried = old, t.Copier().Carried()
	}
	return t.Copier().WriteCopy(ctx, file, fill)
}

func sameRows(a, b record.RowSet) bool {
	for row := range a.All() {
		if !b.Has(row) {
			return false
		}
	}
	return a.Len() == b.Len()
}

func (m *Migration) convert(ctx context.Context, t lake.Table, file lake.File, deleted record.RowSet, carried []arrow.Field, add func([]arrow.Array) error) error {
	have, want := t.State().Schema.Fields(), m.Schema.Fields()
	byName := func(have []arrow.Field, want arrow.Field) int { return record.Named(have, want.Name) }
	first := 0
	return t.Read(ctx, file, slices.Concat(have, carried), func(read []arrow.Array) (err error) {
		rows, columns := read[0].Len(), read[:len(have)]
		// Old values are read into a declared type by the same rules as new ones.
		for i := 0; err == nil && i < len(have); i++ {
			if to := m.pinned[record.SourceName(have[i])]; to.Type != nil && !cdc.IsMetaField(have[i]) && record.TypeName(to.Type) != record.TypeName(have[i].Type) {
				converter := record.Converter{Inferred: true, Optional: func(row int) bool { return have[i].Nullable && deleted.Has(first+row) }}
				columns[i], err = converter.Convert(columns[i], to)
			}
		}
		if first += rows; err == nil {
			columns, err = project(have, columns, rows, want, byName)
		}
		if err != nil {
			return failure.Fatalf("%s, but %w: %w; declare a type that holds both, such as string, under table.columns", m.Reason, errAltered, err)
		}
		return add(append(columns, read[len(have):]...))
	})
}
