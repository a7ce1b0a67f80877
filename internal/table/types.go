package table

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	// doubleDigits is how many digits a double always gives back.
	doubleDigits = 15
	// A column that mixes doubles and decimals gets a scale in this range for the doubles' sake.
	doubleScale    = 18
	maxDoubleScale = 20
)

// commonType returns a scalar type for both a column's values and those of a,
// or nil. Casting checks each value, so a loss is never silent. A database that
// changes a column's type means it; a schemaless record of another type is more likely a mistake.
func commonType(have arrow.DataType, a arrow.Array, declared bool) arrow.DataType {
	in := a.DataType()
	either := func(t arrow.DataType) bool { return arrow.TypeEqual(have, t) || arrow.TypeEqual(in, t) }
	both := func(test func(arrow.DataType) bool) bool { return test(have) && test(in) }
	switch {
	case both(isNumber):
		return commonNumber(have, a, declared)
	case !declared || arrow.IsNested(have.ID()) || arrow.IsNested(in.ID()):
		return nil
	case either(record.String):
		return record.String
	case either(record.Bool) && either(record.Int):
		return record.Int // MySQL's BOOLEAN is one or the other, by how the connector first saw it.
	case both(isInstant) && either(record.TimestampTZ):
		return record.TimestampTZ
	case both(isInstant):
		return record.Timestamp
	}
	return nil
}

// commonGuess returns what one file with the values of both would have had, or nil. It assumes no time zone.
func commonGuess(have, in arrow.DataType) arrow.DataType {
	isLocal := func(t arrow.DataType) bool { return isInstant(t) && !arrow.TypeEqual(t, record.TimestampTZ) }
	switch {
	case arrow.IsNested(have.ID()) || arrow.IsNested(in.ID()):
		return nil
	case isLocal(have) && isLocal(in):
		return record.Timestamp
	}
	return record.String
}

func isInstant(t arrow.DataType) bool { return t.ID() == arrow.DATE32 || t.ID() == arrow.TIMESTAMP }

func isNumber(t arrow.DataType) bool {
	return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || t.ID() == arrow.DECIMAL128
}

func commonNumber(have arrow.DataType, a arrow.Array, declared bool) arrow.DataType {
	in := a.DataType()
	switch {
	case arrow.IsInteger(have.ID()) && arrow.IsInteger(in.ID()):
		return record.Long
	case have.ID() != arrow.DECIMAL128 && in.ID() != arrow.DECIMAL128:
		if _, err := record.Cast(a, record.Double, nil); err == nil || declared {
			return record.Double
		}
	}
	haveWhole, haveScale := digits(have)
	inWhole, inScale := digits(in)
	if declared && (arrow.IsFloating(have.ID()) || arrow.IsFloating(in.ID())) {
		// A schema allows any float, and no decimal holds them all.
		if min(haveWhole+haveScale, inWhole+inScale) <= doubleDigits {
			return record.Double
		}
		return record.String
	}
	if doubles, ok := a.(*array.Float64); ok {
		// One tiny value must not take the column's whole digits away.
		inScale = min(scaleOf(doubles), maxDoubleScale)
	}
	scale := min(max(haveScale, inScale), record.MaxPrecision)
	return record.Decimal(min(max(haveWhole, inWhole)+scale, record.MaxPrecision), scale)
}

// digits returns how many a type needs before and after the point.
func digits(t arrow.DataType) (whole, scale int32) {
	switch t := t.(type) {
	case *arrow.Int32Type:
		return 10, 0
	case *arrow.Int64Type:
		return 19, 0
	case *arrow.Decimal128Type:
		return t.Precision - t.Scale, t.Scale
	}
	return record.MaxPrecision, doubleScale
}

func scaleOf(doubles *array.Float64) int32 {
	scale := 0
	for _, v := range doubles.Float64Values() {
		_, fraction, _ := strings.Cut(strconv.FormatFloat(v, 'f', -1, 64), ".")
		scale = max(scale, len(fraction))
	}
	return int32(scale)
}

// widensInPlace reports whether Iceberg lets a column go from one type to a wider one without rewriting its files.
func widensInPlace(from, to arrow.DataType) bool {
	if d, ok := from.(*arrow.Decimal128Type); ok {
		wider, ok := to.(*arrow.Decimal128Type)
		return ok && wider.Scale == d.Scale && wider.Precision > d.Precision
	}
	return from.ID() == arrow.INT32 && to.ID() == arrow.INT64 || from.ID() == arrow.FLOAT32 && to.ID() == arrow.FLOAT64
}
