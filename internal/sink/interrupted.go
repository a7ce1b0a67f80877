package sink

import (
	"context"
	"errors"

	"github.com/tarnstream/tarn/internal/failure"
)

// Interrupted returns the error of a Send whose context has ended. about names the system.
func Interrupted(ctx context.Context, about string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &Error{Name: Timeout, Err: failure.Retriablef("%s: no answer within the sink's timeout: %w", about, ctx.Err())}
	}
	return failure.Retriablef("%s: %w", about, ctx.Err())
}

// SetAll marks every event as done.
func SetAll(done []bool) {
	for i := range done {
		done[i] = true
	}
}
