package parquet

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/pace"
)

// WriteFile writes a Parquet file, or leaves none.
func WriteFile(ctx context.Context, files store.Store, location string, schema *arrow.Schema, fill lake.Fill, options ...Option) (Written, error) {
	out, err := files.Create(ctx, location)
	if err != nil {
		return Written{}, store.WriteError(location, err)
	}
	written, err := writePaced(out, pace.Of(ctx), schema, fill, options)
	if unsent, ok := out.(store.Aborter); ok && err != nil {
		unsent.Abort()
		return written, err
	}
	if closeErr := out.Close(); closeErr != nil {
		return written, store.WriteError(location, closeErr)
	}
	if err != nil {
		_ = files.Remove(ctx, location)
	}
	return written, err
}

// ReadFile is Read of a file in a store. Its errors are classified.
func ReadFile(ctx context.Context, files store.Store, location string, fields []arrow.Field, visit func([]arrow.Array) error) error {
	f, err := files.Open(ctx, location)
	if err != nil {
		return store.ReadError(location, err)
	}
	var visitErr error
	err = Read(ctx, f, fields, func(columns []arrow.Array) error {
		visitErr = visit(columns)
		return visitErr
	})
	if failed := f.Close(); err != nil && visitErr == nil && ctx.Err() == nil {
		return store.ReadError(location, cmp.Or(failed, err)) // The decoder may have made an outage sound like damage.
	}
	return err
}

// LookupFile is Lookup in a file in a store. Its errors are classified.
func LookupFile(ctx context.Context, files store.Store, location string, field arrow.Field, rows []int) (arrow.Array, error) {
	f, err := files.Open(ctx, location)
	if err != nil {
		return nil, store.ReadError(location, err)
	}
	values, err := Lookup(ctx, f, field, rows)
	if err = cmp.Or(f.Close(), err); err != nil { // Close tells an outage from damage.
		return nil, store.ReadError(location, err)
	}
	return values, nil
}
