// Package pgwire answers SQL over PostgreSQL's wire protocol, version 3.0.
//
// It keeps a connection's state, and rewrites some of PostgreSQL's syntax. It grants nothing: whatever
// reads data goes to the engine as the connection's user, and is checked there after the rewriting.
package pgwire

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query"
)

const (
	// Protocol is the name that TLS knows the protocol by.
	Protocol = "postgresql"
	// MaxConnections bounds the clients that have logged in.
	MaxConnections = 500
	// maxStarting bounds the others, apart, so that a full server still takes a request to cancel.
	maxStarting    = 500
	startupTimeout = 10 * time.Second
	// writeTimeout drops a client that stops reading.
	writeTimeout  = time.Minute
	shutdownGrace = time.Second
)

// Options configure a Server.
type Options struct {
	Engine *query.Engine
	Users  *access.Directory
	TLS    *tls.Config // If set, clients must use it. It offers Protocol.
	Log    *slog.Logger
}

// Server serves clients on a socket.
type Server struct {
	Options
	listener net.Listener
	closing  context.Context
	close    context.CancelFunc
	running  sync.WaitGroup
	starting chan struct{} // Has an item for each connection that is yet to log in.

	longText    sync.Mutex
	sharedBytes atomic.Int64

	mu             sync.Mutex
	conns          map[uint32]*conn // Those that have logged in, by process id.
	parked         []*query.Cursor
	lastID         uint32
	maxConnections int
}

// Serve serves until Close.
func Serve(listener net.Listener, o Options) *Server {
	s := &Server{Options: o, listener: listener, starting: make(chan struct{}, maxStarting), conns: map[uint32]*conn{}, maxConnections: MaxConnections}
	s.closing, s.close = context.WithCancel(context.Background())
	s.running.Go(s.accept)
	return s
}

// Addr returns where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close cancels the running queries, tells each client, and waits for the connections to end.
func (s *Server) Close() error {
	s.close()
	err := s.listener.Close()
	s.running.Wait()
	return err
}

func (s *Server) accept() {
	for {
		select {
		case s.starting <- struct{}{}:
		case <-s.closing.Done():
			return
		}
		socket, err := s.listener.Accept()
		if err == nil {
			s.running.Go(func() { s.serve(socket) })
			continue
		}
		<-s.starting
		if errors.Is(err, net.ErrClosed) {
			return
		}
		s.Log.Warn("cannot accept a PostgreSQL connection", "error", err)
		select {
		case <-time.After(time.Second):
		case <-s.closing.Done():
		}
	}
}

func (s *Server) serve(socket net.Conn) {
	c := newConn(s, socket)
	defer func() { _ = c.socket.Close() }()
	_ = socket.SetDeadline(time.Now().Add(startupTimeout))
	defer context.AfterFunc(s.closing, func() {
		_ = socket.SetReadDeadline(time.Now())
		_ = socket.SetWriteDeadline(time.Now().Add(shutdownGrace))
	})()
	err := s.contain(c.startUp)
	<-s.starting
	if err == nil {
		_ = socket.SetDeadline(time.Time{})
		err = s.contain(c.run)
	}
	c.closePortals(true)
	c.give(c.usedBytes)
	s.mu.Lock()
	delete(s.conns, c.id)
	s.mu.Unlock()
	if s.closing.Err() != nil {
		err = errorf(adminShutdown, "tarn is shutting down")
	}
	if fatal, ok := errors.AsType[*sqlError](err); ok {
		c.send(fatal.response("FATAL"))
		c.flush()
	}
}

// contain lets a bug end one connection, as in net/http, and not the node's ingest with it.
func (s *Server) contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("a PostgreSQL connection met a bug", "error", cause, "stack", string(debug.Stack()))
			err = errorf(internalError, "tarn met a bug; see its log")
		}
	}()
	return work()
}

// admit gives a connection its place, and the key that cancels its queries.
func (s *Server) admit(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.maxConnections {
		return errorf(tooManyConnections, "the node has %d PostgreSQL connections, which is the limit; close some", s.maxConnections)
	}
	for c.id == 0 || s.conns[c.id] != nil {
		s.lastID = (s.lastID + 1) % (1 << 31)
		c.id = s.lastID
	}
	_, _ = rand.Read(c.secret[:])
	s.conns[c.id] = c
	return nil
}

func (s *Server) cancel(id uint32, secret []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.conns[id]; c != nil && subtle.ConstantTimeCompare(c.secret[:], secret) == 1 {
		if cancel := c.interrupt.Load(); cancel != nil {
			(*cancel)()
		}
	}
}
