package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// WriteAside implements lake.Catalog. No table's name holds a hyphen.
func (l *Lake) WriteAside(ctx context.Context, schema *arrow.Schema, fill lake.Fill) (string, error) {
	location := store.Location(filepath.Join(l.warehouse, namespace, "tarn-outbox", uuid.NewString()+".parquet"))
	_, err := writeParquet(ctx, l.store, location, schema, fill)
	return location, err
}

// ReadAside implements lake.Catalog.
func (l *Lake) ReadAside(ctx context.Context, location string, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return readParquet(ctx, l.store, location, fields, visit)
}

// RemoveAside implements lake.Catalog.
func (l *Lake) RemoveAside(ctx context.Context, location string) error {
	if err := l.store.Remove(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return writeError(location, err)
	}
	return nil
}

// writeParquet writes a Parquet file, or leaves none.
func writeParquet(ctx context.Context, files store.Store, location string, schema *arrow.Schema, fill lake.Fill) (parquet.Written, error) {
	out, err := files.Create(ctx, location)
	if err != nil {
		return parquet.Written{}, writeError(location, err)
	}
	written, err := parquet.Write(out, schema, fill)
	if closeErr := out.Close(); closeErr != nil {
		return written, writeError(location, closeErr)
	}
	if err != nil {
		_ = files.Remove(ctx, location)
	}
	return written, err
}

func readParquet(ctx context.Context, files store.Store, location string, fields []arrow.Field, visit func([]arrow.Array) error) error {
	f, err := files.Open(ctx, location)
	if err != nil {
		return readError(location, err)
	}
	defer func() { _ = f.Close() }()
	var visitErr error
	err = parquet.Read(ctx, f, fields, func(columns []arrow.Array) error {
		visitErr = visit(columns)
		return visitErr
	})
	if err != nil && visitErr == nil && ctx.Err() == nil {
		return readError(location, err)
	}
	return err
}
