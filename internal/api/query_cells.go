package api

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

// pageBytes is how much of a result is encoded before it is sent or set aside.
const pageBytes = 64 << 10

// Pinot has no date, time or interval type, and its clients mishandle its UUID. Those are STRING.
var pinotTypes = map[duck.Kind]string{
	duck.Bool: "BOOLEAN", duck.Int: "INT", duck.Long: "LONG", duck.Float: "FLOAT", duck.Double: "DOUBLE",
	duck.Decimal: "BIG_DECIMAL", duck.Timestamp: "TIMESTAMP", duck.TimestampTZ: "TIMESTAMP", duck.Bytes: "BYTES",
	duck.Map: "MAP", duck.Struct: "JSON", duck.JSON: "JSON", duck.List: "JSON",
	duck.HugeInt: "LONG", // Until a value does not fit. Every sum of integers is one, and clients expect a number.
}

func columnDataType(c *duck.Column) string {
	if c.Kind == duck.List && c.Children[0].Kind != duck.HugeInt {
		// pinotdb takes an array for its element, which only these survive.
		switch element := columnDataType(&c.Children[0]); element {
		case "BOOLEAN", "INT", "LONG", "FLOAT", "DOUBLE", "STRING":
			return element + "_ARRAY"
		}
	}
	if name, ok := pinotTypes[c.Kind]; ok {
		return name
	}
	return "STRING"
}

// resultTable is a whole result, encoded. Pinot's shape cannot be streamed: a late error must take the place of the rows.
type resultTable struct {
	columns []duck.Column
	types   []string
	rows    int64
	pages   [][]byte
	page    []byte // The one being filled.
	scratch []byte
}

// Until the last row shows whether their column is LONG or BIG_DECIMAL, a HUGEINT's digits stand as
// hugeMark COLUMN hugeMark DIGITS hugeMark. JSON has no such byte.
const hugeMark = 0

func readResultTable(cursor *query.Cursor) (*resultTable, error) {
	t := &resultTable{columns: cursor.Columns}
	for i := range t.columns {
		t.types = append(t.types, columnDataType(&t.columns[i]))
	}
	for {
		chunk, err := cursor.Next()
		if err != nil {
			return nil, err
		}
		if chunk == nil {
			return t, t.turnPage(cursor)
		}
		room := int(cursor.Room())
		for row := range chunk.Rows {
			if t.appendRow(chunk.Vectors, row, room); len(t.page) > min(pageBytes, room) {
				if err := t.turnPage(cursor); err != nil {
					return nil, err
				}
				room = int(cursor.Room())
			}
		}
	}
}

func (t *resultTable) turnPage(cursor *query.Cursor) error {
	if err := cursor.Hold(int64(len(t.page))); err != nil {
		return err
	}
	if len(t.page) > 2*pageBytes { // A copy of so large a row would be memory that nobody counts.
		t.pages, t.page = append(t.pages, t.page), nil
	} else {
		t.pages, t.page = append(t.pages, bytes.Clone(t.page)), t.page[:0]
	}
	return nil
}

// appendRow gives up once the page is longer than limitBytes.
func (t *resultTable) appendRow(vectors []duck.Vector, row, limitBytes int) {
	if t.rows++; t.rows > 1 {
		t.page = append(t.page, ',')
	}
	t.page = append(t.page, '[')
	for i := 0; i < len(vectors) && len(t.page) <= limitBytes; i++ {
		if i > 0 {
			t.page = append(t.page, ',')
		}
		t.page = t.appendCell(t.page, i, &vectors[i], row, limitBytes)
	}
	t.page = append(t.page, ']')
}

// appendCell writes a value as Pinot does. QueryResultTable.PlainCell undoes the differences from AppendJSON.
func (t *resultTable) appendCell(dst []byte, column int, v *duck.Vector, row, limitBytes int) []byte {
	switch {
	case v.IsNull(row):
		return append(dst, "null"...)
	case v.Kind == duck.Bytes:
		data := v.Bytes(row)
		return append(hex.AppendEncode(append(dst, '"'), data[:min(len(data), limitBytes/2)]), '"')
	case v.Kind == duck.Timestamp || v.Kind == duck.TimestampTZ:
		t.scratch = v.AppendText(t.scratch[:0], row)
		return append(appendPinotTimestamp(append(dst, '"'), t.scratch), '"')
	case v.Kind == duck.HugeInt:
		t.scratch = v.AppendText(t.scratch[:0], row)
		if _, err := strconv.ParseInt(string(t.scratch), 10, 64); err != nil {
			t.types[column] = "BIG_DECIMAL"
		}
		dst = strconv.AppendInt(append(dst, hugeMark), int64(column), 10)
		return append(append(append(dst, hugeMark), t.scratch...), hugeMark)
	case v.Kind == duck.JSON:
		return duck.AppendJSONString(dst, v.Bytes(row), limitBytes)
	case t.types[column] == "JSON":
		t.scratch = v.AppendJSON(t.scratch[:0], row, limitBytes)
		return duck.AppendJSONString(dst, t.scratch, limitBytes)
	default:
		return v.AppendJSON(dst, row, limitBytes)
	}
}

// appendPinotTimestamp turns ISO 8601 into "2024-01-02 03:04:05.0".
func appendPinotTimestamp(dst, iso []byte) []byte {
	date, clock, finite := bytes.Cut(bytes.TrimSuffix(iso, []byte("Z")), []byte("T"))
	if !finite {
		return append(dst, iso...)
	}
	dst = append(append(dst, date...), ' ')
	if bytes.IndexByte(clock, '.') < 0 {
		return append(append(dst, clock...), ".0"...)
	}
	return append(dst, bytes.TrimRight(clock, "0")...)
}

// write stops at the first error, which only a client that went away can cause.
func (t *resultTable) write(w io.Writer, pinotNames bool) {
	schema := QueryDataSchema{ColumnDataTypes: t.types}
	for _, c := range t.columns {
		if pinotNames {
			c.Name = strings.ReplaceAll(c.Name, "count_star()", "count(*)")
		}
		schema.ColumnNames, schema.ColumnSQLTypes = append(schema.ColumnNames, c.Name), append(schema.ColumnSQLTypes, c.SQLType)
	}
	encoded, _ := json.Marshal(schema) // Strings cannot fail.
	_, err := w.Write(append(append([]byte(`{"dataSchema":`), encoded...), `,"rows":[`...))
	for i := 0; i < len(t.pages) && err == nil; i++ {
		_, err = w.Write(t.settle(t.pages[i]))
	}
	_, _ = w.Write([]byte("]}"))
}

// settle writes a page's HUGEINTs as their columns' types require, in place.
func (t *resultTable) settle(page []byte) []byte {
	mark := []byte{hugeMark}
	settled, rest, found := bytes.Cut(page, mark)
	for found {
		var index, digits, text []byte
		index, rest, _ = bytes.Cut(rest, mark)
		digits, rest, _ = bytes.Cut(rest, mark)
		if column, _ := strconv.Atoi(string(index)); t.types[column] == "LONG" {
			settled = append(settled, digits...)
		} else {
			settled = append(append(append(settled, '"'), digits...), '"')
		}
		text, rest, found = bytes.Cut(rest, mark)
		settled = append(settled, text...)
	}
	return settled
}
