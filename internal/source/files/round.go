package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// restlessSettles is for how many settle times a file that keeps changing holds back the end.
const restlessSettles = 10

// round is what the last listing left to do.
type round struct {
	listedAt time.Time
	ready    []file
	waiting  map[uint64]waiter
	// through is Batch.Through once the ready files are read.
	through time.Time
	// pause is the wait before the next listing.
	pause time.Duration
}

// waiter is a file that is new or changed.
type waiter struct {
	stamp uint32
	// absentAt is when the listing before the first to show it began, and stillSince when its stamp was first seen.
	absentAt, firstSeen, stillSince time.Time
	unfinished, warned              bool
	// tried keeps a file that is listed but cannot be opened from being asked for without a pause.
	tried bool
}

// poll waits if it is time to, lists, and sorts out what is ready.
func (r *reader) poll(ctx context.Context) (pull.Batch, error) {
	select {
	case <-time.After(r.round.pause):
	case <-r.woken:
	case <-ctx.Done():
		return pull.Batch{}, failure.Retriablef("%w", ctx.Err())
	}
	began := r.now()
	found, err := r.list(ctx)
	if err != nil {
		return pull.Batch{}, err
	}
	last, now := r.round, r.now()
	if last.listedAt.IsZero() && len(found.files) == 0 {
		r.log.Info("no file matches yet", "paths", found.barren)
	}
	r.round = round{listedAt: began, through: began, waiting: map[uint64]waiter{}, pause: time.Duration(r.settings.Poll)}
	atEnd := true
	for id, f := range found.files {
		e, known := r.known.Now()[id]
		if e.goneAt != 0 {
			e.goneAt = 0
			r.set(id, e)
		}
		if known && e.stamp == f.stamp && !e.midway() {
			continue
		}
		w, seen := last.waiting[id]
		if !seen {
			w = waiter{absentAt: last.listedAt, firstSeen: now}
		}
		if !seen || w.stamp != f.stamp {
			w.stamp, w.stillSince, w.unfinished, w.tried = f.stamp, now, false, false
		}
		atEnd = !r.place(f, &w, now) && atEnd
		r.round.waiting[id] = w
	}
	slices.SortFunc(r.round.ready, func(a, b file) int { return cmp.Or(a.modified.Compare(b.modified), strings.Compare(a.path, b.path)) })
	if b := r.forget(found, now); len(b.Messages) > 0 {
		r.round.pause = 0
		return b, nil
	}
	return pull.Batch{AtEnd: atEnd}, nil
}

// place makes a file ready or lets it wait, and reports whether it holds back the end.
func (r *reader) place(f file, w *waiter, now time.Time) bool {
	settle := time.Duration(r.settings.Settle)
	need := settle
	if w.unfinished {
		need = time.Duration(r.settings.Patience)
	}
	left := need - w.stillFor(f, now)
	switch {
	case left <= 0 || InStore(f.path): // An object is never seen in part.
		r.round.ready = append(r.round.ready, f)
		if !w.tried {
			r.round.pause = 0
		}
		w.tried = true
		return true
	case w.unfinished || now.Sub(w.firstSeen) > restlessSettles*settle:
		if !w.warned {
			r.log.Warn("a file is still being written, and is left until it is finished", "file", f.path)
		}
		w.warned = true
		return false
	}
	r.round.pause = min(r.round.pause, left)
	if w.absentAt.Before(r.round.through) {
		r.round.through = w.absentAt
	}
	return true
}

// stillFor goes by the later of the file's own times, or if that is in the future, by what has been seen.
func (w waiter) stillFor(f file, now time.Time) time.Duration {
	return max(min(now.Sub(f.modified), now.Sub(f.changed)), now.Sub(w.stillSince))
}

// await leaves an unfinished file until it changes, or patience ends.
func (r *reader) await(f file) {
	w := r.round.waiting[f.id()]
	w.unfinished = true
	r.round.waiting[f.id()] = w
}

// forget notes the files that are gone, and drops those that have long been, unless a folder may only be unmounted.
// It returns the dead letter of one that went before all of it was read.
func (r *reader) forget(found listing, now time.Time) pull.Batch {
	for id, e := range r.known.Now() {
		switch _, there := found.files[id]; {
		case there:
		case e.goneAt == 0:
			if e.goneAt = now.Unix(); e.midway() {
				cause := fmt.Errorf("%s is gone or matches no longer, and only its first %d records were read; the rest are read if it returns", e.partial, e.records)
				return r.batch(id, []record.Message{Letter(e.partial, cause, now)}, func(int) entry { return e })
			}
			r.set(id, e)
		case len(found.barren) == 0 && now.Sub(time.Unix(e.goneAt, 0)) > time.Duration(r.settings.Remember):
			r.known.Delete(id)
			r.moved = true
		}
	}
	return pull.Batch{}
}
