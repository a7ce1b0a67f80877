package query

import (
	"context"
	"errors"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
)

// Cursor is a running query, for one goroutine. Every error is an *Error.
type Cursor struct {
	Columns []duck.Column

	engine  *Engine
	ctx     context.Context
	stats   Stats
	rows    *duck.Rows
	closers []func()
}

// Start begins one statement, once there is room for it. The caller closes the cursor. Every error is an *Error.
func (e *Engine) Start(ctx context.Context, r Request) (*Cursor, error) {
	db, err := e.enter()
	if err != nil {
		return nil, e.classify(ctx, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(e.options.Timeout), errTimeout)
	stop := context.AfterFunc(e.closing, cancel)
	c := &Cursor{engine: e, ctx: ctx, closers: []func(){e.running.Done, cancel, func() { stop() }}}
	if err := c.start(db, r); err != nil {
		defer c.Close()
		return nil, e.classify(ctx, err)
	}
	return c, nil
}

func (c *Cursor) start(db *duck.DB, r Request) error {
	session, err := db.Session(c.ctx)
	if err != nil {
		return err
	}
	pinned := &pinned{}
	c.closers = append(c.closers, pinned.release, session.Release)
	statement, err := check(session, r.SQL)
	if err != nil {
		return err
	}
	if err := c.engine.pin(c.ctx, pinned, session, statement, r); err != nil {
		return err
	}
	c.stats = pinned.stats
	if c.rows, err = session.Query(r.SQL); err != nil {
		return err
	}
	c.Columns, c.closers = c.rows.Columns, append(c.closers, c.rows.Close)
	return nil
}

// Next returns the next rows, or nil at the end.
func (c *Cursor) Next() (*duck.Chunk, error) {
	chunk, err := c.rows.NextChunk()
	if err = errors.Join(err, c.ctx.Err()); err != nil {
		return nil, c.engine.classify(c.ctx, err)
	}
	return chunk, nil
}

// Stats are whole from the start.
func (c *Cursor) Stats() Stats { return c.stats }

// Close ends the query. It may be called again.
func (c *Cursor) Close() {
	for i := len(c.closers) - 1; i >= 0; i-- {
		c.closers[i]()
	}
	c.closers = nil
}
