package duck

import (
	"fmt"
	"strings"

	b "github.com/duckdb/duckdb-go-bindings"
)

// Kind says what a column's values mean, and which Go type holds those that
// are not nil.
type Kind uint8

// The kinds of column. SQL types that have none (ENUM, BIT...)
// arrive as String, in DuckDB's spelling.
const (
	String      Kind = iota // string
	Bool                    // bool
	Int                     // int64 that fits 32 bits
	Long                    // int64
	HugeInt                 // string of digits
	Float                   // float32
	Double                  // float64
	Decimal                 // string: "-12.50"
	Date                    // string: "2024-01-02"
	Time                    // string: "03:04:05", "03:04:05.120000"
	Timestamp               // string: "2024-01-02T03:04:05.120000"
	TimestampTZ             // string: "2024-01-02T03:04:05.120000Z"
	UUID                    // string
	JSON                    // string of JSON text
	Bytes                   // []byte
	List                    // []any of elements
	Struct                  // []any of fields
	Map                     // []any of entries, each a []any of key and value
	Interval                // string: "1 year 3 days 04:05:06.7"
)

// Column describes a column of a result, or a part of a nested one.
type Column struct {
	Name    string
	Kind    Kind
	SQLType string
	// Children are a struct's fields, a list's element, or a map's key and value.
	Children []Column

	storage   b.Type // Of a scalar.
	scale     int    // Of a decimal.
	perSecond int64  // The ticks of a time or timestamp.
	needCast  bool   // The values can be read only once cast to SQLType.
	unnamed   bool   // A struct whose fields have no names of their own.
}

var scalars = map[b.Type]struct {
	kind      Kind
	sql       string
	perSecond int64
}{
	b.TypeBoolean:     {Bool, "BOOLEAN", 0},
	b.TypeTinyInt:     {Int, "TINYINT", 0},
	b.TypeSmallInt:    {Int, "SMALLINT", 0},
	b.TypeInteger:     {Int, "INTEGER", 0},
	b.TypeBigInt:      {Long, "BIGINT", 0},
	b.TypeUTinyInt:    {Int, "UTINYINT", 0},
	b.TypeUSmallInt:   {Int, "USMALLINT", 0},
	b.TypeUInteger:    {Long, "UINTEGER", 0},
	b.TypeUBigInt:     {HugeInt, "UBIGINT", 0},
	b.TypeHugeInt:     {HugeInt, "HUGEINT", 0},
	b.TypeFloat:       {Float, "FLOAT", 0},
	b.TypeDouble:      {Double, "DOUBLE", 0},
	b.TypeDate:        {Date, "DATE", 0},
	b.TypeTime:        {Time, "TIME", 1e6},
	b.TypeTimestamp:   {Timestamp, "TIMESTAMP", 1e6},
	b.TypeTimestampS:  {Timestamp, "TIMESTAMP_S", 1},
	b.TypeTimestampMS: {Timestamp, "TIMESTAMP_MS", 1e3},
	b.TypeTimestampNS: {Timestamp, "TIMESTAMP_NS", 1e9},
	b.TypeTimestampTZ: {TimestampTZ, "TIMESTAMPTZ", 1e6},
	b.TypeUUID:        {UUID, "UUID", 0},
	b.TypeVarchar:     {String, "VARCHAR", 0},
	b.TypeBlob:        {Bytes, "BLOB", 0},
	b.TypeInterval:    {Interval, "INTERVAL", 0},
}

// describe returns the column of type t, and destroys t.
func describe(name string, t b.LogicalType) Column {
	defer b.DestroyLogicalType(&t)
	c := Column{Name: name}
	switch id := b.GetTypeId(t); id {
	case b.TypeDecimal:
		c.Kind, c.SQLType = Decimal, fmt.Sprintf("DECIMAL(%d,%d)", b.DecimalWidth(t), b.DecimalScale(t))
		c.storage, c.scale = b.DecimalInternalType(t), int(b.DecimalScale(t))
	case b.TypeList:
		c.Kind, c.Children = List, []Column{describe("element", b.ListTypeChildType(t))}
		c.SQLType = c.Children[0].SQLType + "[]"
	case b.TypeArray:
		c.Kind, c.Children = List, []Column{describe("element", b.ArrayTypeChildType(t))}
		c.SQLType, c.needCast = c.Children[0].SQLType+"[]", true
	case b.TypeMap:
		c.Kind, c.Children = Map, []Column{describe("key", b.MapTypeKeyType(t)), describe("value", b.MapTypeValueType(t))}
		c.SQLType = "MAP(" + c.Children[0].SQLType + ", " + c.Children[1].SQLType + ")"
	case b.TypeStruct:
		c.describeStruct(t)
	default:
		s, ok := scalars[id]
		if !ok {
			s, c.needCast = scalars[b.TypeVarchar], true
		}
		c.Kind, c.SQLType, c.storage, c.perSecond = s.kind, s.sql, id, s.perSecond
		if id == b.TypeVarchar && b.LogicalTypeGetAlias(t) == "JSON" {
			c.Kind, c.SQLType = JSON, "JSON"
		}
	}
	for _, child := range c.Children {
		c.needCast = c.needCast || child.needCast
	}
	return c
}

func (c *Column) describeStruct(t b.LogicalType) {
	var fields []string
	for i := range b.StructTypeChildCount(t) {
		name := b.StructTypeChildName(t, i)
		if name == "" {
			name, c.unnamed = fmt.Sprint("element", i+1), true
		}
		child := describe(name, b.StructTypeChildType(t, i))
		c.Children = append(c.Children, child)
		fields = append(fields, QuoteName(name)+" "+child.SQLType)
	}
	c.Kind, c.SQLType = Struct, "STRUCT("+strings.Join(fields, ", ")+")"
}
