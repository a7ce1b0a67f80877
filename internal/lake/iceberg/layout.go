package iceberg

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// With implements lake.Table.
func (t *table) With(layout lake.Layout) lake.Table {
	next := *t
	next.layout = layout
	return &next
}

// Arrange implements lake.Table.
func (t *table) Arrange(schema *arrow.Schema) (arranged lake.Arrangement, _ error) {
	e, err := t.evolve(schema, toIceberg(schema, nil, nil))
	if err != nil {
		return arranged, err
	}
	if len(e.spec.fields) > 0 {
		arranged.Partitioner = newPartitioner(e.spec, schema, t.shard)
	}
	// Of another engine's order, this is as much as sorting by whole top-level columns gives.
	for _, f := range e.order {
		path := pathTo(schema.Fields(), f.SourceID())
		if len(path) != 1 || !f.Transform.PreservesOrder() {
			break
		}
		arranged.SortBy = append(arranged.SortBy, lake.SortColumn{Column: path[0], Descending: f.Direction == icetable.SortDESC, NullsFirst: f.NullOrder == icetable.NullsFirst})
		if !f.Transform.Equals(ice.IdentityTransform{}) {
			break
		}
	}
	return arranged, nil
}

// formatVersion returns the version that the table has after its next commit.
func (t *table) formatVersion() int {
	version := max(2, t.layout.FormatVersion)
	for _, m := range []icetable.Metadata{t.metadata, t.model} {
		if m != nil {
			version = max(version, m.Version())
		}
	}
	return version
}

// column is a field that is in no list or map.
type column struct {
	arrow.Field
	name, sourceName string // With dots.
	nested           bool
}

// columns are those that a layout may name.
type columns []column

func columnsOf(fields []arrow.Field, prefix, sourcePrefix string) (all columns) {
	for _, f := range fields {
		c := column{f, prefix + f.Name, sourcePrefix + record.SourceName(f), prefix != ""}
		all = append(all, c)
		if f.Type.ID() == arrow.STRUCT {
			all = append(all, columnsOf(record.Children(f.Type), c.name+".", c.sourceName+".")...)
		}
	}
	return all
}

func (all columns) named(name string) (column, error) {
	at := slices.IndexFunc(all, func(c column) bool { return c.name == name })
	if at < 0 {
		at = slices.IndexFunc(all, func(c column) bool { return c.sourceName == name })
	}
	if at >= 0 {
		return all[at], nil
	}
	distance := func(c column) int { return failure.EditDistance(strings.ToLower(name), strings.ToLower(c.name)) }
	nearest := slices.MinFunc(all, func(a, b column) int { return distance(a) - distance(b) })
	return column{}, fmt.Errorf("there is no column %q (the nearest is %q)", name, nearest.name)
}

// follow finds a column that the table's own layout names. After a rewrite it has another id.
func (all columns) follow(id int, of icetable.Metadata) (column, error) {
	if at := slices.IndexFunc(all, func(c column) bool { return record.FieldID(c.Field) == id }); at >= 0 {
		return all[at], nil
	}
	name, _ := findColumn(schemas(of.CurrentSchema(), of), id)
	return all.named(name)
}

// onlyMeta reports whether no record has brought a column yet.
func (all columns) onlyMeta() bool {
	return !slices.ContainsFunc(all, func(c column) bool { return !lake.IsOwnColumn(c.name) })
}

const declareColumn = "correct the name, or declare the column under table.columns if the first records lack it"

// wantedSpec returns partition fields that may lack ids and names.
func (t *table) wantedSpec(all columns) (fields []ice.PartitionField, _ error) {
	if from := cmp.Or(t.model, t.metadata); t.layout.PartitionBy == nil && from != nil {
		current := from.PartitionSpec()
		for _, f := range current.Fields() {
			if !f.Transform.Equals(ice.VoidTransform{}) {
				c, err := all.follow(f.SourceID(), from)
				if name, _ := from.CurrentSchema().FindColumnName(f.SourceID()); err != nil && name == lake.ShardColumn {
					continue // A reingest leaves the table one shard.
				}
				if err == nil {
					err = fits(f.Transform, c)
				}
				if err != nil {
					return nil, fmt.Errorf("its partition field %s cannot be kept: %w; set partition_by, to [] for none", f.Name, err)
				}
				f.SourceIDs = []int{record.FieldID(c.Field)}
			}
			fields = append(fields, f)
		}
		if from != t.metadata || !slices.EqualFunc(fields, fieldsOf(current), sameValues) {
			// A new spec has no use for what version 1 left in place of dropped fields.
			fields = slices.DeleteFunc(fields, func(f ice.PartitionField) bool { return f.Transform.Equals(ice.VoidTransform{}) })
		}
	}
	for _, f := range t.layout.PartitionBy {
		c, err := all.named(f.Column)
		if err != nil {
			return nil, fmt.Errorf("partition_by %s: %w; %s", f, err, declareColumn)
		}
		field := ice.PartitionField{SourceIDs: []int{record.FieldID(c.Field)}, Transform: transformFor(f)}
		if err := fits(field.Transform, c); err != nil {
			return nil, fmt.Errorf("partition_by %s: %w; choose another transform or column, or declare the column's type under table.columns", f, err)
		}
		if slices.ContainsFunc(fields, func(other ice.PartitionField) bool { return sameValues(other, field) }) {
			return nil, fmt.Errorf("partition_by has %s twice, under two names; keep one", f)
		}
		fields = append(fields, field)
	}
	return fields, nil
}

func transformFor(f lake.PartitionField) ice.Transform {
	return map[lake.Transform]ice.Transform{
		lake.Identity: ice.IdentityTransform{}, lake.Bucket: ice.BucketTransform{NumBuckets: f.Size}, lake.Truncate: ice.TruncateTransform{Width: f.Size},
		lake.Year: ice.YearTransform{}, lake.Month: ice.MonthTransform{}, lake.Day: ice.DayTransform{}, lake.Hour: ice.HourTransform{},
	}[f.Transform]
}

func fits(t ice.Transform, c column) error {
	if !t.CanTransform(icebergType(c.Type, nil)) {
		return fmt.Errorf("column %s has the type %s, which %s does not take", c.name, record.TypeName(c.Type), t)
	}
	return nil
}

func (t *table) wantedOrder(all columns) (fields []icetable.SortField, _ error) {
	if from := cmp.Or(t.model, t.metadata); t.layout.SortBy == nil && from != nil {
		for _, f := range from.SortOrder().Fields() {
			// An order is advice, so one that has lost a column goes on without it.
			if c, err := all.follow(f.SourceID(), from); err == nil && fits(f.Transform, c) == nil {
				f.SourceIDs = append([]int{record.FieldID(c.Field)}, f.SourceIDs[1:]...)
				fields = append(fields, f)
			}
		}
	}
	for _, f := range t.layout.SortBy {
		c, err := all.named(f.Column)
		if err != nil {
			return nil, fmt.Errorf("sort_by %s: %w; %s", f, err, declareColumn)
		}
		if c.nested || arrow.IsNested(c.Type.ID()) {
			return nil, fmt.Errorf("sort_by %s: column %s is nested; choose a top-level scalar, or compute one with a transform", f, c.name)
		}
		field := icetable.SortField{SourceIDs: []int{record.FieldID(c.Field)}, Transform: ice.IdentityTransform{}, Direction: icetable.SortASC, NullOrder: icetable.NullsLast}
		if f.Descending {
			field.Direction = icetable.SortDESC
		}
		if f.NullsFirst {
			field.NullOrder = icetable.NullsFirst
		}
		fields = append(fields, field)
	}
	return fields, nil
}
