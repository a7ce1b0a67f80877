package sql

import (
	"bytes"
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

// The first byte of an SQLite cell is its storage class, since any column may hold any.
const (
	sqliteInteger = 'i'
	sqliteReal    = 'r'
	sqliteText    = 't'
	sqliteBlob    = 'b'
)

func appendSQLiteCell(out []byte, v driver.Value) []byte {
	switch v := v.(type) {
	case int64:
		return strconv.AppendInt(append(out, sqliteInteger), v, 10)
	case float64:
		return strconv.AppendFloat(append(out, sqliteReal), v, 'f', -1, 64)
	case string:
		return append(append(out, sqliteText), v...)
	case []byte:
		return append(append(out, sqliteBlob), v...)
	}
	return fmt.Append(append(out, sqliteText), v)
}

func sqliteArgument(cell []byte) driver.Value {
	if len(cell) == 0 {
		return nil
	}
	switch text := string(cell[1:]); cell[0] {
	case sqliteText:
		return text
	case sqliteBlob:
		return []byte(text)
	case sqliteInteger:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	}
	return realOf(cell)
}

func realOf(cell []byte) float64 {
	f, _ := strconv.ParseFloat(string(cell[1:]), 64) // It was checked or written here.
	return f
}

func sqliteColumn(name, declared string) column {
	ref := "t." + doubleQuote(name)
	// The plus hides the declared type from the driver, which would make times of some text.
	c := column{name: name, ref: ref, selected: "+" + ref, typ: sqliteType(declared), write: writeSQLite, retype: retypeSQLite, order: byValue, follows: sameClass}
	c.loose = c.typ != record.Long && c.typ != record.Timestamp && c.typ != record.Date
	return c
}

// sqliteType follows SQLite's rules of affinity, and knows the usual names that those leave numeric.
func sqliteType(declared string) arrow.DataType {
	has := func(part string) bool { return strings.Contains(declared, part) }
	switch {
	case has("INT"):
		return record.Long
	case has("CHAR") || has("CLOB") || has("TEXT"):
		return record.String
	case has("BLOB"):
		return record.Binary
	case has("REAL") || has("FLOA") || has("DOUB"): //nolint:misspell // SQLite's own rule.
		return record.Double
	case has("BOOL"):
		return record.Bool
	case has("DATETIME") || has("TIMESTAMP"):
		return record.Timestamp
	case declared == "DATE":
		return record.Date
	case has("("):
		if d, err := record.ParseType(declared); err == nil && d.Type != nil && d.Type.ID() == arrow.DECIMAL128 {
			return d.Type
		}
	}
	return record.Unknown
}

func isNumeric(typ arrow.DataType) bool {
	return typ == record.Long || typ == record.Double || typ.ID() == arrow.DECIMAL128
}

// retypeSQLite gives a value that its column's type would alter a type of its own. The table then takes one that holds both.
func retypeSQLite(typ arrow.DataType, cell []byte) arrow.DataType {
	switch class, open := cell[0], typ == record.Unknown || isNumeric(typ); {
	case sqliteHolds(typ, class, cell[1:]):
		return typ
	case class == sqliteInteger && open:
		return record.Long
	case class == sqliteReal && open:
		return record.Double
	case class == sqliteBlob && typ == record.Unknown:
		return record.Binary
	}
	return record.String
}

func sqliteHolds(typ arrow.DataType, class byte, text []byte) bool {
	const exactDigits = 15 // In a double.
	switch typ.ID() {
	case arrow.STRING:
		return true
	case arrow.BINARY:
		return class == sqliteBlob || class == sqliteText
	case arrow.INT64:
		return class == sqliteInteger
	case arrow.FLOAT64:
		return class == sqliteReal || class == sqliteInteger && len(text) <= exactDigits
	case arrow.BOOL:
		return class == sqliteInteger && (string(text) == "0" || string(text) == "1")
	case arrow.DATE32:
		_, err := time.Parse(time.DateOnly, string(text))
		return class == sqliteText && err == nil
	case arrow.TIMESTAMP:
		at, ok := parseTime(string(text))
		return class == sqliteText && ok && at.Nanosecond()%1000 == 0
	case arrow.DECIMAL128:
		d := typ.(*arrow.Decimal128Type)
		whole, fraction, _ := bytes.Cut(bytes.TrimLeft(text, "-0"), []byte("."))
		return isNumber(class) && !bytes.HasSuffix(text, []byte("Inf")) && len(whole) <= int(d.Precision-d.Scale) && len(fraction) <= int(d.Scale)
	}
	return false
}

func isNumber(class byte) bool { return class == sqliteInteger || class == sqliteReal }

func writeSQLite(b *rows.Builder, typ arrow.DataType, cell []byte) {
	switch text := cell[1:]; typ.ID() {
	case arrow.BINARY:
		b.Bytes(text)
	case arrow.INT64, arrow.DECIMAL128:
		b.Number(text)
	case arrow.FLOAT64:
		b.Float(realOf(cell), 64)
	case arrow.BOOL:
		b.Bool(text[0] == '1')
	case arrow.TIMESTAMP:
		at, _ := parseTime(string(text)) // retypeSQLite has checked it.
		b.Timestamp(at)
	default:
		b.Text(text)
	}
}

// sameClass keeps a stray word from moving the cursor beyond every number.
func sameClass(last, cell []byte) error {
	if len(last) == 0 || last[0] == cell[0] || isNumber(last[0]) && isNumber(cell[0]) {
		return nil
	}
	return fmt.Errorf("holds %.40q after %.40q, and SQLite sorts all numbers before all text and all text before all blobs", cell[1:], last[1:])
}
