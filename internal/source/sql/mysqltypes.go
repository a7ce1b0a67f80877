package sql

import (
	"bytes"
	"database/sql/driver"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

func appendMySQLCell(out []byte, v driver.Value) []byte {
	switch v := v.(type) {
	case []byte:
		return append(out, v...)
	case int64:
		return strconv.AppendInt(out, v, 10)
	case float32:
		return strconv.AppendFloat(out, float64(v), 'g', -1, 32)
	case float64:
		return strconv.AppendFloat(out, v, 'g', -1, 64)
	}
	return fmt.Append(out, v)
}

// mysqlColumn takes the driver's name of a type, and the table's if there is one.
// An argument is cast, since MySQL compares a number with text as two doubles.
func mysqlColumn(typeName, declared string, precision, scale int64) column {
	switch typeName {
	case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "UNSIGNED TINYINT", "UNSIGNED SMALLINT", "UNSIGNED MEDIUMINT", "YEAR":
		return column{typ: record.Int, write: writeNumber, order: byNumber, cast: "SIGNED"}
	case "BIGINT", "UNSIGNED INT":
		return column{typ: record.Long, write: writeNumber, order: byNumber, cast: "SIGNED"}
	case "UNSIGNED BIGINT":
		return column{typ: record.Decimal(20, 0), write: writeNumber, order: byNumber, cast: "DECIMAL(20, 0)"}
	case "DECIMAL":
		c := column{typ: record.String, write: writeText, order: byNumber, cast: fmt.Sprintf("DECIMAL(65, %d)", scale)}
		if precision = max(precision, scale, 1); precision <= record.MaxPrecision {
			c.typ, c.write = record.Decimal(int32(precision), int32(scale)), writeMySQLDecimal
		}
		return c
	case "FLOAT":
		return column{typ: record.Float, write: writeNumber}
	case "DOUBLE":
		return column{typ: record.Double, write: writeNumber}
	case "DATE":
		return column{typ: record.Date, write: writeMySQLDate, order: byTime, cast: "DATETIME(6)"}
	case "DATETIME":
		return column{typ: record.Timestamp, write: writeMySQLDate, order: byTime, cast: "DATETIME(6)"}
	case "TIMESTAMP":
		return column{typ: record.TimestampTZ, write: writeMySQLDate, order: byTime, cast: "DATETIME(6)"}
	case "CHAR", "VARCHAR", "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT":
		return column{typ: record.String, write: writeText, order: byText, loose: true}
	case "JSON", "ENUM", "SET", "TIME", "NULL": // A TIME may be negative, or of many days.
		return column{typ: record.String, write: writeText}
	case "BINARY", "VARBINARY":
		return column{typ: record.Binary, write: writeBytes, order: byBytes, cast: "BINARY"}
	}
	if declared == "bit(1)" {
		return column{typ: record.Bool, write: func(b *rows.Builder, _ arrow.DataType, cell []byte) { b.Bool(string(cell) == "\x01") }}
	}
	return column{typ: record.Binary, write: writeBytes}
}

func writeBytes(b *rows.Builder, _ arrow.DataType, cell []byte) { b.Bytes(cell) }

// writeMySQLDecimal drops the zeros of ZEROFILL, which JSON does not allow.
func writeMySQLDecimal(b *rows.Builder, _ arrow.DataType, cell []byte) {
	for len(cell) > 1 && cell[0] == '0' && cell[1] != '.' {
		cell = cell[1:]
	}
	b.Number(cell)
}

// writeMySQLDate makes the zero date null, which is what it stands for.
func writeMySQLDate(b *rows.Builder, typ arrow.DataType, cell []byte) {
	if len(bytes.Trim(cell, "0-: .")) == 0 {
		b.Null()
	} else {
		writeTimestamp(b, typ, cell)
	}
}
