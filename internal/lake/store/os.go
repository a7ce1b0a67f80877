package store

import (
	"errors"
	"os"

	iceio "github.com/apache/iceberg-go/io"
)

// OS is the machine's own Disk.
type OS struct{}

// Open implements Disk.
func (OS) Open(path string) (iceio.File, error) { return os.Open(path) }

// Create implements Disk.
func (OS) Create(path string) (DiskFile, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, err
	}
	return &eagerFile{DiskFile: f, file: f}, nil
}

// eagerBytes is how much of a file gathers before the disk is asked to take it.
const eagerBytes = 4 << 20

// eagerFile has the disk work while a file is being made, so that Sync has little left to wait for.
type eagerFile struct {
	DiskFile
	file                 *os.File
	sentBytes, heldBytes int64
}

func (f *eagerFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	if f.heldBytes += int64(n); f.heldBytes >= eagerBytes {
		startWriting(f.file, f.sentBytes, f.heldBytes)
		f.sentBytes, f.heldBytes = f.sentBytes+f.heldBytes, 0
	}
	return n, err
}

// Mkdir implements Disk.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o755) }

// Remove implements Disk.
func (OS) Remove(path string) error { return os.Remove(path) }

// Link implements Disk.
func (OS) Link(from, to string) error { return os.Link(from, to) }

// Rename implements Disk.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// SyncDir implements Disk.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReadDir implements Disk.
func (OS) ReadDir(path string) ([]DirEntry, error) {
	listed, err := os.ReadDir(path)
	var entries []DirEntry
	for _, e := range listed {
		// An entry that cannot be described was removed meanwhile.
		if info, err := e.Info(); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
			entries = append(entries, DirEntry{Name: e.Name(), IsDir: e.IsDir(), Modified: info.ModTime()})
		}
	}
	return entries, err
}
