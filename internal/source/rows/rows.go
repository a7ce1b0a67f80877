// Package rows makes messages of typed rows, which package decode turns into exactly those columns.
//
// The value is a JSON object that reads well wherever it is forwarded, and one header names the columns' types,
// so a dead letter can be replayed without its source.
package rows

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/record"
)

// Builder makes the messages of one set of columns, for one goroutine. Give it one value for each column, in order,
// and call Message. A value that its column cannot hold makes a dead letter of its row, and harms no other.
type Builder struct {
	headers []record.Header
	keys    [][]byte // Each column's quoted name and a colon.
	text    []byte
	column  int
	depth   int // Of open lists.
	// spelling is the row's SpellingHeader so far, with a comma before each member.
	spelling []byte

	// Messages are cut from these, so that a row costs no allocation.
	slab       Slab
	headerSlab []record.Header
}

// NewBuilder takes fields of package record's types, with names that differ and are not empty. See Names.
func NewBuilder(fields []arrow.Field) (*Builder, error) { return newBuilder(fields, false) }

// NewGuessedBuilder is NewBuilder for types that were inferred from a file's text. Where a table wants such
// a column as text, it gets what the file had: see Spelled.
func NewGuessedBuilder(fields []arrow.Field) (*Builder, error) { return newBuilder(fields, true) }

func newBuilder(fields []arrow.Field, guessed bool) (*Builder, error) {
	header, err := typed.Header(fields, guessed)
	if err != nil {
		return nil, err
	}
	b := &Builder{headers: []record.Header{{Key: typed.ColumnsHeader, Value: header}}, text: []byte{'{'}}
	for _, f := range fields {
		b.keys = append(b.keys, append(schema.AppendQuoted(nil, f.Name), ':'))
	}
	return b, nil
}

// Refused returns a message that keeps raw, and becomes a dead letter for that cause, which should say where raw was.
func Refused(raw []byte, cause error) record.Message {
	return record.Message{
		Value:   append([]byte{}, raw...),
		Headers: []record.Header{{Key: typed.RefusedHeader, Value: []byte(cause.Error())}},
	}
}

// Names makes names fit for columns: an empty one is called after its place, as column_3, and a repeated one is numbered, as id_2.
func Names(names []string) []string {
	given, taken := map[string]bool{}, map[string]int{}
	for _, name := range names {
		given[name] = true
	}
	out := make([]string, len(names))
	for i, name := range names {
		base := name
		if name == "" {
			base = "column_" + strconv.Itoa(i+1)
		}
		out[i] = base
		for n := max(taken[base], 1) + 1; taken[out[i]] > 0 || out[i] != name && given[out[i]]; n++ {
			out[i] = base + "_" + strconv.Itoa(n)
			if taken[base] > 0 {
				taken[base] = n
			}
		}
		taken[out[i]] = 1
	}
	return out
}

// Message ends the row. The message is the caller's to keep, but its headers are shared: add to them only by append.
func (b *Builder) Message() record.Message {
	if b.column != len(b.keys) || b.depth != 0 {
		panic(fmt.Sprintf("rows: %d values for %d columns", b.column, len(b.keys)))
	}
	b.text = schema.EndJSON(b.text, '}')
	m := record.Message{Value: b.slab.Keep(b.text), Headers: b.headers}
	if len(b.spelling) > 0 {
		if len(b.headerSlab) == 0 {
			b.headerSlab = make([]record.Header, 256)
		}
		m.Headers, b.headerSlab = b.headerSlab[:2:2], b.headerSlab[2:]
		b.spelling = append(b.spelling, '}')
		b.spelling[0] = '{'
		m.Headers[0], m.Headers[1] = b.headers[0], record.Header{Key: typed.SpellingHeader, Value: b.slab.Keep(b.spelling)}
	}
	b.Discard()
	return m
}

// Spelled notes how the file spelled the value given last, if not as the value is written: TRUE, or 1,5.
func (b *Builder) Spelled(text []byte) {
	b.spelling = schema.AppendQuoted(append(append(b.spelling, ','), b.keys[b.column-1]...), text)
}

// Discard forgets the values given since the last message.
func (b *Builder) Discard() { b.text, b.spelling, b.column, b.depth = b.text[:1], b.spelling[:0], 0, 0 }

// next returns the text, ready for a value.
func (b *Builder) next() []byte {
	if b.depth > 0 {
		return b.text
	}
	b.column++
	return append(b.text, b.keys[b.column-1]...)
}

func (b *Builder) end(text []byte) { b.text = append(text, ',') }

// Null suits every column.
func (b *Builder) Null() { b.end(append(b.next(), "null"...)) }

// Bool suits a Bool column.
func (b *Builder) Bool(v bool) { b.end(strconv.AppendBool(b.next(), v)) }

// Int suits any column of numbers.
func (b *Builder) Int(v int64) { b.end(strconv.AppendInt(b.next(), v, 10)) }

// Float suits a Float column, with a bitSize of 32, or a Double one. It takes NaN and the infinities.
func (b *Builder) Float(v float64, bitSize int) { b.end(schema.AppendFloat(b.next(), v, bitSize)) }

// Number takes a number spelled as in JSON, such as -12.50, for any column of numbers. Other text is written as by Text.
func (b *Builder) Number(text []byte) {
	var n jsonscan.Number
	if s := (jsonscan.Scanner{Text: text}); s.Number(&n) != nil || len(n.Text) != len(text) {
		b.Text(text)
		return
	}
	b.end(append(b.next(), text...))
}

// Text suits a String column, and is refused later unless it is UTF-8. It also takes a UUID, and in ISO 8601 a date,
// a time or a timestamp, with a space or a T, and PostgreSQL's infinity.
func (b *Builder) Text(v []byte) { b.end(schema.AppendQuoted(b.next(), v)) }

// String is Text for a string.
func (b *Builder) String(v string) { b.end(schema.AppendQuoted(b.next(), v)) }

// Bytes suits a Binary column.
func (b *Builder) Bytes(v []byte) { b.end(schema.AppendBase64(b.next(), v)) }

// UUID suits a UUID column.
func (b *Builder) UUID(v [16]byte) { b.end(appendUUID(b.next(), v[:])) }

// Date suits a Date column. It takes the day that v has in its own zone.
func (b *Builder) Date(v time.Time) { b.end(appendTime(b.next(), v, time.DateOnly)) }

// Time suits a Time column.
func (b *Builder) Time(sinceMidnight time.Duration) { b.end(appendClock(b.next(), sinceMidnight)) }

// Timestamp suits a Timestamp column. It takes what the clock shows in v's own zone.
func (b *Builder) Timestamp(v time.Time) { b.end(appendTime(b.next(), v, localLayout)) }

// TimestampTZ suits a TimestampTZ column.
func (b *Builder) TimestampTZ(v time.Time) { b.end(appendTime(b.next(), v.UTC(), time.RFC3339Nano)) }

// BeginList starts the value of a list column. Its elements follow, and then EndList.
func (b *Builder) BeginList() {
	b.text = append(b.next(), '[')
	b.depth++
}

// EndList ends what BeginList began.
func (b *Builder) EndList() {
	b.depth--
	b.end(schema.EndJSON(b.text, ']'))
}

const localLayout = "2006-01-02T15:04:05.999999999"

func appendTime(out []byte, v time.Time, layout string) []byte {
	return append(v.AppendFormat(append(out, '"'), layout), '"')
}

func appendClock(out []byte, v time.Duration) []byte {
	switch day := 24 * time.Hour; {
	case v == day:
		return append(out, `"24:00:00"`...)
	case v < 0 || v > day:
		return schema.AppendQuoted(out, v.String()) // No time of day, so it is refused.
	}
	return appendTime(out, time.Unix(0, int64(v)).UTC(), "15:04:05.999999999")
}

func appendUUID(out, v []byte) []byte {
	out = hex.AppendEncode(append(out, '"'), v[:4])
	for _, part := range [...][]byte{v[4:6], v[6:8], v[8:10], v[10:]} {
		out = hex.AppendEncode(append(out, '-'), part)
	}
	return append(out, '"')
}
