package parquet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
)

// Lookup returns the given rows of a file, which ascend, as one field.
func Lookup(ctx context.Context, r pq.ReaderAtSeeker, field arrow.Field, rows []int) (arrow.Array, error) {
	columns, err := LookupAll(ctx, r, []arrow.Field{field}, rows)
	if err != nil {
		return nil, err
	}
	return columns[0], nil
}

// LookupAll is Lookup for several fields.
func LookupAll(ctx context.Context, r pq.ReaderAtSeeker, fields []arrow.Field, rows []int) (_ []arrow.Array, err error) {
	defer func() { err = cmp.Or(damage(recover()), err) }()
	f, err := open(r)
	columns := make([]arrow.Array, len(fields))
	for i := 0; i < len(fields) && err == nil; i++ {
		if err = ctx.Err(); err == nil {
			columns[i], err = f.lookup(ctx, fields[i], rows)
		}
	}
	return columns, err
}

func (f *opened) lookup(ctx context.Context, field arrow.Field, rows []int) (arrow.Array, error) {
	fields, out, first := []arrow.Field{field}, record.NewColumn(field.Type), 0
	for g := range f.footer.NumRowGroups() {
		group := f.footer.MetaData().RowGroup(g)
		n, _ := slices.BinarySearch(rows, first+int(group.NumRows()))
		wanted := make([]int32, n)
		for i, row := range rows[:n] {
			wanted[i] = int32(row - first)
		}
		if rows, first = rows[n:], first+int(group.NumRows()); n == 0 {
			continue
		}
		read := f.scanGroup
		if f.worthSeeking(group, fields, n) {
			read = f.seekGroup
		}
		if err := read(ctx, g, fields, wanted, out); err != nil {
			return nil, err
		}
	}
	if len(rows) > 0 {
		return nil, fmt.Errorf("it has no row %d", rows[0])
	}
	return out.Borrow(), nil
}

// worthSeeking reports whether a page for each row is less to read than the whole column, as it is
// for one row in any case. The library's seek miscounts in nested columns and without an offset index.
func (f *opened) worthSeeking(group *metadata.RowGroupMetaData, fields []arrow.Field, rows int) bool {
	leaf := leaves(f.manifest, fields)[0]
	chunk, err := group.ColumnChunk(leaf)
	return err == nil && len(f.footer.MetaData().Schema.Column(leaf).ColumnPath()) == 1 &&
		chunk.GetOffsetIndexLocation() != nil && int64(rows-1)*pageBytes < chunk.TotalUncompressedSize()
}

func (f *opened) scanGroup(ctx context.Context, group int, fields []arrow.Field, rows []int32, out *record.Column) error {
	batches, err := f.batches(ctx, fields, []int{group}, readRows)
	if err != nil {
		return err
	}
	defer batches.Release()
	for len(rows) > 0 {
		columns, err := batches.next()
		if err != nil {
			return err
		}
		size := int32(columns[0].Len())
		n, _ := slices.BinarySearch(rows, size)
		out.AppendRows(columns[0], rows[:n])
		rows = rows[n:]
		for i := range rows {
			rows[i] -= size
		}
	}
	return nil
}

// seekGroup uses the column's own reader: that of batches seeks in another goroutine, where damage would end the process.
func (f *opened) seekGroup(ctx context.Context, group int, fields []arrow.Field, rows []int32, out *record.Column) error {
	reader, err := pqarrow.NewFileReader(f.footer, pqarrow.ArrowReadProperties{BatchSize: 1}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	columns, stored, err := reader.GetFieldReaders(ctx, leaves(f.manifest, fields), []int{group})
	if err != nil {
		return err
	}
	column := columns[0]
	defer column.Release()
	for _, row := range rows {
		if err := column.SeekToRow(int64(row)); err != nil {
			return err
		}
		found, err := column.NextBatch(1)
		if err != nil || found.Len() == 0 {
			return cmp.Or(err, errFewerRows)
		}
		values, err := asFields(stored.Fields(), found.Chunks(), fields)
		if err != nil {
			return err
		}
		out.AppendRows(values[0], []int32{0})
	}
	return nil
}
