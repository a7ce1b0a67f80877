// Package cloud keeps a lake's files in S3, Google Cloud Storage or Azure, behind a cache on the local disk.
//
// Every byte passes through a local file, so transfers hold no memory to speak
// of. A file enters the cache only once the store has it, and the cache may be lost at any time.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"os"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	transfersAtOnce = 32
	listPageFiles   = 1000
)

// Store implements store.Store and store.Fetcher for every kind of location, local ones too.
type Store struct {
	*shared
	connections
}

// shared is what all tables' stores have in common.
type shared struct {
	settings         Settings
	hints            hints
	timeout          time.Duration
	partBytes        int64
	client, s3Client *http.Client
	cache            *Cache
	local            store.Local
	inPlace          []string
	plain            *Store // The one without a vendor.
	// uploads and downloads bound the connections. They are apart so that queries do not hold up commits.
	uploads, downloads chan struct{}
}

// hints are what errors tell a person to check: the settings' key, the one below it that names the bucket, and the rights needed.
type hints struct{ key, place, rights string }

// New returns a store, without asking any server. One that is silent for as long
// as timeout counts as down. Fetch copies no local file from the folders inPlace.
func New(settings Settings, timeout time.Duration, cache *Cache, inPlace []string) (*Store, error) {
	tls := settings.S3.TLS
	tls.CAFile = cmp.Or(tls.CAFile, unit.Path(os.Getenv("AWS_CA_BUNDLE")))
	s3Client, s3Err := tls.PatientClient(timeout)
	client, err := secure.TLS{}.PatientClient(timeout)
	s := &Store{shared: &shared{
		settings: settings, timeout: timeout, partBytes: defaultPartBytes, client: client, s3Client: s3Client,
		hints: hints{"catalog", "warehouse", "read, write, list and delete"},
		cache: cache, local: store.Local{Disk: store.OS{}}, inPlace: inPlace,
		uploads: make(chan struct{}, transfersAtOnce), downloads: make(chan struct{}, transfersAtOnce),
	}}
	s.plain = s
	return s, errors.Join(s3Err, err)
}

// Vended returns the store as a catalog's credentials reach it.
func (s *Store) Vended(v Vendor) *Store {
	return &Store{shared: s.shared, connections: connections{vendor: v}}
}

// Close drops idle connections.
func (s *Store) Close() {
	s.client.CloseIdleConnections()
	s.s3Client.CloseIdleConnections()
}

func take(ctx context.Context, slots chan struct{}) (release func(), _ error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, failure.Retriablef("store: %w", ctx.Err())
	}
}

// Create implements store.Store. Nothing is sent before Close.
func (s *Store) Create(ctx context.Context, location string) (io.WriteCloser, error) {
	if store.IsLocal(location) {
		return s.local.Create(ctx, location)
	}
	f, err := s.cache.scratch()
	if err != nil {
		return nil, err
	}
	return &writer{ctx: ctx, store: s, location: location, file: f}, nil
}

type writer struct {
	ctx       context.Context
	store     *Store
	location  string
	file      *os.File
	sizeBytes int64
	err       error // The first failed write.
}

func (w *writer) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, err = w.file.Write(p)
		w.sizeBytes, w.err = w.sizeBytes+int64(n), diskError(err)
	}
	return n, w.err
}

// Abort implements store.Aborter.
func (w *writer) Abort() { discard(w.file) }

func (w *writer) Close() error {
	defer discard(w.file)
	if w.err != nil {
		return w.err
	}
	release, err := take(w.ctx, w.store.uploads)
	if err != nil {
		return err
	}
	defer release()
	err = w.store.do(w.ctx, "write", w.location, func(b *bucket, key string) error { return b.upload(w.ctx, key, w.file, w.sizeBytes) })
	if err == nil {
		w.store.cache.keep(w.location, w.file, w.sizeBytes)
	}
	return err
}

// Remove implements store.Store.
func (s *Store) Remove(ctx context.Context, location string) error {
	s.cache.forget(location)
	if store.IsLocal(location) {
		return s.local.Remove(ctx, location)
	}
	return s.do(ctx, "delete", location, func(b *bucket, key string) error { return b.remove(ctx, key) })
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, folder string) iter.Seq2[store.Object, error] {
	if store.IsLocal(folder) {
		return s.local.List(ctx, folder)
	}
	return func(yield func(store.Object, error) bool) {
		for o, err := range s.list(ctx, strings.TrimSuffix(folder, "/")+"/") {
			if !yield(o.Object, err) {
				return
			}
		}
	}
}

// Listed is a file as its store describes it.
type Listed struct {
	store.Object
	SizeBytes int64
	MD5       []byte // Nil if the store has none.
}

// list yields the files whose locations begin with start.
func (s *Store) list(ctx context.Context, start string) iter.Seq2[Listed, error] {
	r, prefix, _ := parse(start) // do reports it.
	return func(yield func(Listed, error) bool) {
		for token := blob.FirstPageToken; len(token) > 0; {
			var page []*blob.ListObject
			from := token
			err := s.do(ctx, "list", start, func(b *bucket, _ string) (err error) {
				page, token, err = b.list(ctx, from, listPageFiles, &blob.ListOptions{Prefix: prefix})
				return err
			})
			if err != nil {
				yield(Listed{}, err)
				return
			}
			for _, o := range page {
				isFolder := strings.HasSuffix(o.Key, "/") || r.kind == kindAzure && o.Size == 0
				if !isFolder && !yield(Listed{store.Object{Location: start + strings.TrimPrefix(o.Key, prefix), Modified: o.ModTime}, o.Size, o.MD5}, nil) {
					return
				}
			}
		}
	}
}

// download copies a range into the same place of a local file, and returns the size of the whole. A length of -1 is all.
func (s *Store) download(ctx context.Context, location string, to *os.File, offset, length int64) (sizeBytes int64, _ error) {
	release, err := take(ctx, s.downloads)
	if err != nil {
		return 0, err
	}
	defer release()
	if store.IsLocal(location) {
		f, err := s.local.Open(ctx, location)
		if err != nil {
			return 0, err
		}
		defer func() { _ = f.Close() }()
		return io.Copy(diskWriter{to}, f)
	}
	err = s.do(ctx, "read", location, func(b *bucket, key string) error {
		r, whole, err := b.read(ctx, key, offset, length)
		if err != nil && offset == 0 && b.answer(err).status == http.StatusRequestedRangeNotSatisfiable {
			return nil // It is empty.
		} else if err != nil {
			return err
		}
		defer func() { _ = r.Close() }()
		sizeBytes = whole
		want := sizeBytes - offset
		if length >= 0 {
			want = min(want, length)
		}
		n, err := io.Copy(diskWriter{io.NewOffsetWriter(to, offset)}, r)
		if err == nil && n != want {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	return sizeBytes, err
}

// diskWriter tells the disk's failures from the store's.
type diskWriter struct{ to io.Writer }

func (w diskWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	return n, diskError(err)
}
