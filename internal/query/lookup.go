package query

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// worthPicking reports whether a page of each column for each row is less to read than a scan of the file.
func worthPicking(f lake.File, rows int) bool { return rows <= 4+f.Rows>>16 }

// pick returns the rows that were found as a table in memory, with nulls in the columns that are not wanted.
// A file that has many of them stays a file. DuckDB applies the query's conditions either way.
func (p *pinned) pick(ctx context.Context, found *table.Found, wanted []arrow.Field) (duck.Table, error) {
	v := found.View
	var picked duck.Segment
	add := func(rows int, column func(inSchema, inWanted int) arrow.Array) {
		columns := make([]arrow.Array, v.Schema.NumFields())
		for i, f := range v.Schema.Fields() {
			if j := record.ByID(wanted, f); j >= 0 {
				columns[i] = column(i, j)
			} else {
				columns[i] = record.Nulls(f.Type, rows)
			}
		}
		picked.Batches = append(picked.Batches, array.NewRecordBatch(v.Schema, columns, int64(rows)))
		p.read.rows += int64(rows)
	}
	for i, rows := range found.Hot {
		p.read.segments += min(len(rows), 1)
		first := 0
		for _, batch := range v.Hot[i].Batches {
			var here []int32
			for ; len(rows) > 0 && rows[0] < first+int(batch.NumRows()); rows = rows[1:] {
				here = append(here, int32(rows[0]-first))
			}
			if first += int(batch.NumRows()); len(here) > 0 {
				add(len(here), func(c, _ int) arrow.Array { return record.Take(batch.Column(c), here) })
			}
		}
	}
	var few, many []table.FileView
	for _, f := range v.Files {
		if rows := len(found.Files[f.Location]); !worthPicking(f.File, rows) {
			many = append(many, f)
		} else if rows > 0 {
			few = append(few, f)
		}
	}
	t, err := p.scan(ctx, v, many)
	if err != nil {
		return t, err
	}
	paths, err := p.fetch(ctx, v, few)
	if err != nil {
		return t, err
	}
	for i, f := range few {
		rows := found.Files[f.Location]
		columns, err := readRows(ctx, paths[i], wanted, rows)
		if err != nil {
			return t, fmt.Errorf("read %s: %w", f.Name(), err)
		}
		add(len(rows), func(_, c int) arrow.Array { return columns[c] })
	}
	t.Segments = []duck.Segment{picked}
	return t, nil
}

func readRows(ctx context.Context, path string, fields []arrow.Field, rows []int) ([]arrow.Array, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	columns, err := parquet.LookupAll(ctx, file, fields, rows)
	return columns, cmp.Or(err, file.Close())
}
