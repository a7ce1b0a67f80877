package iceberg

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
	"github.com/tarnstream/tarn/internal/lake/parquet"
)

// Read implements lake.Table.
func (t *table) Read(ctx context.Context, file lake.File, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return parquet.ReadFile(ctx, t.files, file.Location, fields, visit)
}

// Lookup implements lake.Table.
func (t *table) Lookup(ctx context.Context, file lake.File, field arrow.Field, rows []int) (arrow.Array, error) {
	return parquet.LookupFile(ctx, t.files, file.Location, field, rows)
}

// WriteData implements lake.Table.
func (t *table) WriteData(ctx context.Context, schema *arrow.Schema, partition lake.Partition, fill lake.Fill) (lake.File, error) {
	if err := t.checkSources(specOf(partition), schema); err != nil {
		return lake.File{}, err
	}
	location, err := t.newLocation(ctx, ".parquet")
	if err != nil {
		return lake.File{}, err
	}
	nans := bounds.NaNs{}
	written, err := parquet.WriteFile(ctx, t.files, location, schema, func(add func([]arrow.Array) error) error {
		return fill(func(columns []arrow.Array) error {
			nans.Count(schema, columns)
			return add(columns)
		})
	})
	if err != nil {
		return lake.File{}, err
	}
	m, err := statistics(schema, written.Footer, nans)
	if err != nil {
		return lake.File{}, err
	}
	return (&dataFile{location: location, partition: partition, rows: written.Footer.NumRows, sizeBytes: written.SizeBytes, metrics: m.pack()}).describe(), nil
}

func statistics(schema *arrow.Schema, footer *metadata.FileMetaData, nans bounds.NaNs) (*metrics, error) {
	m := &metrics{
		sizes: map[int]int64{}, values: map[int]int64{}, nulls: map[int]int64{}, nans: nans,
		lower: map[int][]byte{}, upper: map[int][]byte{},
	}
	for g := range footer.NumRowGroups() {
		m.splits = append(m.splits, footer.RowGroup(g).FileOffset())
	}
	columns, err := bounds.Measure(schema, footer, nans)
	for id, c := range columns {
		m.sizes[id], m.values[id] = c.SizeBytes, c.Values
		if c.Nulls >= 0 {
			m.nulls[id] = c.Nulls
		}
		if c.Lower != nil {
			m.lower[id] = c.Lower
		}
		if c.Upper != nil {
			m.upper[id] = c.Upper
		}
	}
	return m, err
}

// Copier implements lake.Table.
func (*table) Copier() lake.Copier { return nil }

// checkSources refuses a migration of a partition's column, after which its rows would belong elsewhere.
func (t *table) checkSources(s *spec, schema *arrow.Schema) error {
	for _, f := range s.fields {
		if pathTo(schema.Fields(), f.SourceID()) != nil || f.Transform.Equals(ice.VoidTransform{}) {
			continue
		}
		if slices.ContainsFunc(columnsOf(schema.Fields(), "", ""), func(c column) bool { return c.name == f.source }) {
			return failure.Fatalf("table %s: column %s needs another type, but files are partitioned by it; declare the new type under table.columns and run tarn reingest", t.name, f.source)
		}
	}
	return nil
}

func (t *table) newLocation(ctx context.Context, suffix string) (string, error) {
	err := t.place(ctx)
	return t.location() + "/data/" + uuid.NewString() + suffix, err
}
