package lake

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// ErrNotTarns is wrapped by the error for a copy-on-write table that another program made.
var ErrNotTarns = errors.New("tarn did not write")

// Both is a catalog with the tables of two formats. One that neither has is new in the first.
// Files that are written aside are plain Parquet in one store, so the first reads and removes them all.
type Both struct {
	Catalog
	// Copying has the copy-on-write tables.
	Copying Catalog
}

// Names implements Catalog.
func (b Both) Names(ctx context.Context) ([]string, error) {
	names, err := b.Catalog.Names(ctx)
	if err != nil {
		return nil, err
	}
	more, err := b.Copying.Names(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Compact(slices.Sorted(slices.Values(append(names, more...)))), nil
}

// Load implements Catalog. A folder that another program wrote does not take its name from the first format.
func (b Both) Load(ctx context.Context, name string) (Table, error) {
	t, err := b.Catalog.Load(ctx, name)
	if err != nil || t.State().Version != "" {
		return t, err
	}
	other, err := b.Copying.Load(ctx, name)
	if errors.Is(err, ErrNotTarns) || err == nil && other.State().Version == "" {
		return t, nil
	}
	return other, err
}

// Drop implements Catalog.
func (b Both) Drop(ctx context.Context, name string) error {
	t, err := b.Load(ctx, name)
	if err != nil {
		return err
	}
	return b.of(t).Drop(ctx, name)
}

// WriteAside implements Catalog.
func (b Both) WriteAside(ctx context.Context, of Table, schema *arrow.Schema, fill Fill) (string, error) {
	return b.of(of).WriteAside(ctx, of, schema, fill)
}

func (b Both) of(t Table) Catalog {
	if t.Copier() != nil {
		return b.Copying
	}
	return b.Catalog
}
