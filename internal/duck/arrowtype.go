package duck

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	b "github.com/duckdb/duckdb-go-bindings"

	"github.com/tarnstream/tarn/internal/record"
)

// typeID returns the DuckDB type that holds a column type of package record, or one of unstoredTypes.
func typeID(t arrow.DataType) b.Type {
	switch {
	case alwaysNull(t):
		return b.TypeVarchar
	case t.ID() == arrow.TIMESTAMP && t.(*arrow.TimestampType).TimeZone != "":
		return b.TypeTimestampTZ
	case t.ID() == arrow.DECIMAL128 && t.(*arrow.Decimal128Type).Precision == hugeIntDigits:
		return b.TypeHugeInt
	}
	return typeIDs[t.ID()]
}

var typeIDs = map[arrow.Type]b.Type{
	arrow.BOOL: b.TypeBoolean, arrow.INT32: b.TypeInteger, arrow.INT64: b.TypeBigInt,
	arrow.FLOAT32: b.TypeFloat, arrow.FLOAT64: b.TypeDouble, arrow.DECIMAL128: b.TypeDecimal,
	arrow.DATE32: b.TypeDate, arrow.TIME64: b.TypeTime, arrow.TIMESTAMP: b.TypeTimestamp,
	arrow.STRING: b.TypeVarchar, arrow.BINARY: b.TypeBlob, arrow.EXTENSION: b.TypeUUID,
	arrow.STRUCT: b.TypeStruct, arrow.LIST: b.TypeList, arrow.MAP: b.TypeMap,
	arrow.INT8: b.TypeTinyInt, arrow.INT16: b.TypeSmallInt,
	arrow.UINT8: b.TypeUTinyInt, arrow.UINT16: b.TypeUSmallInt, arrow.UINT32: b.TypeUInteger, arrow.UINT64: b.TypeUBigInt,
}

// alwaysNull reports whether t holds no values that a file could store.
func alwaysNull(t arrow.DataType) bool {
	s, isStruct := t.(*arrow.StructType)
	return t.ID() == arrow.NULL || isStruct && s.NumFields() == 0
}

// typeSQL spells logicalType(t).
func typeSQL(t arrow.DataType) string { return spellType(t, scalars[b.TypeVarchar].sql) }

// spellType spells t, with the given type for the parts that are always null.
func spellType(t arrow.DataType, null string) string {
	if alwaysNull(t) {
		return null
	}
	children := record.Children(t)
	switch id := typeID(t); id {
	case b.TypeDecimal:
		d := t.(*arrow.Decimal128Type)
		return fmt.Sprintf("DECIMAL(%d,%d)", d.Precision, d.Scale)
	case b.TypeList:
		return spellType(children[0].Type, null) + "[]"
	case b.TypeMap:
		return "MAP(" + spellType(children[0].Type, null) + ", " + spellType(children[1].Type, null) + ")"
	case b.TypeStruct:
		fields := uniqueNames(children)
		for i, name := range fields {
			fields[i] = QuoteName(name) + " " + spellType(children[i].Type, null)
		}
		return "STRUCT(" + strings.Join(fields, ", ") + ")"
	default:
		return scalars[id].sql
	}
}

// logicalType returns DuckDB's type for t. The caller destroys it.
func logicalType(t arrow.DataType) b.LogicalType {
	fields := record.Children(t)
	children := make([]b.LogicalType, len(fields))
	for i, f := range fields {
		children[i] = logicalType(f.Type)
		defer b.DestroyLogicalType(&children[i])
	}
	switch id := typeID(t); id {
	case b.TypeDecimal:
		d := t.(*arrow.Decimal128Type)
		return b.CreateDecimalType(uint8(d.Precision), uint8(d.Scale))
	case b.TypeList:
		return b.CreateListType(children[0])
	case b.TypeMap:
		return b.CreateMapType(children[0], children[1])
	case b.TypeStruct:
		return b.CreateStructType(children, uniqueNames(fields))
	default:
		return b.CreateLogicalType(id)
	}
}
