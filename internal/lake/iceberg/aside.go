package iceberg

import (
	"context"
	"errors"
	"io/fs"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// WriteAside implements lake.Catalog. No table's name holds a hyphen. Where only a table's own location
// can be written, the folder's name starts with an underscore, which hides it from Spark's search for orphans.
func (l *Lake) WriteAside(ctx context.Context, of lake.Table, schema *arrow.Schema, fill lake.Fill) (string, error) {
	folder := l.folder("tarn-outbox")
	if _, ok := l.catalog.(Placer); ok {
		t := of.(*table)
		if err := t.place(ctx); err != nil {
			return "", err
		}
		folder = t.location() + "/_tarn-outbox"
	}
	location := folder + "/" + uuid.NewString() + ".parquet"
	_, err := parquet.WriteFile(ctx, l.around(location), location, schema, fill)
	return location, err
}

func (l *Lake) around(location string) store.Store {
	if p, ok := l.catalog.(Placer); ok {
		return p.Around(location)
	}
	return l.store
}

// ReadAside implements lake.Catalog.
func (l *Lake) ReadAside(ctx context.Context, location string, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return parquet.ReadFile(ctx, l.around(location), location, fields, visit)
}

// RemoveAside implements lake.Catalog.
func (l *Lake) RemoveAside(ctx context.Context, location string) error {
	if err := l.around(location).Remove(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return store.WriteError(location, err)
	}
	return nil
}
