package duck

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	b "github.com/duckdb/duckdb-go-bindings"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	// maxResultBytes bounds an expression's values for one batch, well within Arrow's 32-bit offsets.
	maxResultBytes = 256 << 20
	microsPerDay   = 24 * 60 * 60 * 1_000_000
)

var errNotStorable = errors.New("the result is an infinite date or timestamp, or the time 24:00:00, which a table cannot hold")

var storedTypes = map[Kind]arrow.DataType{
	String: record.String, JSON: record.String, Interval: record.String, Bool: record.Bool, Int: record.Int, Long: record.Long,
	HugeInt: record.Decimal(record.MaxPrecision, 0), Float: record.Float, Double: record.Double, Date: record.Date,
	Time: record.Time, Timestamp: record.Timestamp, TimestampTZ: record.TimestampTZ, UUID: record.UUID, Bytes: record.Binary,
}

// storedType returns the type in which a table holds a result column.
func storedType(c Column) arrow.DataType {
	children := make([]arrow.Field, len(c.Children))
	for i, child := range c.Children {
		children[i] = record.Field(child.Name, storedType(child))
	}
	switch {
	case c.Kind == List:
		return record.ListOf(children[0].Type)
	case c.Kind == Map:
		return record.MapOf(children[0].Type, children[1].Type)
	case c.Kind == Struct:
		return record.StructOf(children...)
	case c.Kind == Decimal:
		var precision, scale int32
		_, _ = fmt.Sscanf(c.SQLType, "DECIMAL(%d,%d)", &precision, &scale) // describe wrote it.
		return record.Decimal(precision, scale)
	case c.SQLType == "UBIGINT":
		return record.Decimal(20, 0)
	}
	return storedTypes[c.Kind]
}

// appender copies a flat vector of logicalType(out.Type()) to out, without further calls into C.
type appender struct {
	out      *record.Column
	id       arrow.Type
	width    int
	data     unsafe.Pointer
	validity unsafe.Pointer // Nil if there are no nulls.
	children []appender
}

func appendChunk(out *record.Column, chunk b.DataChunk, budgetBytes *int) error {
	a := newAppender(out, b.DataChunkGetVector(chunk, 0))
	for row := range int(b.DataChunkGetSize(chunk)) {
		if err := a.append(row, budgetBytes); err != nil {
			return err
		}
	}
	return nil
}

func newAppender(out *record.Column, v b.Vector) appender {
	a := appender{out: out, id: out.Type().ID(), width: valueBytes(out.Type()), validity: b.VectorGetValidity(v)}
	if a.id != arrow.STRUCT {
		a.data = b.VectorGetData(v)
	}
	if a.id == arrow.LIST || a.id == arrow.MAP {
		v = b.ListVectorGetChild(v)
	}
	for i, column := range out.Children {
		child := v
		if a.id != arrow.LIST {
			child = b.StructVectorGetChild(v, b.IdxT(i))
		}
		a.children = append(a.children, newAppender(column, child))
	}
	return a
}

func (a *appender) append(row int, budgetBytes *int) error {
	if *budgetBytes -= a.width; *budgetBytes < 0 {
		return ErrTooLarge
	}
	if a.validity != nil && *at[uint64](a.validity, row/64)>>(row%64)&1 == 0 {
		a.out.AppendNull()
		return nil
	}
	switch a.id {
	case arrow.STRUCT:
		defer a.out.EndStruct()
		return a.appendChildren(row, row+1, budgetBytes)
	case arrow.LIST, arrow.MAP:
		defer a.out.EndList()
		entry := at[listEntry](a.data, row)
		return a.appendChildren(int(entry.offset), int(entry.offset+entry.length), budgetBytes)
	case arrow.STRING, arrow.BINARY:
		value := bytesAt(a.data, row)
		if *budgetBytes -= len(value); *budgetBytes < 0 {
			return ErrTooLarge
		}
		a.out.AppendBytes(value)
	default:
		if !a.appendFixed(row) {
			return errNotStorable
		}
	}
	return nil
}

func (a *appender) appendChildren(first, end int, budgetBytes *int) error {
	for i := range a.children {
		for row := first; row < end; row++ {
			if err := a.children[i].append(row, budgetBytes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *appender) appendFixed(row int) (storable bool) {
	switch {
	case a.id == arrow.BOOL:
		a.out.AppendBool(*at[bool](a.data, row))
	case a.id == arrow.DECIMAL128:
		a.out.AppendDecimal(a.decimal(row))
	case a.id == arrow.EXTENSION:
		var id [16]byte
		h := at[hugeInt](a.data, row)
		binary.BigEndian.PutUint64(id[:], uint64(h.upper)^1<<63)
		binary.BigEndian.PutUint64(id[8:], h.lower)
		a.out.AppendUUID(id)
	case a.width == 4:
		v := *at[int32](a.data, row)
		a.out.AppendInt32(v)
		return a.id != arrow.DATE32 || v != math.MaxInt32 && v != -math.MaxInt32
	default:
		v := *at[int64](a.data, row)
		a.out.AppendInt64(v)
		return (a.id != arrow.TIMESTAMP || v != math.MaxInt64 && v != -math.MaxInt64) && (a.id != arrow.TIME64 || v < microsPerDay)
	}
	return true
}

func (a *appender) decimal(row int) decimal128.Num {
	switch a.width {
	case 2:
		return decimal128.FromI64(int64(*at[int16](a.data, row)))
	case 4:
		return decimal128.FromI64(int64(*at[int32](a.data, row)))
	case 8:
		return decimal128.FromI64(*at[int64](a.data, row))
	}
	h := at[hugeInt](a.data, row)
	return decimal128.New(h.upper, h.lower)
}
