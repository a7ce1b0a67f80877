package pipeline

import (
	"context"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
)

const commitWait = "commit"

// committer sees one commit at a time through its attempts.
type committer struct {
	current Commit
	waiters []chan struct{} // Closed when it has landed.
	running bool
	results chan error
	streak  failure.Streak
	failed  error // Set once a commit has failed for good.
	waits   *Waits
}

func (c *committer) idle() bool { return c.current == nil }

func (c *committer) begin(ctx context.Context, commit Commit, waiters []chan struct{}) {
	if c.current, c.waiters = commit, waiters; commit == nil {
		c.release()
	}
	c.retry(ctx, time.Now())
}

func (c *committer) release() {
	for _, waiter := range c.waiters {
		close(waiter)
	}
	c.waiters = nil
}

// retry starts an attempt if one is due.
func (c *committer) retry(ctx context.Context, now time.Time) {
	if commit := c.current; commit != nil && !c.running && c.streak.Due(now) {
		c.running = true
		go func() { c.results <- commit.Attempt(ctx) }()
	}
}

// settle takes an attempt's result, and returns it if it is final.
func (c *committer) settle(result error) error {
	c.running = false
	switch {
	case result == nil:
		c.current.Done()
		c.current, c.streak = nil, failure.Streak{}
		c.waits.resolve(commitWait)
		c.release()
	case failure.ClassOf(result) == failure.Retriable:
		c.streak.Fail(result, time.Now(), failure.DefaultMaxBackoff)
		c.waits.set(commitWait, commitWait, result)
	default:
		c.failed = result
		c.waits.clear(commitWait)
	}
	return c.failed
}

// finish waits until the current commit, if any, has landed, has failed, or ctx ends.
func (c *committer) finish(ctx context.Context) error {
	for !c.idle() {
		if !c.running && !sleep(ctx, time.Until(c.streak.RetryAt)) {
			c.waits.clear(commitWait)
			return failure.Fatalf("the last commit did not land in the time allowed for stopping, so its records will be read again: %w", c.streak.Err)
		}
		if c.retry(ctx, c.streak.RetryAt); c.settle(<-c.results) != nil {
			return c.failed
		}
	}
	return nil
}
