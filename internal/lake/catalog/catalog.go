// Package catalog opens the lake that the settings name: a SQL, REST or Glue catalog, and its store.
//
// Opening asks no server, so one that is down makes tarn wait, not fail to
// start. No commit is ever sent twice, except after a refusal to authenticate it.
package catalog

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/hudi"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
)

// Lake is an open lake.
type Lake struct {
	*iceberg.Lake
	// Hudi has the Hudi tables, which are folders of the warehouse and in no catalog. It is nil if the warehouse is no location.
	Hudi lake.Catalog
	// ReadDirs hold every path that its tables' Fetch returns.
	ReadDirs []string

	local bool
	close func() error
}

// All returns the tables of both formats. To look for Hudi's in an object store takes requests,
// and the right to list the warehouse, so there it is done only if some are expected.
func (l *Lake) All(expectHudi bool) lake.Catalog {
	if l.Hudi == nil || l.HidesHudi() && !expectHudi {
		return l.Lake
	}
	return lake.Both{Catalog: l.Lake, Copying: l.Hudi}
}

// HidesHudi reports whether All leaves Hudi tables out unless they are expected.
func (l *Lake) HidesHudi() bool { return l.Hudi != nil && !l.local }

// Close drops its connections.
func (l *Lake) Close() error { return l.close() }

// Open opens a lake. A process that does not hold the data directory's lock
// names a guestDir, and caches there whatever the directory's own cache lacks.
func Open(ctx context.Context, s Settings, dataDir, guestDir string) (*Lake, error) {
	return open(ctx, s, dataDir, guestDir, false)
}

// open sets no SQL catalog up if it is only looking.
func open(ctx context.Context, s Settings, dataDir, guestDir string, looking bool) (*Lake, error) {
	dataDir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	warehouse, inPlace := strings.TrimSuffix(s.Warehouse, "/"), []string{filepath.Join(dataDir, "warehouse")}
	if store.IsLocal(s.Warehouse) {
		warehouse, inPlace = store.Location(store.Path(s.Warehouse)), append(inPlace, store.Path(s.Warehouse))
	} else if warehouse == "" && s.Type == TypeSQL {
		if warehouse, err = iceberg.LocalWarehouse(dataDir); err != nil {
			return nil, err
		}
	}
	cacheDir, lender := filepath.Join(dataDir, "cache"), ""
	if guestDir != "" {
		cacheDir, lender = guestDir, cacheDir
	}
	cache, err := cloud.OpenCache(cacheDir, lender, s.Cache)
	if err != nil {
		return nil, err
	}
	files, err := cloud.New(s.Stores, time.Duration(s.Timeout), cache, inPlace)
	if err != nil {
		return nil, err
	}

	namespace := strings.Split(s.Namespace, ".")
	var c interface {
		iceberg.Catalog
		Close() error
	}
	switch {
	case s.Type == TypeREST:
		c, err = newREST(s, files)
	case s.Type == TypeGlue:
		c = newGlue(s, files)
	case s.URI != "":
		c, err = newPostgres(s, files, looking)
	default:
		c, err = newSQLite(ctx, dataDir, s.Name, namespace, files, looking)
	}
	if err != nil {
		return nil, err
	}
	l := &Lake{Lake: iceberg.NewIn(c, files, warehouse, namespace), ReadDirs: append(inPlace, cacheDir), close: func() error {
		files.Close()
		return c.Close()
	}}
	if warehouse != "" && checkWarehouse(warehouse) == nil {
		folders := hudi.New(files, warehouse)
		folders.Reserved = strings.Join(namespace, ".")
		l.Hudi, l.local = folders, store.IsLocal(warehouse)
	}
	return l, nil
}
