package cloud

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/lake/store"
)

const (
	blockBytes      = 1 << 20
	readAheadBlocks = 16
	downloadsPerSet = 8
)

// Open implements store.Store. A file that is not in the cache is read in ranges,
// as one pass over a few columns wants. One that is opened again is worth having whole.
func (s *Store) Open(ctx context.Context, location string) (iceio.File, error) {
	if store.IsLocal(location) {
		return s.local.Open(ctx, location)
	}
	direct := store.IsDirect(ctx)
	if !direct {
		if sizeBytes, again := s.cache.wanted(location); again {
			// Whatever goes wrong here goes wrong below too, and is reported there.
			if _, release, err := s.fetch(ctx, []store.Sized{{Location: location, SizeBytes: sizeBytes}}, 0); err == nil {
				defer release()
			}
		}
		if f := s.cache.open(location); f != nil {
			return f, nil
		}
	}
	scratch, err := s.cache.scratch()
	if err != nil {
		return nil, err
	}
	length := int64(blockBytes)
	if strings.HasSuffix(location, ".avro") || strings.HasSuffix(location, ".json") {
		length = -1 // These are always read through.
	}
	sizeBytes, err := s.download(ctx, location, scratch, 0, length)
	if err != nil {
		discard(scratch)
		return nil, err
	}
	f := &ranged{ctx: ctx, store: s, location: location, scratch: scratch, direct: direct, have: make([]bool, (sizeBytes+blockBytes-1)/blockBytes)}
	for i := range f.have {
		f.have[i] = i == 0 || length < 0
	}
	f.SectionReader = io.NewSectionReader(readerAt(f.readAt), 0, sizeBytes)
	return f, nil
}

// ranged is a store's file, whose blocks are brought into a sparse local one as they are read, each once.
type ranged struct {
	*io.SectionReader
	ctx      context.Context
	store    *Store
	location string
	scratch  *os.File
	direct   bool

	mu   sync.Mutex
	have []bool
	err  error // The first failed read.
}

type readerAt func([]byte, int64) (int, error)

func (r readerAt) ReadAt(p []byte, offset int64) (int, error) { return r(p, offset) }

func (f *ranged) readAt(p []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := int((offset + int64(len(p)) - 1) / blockBytes)
	for block := int(offset / blockBytes); block <= last && f.err == nil; block++ {
		if !f.have[block] {
			f.err = f.bring(block, last)
		}
	}
	if f.err == nil {
		n, err = f.scratch.ReadAt(p, offset)
		f.err = diskError(err)
	}
	return n, f.err
}

// bring reads as far ahead as the reader has come without a gap, so a long column takes few requests, and a footer no waste.
func (f *ranged) bring(first, last int) error {
	behind := 0
	for behind < min(first, readAheadBlocks) && f.have[first-behind-1] {
		behind++
	}
	end := first + 1
	for end < len(f.have) && !f.have[end] && (end <= last || end-first < behind) {
		end++
	}
	if _, err := f.store.download(f.ctx, f.location, f.scratch, int64(first)*blockBytes, int64(end-first)*blockBytes); err != nil {
		return err
	}
	for i := first; i < end; i++ {
		f.have[i] = true
	}
	return nil
}

func (f *ranged) Stat() (fs.FileInfo, error) {
	info, err := f.scratch.Stat()
	return sized{info, f.Size()}, diskError(err)
}

type sized struct {
	fs.FileInfo
	sizeBytes int64
}

func (s sized) Size() int64 { return s.sizeBytes }

// Close reports a failed read, which a decoder may have turned into words of damage.
func (f *ranged) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer discard(f.scratch)
	switch {
	case f.direct:
	case slices.Contains(f.have, false):
		f.store.cache.passed(f.location, f.Size())
	default:
		f.store.cache.keep(f.location, f.scratch, f.Size())
	}
	return f.err
}

// Fetch implements store.Fetcher.
func (s *Store) Fetch(ctx context.Context, files []store.Sized) (paths []string, release func(), _ error) {
	return s.fetch(ctx, files, s.cache.patience)
}

func (s *Store) fetch(ctx context.Context, files []store.Sized, patience time.Duration) (paths []string, release func(), _ error) {
	paths = make([]string, len(files))
	var copied []store.Sized
	for i, f := range files {
		if paths[i] = store.Path(f.Location); !store.IsLocal(f.Location) || !slices.ContainsFunc(s.inPlace, func(dir string) bool { return strings.HasPrefix(paths[i], dir+"/") }) {
			paths[i], copied = s.cache.path(f.Location), append(copied, f)
		}
	}
	entries, release, err := s.cache.pin(ctx, copied, patience)
	if err != nil {
		return nil, nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsPerSet)
	for i, f := range copied {
		if s.cache.holds(entries[i]) {
			continue
		}
		group.Go(func() error {
			err := s.cache.fill(ctx, entries[i], func(to *os.File) error {
				sizeBytes, err := s.download(ctx, f.Location, to, 0, -1)
				if err == nil && sizeBytes != f.SizeBytes {
					err = fmt.Errorf("it has %d bytes, not %d", sizeBytes, f.SizeBytes)
				}
				return err
			})
			if err != nil {
				return &store.FileError{Location: f.Location, Err: err}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		release()
		return nil, nil, err
	}
	return paths, release, nil
}
