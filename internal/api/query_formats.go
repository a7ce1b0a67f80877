package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-faster/jx"

	"github.com/tarnstream/tarn/internal/duck"
)

// A lineFormat writes a result as lines of text.
type lineFormat interface {
	appendHeader(dst []byte) []byte
	// appendRow gives up once dst is longer than limitBytes.
	appendRow(dst []byte, vectors []duck.Vector, row, limitBytes int) []byte
}

// jsonLines has `{"name":` for the first column and `,"name":` for the others.
type jsonLines []string

// newJSONLines gives a repeated name a suffix, or readers would keep only one of its values.
func newJSONLines(columns []duck.Column) jsonLines {
	taken, lastSuffix := map[string]bool{}, map[string]int{}
	for _, c := range columns {
		taken[c.Name] = true
	}
	keys, separator := make(jsonLines, len(columns)), "{"
	for i, c := range columns {
		name := c.Name
		n, repeated := lastSuffix[name]
		for repeated && taken[name] {
			n++
			name = fmt.Sprint(c.Name, "_", n)
		}
		taken[name], lastSuffix[c.Name] = true, n
		var key strings.Builder
		encoder := json.NewEncoder(&key)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(name) // Every string has an encoding.
		keys[i], separator = separator+strings.TrimSuffix(key.String(), "\n")+":", ","
	}
	return keys
}

func (jsonLines) appendHeader(dst []byte) []byte { return dst }

func (keys jsonLines) appendRow(dst []byte, vectors []duck.Vector, row, limitBytes int) []byte {
	for i := 0; i < len(vectors) && len(dst) <= limitBytes; i++ {
		dst = vectors[i].AppendJSON(append(dst, keys[i]...), row, limitBytes)
	}
	return append(dst, "}\n"...)
}

// csvLines does not use encoding/csv, which cannot tell NULL from the empty string.
type csvLines struct {
	columns []duck.Column
	scratch []byte
}

func (f *csvLines) appendHeader(dst []byte) []byte {
	for i, c := range f.columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendCSVText(dst, []byte(c.Name), false)
	}
	return append(dst, '\n')
}

func (f *csvLines) appendRow(dst []byte, vectors []duck.Vector, row, limitBytes int) []byte {
	for i := 0; i < len(vectors) && len(dst) <= limitBytes; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = f.appendField(dst, &vectors[i], row, limitBytes)
	}
	return append(dst, '\n')
}

// appendField writes the text of what is a string in JSON, and any other value's JSON.
func (f *csvLines) appendField(dst []byte, v *duck.Vector, row, limitBytes int) []byte {
	if v.IsNull(row) {
		return dst
	}
	if v.Kind == duck.String {
		text := v.Bytes(row)
		return appendCSVText(dst, text[:min(len(text), limitBytes+1)], true)
	}
	if f.scratch = v.AppendJSON(f.scratch[:0], row, limitBytes); len(f.scratch) > limitBytes {
		return append(dst, f.scratch...) // It may be cut short, so it must stay too long.
	}
	switch v.Kind {
	case duck.Int, duck.Long, duck.HugeInt, duck.Float, duck.Double, duck.Decimal:
		return append(dst, bytes.Trim(f.scratch, `"`)...)
	case duck.JSON:
		if string(f.scratch) == "null" {
			return dst
		}
		if text, err := jx.DecodeBytes(f.scratch).StrBytes(); err == nil {
			return appendCSVText(dst, text, true)
		}
	}
	return appendCSVText(dst, bytes.Trim(f.scratch, `"`), v.Kind == duck.Bytes)
}

var (
	formulaStart = regexp.MustCompile(`^(\s*[-+=@]|[\t\r])`)
	numberLike   = regexp.MustCompile(`(?i)^ *[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+|inf(inity)?|nan) *$`)
	signedNumber = regexp.MustCompile(`^[-+]\d+(\.\d+)?$`)
)

// appendCSVText puts an apostrophe before text that a spreadsheet would run, which quotes do not stop.
// It also quotes semicolons and tabs, at which some spreadsheets split, and a string that would pass for a number.
func appendCSVText(dst, text []byte, isString bool) []byte {
	quoted := len(text) == 0 || bytes.ContainsAny(text, "\",;\t\r\n") ||
		isString && strings.IndexByte("0123456789-+. iInN", text[0]) >= 0 && numberLike.Match(text)
	if quoted {
		dst = append(dst, '"')
	}
	// The first byte spares nearly all text the patterns.
	if len(text) > 0 && strings.IndexByte("-+=@ \t\n\f\r", text[0]) >= 0 && formulaStart.Match(text) && !signedNumber.Match(text) {
		dst = append(dst, '\'')
	}
	if !quoted {
		return append(dst, text...)
	}
	for _, c := range text {
		if dst = append(dst, c); c == '"' {
			dst = append(dst, '"')
		}
	}
	return append(dst, '"')
}
