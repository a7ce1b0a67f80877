package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/table"
)

// awaitLatest returns once the named tables hold all that their sources did, if the request asks for that.
// The query's slot is another's meanwhile.
func (c *Cursor) awaitLatest(r Request, names []string) error {
	switch {
	case !r.Variables.WaitForLatest:
		return nil
	case !r.Variables.AsOf.IsZero():
		return errorf(Invalid, "asOf reads the past and waitForLatest the present; set only one of them")
	case len(names) == 0:
		return nil
	}
	if err := c.engine.stepAside(c.ticket); err != nil {
		return err
	}
	all, ctx := errgroup.WithContext(c.ctx)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		tables := []string{name}
		for logical, parts := range c.engine.options.LogicalTables {
			if sameName(name)(logical) {
				tables = parts
			}
		}
		if r.User.Sees(name) && !isGlob(name) { // Any other does not exist.
			all.Go(func() error { return c.engine.catchUp(ctx, r, name, tables) })
		}
	}
	if err := all.Wait(); err != nil {
		return err
	}
	return c.engine.takeSlot(c.ctx, c.ticket)
}

// stepAside moves a query from its slot to the queue, so that however many wait for their tables, the slots stay free for others.
func (e *Engine) stepAside(t *ticket) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	waiting := 0
	for other := range e.tickets {
		if other.awaitsTables {
			waiting++
		}
	}
	if waiting >= max(e.options.MaxQueued, 1) {
		return errorf(Busy, "%d queries are waiting for their tables to catch up; try again later, or raise query.max_queued", waiting)
	}
	t.Queued, t.awaitsTables = true, true
	<-e.slots
	return nil
}

// catchUp waits for the tables behind a name.
func (e *Engine) catchUp(ctx context.Context, r Request, name string, tables []string) error {
	err := e.tables.CatchUp(ctx, tables)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	message := err.Error()
	if !r.User.IsAdmin() {
		// A cause may quote a record, a path or another table.
		message = fmt.Sprintf("table %s has not caught up; an admin can see the cause", name)
		if told, ok := errors.AsType[tellable](err); ok && len(tables) == 1 && tables[0] == name {
			message = told.ForReader()
		}
	}
	if ctx.Err() != nil {
		return errorf(Timeout, "waitForLatest ran out of time: %s", message)
	}
	return errorf(Execution, "waitForLatest: %s", message)
}

// tellable is an error that has words for a user who sees its table and nothing else.
type tellable interface {
	error
	ForReader() string
}

// view returns a table at the instant that a request asks for, and notes how fresh that is. shown is its name to the user.
func (e *Engine) view(ctx context.Context, p *pinned, r Request, name, shown string) (v *table.View, err error) {
	if at := r.Variables.AsOf; at.IsZero() {
		v, err = e.tables.View(ctx, name, 0)
	} else {
		v, err = e.tables.ViewAt(ctx, name, at)
	}
	// While the query waited for its slot, the table may have dropped what it had not committed, to read it again.
	stale := func() bool { return err == nil && r.Variables.WaitForLatest && v.FreshAsOf.Before(p.since) }
	if stale() {
		if err := e.stepAside(p.ticket); err != nil {
			return nil, err
		}
		if err := e.catchUp(ctx, r, shown, []string{name}); err != nil {
			return nil, err
		}
		if err := e.takeSlot(ctx, p.ticket); err != nil {
			return nil, err
		}
		if v, err = e.tables.View(ctx, name, 0); stale() {
			return nil, errorf(Busy, "waitForLatest: table %q is being loaded again; try again", shown)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("table %q: %w", shown, err)
	}
	if p.views++; p.views == 1 || v.FreshAsOf.Before(p.stats.FreshAsOf) {
		p.stats.FreshAsOf = v.FreshAsOf
	}
	if v.Committed && !slices.Contains(p.stats.Committed, shown) {
		p.stats.Committed = append(p.stats.Committed, shown)
	}
	return v, nil
}
