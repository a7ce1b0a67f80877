package iceberg

import (
	"cmp"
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
	_, err := writeParquet(ctx, l.around(location), location, schema, fill)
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
	return readParquet(ctx, l.around(location), location, fields, visit)
}

// RemoveAside implements lake.Catalog.
func (l *Lake) RemoveAside(ctx context.Context, location string) error {
	if err := l.around(location).Remove(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	if unsent, ok := out.(store.Aborter); ok && err != nil {
		unsent.Abort()
		return written, err
	}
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
	var visitErr error
	err = parquet.Read(ctx, f, fields, func(columns []arrow.Array) error {
		visitErr = visit(columns)
		return visitErr
	})
	if failed := f.Close(); err != nil && visitErr == nil && ctx.Err() == nil {
		return readError(location, cmp.Or(failed, err)) // The decoder may have made an outage sound like damage.
	}
	return err
}
