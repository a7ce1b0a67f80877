package rows

import (
	"fmt"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

const secondsPerDay = 86_400

// TypeFor returns the column type that holds every value of an Arrow type, as a Parquet file may have it.
func TypeFor(t arrow.DataType) (arrow.DataType, error) {
	switch t := t.(type) {
	case arrow.ExtensionType:
		if arrow.TypeEqual(t, record.UUID) {
			return record.UUID, nil
		}
		return TypeFor(t.StorageType())
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return record.Timestamp, nil
		}
		return record.TimestampTZ, nil
	case arrow.DecimalType:
		if t.GetPrecision() > record.MaxPrecision {
			return record.String, nil
		}
		return record.Decimal(t.GetPrecision(), t.GetScale()), nil
	case arrow.NestedType:
		return nestedTypeFor(t)
	}
	if scalar, ok := scalarTypes[t.ID()]; ok {
		return scalar, nil
	}
	return nil, fmt.Errorf("no column holds the type %s", t)
}

var scalarTypes = map[arrow.Type]arrow.DataType{
	arrow.NULL: record.Unknown, arrow.BOOL: record.Bool,
	arrow.INT8: record.Int, arrow.INT16: record.Int, arrow.INT32: record.Int, arrow.UINT8: record.Int, arrow.UINT16: record.Int,
	arrow.INT64: record.Long, arrow.UINT32: record.Long, arrow.UINT64: record.Decimal(20, 0),
	arrow.FLOAT16: record.Float, arrow.FLOAT32: record.Float, arrow.FLOAT64: record.Double,
	arrow.DATE32: record.Date, arrow.TIME32: record.Time, arrow.TIME64: record.Time,
	arrow.STRING: record.String, arrow.BINARY: record.Binary, arrow.FIXED_SIZE_BINARY: record.Binary,
}

func nestedTypeFor(t arrow.NestedType) (_ arrow.DataType, err error) {
	children := record.Children(t)
	for i, f := range children {
		if children[i].Type, err = TypeFor(f.Type); err != nil {
			return nil, schema.In(f.Name, err)
		}
	}
	switch t.(type) {
	case *arrow.StructType:
		return record.StructOf(children...), nil
	case *arrow.MapType:
		return record.MapOf(children[0].Type, children[1].Type), nil
	case arrow.ListLikeType:
		return record.ListOf(children[0].Type), nil
	}
	return nil, fmt.Errorf("no column holds the type %s", t)
}

// Arrow takes a row of an array, for a column of the type that TypeFor gives.
func (b *Builder) Arrow(a arrow.Array, row int) { b.end(appendArrow(b.next(), a, row)) }

func appendArrow(out []byte, a arrow.Array, i int) []byte {
	if a.IsNull(i) {
		return append(out, "null"...)
	}
	switch a := a.(type) {
	case *array.String:
		return schema.AppendQuoted(out, a.Value(i))
	case *array.Int64:
		return strconv.AppendInt(out, a.Value(i), 10)
	case *array.Int32:
		return strconv.AppendInt(out, int64(a.Value(i)), 10)
	case *array.Float64:
		return schema.AppendFloat(out, a.Value(i), 64)
	case *array.Float32:
		return schema.AppendFloat(out, float64(a.Value(i)), 32)
	case *array.Float16:
		return schema.AppendFloat(out, float64(a.Value(i).Float32()), 32)
	case *array.Boolean:
		return strconv.AppendBool(out, a.Value(i))
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		if t.TimeZone == "" {
			return appendTime(out, a.Value(i).ToTime(t.Unit), localLayout)
		}
		return appendTime(out, a.Value(i).ToTime(t.Unit), time.RFC3339Nano)
	case *array.Date32:
		return appendTime(out, time.Unix(int64(a.Value(i))*secondsPerDay, 0).UTC(), time.DateOnly)
	case *array.Time32:
		return appendClock(out, time.Duration(a.Value(i))*a.DataType().(*arrow.Time32Type).Unit.Multiplier())
	case *array.Time64:
		return appendClock(out, time.Duration(a.Value(i))*a.DataType().(*arrow.Time64Type).Unit.Multiplier())
	case *array.Decimal128:
		return appendDecimal(out, a, i)
	case *array.Decimal256:
		t := a.DataType().(arrow.DecimalType)
		return appendScaled(out, a.Value(i).BigInt().Append(nil, 10), t)
	case *array.Null:
		return append(out, "null"...)
	case array.ExtensionArray:
		if arrow.TypeEqual(a.DataType(), record.UUID) {
			return appendUUID(out, a.Storage().(*array.FixedSizeBinary).Value(i))
		}
		return appendArrow(out, a.Storage(), i)
	case *array.Struct, array.ListLike:
		return appendNested(out, a, i)
	case interface{ Value(int) []byte }:
		return schema.AppendBase64(out, a.Value(i))
	}
	return append(out, a.ValueStr(i)...) // The other sizes of integers.
}

func appendDecimal(out []byte, a *array.Decimal128, i int) []byte {
	v, t := a.Value(i), a.DataType().(arrow.DecimalType)
	if low := int64(v.LowBits()); v.HighBits() == low>>63 {
		var buffer [20]byte
		return appendScaled(out, strconv.AppendInt(buffer[:0], low, 10), t)
	}
	return appendScaled(out, v.BigInt().Append(nil, 10), t)
}

// appendScaled puts the point into an unscaled value's digits, and quotes what is too long for a decimal column.
func appendScaled(out, digits []byte, t arrow.DecimalType) []byte {
	scale, quote := int(t.GetScale()), ""
	if t.GetPrecision() > record.MaxPrecision {
		quote = `"`
	}
	if out = append(out, quote...); digits[0] == '-' {
		out, digits = append(out, '-'), digits[1:]
	}
	whole := max(len(digits)-scale, 0)
	if out = append(out, digits[:whole]...); whole == 0 {
		out = append(out, '0')
	}
	if scale > 0 {
		out = append(out, '.')
		for range scale - len(digits) {
			out = append(out, '0')
		}
	}
	return append(append(out, digits[whole:]...), quote...)
}

func appendNested(out []byte, a arrow.Array, i int) []byte {
	if a, ok := a.(*array.Struct); ok {
		t := a.DataType().(*arrow.StructType)
		out = append(out, '{')
		for f := range a.NumField() {
			out = append(appendArrow(append(schema.AppendQuoted(out, t.Field(f).Name), ':'), a.Field(f), i), ',')
		}
		return schema.EndJSON(out, '}')
	}
	list := a.(array.ListLike)
	start, end := list.ValueOffsets(i)
	entries, isMap := a.(*array.Map)
	isObject := isMap && entries.Keys().DataType().ID() == arrow.STRING
	brackets := "[]"
	if isObject {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for at := int(start); at < int(end); at++ {
		switch {
		case isObject:
			out = appendArrow(append(appendArrow(out, entries.Keys(), at), ':'), entries.Items(), at)
		case isMap:
			out = append(appendArrow(append(out, '['), entries.Keys(), at), ',')
			out = append(appendArrow(out, entries.Items(), at), ']')
		default:
			out = appendArrow(out, list.ListValues(), at)
		}
		out = append(out, ',')
	}
	return schema.EndJSON(out, brackets[1])
}
