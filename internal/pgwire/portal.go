package pgwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

const (
	maxPortals = 256
	// watchAfter spares short queries the watching of their socket.
	watchAfter = 200 * time.Millisecond
)

// portal is a statement with its parameters, and what remains of its result.
type portal struct {
	*statement
	params  []query.Param
	formats formats
	held    bool // It outlives its transaction.

	opened  bool
	failure error   // Why its query was stopped while it waited.
	fields  []field // Nil for what has no result.
	ctx     context.Context
	cancel  context.CancelFunc
	cursor  *query.Cursor // Nil before it is opened, and after its last row.
	chunk   *duck.Chunk
	row     int // The next of the chunk.
}

func (p *portal) size() int {
	size := p.statement.size()
	for _, param := range p.params {
		size += len(param.Text) + 64
	}
	return size
}

func (p *portal) release() {
	if p.cursor != nil {
		p.cursor.Close()
	}
	if p.cancel != nil {
		p.cancel()
	}
	p.cursor, p.chunk = nil, nil
}

func (c *conn) portal(name string) (*portal, error) {
	if p := c.portals[name]; p != nil {
		return p, nil
	}
	return nil, errorf(invalidCursorName, "cursor %q does not exist", name)
}

func (c *conn) addPortal(name string, p *portal) error {
	if name == "" {
		c.closePortal("")
	} else if c.portals[name] != nil {
		return errorf(duplicateCursor, "cursor %q already exists", name)
	}
	if len(c.portals) >= maxPortals && name != "" {
		return errorf(programLimitExceeded, "the connection has %d cursors, which is the limit; close some", maxPortals)
	}
	if err := c.hold(len(name) + p.size()); err != nil {
		return err
	}
	c.portals[name] = p
	return nil
}

func (c *conn) closePortal(name string) {
	if p := c.portals[name]; p != nil {
		p.release()
		c.drop(len(name) + p.size())
		delete(c.portals, name)
	}
}

func (c *conn) closePortals(heldToo bool) {
	for name, p := range c.portals {
		if heldToo || !p.held {
			c.closePortal(name)
		}
	}
}

// interruptible lets a CancelRequest or the loss of the client end a portal, until done is called.
func (c *conn) interruptible(p *portal) (done func()) {
	if p.ctx == nil {
		p.ctx, p.cancel = context.WithCancel(c.server.closing)
	}
	c.interrupt.Store(&p.cancel)
	watched := make(chan struct{})
	watch := time.AfterFunc(watchAfter, func() {
		defer close(watched)
		// The end of the stream lies behind what the client has sent ahead, such as a Sync.
		if _, err := c.in.Peek(c.in.Size()); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			p.cancel()
		}
	})
	return func() {
		if c.interrupt.Store(nil); !watch.Stop() {
			_ = c.socket.SetReadDeadline(time.Now())
			<-watched
			_ = c.socket.SetReadDeadline(time.Time{})
		}
	}
}

// open finds a portal's fields. A query starts for that: describing it first would plan it twice.
func (c *conn) open(p *portal) (err error) {
	if err = cmp.Or(c.usable(p.statement), p.failure); err != nil || p.opened {
		return err
	}
	switch {
	case p.command != nil:
		p.fields, err = c.commandFields(p.command)
	case p.sql != "":
		err = c.start(p)
	}
	if err == nil && p.fields != nil {
		err = p.formats.check(len(p.fields))
	}
	if p.opened = err == nil; err != nil {
		p.release()
	}
	return err
}

func (c *conn) start(p *portal) error {
	if len(p.params) < p.paramCount {
		return errorf(undefinedParameter, "the query has a parameter $%d, but no value for it", p.paramCount)
	}
	request, err := c.request(p.statement, p.params)
	if err != nil {
		return err
	}
	defer c.interruptible(p)()
	if p.cursor, err = c.server.Engine.Start(p.ctx, request); err != nil {
		return err
	}
	if stats := p.cursor.Stats(); len(stats.Tables) > 0 {
		if c.last = stats; len(stats.CommittedShards) > 0 {
			stale := errorf(warning, "no node is feeding shard %s, so only its last commit was read; see tarn status", strings.Join(stats.CommittedShards, ", "))
			c.send((*pgproto3.NoticeResponse)(stale.response("WARNING")))
		}
	}
	p.fields, err = c.fieldsOf(p.cursor.Columns, p.sql)
	return err
}

func (c *conn) describePortal(name string) error {
	p, err := c.portal(name)
	if err == nil {
		err = c.open(p)
	}
	if err != nil {
		return err
	}
	p.told = signature(p.fields)
	c.sendFields(p.fields, p.formats)
	return nil
}

// execute sends at most limit rows, if that is positive.
func (c *conn) execute(p *portal, limit int) error {
	if err := c.open(p); err != nil {
		return err
	}
	if p.told != 0 && p.told != signature(p.fields) {
		// Drivers know these words, and prepare the statement again.
		return &sqlError{featureNotSupported, "cached plan must not change result type", "RevalidateCachedQuery"}
	}
	switch {
	case p.command != nil:
		tag, err := p.command.run(c, p)
		if err == nil {
			c.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
		}
		return err
	case p.sql == "":
		c.send(&pgproto3.EmptyQueryResponse{})
		return nil
	}
	sent, err := c.sendRows(p, p.formats, limit)
	switch {
	case err != nil:
	case p.cursor != nil:
		c.send(&pgproto3.PortalSuspended{})
	default:
		c.send(&pgproto3.CommandComplete{CommandTag: fmt.Append(nil, "SELECT ", sent)})
	}
	return err
}

// sendRows releases the portal after its last row. It closes one that fails, which must not pass for one that has ended.
func (c *conn) sendRows(p *portal, f formats, limit int) (sent int, err error) {
	defer c.interruptible(p)()
	for p.cursor != nil && err == nil && (limit <= 0 || sent < limit) {
		if p.chunk == nil || p.row == p.chunk.Rows {
			p.row = 0
			if p.chunk, err = p.cursor.Next(); p.chunk == nil {
				p.release()
			}
			continue
		}
		err = c.sendRow(p.chunk, p.row, p.fields, f)
		p.row++
		sent++
	}
	if err != nil {
		for name, other := range c.portals {
			if other == p {
				c.closePortal(name)
			}
		}
	}
	return sent, err
}
