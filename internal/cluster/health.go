package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnstream/tarn/internal/failure"
)

// health is how one of the two loops that talk to Kafka is doing.
type health struct {
	log *slog.Logger
	// failing and recovered are its messages for the log.
	failing, recovered string
	// tried is closed once waiting longer for a first success makes no sense.
	tried chan struct{}

	mu      sync.Mutex
	err     error
	reached bool
	started bool
}

func newHealth(log *slog.Logger, failing, recovered string) *health {
	return &health{log: log, failing: failing, recovered: recovered, tried: make(chan struct{})}
}

// report takes the outcome of a step, as a classified error. Of a run of like failures it logs the first.
func (h *health) report(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	code, answered := errors.AsType[*kerr.Error](err)
	// A broker says such things while it makes the topic, or loads the group.
	passing := answered && code.Retriable
	switch {
	case passing && !h.started:
		h.err = err
		return
	case err != nil && (h.err == nil || !h.started || isFatal(err) != isFatal(h.err)):
		h.log.Warn(h.failing, "error", err)
	case err == nil && h.err != nil && h.started:
		h.log.Info(h.recovered)
	}
	h.err, h.reached = err, err == nil || answered && !passing
	h.start()
}

func (h *health) start() {
	if !h.started {
		h.started = true
		close(h.tried)
	}
}

func (h *health) state() (reached bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reached, h.err
}

// await waits for the first outcome, and returns it if trying again will not help.
func (h *health) await(ctx context.Context) error {
	select {
	case <-h.tried:
	case <-ctx.Done():
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.started && h.err != nil {
		h.log.Warn(h.failing, "error", h.err)
	}
	h.start()
	if isFatal(h.err) {
		return h.err
	}
	return nil
}

func isFatal(err error) bool { return err != nil && failure.ClassOf(err) == failure.Fatal }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
