package kafka

import (
	"maps"
	"slices"
	"time"
)

// turnLength is how long a feed that was let in may take from all its partitions, which may need to see each other.
const turnLength = 20 * time.Millisecond

// turns bounds the chunks that are out, over all feeds. Unpacked, and then decoded, a chunk is many
// times what it was in the read-ahead, and hundreds of tables may be ready for one at the same moment.
//
// A feed never waits for its own chunks, nor for those that are stuck. The client's lock guards it.
type turns struct {
	limitBytes int
	stuckAfter time.Duration
	loans      map[*loan]struct{}
	waiting    []*feed
	timer      *time.Timer // Set while any wait, since one that is called may not come, and a holder may get stuck.
}

// turn is a feed's state in turns.
type turn struct {
	outBytes       int
	since          time.Time
	called, queued bool
}

// loan is a chunk that is out.
type loan struct {
	feed      *feed
	since     time.Time
	sizeBytes int
}

func (t *turns) roomFor(f *feed, now time.Time) bool {
	outBytes := 0
	for l := range t.loans {
		if l.feed != f && now.Sub(l.since) < t.stuckAfter {
			outBytes += l.sizeBytes
		}
	}
	return outBytes < t.limitBytes
}

// admit reports whether f may take a chunk. If not, f is made ready when it may.
func (t *turns) admit(f *feed, now time.Time) bool {
	if f.turn.outBytes > 0 && now.Sub(f.turn.since) < turnLength {
		return true
	}
	first := f.turn.called || len(t.waiting) == 0
	if f.turn.called = false; first && t.roomFor(f, now) {
		f.turn.since = now
		return true
	}
	if !f.turn.queued {
		f.turn.queued, t.waiting = true, append(t.waiting, f)
	}
	t.watch(f.client)
	return false
}

// resize sets the size of a loan, which is zero once it is given back, and calls the next feed if there is room.
func (t *turns) resize(l *loan, sizeBytes int) {
	l.feed.turn.outBytes += sizeBytes - l.sizeBytes
	if l.sizeBytes = sizeBytes; sizeBytes > 0 {
		t.loans[l] = struct{}{}
	} else {
		delete(t.loans, l)
	}
	t.call()
}

func (t *turns) call() {
	if len(t.waiting) > 0 && t.roomFor(t.waiting[0], time.Now()) {
		f := t.waiting[0]
		t.waiting, f.turn.called, f.turn.queued = slices.Delete(t.waiting, 0, 1), true, false
		f.ready.Raise()
	}
}

func (t *turns) watch(c *Client) {
	if t.timer != nil || len(t.waiting) == 0 {
		return
	}
	t.timer = time.AfterFunc(time.Millisecond, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		t.timer = nil
		t.call()
		t.watch(c)
	})
}

func (t *turns) leave(f *feed) {
	t.waiting = slices.DeleteFunc(t.waiting, func(other *feed) bool { return other == f })
	maps.DeleteFunc(t.loans, func(l *loan, _ struct{}) bool { return l.feed == f })
}
