package table

import (
	"unsafe"

	"github.com/zeebo/xxh3"
)

const (
	// pageItems makes a page of entries one block of a disk, which is what an update of an old key costs.
	pageItems = 64
	// keptPages is how many pages must be fetched after one was last used, before it may leave memory.
	keptPages = 8
)

// paged is an array of a type without pointers, whose pages are in memory or in a file.
//
// It reads and writes the file itself. A mapping would be less code, but the kernel decides how much
// of one is resident, and answers a full disk with a signal.
type paged[T any] struct {
	// pages has no pointers, which the garbage collector would scan for all that is on disk too.
	pages  []page
	frames []*[pageItems]T // The first is not used.
	unused []uint32        // Frames that are nil.
	spare  *[pageItems]T   // Was paged out last, and serves the next.
	queue  []queued        // The pages in memory, in the order of eviction.
	clock  uint32          // Counts fetches, and wraps.
	file   spillFile
	// tail is what has been paged out from tailAt on, and waits to be written in one call.
	tail   []byte
	tailAt int64
}

type page struct {
	frame  uint32 // Zero unless in memory.
	usedAt uint32
	stored bool
}

type queued struct {
	page, since uint32
	// sum is that of the file's copy. Callers write through pointers, so only it tells that a page has changed.
	sum uint64
}

func bytesOf[T any](items *[pageItems]T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(items)), unsafe.Sizeof(*items))
}

// resident returns an item, or nil if it must be fetched.
func (a *paged[T]) resident(n uint32) *T {
	if i := int(n / pageItems); i < len(a.pages) && a.pages[i].frame != 0 {
		// Through a variable, or the compiler would check for nil by loading the page's first line.
		if items := a.frames[a.pages[i].frame]; items != nil {
			a.pages[i].usedAt = a.clock
			return &items[n%pageItems]
		}
	}
	return nil
}

// fetch brings in an item's page. One that was never stored is zero.
func (a *paged[T]) fetch(n uint32, s *share) *T {
	i := n / pageItems
	if missing := int(i) + 1 - len(a.pages); missing > 0 {
		before := cap(a.pages)
		a.pages = append(a.pages, make([]page, missing)...)
		s.addTable((cap(a.pages) - before) * int(unsafe.Sizeof(a.pages[0])))
	}
	a.clock++
	p, q := &a.pages[i], queued{page: i, since: a.clock}
	p.frame, p.usedAt = a.newFrame(), a.clock
	items := a.frames[p.frame]
	bytes := bytesOf(items)
	s.addPages(len(bytes))
	if p.stored {
		if at := int64(i) * int64(len(bytes)); a.inTail(at) {
			copy(bytes, a.tail[at-a.tailAt:])
		} else {
			s.read(&a.file, bytes, at)
		}
		q.sum = xxh3.Hash(bytes)
	}
	a.queue = append(a.queue, q)
	return &items[n%pageItems]
}

func (a *paged[T]) newFrame() uint32 {
	items := a.spare
	if a.spare = nil; items == nil {
		items = new([pageItems]T)
	} else {
		clear(items[:])
	}
	if len(a.frames) == 0 {
		a.frames = append(a.frames, nil)
	}
	if last := len(a.unused) - 1; last >= 0 {
		frame := a.unused[last]
		a.frames[frame], a.unused = items, a.unused[:last]
		return frame
	}
	a.frames = append(a.frames, items)
	return uint32(len(a.frames) - 1)
}

// evict pages out one page, if there is any to spare. One that was used while it waited waits again.
func (a *paged[T]) evict(s *share) (bool, error) {
	if len(a.queue) <= 2*keptPages {
		return false, nil
	}
	for range 2 * len(a.queue) {
		q := a.queue[0]
		a.queue = a.queue[1:]
		p := &a.pages[q.page]
		if a.clock-p.usedAt < keptPages || int32(p.usedAt-q.since) > keptPages {
			q.since = a.clock
			a.queue = append(a.queue, q)
			continue
		}
		bytes := bytesOf(a.frames[p.frame])
		if !p.stored || q.sum != xxh3.Hash(bytes) {
			if err := a.store(bytes, int64(q.page)*int64(len(bytes)), s); err != nil {
				p.stored, a.queue = false, append(a.queue, q) // The file may have half of it.
				return false, err
			}
		}
		a.spare, a.frames[p.frame], a.unused = a.frames[p.frame], nil, append(a.unused, p.frame)
		p.frame, p.stored = 0, true
		s.addPages(-len(bytes))
		return true, nil
	}
	return false, nil
}

// tailPages is how many new pages of a backfill are written at once.
const tailPages = 32

func (a *paged[T]) inTail(at int64) bool { return a.tailAt <= at && at < a.tailAt+int64(len(a.tail)) }

func (a *paged[T]) store(page []byte, at int64, s *share) error {
	end := a.tailAt + int64(len(a.tail))
	switch {
	case a.inTail(at):
		copy(a.tail[at-a.tailAt:], page)
		return nil
	case at < end || !s.filling:
		return s.write(&a.file, page, at)
	case at > end || len(a.tail) == tailPages*len(page):
		if err := s.write(&a.file, a.tail, a.tailAt); err != nil {
			return err
		}
		a.tail, a.tailAt = a.tail[:0], at
	}
	a.tail = append(a.tail, page...)
	return nil
}
