package sql

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

const moneyOID = 790

// postgresScalar describes a type, which is text unless it is known. It sets selected to what follows the column's name.
func postgresScalar(oid uint32, modifier int32) (c column, known bool) {
	c = column{typ: record.String, write: writeText}
	number := func(typ arrow.DataType) { c.typ, c.write, c.order, c.follows = typ, writeNumber, byNumber, finite }
	switch oid {
	case pgtype.BoolOID:
		c.typ, c.write = record.Bool, writePostgresBool
	case pgtype.BitOID:
		if modifier == 1 {
			c.typ, c.write = record.Bool, writePostgresBool
		}
	case pgtype.Int2OID, pgtype.Int4OID:
		number(record.Int)
	case pgtype.Int8OID, pgtype.OIDOID:
		number(record.Long)
	case pgtype.Float4OID:
		number(record.Float)
		c.loose = true
	case pgtype.Float8OID:
		number(record.Double)
		c.loose = true
	case pgtype.NumericOID:
		// A negative scale shows as a large one.
		if precision, scale := (modifier-4)>>16, (modifier-4)&0xffff; modifier >= 4 && precision <= record.MaxPrecision && scale <= precision {
			number(record.Decimal(precision, scale))
		} else {
			c.order, c.loose, c.follows = byNumber, true, finite
		}
	case moneyOID:
		c.selected = "::numeric" // Without the locale's signs.
	case pgtype.DateOID:
		c.typ, c.order, c.follows = record.Date, byTime, finite
	case pgtype.TimestampOID:
		c.typ, c.write, c.order, c.follows = record.Timestamp, writeTimestamp, byTime, finite
	case pgtype.TimestamptzOID:
		c.typ, c.write, c.order, c.follows = record.TimestampTZ, writeTimestamp, byTime, finite
	case pgtype.TimeOID:
		c.typ = record.Time
	case pgtype.UUIDOID:
		c.typ, c.order = record.UUID, byBytes
	case pgtype.ByteaOID:
		c.typ, c.write, c.order = record.Binary, writeBytea, byBytes
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID:
		c.order, c.loose = byText, true
	case pgtype.JSONOID, pgtype.JSONBOID:
	default:
		return c, false
	}
	return c, true
}

func finite(_, cell []byte) error {
	if string(cell) == "NaN" || bytes.EqualFold(cell, []byte("infinity")) {
		return fmt.Errorf("holds %s, which sorts after every other value", cell)
	}
	return nil
}

func writePostgresBool(b *rows.Builder, _ arrow.DataType, cell []byte) {
	b.Bool(string(cell) == "t" || string(cell) == "1")
}

func writeBytea(b *rows.Builder, _ arrow.DataType, cell []byte) {
	raw, _ := hex.AppendDecode(nil, bytes.TrimPrefix(cell, []byte(`\x`))) // The transaction has asked for hex.
	b.Bytes(raw)
}

// writeTimestamp turns a server's timestamp, which is in UTC if it has a zone, into ISO 8601.
func writeTimestamp(b *rows.Builder, typ arrow.DataType, cell []byte) {
	date, clock, ok := bytes.Cut(cell, []byte(" "))
	if !ok || bytes.HasSuffix(clock, []byte("BC")) {
		b.Text(cell)
		return
	}
	text := append(append(append(make([]byte, 0, 32), date...), 'T'), bytes.TrimSuffix(clock, []byte("+00"))...)
	if typ == record.TimestampTZ {
		text = append(text, 'Z')
	}
	b.Text(text)
}

func postgresArray(element column, dimensions int) column {
	c := column{typ: element.typ, write: func(b *rows.Builder, _ arrow.DataType, cell []byte) { writeArray(b, &element, cell) }}
	if element.selected != "" {
		c.selected = element.selected + "[]"
	}
	for range dimensions {
		c.typ = record.ListOf(c.typ)
	}
	return c
}

// writeArray writes an array such as {{1,NULL},{"a b",c}} as one value, whatever the text is. It drops bounds, as in [0:1]={1,2}.
func writeArray(b *rows.Builder, element *column, text []byte) {
	open := bytes.IndexByte(text, '{')
	if open < 0 {
		b.Text(text)
		return
	}
	b.BeginList()
	depth := 1
	for text = text[open+1:]; depth > 0; {
		switch {
		case len(text) == 0 || text[0] == '}':
			b.EndList()
			depth, text = depth-1, text[min(1, len(text)):]
		case text[0] == '{':
			b.BeginList()
			depth, text = depth+1, text[1:]
		case text[0] == ',':
			text = text[1:]
		case text[0] == '"':
			var cell []byte
			cell, text = unquoteElement(text[1:])
			element.write(b, element.typ, cell)
		default:
			end := bytes.IndexAny(text, ",}")
			if end < 0 {
				end = len(text)
			}
			if cell := text[:end]; string(cell) == "NULL" {
				b.Null()
			} else {
				element.write(b, element.typ, cell)
			}
			text = text[end:]
		}
	}
}

// unquoteElement reads up to the closing quote.
func unquoteElement(text []byte) (cell, rest []byte) {
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return cell, text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		cell = append(cell, text[i])
	}
	return cell, nil
}
