package forward

import (
	"context"
	"log/slog"
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source"
)

// Plan is what one Forwarder works with. The caller closes the sinks and the spool, after the Forwarder has stopped.
type Plan struct {
	Settings
	// Name is the pipeline's.
	Name         string
	Subscription source.Subscription
	// Dial returns a new connection each time.
	Dial func() (Source, error)
	// Topic says how a topic's messages become events.
	Topic func(name string) Topic
	Sinks []Member
	// Spool is nil if the group has none.
	Spool   Spool
	Letters Letters
	// Mirror is a second consumer group that shows the offsets, or empty.
	Mirror string
	// Memory keeps the copy of the offsets that outlasts their expiry in the source.
	Memory Memory
	// QueueBytes bounds the events in memory.
	QueueBytes int
	Log        *slog.Logger
}

// Source is where a pipeline's topics are. Its errors are classified.
type Source interface {
	Topics(ctx context.Context) ([]source.Topic, error)
	Ranges(ctx context.Context, topic string) ([]source.Range, error)
	OffsetsAt(ctx context.Context, topic string, t time.Time) ([]int64, error)
	// Marks returns all that a consumer group has stored.
	Marks(ctx context.Context, group string) ([]source.Mark, error)
	StoreMarks(ctx context.Context, group string, marks []source.Mark) error
	Open(topic source.Topic) source.Feed
	Close()
}

// Cursored is a Source that has cursors, and whose offsets are only numbers. Its Ranges say -1 for an end that is unknown.
type Cursored interface {
	// Begin returns where a partition without a mark starts.
	Begin(ctx context.Context, topic source.Topic, partition int32, start source.Start) (source.Position, error)
	// OpenUntil returns a feed that ends with all that the topic held at a time.
	OpenUntil(topic source.Topic, until time.Time) source.Feed
	// HowToReset tells an operator how to start over.
	HowToReset() string
}

// Topic is how one topic's messages become events.
type Topic struct {
	// Policy is for the messages that a Renderer refuses, or that their source could not read.
	pipeline.Policy
	// NewRenderer is nil if messages go out as they are.
	NewRenderer func(partition int32) Renderer
}

// Renderer makes bodies for a prefix of msgs, of one message at least, as a pipeline.Stage's decoder would. A message whose
// body is nil is left out. The bodies are the caller's to keep. It is for one goroutine at a time.
type Renderer func(ctx context.Context, msgs []record.Message) (bodies [][]byte, _ error)

// Member is a sink of a group.
type Member struct {
	Name string
	// The highest Priority is tried first, and among equals the earlier member.
	Priority int
	// Timeout bounds one Send.
	Timeout time.Duration
	sink.Sink
}

// Spool keeps events on disk, in order. It is for one goroutine at a time, but for Size.
type Spool interface {
	// Append returns nil once events are durable, and keeps none of them. After an error it holds none of them, at least
	// until a crash. A spool at its max_size, or a full disk, is a retriable error.
	Append(events []record.Event) error
	// Next returns the next events in order, of one Append or a part, which are valid until the next call. It returns none once
	// all have been returned. A new process starts again at the oldest file. Damage is passed over, and told once.
	Next() (events []record.Event, damage []string, _ error)
	// Rewind has Next start again at the oldest file.
	Rewind()
	// Finished reports whether Release has anything to delete.
	Finished() bool
	// Release deletes the files whose events had all been returned before the last call of Next. It needs no free space.
	Release() error
	// Size returns the files and bytes on disk, and when the oldest event that Next has yet to pass was appended.
	Size() (files int, sizeBytes int64, oldest time.Time)
}

// Letters keeps a group's dead letters. Its errors are classified.
type Letters interface {
	// Put returns once letters are durable, and keeps none of them. It replaces an earlier letter of the same event.
	Put(ctx context.Context, letters []Letter) error
}

// Letter is an event that was given up on.
type Letter struct {
	record.Event
	// Sink is the one that refused it. It is empty if the message could not be rendered, and then Value is the source's.
	Sink  string
	Cause error
}

// Memory is a small file.
type Memory interface {
	// Load returns nil if nothing was ever stored.
	Load() ([]byte, error)
	// Store replaces the content atomically.
	Store(content []byte) error
}
