package bounds

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/tarnstream/tarn/internal/record"
)

// boundLength is how many characters or bytes of a value a bound keeps.
const boundLength = 16

// Column is what is known of a column in one file. A count is negative if it is unknown, and a bound nil.
// Bounds are in Iceberg's encoding of single values.
type Column struct {
	SizeBytes, Values, Nulls, NaNs int64
	Lower, Upper                   []byte
}

// Measure describes the top-level scalar columns of a file, by field id. iceberg-go's own reading of a footer
// pairs columns by dotted name, and leaves out a row group whose bounds were too long for Parquet,
// which makes readers skip a file that holds the row.
func Measure(schema *arrow.Schema, footer *metadata.FileMetaData, nans NaNs) (map[int]Column, error) {
	columns := map[int]Column{}
	types := map[int]arrow.DataType{}
	for _, f := range schema.Fields() {
		types[record.FieldID(f)] = f.Type
	}
	for c := range footer.Schema.NumColumns() {
		id := int(footer.Schema.Column(c).SchemaNode().FieldID())
		if t := types[id]; t != nil {
			s := Column{Nulls: -1, NaNs: nans[id]}
			if err := s.measure(t, footer, c); err != nil {
				return nil, err
			}
			columns[id] = s
		}
	}
	return columns, nil
}

func (s *Column) measure(t arrow.DataType, footer *metadata.FileMetaData, column int) error {
	var merged metadata.TypedStatistics
	var nulls int64
	counted, bounded := true, true
	for g := range footer.NumRowGroups() {
		chunk, err := footer.RowGroup(g).ColumnChunk(column)
		if err != nil {
			return err
		}
		s.SizeBytes += chunk.TotalCompressedSize()
		s.Values += chunk.NumValues()
		group, err := chunk.Statistics()
		if err != nil {
			return err
		}
		switch {
		case group == nil || !group.HasNullCount():
			counted, bounded = false, false
			continue
		// Parquet may leave out a long maximum alone, and the library then reads it as empty.
		case !group.HasMinMax() || len(group.EncodeMax()) == 0:
			bounded = bounded && group.NullCount() == chunk.NumValues()
			nulls += group.NullCount()
			continue
		}
		nulls += group.NullCount()
		if merged == nil {
			merged = group
		} else {
			merged.Merge(group)
		}
	}
	if counted {
		s.Nulls = nulls
	}
	// Bounds leave NaN out, so a column with nothing else has none.
	if bounded && merged != nil && nulls+s.NaNs < s.Values {
		s.Lower = bound(t, merged.Type(), merged.EncodeMin(), false)
		s.Upper = bound(t, merged.Type(), merged.EncodeMax(), true)
	}
	return nil
}

// bound turns a value from Parquet's plain encoding into Iceberg's. It is nil if no short upper bound exists.
func bound(t arrow.DataType, stored pq.Type, plain []byte, upper bool) []byte {
	plain = append([]byte{}, plain...)
	switch t.ID() {
	case arrow.DECIMAL128:
		if stored != pq.Types.FixedLenByteArray {
			slices.Reverse(plain)
		}
		return Shortest(plain)
	case arrow.STRING:
		if runes := bytes.Runes(plain); len(runes) > boundLength {
			runes = runes[:boundLength]
			if upper && !increment(&runes, func(r rune) bool { return utf8.ValidRune(r + 1) }) {
				return nil
			}
			return []byte(string(runes))
		}
	case arrow.BINARY:
		if len(plain) > boundLength {
			plain = plain[:boundLength]
			if upper && !increment(&plain, func(b byte) bool { return b < 0xff }) {
				return nil
			}
		}
	}
	return plain
}

// Shortest drops the bytes that only repeat the sign of a big-endian number.
func Shortest(b []byte) []byte {
	for len(b) > 1 && int16(binary.BigEndian.Uint16(b)) == int16(int8(b[1])) {
		b = b[1:]
	}
	return b
}

// increment turns a prefix into the shortest value above everything that starts with it.
func increment[T byte | rune](prefix *[]T, hasNext func(T) bool) bool {
	for i, v := range slices.Backward(*prefix) {
		if hasNext(v) {
			*prefix = append((*prefix)[:i], v+1)
			return true
		}
	}
	return false
}

// NaNs counts, by field id, what Parquet's footer does not.
type NaNs map[int]int64

// Count adds a batch.
func (counts NaNs) Count(schema *arrow.Schema, columns []arrow.Array) {
	for i, c := range columns {
		switch c := c.(type) {
		case *array.Float32:
			counts[record.FieldID(schema.Field(i))] += nansIn(c, c.Float32Values())
		case *array.Float64:
			counts[record.FieldID(schema.Field(i))] += nansIn(c, c.Float64Values())
		}
	}
}

func nansIn[T float32 | float64](a arrow.Array, values []T) (n int64) {
	for i, v := range values {
		if math.IsNaN(float64(v)) && a.IsValid(i) {
			n++
		}
	}
	return n
}
