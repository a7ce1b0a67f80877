package forward

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source"
)

// courier takes parcels to the sinks or the spool, and the spool to the sinks. It is one goroutine, which is what keeps the order.
type courier struct {
	*Forwarder
	queue   *queue
	cursors *cursors
	marker  *marker
	// patient outlasts the context that stops the courier, so that a batch on its way need not be sent twice.
	patient context.Context

	backlog  bool // The spool may hold events, behind which new ones must go.
	hand     load
	spooling failure.Streak
}

// load is parcels that have been taken from a queue, and those of their events that have yet to go anywhere.
type load struct {
	parcels []*parcel
	events  []record.Event
	buffer  []record.Event
}

// run returns nil once the queue is over and the spool is empty.
func (c *courier) run(ctx context.Context) (err error) {
	// Even without a spool, the offsets may tell of one that has been taken out of the settings.
	for c.backlog = true; err == nil; err = ctx.Err() {
		if err = c.awaitResume(ctx); err != nil {
			break
		}
		if c.backlog {
			err = c.drain(ctx)
		} else if len(c.hand.parcels) == 0 && c.queue.over() {
			return nil
		} else {
			err = c.forward(ctx)
		}
		if err != nil {
			break
		}
	}
	return err
}

// forward sends one load, or spools it, or waits.
func (c *courier) forward(ctx context.Context) error {
	c.release(ctx)
	_, next := c.group.pick(nil)
	if until, err := c.takeLoad(ctx, next.Appetite()); err != nil {
		return err
	} else if len(c.hand.parcels) == 0 {
		c.setState(Running)
		c.await(ctx, until, c.queue.changed)
		return nil
	}
	var err error
	if c.hand.events, err = c.send(ctx, c.hand.events); err != nil {
		return err
	}
	if len(c.hand.events) == 0 {
		c.setState(Running)
		c.finishLoad()
		return nil
	}
	if spooled, err := c.spoolLoad(); spooled || err != nil {
		return err
	}
	c.setState(Waiting)
	until := c.group.due()
	if c.Spool != nil && c.spooling.RetryAt.Before(until) {
		until = c.spooling.RetryAt
	}
	c.await(ctx, until, nil)
	return nil
}

// takeLoad fills the hand, if it is empty and the queue has anything. Otherwise it may return when to ask again.
func (c *courier) takeLoad(ctx context.Context, a sink.Appetite) (until time.Time, _ error) {
	// After a crash, the spool may turn out to be further on than the offsets were.
	if len(c.hand.parcels) > 0 {
		c.hand.events = slices.DeleteFunc(c.hand.events, func(e record.Event) bool { return e.Offset < c.cursors.get(e.Origin).taken })
		return until, nil
	}
	c.hand.parcels, until = c.queue.take(a, time.Now())
	c.hand.buffer = c.hand.buffer[:0]
	var letters []Letter
	for _, p := range c.hand.parcels {
		taken := c.cursors.get(p.origin).taken
		first := slices.IndexFunc(p.events, func(e record.Event) bool { return e.Offset >= taken })
		if letters = append(letters, p.letters...); first >= 0 {
			c.hand.buffer = append(c.hand.buffer, p.events[first:]...)
		}
	}
	c.hand.events = c.hand.buffer
	return until, c.post(ctx, letters)
}

// finishLoad moves the offsets past a load that has no events left.
func (c *courier) finishLoad() {
	for _, p := range c.hand.parcels {
		c.cursors.change(p.origin, func(at *cursor) { at.next = p.next })
	}
	c.queue.giveBack(c.hand.parcels)
	c.hand.parcels, c.hand.events = nil, nil
}

// send returns the events that no sink would take. Everything before them must have been sent.
// It goes a batch at a time, so that the offsets follow a slow sink, and a stop or a pause need not wait for it.
func (c *courier) send(ctx context.Context, events []record.Event) (rest []record.Event, _ error) {
	for len(events) > 0 {
		if err := c.awaitResume(ctx); err != nil {
			return nil, err
		}
		_, next := c.group.pick(nil)
		n := fit(events, next.Appetite())
		rest, err := c.sendBatch(ctx, events[:n])
		if events = events[n-len(rest):]; err != nil || len(rest) > 0 {
			return events, err
		}
	}
	return nil, nil
}

func (c *courier) sendBatch(ctx context.Context, events []record.Event) (rest []record.Event, _ error) {
	ends := endsOf(events)
	out, err := c.group.pass(c.patient, events, c.OnError)
	if postErr := c.post(ctx, out.letters); postErr != nil {
		return nil, errors.Join(err, postErr)
	}
	maps.Copy(ends, startsOf(out.rest))
	c.cursors.noteSent(ends)
	return out.rest, err
}

func (c *courier) post(ctx context.Context, letters []Letter) error {
	if len(letters) == 0 {
		return nil
	}
	if err := c.waits.Retry(ctx, "dead letters", func() error { return c.Letters.Put(c.patient, letters) }); err != nil {
		return err
	}
	c.noteLetters(letters)
	return nil
}

// spoolLoad moves the hand's events to the spool, if there is one and it has room.
func (c *courier) spoolLoad() (bool, error) {
	events := c.hand.events
	if len(events) == 0 {
		c.finishLoad()
		return true, nil
	}
	if c.Spool == nil || !c.spooling.Due(time.Now()) {
		return false, nil
	}
	ends := map[record.Origin]int64{}
	var end int64
	for i := range events {
		e := &events[i]
		if i == 0 || events[i-1].Origin != e.Origin {
			var seen bool
			if end, seen = ends[e.Origin]; !seen {
				end = c.cursors.get(e.Origin).link()
			}
		}
		if e.From, end = end, e.Offset+1; i+1 == len(events) || events[i+1].Origin != e.Origin {
			ends[e.Origin] = end
		}
	}
	err := c.Spool.Append(events)
	if c.noteSpooled(len(events), err); failure.ClassOf(err) == failure.Retriable {
		c.spooling.Fail(err, time.Now(), time.Second)
		return false, nil
	} else if err != nil {
		return false, err
	}
	for origin, end := range ends {
		c.cursors.change(origin, func(at *cursor) { at.taken = max(at.taken, end) })
	}
	c.backlog, c.spooling = true, failure.Streak{}
	c.finishLoad()
	return true, nil
}

// spoolAppetite lets one fsync serve all that is waiting.
var spoolAppetite = sink.Appetite{Events: math.MaxInt, SizeBytes: 8 << 20}

// stow moves one load from the queue to the spool, if it can.
func (c *courier) stow(ctx context.Context) (bool, error) {
	if _, err := c.takeLoad(ctx, spoolAppetite); err != nil || len(c.hand.parcels) == 0 {
		return false, err
	}
	return c.spoolLoad()
}

// insist sends events however long that takes, and spools new ones meanwhile.
func (c *courier) insist(ctx context.Context, events []record.Event) (err error) {
	for len(events) > 0 {
		began := time.Now()
		if events, err = c.send(ctx, events); err != nil {
			return err
		}
		if len(events) == 0 {
			c.setState(Draining)
			break
		}
		// Sinks that hang must leave the spool as much time as they take.
		rested := time.Now().Add(min(time.Since(began), time.Duration(c.Penalty.Max)))
		for {
			until := slices.MaxFunc([]time.Time{rested, c.group.due()}, time.Time.Compare)
			if err := c.awaitResume(ctx); err != nil {
				return err
			} else if !time.Now().Before(until) {
				break
			}
			if err := c.spoolUntil(ctx, until); err != nil {
				return err
			}
		}
	}
	return nil
}

// spoolUntil spools one load, or waits for one until a time at most.
func (c *courier) spoolUntil(ctx context.Context, until time.Time) error {
	spooled, err := c.stow(ctx)
	switch {
	case err != nil:
	case len(c.hand.parcels) > 0:
		c.setState(Waiting)
		c.await(ctx, slices.MinFunc([]time.Time{until, c.spooling.RetryAt}, time.Time.Compare), nil)
	case spooled:
		c.setState(Spooling)
	default:
		c.setState(Spooling)
		c.await(ctx, until, c.queue.changed)
	}
	return err
}

// await returns at a time unless that is zero, on a signal, or when an operator acts.
func (c *courier) await(ctx context.Context, until time.Time, wake source.Signal) {
	if until.IsZero() {
		until = time.Now().Add(markInterval) // Finished files may be waiting for the offsets to be stored.
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-c.nudged:
	case <-ctx.Done():
	}
}

func (c *courier) awaitResume(ctx context.Context) error {
	for c.paused.Load() && ctx.Err() == nil {
		c.await(ctx, time.Time{}, nil)
	}
	return ctx.Err()
}
