// Package iceberg keeps tables in Apache Iceberg's format, versions 2 and 3,
// without equality deletes.
//
// iceberg-go serves for metadata and catalogs, but not for transactions: those
// can rebase a commit onto a newer snapshot, which would let a zombie writer
// duplicate rows. Snapshots are built here and pinned to their parent.
package iceberg

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/apache/iceberg-go/catalog"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// DefaultName is the SQL catalog's name, and the namespace, unless others are set.
const DefaultName = "tarn"

// Catalog is the part of an iceberg-go catalog that a Lake uses.
type Catalog interface {
	icetable.CatalogIO
	ListTables(ctx context.Context, namespace icetable.Identifier) iter.Seq2[icetable.Identifier, error]
	DropTable(ctx context.Context, id icetable.Identifier) error
}

// Lake is a catalog and the store that holds its tables. It implements lake.Catalog.
type Lake struct {
	catalog   Catalog
	store     store.Store
	warehouse string // A location, without a slash at its end.
	namespace icetable.Identifier
	turns     lake.Turns
}

// New returns a lake whose new tables go under the folder warehouse.
func New(c Catalog, files store.Store, warehouse string) *Lake {
	return NewIn(c, files, store.Location(warehouse), icetable.Identifier{DefaultName})
}

// NewIn returns the lake of one namespace. Its new tables go under the location warehouse, unless the catalog is a Placer.
func NewIn(c Catalog, files store.Store, warehouse string, namespace icetable.Identifier) *Lake {
	return &Lake{catalog: c, store: files, warehouse: warehouse, namespace: namespace}
}

// Names lists the tables in order.
func (l *Lake) Names(ctx context.Context) ([]string, error) {
	var names []string
	for id, err := range l.catalog.ListTables(ctx, l.namespace) {
		if err != nil {
			return nil, catalogError("list tables", err)
		}
		names = append(names, catalog.TableNameFromIdent(id))
	}
	slices.Sort(names)
	return names, nil
}

// Load returns a table as it is now.
func (l *Lake) Load(ctx context.Context, name string) (lake.Table, error) {
	return (&table{lake: l, files: l.filesOf(name), name: name}).Reload(ctx)
}

// Drop implements lake.Catalog.
func (l *Lake) Drop(ctx context.Context, name string) error {
	if err := l.catalog.DropTable(ctx, l.identifier(name)); err != nil && !errors.Is(err, catalog.ErrNoSuchTable) {
		return catalogError("drop table "+name, err)
	}
	return nil
}

// fieldIDGap is the room left for a table to gain columns while another is built beside it.
const fieldIDGap = 10_000

// Beside implements lake.Table.
func (t *table) Beside(ctx context.Context, name string) (lake.Table, error) {
	if err := t.place(ctx); err != nil {
		return nil, err
	}
	other := &table{lake: t.lake, files: t.lake.filesOf(name), layout: t.layout, name: name, model: t.metadata, home: t.location() + "/" + uuid.NewString()}
	other.state.LastFieldID = t.state.LastFieldID + fieldIDGap
	return other.Reload(ctx)
}

// Reload implements lake.Table.
func (t *table) Reload(ctx context.Context) (lake.Table, error) {
	loaded, err := t.lake.catalog.LoadTable(ctx, t.identifier())
	switch {
	case errors.Is(err, catalog.ErrNoSuchTable) && t.metadata == nil:
		return t, nil
	case errors.Is(err, catalog.ErrNoSuchTable):
		return &table{lake: t.lake, files: t.files, layout: t.layout, shard: t.shard, name: t.name}, nil
	case err != nil:
		return nil, catalogError("load table "+t.name, err)
	case loaded.MetadataLocation() == t.state.Version:
		return t, nil
	}
	return asTable(t.at(ctx, loaded.Metadata(), loaded.MetadataLocation()))
}

// asTable keeps a nil pointer from becoming a Table that is not nil.
func asTable(t *table, err error) (lake.Table, error) {
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *table) identifier() icetable.Identifier { return t.lake.identifier(t.name) }

func (l *Lake) identifier(name string) icetable.Identifier {
	return append(slices.Clone(l.namespace), name)
}

// update sends the catalog one change, and returns the table after it.
func (t *table) update(ctx context.Context, requirements []icetable.Requirement, updates []icetable.Update) (*table, error) {
	metadata, version, err := t.lake.catalog.CommitTable(ctx, t.identifier(), requirements, updates)
	if err != nil {
		return nil, catalogError("commit to table "+t.name, err)
	}
	return t.at(ctx, metadata, version)
}
