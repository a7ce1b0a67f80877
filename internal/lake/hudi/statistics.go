package hudi

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
	"github.com/tarnstream/tarn/internal/record"
)

// statisticsVersion is the first byte of a file's statistics, and is none of Iceberg's. A checksum of the rest follows: the
// rows, and each column's id, nulls, NaNs and bounds. A partition needs no mention, since its column's bounds say as much.
const statisticsVersion, statisticsHeaderBytes = 0x81, 5

func measure(schema *arrow.Schema, footer *metadata.FileMetaData, nans bounds.NaNs) ([]byte, error) {
	columns, err := bounds.Measure(schema, footer, nans)
	out := binary.AppendVarint(make([]byte, statisticsHeaderBytes), footer.NumRows)
	for _, f := range schema.Fields() {
		c, ok := columns[record.FieldID(f)]
		if !ok {
			continue
		}
		if storedAsText(f.Type) {
			c.Lower, c.Upper = nil, nil
		}
		for _, n := range []int64{int64(record.FieldID(f)), c.Nulls, c.NaNs} {
			out = binary.AppendVarint(out, n)
		}
		for _, bound := range [][]byte{c.Lower, c.Upper} {
			out = append(binary.AppendVarint(out, int64(len(bound))), bound...)
		}
	}
	out[0] = statisticsVersion
	binary.LittleEndian.PutUint32(out[1:], crc32.ChecksumIEEE(out[statisticsHeaderBytes:]))
	return out, err
}

// packed is statistics after their header. Where they are damaged they end.
type packed []byte

func (p *packed) number() int64 {
	v, n := binary.Varint(*p)
	if n <= 0 {
		*p = nil
		return -1
	}
	*p = (*p)[n:]
	return v
}

func (p *packed) bound() (b []byte) {
	if n := p.number(); n < 0 || n > int64(len(*p)) {
		*p = nil
	} else {
		b, *p = (*p)[:n], (*p)[n:]
	}
	return b
}

// facts is a file's statistics, and those of the column that was last asked for, as a long IN list does again and again.
type facts struct {
	all   packed
	id    int
	known bool
	span  bounds.Span
}

func (f *facts) turnTo(id int, t arrow.DataType) {
	if f.id == id {
		return
	}
	p := f.all
	rows := p.number()
	for f.id, f.known = id, false; len(p) > 0 && !f.known; {
		found := p.number()
		c := bounds.Column{Nulls: p.number(), NaNs: p.number(), Lower: p.bound(), Upper: p.bound()}
		if f.known = found == int64(id); f.known {
			f.span = c.Span(t, rows)
		}
	}
}

// Matcher implements lake.Files.
func (t *table) Matcher(conditions []lake.Condition) func(lake.File) bool {
	test := t.StatisticsMatcher(conditions)
	return func(f lake.File) bool { return test(t.Statistics(f)) }
}

// Statistics implements lake.Files.
func (*table) Statistics(file lake.File) []byte { return file.Entry.(described).statistics() }

// StatisticsMatcher implements lake.Files.
func (*table) StatisticsMatcher(conditions []lake.Condition) func([]byte) bool {
	test := bounds.Compile(conditions, func(c lake.Condition) func(*facts) bool {
		id, value := record.FieldID(c.Field), bounds.Of(c.Value)
		return func(f *facts) bool {
			f.turnTo(id, c.Field.Type)
			return !f.known || f.span.MayHold(c.Test, value)
		}
	})
	return func(statistics []byte) bool {
		return len(statistics) <= statisticsHeaderBytes || statistics[0] != statisticsVersion ||
			binary.LittleEndian.Uint32(statistics[1:]) != crc32.ChecksumIEEE(statistics[statisticsHeaderBytes:]) ||
			test(&facts{all: statistics[statisticsHeaderBytes:]})
	}
}
