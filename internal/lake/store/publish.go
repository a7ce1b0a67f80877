package store

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
)

// Publisher is a Store that can do without a catalog. What it writes appears whole or not at all.
type Publisher interface {
	Store
	// Claim writes a small file, unless there is one. Then the error wraps fs.ErrExist, as it may if the store heard the call twice.
	Claim(ctx context.Context, location string, content []byte) error
	// Publish copies a file within the store, in place of any other.
	Publish(ctx context.Context, from, to string) error
	// Entries returns the names in a folder. Those of folders end in a slash.
	Entries(ctx context.Context, folder string) ([]string, error)
}

// ScratchSuffix ends the name of a file that a crash in Claim or Publish may leave beside the claimed file, or the source.
const ScratchSuffix = ".tmp"

func scratchBeside(path string) string { return path + "." + uuid.NewString() + ScratchSuffix }

// Claim implements Publisher.
func (l Local) Claim(ctx context.Context, location string, content []byte) error {
	path := Path(location)
	scratch := scratchBeside(path)
	if err := WriteFile(ctx, l, scratch, content); err != nil {
		return err
	}
	defer func() { _ = l.Disk.Remove(scratch) }()
	err := l.link(scratch, path)
	if err == nil || errors.Is(err, fs.ErrExist) { // Whoever made it may have died before syncing.
		return errors.Join(err, l.Disk.SyncDir(filepath.Dir(path)))
	}
	return err
}

// Publish implements Publisher, and copies no bytes.
func (l Local) Publish(_ context.Context, from, to string) error {
	scratch, dir := scratchBeside(Path(from)), filepath.Dir(Path(to))
	if err := l.link(Path(from), scratch); err != nil {
		return err
	}
	defer func() { _ = l.Disk.Remove(scratch) }() // It stays if both names were of one file.
	if err := l.inside(dir, func() error { return l.Disk.Rename(scratch, Path(to)) }); err != nil {
		return err
	}
	return l.Disk.SyncDir(dir)
}

func (l Local) link(from, to string) error {
	err := l.Disk.Link(from, to)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		return failure.Fatalf("store: %w; the warehouse needs a file system with hard links, and the right to write there", err)
	}
	return err
}

// Entries implements Publisher.
func (l Local) Entries(_ context.Context, folder string) (names []string, _ error) {
	entries, err := l.Disk.ReadDir(Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if e.IsDir {
			e.Name += "/"
		}
		names = append(names, e.Name)
	}
	return names, err
}
