package duck

import (
	"fmt"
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
func (v *Vector) Int(row int) int64 { return v.read(v.data, row).(int64) }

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
func (v *Vector) Micros(row int) int64 { return *at[int64](v.data, row) }

// AppendText is for every scalar but Bytes, and writes it as Kind shows.
func (v *Vector) AppendText(dst []byte, row int) []byte { return fmt.Append(dst, v.read(v.data, row)) }

// Span is for List and Map. It returns the rows of Parts from first up to end.
func (v *Vector) Span(row int) (first, end int) {
	entry := at[listEntry](v.data, row)
	return int(entry.offset), int(entry.offset + entry.length)
}

// NextChunk returns the next rows, or nil at the end.
func (r *Rows) NextChunk() (*Chunk, error) {
	b.DestroyDataChunk(&r.chunk)
	if r.chunk = b.FetchChunk(r.result); r.chunk.Ptr == nil {
		if message := b.ResultError(&r.result); message != "" {
			return nil, newError(message)
		}
		return nil, nil
	}
	chunk := &Chunk{Rows: int(b.DataChunkGetSize(r.chunk)), Vectors: make([]Vector, len(r.Columns))}
	for i := range r.Columns {
		chunk.Vectors[i] = newVector(&r.Columns[i], b.DataChunkGetVector(r.chunk, b.IdxT(i)))
	}
	return chunk, nil
}
