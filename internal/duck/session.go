package duck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	b "github.com/duckdb/duckdb-go-bindings"
)

const catalogPrefix = "tarn_session_"

// Session runs one query at a time. It is not safe for concurrent use.
type Session struct {
	db      *DB
	conn    b.Connection
	catalog string
	parse   b.PreparedStatement
	deparse b.PreparedStatement // Prepared when first needed.
	views   map[string]*view    // By folded name. They outlive a query, to spare the next one their creation.
	bound   []int64             // The slots that this query filled.
	owner   string              // The last user to whom it was handed.
	unwatch func()
	stopped bool // The clock: a transaction is open.

	ctx      context.Context
	streamed bool                    // A bound table reads streams.
	external bool                    // One reads files or streams.
	hotRows  int                     // That the bound tables have to scan.
	reading  atomic.Pointer[reading] // Of the running statement, for DuckDB's threads.

	plans map[string]*plan         // Of expressions, by their SQL and input types. They outlive a query too.
	idle  map[string]idleStatement // So do these, by their SQL.
	era   int                      // Counts the times that those were forgotten.
}

type view struct {
	// listing is the full name of one that was made for a user, to describe their tables.
	listing string
	slot    int64
	sql     string
	fields  []arrow.Field // Of the last table that was bound to it.
}

// Session returns a session whose work is interrupted when ctx ends. The
// caller must release it.
func (db *DB) Session(ctx context.Context) (*Session, error) {
	var s *Session
	db.mu.Lock()
	if n := len(db.idle); n > 0 {
		s, db.idle = db.idle[n-1], db.idle[:n-1]
	}
	db.mu.Unlock()
	if s == nil {
		s = &Session{db: db, catalog: fmt.Sprint(catalogPrefix, db.lastID.Add(1)), views: map[string]*view{}, idle: map[string]idleStatement{}}
		if err := s.open(); err != nil {
			return nil, fmt.Errorf("open a DuckDB session: %w", err)
		}
	}
	s.watch(ctx)
	return s, nil
}

func (s *Session) open() error {
	if b.Connect(s.db.db, &s.conn) == b.StateError {
		return errors.New("cannot connect")
	}
	schema := s.catalog + "." + QuoteName(s.db.namespace)
	err := exec(s.conn, fmt.Sprintf("ATTACH ':memory:' AS %s; CREATE SCHEMA %s; USE %[2]s", s.catalog, schema))
	if err == nil {
		s.parse, err = s.prepare("SELECT json_serialize_sql($1::VARCHAR, skip_null := true)::VARCHAR")
	}
	if err != nil {
		s.close()
	}
	return err
}

func (s *Session) watch(ctx context.Context) {
	s.ctx = ctx
	released, stopped := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		// DuckDB forgets an interrupt when a statement starts, so one is not enough.
		for {
			b.Interrupt(s.conn)
			select {
			case <-released:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	s.unwatch = func() {
		close(released)
		if !stop() {
			<-stopped
		}
	}
}

// Release lets go of the bound tables and gives the session back. Its Rows
// must have been closed.
func (s *Session) Release() {
	s.unwatch()
	for _, slot := range s.bound {
		if bound, ok := s.db.bindings.LoadAndDelete(slot); ok {
			bound.(*binding).pinner.Unpin()
		}
	}
	s.bound, s.ctx, s.streamed, s.external, s.hotRows = s.bound[:0], nil, false, false, 0
	s.reading.Store(nil)

	sound := s.startClock() == nil
	s.db.mu.Lock()
	keep := sound && len(s.db.idle) < maxIdleSessions
	if keep {
		s.db.idle = append(s.db.idle, s)
	}
	s.db.mu.Unlock()
	if !keep {
		s.close()
	}
}

func (s *Session) close() {
	b.DestroyPrepare(&s.parse)
	b.DestroyPrepare(&s.deparse)
	s.dropPlans()
	s.forgetStatements()
	// A failure leaves only some view definitions behind.
	_ = exec(s.conn, "USE memory; DETACH DATABASE IF EXISTS "+s.catalog)
	b.Disconnect(&s.conn)
}

// convert runs a statement that takes one text and gives another.
func convert(statement b.PreparedStatement, text string) (string, error) {
	if b.BindVarchar(statement, 1, text) == b.StateError {
		return "", errors.New("the query is not valid UTF-8")
	}
	var result b.Result
	defer b.DestroyResult(&result)
	if b.ExecutePrepared(statement, &result) == b.StateError {
		return "", newError(b.ResultError(&result))
	}
	chunk := b.FetchChunk(result)
	if chunk.Ptr == nil {
		return "", newError(b.ResultError(&result))
	}
	defer b.DestroyDataChunk(&chunk)
	return string(bytesAt(b.VectorGetData(b.DataChunkGetVector(chunk, 0)), 0)), nil
}

// Bind makes t the table of that name until Release. A name may be bound again while no Rows are open.
func (s *Session) Bind(name string, t Table) error {
	v := s.view(name)
	bound, err := newBinding(t)
	if err != nil {
		return err
	}
	bound.name = cmp.Or(t.Label, name)
	s.fill(v, bound)
	if s.hotRows += bound.hotRows; !slices.EqualFunc(v.fields, bound.fields, arrow.Field.Equal) {
		v.fields = bound.fields
		s.forgetStatements()
	}

	// Hot rows and deletes are found through the slot, so the text changes
	// only with the columns or the lists of files.
	return s.define(v, name, bound.selectSQL(v.slot))
}

func (s *Session) fill(v *view, bound *binding) {
	bound.session = s
	if old, ok := s.db.bindings.Swap(v.slot, bound); ok {
		old.(*binding).pinner.Unpin()
	}
	s.bound, s.streamed = append(s.bound, v.slot), s.streamed || len(bound.streams) > 0 || bound.unprojected
	s.external = s.external || s.streamed || bound.isUnion()
}

// startReading returns the owner of the streams that the next statement will open, or nil if none are bound.
func (s *Session) startReading() *reading {
	if !s.streamed {
		return nil
	}
	r := &reading{}
	r.ctx, r.cancel = context.WithCancelCause(s.ctx)
	s.reading.Store(r)
	return r
}

func (s *Session) view(name string) *view {
	if s.views[Fold(name)] == nil {
		s.views[Fold(name)] = &view{slot: s.db.lastID.Add(1)}
	}
	return s.views[Fold(name)]
}

func (s *Session) define(v *view, name, query string) error {
	sql := "CREATE OR REPLACE VIEW " + QuoteName(name) + " AS " + query
	if sql != v.sql {
		v.sql = ""
		if err := s.alter(sql); err != nil {
			return err
		}
		v.sql = sql
	}
	return nil
}

// alter changes the session's catalog.
func (s *Session) alter(sql string) error {
	s.forgetStatements()
	return exec(s.conn, sql)
}

// summon has other threads help with a statement: at once if its tables are large, and else if it turns out long.
func (s *Session) summon() (release func()) {
	if s.external || s.hotRows > morselsPerThread*chunkRows {
		return s.db.crew.summon(0)
	}
	return s.db.crew.summon(aloneFor)
}

// HandTo drops the views that others left and that a user does not see. The check of
// the user's SQL already keeps it from them: this is in case that has a hole.
func (s *Session) HandTo(user string, sees func(table string) bool) error {
	for name, v := range s.views {
		if s.owner == user || v.listing == "" && sees(name) {
			continue
		}
		if err := s.alter("DROP VIEW IF EXISTS " + cmp.Or(v.listing, QuoteName(name))); err != nil {
			return err
		}
		delete(s.views, name)
	}
	s.owner = user
	return nil
}

func (s *Session) prepare(sql string) (b.PreparedStatement, error) {
	var statement b.PreparedStatement
	if b.Prepare(s.conn, sql, &statement) == b.StateError {
		defer b.DestroyPrepare(&statement)
		return b.PreparedStatement{}, newError(b.PrepareError(statement))
	}
	return statement, nil
}
