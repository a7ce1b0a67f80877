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
	pages []page[T]
	queue []queued // The pages in memory, in the order of eviction.
	clock uint32   // Counts fetches, and wraps.
	file  spillFile
}

type page[T any] struct {
	items  *[pageItems]T // Nil unless in memory.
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
	if i := int(n / pageItems); i < len(a.pages) {
		// Through a variable, or the compiler would check for nil again by loading the page's first line.
		if items := a.pages[i].items; items != nil {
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
		a.pages = append(a.pages, make([]page[T], missing)...)
		s.addTable((cap(a.pages) - before) * int(unsafe.Sizeof(a.pages[0])))
	}
	a.clock++
	p, q := &a.pages[i], queued{page: i, since: a.clock}
	p.items, p.usedAt = new([pageItems]T), a.clock
	bytes := bytesOf(p.items)
	s.addPages(len(bytes))
	if p.stored {
		s.read(&a.file, bytes, int64(i)*int64(len(bytes)))
		q.sum = xxh3.Hash(bytes)
	}
	a.queue = append(a.queue, q)
	return &p.items[n%pageItems]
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
		bytes := bytesOf(p.items)
		if !p.stored || q.sum != xxh3.Hash(bytes) {
			if err := s.write(&a.file, bytes, int64(q.page)*int64(len(bytes))); err != nil {
				p.stored, a.queue = false, append(a.queue, q) // The file may have half of it.
				return false, err
			}
		}
		p.items, p.stored = nil, true
		s.addPages(-len(bytes))
		return true, nil
	}
	return false, nil
}
