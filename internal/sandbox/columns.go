package sandbox

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/bits"
	"strconv"
	"time"
)

// A pgType is a PostgreSQL column type, as Debezium describes it in Avro.
type pgType struct {
	kind Kind
	avro string
}

var (
	pgBigint  = pgType{Int, `"long"`}
	pgInteger = pgType{Int, `"int"`}
	pgText    = pgType{Text, `"string"`}
	pgBoolean = pgType{Bool, `"boolean"`}
	pgDate    = pgType{Date, `{"type":"int","connect.version":1,"connect.name":"io.debezium.time.Date"}`}
	pgMoney   = pgType{Decimal, `{"type":"bytes","scale":2,"precision":12,"connect.version":1,` +
		`"connect.parameters":{"scale":"2","connect.decimal.precision":"12"},` +
		`"connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"}`}
	pgTimestamp   = pgType{Timestamp, `{"type":"long","connect.version":1,"connect.name":"io.debezium.time.MicroTimestamp"}`}
	pgTimestamptz = pgType{Timestamptz, `{"type":"string","connect.version":1,"connect.name":"io.debezium.time.ZonedTimestamp"}`}
)

const (
	isoMicros     = "2006-01-02T15:04:05.000000"
	secondsPerDay = 24 * 60 * 60
)

type column struct {
	name string
	pgType
	nullable bool
}

// A cell holds one value. Numbers, booleans, cents, days and microseconds are all in number.
// The zero cell is what Debezium puts in a NOT NULL column of a deleted row.
type cell struct {
	number int64
	text   string
	null   bool
}

var null = cell{null: true}

func number(v int64) cell     { return cell{number: v} }
func text(v string) cell      { return cell{text: v} }
func micros(t time.Time) cell { return number(t.UnixMicro()) }

func (v cell) iso() string { return time.UnixMicro(v.number).UTC().Format(isoMicros) }

func (c column) avroField() string {
	if c.nullable {
		return fmt.Sprintf(`{"name":%q,"type":["null",%s],"default":null}`, c.name, c.avro)
	}
	return fmt.Sprintf(`{"name":%q,"type":%s}`, c.name, c.avro)
}

func (c column) encode(a avro, v cell) avro {
	if c.nullable {
		if v.null {
			return a.null()
		}
		a = a.some()
	}
	switch c.kind {
	case Text:
		return a.str(v.text)
	case Timestamptz:
		return a.str(v.iso() + "Z")
	case Bool:
		return append(a, byte(v.number))
	case Decimal:
		return a.decimal(v.number)
	default:
		return a.long(v.number)
	}
}

// expected spells v as a Row holds it.
func (c column) expected(v cell) any {
	if v.null {
		return nil
	}
	switch c.kind {
	case Text:
		return v.text
	case Bool:
		return v.number == 1
	case Decimal:
		return fmt.Sprintf("%d.%02d", v.number/100, v.number%100)
	case Date:
		return time.Unix(v.number*secondsPerDay, 0).UTC().Format(time.DateOnly)
	case Timestamp:
		return v.iso()
	case Timestamptz:
		return v.iso() + "Z"
	default:
		return json.Number(strconv.FormatInt(v.number, 10))
	}
}

// avro is a value in Avro's binary encoding, under construction.
type avro []byte

// frame starts a message with Confluent's prefix.
func frame(schemaID int) avro { return binary.BigEndian.AppendUint32(avro{0}, uint32(schemaID)) }

func (a avro) long(v int64) avro { return binary.AppendVarint(a, v) }
func (a avro) str(v string) avro { return append(a.long(int64(len(v))), v...) }
func (a avro) null() avro        { return a.long(0) }
func (a avro) some() avro        { return a.long(1) }

// decimal writes the shortest big-endian two's complement.
func (a avro) decimal(v int64) avro {
	size := bits.Len64(uint64(max(v, ^v)))/8 + 1
	return append(a.long(int64(size)), binary.BigEndian.AppendUint64(make([]byte, 0, 8), uint64(v))[8-size:]...)
}
