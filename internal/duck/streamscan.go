package duck

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	b "github.com/duckdb/duckdb-go-bindings"
)

// reading owns the goroutines that read streams for one run of a statement. It is nil for a run without streams.
type reading struct {
	ctx     context.Context // Its cause is the first error of any stream.
	cancel  context.CancelCauseFunc
	mu      sync.Mutex // Keeps a reader from starting while stop waits.
	readers sync.WaitGroup
}

func (r *reading) spawn(read func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.readers.Go(read)
	}
}

// failure returns what cut the streams short, or nil. DuckDB knows only its text.
func (r *reading) failure() error {
	if r == nil {
		return nil
	}
	return context.Cause(r.ctx)
}

// stop ends the readers, and wakes the scans that wait for them.
func (r *reading) stop() {
	if r != nil {
		r.mu.Lock()
		r.cancel(nil)
		r.mu.Unlock()
		r.readers.Wait()
	}
}

// streamScan hands the batches of a table's streams to any number of DuckDB's threads. It holds
// one batch for each stream. A thread that waits here stalls no other query, because each
// query's own caller works on it too.
type streamScan struct {
	reading *reading
	streams []Stream
	fields  []arrow.Field
	asked   []int // The table's columns in a batch.
	sources []int // Per output vector, the batch's column, or -1.

	ctx      context.Context
	cancel   context.CancelFunc
	start    sync.Once
	offers   chan offer // Closed once every stream has ended well.
	unclosed atomic.Int64
}

// offer is up to chunkRows rows, which a reader lends until they are copied.
type offer struct {
	piece
	copied chan<- struct{}
}

func newStreamScan(t *binding, columns []int) *streamScan {
	s := &streamScan{reading: t.session.reading.Load(), streams: t.streams, fields: t.fields, offers: make(chan offer)}
	s.ctx, s.cancel = context.WithCancel(s.reading.ctx)
	for c := range t.fields {
		if t.unprojected || slices.Contains(columns, c) {
			s.asked = append(s.asked, c)
		}
	}
	if len(s.asked) == 0 { // It only counts.
		s.asked = []int{0}
	}
	for _, c := range columns {
		s.sources = append(s.sources, slices.Index(s.asked, c))
	}
	return s
}

// fill writes the next rows. An empty chunk ends the scan.
func (s *streamScan) fill(out b.DataChunk) error {
	s.start.Do(s.open)
	select {
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case o, more := <-s.offers:
		if more {
			defer func() { o.copied <- struct{}{} }()
			for i, c := range s.sources {
				if c >= 0 {
					writeVector(b.DataChunkGetVector(out, b.IdxT(i)), s.fields[s.asked[c]].Type, []span{{o.batch.Column(c), o.first, o.end}}, copyText)
				}
			}
		}
		b.DataChunkSetSize(out, b.IdxT(o.end-o.first))
		return nil
	}
}

func (s *streamScan) open() {
	if len(s.streams) == 0 {
		close(s.offers)
	}
	s.unclosed.Store(int64(len(s.streams)))
	for _, stream := range s.streams {
		s.reading.spawn(func() {
			switch err := s.read(stream); {
			case s.ctx.Err() != nil:
			case err != nil:
				s.reading.cancel(err)
			case s.unclosed.Add(-1) == 0:
				close(s.offers)
			}
		})
	}
}

func (s *streamScan) read(stream Stream) error {
	copied := make(chan struct{}, 1)
	return stream.Read(s.ctx, slices.Clone(s.asked), func(batch arrow.RecordBatch) error {
		if err := s.check(batch); err != nil {
			s.reading.cancel(err)
			return err
		}
		for first, rows := 0, int(batch.NumRows()); first < rows; first += chunkRows {
			select {
			case s.offers <- offer{piece{batch, first, min(first+chunkRows, rows)}, copied}:
				<-copied
			case <-s.ctx.Done():
				return context.Cause(s.ctx)
			}
		}
		return nil
	})
}

func (s *streamScan) check(batch arrow.RecordBatch) error {
	const advice = "run the query again, and check that all nodes have the same version"
	if int(batch.NumCols()) != len(s.asked) {
		return fmt.Errorf("another node sent %d columns in the place of %d; %s", batch.NumCols(), len(s.asked), advice)
	}
	for i, c := range s.asked {
		if f, got := s.fields[c], batch.Column(i).DataType(); !fits(got, f.Type) {
			return fmt.Errorf("another node sent %v for column %q, which is %s; %s", got, f.Name, typeSQL(f.Type), advice)
		}
	}
	return nil
}
