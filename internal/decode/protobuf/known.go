package protobuf

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tarnstream/tarn/internal/decode/schema"
)

// known is a message type with a meaning of its own. From knownStruct on they become text.
type known uint8

const (
	ordinary known = iota
	knownWrapper
	knownTimestamp
	knownDuration
	knownDate
	knownTimeOfDay
	knownDecimal
	knownStruct // And ListValue: the JSON of its one field.
	knownValue
	knownAny
	knownFieldMask
)

// wellKnownTypes goes by name and fields, since an import may define a name in another way.
var wellKnownTypes = map[string]known{
	"google.protobuf.DoubleValue double":    knownWrapper,
	"google.protobuf.FloatValue float":      knownWrapper,
	"google.protobuf.Int64Value int64":      knownWrapper,
	"google.protobuf.UInt64Value uint64":    knownWrapper,
	"google.protobuf.Int32Value int32":      knownWrapper,
	"google.protobuf.UInt32Value uint32":    knownWrapper,
	"google.protobuf.BoolValue bool":        knownWrapper,
	"google.protobuf.StringValue string":    knownWrapper,
	"google.protobuf.BytesValue bytes":      knownWrapper,
	"google.type.Decimal string":            knownWrapper,
	"google.protobuf.Timestamp int64 int32": knownTimestamp,
	"google.protobuf.Duration int64 int32":  knownDuration,
	"google.protobuf.Struct message*":       knownStruct,
	"google.protobuf.ListValue message*":    knownStruct,
	"google.protobuf.Any string bytes":      knownAny,
	"google.protobuf.FieldMask string*":     knownFieldMask,

	"google.protobuf.Value enum double string bool message message": knownValue,

	"google.type.Date int32 int32 int32":            knownDate,
	"google.type.TimeOfDay int32 int32 int32 int32": knownTimeOfDay,
	"confluent.type.Decimal bytes uint32 int32":     knownDecimal,
}

func recognise(m *Message) known {
	var signature strings.Builder
	signature.WriteString(m.record.Name)
	for _, f := range m.fields {
		if signature.WriteString(" " + f.kind.String()); f.repeated {
			signature.WriteByte('*')
		}
	}
	return wellKnownTypes[signature.String()]
}

// valueType is the type of a field that holds m.
func (m *Message) valueType(params meta) *schema.Type {
	switch m.known {
	case ordinary:
		return m.record
	case knownWrapper:
		return m.fields[0].valueType(params)
	case knownTimestamp:
		return &schema.Type{Kind: schema.Int64, Logical: "timestamp-micros"}
	case knownDuration:
		return &schema.Type{Kind: schema.Int64}
	case knownDate:
		return &schema.Type{Kind: schema.Int32, Logical: "date"}
	case knownTimeOfDay:
		return &schema.Type{Kind: schema.Int64, Logical: "time-micros"}
	case knownDecimal:
		if _, ok := params.integer("scale"); ok {
			t := params.annotated(schema.Bytes)
			t.ConnectName = schema.ConnectDecimal
			return t
		}
	}
	return &schema.Type{Kind: schema.String}
}

// wellKnown appends a message that becomes one scalar.
func (r *reader) wellKnown(o *op, body []byte) error {
	m := o.field.message
	var items [4]item
	if err := r.flat(m, body, items[:]); err != nil {
		return err
	}
	at := func(i int) int64 { return m.fields[i].integer(items[i].bits) }
	switch m.known {
	case knownWrapper:
		return r.scalar(o, m.fields[0], items[0].bits, items[0].data)
	case knownTimestamp, knownDuration:
		return r.seconds(o, at(0), at(1))
	case knownDate:
		parts := schema.TimeParts{Year: at(0), Month: at(1), Day: at(2)}
		if parts.Year == 0 {
			parts.Month = 0 // Here it means "any year", and not 1 BC.
		}
		return o.node.Scalar.AppendParts(o.column, &parts, r.tally)
	case knownTimeOfDay:
		return o.node.Scalar.AppendParts(o.column, &schema.TimeParts{Hour: at(0), Minute: at(1), Second: at(2), Nanos: at(3)}, r.tally)
	default:
		return r.decimal(o, items[0].data, at(2))
	}
}

func (r *reader) seconds(o *op, seconds, nanos int64) error {
	const maxSeconds = 315_576_000_000 // Ten thousand years.
	if seconds > maxSeconds || seconds < -maxSeconds || nanos >= 1e9 || nanos <= -1e9 {
		return fmt.Errorf("%d seconds and %d nanoseconds are out of range for a %s", seconds, nanos, o.field.message.record.Name)
	}
	o.column.AppendInt64(seconds*1e6 + schema.FloorNanos(nanos, r.tally))
	return nil
}

// cutDecimal reads a confluent.type.Decimal as its writers lay it out: the bytes, and then perhaps a small precision and scale.
func cutDecimal(body []byte) (unscaled []byte, scale int64, ok bool) {
	const valueTag, precisionTag, scaleTag = 1<<3 | 2, 2 << 3, 3 << 3
	if len(body) < 2 || body[0] != valueTag || body[1] >= 0x80 || int(body[1]) > len(body)-2 {
		return nil, 0, false
	}
	unscaled, body = body[2:2+body[1]], body[2+body[1]:]
	if len(body) >= 2 && body[0] == precisionTag && body[1] < 0x80 {
		body = body[2:]
	}
	if len(body) >= 2 && body[0] == scaleTag && body[1] < 0x80 {
		scale, body = int64(body[1]), body[2:]
	}
	return unscaled, scale, len(body) == 0
}

func (r *reader) decimal(o *op, unscaled []byte, scale int64) error {
	if len(unscaled) == 0 {
		unscaled = []byte{0}
	}
	if o.node.Scalar.IsDecimal() {
		return o.node.Scalar.AppendScaled(o.column, unscaled, scale, r.tally)
	}
	return schema.AppendVariableDecimal(o.column, unscaled, scale, r.tally)
}

var errPart = errors.New("the field's type is not one that Debezium writes here")

// debeziumRecord appends a VariableScaleDecimal or a structured time, whose parts may be in wrappers.
func (r *reader) debeziumRecord(o *op, body []byte) error {
	var items [schema.MaxTimeFields]item
	if err := r.flat(o.field.message, body, items[:]); err != nil {
		return err
	}
	var parts schema.TimeParts
	var unscaled []byte
	var scale int64
	for i, f := range o.field.message.fields {
		part, it := f, [1]item{items[i]}
		if f.message != nil && f.message.known == knownWrapper {
			part, it[0] = f.message.fields[0], item{}
			if err := r.flat(f.message, items[i].data, it[:]); err != nil {
				return schema.In(f.name, err)
			}
		}
		switch number := part.integer(it[0].bits); {
		case part.message != nil || part.isUint64():
			return schema.In(f.name, errPart)
		case f.name == "scale":
			scale = number
		case f.name == "value":
			unscaled = it[0].data
		default:
			if err := parts.Set(f.name, number, it[0].data); err != nil {
				return err
			}
		}
	}
	if o.node.Form == schema.AsVariableDecimal {
		return r.decimal(o, unscaled, scale)
	}
	return o.node.Scalar.AppendParts(o.column, &parts, r.tally)
}
