// Package parquet writes and reads the lake's Parquet files, by field id.
package parquet

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
)

// A row group is what a reader can skip, and what reading one row costs.
const (
	groupRows  = 128 << 10
	groupBytes = 64 << 20 // As Arrow.
)

// pageBytes is below the usual megabyte because the library zeroes a whole pooled buffer for each page.
const pageBytes = 256 << 10

// buffers are shared because a backfill writes thousands of files that are far smaller than one.
var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// Written describes a finished file.
type Written struct {
	SizeBytes int64
	Footer    *metadata.FileMetaData
}

// Option changes how a file is written.
type Option uint8

const (
	// FixedDecimals stores every decimal in bytes, as Avro does, and none as an integer.
	FixedDecimals Option = iota
	// MayBeEmpty allows a file without rows.
	MayBeEmpty
)

// Write writes the batches that fill hands to add, and keeps none of them.
func Write(w io.Writer, schema *arrow.Schema, fill func(add func([]arrow.Array) error) error, options ...Option) (Written, error) {
	useReferenceZstd()
	out := &sink{Writer: buffers.Get().(*bufio.Writer)}
	out.Reset(w)
	defer func() {
		out.Reset(nil)
		buffers.Put(out.Writer)
	}()
	var file *pqarrow.FileWriter
	var buffered int64
	err := fill(func(columns []arrow.Array) (err error) {
		if file == nil {
			file, err = pqarrow.NewFileWriter(schema, out, properties(schema, columns, options), pqarrow.DefaultWriterProps())
		} else if buffered >= groupBytes {
			buffered, err = 0, file.NewBufferedRowGroupChecked()
		}
		if err != nil {
			return err
		}
		for _, c := range columns {
			buffered += record.SizeBytes(c.Data())
		}
		return errors.Join(file.WriteBuffered(array.NewRecordBatch(schema, columns, int64(columns[0].Len()))), out.err)
	})
	if err == nil && file == nil && slices.Contains(options, MayBeEmpty) {
		file, err = pqarrow.NewFileWriter(schema, out, properties(schema, nil, options), pqarrow.DefaultWriterProps())
	}
	if err != nil {
		return Written{}, err
	}
	if file == nil {
		return Written{}, errors.New("a Parquet file needs rows")
	}
	if err := errors.Join(file.Close(), out.Flush()); err != nil {
		return Written{}, err
	}
	footer, err := file.FileMetadata()
	return Written{SizeBytes: out.sizeBytes, Footer: footer}, err
}

// sink counts bytes. It hides write errors from the library, which panics on some of them.
type sink struct {
	*bufio.Writer
	sizeBytes int64
	err       error
}

func (s *sink) Write(p []byte) (int, error) {
	_, s.err = s.Writer.Write(p)
	s.sizeBytes += int64(len(p))
	return len(p), nil
}

func properties(schema *arrow.Schema, sample []arrow.Array, chosen []Option) *pq.WriterProperties {
	options := []pq.WriterProperty{
		pq.WithCompression(compress.Codecs.Zstd), pq.WithCompressionLevel(1),
		pq.WithMaxRowGroupLength(groupRows), pq.WithDataPageSize(pageBytes),
		pq.WithStoreDecimalAsInteger(!slices.Contains(chosen, FixedDecimals)), pq.WithDictionaryDefault(false),
		pq.WithPageIndexEnabled(true), // For Lookup.
	}
	for i, f := range schema.Fields() {
		if sample != nil && repeats(sample[i]) {
			options = append(options, pq.WithDictionaryPath(pq.ColumnPath{f.Name}, true),
				pq.WithDictionaryCostFallbackPath(pq.ColumnPath{f.Name}, false))
		}
	}
	return pq.NewWriterProperties(append(options, unboundedUUIDs(nil, schema.Fields())...)...)
}

// unboundedUUIDs leaves UUIDs without statistics. Iceberg's Java library compares
// them as signed numbers, so with correct bounds Spark skips files that hold the row.
func unboundedUUIDs(parent pq.ColumnPath, fields []arrow.Field) []pq.WriterProperty {
	var options []pq.WriterProperty
	for _, f := range fields {
		if inner, ok := f.Type.(*arrow.StructType); ok {
			options = append(options, unboundedUUIDs(parent.Extend(f.Name), inner.Fields())...)
		} else if arrow.TypeEqual(f.Type, record.UUID) {
			options = append(options, pq.WithStatsPath(parent.Extend(f.Name), false))
		}
	}
	return options
}
