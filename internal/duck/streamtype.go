package duck

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// hugeIntDigits is the precision of the decimal that stands for HUGEINT, which Arrow lacks. No real one has as many.
const hugeIntDigits = 39

// unstoredTypes are the streamed types that a table would widen.
var unstoredTypes = map[string]arrow.DataType{
	"TINYINT": arrow.PrimitiveTypes.Int8, "SMALLINT": arrow.PrimitiveTypes.Int16,
	"UTINYINT": arrow.PrimitiveTypes.Uint8, "USMALLINT": arrow.PrimitiveTypes.Uint16,
	"UINTEGER": arrow.PrimitiveTypes.Uint32, "UBIGINT": arrow.PrimitiveTypes.Uint64,
	"HUGEINT": &arrow.Decimal128Type{Precision: hugeIntDigits},
}

// streamedFields returns the fields in which a result's columns are scanned, or false if Arrow would lose something of one.
func streamedFields(columns []Column) ([]arrow.Field, bool) {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		children, ok := streamedFields(c.Children)
		// Arrow counts an interval in nanoseconds, which overflow.
		if !ok || c.needCast || c.unnamed || c.Kind == Interval || c.perSecond != 0 && c.perSecond != 1e6 {
			return nil, false
		}
		t := storedType(c)
		if c.Kind == Map {
			t = record.MapOf(children[0].Type, children[1].Type)
		} else if len(children) > 0 {
			t = record.WithChildren(t, children)
		} else if exact, ok := unstoredTypes[c.SQLType]; ok {
			t = exact
		}
		fields[i] = record.Field(c.Name, t)
	}
	return fields, true
}

// fits reports whether writeVector reads an array of type got rightly as one of type want.
func fits(got, want arrow.DataType) bool {
	switch {
	case alwaysNull(want), want.ID() == arrow.EXTENSION && got.ID() == arrow.STRING:
		return true
	case got.ID() != want.ID():
		return false
	}
	switch want := want.(type) {
	case *arrow.Decimal128Type:
		got := got.(*arrow.Decimal128Type)
		return got.Scale == want.Scale && got.Precision <= want.Precision
	case *arrow.TimestampType:
		return got.(*arrow.TimestampType).Unit == want.Unit && typeID(got) == typeID(want)
	case arrow.NestedType:
		return slices.EqualFunc(record.Children(got), record.Children(want), func(got, want arrow.Field) bool { return fits(got.Type, want.Type) })
	}
	return arrow.TypeEqual(got, want)
}
