package probe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
)

// locationTry tries a folder on disk, or one in an object store with the catalog's settings.
func (p *Prober) locationTry(kind, location string) try {
	if !strings.Contains(location, "://") || store.IsLocal(location) {
		return folderTry(kind, store.Path(location))
	}
	return try{kind, location, func(ctx context.Context) Verdict {
		cache, err := cloud.OpenCache(filepath.Join(p.scratchDir, "listing"), "", cloud.CacheSettings{})
		if err != nil {
			return failed(err)
		}
		files, err := cloud.New(p.cfg.Catalog.Stores, time.Duration(p.cfg.Catalog.Timeout), cache, nil)
		if err != nil {
			return failed(err)
		}
		defer files.Close()
		for _, err = range files.List(ctx, location) {
			break
		}
		if err != nil {
			return failed(err)
		}
		return okf("may be listed; writing was not tried")
	}}
}

func folderTry(kind, dir string) try {
	return try{kind, dir, func(context.Context) Verdict {
		nearest := filepath.Clean(dir)
		for {
			if _, err := os.Lstat(nearest); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) || nearest == filepath.Dir(nearest) {
				break
			}
			nearest = filepath.Dir(nearest)
		}
		if info, err := os.Stat(nearest); err != nil {
			return failed(fmt.Errorf("%w; name another folder", err))
		} else if !info.IsDir() {
			return failed(fmt.Errorf("%s is not a folder; move it, or name another", nearest))
		}
		if err := unix.Access(nearest, unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
			return failed(fmt.Errorf("%s may not be written (%w); give this account the right, or name another folder", nearest, err))
		}
		if nearest != filepath.Clean(dir) {
			return okf("would be created")
		}
		return okf("may be written")
	}}
}
