package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
)

var scalars = []arrow.DataType{record.Bool, record.Int, record.Long, record.Float, record.Double, record.Date, record.TimestampTZ,
	record.String, record.Binary, record.UUID, record.Decimal(9, 2), record.Decimal(18, 2), record.Decimal(19, 0), record.Decimal(38, 9)}

func randomField(r *rand.Rand, name string, depth int, id *int) arrow.Field {
	*id++
	f := record.WithFieldID(arrow.Field{Name: name, Type: scalars[r.IntN(len(scalars))], Nullable: r.IntN(4) > 0}, *id)
	switch r.IntN(4 + 4*depth) {
	case 0:
		f.Type = arrow.StructOf(randomField(r, "a", depth+1, id), randomField(r, "b", depth+1, id))
	case 1:
		f.Type = arrow.ListOfField(randomField(r, "element", depth+1, id))
	case 2:
		*id++
		f.Type = arrow.MapOfFields(record.WithFieldID(arrow.Field{Name: "key", Type: record.String}, *id), randomField(r, "value", depth+1, id))
	}
	return f
}

// shape is how a column's values are spread.
type shape struct {
	nulls         float64
	distinct, run int
	padding       string
	count, last   int
}

func (s *shape) append(r *rand.Rand, c *record.Column, f arrow.Field) {
	if f.Nullable && r.Float64() < s.nulls {
		c.AppendNull()
		return
	}
	if s.count++; s.count%s.run == 0 {
		s.last = r.IntN(s.distinct) - s.distinct/2
	}
	v := int64(s.last)
	switch t := f.Type; t.ID() {
	case arrow.STRUCT, arrow.LIST, arrow.MAP:
		n := 1
		if t.ID() != arrow.STRUCT {
			n = r.IntN(4)
		}
		for range n {
			for i, child := range record.Children(t) {
				s.append(r, c.Children[i], child)
			}
		}
		if t.ID() == arrow.STRUCT {
			c.EndStruct()
		} else {
			c.EndList()
		}
	case arrow.BOOL:
		c.AppendBool(v > 0)
	case arrow.INT32, arrow.DATE32:
		c.AppendInt32(int32(v))
	case arrow.INT64, arrow.TIMESTAMP:
		c.AppendInt64(v << 33)
	case arrow.FLOAT32:
		c.AppendFloat32(float32(v))
	case arrow.FLOAT64:
		c.AppendFloat64(map[bool]float64{false: float64(v), true: math.NaN()}[v%7 == 3])
	case arrow.DECIMAL128:
		c.AppendDecimal(decimal128.FromI64(v).IncreaseScaleBy(t.(*arrow.Decimal128Type).Precision - 9))
	case arrow.EXTENSION:
		c.AppendUUID([16]byte{byte(v), 15: byte(v >> 8)})
	default:
		c.AppendString(strings.TrimSuffix(fmt.Sprint(s.padding, v), "0") + "\x00\x00"[:v&1])
	}
}

// The library and this package must read each other's files, and write the same schema and statistics.
func TestFilesAgreeWithTheLibrary(t *testing.T) {
	seeds := 80
	if testing.Short() {
		seeds = 15
	}
	for seed := range seeds {
		r, id := rand.New(rand.NewPCG(uint64(seed), 0)), 0
		pick := func(of ...int) int { return of[r.IntN(len(of))] }
		f := randomField(r, "c", 0, &id)
		s := shape{nulls: float64(pick(0, 0, 1, 50, 99, 100)) / 100, distinct: pick(1, 3, 300, 5000, 1e8), run: pick(1, 1, 9, 500), padding: strings.Repeat("é", pick(0, 3, 7, 20))}
		c, rows := record.NewColumn(f.Type), pick(1, 7, 9, 600, 600, 9000, 40_000)
		for row := range rows + 3 {
			if row == 5000 && r.IntN(2) == 0 {
				s.distinct, s.run, s.nulls = 1e8, 1, 0.1
			}
			s.append(r, c, f)
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { agree(t, r, f, array.NewSlice(c.Finish(), 3, int64(rows+3))) })
	}
}

func agree(t *testing.T, r *rand.Rand, f arrow.Field, column arrow.Array) *metadata.FileMetaData {
	schema := arrow.NewSchema([]arrow.Field{f}, nil)
	var file bytes.Buffer
	written, err := Write(&file, schema, func(add func([]arrow.Array) error) (err error) {
		for rows := range slices.Chunk(record.Span(0, column.Len()), 1+column.Len()/(1+r.IntN(9))) {
			err = errors.Join(err, add([]arrow.Array{array.NewSlice(column, int64(rows[0]), int64(rows[0])+int64(len(rows)))}))
		}
		return err
	})
	if err != nil || written.SizeBytes != int64(file.Len()) {
		t.Fatalf("wrote %d of %d bytes: %v", file.Len(), written.SizeBytes, err)
	}
	var theirs bytes.Buffer
	want := libraryWrite(t, &theirs, schema, []arrow.Array{record.Take(column, record.Span(0, column.Len()))},
		pq.WithDictionaryDefault(r.IntN(2) == 0), pq.WithDataPageVersion(pq.DataPageVersion(r.IntN(2))))
	holds(t, Read, file.Bytes(), f, column)
	holds(t, libraryRead, file.Bytes(), f, column)
	holds(t, Read, theirs.Bytes(), f, column)
	if !want.Schema.Equals(written.Footer.Schema) || want.NumRowGroups() != written.Footer.NumRowGroups() {
		t.Fatalf("%s: the schemas or row groups differ", f)
	}
	for g := range want.NumRowGroups() {
		for leaf := range want.Schema.NumColumns() {
			if got, want := describe(t, written.Footer, g, leaf), describe(t, want, g, leaf); got != want {
				t.Errorf("%s: leaf %d has %s, want %s", f, leaf, got, want)
			}
		}
	}
	return written.Footer
}

type reader func(context.Context, pq.ReaderAtSeeker, []arrow.Field, func([]arrow.Array) error) error

func holds(t *testing.T, read reader, file []byte, f arrow.Field, column arrow.Array) {
	t.Helper()
	var at int64
	err := read(t.Context(), bytes.NewReader(file), []arrow.Field{f}, func(got []arrow.Array) error {
		n := int64(got[0].Len())
		if at += n; !array.SliceApproxEqual(got[0], 0, n, column, at-n, at, array.WithNaNsEqual(true), array.WithAbsTolerance(0)) {
			return fmt.Errorf("the rows before %d differ", at)
		}
		return nil
	})
	if err != nil || at != int64(column.Len()) {
		t.Fatalf("%s: read %d of %d rows: %v", f, at, column.Len(), err)
	}
}

func libraryRead(ctx context.Context, r pq.ReaderAtSeeker, fields []arrow.Field, visit func([]arrow.Array) error) error {
	f, err := open(r)
	if err != nil {
		return err
	}
	all, err := f.batches(ctx, fields, nil, f.footer.NumRows())
	if err != nil {
		return err
	}
	defer all.Release()
	columns, err := all.next()
	if err != nil {
		return err
	}
	return visit(columns)
}

func describe(t *testing.T, footer *metadata.FileMetaData, group, leaf int) string {
	chunk, err := footer.RowGroup(group).ColumnChunk(leaf)
	if err != nil {
		t.Fatal(err)
	}
	s, err := chunk.Statistics()
	switch {
	case err != nil:
		t.Fatal(err)
	case footer.Schema.Column(leaf).LogicalType().String() == "UUID":
		return fmt.Sprint(chunk.NumValues())
	case !s.HasMinMax() || s.Type() == pq.Types.Double: // Those have NaNs, which the library's bounds ignore.
		return fmt.Sprint(chunk.NumValues(), s.NullCount())
	}
	return fmt.Sprintf("%d %d %x %x", chunk.NumValues(), s.NullCount(), s.EncodeMin(), s.EncodeMax())
}

func libraryWrite(t testing.TB, to io.Writer, schema *arrow.Schema, columns []arrow.Array, options ...pq.WriterProperty) *metadata.FileMetaData {
	w, err := pqarrow.NewFileWriter(schema, to, pq.NewWriterProperties(append(options, pq.WithStoreDecimalAsInteger(true), pq.WithMaxRowGroupLength(groupRows),
		pq.WithCompression(compress.Codecs.Zstd), pq.WithCompressionLevel(level))...), pqarrow.DefaultWriterProps())
	if err == nil {
		err = errors.Join(w.WriteBuffered(array.NewRecordBatch(schema, columns, int64(columns[0].Len()))), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	footer, err := w.FileMetadata()
	if err != nil {
		t.Fatal(err)
	}
	return footer
}

func TestAFullDictionaryGivesWayToPlainPages(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dataType := range []arrow.DataType{record.Long, record.String} {
		f := record.WithFieldID(record.Field("c", dataType), 1)
		c, s := record.NewColumn(dataType), shape{nulls: 0.1, distinct: 3, run: 1}
		for row := range groupRows + 9000 {
			if row == 5000 {
				s.distinct = 1e8
			}
			s.append(r, c, f)
		}
		footer := agree(t, r, f, c.Finish())
		for group, want := range []int{3, 1} {
			if chunk, err := footer.RowGroup(group).ColumnChunk(0); err != nil || len(chunk.EncodingStats()) != want {
				t.Errorf("%s: row group %d has the pages %v, want %d kinds (%v)", dataType, group, chunk.EncodingStats(), want, err)
			}
		}
	}
}

func TestOneRowWithMoreValuesThanADictionaryHolds(t *testing.T) {
	f := record.WithFieldID(record.Field("c", arrow.ListOfField(record.WithFieldID(record.Field("element", record.Long), 2))), 1)
	c := record.NewColumn(f.Type)
	for _, size := range []int{5000, 70_000, 1} {
		for i := range size {
			c.Children[0].AppendInt64(int64(i * (size / 70_000)))
		}
		c.EndList()
	}
	agree(t, rand.New(rand.NewPCG(1, 2)), f, c.Finish())
}

func TestNoBoundsLeaveOutARow(t *testing.T) {
	long := strings.Repeat("n", boundBytes+1)
	for name, test := range map[string]struct {
		dataType    arrow.DataType
		usual, last string
		bounded     bool
	}{
		"a NaN":              {record.Double, "1", `"NaN"`, false},
		"pages of NaN":       {record.Float, `"NaN"`, "1", false},
		"pages of null":      {record.Double, "null", "1", true},
		"a long maximum":     {record.String, `"a"`, `"` + long + `"`, false},
		"a long minimum":     {record.String, `"z"`, `"` + long + `"`, false},
		"only empty strings": {record.String, `""`, `""`, true},
	} {
		column, _, err := array.FromJSON(memory.DefaultAllocator, test.dataType, strings.NewReader("["+strings.Repeat(test.usual+",", pageLevels+stepRows)+test.last+"]"))
		if err != nil {
			t.Fatal(err)
		}
		schema := arrow.NewSchema([]arrow.Field{record.Field("c", test.dataType)}, nil)
		written, err := Write(io.Discard, schema, func(add func([]arrow.Array) error) error { return add([]arrow.Array{column}) })
		if err != nil {
			t.Fatal(err)
		}
		chunk, err := written.Footer.RowGroup(0).ColumnChunk(0)
		if err != nil {
			t.Fatal(err)
		}
		if s, err := chunk.Statistics(); err != nil || s.HasMinMax() != test.bounded || (chunk.GetColumnIndexLocation() != nil) != test.bounded {
			t.Errorf("%s: the statistics or the page index are wrong; want bounds: %t (%v)", name, test.bounded, err)
		}
	}
}

func TestANullInARequiredFieldIsRefused(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: record.Long}}, nil)
	_, err := Write(io.Discard, schema, func(add func([]arrow.Array) error) error { return add([]arrow.Array{record.Nulls(record.Long, 1)}) })
	if err == nil || !strings.Contains(err.Error(), "id is required") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkWrite(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dataType := range []arrow.DataType{record.Int, record.Decimal(15, 2), record.String} {
		for _, distinct := range []int{1, 10, 2500, 1e8} {
			f := record.Field("c", dataType)
			c, s := record.NewColumn(dataType), shape{distinct: distinct, run: 1}
			for range groupRows {
				s.append(r, c, f)
			}
			schema, columns, name := arrow.NewSchema([]arrow.Field{f}, nil), []arrow.Array{c.Finish()}, fmt.Sprint(dataType.Name(), "/", distinct)
			b.Run(name+"/tarn", func(b *testing.B) {
				for b.Loop() {
					if _, err := Write(io.Discard, schema, func(add func([]arrow.Array) error) error { return add(columns) }); err != nil {
						b.Fatal(err)
					}
				}
			})
			b.Run(name+"/library", func(b *testing.B) {
				for b.Loop() {
					libraryWrite(b, io.Discard, schema, columns, pq.WithDictionaryDefault(distinct <= 2500))
				}
			})
		}
	}
}
