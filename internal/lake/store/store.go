// Package store keeps a lake's files. A file is durable, and so is its name,
// once the writer's Close has returned nil. No file is ever written twice,
// except by a Publisher.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

// Store holds files by location. The error for a missing file wraps fs.ErrNotExist.
type Store interface {
	Open(ctx context.Context, location string) (iceio.File, error)
	// Create starts a new file. Close reports a failed Write, and then leaves no file.
	Create(ctx context.Context, location string) (io.WriteCloser, error)
	Remove(ctx context.Context, location string) error
	// List yields every file in a folder and the folders below it.
	List(ctx context.Context, folder string) iter.Seq2[Object, error]
}

// Object is a listed file.
type Object struct {
	Location string
	Modified time.Time
}

// WriteFile writes a whole new file.
func WriteFile(ctx context.Context, s Store, location string, content []byte) error {
	w, err := s.Create(ctx, location)
	if err != nil {
		return err
	}
	_, _ = w.Write(content) // Close reports it.
	return w.Close()
}

// ReadFile reads a whole file.
func ReadFile(ctx context.Context, s Store, location string) ([]byte, error) {
	f, err := s.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(f)
	return content, errors.Join(err, f.Close())
}

// IO returns a store as iceberg-go wants one, whose calls all run under ctx.
func IO(ctx context.Context, s Store) iceio.WriteFileIO { return boundStore{ctx, s} }

type boundStore struct {
	ctx   context.Context
	store Store
}

func (b boundStore) Open(location string) (iceio.File, error) { return b.store.Open(b.ctx, location) }

func (b boundStore) Remove(location string) error { return b.store.Remove(b.ctx, location) }

func (b boundStore) Create(location string) (iceio.FileWriter, error) {
	w, err := b.store.Create(b.ctx, location)
	return fileWriter{w}, err
}

func (b boundStore) WriteFile(location string, content []byte) error {
	return WriteFile(b.ctx, b.store, location, content)
}

type fileWriter struct{ io.WriteCloser }

func (w fileWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.WriteCloser, r) }
