package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
)

// fileBytes of rows in memory make one file.
const fileBytes = 128 << 20

// A writer makes one Parquet file.
type writer func(w io.Writer, schema *arrow.Schema, batches [][]arrow.Array) error

// writeWithArrow uses the library's defaults, apart from the codec and its level, which are the cheapest zstd.
func writeWithArrow(w io.Writer, schema *arrow.Schema, batches [][]arrow.Array) error {
	out := bufio.NewWriter(w)
	properties := pq.NewWriterProperties(pq.WithCompression(compress.Codecs.Zstd), pq.WithCompressionLevel(1))
	file, err := pqarrow.NewFileWriter(schema, out, properties, pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	for _, columns := range batches {
		if err := file.WriteBuffered(array.NewRecordBatch(schema, columns, int64(columns[0].Len()))); err != nil {
			return err
		}
	}
	return errors.Join(file.Close(), out.Flush())
}

func writeWithTarn(w io.Writer, schema *arrow.Schema, batches [][]arrow.Array) error {
	_, err := parquet.Write(w, schema, func(add func([]arrow.Array) error) error {
		for _, columns := range batches {
			if err := add(columns); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// write has tarn's decoder make a row of each record with a value, and times the writing of those rows alone.
func (t topic) write(ctx context.Context, write writer) (cost, error) {
	schemas, err := registry.New(registry.Settings{URL: registry.URLs{t.registry}})
	if err != nil {
		return cost{}, err
	}
	defer schemas.Close()
	readers, kind, out := map[int32]*cdc.Reader{}, cdc.Unknown, files{write: write}
	err = t.fetch(ctx, func(p int32, msgs []record.Message) error {
		if readers[p] == nil {
			readers[p] = cdc.NewReader(cdc.Settings{Topic: t.name, Registry: schemas}, p)
		}
		for len(msgs) > 0 {
			b, err := readers[p].Read(ctx, msgs, kind)
			if err != nil {
				return err
			}
			if err := out.add(b); err != nil {
				return err
			}
			msgs, kind = msgs[len(b.Ops):], b.Kind
		}
		return nil
	})
	if err == nil {
		err = out.flush()
	}
	return out.spent, err
}

// files gathers rows until they make a file.
type files struct {
	write     writer
	schema    *arrow.Schema
	batches   [][]arrow.Array
	sizeBytes int64
	spent     cost
}

func (f *files) add(b *cdc.Batch) error {
	var rows []int32
	for i := range b.Messages {
		if b.Messages[i].Value != nil {
			rows = append(rows, int32(i))
		}
	}
	if len(rows) == 0 {
		return nil
	}
	if f.schema == nil {
		fields := slices.Concat(b.Row.Fields, b.Meta.Fields)
		for i := range fields {
			fields[i] = record.WithFieldID(fields[i], i+1)
		}
		f.schema = arrow.NewSchema(fields, nil)
	}
	columns := slices.Concat(b.Row.Arrays, b.Meta.Arrays)
	for i, all := range columns {
		kept := record.NewColumn(all.DataType())
		kept.AppendRows(all, rows)
		columns[i] = kept.Borrow()
		f.sizeBytes += record.SizeBytes(columns[i].Data())
	}
	f.batches, f.spent.Records = append(f.batches, columns), f.spent.Records+len(rows)
	if f.sizeBytes < fileBytes {
		return nil
	}
	return f.flush()
}

func (f *files) flush() error {
	if len(f.batches) == 0 {
		return nil
	}
	file, err := os.CreateTemp(".", "floor-*.parquet")
	if err != nil {
		return err
	}
	runtime.GC() // The decoder's garbage is not the writer's cost.
	start := cpuTime()
	err = errors.Join(f.write(file, f.schema, f.batches), file.Sync(), file.Close())
	f.spent.CPUSeconds += (cpuTime() - start).Seconds()
	f.batches, f.sizeBytes = nil, 0
	return errors.Join(err, os.Remove(file.Name()))
}
