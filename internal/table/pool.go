package table

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tarnstream/tarn/internal/failure"
)

// IndexPool shares memory among the key indexes of a process. A nil pool has no limit.
//
// An index pages out only its own memory, on its own goroutine, so lookups take no lock. Those that have
// more than their share do so from a mark below the limit, which leaves the others room to claim theirs.
type IndexPool struct {
	limitBytes, markBytes int64
	create                func() (backing, error)
	readers               chan struct{} // A place for each file that is being read to load a table.

	heldBytes, slotBytes atomic.Int64
	holders              atomic.Int64

	mu     sync.Mutex
	shares map[*share]struct{}
}

// readerBytes is about what reading one file ahead takes.
const readerBytes = 10 << 20

// NewIndexPool returns a pool that pages to files in dir. They have no name there, and so end with the process.
func NewIndexPool(dir string, limitBytes int64) *IndexPool {
	return &IndexPool{
		limitBytes: limitBytes, markBytes: limitBytes - limitBytes/32, shares: map[*share]struct{}{},
		readers: make(chan struct{}, min(max(limitBytes/4/readerBytes, 2), int64(4*runtime.GOMAXPROCS(0)))),
		create: func() (backing, error) {
			file, err := os.CreateTemp(dir, "index-")
			if err != nil {
				return nil, err
			}
			if err := os.Remove(file.Name()); err != nil {
				return nil, errors.Join(err, file.Close())
			}
			readAtRandom(file)
			return file, nil
		},
	}
}

// HeldBytes returns the memory that the indexes have now.
func (p *IndexPool) HeldBytes() int64 {
	if p == nil {
		return 0
	}
	return p.heldBytes.Load()
}

// reader waits until one more file may be read to load a table.
func (p *IndexPool) reader(ctx context.Context) (release func(), _ error) {
	if err := ctx.Err(); err != nil {
		return nil, failure.Retriablef("load the table: %w", err)
	}
	if p == nil {
		return func() {}, nil
	}
	select {
	case p.readers <- struct{}{}:
		return func() { <-p.readers }, nil
	case <-ctx.Done():
		return nil, failure.Retriablef("wait for other tables to load: %w", ctx.Err())
	}
}

// Crowded signals that other indexes need memory that the shard's has. Trim gives it to them.
func (s *Shard) Crowded() <-chan struct{} { return s.index.share.crowded }

// Trim pages out what the shard's index has beyond its share. A shard that takes batches does that by itself.
func (s *Shard) Trim() {
	s.turn.take()
	defer s.turn.give()
	s.index.rest()
}

// Close gives up the key index, after which the shard takes no batch. Its views, and its seals, stay good.
func (s *Shard) Close() {
	s.turn.take()
	defer s.turn.give()
	s.index.close()
}

// share is one index's part of a pool.
type share struct {
	pool    *IndexPool
	crowded chan struct{}
	// Only the index changes these. Others read them to see whom to ask for memory.
	pageBytes, slotBytes atomic.Int64
	tableBytes           int64 // Cannot be paged.

	// filling is true while an index that has outgrown memory gets mostly new keys, as in a backfill.
	// Its old entries are then of little use, and their memory is better left to rows, for larger files.
	filling bool

	unwritten error // Why the last trim fell short.
	lost      error // Set for good once something could not be read back.
}

func (s *share) join(p *IndexPool) {
	if p == nil {
		return
	}
	s.pool, s.crowded = p, make(chan struct{}, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shares[s] = struct{}{}
	p.holders.Add(1)
}

func (s *share) leave() {
	p := s.pool
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.shares, s)
	p.holders.Add(-1)
	s.addPages(-int(s.pageBytes.Load()))
	s.addSlots(-int(s.slotBytes.Load()))
	s.addTable(-int(s.tableBytes))
	s.pool, s.filling = nil, false
}

func (s *share) addPages(sizeBytes int) {
	if s.pool != nil {
		s.pageBytes.Add(int64(sizeBytes))
		s.pool.heldBytes.Add(int64(sizeBytes))
	}
}

func (s *share) addSlots(sizeBytes int) {
	if s.pool != nil {
		s.slotBytes.Add(int64(sizeBytes))
		s.pool.slotBytes.Add(int64(sizeBytes))
		s.pool.heldBytes.Add(int64(sizeBytes))
	}
}

func (s *share) addTable(sizeBytes int) {
	if s.pool != nil {
		s.tableBytes += int64(sizeBytes)
		s.pool.slotBytes.Add(int64(sizeBytes))
		s.pool.heldBytes.Add(int64(sizeBytes))
	}
}

// tight reports whether slots should be packed closely, at the price of longer probes.
func (s *share) tight() bool { return s.pool != nil && s.pool.slotBytes.Load() > s.pool.limitBytes/2 }

// hogsPages goes by what the slots leave.
func (s *share) hogsPages() bool {
	p := s.pool
	return s.pageBytes.Load()*p.holders.Load() >= p.markBytes-p.slotBytes.Load()
}

// hogsSlots keeps a sixteenth of the pool for entries, so that those of a batch stay while it is applied.
func (s *share) hogsSlots() bool {
	p := s.pool
	room := p.markBytes - p.markBytes/16
	return p.slotBytes.Load() > room && s.slotBytes.Load()*p.holders.Load() >= room/2
}

func (s *share) excessPages() bool {
	// The entries of uncommitted rows must stay, since their commit changes them again. They take about half what the rows do.
	if s.filling && s.pageBytes.Load() > max(s.pool.limitBytes/8, (s.pool.limitBytes-s.pool.slotBytes.Load())/2) {
		return true
	}
	held := s.pool.HeldBytes()
	return s.pool != nil && held > s.pool.markBytes && (held > s.pool.limitBytes || s.hogsPages() && !s.hogsSlots())
}

func (s *share) excessSlots() bool {
	held := s.pool.HeldBytes()
	return s.pool != nil && held > s.pool.markBytes && (held > s.pool.limitBytes || s.hogsSlots())
}

// press asks those that have more than their share to give some up, since they may be idle.
func (s *share) press() {
	p := s.pool
	if p == nil || p.heldBytes.Load() <= (p.markBytes+p.limitBytes)/2 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for other := range p.shares {
		if other != s && (other.hogsPages() || other.hogsSlots()) {
			select {
			case other.crowded <- struct{}{}:
			default:
			}
		}
	}
}

func (s *share) err() error {
	if s.lost == nil && s.unwritten != nil {
		return failure.Retriablef("the key index has outgrown its share of memory, and cannot be paged to disk: %w; free space in data_dir, or raise memory.limit", s.unwritten)
	}
	return s.lost
}

type backing interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// spillFile is created when it is first written.
type spillFile struct{ backing backing }

func (f *spillFile) close() {
	if f.backing != nil {
		_ = f.backing.Close() // Nothing in it is wanted.
	}
}

func (s *share) write(f *spillFile, bytes []byte, at int64) (err error) {
	if f.backing == nil {
		if f.backing, err = s.pool.create(); err != nil {
			return err
		}
	}
	_, err = f.backing.WriteAt(bytes, at)
	return err
}

// read leaves zeros after an error, which read as absent keys. The shard then takes no batch, and commits nothing.
func (s *share) read(f *spillFile, bytes []byte, at int64) {
	if _, err := f.backing.ReadAt(bytes, at); err != nil {
		clear(bytes)
		s.lost = failure.Fatalf("the key index cannot be read back: %w; check the disk of data_dir, and run tarn resume, which builds it again", err)
	}
}
