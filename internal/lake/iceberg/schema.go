package iceberg

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/record"
)

// sourceNameDoc starts the doc of a column that the source calls by another name.
const sourceNameDoc = "Named in the source: "

type scalar struct {
	arrow   arrow.DataType
	iceberg ice.Type
}

var scalars = []scalar{
	{record.Bool, ice.PrimitiveTypes.Bool},
	{record.Int, ice.PrimitiveTypes.Int32},
	{record.Long, ice.PrimitiveTypes.Int64},
	{record.Float, ice.PrimitiveTypes.Float32},
	{record.Double, ice.PrimitiveTypes.Float64},
	{record.Date, ice.PrimitiveTypes.Date},
	{record.Time, ice.PrimitiveTypes.Time},
	{record.Timestamp, ice.PrimitiveTypes.Timestamp},
	{record.TimestampTZ, ice.PrimitiveTypes.TimestampTz},
	{record.String, ice.PrimitiveTypes.String},
	{record.Binary, ice.PrimitiveTypes.Binary},
	{record.UUID, ice.PrimitiveTypes.UUID},
}

func toArrow(schema *ice.Schema) (*arrow.Schema, error) {
	fields, err := arrowFields(schema.Fields())
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(fields, nil), nil
}

func arrowFields(fields []ice.NestedField) ([]arrow.Field, error) {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		t, err := arrowType(f.Type)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", f.Name, err)
		}
		out[i] = record.WithFieldID(arrow.Field{Name: f.Name, Type: t, Nullable: !f.Required}, f.ID)
		if name, ok := strings.CutPrefix(f.Doc, sourceNameDoc); ok {
			out[i] = record.WithSourceName(out[i], name)
		}
	}
	return out, nil
}

func arrowType(t ice.Type) (arrow.DataType, error) {
	var kind arrow.DataType
	switch t := t.(type) {
	case ice.DecimalType:
		return record.Decimal(int32(t.Precision()), int32(t.Scale())), nil
	case *ice.StructType:
		kind = record.StructOf()
	case *ice.ListType:
		kind = record.ListOf(record.Unknown)
	case *ice.MapType:
		kind = record.MapOf(record.String, record.Unknown)
	default:
		for _, s := range scalars {
			if s.iceberg.Equals(t) {
				return s.arrow, nil
			}
		}
		return nil, fmt.Errorf("tarn does not support the type %s", t)
	}
	children, err := arrowFields(t.(ice.NestedType).Fields())
	if err != nil {
		return nil, err
	}
	return record.WithChildren(kind, children), nil
}

// toIceberg converts a schema, keeping the docs and defaults that people gave to the columns of current, which may be nil.
func toIceberg(schema *arrow.Schema, key []string, current *ice.Schema) *ice.Schema {
	fields := schema.Fields()
	var identifiers []int
	for _, name := range key {
		f := fields[record.Named(fields, name)]
		if f.Nullable || arrow.IsFloating(f.Type.ID()) || arrow.IsNested(f.Type.ID()) {
			identifiers = nil // Iceberg forbids these.
			break
		}
		identifiers = append(identifiers, record.FieldID(f))
	}
	return ice.NewSchemaWithIdentifiers(0, identifiers, icebergFields(fields, current)...)
}

func icebergFields(fields []arrow.Field, current *ice.Schema) []ice.NestedField {
	out := make([]ice.NestedField, len(fields))
	for i, f := range fields {
		out[i] = ice.NestedField{ID: record.FieldID(f), Name: f.Name, Type: icebergType(f.Type, current), Required: !f.Nullable}
		if current != nil {
			old, _ := current.FindFieldByID(out[i].ID)
			out[i].Doc, out[i].InitialDefault, out[i].WriteDefault = old.Doc, old.InitialDefault, old.WriteDefault
		}
		if name := record.SourceName(f); name != f.Name {
			out[i].Doc = sourceNameDoc + name
		}
	}
	return out
}

func icebergType(t arrow.DataType, current *ice.Schema) ice.Type {
	c := icebergFields(record.Children(t), current)
	switch t := t.(type) {
	case *arrow.Decimal128Type:
		return ice.DecimalTypeOf(int(t.Precision), int(t.Scale))
	case *arrow.StructType:
		return &ice.StructType{FieldList: c}
	case *arrow.ListType:
		return &ice.ListType{ElementID: c[0].ID, Element: c[0].Type, ElementRequired: c[0].Required}
	case *arrow.MapType:
		return &ice.MapType{KeyID: c[0].ID, KeyType: c[0].Type, ValueID: c[1].ID, ValueType: c[1].Type, ValueRequired: c[1].Required}
	}
	for _, s := range scalars {
		if arrow.TypeEqual(s.arrow, t) {
			return s.iceberg
		}
	}
	panic("iceberg: a table has a column of type " + t.String())
}
