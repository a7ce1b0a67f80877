package parquet

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/tarnstream/tarn/internal/record"
)

// A page is what a lookup unpacks for one row.
const (
	pageBytes  = 256 << 10
	pageLevels = 32 << 10
)

// boundBytes is the longest value that is kept as a bound.
const boundBytes = 4096

// scratch is shared by the chunks of a file, and means nothing between calls.
type scratch struct {
	rows []int32
	used []bool
}

// chunk is one leaf column of a row group. It starts with a dictionary, if its type has one, and goes on
// with plain pages once that fails its trial or is full.
type chunk struct {
	column     *schema.Column
	measured   bool // It has statistics.
	plain      plain
	dictionary dictionary
	scratch    *scratch
	packer     *packer

	pages []*page
	rows  int // In those.
	// indexing is true while values go to the dictionary, and indexed once it has passed its trial.
	indexing, indexed bool

	// The next page.
	defined, repeated, indices []uint16
	next                       struct{ rows, levels, values int }
}

type page struct {
	compressed   []byte // The packer's, until it has been waited for.
	config       file.DataPageConfig
	lower, upper []byte // However long.
}

func newChunk(t arrow.DataType, column *schema.Column, s *scratch, p *packer) *chunk {
	c := &chunk{column: column, plain: newPlain(t, column), dictionary: newDictionary(column), scratch: s, packer: p}
	// Iceberg's Java library compares UUIDs as signed numbers, so with correct bounds Spark skips files that hold the row.
	c.measured = !arrow.TypeEqual(t, record.UUID) && column.SortOrder() != schema.SortUNKNOWN
	c.indexing = c.dictionary != nil
	return c
}

// add takes the entries of some whole rows.
func (c *chunk) add(a arrow.Array, in levels, rows int) error {
	if c.indexing {
		if entries, sizeBytes := c.dictionary.size(); entries+len(in.rows) > dictionaryEntries || sizeBytes >= dictionaryBytes {
			if c.judge(); c.indexing {
				if err := c.endPage(); err != nil {
					return err
				}
			}
			c.indexing = false
		}
	}
	if c.column.MaxDefinitionLevel() > 0 {
		c.defined = append(c.defined, in.defined...)
	}
	if c.column.MaxRepetitionLevel() > 0 {
		c.repeated = append(c.repeated, in.repeated...)
	}
	c.next.rows, c.next.levels, c.next.values = c.next.rows+rows, c.next.levels+len(in.defined), c.next.values+len(in.rows)
	switch {
	case len(in.rows) == 0:
	case c.indexing:
		c.indices = extend(c.indices, len(in.rows))
		if c.dictionary.index(a, in.rows, c.indices[len(c.indices)-len(in.rows):]); len(c.indices) >= trialValues {
			c.judge()
		}
	default:
		c.plain.add(a, in.rows)
	}
	if c.next.levels >= pageLevels || c.plain.sizeBytes() >= pageBytes {
		return c.endPage()
	}
	return nil
}

// judge ends the dictionary's trial, if it is on one. If it fails, the next page's values become plain.
func (c *chunk) judge() {
	if !c.indexing || c.indexed {
		return
	}
	c.indexed = len(c.indices) > 0 && c.dictionary.pays(c.indices)
	if c.indexing = c.indexed; c.indexing || len(c.indices) == 0 {
		return
	}
	rows := c.scratch.rows[:0]
	for _, n := range c.indices {
		rows = append(rows, int32(n))
	}
	c.plain.add(c.dictionary.entries(), rows)
	c.scratch.rows, c.indices = rows, c.indices[:0]
}

func (c *chunk) endPage() error {
	if c.next.rows == 0 {
		return nil
	}
	c.judge()
	b := appendLevels(c.packer.buffer(), c.repeated, c.column.MaxRepetitionLevel())
	b = appendLevels(b, c.defined, c.column.MaxDefinitionLevel())
	config := file.DataPageConfig{Num: int32(c.next.levels), Encoding: pq.Encodings.Plain, FirstRowIndex: int64(c.rows)}
	var lower, upper []byte
	if c.indexing {
		entries, _ := c.dictionary.size()
		width := max(bits.Len(uint(entries-1)), 1)
		b, config.Encoding = appendHybrid(append(b, byte(width)), c.indices, uint(width)), pq.Encodings.RLEDict
		lower, upper = c.indexedBounds(entries)
	} else {
		var values []byte
		values, lower, upper = c.plain.take()
		b = append(b, values...)
	}
	if len(b) > math.MaxInt32 {
		return fmt.Errorf("column %s has %d bytes in one page, which is more than Parquet allows", c.column.Path(), len(b))
	}
	config.UncompressedSize, config.Stats = int32(len(b)), c.statistics(c.next.levels-c.next.values, c.next.values, lower, upper)
	p := &page{config: config, lower: lower, upper: upper}
	c.packer.pack(b, &p.compressed)
	c.pages, c.rows = append(c.pages, p), c.rows+c.next.rows
	c.defined, c.repeated, c.indices = c.defined[:0], c.repeated[:0], c.indices[:0]
	c.next.rows, c.next.levels, c.next.values = 0, 0, 0
	return nil
}

// indexedBounds returns the bounds of the entries that the next page uses.
func (c *chunk) indexedBounds(entries int) (lower, upper []byte) {
	used, rows := extend(c.scratch.used[:0], entries), c.scratch.rows[:0]
	clear(used)
	for _, n := range c.indices {
		used[n] = true
	}
	for n, is := range used {
		if is {
			rows = append(rows, int32(n))
		}
	}
	if c.scratch.used, c.scratch.rows = used, rows; len(rows) > 0 {
		c.plain.add(c.dictionary.entries(), rows)
	}
	_, lower, upper = c.plain.take()
	return lower, upper
}

func (c *chunk) statistics(nulls, values int, lower, upper []byte) metadata.EncodedStatistics {
	if !c.measured {
		return metadata.EncodedStatistics{}
	}
	s := metadata.EncodedStatistics{Signed: c.column.SortOrder() == schema.SortSIGNED, AllNullValue: values == 0}
	// Both or neither: some readers take a missing bound for an empty one.
	if s.SetNullCount(int64(nulls)); lower != nil && max(len(lower), len(upper)) <= boundBytes {
		s.SetMin(lower).SetMax(upper)
	}
	return s
}

// overall returns the statistics of all the pages.
func (c *chunk) overall() metadata.EncodedStatistics {
	var nulls, values int
	var lower, upper []byte
	bounded := true
	for _, p := range c.pages {
		bounded = bounded && (p.lower != nil || p.config.Stats.AllNullValue)
		nulls, values = nulls+int(p.config.Stats.NullCount), values+int(p.config.Num)-int(p.config.Stats.NullCount)
		if p.lower != nil && (lower == nil || c.plain.compare(p.lower, lower) < 0) {
			lower = p.lower
		}
		if p.upper != nil && (upper == nil || c.plain.compare(p.upper, upper) > 0) {
			upper = p.upper
		}
	}
	if !bounded {
		lower, upper = nil, nil
	}
	return c.statistics(nulls, values, lower, upper)
}

// writeTo writes a chunk whose pages are all compressed, and readies it for the next row group.
func (c *chunk) writeTo(out *sink, meta *metadata.ColumnChunkMetaDataBuilder, bounds metadata.ColumnIndexBuilder, offsets *metadata.OffsetIndexBuilder) error {
	pager, err := file.NewPageWriter(out, compress.Codecs.Zstd, level, meta, 0, 0, memory.DefaultAllocator, false, nil, nil)
	if err != nil {
		return err
	}
	pager.SetIndexBuilders(bounds, offsets)
	if c.indexed {
		entries := c.dictionary.entries()
		c.plain.add(entries, record.Span(0, entries.Len()))
		values, _, _ := c.plain.take()
		if _, err := pager.WriteDictionaryPage(file.NewDictionaryPage(memory.NewBufferBytes(values), int32(entries.Len()), pq.Encodings.Plain)); err != nil {
			return err
		}
	}
	for _, p := range c.pages {
		if _, err := pager.WriteDataPage(file.NewDataPageV1WithConfig(memory.NewBufferBytes(p.compressed), pq.Encodings.RLE, pq.Encodings.RLE, p.config)); err != nil {
			return err
		}
	}
	if c.measured {
		meta.SetStats(c.overall())
	}
	err = pager.Close(c.indexed, c.indexed && c.pages[len(c.pages)-1].config.Encoding == pq.Encodings.Plain)
	c.pages, c.rows, c.indexed = nil, 0, false
	if c.indexing = c.dictionary != nil; c.indexing {
		c.dictionary.reset()
	}
	return err
}
