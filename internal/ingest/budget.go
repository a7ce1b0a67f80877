package ingest

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// budget shares among the tables what the key indexes leave for uncommitted rows.
//
// From three quarters of that, tables that hold at least their share commit. Some table always does, so the
// large ones commit and the small flow on. A large one goes on too while its commit runs, but leaves them the last sixteenth,
// since that commit may be stuck. When all of it is spent, no table takes more until a commit has landed.
type budget struct {
	limitBytes int64
	indexes    *table.IndexPool
	// commits bounds the memory of the commits under way, since those of all tables may fall due at once.
	commits     *semaphore.Weighted
	commitBytes int64
	queued      atomic.Int32 // Commits that wait for that.

	mu               sync.Mutex
	heldBytes        int64
	holders, waiters map[*claim]struct{}
}

// claim is one table's part of a budget, which guards it.
type claim struct {
	heldBytes int64
	asked     bool // To commit what it holds.
	// changed signals that full may have another answer. A table that is idle would not ask.
	changed chan struct{}
}

func newClaim() *claim { return &claim{changed: make(chan struct{}, 1)} }

func (c *claim) signal() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func newBudget(limitBytes int64, indexes *table.IndexPool) *budget {
	commitBytes := max(limitBytes/8, 1)
	return &budget{
		limitBytes: limitBytes, indexes: indexes, commits: semaphore.NewWeighted(commitBytes), commitBytes: commitBytes,
		holders: map[*claim]struct{}{}, waiters: map[*claim]struct{}{},
	}
}

// roomBytes never falls to nothing, as it might with indexes that a full disk keeps in memory.
func (b *budget) roomBytes() int64 { return max(b.limitBytes-b.indexes.HeldBytes(), b.limitBytes/8) }

func commitMark(roomBytes int64) int64 { return roomBytes - roomBytes/4 }

func (b *budget) due(c *claim, roomBytes int64) bool {
	mark := commitMark(roomBytes)
	return b.heldBytes > mark && c.heldBytes*int64(len(b.holders)) >= mark
}

// ample reports whether no table has to commit for memory's sake, or waits for memory to do so.
func (b *budget) ample() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.heldBytes <= commitMark(b.roomBytes()) && b.queued.Load() == 0
}

// update records what a table holds now.
func (b *budget) update(c *claim, heldBytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heldBytes += heldBytes - c.heldBytes
	if c.heldBytes, c.asked = heldBytes, false; heldBytes > 0 {
		b.holders[c] = struct{}{}
	} else {
		delete(b.holders, c)
	}
	room := b.roomBytes()
	if b.heldBytes > commitMark(room) {
		for other := range b.holders {
			if other != c && !other.asked && b.due(other, room) {
				other.asked = true
				other.signal()
			}
		}
	}
	if b.heldBytes <= room {
		for other := range b.waiters {
			other.signal()
		}
		clear(b.waiters)
	}
}

// full reports whether a table must take nothing more for now, and commit its hot rows if it has any.
func (b *budget) full(c *claim, hot, committing bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	room := b.roomBytes()
	if b.heldBytes > room {
		b.waiters[c] = struct{}{}
		return true
	}
	return hot && b.due(c, room) && (!committing || b.heldBytes > room-room/16)
}

// attempt tries a table's commit when there is memory for it: the writer's buffers, and a compressed row group.
func (b *budget) attempt(ctx context.Context, c *claim, next *commit.Commit) (lake.Table, error) {
	b.mu.Lock()
	needBytes := min(4<<20+min(c.heldBytes, 64<<20)/2, b.commitBytes)
	b.mu.Unlock()
	b.queued.Add(1)
	err := b.commits.Acquire(ctx, needBytes)
	if b.queued.Add(-1); err != nil {
		return nil, failure.Retriablef("wait for the commits of other tables: %w", err)
	}
	defer b.commits.Release(needBytes)
	return next.Attempt(ctx)
}
