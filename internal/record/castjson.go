package record

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-faster/jx"
)

// jsonEncoder appends one row of the array that it was made for, as JSON text.
type jsonEncoder func(out []byte, row int) []byte

// JSON returns what appends one row of a as JSON text.
func (c *Converter) JSON(a arrow.Array) func(out []byte, row int) []byte { return c.jsonEncoder(a) }

func (c *Converter) jsonEncoder(a arrow.Array) jsonEncoder {
	var encode jsonEncoder
	switch id := a.DataType().ID(); id {
	case arrow.STRUCT:
		encode = c.objectEncoder(a)
	case arrow.LIST:
		encode = entriesEncoder(a, "[]", c.jsonEncoder(ChildArrays(a)[0]))
	case arrow.MAP:
		encode = entriesEncoder(a, "{}", c.entryEncoder(ChildArrays(a)))
	default:
		encode = func(out []byte, row int) []byte {
			text := c.text(a, row)
			if id == arrow.BOOL || isNumber(id) && (!arrow.IsFloating(id) || json.Valid([]byte(text))) { // NaN is not valid.
				return append(out, text...)
			}
			return appendQuoted(out, text)
		}
	}
	return func(out []byte, row int) []byte {
		if isNull(a, row) {
			return append(out, "null"...)
		}
		return encode(out, row)
	}
}

func appendQuoted(out []byte, text string) []byte {
	w := jx.Writer{Buf: out}
	w.Str(text)
	return w.Buf
}

func (c *Converter) objectEncoder(a arrow.Array) jsonEncoder {
	fields, arrays := c.members(a)
	values := make([]jsonEncoder, len(arrays))
	for i := range values {
		values[i] = c.jsonEncoder(arrays[i])
	}
	return func(out []byte, row int) []byte {
		out = append(out, '{')
		start := len(out)
		for i, value := range values {
			if c.Inferred && isNull(arrays[i], row) {
				continue
			}
			if len(out) > start {
				out = append(out, ',')
			}
			out = value(append(appendQuoted(out, fields[i].Name), ':'), row)
		}
		return append(out, '}')
	}
}

// entryEncoder writes a map's entries. A key that is not text is spelled as text.
func (c *Converter) entryEncoder(children []arrow.Array) jsonEncoder {
	key, value := c.jsonEncoder(children[0]), c.jsonEncoder(children[1])
	return func(out []byte, entry int) []byte {
		start := len(out)
		if out = key(out, entry); out[start] != '"' {
			out = appendQuoted(out[:start], string(out[start:]))
		}
		return value(append(out, ':'), entry)
	}
}

func entriesEncoder(a arrow.Array, brackets string, entry jsonEncoder) jsonEncoder {
	return func(out []byte, row int) []byte {
		offsets := Offsets(a)
		out = append(out, brackets[0])
		for i := offsets[row]; i < offsets[row+1]; i++ {
			if i > offsets[row] {
				out = append(out, ',')
			}
			out = entry(out, int(i))
		}
		return append(out, brackets[1])
	}
}
