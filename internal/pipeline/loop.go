// Package pipeline is the one loop that moves a topic through a stage.
//
// The loop owns all waiting. Decoders and commits try once and return a
// classified error, so stopping, deadlines and commit timers work while
// something is stuck, and only the stuck partition waits. An offset advances
// only when the stage has taken its message.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pace"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// Stage is what a loop feeds. B is its batch of decoded messages. The loop
// calls every method from its own goroutine.
type Stage[B any] interface {
	// Decoder returns a function for another goroutine to call. It decodes a
	// prefix of msgs, and a partition has one running at a time.
	Decoder(partition int32) func(ctx context.Context, msgs []record.Message) (batch B, n int, err error)
	// Apply takes a batch whole or not at all. A poison error, here or from the
	// decoder, may be about any of the messages: the loop narrows it down.
	// A failure.Cut or failure.Yield has it try again.
	Apply(ctx context.Context, partition int32, batch B, peers Peers) error
	// Reject takes a message as a dead letter. decoded says whether it got as far as Apply.
	Reject(partition int32, msg *record.Message, decoded bool, cause error)
	// Retrying notes that a message will be tried again.
	Retrying()
	// Advance moves a partition on, over so many markers and absent offsets. It may move only the cursor.
	Advance(partition int32, to source.Position, markers, absent int64)
	// Full reports whether what is uncommitted has reached a limit.
	Full() bool
	// Freeze returns a commit of everything so far, or nil if there is nothing to do.
	// A periodic one may have work besides.
	Freeze(periodic bool) Commit
}

// Commit is a frozen part of a stage. There is one at a time.
type Commit interface {
	// Attempt runs on another goroutine, until it succeeds.
	Attempt(ctx context.Context) error
	// Done runs on the loop's goroutine after that.
	Done()
}

// Settings tunes a loop.
type Settings struct {
	Topic          string
	CommitInterval time.Duration
	Policy
	// Paused reports whether to take no messages for now. Do makes the loop ask again.
	Paused func() bool
	// StopGrace is how long a stopping loop retries its last commit. Zero means defaultStopGrace.
	StopGrace time.Duration
	// Abandon, as the cause with which Run's context ends, has the loop commit nothing more.
	Abandon error
	// CommitAtOnce has the first commit begin before anything is read, and not an interval later.
	CommitAtOnce bool
	// Gentle, if set, reports whether commits that nobody waits for should make room for other work. Any goroutine may call it.
	Gentle func() bool
}

const defaultStopGrace = 20 * time.Second

// Loop feeds one topic to a stage.
type Loop[B any] struct {
	Settings
	feed  source.Feed
	stage Stage[B]
	waits *Waits

	calls   chan func()
	stopped chan struct{} // Closed when the loop stops reading.
	over    chan struct{} // Closed after its last commit.
	decoded chan decoded[B]
	workers sync.WaitGroup
	awaited atomic.Bool // The stage, a caller or the loop's end waits for a commit.

	partitions []*partition
	commits    committer
	commitAt   time.Time
	asked      []chan struct{} // Callers of Commit, for whom the next one is.
	guests     []guest         // Callers of Between.
	guestWent  bool            // The last commit was a guest's.
	commitErr  error           // Why the last commit did not land.
	yielding   int             // Partitions that wait for others.
	rejected   int             // Dead letters in a row.
}

// New returns a loop without partitions. It reports what it retries to waits.
func New[B any](s Settings, feed source.Feed, stage Stage[B], waits *Waits) *Loop[B] {
	return &Loop[B]{
		Settings: s, feed: feed, stage: stage, waits: waits,
		calls: make(chan func()), stopped: make(chan struct{}), over: make(chan struct{}), decoded: make(chan decoded[B]),
		commits: committer{results: make(chan error, 1), waits: waits},
	}
}

// NoEnd is the end of a partition that is read until the loop is stopped.
const NoEnd = int64(1<<63 - 1)

// FeedsEnd is the end of a partition that is read up to a chunk that is Last.
const FeedsEnd = NoEnd - 1

// Add starts the next partition. Call it before Run, or through Do.
func (l *Loop[B]) Add(at source.Position, endOffset int64) {
	p := &partition{id: int32(len(l.partitions)), next: at.Offset, end: endOffset, limit: maxBatch}
	l.partitions = append(l.partitions, p)
	if p.next < p.end {
		l.feed.Start(p.id, at)
	}
}

// Do runs f on the loop's goroutine. It reports false if the loop or ctx ended first.
func (l *Loop[B]) Do(ctx context.Context, f func()) bool {
	done := make(chan struct{})
	select {
	case l.calls <- func() { f(); close(done) }:
		<-done
		return true
	case <-l.stopped:
	case <-ctx.Done():
	}
	return false
}

// Paced marks work as unhurried for as long as the loop is gentle and nothing waits for a commit.
func (l *Loop[B]) Paced(ctx context.Context) context.Context {
	return pace.While(ctx, func() bool { return l.Gentle != nil && !l.awaited.Load() && l.Gentle() })
}

// Commit returns once everything that the stage has taken is committed.
func (l *Loop[B]) Commit(ctx context.Context) error {
	landed := make(chan struct{})
	l.Do(ctx, func() { l.asked = append(l.asked, landed) })
	select {
	case <-landed:
		return nil
	case <-l.over:
		return l.commitErr
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// guest is a commit that is not the stage's.
type guest struct {
	begin  func() Commit
	landed chan struct{}
}

// Between lands a commit of the caller's between two of the stage's, which take turns with such.
// begin runs on the loop's goroutine, and may return nil. If the loop or ctx ends first it reports false, and the commit may yet land.
func (l *Loop[B]) Between(ctx context.Context, begin func() Commit) bool {
	landed := make(chan struct{})
	if !l.Do(ctx, func() { l.guests = append(l.guests, guest{begin, landed}) }) {
		return false
	}
	select {
	case <-landed:
		return true
	case <-l.over:
	case <-ctx.Done():
	}
	return false
}

func (l *Loop[B]) admitGuest(ctx context.Context) {
	for l.commits.idle() && len(l.guests) > 0 {
		l.commits.begin(ctx, l.guests[0].begin(), []chan struct{}{l.guests[0].landed})
		l.guests, l.guestWent = l.guests[1:], true
	}
}

// ErrUnfinished is in Run's error if it was stopped before partitions reached their ends.
var ErrUnfinished = errors.New("stopped before the end")

// Run reads until ctx ends, every partition is at its end, or an error is
// fatal. Then it commits what the stage has taken, unless it was the commit that failed.
func (l *Loop[B]) Run(ctx context.Context) error {
	defer close(l.over)
	// Commits outlive ctx, by the grace period.
	commitCtx, abandon := context.WithCancel(l.Paced(context.WithoutCancel(ctx)))
	defer abandon()
	abandoned := func() bool { return l.Abandon != nil && errors.Is(context.Cause(ctx), l.Abandon) }
	defer context.AfterFunc(ctx, func() {
		if abandoned() {
			abandon()
		}
		select {
		case <-time.After(cmp.Or(l.StopGrace, defaultStopGrace)):
			abandon()
		case <-commitCtx.Done():
		}
	})()

	decodeCtx, stopDecoding := context.WithCancel(ctx)
	err := l.read(decodeCtx, commitCtx)
	l.awaited.Store(true)
	close(l.stopped)
	stopDecoding()
	l.workers.Wait()
	for _, p := range l.partitions {
		p.release()
		l.waits.clear(p.waitKey())
	}
	if l.commitErr = l.commits.failed; l.commitErr != nil {
		return err
	}
	if l.commitErr = l.commits.finish(commitCtx); l.commitErr == nil && abandoned() {
		l.commitErr = l.Abandon
	} else if l.commitErr == nil {
		l.commits.begin(commitCtx, l.stage.Freeze(false), nil)
		l.commitErr = l.commits.finish(commitCtx)
	}
	if l.commitErr != nil && err != nil {
		// The commit's error leads: the caller must not act on the other as if all before it were committed.
		return fmt.Errorf("%w (it was stopping because: %s)", l.commitErr, err.Error())
	}
	return errors.Join(l.commitErr, err)
}

func (l *Loop[B]) read(ctx, commitCtx context.Context) error {
	if l.commitAt = time.Now(); !l.CommitAtOnce {
		l.commitAt = l.commitAt.Add(l.CommitInterval)
	}
	timer := time.NewTimer(l.CommitInterval)
	defer timer.Stop()
	var wakeAt time.Time
	for {
		now := time.Now()
		next, err := l.step(ctx, commitCtx, now)
		if err != nil || l.finished() {
			return err
		}
		if !next.Equal(wakeAt) {
			wakeAt = next
			timer.Reset(next.Sub(now))
		}
		select {
		case <-l.feed.Ready():
		case <-timer.C:
			wakeAt = time.Time{}
		case f := <-l.calls:
			f()
		case d := <-l.decoded:
			if d.p.decoding = false; ctx.Err() == nil && !l.Paused() {
				err = l.apply(ctx, d)
			}
		case result := <-l.commits.results:
			err = l.commits.settle(result)
		case <-ctx.Done():
			return l.unfinished()
		}
		if err != nil {
			return err
		}
	}
}

// step starts whatever can start, and returns when to look again if nothing happens.
func (l *Loop[B]) step(ctx, commitCtx context.Context, now time.Time) (wakeAt time.Time, _ error) {
	full := l.stage.Full()
	if !l.guestWent {
		l.admitGuest(commitCtx)
	}
	if periodic := !now.Before(l.commitAt); l.commits.idle() && (full || periodic || len(l.asked) > 0) {
		l.commits.begin(commitCtx, l.stage.Freeze(periodic), l.asked)
		l.commitAt, l.asked, l.guestWent, full = now.Add(l.CommitInterval), nil, false, l.stage.Full()
	}
	l.admitGuest(commitCtx)
	l.commits.retry(commitCtx, now)
	l.awaited.Store(full || len(l.asked)+len(l.guests)+len(l.commits.waiters) > 0)

	wakeAt = now.Add(time.Hour)
	wake := func(at time.Time) {
		if at.After(now) && at.Before(wakeAt) {
			wakeAt = at
		}
	}
	wake(l.commitAt)
	wake(l.commits.streak.RetryAt)
	for _, p := range l.partitions {
		if p.decoding || l.Paused() {
			continue
		}
		if err := l.refill(p, full); err != nil {
			return wakeAt, err
		}
		// A full stage takes nothing until the commit before it lands, which slows the fetch.
		wake(p.yield.retryAt)
		if wake(p.streak.RetryAt); len(p.chunk.Messages) > 0 && !full && p.streak.Due(now) && !now.Before(p.yield.retryAt) {
			l.decode(ctx, p)
		}
	}
	return wakeAt, nil
}

func (l *Loop[B]) finished() bool {
	for _, p := range l.partitions {
		if p.next < p.end {
			return false
		}
	}
	return true
}

func (l *Loop[B]) unfinished() error {
	var first *partition
	for _, p := range l.partitions {
		if p.end != NoEnd && p.next < p.end && (first == nil || first.cause() == nil && p.cause() != nil) {
			first = p
		}
	}
	switch {
	case first == nil:
		return nil
	case first.cause() != nil:
		return failure.Fatalf("%w, waiting at %s: %w", ErrUnfinished, l.place(first, first.next), first.cause())
	case first.end == FeedsEnd:
		return failure.Fatalf("%w, at %s", ErrUnfinished, l.place(first, first.next))
	}
	return failure.Fatalf("%w, at %s of %d", ErrUnfinished, l.place(first, first.next), first.end)
}

func (l *Loop[B]) place(p *partition, offset int64) string {
	return fmt.Sprintf("topic %s partition %d offset %d", l.Topic, p.id, offset)
}
