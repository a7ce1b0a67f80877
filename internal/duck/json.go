package duck

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"

	"github.com/go-faster/jx"
)

// AppendJSON writes a value of any kind, or a null, as compact JSON. Integers are exact numbers; decimals, times and
// floats that are not finite are strings; bytes are base64; a map is an object.
//
// One value can be larger than memory. So it gives up once dst is longer than limitBytes, which the caller checks for.
func (v *Vector) AppendJSON(dst []byte, row, limitBytes int) []byte {
	if v.IsNull(row) {
		return append(dst, "null"...)
	}
	w := jx.Writer{Buf: dst}
	switch v.Kind {
	case Bool:
		w.Bool(v.Bool(row))
	case Int, Long:
		w.Int64(v.Int(row))
	case HugeInt:
		return v.AppendText(dst, row)
	case Float, Double:
		return v.appendFloatJSON(dst, row)
	case Bytes:
		dst = append(dst, '"')
		for piece := range slices.Chunk(v.Bytes(row), pieceBytes) {
			if dst = base64.StdEncoding.AppendEncode(dst, piece); len(dst) > limitBytes {
				break
			}
		}
		return append(dst, '"')
	case JSON:
		// DuckDB's JSON admits NaN and trailing commas. Such a value stays a string.
		if text, compact := v.Bytes(row), bytes.NewBuffer(dst); len(text) <= limitBytes && json.Compact(compact, text) == nil {
			return compact.Bytes()
		}
		fallthrough
	case String:
		return AppendJSONString(dst, v.Bytes(row), limitBytes)
	case List, Map, Struct:
		return v.appendNestedJSON(dst, row, limitBytes)
	default: // No other kind's text needs escapes.
		return append(v.AppendText(append(dst, '"'), row), '"')
	}
	return w.Buf
}

// pieceBytes is a multiple of three, as base64 needs.
const pieceBytes = 48 << 10

// AppendJSONString gives up as AppendJSON does: escapes can make text six times as long.
func AppendJSONString(dst, text []byte, limitBytes int) []byte {
	w := jx.Writer{Buf: dst}
	w.ByteStr(text[:min(len(text), pieceBytes)])
	for from := pieceBytes; from < len(text) && len(w.Buf) <= limitBytes; from += pieceBytes {
		seam := len(w.Buf)
		w.ByteStr(text[from:min(len(text), from+pieceBytes)])
		w.Buf = slices.Delete(w.Buf, seam-1, seam+1) // The quotes between two pieces.
	}
	return w.Buf
}

func (v *Vector) appendFloatJSON(dst []byte, row int) []byte {
	w := jx.Writer{Buf: dst}
	switch f := v.Float(row); {
	case math.IsNaN(f):
		w.Str("NaN")
	case math.IsInf(f, 1):
		w.Str("Infinity")
	case math.IsInf(f, -1):
		w.Str("-Infinity")
	case v.Kind == Float:
		w.Float32(float32(f))
	default:
		w.Float64(f)
	}
	return w.Buf
}

func (v *Vector) appendNestedJSON(dst []byte, row, limitBytes int) []byte {
	first, end, brackets := 0, len(v.Parts), "{}"
	if v.Kind != Struct {
		first, end = v.Span(row)
	}
	if v.Kind == List {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i := first; i < end && len(dst) <= limitBytes; i++ {
		if i > first {
			dst = append(dst, ',')
		}
		switch v.Kind {
		case List:
			dst = v.Parts[0].AppendJSON(dst, i, limitBytes)
		case Map:
			dst = v.Parts[1].AppendJSON(v.Parts[0].appendKeyJSON(dst, i, limitBytes), i, limitBytes)
		default:
			w := jx.Writer{Buf: dst}
			w.FieldStart(v.Parts[i].Name)
			dst = v.Parts[i].AppendJSON(w.Buf, row, limitBytes)
		}
	}
	return append(dst, brackets[1])
}

// appendKeyJSON writes `"key":`. A key that is not a string in JSON gives its JSON.
func (v *Vector) appendKeyJSON(dst []byte, row, limitBytes int) []byte {
	start := len(dst)
	if dst = v.AppendJSON(dst, row, limitBytes); dst[start] != '"' {
		dst = AppendJSONString(dst[:start], bytes.Clone(dst[start:]), limitBytes)
	}
	return append(dst, ':')
}
