package cloud

import (
	"context"
	"io/fs"
	"strings"

	"gocloud.dev/blob"

	"github.com/tarnstream/tarn/internal/lake/store"
)

// Claim implements store.Publisher.
func (s *Store) Claim(ctx context.Context, location string, content []byte) error {
	if store.IsLocal(location) {
		return s.local.Claim(ctx, location, content)
	}
	taken := false
	err := s.do(ctx, "write", location, func(b *bucket, key string) error {
		err := b.claim(ctx, key, content)
		if taken = err != nil && b.answer(err).taken(); taken {
			return nil
		}
		return err
	})
	if taken {
		return &fs.PathError{Op: "write", Path: location, Err: fs.ErrExist}
	}
	return err
}

// Publish implements store.Publisher, within one bucket.
func (s *Store) Publish(ctx context.Context, from, to string) error {
	if store.IsLocal(to) {
		return s.local.Publish(ctx, from, to)
	}
	_, source, _ := parse(from) // do reports it.
	copied := false
	err := s.do(ctx, "copy to", to, func(b *bucket, key string) error {
		if copied = b.copy != nil; copied {
			return b.copy(ctx, source, key)
		}
		return nil
	})
	if err == nil && !copied {
		return s.resend(ctx, from, to)
	}
	if err == nil {
		s.cache.forget(to)
		s.cache.move(from, to)
	}
	return err
}

// resend reads the store and not the cache, so that it publishes no file that has been deleted.
func (s *Store) resend(ctx context.Context, from, to string) error {
	scratch, err := s.cache.scratch()
	if err != nil {
		return err
	}
	w := &writer{ctx: ctx, store: s, location: to, file: scratch}
	w.sizeBytes, w.err = s.download(ctx, from, scratch, 0, -1)
	return w.Close()
}

// Entries implements store.Publisher.
func (s *Store) Entries(ctx context.Context, folder string) (names []string, err error) {
	if store.IsLocal(folder) {
		return s.local.Entries(ctx, folder)
	}
	folder = strings.TrimSuffix(folder, "/") + "/"
	for token := blob.FirstPageToken; len(token) > 0 && err == nil; {
		from := token
		err = s.do(ctx, "list", folder, func(b *bucket, prefix string) error {
			page, next, err := b.list(ctx, from, listPageFiles, &blob.ListOptions{Prefix: prefix, Delimiter: "/"})
			for _, o := range page {
				if o.Key != prefix {
					names = append(names, strings.TrimPrefix(o.Key, prefix))
				}
			}
			token = next
			return err
		})
	}
	return names, err
}
