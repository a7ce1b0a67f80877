package source

import (
	"context"
	"time"
)

// A Signal wakes one goroutine, now or when it next waits.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks. Several before one wait count as one.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await returns at the signal or at a time, and reports false if ctx has ended. A nil Signal and the zero time never come.
func (s Signal) Await(ctx context.Context, until time.Time) bool {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-s:
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
