package hudi

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// shape is a table's schema and layout as tarn knows them, of which Hudi's schema keeps only a part.
type shape struct {
	Fields      []field               `json:"fields"`
	LastFieldID int                   `json:"last_field_id"`
	Key         []string              `json:"key,omitempty"`
	PartitionBy []lake.PartitionField `json:"partition_by,omitempty"`
	SortBy      []lake.SortField      `json:"sort_by,omitempty"`
	// KeyFields and PartitionFields are the names that Hudi's readers see.
	KeyFields       []string `json:"key_fields,omitempty"`
	PartitionFields []string `json:"partition_fields,omitempty"`
	// Filled is true once the table has had a base file, and so has its folders for good.
	Filled bool `json:"filled,omitempty"`
}

type field struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Required bool              `json:"required,omitempty"`
	Notes    map[string]string `json:"notes"`
	Children []field           `json:"children,omitempty"`
}

var scalars = []arrow.DataType{
	record.Bool, record.Int, record.Long, record.Float, record.Double, record.Date, record.Time,
	record.Timestamp, record.TimestampTZ, record.String, record.Binary, record.UUID,
}

func encodeFields(fields []arrow.Field) (out []field) {
	for _, f := range fields {
		name := record.TypeName(f.Type)
		if arrow.IsNested(f.Type.ID()) {
			name = f.Type.Name()
		}
		out = append(out, field{f.Name, name, !f.Nullable, f.Metadata.ToMap(), encodeFields(record.Children(f.Type))})
	}
	return out
}

func decodeFields(fields []field) (out []arrow.Field, _ error) {
	for _, f := range fields {
		t, err := f.dataType()
		if err != nil {
			return nil, err
		}
		out = append(out, arrow.Field{Name: f.Name, Type: t, Nullable: !f.Required, Metadata: arrow.MetadataFrom(f.Notes)})
	}
	return out, nil
}

func (f field) dataType() (arrow.DataType, error) {
	if at := slices.IndexFunc(scalars, func(t arrow.DataType) bool { return record.TypeName(t) == f.Type }); at >= 0 {
		return scalars[at], nil
	}
	var precision, scale int32
	if _, err := fmt.Sscanf(f.Type, "decimal(%d,%d)", &precision, &scale); err == nil {
		return record.Decimal(precision, scale), nil
	}
	switch children, err := decodeFields(f.Children); {
	case err != nil:
		return nil, err
	case f.Type == "struct":
		return record.StructOf(children...), nil
	case f.Type == "list" && len(children) == 1:
		return arrow.ListOfField(children[0]), nil
	case f.Type == "map" && len(children) == 2 && !children[0].Nullable:
		return arrow.MapOfFields(children[0], children[1]), nil
	}
	return nil, fmt.Errorf("column %s has the unknown type %s", f.Name, f.Type)
}

func lastFieldID(fields []arrow.Field) (last int) {
	for _, f := range fields {
		last = max(last, record.FieldID(f), lastFieldID(record.Children(f.Type)))
	}
	return last
}

// keepsTypes reports whether all the old fields are still there, as they were. One that changes its type gets another id, unless it only widens.
func keepsTypes(old, now []arrow.Field) bool {
	return !slices.ContainsFunc(old, func(f arrow.Field) bool {
		at := record.ByID(now, f)
		return at < 0 || record.TypeName(f.Type) != record.TypeName(now[at].Type) || !keepsTypes(record.Children(f.Type), record.Children(now[at].Type))
	})
}
