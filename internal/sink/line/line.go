// Package line writes an event as one line of JSON, from which all its bytes can be had again.
package line

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

// Append appends a line for each event. With embed, a value that is JSON goes in as such, and not as a string.
func Append(out []byte, events []record.Event, embed bool) []byte {
	var id [128]byte
	for i := range events {
		e := &events[i]
		out = schema.AppendQuoted(append(out, `{"id":`...), e.AppendID(id[:0]))
		out = schema.AppendQuoted(append(out, `,"topic":`...), e.Topic)
		out = strconv.AppendInt(append(out, `,"partition":`...), int64(e.Partition), 10)
		out = strconv.AppendInt(append(out, `,"offset":`...), e.Offset, 10)
		if out = append(out, `,"timestamp":`...); e.TimestampMs == -1 {
			out = append(out, "null"...)
		} else {
			out = strconv.AppendInt(out, e.TimestampMs, 10)
		}
		out = appendBytes(out, `,"key`, e.Key)
		out = appendHeaders(out, e.Headers)
		// A spool or a dead letter may hold a raw value from before the format was changed.
		if embed && json.Valid(e.Value) && utf8.Valid(e.Value) {
			out = appendOnOneLine(append(out, `,"value":`...), e.Value)
		} else {
			out = appendBytes(out, `,"value`, e.Value)
		}
		out = append(out, "}\n"...)
	}
	return out
}

func appendHeaders(out []byte, headers []record.Header) []byte {
	out = append(out, `,"headers":[`...)
	for i, h := range headers {
		if i > 0 {
			out = append(out, ',')
		}
		if utf8.ValidString(h.Key) {
			out = schema.AppendQuoted(append(out, `{"key":`...), h.Key)
		} else {
			out = appendBytes(out, `{"key`, []byte(h.Key))
		}
		out = append(appendBytes(out, `,"value`, h.Value), '}')
	}
	return append(out, ']')
}

// appendBytes takes a member's name without its closing quote.
func appendBytes(out []byte, name string, b []byte) []byte {
	switch out = append(out, name...); {
	case b == nil:
		return append(out, `":null`...)
	case utf8.Valid(b):
		return schema.AppendQuoted(append(out, `":`...), b)
	}
	return schema.AppendBase64(append(out, `_base64":`...), b)
}

// appendOnOneLine relies on valid JSON having line breaks only between its tokens.
func appendOnOneLine(out, value []byte) []byte {
	if bytes.IndexByte(value, '\n') < 0 && bytes.IndexByte(value, '\r') < 0 {
		return append(out, value...)
	}
	for _, c := range value {
		if c != '\n' && c != '\r' {
			out = append(out, c)
		}
	}
	return out
}
