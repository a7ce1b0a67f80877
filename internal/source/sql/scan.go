package sql

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

const (
	maxBatchBytes = 2 << 20
	// rowsPerSign is how many rows come between two signs of life.
	rowsPerSign = 64
)

// scan is one statement's pass over the rows from a place on. It moves the place as it goes.
type scan struct {
	*plan
	conn         session
	at           *place
	top          tuple
	allowRepeats bool
	// alive says that the database is answering.
	alive func()

	encoder *encoder
	full    layout
	byNames []string
	// sieve is set while the rows are those that tie with the place where the scan began.
	sieve *sieve
	// held is a row that was fetched and not used, and ended says that there are no more.
	held    [][]byte
	ended   bool
	fetched int
	// reread counts the rows that were passed over.
	reread int64
	// rank is the last row's last cell, in a poll.
	rank, scratch []byte
}

// start runs the statement, and finds out which rows of the first tie are new.
func (s *scan) start(ctx context.Context) error {
	s.encoder, s.full, s.byNames = newEncoder(s.plan), s.layout(len(s.columns)), s.plan.byNames()
	if err := s.checkPlace(); err != nil {
		return err
	}
	if err := s.query(ctx); err != nil {
		return err
	}
	switch {
	case s.at.value == nil || s.at.past:
	case s.at.read.listed():
		s.sieve = sieveOf(&s.at.read)
	default:
		return s.align(ctx)
	}
	return nil
}

// checkPlace compares the relation with what it was when the place was taken.
func (s *scan) checkPlace() error {
	switch at := s.at; {
	case at.value == nil:
	case !slices.Equal(at.by, s.byNames):
		if s.polled() {
			return failure.Fatalf("the stored cursor is a value of %q, which is now %q; change the column back, %s", at.by, s.byNames, startOver)
		}
		if !s.allowRepeats {
			return s.inexact("the primary key has changed")
		}
		*at = place{}
	case at.read.count > 0 && at.layout != s.layout(at.layout.Width):
		// With other columns, a key's row is a new version of it.
		if !s.allowRepeats && (!s.polled() || len(s.keys) == 0) {
			return s.inexact("columns have been dropped, renamed or moved")
		}
		at.read, at.layout = tally{}, s.full
	case at.read.count == 0:
		at.layout = s.full
	}
	return nil
}

func (s *scan) inexact(cause string) error {
	if s.polled() {
		return failure.Fatalf("cannot tell which of the rows that have the last value of %q were read, since %s; set source.sql.allow_repeats to read those "+
			"rows again, which does no harm to a table with a key, or run tarn reingest", s.columns[s.by[0]].name, cause)
	}
	return failure.Fatalf("cannot tell where the interrupted read stopped, since %s; set source.sql.allow_repeats to read all rows again, "+
		"which does no harm to a table with a key, or run tarn reingest", cause)
}

func (s *scan) query(ctx context.Context) error {
	s.held, s.ended = nil, false
	text, args := s.statement(s.at, s.top)
	return s.conn.query(ctx, text, args)
}

// align makes the sieve of a tie of which only a sketch is known. The rows that were read are nearly the tie's first so
// many, as its order is the same each time. The sketches say exactly how the two differ, or that they differ too much.
func (s *scan) align(ctx context.Context) error {
	var first tally
	var sum uint64
	for first.count < s.at.read.count {
		cells, err := s.fetch()
		if err != nil {
			return err
		}
		if cells == nil || !s.inFirstTie(cells) {
			s.held = cells
			break
		}
		hash := s.hash(cells)
		first.add(hash)
		sum += hash
	}
	s.reread += first.count
	s.sieve = &sieve{unread: map[uint64]int64{}, read: map[uint64]int64{}}
	if first.count == 0 {
		return nil
	}
	more, exact := first.sketched().minus(s.at.read.sketch)
	switch {
	case exact:
		for hash, n := range more {
			if n > 0 {
				s.sieve.unread[hash] = n
			} else {
				s.sieve.read[hash] = -n
			}
		}
		if len(s.sieve.unread) == 0 {
			s.sieve.present = first
			return nil
		}
		s.sieve.prefix, s.sieve.prefixSum = first.count, sum
	case s.allowRepeats:
		s.at.read = tally{}
	default:
		return s.inexact("hundreds of them have come, gone, changed or moved meanwhile")
	}
	// Rows that are due have gone by, so the statement runs again, on the same snapshot.
	for !s.ended {
		if _, err := s.fetch(); err != nil {
			return err
		}
	}
	return s.query(ctx)
}

func (s *scan) fetch() (cells [][]byte, err error) {
	if cells, s.held = s.held, nil; cells != nil || s.ended {
		return cells, nil
	}
	if s.fetched++; s.fetched%rowsPerSign == 0 {
		s.alive()
	}
	cells, err = s.conn.row()
	s.ended = cells == nil
	return cells, err
}

// inFirstTie reports whether a row ties with the place where the scan began.
func (s *scan) inFirstTie(cells [][]byte) bool {
	if !s.polled() {
		return true
	}
	rank := bytes.TrimPrefix(cells[len(s.columns)], []byte{sqliteInteger})
	return string(rank) == "0"
}

// hash stands for a row's content. It is stored.
func (s *scan) hash(cells [][]byte) uint64 {
	s.scratch = s.scratch[:0]
	for _, cell := range cells[:s.at.layout.Width] {
		if cell == nil {
			s.scratch = append(s.scratch, 0)
		} else {
			s.scratch = append(binary.AppendUvarint(s.scratch, uint64(len(cell))+1), cell...)
		}
	}
	return xxh3.Hash(s.scratch) % prime
}

// batch returns up to maxRows new rows. It looks one row ahead, so that the last batch is known for that.
func (s *scan) batch(t *trail, maxRows int) (msgs []record.Message, last bool, _ error) {
	t.by, t.layout, t.ties = s.byNames, s.full, s.ties
	now, sizeBytes := time.Now().UnixMilli(), 0
	for {
		cells, err := s.fetch()
		if err != nil {
			return nil, false, err
		}
		if s.sieve != nil && (cells == nil || !s.inFirstTie(cells)) {
			if err := s.leaveFirstTie(); err != nil {
				return nil, false, err
			}
		}
		if cells == nil || len(msgs) == maxRows || sizeBytes >= maxBatchBytes {
			s.held = cells
			return msgs, cells == nil, nil
		}
		due, err := s.advance(cells, t)
		if err != nil {
			return nil, false, err
		}
		if !due {
			s.reread++
			continue
		}
		m, err := s.encoder.message(cells)
		if err != nil {
			return nil, false, err
		}
		m.TimestampMs = now
		msgs, sizeBytes = append(msgs, m), sizeBytes+len(m.Key)+len(m.Value)
	}
}

var errReordered = failure.Retriablef("rows that tie came in two different orders within one transaction; if this lasts, set source.sql.key to columns that tell them apart")

// leaveFirstTie forgets the rows that have left the tie, so that they do not pile up, and so that one which changes back is read.
func (s *scan) leaveFirstTie() error {
	if s.sieve.prefix > 0 {
		return errReordered
	}
	if s.sieve.present.count > 0 { // Else the table may be half way through a reload.
		s.at.read = s.sieve.present
	}
	s.sieve = nil
	return nil
}

// advance moves the place past a row, and reports whether the row is new.
func (s *scan) advance(cells [][]byte, t *trail) (due bool, _ error) {
	var opened tuple
	if s.sieve == nil && s.opensTie(cells) {
		if err := s.checkFollows(cells); err != nil {
			return false, err
		}
		opened = appendTuple(s.at.value[:0], cells, s.by)
		s.at.by, s.at.value, s.at.past, s.at.layout = s.byNames, opened, !s.ties, s.full
		s.at.read.reset()
	}
	var hash uint64
	if s.ties {
		hash = s.hash(cells)
		due = s.sieve == nil || s.sieve.passes(hash)
		if s.sieve != nil && s.sieve.misled() {
			return false, errReordered
		}
		if !due {
			return false, nil
		}
		s.at.read.add(hash)
	}
	t.add(opened, hash)
	return true, nil
}

// opensTie reports whether a row outside the first tie has another value than the row before.
func (s *scan) opensTie(cells [][]byte) bool {
	if !s.polled() {
		return !s.ties || s.at.value == nil
	}
	if rank := cells[len(s.columns)]; !bytes.Equal(rank, s.rank) {
		s.rank = append(s.rank[:0], rank...)
		return true
	}
	s.scratch = appendTuple(s.scratch[:0], cells, s.by)
	return !s.columns[s.by[0]].loose && !bytes.Equal(s.scratch, s.at.value)
}

func (s *scan) checkFollows(cells [][]byte) error {
	if !s.polled() || s.columns[s.by[0]].follows == nil {
		return nil
	}
	var last []byte
	if s.at.value != nil {
		last = s.at.value.cells()[0]
	}
	c := &s.columns[s.by[0]]
	if err := c.follows(last, cells[s.by[0]]); err != nil {
		return failure.Fatalf("the column %q %w, so later rows would be missed; correct that row, or poll a query that leaves it out", c.name, err)
	}
	return nil
}
