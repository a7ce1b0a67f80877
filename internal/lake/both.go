package lake

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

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

// Load implements Catalog.
func (b Both) Load(ctx context.Context, name string) (Table, error) {
	t, err := b.Catalog.Load(ctx, name)
	if err != nil || t.State().Version != "" {
		return t, err
	}
	if other, err := b.Copying.Load(ctx, name); err != nil || other.State().Version != "" {
		return other, err
	}
	return t, nil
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
