package query

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/query/pinot"
	"github.com/tarnstream/tarn/internal/record"
)

const dayMicros = int64(24 * time.Hour / time.Microsecond)

// operand is a column in a comparison, where a timestamp may be seen as its date.
type operand struct {
	field  arrow.Field
	seenAs arrow.DataType
}

// span is two values of an operand, as lake.Condition has them, that a constant lies between or on.
type span struct{ low, high any }

func exactly(v any) span { return span{v, v} }

// condition is met wherever a test against the constant is.
func (o operand) condition(test lake.Test, s span) lake.Condition {
	is := func(test lake.Test, v any) lake.Condition {
		return lake.Condition{Test: test, Field: o.field, Value: v}
	}
	// A day is many timestamps.
	first, last := func(v any) any { return v }, func(v any) any { return v }
	if o.seenAs.ID() != o.field.Type.ID() {
		first, last = func(v any) any { return v.(int64) * dayMicros }, func(v any) any { return (v.(int64)+1)*dayMicros - 1 }
	}
	switch low, high := first(s.low), last(s.high); {
	case test == lake.Less:
		return is(test, first(s.high))
	case test == lake.AtMost:
		return is(test, high)
	case test == lake.Greater:
		return is(test, last(s.low))
	case test == lake.AtLeast || low == high:
		return is(test, low)
	case test == lake.Equal:
		return lake.Condition{Of: []lake.Condition{is(lake.AtLeast, low), is(lake.AtMost, high)}}
	}
	return is(lake.NotNull, nil)
}

// spans places the constants of one comparison among the operand's values. DuckDB casts them
// all, and the operand, to one type; this fails unless that is sure to keep the operand's order.
func (o operand) spans(constants []*duck.Constant) ([]span, bool) {
	spans := make([]span, len(constants))
	// The other constants have a say in the type that a quoted one is read as.
	quoted := slices.IndexFunc(constants, func(c *duck.Constant) bool { return c.As != nil })
	for i, c := range constants {
		var ok bool
		if spans[i], ok = o.span(c); !ok || quoted >= 0 && c.Type != constants[quoted].Type {
			return nil, false
		}
	}
	whole, scale, exact := digitsOf(o.seenAs)
	for _, c := range constants {
		w, s, _ := digits(c)
		whole, scale = max(whole, w), max(scale, s)
	}
	return spans, !exact || whole+scale <= record.MaxPrecision
}

func (o operand) span(c *duck.Constant) (span, bool) {
	text, isText := c.Value.(string)
	switch o.seenAs.ID() {
	case arrow.BOOL:
		b, ok := c.Value.(bool)
		if b {
			return exactly(int64(1)), true
		}
		return exactly(int64(0)), ok
	case arrow.INT32, arrow.INT64, arrow.DECIMAL128:
		return o.exactSpan(c)
	case arrow.FLOAT32, arrow.FLOAT64:
		return o.floatSpan(c)
	case arrow.DATE32, arrow.TIMESTAMP:
		if millis, ok := c.Value.(int64); ok && millis >= pinot.SmallestMillis { // Only a translation can compare these.
			c = &duck.Constant{Type: "TIMESTAMP WITH TIME ZONE"}
			text = time.UnixMilli(millis).UTC().Format(time.RFC3339Nano)
		}
		// The time zone is UTC, so all three lie on one line. Infinity, and a year that has not four digits, do not parse.
		layout := map[string]string{"DATE": time.DateOnly, "TIMESTAMP": "2006-01-02T15:04:05", "TIMESTAMP WITH TIME ZONE": time.RFC3339}[c.Type]
		t, err := time.Parse(layout, text)
		if o.seenAs.ID() == arrow.TIMESTAMP {
			return exactly(t.UnixMicro()), layout != "" && err == nil
		}
		low, high := roundBothWays(big.NewRat(t.UnixMicro(), dayMicros))
		return span{low.Int64(), high.Int64()}, layout != "" && err == nil
	case arrow.TIME64:
		t, err := time.Parse(time.DateTime, "1970-01-01 "+text)
		return exactly(t.UnixMicro()), c.Type == "TIME" && err == nil
	case arrow.STRING:
		return exactly(text), c.Type == "VARCHAR" && isText
	case arrow.BINARY:
		b, ok := c.Value.([]byte)
		return exactly(string(b)), c.Type == "BLOB" && ok
	case arrow.EXTENSION:
		id, err := uuid.Parse(text)
		return exactly(string(id[:])), c.Type == "UUID" && err == nil
	}
	return span{}, false
}

func (o operand) exactSpan(c *duck.Constant) (span, bool) {
	if _, _, exact := digits(c); !exact {
		return span{}, false
	}
	value, ok := new(big.Rat).SetString(fmt.Sprint(c.Value))
	if !ok {
		return span{}, false
	}
	_, scale, _ := digitsOf(o.seenAs)
	low, high := roundBothWays(value.Mul(value, new(big.Rat).SetInt(decimal128.GetScaleMultiplier(scale).BigInt())))
	if o.seenAs.ID() != arrow.DECIMAL128 {
		return span{low.Int64(), high.Int64()}, low.IsInt64() && high.IsInt64()
	}
	if low.BitLen() > 126 {
		return span{}, false
	}
	return span{decimal128.FromBigInt(low), decimal128.FromBigInt(high)}, true
}

func (o operand) floatSpan(c *duck.Constant) (span, bool) {
	switch v := c.Value.(type) {
	case float64:
		return exactly(v), !math.IsNaN(v)
	case float32:
		return exactly(float64(v)), !math.IsNaN(float64(v))
	}
	// DuckDB rounds it to the column's type, and not always to the nearest.
	_, _, exact := digits(c)
	v, err := strconv.ParseFloat(fmt.Sprint(c.Value), 64)
	margin := math.Abs(v) * 1e-14
	if o.seenAs.ID() == arrow.FLOAT32 {
		margin = math.Abs(v) * 1e-6
	}
	return span{v - margin, v + margin}, exact && err == nil
}

func roundBothWays(r *big.Rat) (down, up *big.Int) {
	down = new(big.Int).Div(r.Num(), r.Denom())
	if r.IsInt() {
		return down, down
	}
	return down, new(big.Int).Add(down, big.NewInt(1))
}

// digits returns the room that a constant's type has before and after the point, if it is an exact number.
func digits(c *duck.Constant) (whole, scale int, exact bool) {
	if _, ok := c.Value.(int64); ok {
		return 19, 0, true
	}
	_, err := fmt.Sscanf(c.Type, "DECIMAL(%d,%d)", &whole, &scale)
	return whole - scale, scale, err == nil
}

func digitsOf(t arrow.DataType) (whole, scale int, exact bool) {
	if d, ok := t.(*arrow.Decimal128Type); ok {
		return int(d.Precision - d.Scale), int(d.Scale), true
	}
	return 19, 0, arrow.IsInteger(t.ID())
}
