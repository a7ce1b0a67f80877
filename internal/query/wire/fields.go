package wire

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// Version is that of the requests in server.proto. It rises only with a change that an older server would misread.
const Version = 1

var nestedNames = map[arrow.Type]string{arrow.STRUCT: "struct", arrow.LIST: "list", arrow.MAP: "map"}

// EncodeFields keeps the names, ids and types of a table's columns, at every depth.
func EncodeFields(fields []arrow.Field) []*Field {
	encoded := make([]*Field, len(fields))
	for i, f := range fields {
		name, nested := nestedNames[f.Type.ID()]
		if !nested {
			name = record.TypeName(f.Type)
		}
		encoded[i] = &Field{Name: []byte(f.Name), Id: int32(record.FieldID(f)), Type: name, Children: EncodeFields(record.Children(f.Type))}
	}
	return encoded
}

// DecodeFields undoes EncodeFields.
func DecodeFields(encoded []*Field) ([]arrow.Field, error) {
	fields := make([]arrow.Field, len(encoded))
	for i, f := range encoded {
		t, err := decodeType(f)
		if err != nil {
			return nil, fmt.Errorf("column %.80q: %w", f.GetName(), err)
		}
		fields[i] = record.WithFieldID(record.Field(string(f.GetName()), t), int(f.GetId()))
	}
	return fields, nil
}

func decodeType(f *Field) (arrow.DataType, error) {
	children, err := DecodeFields(f.GetChildren())
	switch name := f.GetType(); {
	case err != nil:
		return nil, err
	case name == "struct":
		return arrow.StructOf(children...), nil
	case name == "list" && len(children) == 1:
		return arrow.ListOfField(children[0]), nil
	case name == "map" && len(children) == 2:
		children[0].Nullable = false
		return arrow.MapOfFields(children[0], children[1]), nil
	case name == record.TypeName(record.Unknown):
		return record.Unknown, nil
	}
	declared, err := record.ParseType(f.GetType())
	return declared.Type, err
}
