package iceberg

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
)

// evolution is the layout that a table has after a commit, and the updates that
// lead there. Manifests are written first, so it predicts the ids that a catalog gives.
type evolution struct {
	table   *table
	version int
	schema  *ice.Schema
	spec    *spec // For new rows.
	order   []icetable.SortField

	specs       []ice.PartitionSpec // The default, the table's others, and those added.
	lastFieldID int
	updates     []icetable.Update
}

// evolve takes one schema in both forms.
func (t *table) evolve(fields *arrow.Schema, schema *ice.Schema) (*evolution, error) {
	e := &evolution{table: t, version: t.formatVersion(), schema: schema, specs: []ice.PartitionSpec{*ice.UnpartitionedSpec}, lastFieldID: ice.PartitionDataIDStart - 1}
	if wanted := t.layout.FormatVersion; wanted != 0 && wanted < e.version {
		return nil, failure.Fatalf("table %s has format version %d, and Iceberg has no way back to %d; remove format_version, or choose another table.name", t.name, e.version, wanted)
	}
	current, orders := icetable.UnsortedSortOrderID, []icetable.SortOrder{icetable.UnsortedSortOrder}
	if m := t.metadata; m != nil {
		e.specs = append([]ice.PartitionSpec{m.PartitionSpec()}, slices.DeleteFunc(slices.Clone(m.PartitionSpecs()), func(s ice.PartitionSpec) bool { return s.ID() == m.DefaultPartitionSpec() })...)
		e.lastFieldID = max(e.lastFieldID, *m.LastPartitionSpecID())
		current, orders = m.DefaultSortOrder(), m.SortOrders()
	}
	partition, err := e.want(columnsOf(fields.Fields(), "", ""))
	if err != nil {
		return nil, failure.Fatalf("table %s: %w", t.name, err)
	}
	if e.spec, err = e.specWith(partition); err != nil {
		return nil, err
	}
	if e.spec.id != e.specs[0].ID() {
		e.updates = append(e.updates, icetable.NewSetDefaultSpecUpdate(e.spec.id))
	}
	return e, e.setOrder(current, orders)
}

// setOrder adds no order twice: a REST catalog then does not count it as the last added.
func (e *evolution) setOrder(current int, known []icetable.SortOrder) error {
	for _, order := range known {
		var fields []icetable.SortField
		for _, f := range order.Fields() {
			fields = append(fields, f)
		}
		if slices.EqualFunc(fields, e.order, icetable.SortField.Equals) {
			if order.OrderID() != current {
				e.updates = append(e.updates, icetable.NewSetDefaultSortOrderUpdate(order.OrderID()))
			}
			return nil
		}
	}
	order, err := icetable.NewSortOrder(min(len(e.order), icetable.InitialSortOrderID), e.order)
	if err != nil {
		return failure.Fatalf("table %s cannot take its sort order: %w; set sort_by", e.table.name, err)
	}
	e.updates = append(e.updates, icetable.NewAddSortOrderUpdate(&order), icetable.NewSetDefaultSortOrderUpdate(lastAdded))
	return nil
}

// want sets the order and returns the partition fields. Until there are columns to check them against, there may be none.
func (e *evolution) want(all columns) (partition []ice.PartitionField, err error) {
	if len(all) == 0 {
		return nil, nil
	}
	if partition, err = e.table.wantedSpec(all); err == nil {
		e.order, err = e.table.wantedOrder(all)
	}
	if err != nil && !all.onlyMeta() {
		return nil, err
	}
	return e.table.byShard(partition, all), nil
}

func sameValues(a, b ice.PartitionField) bool {
	return slices.Equal(a.SourceIDs, b.SourceIDs) && a.Transform.Equals(b.Transform)
}

func fieldsOf(s ice.PartitionSpec) (fields []ice.PartitionField) {
	for _, f := range s.Fields() {
		fields = append(fields, f)
	}
	return fields
}

// adopt returns the table's spec for files that were written under s, which may be another table's.
func (e *evolution) adopt(s *spec) (*spec, error) {
	for _, own := range e.specs {
		if own.ID() == s.id && slices.EqualFunc(fieldsOf(own), s.definition(), sameValues) {
			return e.bind(own)
		}
	}
	return e.specWith(s.definition())
}

// specWith finds or adds a spec with these sources and transforms.
func (e *evolution) specWith(fields []ice.PartitionField) (*spec, error) {
	var id int
	var known []ice.PartitionField
	for _, s := range e.specs {
		if slices.EqualFunc(fieldsOf(s), fields, sameValues) {
			return e.bind(s)
		}
		id, known = max(id, s.ID()+1), append(known, fieldsOf(s)...)
	}
	var named []ice.PartitionField
	for _, f := range fields {
		if at := slices.IndexFunc(known, func(old ice.PartitionField) bool { return sameValues(old, f) }); at >= 0 {
			named = append(named, known[at])
			continue
		}
		e.lastFieldID++
		f.FieldID = e.lastFieldID
		f.Name = e.nameFor(f, slices.Concat(known, named))
		named = append(named, f)
	}
	s := ice.NewPartitionSpecID(id, named...)
	e.specs, e.updates = append(e.specs, s), append(e.updates, icetable.NewAddPartitionSpecUpdate(&s, false))
	return e.bind(s)
}

// nameFor picks a name that no column or other field has. By custom an identity takes its
// column's, but that name would clash once a reingest has given the column another id.
func (e *evolution) nameFor(f ice.PartitionField, others []ice.PartitionField) string {
	name, _ := e.schema.FindColumnName(f.SourceID())
	name = avroName(strings.ReplaceAll(name, ".", "_"))
	switch t := f.Transform.(type) {
	case ice.BucketTransform:
		name += fmt.Sprintf("_bucket_%d", t.NumBuckets)
	case ice.TruncateTransform:
		name += fmt.Sprintf("_trunc_%d", t.Width)
	default:
		name += "_" + t.String()
	}
	for {
		_, taken := e.schema.FindFieldByNameCaseInsensitive(name)
		if !taken && !slices.ContainsFunc(others, func(o ice.PartitionField) bool { return strings.EqualFold(o.Name, name) }) {
			return name
		}
		name += fmt.Sprintf("_%d", f.FieldID)
	}
}

// checkNames refuses a column with the name of a partition field whose source is another. Iceberg's Java library would not load the table.
func (e *evolution) checkNames() error {
	for _, s := range e.specs {
		for _, f := range s.Fields() {
			_, hasSource := e.schema.FindFieldByID(f.SourceID())
			if c, ok := e.schema.FindFieldByName(f.Name); ok && hasSource && c.ID != f.SourceID() {
				return failure.Fatalf("table %s: column %s has the name of a partition field, which Iceberg forbids; run tarn reingest", e.table.name, f.Name)
			}
		}
	}
	return nil
}

func (e *evolution) bind(of ice.PartitionSpec) (*spec, error) {
	s, err := bindSpec(of, schemas(e.schema, e.table.metadata))
	if err != nil {
		return nil, failure.Fatalf("table %s: %w", e.table.name, err)
	}
	return s, nil
}

// schemaOf returns the newest schema that has all the columns of s.
func (e *evolution) schemaOf(s *spec) *ice.Schema {
	for schema := range schemas(e.schema, e.table.metadata) {
		if !slices.ContainsFunc(s.fields, func(f specField) bool { _, ok := schema.FindTypeByID(f.SourceID()); return !ok }) {
			return schema
		}
	}
	return e.schema
}

// schemas yields one schema, and then all that a table has had, newest first. Those cost a copy each.
func schemas(first *ice.Schema, m icetable.Metadata) iter.Seq[*ice.Schema] {
	return func(yield func(*ice.Schema) bool) {
		if !yield(first) || m == nil {
			return
		}
		for _, schema := range slices.Backward(m.Schemas()) {
			if !yield(schema) {
				return
			}
		}
	}
}
