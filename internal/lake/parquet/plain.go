package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/tarnstream/tarn/internal/record"
)

// plain collects a page's values in Parquet's plain encoding, which is also that of their bounds.
type plain interface {
	// add takes at least one row, and none that is null.
	add(a arrow.Array, rows []int32)
	sizeBytes() int
	// take empties it. The values are good until the next add, and the bounds are nil if there are none.
	take() (values, lower, upper []byte)
	compare(a, b []byte) int
}

func newPlain(t arrow.DataType, column *schema.Column) plain {
	switch column.PhysicalType() {
	case pq.Types.Boolean:
		return &booleans{}
	case pq.Types.Int32:
		return &numbers[int32]{}
	case pq.Types.Int64:
		return &numbers[int64]{}
	case pq.Types.Float:
		return &numbers[float32]{}
	case pq.Types.Double:
		return &numbers[float64]{}
	case pq.Types.ByteArray:
		return &texts{}
	default:
		return &fixed{width: column.TypeLength(), decimal: t.ID() == arrow.DECIMAL128}
	}
}

type number interface {
	int32 | int64 | float32 | float64
}

// strided returns an array's values as T, and the distance between rows: a small decimal is the low end of its 16 bytes.
func strided[T number](a arrow.Array) ([]T, int) {
	return arrow.GetData[T](record.FixedBytes(a)), record.Width(a.DataType()) / int(unsafe.Sizeof(T(0)))
}

type numbers[T number] struct{ values []T }

func (p *numbers[T]) add(a arrow.Array, rows []int32) {
	from, stride := strided[T](a)
	p.values = extend(p.values, len(rows))
	out := p.values[len(p.values)-len(rows):][:len(rows)]
	for i, row := range rows {
		out[i] = from[int(row)*stride]
	}
}

func (p *numbers[T]) sizeBytes() int { return len(arrow.GetBytes(p.values)) }

func (p *numbers[T]) take() (values, lower, upper []byte) {
	all := p.values
	p.values = all[:0]
	if len(all) == 0 {
		return nil, nil, nil
	}
	low, high := all[0], all[0]
	for _, v := range all {
		low, high = min(low, v), max(high, v)
	}
	// One NaN makes both NaN. Given the bounds of the other values, readers such as pyarrow would skip its row.
	if math.IsNaN(float64(low)) {
		return arrow.GetBytes(all), nil, nil
	}
	// The two zeros compare as equal here, but not in every reader.
	if low == 0 {
		low = T(math.Copysign(0, -1))
	}
	if high == 0 {
		high = 0
	}
	return arrow.GetBytes(all), arrow.GetBytes([]T{low}), arrow.GetBytes([]T{high})
}

func (*numbers[T]) compare(a, b []byte) int {
	return cmp.Compare(arrow.GetData[T](a)[0], arrow.GetData[T](b)[0])
}

type booleans struct {
	bits         []byte
	count, trues int
}

func (p *booleans) add(a arrow.Array, rows []int32) {
	from := a.(*array.Boolean)
	for _, row := range rows {
		if p.count%8 == 0 {
			p.bits = append(p.bits, 0)
		}
		var bit byte
		if from.Value(int(row)) {
			bit = 1
		}
		p.bits[p.count/8] |= bit << (p.count % 8)
		p.count, p.trues = p.count+1, p.trues+int(bit)
	}
}

func (p *booleans) sizeBytes() int { return len(p.bits) }

func (p *booleans) take() (values, lower, upper []byte) {
	if values = p.bits; p.count > 0 {
		lower, upper = []byte{byte(p.trues / p.count)}, []byte{byte(min(p.trues, 1))}
	}
	*p = booleans{bits: values[:0]}
	return values, lower, upper
}

func (*booleans) compare(a, b []byte) int { return bytes.Compare(a, b) }

// fixed holds UUIDs, and decimals as big-endian numbers.
type fixed struct {
	values  []byte
	width   int
	decimal bool
}

func (p *fixed) add(a arrow.Array, rows []int32) {
	from, at := record.FixedBytes(a), len(p.values)
	p.values = slices.Grow(p.values, len(rows)*p.width+16)[:at+len(rows)*p.width]
	for _, row := range rows {
		v := [16]byte(from[16*int(row):])
		if p.decimal {
			slices.Reverse(v[:p.width])
		}
		*(*[16]byte)(p.values[at : at+16]) = v
		at += p.width
	}
}

func (p *fixed) sizeBytes() int { return len(p.values) }

func (p *fixed) take() (values, lower, upper []byte) {
	values, p.values = p.values, p.values[:0]
	if !p.decimal {
		return values, nil, nil
	}
	for v := range slices.Chunk(values, p.width) {
		if lower == nil || p.compare(v, lower) < 0 {
			lower = v
		}
		if upper == nil || p.compare(v, upper) > 0 {
			upper = v
		}
	}
	return values, slices.Clone(lower), slices.Clone(upper)
}

func (*fixed) compare(a, b []byte) int {
	return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
}

type texts struct {
	values       []byte
	lower, upper span // Of values.
}

type span struct{ first, end int }

func (p *texts) add(a arrow.Array, rows []int32) {
	offsets, from := record.Texts(a)
	size := 0
	for _, row := range rows {
		size += 4 + int(offsets[row+1]-offsets[row])
	}
	at := len(p.values)
	p.values = extend(p.values, size)
	out := p.values
	lower, upper := out[p.lower.first:p.lower.end], out[p.upper.first:p.upper.end]
	low, high := prefix(lower), prefix(upper)
	for _, row := range rows {
		v := from[offsets[row]:offsets[row+1]]
		binary.LittleEndian.PutUint32(out[at:], uint32(len(v)))
		first := at == 0
		at += 4 + copy(out[at+4:], v)
		// Most values are between the bounds by their first eight bytes.
		head := prefix(v)
		if first || head <= low && bytes.Compare(v, lower) < 0 {
			p.lower, lower, low = span{at - len(v), at}, v, head
		}
		if first || head >= high && bytes.Compare(v, upper) > 0 {
			p.upper, upper, high = span{at - len(v), at}, v, head
		}
	}
}

// prefix returns the first eight bytes as a number that sorts as they do.
func prefix(v []byte) uint64 {
	if len(v) >= 8 {
		return binary.BigEndian.Uint64(v)
	}
	var padded [8]byte
	copy(padded[:], v)
	return binary.BigEndian.Uint64(padded[:])
}

func (p *texts) sizeBytes() int { return len(p.values) }

func (p *texts) take() (values, lower, upper []byte) {
	if values = p.values; len(values) > 0 {
		lower, upper = slices.Clone(values[p.lower.first:p.lower.end]), slices.Clone(values[p.upper.first:p.upper.end])
	}
	*p = texts{values: values[:0]}
	return values, lower, upper
}

func (*texts) compare(a, b []byte) int { return bytes.Compare(a, b) }
