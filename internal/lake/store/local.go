package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

// Disk is the part of a file system that a store needs; tests supply one that crashes.
type Disk interface {
	Open(path string) (iceio.File, error)
	// Create makes a file that must not exist.
	Create(path string) (DiskFile, error)
	Mkdir(path string) error
	SyncDir(path string) error
	Remove(path string) error
	// Link gives a file a second name, which must not exist.
	Link(from, to string) error
	// Rename moves a file, in place of any other.
	Rename(from, to string) error
	// ReadDir leaves out links, and whatever else is neither a file nor a folder.
	ReadDir(path string) ([]DirEntry, error)
}

// DirEntry is a file or a folder.
type DirEntry struct {
	Name     string
	IsDir    bool
	Modified time.Time
}

// DiskFile is a file being written.
type DiskFile interface {
	io.WriteCloser
	Sync() error
}

// Local is a store on a file system. Unlike iceberg-go's, it syncs: a catalog
// that survives a power cut must not name a file that did not.
type Local struct{ Disk Disk }

// Location returns the address of an absolute path as Iceberg writes it, which is without escapes.
func Location(path string) string { return "file://" + filepath.ToSlash(path) }

// Path undoes Location. It also reads the forms that other engines write.
func Path(location string) string { return filepath.Clean(strings.TrimPrefix(location, "file:")) }

// Open opens a file for reading.
func (l Local) Open(_ context.Context, location string) (iceio.File, error) {
	return l.Disk.Open(Path(location))
}

// Remove deletes a file.
func (l Local) Remove(_ context.Context, location string) error { return l.Disk.Remove(Path(location)) }

// Create starts a new file, and the folders above it.
func (l Local) Create(_ context.Context, location string) (io.WriteCloser, error) {
	path := Path(location)
	var f DiskFile
	err := l.inside(filepath.Dir(path), func() (err error) {
		f, err = l.Disk.Create(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &writer{file: f, disk: l.Disk, path: path}, nil
}

// inside calls add, which makes an entry in dir, once dir exists and its name
// is durable. Finding dir is not enough: whoever made it may have died before
// syncing. But a folder that holds anything has been through here, as have all above it.
func (l Local) inside(dir string, add func() error) error {
	parent := filepath.Dir(dir)
	try := func() error {
		if err := l.Disk.SyncDir(parent); err != nil {
			return err
		}
		return add()
	}
	if err := try(); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := l.inside(parent, func() error { return l.Disk.Mkdir(dir) }); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return try()
}

// List implements Store.
func (l Local) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if _, err := l.walk(ctx, Path(folder), yield); err != nil {
			yield(Object{}, err)
		}
	}
}

func (l Local) walk(ctx context.Context, dir string, yield func(Object, error) bool) (more bool, _ error) {
	entries, err := l.Disk.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err = errors.Join(err, ctx.Err()); err != nil {
		return false, err
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name)
		if e.IsDir {
			more, err = l.walk(ctx, path, yield)
		} else {
			more = yield(Object{Location: Location(path), Modified: e.Modified}, nil)
		}
		if !more {
			return false, err
		}
	}
	return true, nil
}

type writer struct {
	file DiskFile
	disk Disk
	path string
	err  error // The first failed write.
}

func (w *writer) Write(p []byte) (n int, _ error) {
	if w.err == nil {
		n, w.err = w.file.Write(p)
	}
	return n, w.err
}

// Close removes a file that it cannot complete, so that retries on a full disk do not fill it further.
func (w *writer) Close() error {
	if w.err == nil {
		w.err = w.file.Sync()
	}
	if err := errors.Join(w.err, w.file.Close()); err != nil {
		_ = w.disk.Remove(w.path)
		return err
	}
	return w.disk.SyncDir(filepath.Dir(w.path))
}
