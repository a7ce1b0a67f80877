package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"
	_ "modernc.org/sqlite" // The catalog's driver.

	"github.com/tarnstream/tarn/internal/lake/store"
)

type filesKey struct{}

// WithFiles returns a context under which iceberg-go's catalogs keep their metadata files in a store.
func WithFiles(ctx context.Context, files store.Store) context.Context {
	useOurStores()
	return context.WithValue(ctx, filesKey{}, files)
}

// useOurStores makes catalogs write as tarn does: synced on a disk, and with its settings elsewhere.
// iceberg-go finds its file systems in a process-wide registry only.
var useOurStores = sync.OnceFunc(func() {
	for _, scheme := range []string{"", "file", "s3", "s3a", "s3n", "gs", "abfs", "abfss", "wasb", "wasbs"} {
		iceio.Unregister(scheme)
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, _ map[string]string) (iceio.IO, error) {
			if files, ok := ctx.Value(filesKey{}).(store.Store); ok {
				return store.IO(ctx, files), nil
			}
			return store.IO(ctx, store.Local{Disk: store.OS{}}), nil
		})
	}
})

// LocalWarehouse makes the warehouse of a data directory, whose path is absolute, and returns its location.
func LocalWarehouse(dir string) (string, error) {
	if i := strings.IndexAny(dir, "%#?"); i >= 0 {
		return "", fmt.Errorf("data directory %s: Iceberg readers misread a location that holds %q; choose another data_dir", dir, dir[i])
	}
	warehouse := filepath.Join(dir, "warehouse")
	if err := os.MkdirAll(warehouse, 0o755); err != nil {
		return "", fmt.Errorf("create the warehouse: %w", err)
	}
	return store.Location(warehouse), nil
}

// OpenSQLite opens, or creates, the catalog in a data directory, whose path is absolute.
func OpenSQLite(ctx context.Context, dir, name string, namespace icetable.Identifier) (_ catalog.Catalog, closeDB func() error, _ error) {
	useOurStores()
	path := filepath.Join(dir, "catalog.db")
	address := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	c, err := sqlcatalog.NewCatalog(name, db, sqlcatalog.SQLite, ice.Properties{})
	if err == nil {
		err = EnsureNamespace(ctx, c, namespace)
	}
	if err == nil {
		err = store.OS{}.SyncDir(dir)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("catalog %s: %w", path, err), db.Close())
	}
	return c, db.Close, nil
}

// ReadSQLite opens a data directory's catalog, which must exist, and can change nothing in it.
func ReadSQLite(dir, name string) (_ catalog.Catalog, closeDB func() error, _ error) {
	path := filepath.Join(dir, "catalog.db")
	// With mode=ro, SQLite could not remove the log files that it makes beside the database.
	address := url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw&_pragma=busy_timeout(5000)&_pragma=query_only(1)"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	c, err := sqlcatalog.NewCatalog(name, db, sqlcatalog.SQLite, ice.Properties{"init_catalog_tables": "false"})
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("catalog %s: %w", path, err), db.Close())
	}
	return c, db.Close, nil
}

// EnsureNamespace creates a namespace, unless it exists or another process does so first.
func EnsureNamespace(ctx context.Context, c catalog.Catalog, id icetable.Identifier) error {
	exists, err := c.CheckNamespaceExists(ctx, id)
	if err != nil || exists {
		return err
	}
	if err = c.CreateNamespace(ctx, id, nil); err != nil {
		if exists, _ = c.CheckNamespaceExists(ctx, id); exists {
			return nil
		}
	}
	return err
}
