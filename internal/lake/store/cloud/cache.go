package cloud

import (
	"container/list"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	// pinPatience ends a wait for room. Two queries may each hold one table's files and want another's.
	pinPatience = 10 * time.Second
	// touchEvery is how stale a file's time may be. It orders the files after a restart, but DuckDB forgets a footer when it changes.
	touchEvery = 10 * time.Minute
	maxPassed  = 4096
	scratchDir = "partial"
)

// Cache is a folder of whole files, which the least recently used leave first. It
// has no index to damage: a file is synced before it gets its name, and is looked
// for at each use. One process owns the folder; others may only borrow from it.
type Cache struct {
	dir, lender string
	limitBytes  int64
	patience    time.Duration

	mu                     sync.Mutex
	entries                map[string]*entry // By name.
	idle                   list.List         // Those without pins, the next to leave first.
	usedBytes, pinnedBytes int64
	released               chan struct{}    // Closed, and replaced, when pins go.
	passedBy               map[string]int64 // The sizes of files that were read in part, by location.
}

// entry is room for a file, which may not be there.
type entry struct {
	name      string
	sizeBytes int64
	turn      chan struct{} // Held while it is filled.
	pins      int
	place     *list.Element // Nil while pinned.
	touched   time.Time
}

// OpenCache takes over a folder, which need not exist. lender, if set, is another process's.
func OpenCache(dir, lender string, settings CacheSettings) (*Cache, error) {
	c := &Cache{
		dir: dir, lender: lender, limitBytes: int64(settings.Size), patience: pinPatience,
		entries: map[string]*entry{}, released: make(chan struct{}), passedBy: map[string]int64{},
	}
	listed, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err = errors.Join(err, os.RemoveAll(filepath.Join(dir, scratchDir))); err != nil {
		return nil, diskError(err)
	}
	var files []fs.FileInfo
	for _, e := range listed {
		if info, err := e.Info(); err == nil && info.Mode().IsRegular() && len(e.Name()) == len(nameOf("")) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, f := range files {
		c.add(f.Name(), f.Size()).touched = f.ModTime()
	}
	c.evict()
	return c, nil
}

func nameOf(location string) string {
	sum := sha256.Sum256([]byte(location))
	return hex.EncodeToString(sum[:16])
}

func (c *Cache) path(location string) string { return filepath.Join(c.dir, nameOf(location)) }

// add, drop, evict and use are called under mu.
func (c *Cache) add(name string, sizeBytes int64) *entry {
	e := &entry{name: name, sizeBytes: sizeBytes, turn: make(chan struct{}, 1), touched: time.Now()}
	c.entries[name], e.place = e, c.idle.PushBack(e)
	c.usedBytes += sizeBytes
	return e
}

func (c *Cache) drop(e *entry) {
	_ = os.Remove(filepath.Join(c.dir, e.name))
	c.idle.Remove(e.place)
	delete(c.entries, e.name)
	c.usedBytes -= e.sizeBytes
}

func (c *Cache) evict() {
	for c.usedBytes > c.limitBytes && c.idle.Len() > 0 {
		c.drop(c.idle.Front().Value.(*entry))
	}
}

func (c *Cache) use(e *entry) {
	if e.pins > 0 {
		return
	}
	c.idle.MoveToBack(e.place)
	if now := time.Now(); now.Sub(e.touched) > touchEvery {
		e.touched = now
		_ = os.Chtimes(filepath.Join(c.dir, e.name), now, now)
	}
}

// scratch makes a file for discard to end.
func (c *Cache) scratch() (*os.File, error) {
	dir := filepath.Join(c.dir, scratchDir)
	f, err := os.CreateTemp(dir, "")
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			f, err = os.CreateTemp(dir, "")
		}
	}
	return f, diskError(err)
}

func discard(scratch *os.File) {
	if scratch.Close() == nil {
		_ = os.Remove(scratch.Name())
	}
}

// keep takes in a whole scratch file, if there is room beside what is pinned.
func (c *Cache) keep(location string, scratch *os.File, sizeBytes int64) {
	if sizeBytes > c.limitBytes || scratch.Sync() != nil {
		return
	}
	name := nameOf(location)
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[name]; e != nil && e.pins > 0 || c.pinnedBytes+sizeBytes > c.limitBytes {
		return
	} else if e != nil {
		c.drop(e)
	}
	if os.Rename(scratch.Name(), filepath.Join(c.dir, name)) == nil {
		c.add(name, sizeBytes)
		c.evict()
	}
}

// move files a copy under another location. It does nothing to one that is in use.
func (c *Cache) move(from, to string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, name := c.entries[nameOf(from)], nameOf(to)
	if e != nil && e.pins == 0 && c.entries[name] == nil && os.Rename(c.path(from), c.path(to)) == nil {
		c.drop(e)
		c.add(name, e.sizeBytes)
	}
}

// open returns nil if the file is not here. What is open can be read on after it is evicted.
func (c *Cache) open(location string) *os.File {
	name := nameOf(location)
	c.mu.Lock()
	e := c.entries[name]
	if e != nil {
		c.use(e)
	}
	c.mu.Unlock()
	var f *os.File
	if e != nil && c.holds(e) {
		f, _ = os.Open(filepath.Join(c.dir, name))
	} else if c.lender != "" {
		f, _ = os.Open(filepath.Join(c.lender, name))
	}
	return f
}

func (c *Cache) forget(location string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[nameOf(location)]; e != nil && e.pins == 0 {
		c.drop(e)
	}
}

// passed notes a file that was read in part. One that would push much else out is never fetched for that.
func (c *Cache) passed(location string, sizeBytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.passedBy) >= maxPassed {
		clear(c.passedBy)
	}
	if sizeBytes <= c.limitBytes/4 {
		c.passedBy[location] = sizeBytes
	}
}

func (c *Cache) wanted(location string) (sizeBytes int64, again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sizeBytes, again = c.passedBy[location]
	delete(c.passedBy, location)
	return sizeBytes, again
}

// pin makes room for all of the files at once, and keeps it until release.
func (c *Cache) pin(ctx context.Context, files []store.Sized, patience time.Duration) (_ []*entry, release func(), _ error) {
	names, sizes := make([]string, len(files)), make(map[string]int64, len(files))
	var totalBytes int64
	for i, f := range files {
		names[i] = nameOf(f.Location)
		totalBytes += f.SizeBytes - sizes[names[i]]
		sizes[names[i]] = f.SizeBytes
	}
	if totalBytes > c.limitBytes {
		return nil, nil, failure.Fatalf("the query needs %s of files at once, and catalog.cache.size is %s; raise it, or filter on partition or sort columns", roundUp(totalBytes), unit.Bytes(c.limitBytes))
	}
	giveUp := time.NewTimer(patience)
	defer giveUp.Stop()
	for {
		entries, released := c.tryPin(names, sizes)
		if released == nil {
			return entries, sync.OnceFunc(func() { c.unpin(entries) }), nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, nil, failure.Retriablef("wait for room in the cache: %w", ctx.Err())
		case <-giveUp.C:
			return nil, nil, failure.Retriablef("the query needs %s of files, and tables that are being read fill the cache; try again, or raise catalog.cache.size from %s", roundUp(totalBytes), unit.Bytes(c.limitBytes))
		}
	}
}

func roundUp(n int64) unit.Bytes { return unit.Bytes((n + 1<<20 - 1) &^ (1<<20 - 1)) }

// tryPin returns the entries, or else what to wait for.
func (c *Cache) tryPin(names []string, sizes map[string]int64) ([]*entry, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	needBytes := c.pinnedBytes
	for name, sizeBytes := range sizes {
		if e := c.entries[name]; e == nil || e.pins == 0 {
			needBytes += sizeBytes
		}
	}
	if needBytes > c.limitBytes {
		return nil, c.released
	}
	entries := make([]*entry, len(names))
	for i, name := range names {
		e := c.entries[name]
		if e != nil && e.pins == 0 && e.sizeBytes != sizes[name] {
			c.drop(e)
			e = nil
		}
		if e == nil {
			e = c.add(name, sizes[name])
		}
		c.use(e)
		if e.pins++; e.pins == 1 {
			c.idle.Remove(e.place)
			e.place, c.pinnedBytes = nil, c.pinnedBytes+e.sizeBytes
		}
		entries[i] = e
	}
	c.evict()
	return entries, nil
}

func (c *Cache) unpin(entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range entries {
		if e.pins--; e.pins == 0 {
			e.place, c.pinnedBytes = c.idle.PushBack(e), c.pinnedBytes-e.sizeBytes
		}
	}
	close(c.released)
	c.released = make(chan struct{})
}

func (c *Cache) holds(e *entry) bool {
	info, err := os.Stat(filepath.Join(c.dir, e.name))
	return err == nil && info.Size() == e.sizeBytes
}

// fill brings a pinned entry's file, unless another caller has meanwhile.
func (c *Cache) fill(ctx context.Context, e *entry, download func(*os.File) error) error {
	release, err := take(ctx, e.turn)
	if err != nil {
		return err
	}
	defer release()
	path := filepath.Join(c.dir, e.name)
	if c.holds(e) {
		return nil
	}
	scratch, err := c.scratch()
	if err != nil {
		return err
	}
	defer discard(scratch)
	if c.lender != "" && os.Link(filepath.Join(c.lender, e.name), path) == nil && c.holds(e) {
		return nil
	}
	if !c.borrow(e, scratch) {
		if err := errors.Join(diskError(scratch.Truncate(0)), download(scratch)); err != nil {
			return err
		}
	}
	if err := scratch.Sync(); err != nil {
		return diskError(err)
	}
	return diskError(os.Rename(scratch.Name(), path))
}

// borrow copies the lender's file, which may be on another file system.
func (c *Cache) borrow(e *entry, to *os.File) bool {
	if c.lender == "" {
		return false
	}
	f, err := os.Open(filepath.Join(c.lender, e.name))
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	n, err := io.Copy(io.NewOffsetWriter(to, 0), f)
	return err == nil && n == e.sizeBytes
}
