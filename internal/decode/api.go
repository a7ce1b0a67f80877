// Package decode turns messages into Arrow columns.
//
// A value reaches its column exactly, or by a rule that Run.Adjusted counts, or
// its message is refused: nothing is dropped or coerced in silence. A Decoder
// never waits; its errors carry a class, and the caller owns the retrying.
package decode

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
)

// Format says how messages are encoded. The zero value means Auto.
type Format string

// The formats.
const (
	Auto       Format = "auto"
	Avro       Format = "avro"
	JSON       Format = "json" // Plain, or Connect's with its schema inside.
	JSONSchema Format = "jsonschema"
	Protobuf   Format = "protobuf"
	Raw        Format = "raw"
)

// UnmarshalText accepts the name of a format.
func (f *Format) UnmarshalText(text []byte) error {
	switch format := Format(text); format {
	case "", Auto, Avro, JSON, JSONSchema, Protobuf, Raw:
		*f = format
		return nil
	}
	return fmt.Errorf("unknown format %q; use auto, avro, json, jsonschema, protobuf or raw", text)
}

// Side is the part of a message that a Decoder reads.
type Side int

// The sides.
const (
	Value Side = iota
	Key
)

// String returns "value" or "key".
func (s Side) String() string {
	if s == Key {
		return "key"
	}
	return "value"
}

func (s Side) of(m *record.Message) []byte {
	if s == Key {
		return m.Key
	}
	return m.Value
}

// Registry finds the schemas of framed messages. Its errors are classified.
type Registry interface {
	Schema(ctx context.Context, id int32) (registry.Schema, error)
}

// Finder is a Registry that also knows contexts, GUIDs and Apicurio's ids.
type Finder interface {
	Find(ctx context.Context, q registry.Query) (registry.Schema, error)
}

// Shape describes the columns of a run. It never changes.
type Shape struct {
	Name     string        // The top-level record's full name, or "".
	Declared bool          // The types come from a schema, and are not inferred from plain JSON.
	Guessed  bool          // That schema was inferred from the text of one file, so the next file's may differ.
	Fields   []arrow.Field // Nullable, without ids, and of package record's types.
}

// Skip is asked once for each schema. It returns the paths of struct fields,
// such as {"source", "db"}, that are stepped over and left out of the result.
// It is not asked about plain JSON.
type Skip func(full *Shape) [][]string

// Run is a stretch of messages that share a schema: row i is message i.
type Run struct {
	// Shape is what Columns hold, after skipping. A Decoder gives the same pointer
	// for a schema while it remembers it, and a second one for the runs of a JSON
	// Schema that need an extra column. It is nil if every row is null.
	Shape   *Shape
	Columns []arrow.Array // Parallel to Shape.Fields; they alias no message.
	Rows    int

	// Null lists, ascending, the rows whose message was nil, the JSON literal
	// null or a null payload. They are null in every column.
	Null []int32

	// Preamble, for keys, is the part of their bytes that says how to read the rest: a schema's id, or a schema.
	// It aliases the first message that is not null.
	Preamble []byte

	// Adjusted counts, by rule, the values that no column could hold as they were. It is nil if there are none.
	Adjusted map[string]int64
}
