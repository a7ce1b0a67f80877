package pull

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// Source is a Stream as a log. It is safe for concurrent use.
type Source struct {
	stream         Stream
	looks          bool
	readAheadBytes int64
	log            *slog.Logger

	mu    sync.Mutex
	lanes []*lane // Of all the feeds that are open.
}

// New opens a source for a role. Its feeds read about readAheadBytes ahead together, and a batch of each partition at least.
func New(open Opener, role Role, readAheadBytes int64, log *slog.Logger) (*Source, error) {
	stream, err := open(role)
	if err != nil {
		return nil, err
	}
	return &Source{stream: stream, looks: role.Job == Look, readAheadBytes: readAheadBytes, log: log.With("pipeline", role.Pipeline)}, nil
}

// Consumes reports whether a stream is a Consumer that does.
func Consumes(stream Stream) bool {
	c, ok := stream.(Consumer)
	return ok && c.Consumes()
}

// Consumes reports whether what has been read cannot be read again.
func (s *Source) Consumes() bool { return Consumes(s.stream) }

// Topics lists the source's topics.
func (s *Source) Topics(ctx context.Context) ([]source.Topic, error) { return s.stream.Topics(ctx) }

// ErrCheckpoint refuses a start that the source does not have.
var ErrCheckpoint = errors.New("only Kafka and Kinesis start at a Hudi checkpoint; start at earliest, latest or a time")

// Locate returns the cursor that a start stands for now.
func (s *Source) Locate(ctx context.Context, topic source.Topic, partition int32, start source.Start) (*source.Cursor, error) {
	if start.Earliest() {
		return source.StoredCursor(""), nil
	}
	_, takes := s.stream.(interface{ StartsAtCheckpoints() })
	if _, ok := start.Checkpoint(); ok && !takes {
		return nil, failure.Fatalf("%w", ErrCheckpoint)
	}
	reader, err := s.stream.Open(ctx, topic, partition, "", start)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for ctx.Err() == nil {
		b, err := reader.Next(ctx)
		if err != nil {
			return nil, err
		}
		if b.Cursor != nil {
			return source.StoredCursor(b.Cursor(0)), nil
		}
	}
	return nil, ctx.Err()
}

// Probe returns what keeps a partition from being read after a cursor.
func (s *Source) Probe(ctx context.Context, topic source.Topic, partition int32, cursor string) error {
	reader, err := s.stream.Open(ctx, topic, partition, cursor, source.Start{})
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = reader.Next(ctx)
	return err
}

// Open returns a feed without end. A position that it is started at must be durable, since the source is told so.
func (s *Source) Open(topic source.Topic) source.Feed { return s.OpenUntil(topic, time.Time{}) }

// OpenUntil returns a feed whose partitions each end, with a chunk that is Last, once they have given all that they held at a time.
func (s *Source) OpenUntil(topic source.Topic, until time.Time) source.Feed {
	return s.open(topic, until)
}

func (s *Source) open(topic source.Topic, until time.Time) *feed {
	return &feed{source: s, topic: topic, until: until, ready: source.NewSignal(), lanes: map[int32]*lane{}}
}

// Release tells the source, soon, that all of a partition up to a cursor is durable. If the partition is not being read, its next start does.
func (s *Source) Release(topic string, partition int32, cursor string) {
	for _, l := range s.lanesOf(topic) {
		if l.partition == partition {
			l.release(cursor)
		}
	}
}

// Wake has a topic's readers look for records now, whatever their poll interval.
func (s *Source) Wake(topic string) {
	for _, l := range s.lanesOf(topic) {
		l.wake()
	}
}

// Close disconnects. The feeds must have been closed.
func (s *Source) Close() { s.stream.Close() }

func (s *Source) lanesOf(topic string) []*lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.lanes), func(l *lane) bool { return l.topic.Name != topic })
}

// shareBytes returns how much one partition may read ahead.
func (s *Source) shareBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.readAheadBytes/int64(max(len(s.lanes), 1)), 1)
}
