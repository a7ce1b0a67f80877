package pgwire

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query"
)

const (
	maxMessageBytes = 4 << 20
	flushBytes      = 64 << 10
	readAheadBytes  = 64 << 10
)

// conn is one client. Only interrupt, id and secret are used outside its goroutine.
type conn struct {
	server *Server
	socket net.Conn
	in     *bufio.Reader
	out    []byte
	broken error // Why nothing more can be sent.

	id        uint32
	secret    [4]byte
	interrupt atomic.Pointer[context.CancelFunc] // Of the statement that is running.
	user      *access.User

	settings, initial settings
	reported          map[string]string // The settings, as the client knows them.
	transaction
	statements   map[string]*statement
	portals      map[string]*portal
	heldBytes    int         // By the statements and portals.
	messageBytes int         // Of the latest message, if it is large.
	usedBytes    int         // By those, and a large row.
	last         query.Stats // Of the latest query that read a table.
}

func newConn(s *Server, socket net.Conn) *conn {
	return &conn{
		server: s, socket: socket, in: bufio.NewReaderSize(socket, readAheadBytes), transaction: transaction{status: idle},
		reported: map[string]string{}, statements: map[string]*statement{}, portals: map[string]*portal{},
	}
}

// run answers messages. An *sqlError that it returns is fatal, and yet to be sent.
func (c *conn) run() error {
	for skipping := false; c.broken == nil && c.server.closing.Err() == nil; {
		if !c.hasMessage() {
			c.parkPortals()
		}
		kind, body, err := c.read(maxMessageBytes)
		if err != nil {
			return err
		}
		message := newMessage(kind)
		if message == nil || message.Decode(body) != nil {
			return errorf(protocolViolation, "the client sent a message of type %q that is unknown or malformed", kind)
		}
		switch {
		case kind == 'X':
			return nil
		case kind == 'S':
			skipping = false
			c.ready()
		case kind == 'H':
			c.flush()
		case !skipping:
			if err = c.handle(message); err != nil && c.server.closing.Err() == nil {
				c.abort()
				c.send(asSQLError(err).response("ERROR"))
				skipping = kind != 'Q'
			}
			if kind == 'Q' && c.server.closing.Err() == nil {
				c.ready()
			}
		}
	}
	return c.broken
}

func newMessage(kind byte) pgproto3.FrontendMessage {
	switch kind {
	case 'Q':
		return &pgproto3.Query{}
	case 'P':
		return &pgproto3.Parse{}
	case 'B':
		return &pgproto3.Bind{}
	case 'D':
		return &pgproto3.Describe{}
	case 'E':
		return &pgproto3.Execute{}
	case 'C':
		return &pgproto3.Close{}
	case 'H':
		return &pgproto3.Flush{}
	case 'S':
		return &pgproto3.Sync{}
	case 'X':
		return &pgproto3.Terminate{}
	}
	return nil
}

func (c *conn) handle(message pgproto3.FrontendMessage) error {
	switch m := message.(type) {
	case *pgproto3.Query:
		return c.simpleQuery(m.String)
	case *pgproto3.Parse:
		return c.parse(m)
	case *pgproto3.Bind:
		return c.bind(m)
	case *pgproto3.Describe:
		if m.ObjectType == 'S' {
			return c.describeStatement(m.Name)
		}
		return c.describePortal(m.Name)
	case *pgproto3.Execute:
		p, err := c.portal(m.Portal)
		if err != nil {
			return err
		}
		return c.execute(p, int(int32(m.MaxRows)))
	case *pgproto3.Close:
		if m.ObjectType == 'S' {
			c.closeStatement(m.Name)
		} else {
			c.closePortal(m.Name)
		}
		c.send(&pgproto3.CloseComplete{})
	}
	return nil
}

func (c *conn) simpleQuery(sql string) error {
	c.closeStatement("")
	statements, err := c.server.parseStatements(sql)
	if err != nil {
		return err
	}
	if len(statements) == 0 {
		c.send(&pgproto3.EmptyQueryResponse{})
	}
	for _, s := range statements {
		p := &portal{statement: s}
		if err := c.addPortal("", p); err != nil {
			return err
		}
		if err := c.open(p); err != nil {
			return err
		}
		if p.fields != nil {
			c.sendFields(p.fields, nil)
		}
		if err := c.execute(p, 0); err != nil {
			return err
		}
	}
	c.closePortal("")
	return nil
}

// ready ends a round of messages, and with it a transaction that no BEGIN started.
func (c *conn) ready() {
	if c.status == idle {
		c.endTransaction(true)
	}
	for _, p := range parameters {
		if value := c.settings.get(p); p.reported {
			if known, ok := c.reported[p.name]; !ok || known != value {
				c.reported[p.name] = value
				c.send(&pgproto3.ParameterStatus{Name: p.name, Value: value})
			}
		}
	}
	c.send(&pgproto3.ReadyForQuery{TxStatus: c.status})
	c.flush()
}

// hasMessage reports whether the next one can be read without a wait.
func (c *conn) hasMessage() bool {
	ahead, _ := c.in.Peek(c.in.Buffered())
	return len(ahead) >= 5 && int(binary.BigEndian.Uint32(ahead[1:])) < len(ahead)
}

func (c *conn) read(limitBytes int) (kind byte, body []byte, err error) {
	c.give(c.messageBytes)
	c.messageBytes = 0
	if kind, err = c.in.ReadByte(); err == nil {
		body, err = c.readBody(limitBytes)
	}
	return kind, body, err
}

func (c *conn) readBody(limitBytes int) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header[:])) - len(header)
	if size < 0 || size > limitBytes {
		return nil, errorf(protocolViolation, "the client's message is %d bytes long; the limit is %d", size, limitBytes)
	}
	if size > readAheadBytes {
		if err := c.take(size); err != nil {
			_, _ = c.in.Discard(size) // Or the client may not get to read why.
			return nil, err
		}
		c.messageBytes = size
	}
	body := make([]byte, size)
	_, err := io.ReadFull(c.in, body)
	return body, err
}

func (c *conn) send(message pgproto3.BackendMessage) {
	out, err := message.Encode(c.out)
	if err != nil {
		c.broken = err
		return
	}
	if c.out = out; len(out) >= flushBytes {
		c.flush()
	}
}

func (c *conn) flush() {
	if c.broken == nil && len(c.out) > 0 {
		_ = c.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
		if c.server.closing.Err() != nil { // After the line above, which may have undone Close's deadline.
			_ = c.socket.SetWriteDeadline(time.Now().Add(shutdownGrace))
		}
		_, c.broken = c.socket.Write(c.out)
	}
	if c.out = c.out[:0]; cap(c.out) > 4*flushBytes {
		c.out = nil
	}
}
