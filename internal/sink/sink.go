// Package sink is the contract between a group and the systems that it sends to. A subpackage has each kind.
//
// A sink tries once and classifies its error. It never waits for a system to come back: the group owns that.
package sink

import (
	"context"
	"time"

	"github.com/tarnstream/tarn/internal/record"
)

// Sink is for one goroutine at a time. It connects when it is first used.
type Sink interface {
	// Send returns nil once all the events are durable, in their order. It keeps none of them after it has returned,
	// which it does promptly when ctx ends. After an error any may have arrived; it sets done[i] for those
	// that it knows have, and never for one that follows another with its key which has not.
	// A poison error is about one or more of the others, and the same call with fewer events finds which.
	Send(ctx context.Context, events []record.Event, done []bool) error
	// Appetite says how much one Send should be given.
	Appetite() Appetite
	Close() error
}

// Appetite bounds a batch, which has one event at least. The bytes are by Event.SizeBytes.
type Appetite struct {
	Events, SizeBytes int
	// Linger is how long to wait for a batch to fill. Zero sends whatever there is.
	Linger time.Duration
}

// Error adds to a classified error what a group can act on.
type Error struct {
	// Name is one of the names below, or empty.
	Name string
	// RetryAfter is how long the system asked to be left alone, if it did.
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// The errors that a user may choose an answer for by name. Each has one class.
const (
	MissingTopic = "missing_topic" // Retriable. Only events for that topic are left not done.
	NotFound     = "not_found"     // Retriable: an HTTP 404.
	Throttled    = "throttled"     // Retriable.
	Timeout      = "timeout"       // Retriable.
	TooLarge     = "too_large"     // Poison.
	Rejected     = "rejected"      // Poison: the system finds the event invalid.
)

// Names lists them.
var Names = []string{MissingTopic, NotFound, Throttled, Timeout, TooLarge, Rejected}
