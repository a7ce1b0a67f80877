package iceberg

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// partitioner implements lake.Partitioner. iceberg-go's transforms allocate for each value.
type partitioner struct {
	spec    *spec
	sources [][]int // For each field, as from pathTo.
	numbers map[string]uint32
	met     []lake.Partition
}

func newPartitioner(s *spec, schema *arrow.Schema, shard lake.Shard) *partitioner {
	var nulls avro
	for _, f := range s.fields {
		if shard.Several() && f.source == lake.ShardColumn && f.Transform.Equals(ice.IdentityTransform{}) {
			nulls = nulls.number(int64(shard.Index))
		} else {
			nulls = nulls.long(nullValue)
		}
	}
	p := &partitioner{spec: s, numbers: map[string]uint32{string(nulls): 0}, met: []lake.Partition{s.partition(nulls)}}
	for _, f := range s.fields {
		p.sources = append(p.sources, pathTo(schema.Fields(), f.SourceID()))
	}
	return p
}

// pathTo returns the place of a field, after those of the structs around it, or nil.
func pathTo(fields []arrow.Field, id int) []int {
	for i, f := range fields {
		if record.FieldID(f) == id {
			return []int{i}
		}
		if f.Type.ID() == arrow.STRUCT {
			if rest := pathTo(record.Children(f.Type), id); rest != nil {
				return append([]int{i}, rest...)
			}
		}
	}
	return nil
}

func (p *partitioner) Partition(number uint32) lake.Partition { return p.met[number] }

func (p *partitioner) Assign(columns []arrow.Array, out []uint32) ([]uint32, error) {
	transforms := make([]transform, len(p.sources))
	for i, f := range p.spec.fields {
		transforms[i] = transformAt(f.Transform, columns, p.sources[i])
	}
	var values, last avro
	var number uint32
	out = slices.Grow(out, columns[0].Len())
	for row := range columns[0].Len() {
		values = values[:0]
		for _, apply := range transforms {
			values = apply(values, row)
		}
		if !bytes.Equal(values, last) {
			var met bool
			if number, met = p.numbers[string(values)]; !met {
				if err := p.check(values); err != nil {
					return out, err
				}
				number = uint32(len(p.met))
				p.numbers[string(values)], p.met = number, append(p.met, p.spec.partition(values))
			}
			values, last = last, values
		}
		out = append(out, number)
	}
	return out, nil
}

// check refuses a negative decimal that truncation has taken beyond what a manifest can hold.
func (p *partitioner) check(values avro) error {
	for _, f := range p.spec.fields {
		v := values.nextValue()
		if t, ok := f.result.(ice.DecimalType); ok && len(v.bytes) > decimalSize(t.Precision()) {
			return failure.Fatalf("partition_by: %s of column %s gives %s, which is not a %s; truncate to a smaller width", f.Transform, f.source, v.decimal().ToString(int32(t.Scale())), t)
		}
	}
	return nil
}

// transform appends the partition value of a row.
type transform func(to avro, row int) avro

func transformAt(t ice.Transform, columns []arrow.Array, path []int) transform {
	if _, void := t.(ice.VoidTransform); void {
		return func(to avro, _ int) avro { return to.long(nullValue) }
	}
	var apply transform
	a := columns[path[0]]
	if len(path) > 1 {
		apply = transformAt(t, record.ChildArrays(a), path[1:])
	} else {
		apply = transformOf(t, a)
	}
	if a.NullN() == 0 {
		return apply
	}
	return func(to avro, row int) avro {
		if a.IsNull(row) {
			return to.long(nullValue)
		}
		return apply(to, row)
	}
}

func transformOf(t ice.Transform, a arrow.Array) transform {
	switch a := a.(type) {
	case *array.Boolean:
		return func(to avro, row int) avro { return to.boolean(a.Value(row)) }
	case *array.Float32:
		return func(to avro, row int) avro { return to.float(float64(a.Value(row))) }
	case *array.Float64:
		return func(to avro, row int) avro { return to.float(a.Value(row)) }
	case *array.Int32:
		return ofIntegers(t, a.Int32Values(), 0)
	case *array.Int64:
		return ofIntegers(t, a.Int64Values(), 0)
	case *array.Date32:
		return ofIntegers(t, a.Date32Values(), 1)
	case *array.Time64:
		return ofIntegers(t, a.Time64Values(), 0)
	case *array.Timestamp:
		return ofIntegers(t, a.TimestampValues(), 24*microsPerHour)
	case *array.Decimal128:
		return ofDecimals(t, a.Values())
	case *array.String:
		text, offsets := a.ValueBytes(), a.ValueOffsets()
		return ofBytes(t, func(row int) []byte { return text[offsets[row]-offsets[0] : offsets[row+1]-offsets[0]] }, firstRunes)
	case *array.Binary:
		return ofBytes(t, a.Value, func(b []byte, n int) []byte { return b[:min(len(b), n)] })
	}
	uuids := record.FixedBytes(a)
	return ofBytes(t, func(row int) []byte { return uuids[16*row:][:16] }, nil)
}

const microsPerHour = int64(time.Hour / time.Microsecond)

func ofIntegers[T ~int32 | ~int64](t ice.Transform, values []T, perDay int64) transform {
	date := func(row int) (int, time.Month, int) {
		return time.Unix(floorDiv(int64(values[row]), perDay)*86400, 0).UTC().Date()
	}
	switch t := t.(type) {
	case ice.BucketTransform:
		var room [8]byte
		return func(to avro, row int) avro {
			binary.LittleEndian.PutUint64(room[:], uint64(values[row]))
			return to.number(bucket(room[:], t))
		}
	case ice.TruncateTransform:
		return func(to avro, row int) avro {
			// Just above the type's least value this wraps around, as it does in every reader.
			return to.number(int64(T(floorDiv(int64(values[row]), int64(t.Width)) * int64(t.Width))))
		}
	case ice.YearTransform:
		return func(to avro, row int) avro {
			year, _, _ := date(row)
			return to.number(int64(year - 1970))
		}
	case ice.MonthTransform:
		return func(to avro, row int) avro {
			year, month, _ := date(row)
			return to.number(int64(12*(year-1970) + int(month) - 1))
		}
	case ice.DayTransform:
		return func(to avro, row int) avro { return to.number(floorDiv(int64(values[row]), perDay)) }
	case ice.HourTransform:
		return func(to avro, row int) avro {
			// An int holds the hours of 245,000 years only.
			return to.number(min(max(floorDiv(int64(values[row]), microsPerHour), math.MinInt32), math.MaxInt32))
		}
	}
	return func(to avro, row int) avro { return to.number(int64(values[row])) }
}

func floorDiv(v, by int64) int64 {
	if v%by < 0 {
		return v/by - 1
	}
	return v / by
}

func bucket(b []byte, t ice.BucketTransform) int64 {
	return int64(murmur3.Sum32(b)&math.MaxInt32) % int64(t.NumBuckets)
}

func ofDecimals(t ice.Transform, values []decimal128.Num) transform {
	var room [16]byte
	if t, ok := t.(ice.TruncateTransform); ok {
		return func(to avro, row int) avro {
			v, width := values[row], uint64(t.Width)
			rest := bits.Rem64(uint64(v.Abs().HighBits()), v.Abs().LowBits(), width)
			if v.Sign() < 0 && rest > 0 {
				rest = width - rest
			}
			return to.blob(decimalBytes(&room, v.Sub(decimal128.FromU64(rest))))
		}
	}
	return ofBytes(t, func(row int) []byte { return decimalBytes(&room, values[row]) }, nil)
}

func ofBytes(t ice.Transform, at func(row int) []byte, first func([]byte, int) []byte) transform {
	switch t := t.(type) {
	case ice.BucketTransform:
		return func(to avro, row int) avro { return to.number(bucket(at(row), t)) }
	case ice.TruncateTransform:
		return func(to avro, row int) avro { return to.blob(first(at(row), t.Width)) }
	}
	return func(to avro, row int) avro { return to.blob(at(row)) }
}

func firstRunes(text []byte, n int) []byte {
	for i, b := range text {
		if utf8.RuneStart(b) {
			if n--; n < 0 {
				return text[:i]
			}
		}
	}
	return text
}
