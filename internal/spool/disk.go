package spool

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ErrLocked means that another process has the spool.
var ErrLocked = errors.New("another process is using it")

// Disk is the file system under a spool. A change of names is durable only after SyncDir.
type Disk interface {
	MkdirAll(dir string) error
	// Lock needs no free space. It returns ErrLocked and does not wait.
	Lock(dir string) (io.Closer, error)
	// Names lists a folder in order.
	Names(dir string) ([]string, error)
	SyncDir(dir string) error
	Size(path string) (int64, error)
	// Create fails if the file exists.
	Create(path string) (Writer, error)
	Open(path string) (Reader, error)
	// Truncate shortens a file, if it is longer, and syncs it.
	Truncate(path string, sizeBytes int64) error
	Rename(from, to string) error
	Remove(path string) error
}

// Writer appends to a file.
type Writer interface {
	io.WriteCloser
	Sync() error
}

// Reader reads a file.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// OS is the real disk.
var OS Disk = osDisk{}

type osDisk struct{}

func (osDisk) MkdirAll(dir string) error        { return os.MkdirAll(dir, 0o750) }
func (osDisk) Open(path string) (Reader, error) { return os.Open(path) }
func (osDisk) Rename(from, to string) error     { return os.Rename(from, to) }
func (osDisk) Remove(path string) error         { return os.Remove(path) }

func (osDisk) Create(path string) (Writer, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o640)
}

// Lock locks the folder itself: a lock file could not be made on a full disk, and could be deleted.
func (osDisk) Lock(dir string) (io.Closer, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return f, nil
	}
	_ = f.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
}

func (osDisk) Names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (osDisk) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (osDisk) Size(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (osDisk) Truncate(path string, sizeBytes int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil && info.Size() > sizeBytes {
		err = f.Truncate(sizeBytes)
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func isForbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
