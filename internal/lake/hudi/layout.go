package hudi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// CheckLayout refuses what a Hudi table cannot have, as far as that needs no schema.
func CheckLayout(l lake.Layout) error {
	switch {
	case l.FormatVersion != 0:
		return errors.New("format_version is Iceberg's, and a Hudi table always has table version 6; remove it")
	case len(l.Properties) > 0:
		return errors.New("properties are Iceberg's, and a Hudi table takes none; remove them")
	}
	for _, f := range l.PartitionBy {
		if f.Transform != lake.Identity && !f.Transform.OfTime() {
			return fmt.Errorf("partition_by %s: a Hudi table is partitioned by a column, or its year, month, day or hour; compute such a column with a transform", f)
		}
	}
	return nil
}

// plan is a table's layout, resolved for a schema.
type plan struct {
	shape
	// stored are the columns of a base file after the meta columns: the schema's, then those derived for partitions.
	stored []arrow.Field
	key    []int
	levels []level
	order  []lake.SortColumn
}

func (t *table) plan(schema *arrow.Schema, key []string) (*plan, error) {
	p, err := t.resolve(schema.Fields(), key)
	if err != nil {
		return nil, failure.Fatalf("table %s: %w", t.name, err)
	}
	return p, nil
}

// inherited returns the shape that holds where the layout says nothing.
func (t *table) inherited() *shape {
	if t.model != nil && !t.last.Shape.Filled {
		return t.model
	}
	return &t.last.Shape
}

func (t *table) resolve(fields []arrow.Field, key []string) (_ *plan, err error) {
	if t.shard.Several() {
		return nil, errors.New("a Hudi table has one writer, and so one shard; set table.shards to 1")
	}
	if err := CheckLayout(t.layout); err != nil {
		return nil, err
	}
	had := t.inherited()
	p := &plan{shape: shape{
		Fields: encodeFields(fields), LastFieldID: max(t.state.LastFieldID, lastFieldID(fields)), Key: key, Filled: t.last.Shape.Filled,
	}}
	partitionBy, sortBy := t.layout.PartitionBy, t.layout.SortBy
	if partitionBy == nil {
		partitionBy = had.PartitionBy
	}
	if sortBy == nil { // An order is advice, so one that has lost a column goes on without it.
		sortBy = slices.DeleteFunc(slices.Clone(had.SortBy), func(f lake.SortField) bool { return record.Named(fields, f.Column) < 0 })
	}
	if err := cmp.Or(p.partition(fields, partitionBy), p.sort(fields, sortBy)); err != nil && (!onlyMeta(fields) || len(p.PartitionBy) < len(t.last.Shape.PartitionBy)) {
		return nil, err
	} else if err == nil && had.Filled && !slices.Equal(p.PartitionBy, had.PartitionBy) {
		return nil, fmt.Errorf("it is partitioned by %v, and a Hudi table cannot change that to %v; set partition_by back, or choose another table.name", had.PartitionBy, p.PartitionBy)
	}
	if err := p.name(fields); err != nil {
		return nil, fmt.Errorf("column %w; declare another type, such as string, under table.columns", err)
	}
	for _, name := range key {
		at := record.Named(fields, name)
		if at < 0 {
			return nil, fmt.Errorf("its key has no column %s", name)
		}
		p.key, p.KeyFields = append(p.key, at), append(p.KeyFields, p.stored[at].Name)
	}
	return p, nil
}

// onlyMeta reports whether no record has brought a column yet.
func onlyMeta(fields []arrow.Field) bool {
	return !slices.ContainsFunc(fields, func(f arrow.Field) bool { return !lake.IsOwnColumn(f.Name) })
}

// find returns the place of a top-level scalar, by its name in the table or in the source.
func find(fields []arrow.Field, name string) (int, error) {
	at := record.Named(fields, name)
	if at < 0 {
		at = slices.IndexFunc(fields, func(f arrow.Field) bool { return record.SourceName(f) == name })
	}
	outer, _, _ := strings.Cut(name, ".")
	switch {
	case at >= 0 && !arrow.IsNested(fields[at].Type.ID()):
		return at, nil
	case at >= 0 || record.Named(fields, outer) >= 0:
		return 0, fmt.Errorf("column %s is nested; choose a top-level scalar, or compute one with a transform", name)
	}
	distance := func(f arrow.Field) int { return failure.EditDistance(strings.ToLower(name), strings.ToLower(f.Name)) }
	nearest := slices.MinFunc(fields, func(a, b arrow.Field) int { return distance(a) - distance(b) })
	return 0, fmt.Errorf("there is no column %q (the nearest is %q); correct the name, or declare the column under table.columns if the first records lack it", name, nearest.Name)
}

// partition sets all levels or none.
func (p *plan) partition(fields []arrow.Field, by []lake.PartitionField) error {
	var levels []level
	var resolved []lake.PartitionField
	for _, f := range by {
		at, err := find(fields, f.Column)
		if err == nil {
			err = checkPartitionable(fields[at], f.Transform)
		}
		if err != nil {
			return fmt.Errorf("partition_by %s: %w", f, err)
		}
		if f.Column = fields[at].Name; slices.Contains(resolved, f) {
			return fmt.Errorf("partition_by has %s twice, under two names; keep one", f)
		}
		levels, resolved = append(levels, level{column: at, transform: f.Transform}), append(resolved, f)
	}
	p.levels, p.PartitionBy = levels, resolved
	return nil
}

func (p *plan) sort(fields []arrow.Field, by []lake.SortField) error {
	for _, f := range by {
		at, err := find(fields, f.Column)
		if err != nil {
			return fmt.Errorf("sort_by %s: %w", f, err)
		}
		f.Column = fields[at].Name
		p.SortBy, p.order = append(p.SortBy, f), append(p.order, lake.SortColumn{Column: at, Descending: f.Descending, NullsFirst: f.NullsFirst})
	}
	return nil
}

// name gives a time's partition a column of its own. Under the time's name, readers would take the folder for each row's value.
func (p *plan) name(fields []arrow.Field) (err error) {
	taken := topNames()
	var derived []arrow.Field
	for i, l := range p.levels {
		if l.transform.OfTime() {
			p.levels[i].name = taken.take(fields[l.column].Name + "_" + string(l.transform))
			derived = append(derived, addedField(p.levels[i].name, len(metaFields)+i))
		}
	}
	if p.stored, err = storedFields(fields, taken); err != nil {
		return err
	}
	for i, l := range p.levels {
		p.levels[i].name = cmp.Or(l.name, p.stored[l.column].Name)
		p.PartitionFields = append(p.PartitionFields, p.levels[i].name)
	}
	p.stored = append(p.stored, derived...)
	return nil
}

// Arrange implements lake.Table.
func (t *table) Arrange(schema *arrow.Schema) (lake.Arrangement, error) {
	p, err := t.plan(schema, nil)
	if err != nil {
		return lake.Arrangement{}, err
	}
	arranged := lake.Arrangement{SortBy: p.order}
	if len(p.levels) > 0 {
		arranged.Partitioner = newPartitioner(p.levels)
	}
	return arranged, nil
}
