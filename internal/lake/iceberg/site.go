package iceberg

import (
	"cmp"
	"context"
	"strings"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// Placer is a Catalog that says where its tables lie, and may have other credentials for each.
type Placer interface {
	Site(id icetable.Identifier) Site
	// Around returns the store of the table, among those loaded, whose location holds a file.
	Around(location string) store.Store
}

// Site is the store of one table.
type Site interface {
	store.Store
	// Place settles where a new table will lie: at, or where the catalog likes if that is empty. It may be repeated.
	Place(ctx context.Context, at string) error
	// Location is empty until the table has been loaded or placed.
	Location() string
}

func (l *Lake) filesOf(name string) store.Store {
	if p, ok := l.catalog.(Placer); ok {
		return p.Site(l.identifier(name))
	}
	return l.store
}

// place must come before location is asked for a new file. Loading does not do it, since a reader may not create tables.
func (t *table) place(ctx context.Context) error {
	if site, ok := t.files.(Site); ok && t.metadata == nil {
		if err := site.Place(ctx, t.home); err != nil {
			return catalogError("create table "+t.name, err)
		}
	}
	return nil
}

func (t *table) location() string {
	if t.metadata != nil {
		return strings.TrimSuffix(t.metadata.Location(), "/")
	}
	if site, ok := t.files.(Site); ok {
		return cmp.Or(t.home, site.Location())
	}
	return cmp.Or(t.home, t.lake.folder(t.name))
}

// folder keeps a namespace's dots: as folders, one namespace's table could lie inside another's.
func (l *Lake) folder(name string) string {
	return l.warehouse + "/" + strings.Join(l.namespace, ".") + "/" + name
}

// Fetch implements lake.Files.
func (t *table) Fetch(ctx context.Context, files []lake.File) ([]string, func(), error) {
	return store.Fetch(ctx, t.files, files)
}
