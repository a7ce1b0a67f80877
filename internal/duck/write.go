package duck

import (
	"encoding/binary"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	b "github.com/duckdb/duckdb-go-bindings"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/record"
)

// The layouts of DuckDB's values, as duckdb.h gives them.
type (
	hugeInt struct {
		lower uint64
		upper int64
	}
	listEntry struct{ offset, length uint64 }
	// text is a length and then either up to inlineBytes, padded with zeros,
	// or the first four bytes and the address of them all.
	text struct {
		length uint32
		prefix uint32
		rest   uint64
	}
)

const inlineBytes = 12

// textOwner says who keeps the long strings and blobs that a vector points to.
type textOwner bool

const (
	pinnedText textOwner = false // The array, which is pinned until the query ends.
	copyText   textOwner = true  // The vector, which gets a copy.
)

// span is the rows [first, end) of an array.
type span struct {
	array      arrow.Array
	first, end int
}

func countRows(spans []span) int {
	n := 0
	for _, s := range spans {
		n += s.end - s.first
	}
	return n
}

// writeVector writes spans, none of them empty, end to end into a fresh vector of logicalType(t).
func writeVector(v b.Vector, t arrow.DataType, spans []span, owner textOwner) {
	n := countRows(spans)
	if n == 0 {
		return
	}
	if alwaysNull(t) {
		clear(values[text](v, n))
		clear(writableValidity(v, n))
		return
	}
	for _, s := range spans {
		// A wrong width would read or write out of bounds, in C's memory.
		if got := s.array.DataType(); got.ID() != t.ID() && !fits(got, t) {
			panic("a batch holds " + record.TypeName(got) + " in a column of " + record.TypeName(t))
		}
	}
	writeValidity(v, n, spans)
	switch t.ID() {
	case arrow.STRUCT:
		writeFields(v, t, spans, owner)
	case arrow.LIST, arrow.MAP:
		writeLists(v, t, spans, owner)
	case arrow.STRING, arrow.BINARY:
		row := 0
		writeEach(v, spans, func(out []text, s span) {
			offsets, data := textsOf(s)
			if size := offsets[len(out)] - offsets[0]; owner == copyText && size > inlineBytes {
				// One call copies them all, as the value of the first row.
				b.UnsafeVectorAssignStringElementLen(v, b.IdxT(row), data[:size])
				data = bytesAt(b.VectorGetData(v), row)
			}
			writeTexts(out, offsets, data)
			row += len(out)
		})
	case arrow.BOOL:
		writeEach(v, spans, writeBools)
	case arrow.EXTENSION:
		writeEach(v, spans, writeUUIDs)
	case arrow.DECIMAL128:
		writeDecimals(v, t, spans)
	case arrow.INT8, arrow.UINT8:
		writeEach(v, spans, writeSame[int8])
	case arrow.INT16, arrow.UINT16:
		writeEach(v, spans, writeSame[int16])
	case arrow.INT32, arrow.UINT32, arrow.FLOAT32, arrow.DATE32:
		writeEach(v, spans, writeSame[int32])
	default:
		writeEach(v, spans, writeSame[int64])
	}
}

func writableValidity(v b.Vector, n int) []byte {
	b.VectorEnsureValidityWritable(v)
	return unsafe.Slice((*byte)(b.VectorGetValidity(v)), (n+7)/8)
}

func writeValidity(v b.Vector, n int, spans []span) {
	var valid []byte
	at := 0
	for _, s := range spans {
		if s.array.NullN() > 0 {
			if valid == nil {
				valid = writableValidity(v, n)
			}
			bitutil.CopyBitmap(s.array.NullBitmapBytes(), s.array.Data().Offset()+s.first, s.end-s.first, valid, at)
		}
		at += s.end - s.first
	}
}

func writeEach[T any](v b.Vector, spans []span, write func(out []T, s span)) {
	out := values[T](v, countRows(spans))
	for _, s := range spans {
		write(out[:s.end-s.first], s)
		out = out[s.end-s.first:]
	}
}

func fixedValues[T any](s span) []T {
	data := record.FixedBytes(s.array)
	var value T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(value)))[s.first:s.end]
}

func writeSame[T any](out []T, s span) { copy(out, fixedValues[T](s)) }

func writeBools(out []bool, s span) {
	a := s.array.(*array.Boolean)
	for i := range out {
		out[i] = a.Value(s.first + i)
	}
}

// writeUUIDs also takes them as text, which is how DuckDB exports them.
func writeUUIDs(out []hugeInt, s span) {
	if texts, ok := s.array.(*array.String); ok {
		for i := range out {
			if texts.IsValid(s.first + i) {
				out[i] = uuidValue(uuid.MustParse(texts.Value(s.first + i)))
			}
		}
		return
	}
	for i, id := range fixedValues[[16]byte](s) {
		out[i] = uuidValue(id)
	}
}

// uuidValue flips the top bit, as DuckDB does to make UUIDs sort as signed numbers.
func uuidValue(id [16]byte) hugeInt {
	return hugeInt{binary.BigEndian.Uint64(id[8:]), int64(binary.BigEndian.Uint64(id[:]) ^ 1<<63)}
}

func writeDecimals(v b.Vector, t arrow.DataType, spans []span) {
	switch valueBytes(t) {
	case 2:
		writeEach(v, spans, writeNarrowed[int16])
	case 4:
		writeEach(v, spans, writeNarrowed[int32])
	case 8:
		writeEach(v, spans, writeNarrowed[int64])
	default:
		writeEach(v, spans, writeSame[hugeInt])
	}
}

func writeNarrowed[T int16 | int32 | int64](out []T, s span) {
	for i, unscaled := range fixedValues[hugeInt](s) {
		out[i] = T(unscaled.lower)
	}
}

// inlineMasks[n] keeps the first n of inlineBytes.
var inlineMasks = func() (masks [inlineBytes + 1]text) {
	for n := range masks {
		masks[n] = text{prefix: 1<<(8*min(n, 4)) - 1, rest: 1<<(8*max(n-4, 0)) - 1}
	}
	return masks
}()

// textsOf returns the offsets of a span's values, and the array's bytes from the first of them on.
func textsOf(s span) (offsets []int32, data []byte) {
	offsets = record.Offsets(s.array)[s.first : s.end+1]
	if buffer := s.array.Data().Buffers()[2]; buffer != nil {
		data = buffer.Bytes()
	}
	return offsets, data[offsets[0]:]
}

// writeTexts points long values into data.
func writeTexts(out []text, offsets []int32, data []byte) {
	base := offsets[0]
	var padded [inlineBytes]byte
	for i := range out {
		n, value := uint32(offsets[i+1]-offsets[i]), data[offsets[i]-base:]
		if n > inlineBytes {
			out[i] = text{n, binary.LittleEndian.Uint32(value), uint64(uintptr(unsafe.Pointer(&value[0])))}
			continue
		}
		if len(value) < inlineBytes {
			copy(padded[:], value)
			value = padded[:]
		}
		mask := &inlineMasks[n]
		out[i] = text{n, binary.LittleEndian.Uint32(value) & mask.prefix, binary.LittleEndian.Uint64(value[4:]) & mask.rest}
	}
}

func childSpans(spans []span, child int) []span {
	children := make([]span, len(spans))
	for i, s := range spans {
		children[i] = span{record.ChildArrays(s.array)[child], s.first, s.end}
	}
	return children
}

// writeFields fills a struct vector: a struct's fields, or a map's keys and values.
func writeFields(v b.Vector, t arrow.DataType, spans []span, owner textOwner) {
	for i, f := range record.Children(t) {
		writeVector(b.StructVectorGetChild(v, b.IdxT(i)), f.Type, childSpans(spans, i), owner)
	}
}

func writeLists(v b.Vector, t arrow.DataType, spans []span, owner textOwner) {
	var elements []span // Of the lists' arrays, but counting their children's rows.
	total := 0
	writeEach(v, spans, func(out []listEntry, s span) {
		offsets := record.Offsets(s.array)[s.first : s.end+1]
		for i := range out {
			out[i] = listEntry{uint64(total + int(offsets[i]-offsets[0])), uint64(offsets[i+1] - offsets[i])}
		}
		if first, end := int(offsets[0]), int(offsets[len(out)]); first < end {
			elements = append(elements, span{s.array, first, end})
			total += end - first
		}
	})
	if b.ListVectorReserve(v, b.IdxT(total)) == b.StateError || b.ListVectorSetSize(v, b.IdxT(total)) == b.StateError {
		panic("no memory for a list's elements")
	}
	if list, ok := t.(*arrow.ListType); ok {
		writeVector(b.ListVectorGetChild(v), list.Elem(), childSpans(elements, 0), owner)
	} else {
		writeFields(b.ListVectorGetChild(v), t, elements, owner)
	}
}
