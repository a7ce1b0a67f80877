package parquet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
)

// flatGroupRows bounds what one page may make a flat reader allocate.
const flatGroupRows = 4 << 20

var errShortPage = errors.New("a page ends before its values do")

// flat reads a top-level scalar column in the encodings that Write uses, in two thirds of the library's time, which
// is most of a compaction's. It sees each page as a list of values, and the number of each row's value in it.
type flat struct {
	file     *file.Reader
	leaf     int
	dataType arrow.DataType
	width    int // Of a stored value; zero for text.
	optional bool

	groups int // That have been opened.
	pages  file.PageReader
	left   int64 // Rows of the group in later pages.

	// Each of these has a null first, and then its values.
	plain, dictionary *record.Column
	values            arrow.Array
	rows              []int32 // Of the page, that are still to be read.
	numbers, defined  []int32
}

// flatOf returns nil for a column that is left to the library.
func (f *opened) flatOf(field pqarrow.SchemaField) *flat {
	if !field.IsLeaf() || field.LevelInfo.RepLevel > 0 {
		return nil
	}
	t, column := field.Field.Type, f.footer.MetaData().Schema.Column(field.ColIndex)
	r := &flat{file: f.footer, leaf: field.ColIndex, dataType: t, optional: column.MaxDefinitionLevel() > 0}
	switch column.PhysicalType() {
	case pq.Types.Int32, pq.Types.Int64, pq.Types.Float, pq.Types.Double:
		if r.width = column.PhysicalType().ByteSize(); r.width != record.Width(t) && t.ID() != arrow.DECIMAL128 {
			return nil
		}
	case pq.Types.ByteArray:
		if t.ID() != arrow.STRING && t.ID() != arrow.BINARY {
			return nil
		}
	default:
		if r.width = column.TypeLength(); !arrow.TypeEqual(t, record.UUID) || r.width != record.Width(t) {
			return nil
		}
	}
	for g := range f.footer.NumRowGroups() {
		group := f.footer.MetaData().RowGroup(g)
		chunk, err := group.ColumnChunk(r.leaf)
		if err != nil || group.NumRows() > flatGroupRows || slices.ContainsFunc(chunk.Encodings(), func(e pq.Encoding) bool {
			return e != pq.Encodings.Plain && e != pq.Encodings.RLE && e != pq.Encodings.RLEDict
		}) {
			return nil
		}
	}
	r.plain, r.dictionary = record.NewColumn(t), record.NewColumn(t)
	return r
}

// next returns so many more rows as a type, in an array of their own.
func (r *flat) next(n int, as arrow.DataType) (arrow.Array, error) {
	out := record.NewColumn(r.dataType)
	for n > 0 {
		if len(r.rows) == 0 {
			if err := r.nextPage(); err != nil {
				return nil, err
			}
			continue
		}
		taken := min(n, len(r.rows))
		out.AppendRows(r.values, r.rows[:taken])
		r.rows, n = r.rows[taken:], n-taken
	}
	return record.Cast(out.Borrow(), as, record.ByID)
}

func (r *flat) close() {
	if r.pages != nil {
		_ = r.pages.Close() // It only returns buffers.
	}
	r.pages = nil
}

func (r *flat) nextPage() (err error) {
	for r.left <= 0 {
		if r.close(); r.groups == r.file.NumRowGroups() {
			return errFewerRows
		}
		group := r.file.RowGroup(r.groups)
		if r.groups, r.left = r.groups+1, group.NumRows(); r.left > 0 {
			if r.pages, err = group.GetColumnPageReader(r.leaf); err != nil {
				return err
			}
		}
		r.dictionary.Truncate(0)
	}
	if !r.pages.Next() {
		return cmp.Or(r.pages.Err(), errFewerRows)
	}
	page := r.pages.Page()
	count, data := int(page.NumValues()), page.Data()
	var levels []byte
	switch page := page.(type) {
	case *file.DictionaryPage:
		return r.decodePlain(r.dictionary, data, count)
	case *file.DataPageV1:
		if r.optional {
			if levels, data, err = cutSized(data); err != nil {
				return err
			}
		}
	case *file.DataPageV2:
		first, size := int(page.RepetitionLevelByteLen()), int(page.DefinitionLevelByteLen())
		if first < 0 || size < 0 || first+size > len(data) {
			return errShortPage
		}
		levels, data = data[first:first+size], data[first+size:]
	}
	if r.left -= int64(count); count < 0 || r.left < 0 {
		return errors.New("a page has more rows than its row group")
	}
	return r.decode(pq.Encoding(page.Encoding()), levels, data, count)
}

func (r *flat) decode(encoding pq.Encoding, levels, data []byte, count int) (err error) {
	present := count
	if r.optional {
		r.defined = extend(r.defined[:0], count)
		if err := decodeHybrid(r.defined, levels, 1); err != nil {
			return err
		}
		present = 0
		for _, level := range r.defined {
			present += int(level)
		}
	}
	r.numbers = extend(r.numbers[:0], present+1) // A null after the last value looks at one more.
	numbers, values := r.numbers[:present], r.plain
	switch {
	case present == 0 || encoding == pq.Encodings.Plain:
		for i := range numbers {
			numbers[i] = int32(i + 1)
		}
		err = r.decodePlain(values, data, present)
	case encoding == pq.Encodings.RLEDict && len(data) > 0:
		values, err = r.dictionary, decodeHybrid(numbers, data[1:], uint(data[0]))
		var highest uint32
		for i, n := range numbers {
			numbers[i], highest = n+1, max(highest, uint32(n))
		}
		if err == nil && int(highest)+1 >= values.Len() {
			err = errors.New("a page names a value that its dictionary lacks")
		}
	default:
		err = fmt.Errorf("a page is empty, or in the encoding %s, which the footer does not list", encoding)
	}
	if err != nil {
		return err
	}
	if r.values, r.rows = values.Borrow(), numbers; present < count {
		next, all := 0, r.numbers
		for i, level := range r.defined {
			r.defined[i], next = all[next]*level, next+int(level)
		}
		r.rows = r.defined
	}
	return nil
}

// decodePlain replaces what c holds by a null and so many values.
func (r *flat) decodePlain(c *record.Column, data []byte, count int) (err error) {
	c.Truncate(0)
	c.AppendNull()
	switch {
	case count < 0 || len(data) < count*r.width:
		return errShortPage
	case r.width == 0:
		for range count {
			var v []byte
			if v, data, err = cutSized(data); err != nil {
				return err
			}
			c.AppendBytes(v)
		}
	case r.dataType.ID() != arrow.DECIMAL128:
		c.AppendFixed(data[:count*r.width])
	case r.width == 4:
		for i := range count {
			c.AppendDecimal(decimal128.FromI64(int64(int32(binary.LittleEndian.Uint32(data[4*i:])))))
		}
	default:
		for i := range count {
			c.AppendDecimal(decimal128.FromI64(int64(binary.LittleEndian.Uint64(data[8*i:]))))
		}
	}
	return nil
}

// cutSized splits off bytes that follow their count.
func cutSized(data []byte) (v, rest []byte, _ error) {
	if len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
		return nil, nil, errShortPage
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}
