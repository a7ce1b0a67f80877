package iceberg

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// datum is a value in a form that stays the same when its column is widened. Its zero value is unknown.
type datum struct {
	kind    datumKind
	integer int64
	float   float64
	decimal decimal128.Num
	bytes   string
}

type datumKind uint8

const (
	integerKind datumKind = iota + 1
	floatKind
	decimalKind
	bytesKind
)

func integerDatum[T ~int | ~int32 | ~int64](v T) datum {
	return datum{kind: integerKind, integer: int64(v)}
}

// datumOf takes a condition's value or a partition's.
func datumOf(value any) datum {
	switch v := value.(type) {
	case bool:
		if v {
			return integerDatum(1)
		}
		return integerDatum(0)
	case int:
		return integerDatum(v)
	case int32:
		return integerDatum(v)
	case int64:
		return integerDatum(v)
	case ice.Date:
		return integerDatum(v)
	case ice.Time:
		return integerDatum(v)
	case ice.Timestamp:
		return integerDatum(v)
	case float32:
		return datumOf(float64(v))
	case float64:
		if !math.IsNaN(v) {
			return datum{kind: floatKind, float: v}
		}
	case decimal128.Num:
		return datum{kind: decimalKind, decimal: v}
	case ice.Decimal:
		return datumOf(v.Val)
	case ice.DecimalLiteral:
		return datumOf(v.Val)
	case string:
		return datum{kind: bytesKind, bytes: v}
	case []byte:
		return datumOf(string(v))
	case uuid.UUID:
		return datumOf(v[:])
	}
	return datum{}
}

// decodeBound reads a bound that may date from before its column was widened. An empty one says
// nothing, nor does a UUID's, since writers do not agree on their order.
func decodeBound(t arrow.DataType, b []byte) datum {
	switch id := t.ID(); {
	case len(b) == 1 && id == arrow.BOOL:
		return datumOf(b[0] != 0)
	case len(b) == 4 && (id == arrow.INT32 || id == arrow.INT64 || id == arrow.DATE32):
		return integerDatum(int32(binary.LittleEndian.Uint32(b)))
	case len(b) == 8 && (id == arrow.INT64 || id == arrow.TIME64 || id == arrow.TIMESTAMP):
		return integerDatum(int64(binary.LittleEndian.Uint64(b)))
	case len(b) == 4 && arrow.IsFloating(id):
		return datumOf(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	case len(b) == 8 && id == arrow.FLOAT64:
		return datumOf(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	case 0 < len(b) && len(b) <= 16 && id == arrow.DECIMAL128:
		var wide [16]byte
		for i := range wide {
			wide[i] = byte(int8(b[0]) >> 7)
		}
		copy(wide[16-len(b):], b)
		return datumOf(decimal128.New(int64(binary.BigEndian.Uint64(wide[:])), binary.BigEndian.Uint64(wide[8:])))
	case len(b) > 0 && (id == arrow.STRING || id == arrow.BINARY):
		return datumOf(b)
	}
	return datum{}
}

// compare fails unless both are known, and of one kind.
func (s datum) compare(other datum) (int, bool) {
	switch {
	case s.kind != other.kind:
	case s.kind == integerKind:
		return cmp.Compare(s.integer, other.integer), true
	case s.kind == floatKind:
		return cmp.Compare(s.float, other.float), true
	case s.kind == decimalKind:
		return s.decimal.Cmp(other.decimal), true
	case s.kind == bytesKind:
		return strings.Compare(s.bytes, other.bytes), true
	}
	return 0, false
}

// literal returns s as a transform takes a value of a type, or nil if none does.
func (s datum) literal(t arrow.DataType) ice.Literal {
	switch id := t.ID(); {
	case s.kind == integerKind && (id == arrow.INT32 || id == arrow.INT64 || id == arrow.TIME64):
		return ice.Int64Literal(s.integer)
	case s.kind == integerKind && id == arrow.DATE32:
		return ice.DateLiteral(s.integer)
	case s.kind == integerKind && id == arrow.TIMESTAMP:
		return ice.TimestampLiteral(s.integer)
	case s.kind == decimalKind && id == arrow.DECIMAL128:
		return ice.DecimalLiteral{Val: s.decimal, Scale: int(t.(*arrow.Decimal128Type).Scale)}
	case s.kind == bytesKind && id == arrow.STRING:
		return ice.StringLiteral(s.bytes)
	case s.kind == bytesKind:
		return ice.BinaryLiteral(s.bytes)
	}
	return nil
}
