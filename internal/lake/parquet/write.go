// Package parquet writes and reads the lake's Parquet files, by field id.
//
// arrow-go does the page headers, indexes and footers. The pages are encoded here, straight from Arrow's buffers,
// which takes a fraction of the time of its column writers. They use only the encodings that every reader has:
// plain, and a dictionary. Scalar columns in those are decoded here too, and all others by arrow-go.
package parquet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/pace"
	"github.com/tarnstream/tarn/internal/record"
)

// A row group is what a reader can skip, and what reading one row costs.
const (
	groupRows  = 128 << 10
	groupBytes = 64 << 20 // As Arrow.
)

const magic = "PAR1"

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
	return writePaced(w, pace.Pacer{}, schema, fill, options)
}

func writePaced(w io.Writer, pacer pace.Pacer, schema *arrow.Schema, fill func(add func([]arrow.Array) error) error, options []Option) (Written, error) {
	out := &sink{Writer: buffers.Get().(*bufio.Writer)}
	out.Reset(w)
	defer func() {
		out.Reset(nil)
		buffers.Put(out.Writer)
	}()
	f, err := newWriter(out, schema, !slices.Contains(options, FixedDecimals))
	if err != nil {
		return Written{}, err
	}
	f.packer.pacer = pacer
	defer f.packer.wait()
	switch err := fill(f.add); {
	case err != nil:
		return Written{}, err
	case f.groups == 0 && f.rows == 0 && !slices.Contains(options, MayBeEmpty):
		return Written{}, errors.New("a Parquet file needs rows")
	}
	footer, err := f.close()
	return Written{SizeBytes: out.sizeBytes, Footer: footer}, err
}

// sink counts bytes, and keeps the first error for when a row group is done.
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

func (s *sink) Tell() int64 { return s.sizeBytes }

// writer holds one row group at a time, as compressed pages.
type writer struct {
	out     *sink
	columns []*node
	chunks  []*chunk // The columns' leaves.
	scratch scratch
	packer  packer
	footer  *metadata.FileMetaDataBuilder
	indexes metadata.PageIndexBuilder // For Lookup.

	groups    int // That are written.
	rows      int // Of the next.
	sizeBytes int64
}

func newWriter(out *sink, schema *arrow.Schema, integerDecimals bool) (*writer, error) {
	properties := pq.NewWriterProperties(pq.WithCompression(compress.Codecs.Zstd), pq.WithStoreDecimalAsInteger(integerDecimals))
	stored, err := pqarrow.ToParquet(schema, properties, pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	notes := metadata.NewKeyValueMetadata()
	for i, key := range schema.Metadata().Keys() {
		if err := notes.Append(key, schema.Metadata().Values()[i]); err != nil {
			return nil, err
		}
	}
	w := &writer{out: out, footer: metadata.NewFileMetadataBuilder(stored, properties, notes), indexes: metadata.PageIndexBuilder{Schema: stored}}
	for _, f := range schema.Fields() {
		w.columns = append(w.columns, newNode(f, func(t arrow.DataType) *chunk {
			w.chunks = append(w.chunks, newChunk(t, stored.Column(len(w.chunks)), &w.scratch, &w.packer))
			return w.chunks[len(w.chunks)-1]
		}))
	}
	_, err = out.Write([]byte(magic))
	return w, err
}

func (w *writer) add(columns []arrow.Array) error {
	rows := columns[0].Len()
	for first := 0; first < rows; {
		end := min(rows, first+groupRows-w.rows)
		for i, column := range columns {
			rowBytes := record.SizeBytes(column.Data())/int64(rows) + 1
			// Pages end between steps, so wide values take short ones.
			step := int(min(max(pageBytes/8/rowBytes, 1), stepRows))
			for at := first; at < end; {
				// Full pages are then whole vectors for a reader, wherever the batches end.
				next := min(at+step, end, at+stepRows-(w.rows+at-first)%stepRows)
				if err := w.columns[i].add(column, at, next); err != nil {
					return err
				}
				at = next
			}
			w.sizeBytes += rowBytes * int64(end-first)
		}
		if w.rows, first = w.rows+end-first, end; w.rows == groupRows || w.sizeBytes >= groupBytes {
			if err := w.writeGroup(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) writeGroup() error {
	for _, c := range w.chunks {
		if err := c.endPage(); err != nil {
			return err
		}
	}
	w.packer.wait()
	if err := w.indexes.AppendRowGroup(); err != nil {
		return err
	}
	group := w.footer.AppendRowGroup()
	for i, c := range w.chunks {
		bounds, err := w.indexes.GetColumnIndexBuilder(i)
		if err != nil {
			return err
		}
		offsets, err := w.indexes.GetOffsetIndexBuilder(i)
		if err == nil {
			err = c.writeTo(w.out, group.NextColumnChunk(), bounds, offsets)
		}
		if err = cmp.Or(w.out.err, err); err != nil {
			return err
		}
	}
	group.SetNumRows(w.rows)
	w.groups, w.rows, w.sizeBytes = w.groups+1, 0, 0
	return group.Finish(0, int16(w.groups-1))
}

func (w *writer) close() (*metadata.FileMetaData, error) {
	if w.rows > 0 {
		if err := w.writeGroup(); err != nil {
			return nil, err
		}
	}
	var indexes metadata.PageIndexLocation
	w.indexes.Finish()
	if err := errors.Join(w.indexes.WriteTo(w.out, &indexes), w.footer.SetPageIndexLocation(indexes)); err != nil {
		return nil, err
	}
	footer, err := w.footer.Finish()
	if err != nil {
		return nil, err
	}
	size, err := footer.WriteTo(w.out, nil)
	if err == nil {
		_, err = w.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(size)), magic...))
	}
	return footer, errors.Join(err, w.out.Flush())
}
