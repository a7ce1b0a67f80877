// Package bounds describes the values in a data file, so that a query can pass the file by.
package bounds

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Value is a value in a form that stays the same when its column is widened. Its zero value is unknown.
type Value struct {
	Kind    Kind
	Integer int64
	Float   float64
	Decimal decimal128.Num
	Bytes   string
}

// Kind says which field holds a Value.
type Kind uint8

// The kinds.
const (
	Integer Kind = iota + 1
	Float
	Decimal
	Bytes
)

// OfInteger takes an integer, a date or a time.
func OfInteger[T ~int | ~int32 | ~int64](v T) Value {
	return Value{Kind: Integer, Integer: int64(v)}
}

// Of takes a condition's value.
func Of(value any) Value {
	switch v := value.(type) {
	case bool:
		if v {
			return OfInteger(1)
		}
		return OfInteger(0)
	case int64:
		return OfInteger(v)
	case float32:
		return Of(float64(v))
	case float64:
		if !math.IsNaN(v) {
			return Value{Kind: Float, Float: v}
		}
	case decimal128.Num:
		return Value{Kind: Decimal, Decimal: v}
	case string:
		return Value{Kind: Bytes, Bytes: v}
	case []byte:
		return Of(string(v))
	}
	return Value{}
}

// decode reads a bound that may date from before its column was widened. An empty one says
// nothing, nor does a UUID's, since writers do not agree on their order.
func decode(t arrow.DataType, b []byte) Value {
	switch id := t.ID(); {
	case len(b) == 1 && id == arrow.BOOL:
		return Of(b[0] != 0)
	case len(b) == 4 && (id == arrow.INT32 || id == arrow.INT64 || id == arrow.DATE32):
		return OfInteger(int32(binary.LittleEndian.Uint32(b)))
	case len(b) == 8 && (id == arrow.INT64 || id == arrow.TIME64 || id == arrow.TIMESTAMP):
		return OfInteger(int64(binary.LittleEndian.Uint64(b)))
	case len(b) == 4 && arrow.IsFloating(id):
		return Of(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	case len(b) == 8 && id == arrow.FLOAT64:
		return Of(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	case 0 < len(b) && len(b) <= 16 && id == arrow.DECIMAL128:
		var wide [16]byte
		for i := range wide {
			wide[i] = byte(int8(b[0]) >> 7)
		}
		copy(wide[16-len(b):], b)
		return Of(decimal128.New(int64(binary.BigEndian.Uint64(wide[:])), binary.BigEndian.Uint64(wide[8:])))
	case len(b) > 0 && (id == arrow.STRING || id == arrow.BINARY):
		return Of(b)
	}
	return Value{}
}

// Compare fails unless both are known, and of one kind.
func (s Value) Compare(other Value) (int, bool) {
	switch {
	case s.Kind != other.Kind:
	case s.Kind == Integer:
		return cmp.Compare(s.Integer, other.Integer), true
	case s.Kind == Float:
		return cmp.Compare(s.Float, other.Float), true
	case s.Kind == Decimal:
		return s.Decimal.Cmp(other.Decimal), true
	case s.Kind == Bytes:
		return strings.Compare(s.Bytes, other.Bytes), true
	}
	return 0, false
}
