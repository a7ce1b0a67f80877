package store

import (
	"context"
	"errors"
	"strings"

	"github.com/tarnstream/tarn/internal/lake"
)

// Fetcher is a Store whose files are not all on this machine.
type Fetcher interface {
	// Fetch returns a local path for each file, good until release. The error for one file is a *FileError.
	Fetch(ctx context.Context, files []Sized) (paths []string, release func(), _ error)
}

// Fetch is lake.Files.Fetch for any store.
func Fetch(ctx context.Context, s Store, files []lake.File) ([]string, func(), error) {
	fetcher, ok := s.(Fetcher)
	if !ok {
		paths := make([]string, len(files))
		for i, f := range files {
			paths[i] = Path(f.Location)
		}
		return paths, func() {}, nil
	}
	sized := make([]Sized, len(files))
	for i, f := range files {
		sized[i] = Sized{Location: f.Location, SizeBytes: f.SizeBytes}
	}
	paths, release, err := fetcher.Fetch(ctx, sized)
	if failed, ok := errors.AsType[*FileError](err); ok {
		err = ReadError(failed.Location, failed.Err)
	}
	return paths, release, err
}

// Sized is a file as its table describes it.
type Sized struct {
	Location  string
	SizeBytes int64
}

// FileError says which of several files failed.
type FileError struct {
	Location string
	Err      error
}

func (e *FileError) Error() string { return e.Location + ": " + e.Err.Error() }

func (e *FileError) Unwrap() error { return e.Err }

// Aborter is a file being written that can end, in place of Close, without ever having been in the store.
type Aborter interface{ Abort() }

// IsLocal reports whether a location is on a file system.
func IsLocal(location string) bool {
	return strings.HasPrefix(location, "file:") || strings.HasPrefix(location, "/")
}

// Name returns a location as a person would look for it.
func Name(location string) string {
	if IsLocal(location) {
		return Path(location)
	}
	return location
}

type directKey struct{}

// Direct returns a context under which Open reads the store itself, and no copy.
func Direct(ctx context.Context) context.Context { return context.WithValue(ctx, directKey{}, true) }

// IsDirect reports whether a context comes from Direct.
func IsDirect(ctx context.Context) bool { return ctx.Value(directKey{}) != nil }
