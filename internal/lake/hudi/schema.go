package hudi

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// addedID numbers the columns that the format adds, far above a table's own and below those that Iceberg and DuckDB reserve.
const addedID = 2_000_000_000

func addedField(name string, n int) arrow.Field {
	return record.WithFieldID(record.Field(name, record.String), addedID+n)
}

// metaFields start every base file. The first carriedCount stay with a row.
var metaFields = []arrow.Field{
	addedField("_hoodie_commit_time", 0), addedField("_hoodie_commit_seqno", 1), addedField("_hoodie_record_key", 2),
	addedField("_hoodie_partition_path", 3), addedField("_hoodie_file_name", 4),
}

const carriedCount = 3

// avroName spells a name with what Avro allows. Two underscores are what Hudi itself puts for another character.
func avroName(name string) string {
	var out strings.Builder
	for i, r := range name {
		switch digit := '0' <= r && r <= '9'; {
		case digit && i == 0:
			out.WriteString("_" + string(r))
		case digit || r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z':
			out.WriteRune(r)
		case r < utf8.RuneSelf:
			out.WriteString("__")
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	if out.Len() == 0 {
		return "_"
	}
	return out.String()
}

// names hands out the names of one record, which must differ by more than case. Who comes later gets a number.
type names map[string]bool

// topNames has taken those that mean something to Hudi.
func topNames() names {
	taken := names{"_hoodie_operation": true, "_hoodie_is_deleted": true}
	for _, f := range metaFields {
		taken[f.Name] = true
	}
	return taken
}

func (taken names) take(wanted string) string {
	wanted = avroName(wanted)
	name := wanted
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = wanted + "_" + strconv.Itoa(n)
	}
	taken[strings.ToLower(name)] = true
	return name
}

// storedFields returns fields as a base file holds them. They keep their ids, by which tarn reads them back.
func storedFields(fields []arrow.Field, taken names) ([]arrow.Field, error) {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		t, err := storedType(f.Type)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		out[i] = record.WithFieldID(record.Field(taken.take(f.Name), t), record.FieldID(f))
	}
	return out, nil
}

// storedAsText is true of the types whose Parquet annotations Spark refuses.
func storedAsText(t arrow.DataType) bool { return t.ID() == arrow.TIME64 || t.ID() == arrow.EXTENSION }

func storedType(t arrow.DataType) (arrow.DataType, error) {
	switch {
	case storedAsText(t):
		return record.String, nil
	case t.ID() == arrow.TIMESTAMP: // hudi-rs panics over one without a zone.
		return record.TimestampTZ, nil
	case t.ID() == arrow.NULL:
		return nil, fmt.Errorf("a Hudi table has no type %s", record.TypeName(t))
	case !arrow.IsNested(t.ID()):
		return t, nil
	}
	children, err := storedFields(record.Children(t), names{})
	if err != nil {
		return nil, err
	}
	if t.ID() == arrow.MAP {
		if id := children[0].Type.ID(); id != arrow.STRING && !arrow.IsInteger(id) {
			return nil, fmt.Errorf("the keys of a Hudi table's map are text, and cannot be a %s", record.TypeName(children[0].Type))
		}
		children[0].Type, children[0].Nullable = record.String, false
	}
	return record.WithChildren(t, children), nil
}

// avroSchema spells stored fields as Hudi's Spark writer would.
func avroSchema(table string, fields []arrow.Field) (string, error) {
	table = avroName(table)
	text, err := json.Marshal(avroRecord(table+"_record", "hoodie."+table, fields))
	return string(text), err
}

type avroObject = map[string]any

func avroRecord(name, namespace string, fields []arrow.Field) avroObject {
	out := make([]avroObject, len(fields))
	for i, f := range fields {
		out[i] = avroObject{"name": f.Name, "type": avroOptional(f, namespace+"."+name), "default": nil}
	}
	return avroObject{"type": "record", "name": name, "namespace": namespace, "fields": out}
}

func avroOptional(f arrow.Field, namespace string) []any {
	return []any{"null", avroType(f, namespace)}
}

func avroType(f arrow.Field, namespace string) any {
	inside := namespace + "." + f.Name
	switch t := f.Type.(type) {
	case *arrow.StructType:
		return avroRecord(f.Name+"_record", namespace, t.Fields()) // A column may be called int, and a type may not.
	case *arrow.MapType:
		return avroObject{"type": "map", "values": avroOptional(t.ItemField(), inside)}
	case *arrow.ListType:
		return avroObject{"type": "array", "items": avroOptional(t.ElemField(), inside)}
	case *arrow.Decimal128Type:
		size := math.Ceil((float64(t.Precision)*math.Log2(10) + 1) / 8)
		return avroObject{"type": "fixed", "name": "fixed", "namespace": inside, "size": int(size), "logicalType": "decimal", "precision": t.Precision, "scale": t.Scale}
	case *arrow.Date32Type:
		return avroObject{"type": "int", "logicalType": "date"}
	case *arrow.TimestampType:
		return avroObject{"type": "long", "logicalType": "timestamp-micros"}
	case *arrow.BinaryType:
		return "bytes"
	}
	return record.TypeName(f.Type)
}
