package query

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/unit"
)

// Cursor is a running query, for one goroutine. Every error is an *Error.
//
// It gives up its slot, its session and its tables at the last row, at an error, and when its time
// runs out or it is canceled, whether or not anyone is reading. The last chunk stays valid even then.
type Cursor struct {
	Columns []duck.Column

	engine              *Engine
	ctx, callerCtx      context.Context
	request             Request
	user                string
	since, deadline     time.Time
	stats               Stats
	ticket              *ticket
	heldBytes, maxBytes int64
	describes           bool
	dispatch            *dispatch // Nil unless it is planned over a cluster.

	mu       sync.Mutex // Keeps the end of ctx from freeing what a call uses.
	rows     *duck.Rows
	releases []func() // Of what a query needs while it runs.
	closers  []func() // Of what its caller needs.
	ended    bool
	failure  *Error
	setback  *setback // The cause of failure, if it is one.
}

// Start begins one statement, once there is room for it. The caller closes the cursor. Every error is an *Error.
func (e *Engine) Start(ctx context.Context, r Request) (*Cursor, error) {
	return (&Cursor{engine: e, ctx: ctx, since: time.Now()}).begin(r, nil)
}

// StartOver is for a caller that got an error from the cursor, and has passed on none of its rows. If a node has failed and the
// query has yet to start over, it closes the cursor and returns another, within the same time limit. Otherwise it returns the error.
func (c *Cursor) StartOver(err error) (*Cursor, error) {
	c.mu.Lock()
	cause := c.setback
	c.mu.Unlock()
	if cause == nil || c.stats.Restarted {
		return nil, err
	}
	c.Close()
	return (&Cursor{engine: c.engine, ctx: c.callerCtx, since: c.since, deadline: c.deadline}).begin(c.request, cause)
}

func (c *Cursor) begin(r Request, after *setback) (*Cursor, error) {
	c.callerCtx, c.request = c.ctx, r
	if err := c.start(r, after); err != nil {
		defer c.Close()
		return nil, c.end(err)
	}
	stop := context.AfterFunc(c.ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		_ = c.end(c.ctx.Err()) // The next call returns it.
	})
	c.closers = append(c.closers, func() { stop() })
	return c, nil
}

// Describe returns what Start would take and give, and reads no row. Of r.Params only the types count,
// and there may be too few. Every error is an *Error.
func (e *Engine) Describe(ctx context.Context, r Request) (Description, error) {
	c := &Cursor{engine: e, ctx: ctx, since: time.Now(), describes: true}
	defer c.Close()
	var q prepared
	a, err := c.enter(r)
	if err == nil {
		q, err = c.prepare(a)
	}
	if err == nil && q.description.Columns == nil {
		err = errorf(Invalid, "the result's types are not known without a parameter's value; write that value into the query, or cast the column")
	}
	if err != nil {
		return Description{}, c.end(err)
	}
	return q.description, nil
}

// start begins anew, once, if a member fails before there is a row.
func (c *Cursor) start(r Request, after *setback) error {
	a, err := c.enter(r)
	if err != nil {
		return err
	}
	entered := len(c.releases)
	if after == nil {
		err = c.try(a)
		after, _ = errors.AsType[*setback](err)
	}
	if after != nil && c.ctx.Err() == nil {
		c.releaseFrom(entered)
		a.again, a.without = true, after.without
		err = c.try(a)
	}
	if err == nil && c.engine.peers != nil {
		c.engine.countSpread(c.stats)
	}
	return err
}

func (c *Cursor) try(a attempt) error {
	q, err := c.prepare(a)
	if err != nil {
		return err
	}
	if c.rows, err = q.run(); err != nil {
		return err
	}
	c.Columns, c.releases, c.closers = c.rows.Columns, append(c.releases, c.rows.Stop), append(c.closers, c.rows.Close)
	if c.dispatch.remote() {
		return c.rows.Await()
	}
	return nil
}

// attempt is a request that has been admitted, whose statement is SQL[start:end].
type attempt struct {
	Request
	db         *duck.DB
	start, end int
	// again is true in the second one, which leaves out a member if that is named.
	again   bool
	without string
}

// enter reads the request's variables, and waits for its turn.
func (c *Cursor) enter(r Request) (a attempt, err error) {
	if len(r.SQL) > MaxSQLBytes {
		return a, errorf(TooLarge, "the query is %d bytes long; the limit is %d", len(r.SQL), MaxSQLBytes)
	}
	if err := duck.CheckText(r.SQL); err != nil {
		return a, err
	}
	if a.start, a.end, err = r.Variables.takeFrom(r.SQL); err != nil {
		return a, err
	}
	a.Request = r
	a.db, err = c.admit(r)
	return a, err
}

// admit sets the query's limits, and takes a slot.
func (c *Cursor) admit(r Request) (*duck.DB, error) {
	e := c.engine
	db, err := e.open()
	if err != nil {
		return nil, err
	}
	c.maxBytes = min(int64(e.options.MaxResultSize), e.resultBytes)
	if limit := r.Variables.MaxResultBytes; limit > 0 {
		c.maxBytes = min(c.maxBytes, limit)
	}
	timeout, setting := time.Duration(e.options.Timeout), "query.timeout"
	if limit := r.Variables.Timeout; limit > 0 && limit < timeout {
		timeout, setting = limit, "timeoutMs"
	}
	if c.deadline.IsZero() {
		c.deadline = time.Now().Add(timeout)
	}
	ctx, cancel := context.WithCancelCause(c.ctx)
	ctx, stopTimer := context.WithDeadlineCause(ctx, c.deadline, errorf(Timeout, "the query did not finish in %v; narrow it or raise %s", timeout, setting))
	unwatch := context.AfterFunc(e.closing, func() { cancel(nil) })
	c.ctx, c.closers = ctx, []func(){e.running.Done, func() { cancel(nil); stopTimer(); unwatch() }}

	t := &ticket{Running: Running{ID: e.nextID(), ClientQueryID: r.Variables.ClientQueryID, SQL: r.SQL, Since: c.since}, cancel: cancel}
	if r.User != nil {
		t.User, c.user = r.User.Name, r.User.Name
	}
	c.ticket, c.stats, c.releases = t, Stats{ID: t.ID, Servers: 1}, []func(){func() { e.leave(t) }}
	return db, e.admit(ctx, t)
}

func (c *Cursor) releaseFrom(first int) {
	for _, release := range slices.Backward(c.releases[first:]) {
		release()
	}
	c.releases = c.releases[:first]
}

// end stops the query, unless it has ended, and returns why it did.
func (c *Cursor) end(cause error) error {
	if !c.ended {
		if c.ended = true; cause != nil {
			c.failure = c.engine.classify(c.ctx, cause)
			if c.ctx.Err() == nil {
				c.setback, _ = errors.AsType[*setback](cause)
			}
		}
		c.releaseFrom(0)
		if !c.describes || c.failure != nil {
			c.engine.count(c.since, c.failure)
		}
	}
	if c.failure != nil {
		return c.failure
	}
	return nil
}

// Next returns the next rows, or nil at the end. They are valid until the next call, or Close.
func (c *Cursor) Next() (*duck.Chunk, error) { return advance(c, (*duck.Rows).NextChunk) }

// NextArrow returns the next rows, or nil at the end. The caller releases them.
func (c *Cursor) NextArrow() (arrow.RecordBatch, error) { return advance(c, (*duck.Rows).NextArrow) }

func advance[T comparable](c *Cursor, next func(*duck.Rows) (T, error)) (none T, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended || c.ctx.Err() != nil {
		return none, c.end(c.ctx.Err())
	}
	rows, err := next(c.rows)
	if rows == none { // An interrupt may look like the end.
		return none, c.end(errors.Join(err, c.ctx.Err()))
	}
	return rows, nil
}

// ArrowSchema returns the schema of NextArrow's batches.
func (c *Cursor) ArrowSchema() (*arrow.Schema, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	schema, err := c.rows.ArrowSchema()
	if err == nil {
		return schema, nil
	}
	if failure := c.end(err); failure != nil {
		return nil, failure
	}
	return nil, c.engine.classify(c.ctx, err)
}

// Hold counts bytes that the caller adds to a buffer for the result, until Close. If there is no room for them, the query fails.
func (c *Cursor) Hold(sizeBytes int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var refusal *Error
	if c.heldBytes+sizeBytes > c.maxBytes {
		refusal = errorf(TooLarge, "the result is larger than %v; add a LIMIT, select fewer columns, stream it or raise %s", unit.Bytes(c.maxBytes), c.sizeSetting())
	} else if refusal = c.engine.hold(sizeBytes); refusal == nil {
		c.heldBytes += sizeBytes
		return nil
	}
	_ = c.end(refusal)
	return refusal
}

// Room returns the most bytes that Hold may still take.
func (c *Cursor) Room() int64 { return c.maxBytes - c.heldBytes }

func (c *Cursor) sizeSetting() string {
	switch c.maxBytes {
	case int64(c.engine.options.MaxResultSize):
		return "query.max_result_size"
	case c.engine.resultBytes:
		return "memory.limit"
	}
	return "maxQueryResponseSizeBytes"
}

// Stopped reports whether the cursor is closed, canceled or out of time. Any goroutine may ask.
func (c *Cursor) Stopped() bool { return c.ctx.Err() != nil }

// Stats are whole from the start, but for what other members find by key, which counts once they have answered.
func (c *Cursor) Stats() Stats {
	stats := c.stats
	if c.dispatch != nil {
		stats.addRead(c.dispatch.foundElsewhere())
	}
	return stats
}

// Close ends the query. It may be called again.
func (c *Cursor) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.end(c.ctx.Err())
	_ = c.engine.hold(-c.heldBytes)
	for _, closer := range slices.Backward(c.closers) {
		closer()
	}
	c.heldBytes, c.closers = 0, nil
}
