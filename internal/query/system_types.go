package query

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/duck"
)

// PostgresTypeInfo describes one of PostgreSQL's built-in types.
type PostgresTypeInfo struct {
	Name, SQLName, Category string
	Size                    int16 // In bytes, or -1.
	DuckType                string
	// An array has Element, and the others Array.
	Element, Array uint32
}

// PostgresTypes are those that results and parameters can have, by OID.
var PostgresTypes = func() map[uint32]PostgresTypeInfo {
	scalars := map[uint32]PostgresTypeInfo{
		pgtype.BoolOID:        {"bool", "boolean", "B", 1, "BOOLEAN", 0, pgtype.BoolArrayOID},
		pgtype.ByteaOID:       {"bytea", "bytea", "U", -1, "BLOB", 0, pgtype.ByteaArrayOID},
		pgtype.NameOID:        {"name", "name", "S", -1, "VARCHAR", 0, pgtype.NameArrayOID},
		pgtype.Int8OID:        {"int8", "bigint", "N", 8, "BIGINT", 0, pgtype.Int8ArrayOID},
		pgtype.Int2OID:        {"int2", "smallint", "N", 2, "SMALLINT", 0, pgtype.Int2ArrayOID},
		pgtype.Int4OID:        {"int4", "integer", "N", 4, "INTEGER", 0, pgtype.Int4ArrayOID},
		pgtype.TextOID:        {"text", "text", "S", -1, "VARCHAR", 0, pgtype.TextArrayOID},
		pgtype.OIDOID:         {"oid", "oid", "N", 4, "UINTEGER", 0, pgtype.OIDArrayOID},
		pgtype.JSONOID:        {"json", "json", "U", -1, "JSON", 0, pgtype.JSONArrayOID},
		pgtype.Float4OID:      {"float4", "real", "N", 4, "FLOAT", 0, pgtype.Float4ArrayOID},
		pgtype.Float8OID:      {"float8", "double precision", "N", 8, "DOUBLE", 0, pgtype.Float8ArrayOID},
		pgtype.BPCharOID:      {"bpchar", "character", "S", -1, "VARCHAR", 0, pgtype.BPCharArrayOID},
		pgtype.VarcharOID:     {"varchar", "character varying", "S", -1, "VARCHAR", 0, pgtype.VarcharArrayOID},
		pgtype.DateOID:        {"date", "date", "D", 4, "DATE", 0, pgtype.DateArrayOID},
		pgtype.TimeOID:        {"time", "time without time zone", "D", 8, "TIME", 0, pgtype.TimeArrayOID},
		pgtype.TimestampOID:   {"timestamp", "timestamp without time zone", "D", 8, "TIMESTAMP", 0, pgtype.TimestampArrayOID},
		pgtype.TimestamptzOID: {"timestamptz", "timestamp with time zone", "D", 8, "TIMESTAMPTZ", 0, pgtype.TimestamptzArrayOID},
		pgtype.IntervalOID:    {"interval", "interval", "T", 16, "INTERVAL", 0, pgtype.IntervalArrayOID},
		pgtype.NumericOID:     {"numeric", "numeric", "N", -1, "DECIMAL", 0, pgtype.NumericArrayOID},
		pgtype.UUIDOID:        {"uuid", "uuid", "U", 16, "UUID", 0, pgtype.UUIDArrayOID},
		pgtype.JSONBOID:       {"jsonb", "jsonb", "U", -1, "JSON", 0, pgtype.JSONBArrayOID},
	}
	types := map[uint32]PostgresTypeInfo{}
	for oid, t := range scalars {
		types[oid], types[t.Array] = t, PostgresTypeInfo{"_" + t.Name, t.SQLName + "[]", "A", -1, t.DuckType + "[]", oid, 0}
	}
	return types
}()

var postgresScalars = map[duck.Kind]uint32{
	duck.String: pgtype.TextOID, duck.Bool: pgtype.BoolOID, duck.Int: pgtype.Int4OID, duck.Long: pgtype.Int8OID,
	duck.HugeInt: pgtype.NumericOID, duck.Decimal: pgtype.NumericOID, duck.Float: pgtype.Float4OID, duck.Double: pgtype.Float8OID,
	duck.Date: pgtype.DateOID, duck.Time: pgtype.TimeOID, duck.Timestamp: pgtype.TimestampOID, duck.TimestampTZ: pgtype.TimestamptzOID,
	duck.Interval: pgtype.IntervalOID, duck.UUID: pgtype.UUIDOID, duck.JSON: pgtype.JSONOID, duck.Bytes: pgtype.ByteaOID,
}

// PostgresType returns a column's type and its modifier, or -1. What is nested more deeply than a list of scalars is json.
func PostgresType(c *duck.Column) (oid uint32, modifier int32) {
	switch {
	case c.SQLType == "UINTEGER[]": // The one array of numbers that asyncpg can read before it has looked types up.
		return pgtype.OIDArrayOID, -1
	case c.Kind == duck.List && len(c.Children[0].Children) == 0:
		oid, modifier = PostgresType(&c.Children[0])
		return PostgresTypes[oid].Array, modifier
	case len(c.Children) > 0:
		return pgtype.JSONOID, -1
	case c.Kind == duck.Decimal:
		var precision, scale int32
		_, _ = fmt.Sscanf(c.SQLType, "DECIMAL(%d,%d)", &precision, &scale)
		return pgtype.NumericOID, precision<<16 + scale + 4
	case c.SQLType == "SMALLINT" || c.SQLType == "TINYINT" || c.SQLType == "UTINYINT":
		return pgtype.Int2OID, -1
	}
	return postgresScalars[c.Kind], -1
}
