// Package pull makes a log of a source that has no offsets: files, a queue, a database, a stream with ids of its own.
//
// Such a source marks its place with a cursor. This package numbers its records, and the number and the cursor
// enter one commit, so a crash keeps both or neither. The source is told to let go of a record only after that.
package pull

import (
	"context"
	"time"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// Stream is one pipeline's source. Its errors, and its readers', are classified, and nothing in it waits to try again.
type Stream interface {
	// Topics is called every few seconds. A topic's ID changes whenever its cursors would be about something else.
	Topics(ctx context.Context) ([]source.Topic, error)
	// Open reads a partition after a cursor that one of its batches gave. The empty cursor stands for start.
	Open(ctx context.Context, topic source.Topic, partition int32, cursor string, start source.Start) (Reader, error)
	Close()
}

// Reader reads one partition, for one goroutine. After an error it is closed, and another is opened at the last cursor.
type Reader interface {
	// Next returns the next records, a few megabytes at most. After a batch that is AtEnd it may wait for its poll interval.
	Next(ctx context.Context) (Batch, error)
	// Done says that all up to a cursor is durable, so the source may forget it. A reader that only looks is never told.
	// It may be called beside Next, more than once for a cursor, and for one that an earlier reader gave.
	// It may follow a Next that was cancelled or failed for good.
	Done(ctx context.Context, cursor string) error
	Close()
}

// Batch is a run of records, which may be empty.
type Batch struct {
	// Messages are the caller's to keep. It sets their offsets.
	Messages []record.Message
	// Cursor returns the place after the first n messages. It is called seldom, at any later time, and from any goroutine.
	// A cursor is UTF-8 text that names its format's version, and a newer one is refused. It is never empty, even in an empty
	// batch, where it pins what start stood for. Only an empty batch may leave Cursor nil, which says that the place has not moved.
	Cursor func(n int) string
	// AtEnd says that the source had nothing more, at some time after Next was called.
	AtEnd bool
	// Through, if set, is a time such that all that the source held then is in this batch or an earlier one.
	// A source that may grow as fast as it is read, and so never be AtEnd, sets it so that --once ends.
	Through time.Time
}

// Waker is a Reader that waits for a poll interval.
type Waker interface {
	// Wake makes the Next that is waiting, or else the next one, look at the source at once. It is called beside Next, and does not block.
	Wake()
}

// Consumer is a Stream whose records may be gone for every reader after Done, as a queue's are.
type Consumer interface {
	// Consumes reports whether they are. The source then serves one reader, and cannot be read again.
	Consumes() bool
}

// Repeater is a Stream that may give the same records in the same order whenever it reads after a cursor, as a log does.
type Repeater interface {
	// Repeats reports whether it does. A forwarded event then keeps its id when it is sent again after a restart.
	Repeats() bool
}

// Role says for whom a Stream is opened. Each has a Stream of its own, and they do not share their places.
type Role struct {
	Pipeline string
	// Job is Table, Forward or Look.
	Job string
}

// The jobs of a Role.
const (
	Table   = "table"
	Forward = "forward"
	// Look is a reader that is never told Done, and should leave no trace at the source: a reingest's, for one.
	Look = "look"
)

// Opener opens a pipeline's Stream, and makes no request.
type Opener func(Role) (Stream, error)
