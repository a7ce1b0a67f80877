package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tarnstream/tarn/internal/failure"
)

// errUnmade says that a SQL catalog has no tables of its own yet, and that tarn may make them.
var errUnmade = failure.Fatalf("the catalog is not set up")

// Look opens a lake only to read it, and lists its tables. It creates nothing outside scratchDir,
// where an empty catalog stands in for one that the first run would set up.
func Look(ctx context.Context, s Settings, dataDir, scratchDir string, expectHudi bool) (_ *Lake, names []string, err error) {
	if s.Type == TypeSQL && s.Warehouse == "" {
		if s.Warehouse, err = filepath.Abs(filepath.Join(dataDir, "warehouse")); err != nil {
			return nil, nil, err
		} else if err := checkWarehouse(s.Warehouse); err != nil {
			return nil, nil, fmt.Errorf("%w data_dir", err)
		}
	}
	list := func(dataDir string, looking bool) (*Lake, []string, error) {
		l, err := open(ctx, s, dataDir, filepath.Join(scratchDir, "cache"), looking)
		if err != nil {
			return nil, nil, err
		}
		names, err := l.All(expectHudi).Names(ctx)
		if err != nil {
			return nil, nil, errors.Join(err, l.Close())
		}
		return l, names, nil
	}
	if _, err := os.Stat(filepath.Join(dataDir, "catalog.db")); !s.InDataDir() || !errors.Is(err, fs.ErrNotExist) {
		if l, names, err := list(dataDir, true); !errors.Is(err, errUnmade) {
			return l, names, err
		}
	}
	s.URI = ""
	return list(scratchDir, false)
}
