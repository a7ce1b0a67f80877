package file

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tarnstream/tarn/internal/lake/store"
)

// openFile is a file that is not finished. Its writer holds a lock on it, which the kernel drops if the process dies.
type openFile struct {
	file *os.File
	// sizeBytes is how much is durable. It ends at the end of a line.
	sizeBytes int64
}

func create(dir, name string) (*openFile, error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	f, err := lock(filepath.Join(dir, name+openSuffix), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := syncDir(dir); err != nil {
		return nil, errors.Join(err, f.finish())
	}
	return f, nil
}

func lock(path string, flags int) (*openFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if flags&os.O_CREATE != 0 {
			_ = os.Remove(path)
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return &openFile{file: file}, nil
}

// makeDir is os.MkdirAll with names that survive a power cut.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error { return store.OS{}.SyncDir(dir) }

func (f *openFile) append(lines []byte) error {
	if _, err := f.file.Write(lines); err != nil {
		return err
	}
	if err := f.file.Sync(); err != nil {
		return err
	}
	// A file that somebody has deleted takes writes without complaint.
	if _, err := os.Stat(f.file.Name()); err != nil {
		return err
	}
	f.sizeBytes += int64(len(lines))
	return nil
}

// finish cuts off what is not durable, and gives the file its final name. An empty one is removed.
func (f *openFile) finish() error {
	defer func() { _ = f.file.Close() }() // Last, for the lock's sake. The sync has told all there is.
	path := f.file.Name()
	if f.sizeBytes == 0 {
		return os.Remove(path)
	}
	if err := f.file.Truncate(f.sizeBytes); err != nil {
		return err
	}
	if err := f.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(path, strings.TrimSuffix(path, openSuffix)); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// finishAbandoned finishes the open files that no process writes to.
func finishAbandoned(dir, prefix string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) && strings.HasSuffix(e.Name(), finishedSuffix+openSuffix) {
			if cause := adopt(filepath.Join(dir, e.Name())); !errors.Is(cause, syscall.EWOULDBLOCK) && !errors.Is(cause, fs.ErrNotExist) {
				err = errors.Join(err, cause)
			}
		}
	}
	return err
}

func adopt(path string) error {
	f, err := lock(path, 0)
	if err != nil {
		return err
	}
	if f.sizeBytes, err = wholeLines(f.file); err != nil {
		return errors.Join(err, f.file.Close())
	}
	return f.finish()
}

// wholeLines returns the length of the lines before the first that a crash has torn. After a
// power cut, pages that were never written read as zeros, which no line holds.
func wholeLines(r io.Reader) (sizeBytes int64, _ error) {
	buffer := make([]byte, 64<<10)
	for at := int64(0); ; {
		n, err := r.Read(buffer)
		text, _, hole := bytes.Cut(buffer[:n], []byte{0})
		if end := bytes.LastIndexByte(text, '\n'); end >= 0 {
			sizeBytes = at + int64(end) + 1
		}
		if at += int64(n); hole || errors.Is(err, io.EOF) {
			return sizeBytes, nil
		} else if err != nil {
			return 0, err
		}
	}
}
