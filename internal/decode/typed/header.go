// Package typed is the format of rows that tarn's own sources make: a JSON object, whose columns' types are in a header.
package typed

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

// The headers of a row.
const (
	// ColumnsHeader names the columns and their types.
	ColumnsHeader = "tarn.columns"
	// KeyHeader is a JSON list of the columns that identify the row, which are a table's key unless it is given another.
	KeyHeader = "tarn.key"
	// SpellingHeader is a JSON object of the cells that their text file spelled otherwise than the value does.
	SpellingHeader = "tarn.spelling"
	// RefusedHeader says why a source could not read the text that is the message's value.
	RefusedHeader = "tarn.refused"
)

const (
	version        = 1
	maxHeaderBytes = 4 << 20
)

type header struct {
	Version int      `json:"version"`
	Guessed bool     `json:"guessed,omitempty"`
	Columns []column `json:"columns"`
}

type column struct {
	Name string   `json:"name,omitempty"`
	Type string   `json:"type"`
	Of   []column `json:"of,omitempty"` // In the order of record.Children.
}

// Header returns the ColumnsHeader of fields. guessed says that their types were inferred from a file's text.
func Header(fields []arrow.Field, guessed bool) ([]byte, error) {
	columns, err := columnsOf(fields, true)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(header{version, guessed, columns})
	if err != nil {
		return nil, err
	}
	t, _, err := Parse(text)
	if err == nil {
		_, err = schema.NewLayout(t, "")
	}
	return text, err
}

func columnsOf(fields []arrow.Field, named bool) (_ []column, err error) {
	columns := make([]column, len(fields))
	for i, f := range fields {
		c := &columns[i]
		if !utf8.ValidString(f.Name) {
			return nil, fmt.Errorf("the name of the column %.80q is not valid UTF-8", f.Name)
		}
		if named {
			c.Name = f.Name
		}
		if !arrow.IsNested(f.Type.ID()) {
			c.Type = record.TypeName(f.Type)
			continue
		}
		c.Type = f.Type.Name()
		if c.Of, err = columnsOf(record.Children(f.Type), f.Type.ID() == arrow.STRUCT); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// Parse reads a ColumnsHeader.
func Parse(text []byte) (t *schema.Type, guessed bool, err error) {
	if len(text) > maxHeaderBytes {
		return nil, false, fmt.Errorf("the columns' names and types take more than %d MiB", maxHeaderBytes>>20)
	}
	var h header
	err = json.Unmarshal(text, &h)
	switch {
	case h.Version > version:
		return nil, false, fmt.Errorf("it is of version %d, and this tarn reads version %d; upgrade tarn", h.Version, version)
	case err != nil || h.Version != version:
		return nil, false, errors.New("it is not a list of columns as tarn writes it")
	}
	t, err = column{Type: "struct", Of: h.Columns}.wire()
	return t, h.Guessed, err
}

// scalars borrows Debezium's names for what is ISO 8601 text on the wire.
var scalars = map[string]schema.Type{
	"unknown": {Kind: schema.Null}, "boolean": {Kind: schema.Bool}, "int": {Kind: schema.Int32}, "long": {Kind: schema.Int64},
	"float": {Kind: schema.Float32}, "double": {Kind: schema.Float64}, "string": {Kind: schema.String}, "binary": {Kind: schema.Bytes},
	"uuid":        {Kind: schema.String, Logical: "uuid"},
	"date":        {Kind: schema.String, ConnectName: "io.debezium.time.IsoDate"},
	"time":        {Kind: schema.String, ConnectName: "io.debezium.time.IsoTime"},
	"timestamp":   {Kind: schema.String, ConnectName: "io.debezium.time.IsoTimestamp"},
	"timestamptz": {Kind: schema.String, ConnectName: "io.debezium.time.ZonedTimestamp"},
}

func (c column) wire() (*schema.Type, error) {
	if t, ok := scalars[c.Type]; ok {
		return &t, nil
	}
	fields, seen := make([]schema.Field, len(c.Of)), map[string]bool{}
	for i, child := range c.Of {
		t, err := child.wire()
		if err != nil {
			return nil, schema.In(child.Name, err)
		}
		if c.Type == "struct" && seen[child.Name] {
			return nil, fmt.Errorf("two columns are named %.80q", child.Name)
		}
		fields[i], seen[child.Name] = schema.Field{Name: child.Name, Type: t}, true
	}
	switch {
	case c.Type == "struct":
		return &schema.Type{Kind: schema.Record, Fields: fields}, nil
	case c.Type == "list" && len(fields) == 1:
		return &schema.Type{Kind: schema.Array, Element: fields[0].Type}, nil
	case c.Type == "map" && len(fields) == 2:
		return &schema.Type{Kind: schema.Map, Key: fields[0].Type, Element: fields[1].Type}, nil
	}
	declared, _ := record.ParseType(c.Type)
	if d, ok := declared.Type.(*arrow.Decimal128Type); ok {
		return &schema.Type{Kind: schema.Bytes, Logical: "decimal", Precision: int(d.Precision), Scale: int(d.Scale)}, nil
	}
	return nil, fmt.Errorf("%.80q is not the type of a column", c.Type)
}
