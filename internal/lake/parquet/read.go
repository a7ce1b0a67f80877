package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
)

const readRows = 8192

var errFewerRows = errors.New("it holds fewer rows than its footer says")

// Read calls visit with a file's rows in order, as the given fields. A field
// that the file lacks is null, and one that has been widened since is cast.
func Read(ctx context.Context, r pq.ReaderAtSeeker, fields []arrow.Field, visit func([]arrow.Array) error) (err error) {
	visiting := false
	defer func() {
		if !visiting { // A panic of the caller's says nothing about the file.
			err = cmp.Or(damage(recover()), err)
		}
	}()
	f, err := open(r)
	if err != nil {
		return err
	}
	// A field has a flat reader, or a place among the library's, or is not in the file.
	flats, places := make([]*flat, len(fields)), slices.Repeat([]int{-1}, len(fields))
	var stored, others []arrow.Field
	for _, field := range f.manifest.Fields {
		stored = append(stored, *field.Field)
	}
	for i, field := range fields {
		if at := record.ByID(stored, field); at < 0 {
			continue
		} else if flats[i] = f.flatOf(f.manifest.Fields[at]); flats[i] != nil {
			defer flats[i].close()
		} else {
			places[i], others = len(others), append(others, field)
		}
	}
	var library *batches
	batchRows := f.batchRows()
	if len(others) > 0 {
		if library, err = f.batches(ctx, others, nil, batchRows); err != nil {
			return err
		}
		defer library.Release()
	}
	for left := f.footer.NumRows(); left > 0; {
		rows := int(min(left, batchRows))
		var fromLibrary []arrow.Array
		if library != nil {
			if fromLibrary, err = library.next(); err != nil {
				return err
			}
			rows = fromLibrary[0].Len()
		}
		columns := make([]arrow.Array, len(fields))
		for i, field := range fields {
			if places[i] >= 0 {
				columns[i] = fromLibrary[places[i]]
			} else if flats[i] == nil {
				columns[i] = record.Nulls(field.Type, rows)
			} else if columns[i], err = flats[i].next(rows, field.Type); err != nil {
				return fmt.Errorf("column %s: %w", field.Name, err)
			}
		}
		visiting = true
		err = cmp.Or(ctx.Err(), visit(columns))
		if visiting = false; err != nil {
			return err
		}
		left -= int64(rows)
	}
	return nil
}

// damage makes an error of a panic, if there was one. The library trusts a file's headers, lengths and types.
func damage(cause any) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("it cannot be decoded: %v", cause)
}

// batchRows keeps a batch to a few row groups. Writers end those by size, so where
// values are huge, readRows of them would fill memory and overflow an array's offsets.
func (f *opened) batchRows() int64 {
	const mostGroups = 4
	var starts []int64
	rows, total := int64(readRows), int64(0)
	for g := range f.footer.NumRowGroups() {
		if size := f.footer.MetaData().RowGroup(g).NumRows(); size > 0 {
			if starts, total = append(starts, total), total+size; len(starts) >= mostGroups {
				rows = min(rows, total-starts[len(starts)-mostGroups])
			}
		}
	}
	return max(rows, 1)
}

type opened struct {
	footer   *file.Reader
	manifest *pqarrow.SchemaManifest
}

func open(r pq.ReaderAtSeeker) (*opened, error) {
	// Otherwise a column's whole chunk is read at once.
	properties := pq.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 64<<10
	footer, err := file.NewParquetReader(r, file.WithReadProps(properties))
	if err != nil {
		return nil, err
	}
	manifest, err := pqarrow.NewSchemaManifest(footer.MetaData().Schema, footer.MetaData().KeyValueMetadata(), &pqarrow.ArrowReadProperties{})
	return &opened{footer, manifest}, err
}

// batches reads a file as the fields of a table.
type batches struct {
	pqarrow.RecordReader
	fields []arrow.Field
}

// batches reads the given row groups, or all if groups is nil.
func (f *opened) batches(ctx context.Context, fields []arrow.Field, groups []int, rows int64) (*batches, error) {
	reader, err := pqarrow.NewFileReader(f.footer, pqarrow.ArrowReadProperties{BatchSize: rows}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	records, err := reader.GetRecordReader(ctx, leaves(f.manifest, fields), groups)
	return &batches{records, fields}, err
}

// next is called only where the footer promises more rows.
func (b *batches) next() ([]arrow.Array, error) {
	if !b.Next() {
		return nil, cmp.Or(b.Err(), errFewerRows)
	}
	return asFields(b.RecordBatch().Schema().Fields(), b.RecordBatch().Columns(), b.fields)
}

// asFields turns the arrays of some stored fields into those of a table's.
func asFields(stored []arrow.Field, arrays []arrow.Array, fields []arrow.Field) (_ []arrow.Array, err error) {
	columns := make([]arrow.Array, len(fields))
	for i, f := range fields {
		at := record.ByID(stored, f)
		if at < 0 {
			columns[i] = record.Nulls(f.Type, arrays[0].Len())
		} else if columns[i], err = record.Cast(arrays[at], f.Type, record.ByID); err != nil {
			return nil, fmt.Errorf("column %s: %w", f.Name, err)
		}
	}
	return columns, nil
}

// leaves lists the stored columns under the wanted fields, or any one column to count rows by.
func leaves(manifest *pqarrow.SchemaManifest, fields []arrow.Field) []int {
	var columns []int
	var collect func(pqarrow.SchemaField)
	collect = func(f pqarrow.SchemaField) {
		if len(f.Children) == 0 {
			columns = append(columns, f.ColIndex)
		}
		for _, child := range f.Children {
			collect(child)
		}
	}
	for _, f := range manifest.Fields {
		if record.ByID(fields, *f.Field) >= 0 {
			collect(f)
		}
	}
	if columns == nil {
		collect(manifest.Fields[0])
	}
	return columns
}
