package iceberg

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
)

// spec is a partition spec with its types. It is the Entry of a lake.Partition, whose
// Key is the spec's id and then its values. A value is the same after its column is widened.
type spec struct {
	id     int
	fields []specField
}

type specField struct {
	ice.PartitionField
	source string // The column's name.
	result ice.Type
}

// unpartitioned stands for the zero lake.Partition.
var unpartitioned = &spec{}

func specOf(p lake.Partition) *spec {
	if s, ok := p.Entry.(*spec); ok {
		return s
	}
	return unpartitioned
}

// bindSpec takes each field's type from the first of the schemas that has its column.
func bindSpec(of ice.PartitionSpec, schemas iter.Seq[*ice.Schema]) (*spec, error) {
	s := &spec{id: of.ID()}
	for _, f := range of.Fields() {
		name, source := findColumn(schemas, f.SourceID())
		result := f.Transform.ResultType(source)
		if _, void := f.Transform.(ice.VoidTransform); void && source == nil {
			result = ice.PrimitiveTypes.Int32
		}
		if _, unknown := f.Transform.(ice.UnknownTransform); unknown || result == nil || avroType(result, 0) == "" {
			return nil, fmt.Errorf("tarn does not know the transform or the column of its partition field %s; have another engine drop that field and rewrite the files", f.Name)
		}
		s.fields = append(s.fields, specField{f, name, result})
	}
	return s, nil
}

func findColumn(schemas iter.Seq[*ice.Schema], id int) (name string, _ ice.Type) {
	for schema := range schemas {
		if t, ok := schema.FindTypeByID(id); ok {
			name, _ = schema.FindColumnName(id)
			return name, t
		}
	}
	return "", nil
}

func (s *spec) definition() []ice.PartitionField {
	fields := make([]ice.PartitionField, len(s.fields))
	for i, f := range s.fields {
		fields[i] = f.PartitionField
	}
	return fields
}

// partition takes values that were appended by the methods below.
func (s *spec) partition(values avro) lake.Partition {
	if len(s.fields) == 0 {
		return lake.Partition{Entry: s}
	}
	return lake.Partition{Key: string(append(avro(nil).long(int64(s.id)), values...)), Entry: s}
}

func valuesOf(p lake.Partition) avro {
	values := avro(p.Key)
	values.nextLong()
	return values
}

// A partition value starts with its kind.
const (
	nullValue   = iota
	numberValue // An integer, a boolean, or the bits of a double.
	bytesValue  // Also a string, a UUID, or a decimal as Iceberg hashes it.
)

func (a avro) number(v int64) avro { return a.long(numberValue).long(v) }

func (a avro) float(v float64) avro {
	if math.IsNaN(v) {
		return a.number(0x7ff8 << 48) // All of them share a partition.
	}
	return a.number(int64(math.Float64bits(v)))
}

func (a avro) boolean(v bool) avro {
	if v {
		return a.number(1)
	}
	return a.number(0)
}

func (a avro) blob(v []byte) avro { return a.long(bytesValue).bytes(v) }

func (a avro) decimal(v decimal128.Num) avro { return a.blob(decimalBytes(new([16]byte), v)) }

// decimalBytes returns v in as few bytes of two's complement as hold it.
func decimalBytes(room *[16]byte, v decimal128.Num) []byte {
	binary.BigEndian.PutUint64(room[:], uint64(v.HighBits()))
	binary.BigEndian.PutUint64(room[8:], v.LowBits())
	return bounds.Shortest(room[:])
}

func signExtended(b []byte, size int) []byte {
	return append(bytes.Repeat([]byte{byte(int8(b[0]) >> 7)}, size-len(b)), b...)
}

// value is one of a partition's values, unpacked.
type value struct {
	null   bool
	number int64
	bytes  []byte
}

func (a *avro) nextValue() value {
	switch a.nextLong() {
	case numberValue:
		return value{number: a.nextLong()}
	case bytesValue:
		return value{bytes: a.nextBytes()}
	}
	return value{null: true}
}

func (v value) float() float64 { return math.Float64frombits(uint64(v.number)) }

func (v value) decimal() decimal128.Num {
	b := signExtended(v.bytes, 16)
	return decimal128.New(int64(binary.BigEndian.Uint64(b)), binary.BigEndian.Uint64(b[8:]))
}

func isFloat(t ice.Type) bool {
	return t.Equals(ice.PrimitiveTypes.Float32) || t.Equals(ice.PrimitiveTypes.Float64)
}

func (v value) compare(other value, t ice.Type) int {
	switch t.(type) {
	case ice.Float32Type, ice.Float64Type:
		// The bits put -0 below 0.
		return cmp.Or(cmp.Compare(v.float(), other.float()), cmp.Compare(v.number, other.number))
	case ice.DecimalType:
		return v.decimal().Cmp(other.decimal())
	}
	return cmp.Or(cmp.Compare(v.number, other.number), bytes.Compare(v.bytes, other.bytes))
}

// bound returns v in Iceberg's encoding of single values.
func (v value) bound(t ice.Type) []byte {
	switch t.(type) {
	case ice.BooleanType:
		return []byte{byte(v.number)}
	case ice.Int32Type, ice.DateType:
		return binary.LittleEndian.AppendUint32(nil, uint32(v.number))
	case ice.Float32Type:
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(v.float())))
	case ice.StringType, ice.BinaryType, ice.UUIDType, ice.DecimalType:
		return append([]byte{}, v.bytes...)
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(v.number))
}

// appendTo encodes v as an optional field of avroType(t).
func (v value) appendTo(a avro, t ice.Type) avro {
	if v.null {
		return a.long(absent)
	}
	a = a.long(present)
	switch t := t.(type) {
	case ice.BooleanType, ice.Float32Type, ice.Float64Type, ice.UUIDType:
		return append(a, v.bound(t)...)
	case ice.StringType, ice.BinaryType:
		return a.bytes(v.bytes)
	case ice.DecimalType:
		return append(a, signExtended(v.bytes, decimalSize(t.Precision()))...)
	}
	return a.long(v.number)
}

func decimalSize(precision int) int {
	return int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}

// avroType is empty for a type that tarn does not write.
func avroType(t ice.Type, fieldID int) string {
	switch t := t.(type) {
	case ice.BooleanType, ice.Int32Type, ice.Int64Type, ice.Float32Type, ice.Float64Type, ice.StringType:
		return `"` + t.String() + `"`
	case ice.BinaryType:
		return `"bytes"`
	case ice.DateType:
		return `{"type":"int","logicalType":"date"}`
	case ice.TimeType:
		return `{"type":"long","logicalType":"time-micros"}`
	case ice.TimestampType, ice.TimestampTzType:
		return fmt.Sprintf(`{"type":"long","logicalType":"timestamp-micros","adjust-to-utc":%t}`, t.Equals(ice.PrimitiveTypes.TimestampTz))
	case ice.UUIDType:
		return fmt.Sprintf(`{"type":"fixed","name":"uuid_%d","size":16,"logicalType":"uuid"}`, fieldID)
	case ice.DecimalType:
		return fmt.Sprintf(`{"type":"fixed","name":"decimal_%d","size":%d,"logicalType":"decimal","precision":%d,"scale":%d}`, fieldID, decimalSize(t.Precision()), t.Precision(), t.Scale())
	}
	return ""
}

// partitionOf takes values as iceberg-go reads them, by field id.
func (s *spec) partitionOf(literals map[int]any) (lake.Partition, error) {
	var a avro
	for _, f := range s.fields {
		switch v := literals[f.FieldID].(type) {
		case nil:
			a = a.long(nullValue)
		case bool:
			a = a.boolean(v)
		case int32:
			a = a.number(int64(v))
		case int64:
			a = a.number(v)
		case ice.Date:
			a = a.number(int64(v))
		case ice.Time:
			a = a.number(int64(v))
		case ice.Timestamp:
			a = a.number(int64(v))
		case float32:
			a = a.float(float64(v))
		case float64:
			a = a.float(v)
		case string:
			a = a.blob([]byte(v))
		case []byte:
			a = a.blob(v)
		case uuid.UUID:
			a = a.blob(v[:])
		case ice.DecimalLiteral:
			a = a.decimal(v.Val)
		default:
			return lake.Partition{}, fmt.Errorf("partition field %s holds a %T", f.Name, v)
		}
	}
	return s.partition(a), nil
}

// literals is the reverse of partitionOf.
func (s *spec) literals(p lake.Partition) map[int]any {
	literals, values := make(map[int]any, len(s.fields)), valuesOf(p)
	for _, f := range s.fields {
		literals[f.FieldID] = values.nextValue().literal(f.result)
	}
	return literals
}

func (v value) literal(t ice.Type) any {
	if v.null {
		return nil
	}
	switch t := t.(type) {
	case ice.BooleanType:
		return v.number != 0
	case ice.Int32Type:
		return int32(v.number)
	case ice.DateType:
		return ice.Date(v.number)
	case ice.TimeType:
		return ice.Time(v.number)
	case ice.TimestampType, ice.TimestampTzType:
		return ice.Timestamp(v.number)
	case ice.Float32Type:
		return float32(v.float())
	case ice.Float64Type:
		return v.float()
	case ice.StringType:
		return string(v.bytes)
	case ice.BinaryType:
		return slices.Clip(v.bytes)
	case ice.UUIDType:
		return uuid.UUID(v.bytes)
	case ice.DecimalType:
		return ice.DecimalLiteral{Val: v.decimal(), Scale: t.Scale()}
	}
	return v.number
}
