package schema

import (
	"cmp"
	"errors"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

type meaning uint8

const (
	verbatim meaning = iota
	date
	timeOfDay
	timestamp
	uuid
	decimal
	decimalText
)

type unit uint8

const (
	micros unit = iota
	millis
	nanos
)

// Scalar converts the values of one wire type to its column's type.
type Scalar struct {
	Type arrow.DataType

	wire      Kind
	meaning   meaning
	unit      unit
	precision int // Of the column.
	scale     int // On the wire; the column's is never negative.
}

const (
	connectData  = "org.apache.kafka.connect.data."
	debeziumTime = "io.debezium.time."

	// ConnectDecimal is Kafka Connect's name for a decimal.
	ConnectDecimal = connectData + "Decimal"
)

type semanticName struct {
	name string
	wire Kind
}

func means(m meaning, u unit, t arrow.DataType) Scalar { return Scalar{Type: t, meaning: m, unit: u} }

// semantics holds Connect's names and Avro's logical types. On another wire type a name means nothing.
var semantics = map[semanticName]Scalar{
	{"date", Int32}:                   means(date, 0, record.Date),
	{"time-millis", Int32}:            means(timeOfDay, millis, record.Time),
	{"time-micros", Int64}:            means(timeOfDay, micros, record.Time),
	{"timestamp-millis", Int64}:       means(timestamp, millis, record.TimestampTZ),
	{"timestamp-micros", Int64}:       means(timestamp, micros, record.TimestampTZ),
	{"timestamp-nanos", Int64}:        means(timestamp, nanos, record.TimestampTZ),
	{"local-timestamp-millis", Int64}: means(timestamp, millis, record.Timestamp),
	{"local-timestamp-micros", Int64}: means(timestamp, micros, record.Timestamp),
	{"local-timestamp-nanos", Int64}:  means(timestamp, nanos, record.Timestamp),
	{"uuid", String}:                  means(uuid, 0, record.UUID),
	{"uuid", Fixed}:                   means(uuid, 0, record.UUID),
	{"decimal", Bytes}:                {meaning: decimal},
	{"decimal", Fixed}:                {meaning: decimal},

	{connectData + "Date", Int32}:      means(date, 0, record.Date),
	{connectData + "Time", Int32}:      means(timeOfDay, millis, record.Time),
	{connectData + "Timestamp", Int64}: means(timestamp, millis, record.TimestampTZ),
	{ConnectDecimal, Bytes}:            {meaning: decimal},
	{ConnectDecimal, Fixed}:            {meaning: decimal},

	{debeziumTime + "Date", Int32}:            means(date, 0, record.Date),
	{debeziumTime + "IsoDate", String}:        means(date, 0, record.Date),
	{debeziumTime + "Time", Int32}:            means(timeOfDay, millis, record.Time),
	{debeziumTime + "MicroTime", Int64}:       means(timeOfDay, micros, record.Time),
	{debeziumTime + "NanoTime", Int64}:        means(timeOfDay, nanos, record.Time),
	{debeziumTime + "IsoTime", String}:        means(timeOfDay, 0, record.Time),
	{debeziumTime + "ZonedTime", String}:      means(timeOfDay, 0, record.Time),
	{debeziumTime + "Timestamp", Int64}:       means(timestamp, millis, record.Timestamp),
	{debeziumTime + "MicroTimestamp", Int64}:  means(timestamp, micros, record.Timestamp),
	{debeziumTime + "NanoTimestamp", Int64}:   means(timestamp, nanos, record.Timestamp),
	{debeziumTime + "IsoTimestamp", String}:   means(timestamp, 0, record.Timestamp),
	{debeziumTime + "ZonedTimestamp", String}: means(timestamp, 0, record.TimestampTZ),
	{"io.debezium.data.Uuid", String}:         means(uuid, 0, record.UUID),
}

var wireTypes = [...]arrow.DataType{
	Null: record.Unknown, Bool: record.Bool, Int32: record.Int, Int64: record.Long,
	Float32: record.Float, Float64: record.Double, String: record.String, Enum: record.String,
	Bytes: record.Binary, Fixed: record.Binary,
}

func scalarOf(t *Type) Scalar {
	if s, ok := structuredTime(t); ok && t.Kind == Record {
		return s
	}
	s, ok := semantics[semanticName{t.ConnectName, t.Kind}]
	if !ok {
		s, ok = semantics[semanticName{t.Logical, t.Kind}]
	}
	switch {
	case !ok, s.meaning == uuid && t.Kind == Fixed && t.SizeBytes != 16:
		s = Scalar{Type: wireTypes[t.Kind]}
	case s.meaning == decimal:
		s = decimalOf(t.Precision, t.Scale)
	}
	s.wire = t.Kind
	return s
}

func isVariableDecimal(t *Type) bool {
	return cmp.Or(t.ConnectName, t.Name) == "io.debezium.data.VariableScaleDecimal" && len(t.Fields) == 2 &&
		t.Fields[0].Name == "scale" && t.Fields[0].Type.Kind == Int32 &&
		t.Fields[1].Name == "value" && t.Fields[1].Type.Kind == Bytes
}

// IsVerbatim reports whether values go to the column as they are on the wire.
func (s *Scalar) IsVerbatim() bool { return s.meaning == verbatim }

// IsDecimal reports whether AppendNumber applies.
func (s *Scalar) IsDecimal() bool { return s.meaning == decimal || s.meaning == decimalText }

var errInt32 = errors.New("the number does not fit in 32 bits")

// AppendInt appends a value of wire type Int32 or Int64.
func (s *Scalar) AppendInt(c *record.Column, v int64, t *Tally) error {
	if s.wire == Int32 && (v < math.MinInt32 || v > math.MaxInt32) {
		return errInt32
	}
	switch {
	case s.meaning == timestamp:
		c.AppendInt64(timestampMicros(v, s.unit, t))
	case s.meaning == date:
		c.AppendInt32(dateDays(v, t))
	case s.meaning == timeOfDay:
		appendTime(c, v, s.unit, t)
	case s.wire == Int32:
		c.AppendInt32(int32(v))
	default:
		c.AppendInt64(v)
	}
	return nil
}

// AppendBytes appends a value of wire type String, Bytes or Fixed.
func (s *Scalar) AppendBytes(c *record.Column, v []byte, t *Tally) error {
	switch s.meaning {
	case uuid:
		return s.appendUUID(c, v)
	case timestamp:
		return appendISOTimestamp(c, v, t)
	case date:
		return appendISODate(c, v, t)
	case timeOfDay:
		return appendISOTime(c, v, t)
	case decimal:
		return s.appendDecimal(c, v)
	case decimalText:
		return s.AppendScaled(c, v, int64(s.scale), t)
	}
	if s.wire == String && !utf8.Valid(v) {
		return ErrUTF8
	}
	c.AppendBytes(v)
	return nil
}
