package query

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/unit"
)

// Load is what an engine is doing, and has done.
type Load struct {
	Running, Queued int
	// HeldBytes are those of the results that callers have buffered.
	HeldBytes int64
	// Ended counts queries by how they ended: ok, failed, timeout, canceled, too_large or busy.
	Ended map[string]int64
	// Seconds is the time that ended queries took, and QueuedSeconds the part of it for which they waited.
	Seconds, QueuedSeconds float64

	// Stages run here and Leases are held here, for any member's queries.
	Stages, Leases int
	// Lists counts the segment lists that were sent to other members, by encoding.
	Lists map[string]int64
	// Spread counts the queries in which other members scanned segments, by Stats.Execution, and Restarts those that started over.
	Spread   map[string]int64
	Restarts int64
}

var outcomes = map[Reason]string{Timeout: "timeout", Canceled: "canceled", TooLarge: "too_large", Busy: "busy"}

func newLoad() Load {
	load := Load{Ended: map[string]int64{"ok": 0, "failed": 0}}
	load.Lists, load.Spread = map[string]int64{ProtoLists: 0, JSONLists: 0}, map[string]int64{Staged: 0, Fallback: 0}
	for _, outcome := range outcomes {
		load.Ended[outcome] = 0
	}
	return load
}

// ticket is a query's place in the engine. Engine.mu guards it.
type ticket struct {
	Running
	awaitsTables bool
	cancel       context.CancelCauseFunc
	// leastBytes is the least that watchMemory has seen while the query ran.
	leastBytes int64
	watched    bool
}

// admit waits for a slot, first come first served. Whatever it returns, leave must follow.
func (e *Engine) admit(ctx context.Context, t *ticket) error {
	e.mu.Lock()
	t.Queued = true
	if len(e.tickets) >= e.options.MaxConcurrent+e.options.MaxQueued {
		e.mu.Unlock()
		return errorf(Busy, "%d queries are running and %d waiting; try again later, or raise query.max_concurrent or query.max_queued",
			e.options.MaxConcurrent, e.options.MaxQueued)
	}
	e.tickets[t] = struct{}{}
	e.mu.Unlock()
	return e.takeSlot(ctx, t)
}

func (e *Engine) takeSlot(ctx context.Context, t *ticket) (err error) {
	since := time.Now()
	select {
	case e.slots <- struct{}{}:
	case <-ctx.Done():
		if err = ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
			err = errorf(Timeout, "the query's time ran out while it waited for %d others; try again later, or raise query.max_concurrent", e.options.MaxConcurrent)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t.Queued, t.awaitsTables = err != nil, false
	e.load.QueuedSeconds += time.Since(since).Seconds()
	return err
}

func (e *Engine) leave(t *ticket) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.tickets, t)
	if !t.Queued {
		<-e.slots
	}
}

func (e *Engine) count(since time.Time, failure *Error) {
	outcome := "ok"
	if failure != nil {
		outcome = cmp.Or(outcomes[failure.Reason], "failed")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.load.Ended[outcome]++
	e.load.Seconds += time.Since(since).Seconds()
}

func (e *Engine) countList(encoding string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.load.Lists[encoding]++
}

func (e *Engine) countSpread(s Stats) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.Execution != "" {
		e.load.Spread[s.Execution]++
	}
	if s.Restarted {
		e.load.Restarts++
	}
}

// hold takes room for a buffered result from what all queries share, or gives it back.
func (e *Engine) hold(sizeBytes int64) *Error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.load.HeldBytes+sizeBytes > e.resultBytes {
		return errorf(Busy, "the results that wait to be sent fill their %v; try again later, stream the result or raise memory.limit", unit.Bytes(e.resultBytes))
	}
	e.load.HeldBytes += sizeBytes
	return nil
}

func (e *Engine) nextID() string { return strconv.FormatInt(e.lastID.Add(1), 10) }

// Load returns the engine's counters.
func (e *Engine) Load() Load {
	e.mu.Lock()
	defer e.mu.Unlock()
	load := e.load
	load.Ended, load.Lists, load.Spread = maps.Clone(load.Ended), maps.Clone(load.Lists), maps.Clone(load.Spread)
	load.Stages, load.Leases = len(e.stages), e.leases.count()
	for t := range e.tickets {
		if t.Queued {
			load.Queued++
		} else {
			load.Running++
		}
	}
	return load
}

func (t *ticket) belongsTo(u *access.User) bool { return u.IsAdmin() || u != nil && u.Name == t.User }

// Running returns the queries that have not ended, oldest first. A reader gets only their own.
func (e *Engine) Running(u *access.User) (queries []Running) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for t := range e.tickets {
		if t.belongsTo(u) {
			queries = append(queries, t.Running)
		}
	}
	slices.SortFunc(queries, func(a, b Running) int { return cmp.Compare(a.ID, b.ID) })
	return queries
}

// Cancel ends those of Running that have this ID or ClientQueryID, and reports whether there were any.
func (e *Engine) Cancel(u *access.User, id string) (found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for t := range e.tickets {
		if t.belongsTo(u) && id != "" && (t.ID == id || t.ClientQueryID == id) {
			t.cancel(errorf(Canceled, "the query was canceled on request"))
			found = true
		}
	}
	return found
}
