package duck

import (
	"math"
	"unsafe"

	b "github.com/duckdb/duckdb-go-bindings"
)

// Chunk is some rows of a result, in DuckDB's memory. It is valid until the next one is fetched.
type Chunk struct {
	Rows    int
	Vectors []Vector
}

// Vector is one column of a chunk, or a part of a nested one. Its accessors are for values that are not null.
type Vector struct {
	*Column
	// Parts are a struct's fields, at the struct's rows. Or they are a list's
	// elements, or a map's keys and values, at the rows that Span gives.
	Parts []Vector

	data     unsafe.Pointer
	validity unsafe.Pointer // Nil if there are no nulls.
}

func newVector(c *Column, v b.Vector) Vector {
	r := Vector{Column: c, validity: b.VectorGetValidity(v)}
	if c.Kind != Struct {
		r.data = b.VectorGetData(v)
	}
	if c.Kind == List || c.Kind == Map {
		v = b.ListVectorGetChild(v)
	}
	for i := range c.Children {
		child := v
		if c.Kind != List {
			child = b.StructVectorGetChild(v, b.IdxT(i))
		}
		r.Parts = append(r.Parts, newVector(&c.Children[i], child))
	}
	return r
}

// IsNull is for any kind.
func (v *Vector) IsNull(row int) bool {
	return v.validity != nil && *at[uint64](v.validity, row/64)>>(row%64)&1 == 0
}

// Bool is for Bool.
func (v *Vector) Bool(row int) bool { return *at[bool](v.data, row) }

// Int is for Int and Long.
func (v *Vector) Int(row int) int64 {
	switch v.storage {
	case b.TypeInteger:
		return int64(*at[int32](v.data, row))
	case b.TypeSmallInt:
		return int64(*at[int16](v.data, row))
	case b.TypeTinyInt:
		return int64(*at[int8](v.data, row))
	case b.TypeUInteger:
		return int64(*at[uint32](v.data, row))
	case b.TypeUSmallInt:
		return int64(*at[uint16](v.data, row))
	case b.TypeUTinyInt:
		return int64(*at[uint8](v.data, row))
	}
	return *at[int64](v.data, row)
}

// huge is for HugeInt, and for a Decimal's digits.
func (v *Vector) huge(row int) hugeInt {
	switch v.storage {
	case b.TypeHugeInt:
		return *at[hugeInt](v.data, row)
	case b.TypeUBigInt:
		return hugeInt{lower: *at[uint64](v.data, row)}
	}
	n := v.Int(row)
	return hugeInt{uint64(n), n >> 63}
}

// Float is for Float and Double.
func (v *Vector) Float(row int) float64 {
	if v.Kind == Float {
		return float64(*at[float32](v.data, row))
	}
	return *at[float64](v.data, row)
}

// Bytes is for String, JSON and Bytes. It makes no copy.
func (v *Vector) Bytes(row int) []byte { return bytesAt(v.data, row) }

// Days is for Date, and counts from 1970. The infinities are ±math.MaxInt32.
func (v *Vector) Days(row int) int32 { return *at[int32](v.data, row) }

// Micros is for Time, from midnight, and for Timestamp and TimestampTZ, from 1970. The infinities are ±math.MaxInt64.
func (v *Vector) Micros(row int) int64 {
	switch ticks := *at[int64](v.data, row); {
	case ticks == math.MaxInt64 || ticks == -math.MaxInt64:
		return ticks
	case v.perSecond > 1e6:
		micros, _ := floorDiv(ticks, v.perSecond/1e6)
		return micros
	default:
		return ticks * (1e6 / v.perSecond)
	}
}

// Interval is for Interval.
func (v *Vector) Interval(row int) (months, days int32, micros int64) {
	i := at[struct {
		months, days int32
		micros       int64
	}](v.data, row)
	return i.months, i.days, i.micros
}

// Span is for List and Map. It returns the rows of Parts from first up to end.
func (v *Vector) Span(row int) (first, end int) {
	entry := at[listEntry](v.data, row)
	return int(entry.offset), int(entry.offset + entry.length)
}

// Value is for any kind. It returns nil, or a copy in the Go type that Kind names.
func (v *Vector) Value(row int) any {
	if v.IsNull(row) {
		return nil
	}
	switch v.Kind {
	case Bool:
		return v.Bool(row)
	case Int, Long:
		return v.Int(row)
	case Float:
		return float32(v.Float(row))
	case Double:
		return v.Float(row)
	case Bytes:
		return append([]byte{}, v.Bytes(row)...)
	case Struct:
		return valuesAt(v.Parts, row)
	case List, Map:
		first, end := v.Span(row)
		items := make([]any, end-first)
		for i := range items {
			if v.Kind == Map {
				items[i] = valuesAt(v.Parts, first+i)
			} else {
				items[i] = v.Parts[0].Value(first + i)
			}
		}
		return items
	}
	return string(v.AppendText(nil, row))
}

// Values returns a copy of each row.
func (c *Chunk) Values() [][]any {
	rows := make([][]any, c.Rows)
	for i := range rows {
		rows[i] = valuesAt(c.Vectors, i)
	}
	return rows
}

func valuesAt(vectors []Vector, row int) []any {
	cells := make([]any, len(vectors))
	for i := range vectors {
		cells[i] = vectors[i].Value(row)
	}
	return cells
}

func at[T any](data unsafe.Pointer, row int) *T {
	var value T
	return (*T)(unsafe.Add(data, uintptr(row)*unsafe.Sizeof(value)))
}

// bytesAt returns a string or blob without copying it.
func bytesAt(data unsafe.Pointer, row int) []byte {
	t := at[text](data, row)
	if t.length <= inlineBytes {
		return unsafe.Slice((*byte)(unsafe.Pointer(&t.prefix)), t.length)
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&t.rest)), t.length)
}
