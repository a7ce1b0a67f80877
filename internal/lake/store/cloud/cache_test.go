package cloud

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
)

const fileBytes = 100

// shelf is a store of ten small files.
func shelf(t *testing.T) (*server, []store.Sized) {
	s := newServer(t, kindAzure)
	var files []store.Sized
	for i := range 10 {
		s.files[fmt.Sprint(i)] = contentOf(i)
		files = append(files, store.Sized{Location: fmt.Sprint(s.root, "/", i), SizeBytes: fileBytes})
	}
	return s, files
}

func contentOf(i int) []byte { return bytes.Repeat([]byte{byte(i)}, fileBytes) }

func diskBytes(t *testing.T, dir string) (n int64) {
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			n += info.Size()
		}
		return err
	}))
	return n
}

// query fetches files from, from+1, ... up to to, and checks them.
func query(ctx context.Context, s *Store, files []store.Sized, from, to int) error {
	paths, release, err := s.Fetch(ctx, files[from:to])
	if err != nil {
		return err
	}
	defer release()
	for i, path := range paths {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, contentOf(from+i)) {
			return fmt.Errorf("file %d holds %v: %w", from+i, got, err)
		}
	}
	return nil
}

func TestTheCacheKeepsWhatWasUsedLast(t *testing.T) {
	server, files := shelf(t)
	dir := t.TempDir()
	s := open(t, server.settings, dir, "", 3*fileBytes)
	want := func(s *Store, from, to, downloads int) {
		t.Helper()
		must(t, query(t.Context(), s, files, from, to))
		if n, size := server.takeReads(), diskBytes(t, dir); n != downloads || size > s.cache.limitBytes {
			t.Fatalf("files %d to %d took %d downloads, want %d; the cache holds %d bytes", from, to, n, downloads, size)
		}
	}
	want(s, 0, 3, 3)
	wantFile(t.Context(), t, s, files[0].Location, contentOf(0))
	must(t, store.WriteFile(t.Context(), s, files[3].Location, contentOf(3)))
	want(s, 2, 4, 0)
	want(s, 0, 1, 0)
	want(s, 1, 2, 1) // It now holds 3, 0 and 1.

	// A guest borrows, and neither adds nor evicts.
	guest := open(t, server.settings, t.TempDir(), dir, 3*fileBytes)
	wantFile(t.Context(), t, guest, files[3].Location, contentOf(3))
	want(guest, 0, 3, 1)
	want(guest, 5, 8, 3)
	want(s, 0, 2, 0)

	// A restart, with less room, after a crash in a download.
	must(t, os.WriteFile(filepath.Join(dir, scratchDir, "torn"), contentOf(9), 0o600))
	must(t, os.Chtimes(s.cache.path(files[3].Location), time.Time{}, time.Now().Add(-time.Hour)))
	s = open(t, server.settings, dir, "", 2*fileBytes)
	want(s, 0, 2, 0)

	must(t, os.Truncate(s.cache.path(files[0].Location), 1))
	wantFile(t.Context(), t, s, files[0].Location, contentOf(0))
	server.takeReads()
	must(t, os.Truncate(s.cache.path(files[0].Location), 1))
	want(s, 0, 2, 1)
	must(t, os.RemoveAll(dir))
	want(s, 0, 2, 2)
	wantError(t, query(t.Context(), s, files, 0, 3), failure.Fatal, "catalog.cache.size")
}

func TestCallersShareADownload(t *testing.T) {
	server, files := shelf(t)
	s := open(t, server.settings, t.TempDir(), "", 10*fileBytes)
	var queries errgroup.Group
	for range 8 {
		queries.Go(func() error { return query(t.Context(), s, files, 0, 10) })
	}
	if must(t, queries.Wait()); server.takeReads() != 10 {
		t.Error("a file was downloaded twice")
	}
}

func TestPinnedFilesStay(t *testing.T) {
	server, files := shelf(t)
	s := open(t, server.settings, t.TempDir(), "", 4*fileBytes)
	var queries errgroup.Group
	for seed := range uint64(6) {
		queries.Go(func() (err error) {
			for i, random := 0, rand.New(rand.NewPCG(seed, 0)); i < 10 && err == nil; i++ {
				from := random.IntN(8)
				if err = query(t.Context(), s, files, from, from+1+random.IntN(3)); err == nil {
					err = store.WriteFile(t.Context(), s, fmt.Sprint(server.root, "/new", seed, i), contentOf(0))
				}
			}
			return err
		})
	}
	must(t, queries.Wait())
	if c := s.cache; c.pinnedBytes != 0 || c.usedBytes != diskBytes(t, c.dir) || c.usedBytes > c.limitBytes {
		t.Errorf("%d bytes pinned, %d counted, %d on the disk", c.pinnedBytes, c.usedBytes, diskBytes(t, c.dir))
	}
}

func TestTwoJoinsDoNotWaitForEachOtherForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := OpenCache(t.TempDir(), "", CacheSettings{Size: 2})
		must(t, err)
		pin := func(name string) (func(), error) {
			_, release, err := c.pin(t.Context(), []store.Sized{{Location: name, SizeBytes: 1}}, pinPatience)
			return release, err
		}
		first, _ := pin("a")
		_, _ = pin("b")
		go func() {
			defer first()
			_, err := pin("c")
			wantError(t, err, failure.Retriable, "catalog.cache.size")
		}()
		time.Sleep(time.Second)
		_, err = pin("d")
		must(t, err)
	})
}
