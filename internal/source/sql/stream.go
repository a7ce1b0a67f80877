// Package sql reads a table or a query of PostgreSQL, MySQL or SQLite: once, or again and again on an increasing column.
//
// A cursor holds the column's last value, and which of the rows that tie on it were read, by the hashes of their content.
// Each poll starts at that value and not after it, so no tie is lost, whenever it arrives, and none is repeated.
// A one-time read goes by the primary key, and without one is a single tie. Where a cursor cannot say which rows
// were read, reading stops.
package sql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

const (
	defaultBatchRows = 4096
	// restFactor keeps the polls that go through a large tie to about a tenth of the database's time.
	restFactor = 10
)

// Stream is one topic of one partition. Each of its readers has a connection.
type Stream struct {
	settings  Settings
	db        database
	table     []string
	from      string
	origin    origin
	batchRows int
}

// Open makes no request.
func Open(settings Settings) (*Stream, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	db, err := settings.database()
	if err != nil {
		return nil, err
	}
	s := &Stream{settings: settings, db: db, batchRows: defaultBatchRows}
	s.table, _ = splitName(settings.Table) // Validate has checked it.
	s.origin, s.from = originOf(settings, s.table), qualified(db.quote, s.table)+" AS t"
	if settings.Table == "" {
		s.from = "(" + settings.query() + "\n) AS t" // The query may end in a comment.
	}
	return s, nil
}

// Topics implements pull.Stream.
func (s *Stream) Topics(context.Context) ([]source.Topic, error) {
	return []source.Topic{{Name: s.settings.TopicName(), Partitions: 1}}, nil
}

// Open implements pull.Stream. The reader connects when it is first asked for rows.
func (s *Stream) Open(_ context.Context, _ source.Topic, _ int32, cursor string, start source.Start) (_ pull.Reader, err error) {
	r := &reader{Stream: s, start: start, woken: make(chan struct{}, 1)}
	if cursor != "" {
		if r.at, err = parseCursor(cursor, s.origin); err != nil {
			return nil, err
		}
	}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r, nil
}

// Close implements pull.Stream.
func (s *Stream) Close() {}

var errSilent = errors.New("the database is silent")

type reader struct {
	*Stream
	// ctx outlives a call of Next, as a statement does. A call that is cancelled or times out ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// silence runs while Next waits for the database.
	silence *time.Timer
	woken   chan struct{}

	conn  session
	start source.Start
	at    *place // Nil until the start is known.
	// stored is a copy of at from the end of the last batch.
	stored *place
	scan   *scan
	// through is when the scan's rows were all there were, and began is when its statement began.
	through, began time.Time
	// rest is how long to wait before the next scan.
	rest time.Duration
}

func (r *reader) Next(ctx context.Context) (pull.Batch, error) {
	defer context.AfterFunc(ctx, func() { r.cancel(nil) })()
	if err := r.wait(r.rest, r.woken); err != nil {
		return pull.Batch{}, err
	}
	r.silence = time.AfterFunc(time.Duration(r.settings.Timeout), func() { r.cancel(errSilent) })
	defer r.silence.Stop()
	b, err := r.next()
	switch {
	case err == nil:
		return b, nil
	case ctx.Err() != nil:
		return pull.Batch{}, failure.Retriablef("%w", ctx.Err())
	case errors.Is(context.Cause(r.ctx), errSilent):
		err = failure.Retriablef("no rows came for %s; check the server, index the polled column, or raise source.sql.timeout", r.settings.Timeout)
	case !failure.IsClassified(err):
		err = r.db.classify(err)
	}
	what := "the query"
	if r.settings.Table != "" {
		what = "table " + r.settings.Table
	}
	return pull.Batch{}, fmt.Errorf("reading %s from %s: %w", what, r.db, err)
}

func (r *reader) wait(d time.Duration, woken <-chan struct{}) error {
	select {
	case <-time.After(d):
	case <-woken:
	case <-r.ctx.Done():
		return failure.Retriablef("%w", r.ctx.Err())
	}
	return nil
}

func (r *reader) alive() { r.silence.Reset(time.Duration(r.settings.Timeout)) }

func (r *reader) next() (b pull.Batch, err error) {
	fresh := r.scan == nil
	if fresh && (r.at == nil || !r.at.done) {
		if err := r.startScan(); err != nil {
			return b, err
		}
	}
	if fresh {
		r.stored = r.at.stored()
	}
	t, last := &trail{origin: r.origin, from: r.stored}, true
	r.rest = time.Duration(r.settings.PollInterval)
	if r.scan != nil {
		if b.Messages, last, err = r.scan.batch(t, r.batchRows); err != nil {
			return b, err
		}
		if r.scan.reread > maxListed {
			r.rest = max(r.rest, restFactor*time.Since(r.began))
		}
		if last {
			r.scan, r.at.done = nil, r.settings.Column == ""
			if err := r.conn.end(r.ctx); err != nil {
				return b, err
			}
		}
		r.stored = r.at.stored()
	}
	if r.at.done {
		r.disconnect()
	}
	if last {
		b.Through = r.through
	}
	// A scan that began before this call does not show what has come since.
	if b.AtEnd = r.at.done || last && fresh; !b.AtEnd {
		r.rest = 0
	}
	t.to, b.Cursor = r.stored, t.cursor
	return b, nil
}

// startScan leaves r.scan nil if there is nothing to read.
func (r *reader) startScan() error {
	r.through = time.Now()
	p, err := r.begin()
	if err != nil {
		return err
	}
	if r.at == nil {
		if r.at, err = r.startPlace(p); err != nil {
			return err
		}
	}
	var top tuple
	if r.settings.Delay > 0 {
		// A transaction that holds a value below the highest one visible took it before now, so it has the delay to commit in.
		if top, err = p.top(r.ctx, r.conn); err != nil {
			return err
		}
		if err := r.conn.end(r.ctx); err != nil || top == nil {
			return err
		}
		r.silence.Stop()
		if err := r.wait(time.Duration(r.settings.Delay), nil); err != nil {
			return err
		}
		r.alive()
		if p, err = r.begin(); err != nil {
			return err
		}
	}
	r.began = time.Now()
	r.scan = &scan{plan: p, conn: r.conn, at: r.at, top: top, allowRepeats: r.settings.AllowRepeats, alive: r.alive}
	return r.scan.start(r.ctx)
}

func (r *reader) begin() (_ *plan, err error) {
	// The server may have dropped a connection that was idle, which is no outage.
	if r.conn != nil && r.conn.begin(r.ctx) != nil {
		r.disconnect()
	}
	if r.conn == nil {
		if r.conn, err = r.db.connect(r.ctx); err != nil {
			return nil, err
		}
		if err := r.conn.begin(r.ctx); err != nil {
			return nil, err
		}
	}
	return r.plan(r.ctx, r.conn)
}

// startPlace returns the place that the empty cursor stands for.
func (r *reader) startPlace(p *plan) (_ *place, err error) {
	at := &place{by: p.byNames(), past: true}
	switch after := r.settings.StartAfter; {
	case r.start.Earliest() && after == "":
	case !p.polled():
		return nil, failure.Fatalf("a one-time read cannot start at %s; start at earliest", r.start)
	case r.start.Latest():
		at.value, err = p.top(r.ctx, r.conn)
	case !r.start.Earliest():
		if p.columns[p.by[0]].order != byTime {
			return nil, failure.Fatalf("only a server's column of dates or timestamps can start at a time; set source.sql.start_after to a value of %q", r.settings.Column)
		}
		at.value, at.past = tupleOf([]byte(r.start.Time(time.Now()).UTC().Format(serverTime))), false
	default:
		cell, err := r.db.literal(p.columns[p.by[0]], after)
		if err != nil {
			return nil, failure.Fatalf("%q cannot be a value of the column %q: %w; correct source.sql.start_after", after, r.settings.Column, err)
		}
		at.value = tupleOf(cell)
	}
	return at, err
}

func (r *reader) disconnect() {
	if r.conn != nil {
		r.conn.close()
		r.conn = nil
	}
}

// Wake implements pull.Waker.
func (r *reader) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// Done has nothing to do: the database is only read.
func (r *reader) Done(context.Context, string) error { return nil }

func (r *reader) Close() {
	r.disconnect()
	r.cancel(nil)
}
