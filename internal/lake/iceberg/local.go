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

const catalogName = "tarn"

// useDurableFiles makes the catalog sync the metadata files that it writes.
// iceberg-go finds its file systems in a process-wide registry only.
var useDurableFiles = sync.OnceFunc(func() {
	iceio.Unregister("file")
	iceio.Register("file", func(context.Context, *url.URL, map[string]string) (iceio.IO, error) {
		return store.IO(context.Background(), store.Local{Disk: store.OS{}}), nil
	})
})

// OpenLocal opens, or creates, the SQLite catalog and the warehouse in a data directory.
func OpenLocal(ctx context.Context, dataDir string) (*Lake, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	if i := strings.IndexAny(dir, "%#?"); i >= 0 {
		return nil, fmt.Errorf("data directory %s: Iceberg readers misread a location that holds %q; choose another data_dir", dir, dir[i])
	}
	warehouse := filepath.Join(dir, "warehouse")
	if err := os.MkdirAll(warehouse, 0o755); err != nil {
		return nil, fmt.Errorf("create the warehouse: %w", err)
	}
	useDurableFiles()

	path := filepath.Join(dir, "catalog.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate")
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	c, err := sqlcatalog.NewCatalog(catalogName, db, sqlcatalog.SQLite, ice.Properties{"warehouse": store.Location(warehouse)})
	if err == nil {
		err = ensureNamespace(ctx, c)
	}
	if err == nil {
		err = store.OS{}.SyncDir(dir)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("catalog %s: %w", path, err), db.Close())
	}
	l := New(c, store.Local{Disk: store.OS{}}, warehouse)
	l.close = db.Close
	return l, nil
}

func ensureNamespace(ctx context.Context, c catalog.Catalog) error {
	id := icetable.Identifier{namespace}
	exists, err := c.CheckNamespaceExists(ctx, id)
	if err == nil && !exists {
		err = c.CreateNamespace(ctx, id, nil)
	}
	if errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
		return nil
	}
	return err
}
