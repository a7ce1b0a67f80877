package table

import (
	"context"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
)

// findPatience is how long a query waits for its turn at a key index. Only a stalled disk takes that long.
const findPatience = 250 * time.Millisecond

// Index finds a table's rows by key.
type Index interface {
	// Find takes an array for each of a View's Key. It answers for the table as it is
	// now, which may be later than that view, and returns nil if it cannot.
	Find(ctx context.Context, keys []arrow.Array) *Found
}

// Found is where the live rows of some keys are in a view. The positions ascend.
type Found struct {
	View  *View
	Files map[string][]int // By location.
	Hot   [][]int          // Parallel to View.Hot.
}

// turn orders the uses of a key index by queries with those that the shard's goroutine makes without the
// lock that guards its views. It is taken before that lock, and never held while waiting for anything else.
type turn chan struct{}

func (t turn) take() { t <- struct{}{} }
func (t turn) give() { <-t }

// Find is Index.Find for any goroutine. The shard's own must hold lock whenever it changes what a view shows,
// and files is called with it held.
func (s *Shard) Find(ctx context.Context, keys []arrow.Array, lock sync.Locker, files func() lake.Files) *Found {
	hashes := hashKeys(keys)
	select {
	case s.turn <- struct{}{}:
		defer s.turn.give()
	case <-time.After(findPatience):
		return nil
	case <-ctx.Done():
		return nil
	}
	lock.Lock()
	defer lock.Unlock()
	if !s.Upserts() || s.index.slots.parts == nil || s.index.share.lost != nil {
		return nil
	}
	rows := map[*segment][]int{}
	for _, key := range hashes {
		e, err := s.index.peek(key)
		if err != nil {
			return nil
		} else if e.state == live {
			at := s.locate(location{e.segment, e.row})
			rows[s.segments[at.segment]] = append(rows[s.segments[at.segment]], int(at.row))
		}
	}
	found := &Found{View: s.View(files()), Files: map[string][]int{}}
	for g, positions := range rows {
		slices.Sort(positions)
		if rows[g] = slices.Compact(positions); g.sealed() {
			found.Files[g.file.Location] = rows[g]
		}
	}
	for _, g := range s.hotSegments() {
		found.Hot = append(found.Hot, rows[g])
	}
	return found
}

// peek returns a key's entry, or an absent one. It changes nothing: what is on disk stays there.
func (x *index) peek(key keyHash) (entry, error) {
	p := x.slots.parts[int(key[0])&(len(x.slots.parts)-1)]
	if p.bytes == nil {
		p.bytes = make([]byte, lengthOf(p.size))
		if _, err := x.slots.file.backing.ReadAt(p.bytes, p.fileAt); err != nil {
			return entry{}, err
		}
	}
	numbers := x.slots.numbers
	tag := tagOf(key, numbers)
	for at, slot := p.probe(p.home(tag), tag, numbers); slot != 0; at, slot = p.probe(p.next(at), tag, numbers) {
		if e, err := x.entries.peek(uint32(slot&numbers) - 1); err != nil || e.key == key {
			return e, err
		}
	}
	return entry{}, nil
}

// peek copies an item that has been written.
func (a *paged[T]) peek(n uint32) (item T, err error) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&item)), unsafe.Sizeof(item))
	switch frame, at := a.pages[n/pageItems].frame, int64(n)*int64(len(bytes)); {
	case frame != 0:
		item = a.frames[frame][n%pageItems]
	case a.inTail(at):
		copy(bytes, a.tail[at-a.tailAt:])
	default:
		_, err = a.file.backing.ReadAt(bytes, at)
	}
	return item, err
}
