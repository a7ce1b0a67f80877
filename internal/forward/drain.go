package forward

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source"
)

// gather reads a few batches from the spool, whose blocks may be far smaller than one. The caller puts it back among the parcels.
func (c *courier) gather(ctx context.Context) (*parcel, error) {
	_, next := c.group.pick(nil)
	p, want := newParcel(record.Origin{}), next.Appetite()
	err := c.waits.Retry(ctx, "spool", func() error {
		for len(p.events) == 0 || len(p.events)/8 < want.Events && p.sizeBytes/8 < want.SizeBytes && p.sizeBytes < c.QueueBytes/2 {
			events, damage, err := c.Spool.Next()
			for _, what := range damage {
				c.Log.Error("the spool is damaged", "where", what)
			}
			if err != nil || len(events) == 0 {
				return err
			}
			for i := range events {
				e := p.event(&events[i].Message, p.keep(events[i].Value))
				e.Origin, e.From = events[i].Origin, events[i].From
				p.events = append(p.events, e)
			}
		}
		return nil
	})
	return p, err
}

// drain sends the spool's next events. Whatever should have come before them is fetched again first.
func (c *courier) drain(ctx context.Context) error {
	if c.Spool == nil {
		return c.finishDrain(ctx)
	}
	gathered, err := c.gather(ctx)
	defer parcels.Put(gathered)
	if err != nil {
		return err
	}
	events := gathered.events
	if len(events) == 0 {
		return c.finishDrain(ctx)
	}

	run, expected := make([]record.Event, 0, len(events)), map[record.Origin]int64{}
	var next int64
	for i := range events {
		e := &events[i]
		if i == 0 || events[i-1].Origin != e.Origin {
			var seen bool
			if next, seen = expected[e.Origin]; !seen {
				next = c.cursors.get(e.Origin).sent
			}
		}
		if next != unknown && e.From > next {
			if err = c.insist(ctx, run); err == nil {
				run, err = run[:0], c.refetch(ctx, e.Origin, e.From)
			}
			if err != nil {
				return err
			}
		}
		// A new process reads the oldest file from its start, and may have spooled again what the last one had.
		if e.Offset >= next {
			run, next = append(run, *e), e.Offset+1
		}
		if i+1 == len(events) || events[i+1].Origin != e.Origin {
			expected[e.Origin] = next
		}
	}
	if err := c.insist(ctx, run); err != nil {
		return err
	}
	c.release(ctx)
	// During a long drain new events are spooled too, lest the source forget them. Near its end they wait, so that it has one.
	if files, _, _ := c.Spool.Size(); files > 2 {
		_, err = c.stow(ctx)
	}
	return err
}

// finishDrain fetches again what the end of the spool has lost.
func (c *courier) finishDrain(ctx context.Context) error {
	c.backlog = false
	c.cursors.disinherit()
	ends := map[record.Origin]int64{}
	for _, origin := range c.cursors.origins() {
		if at := c.cursors.get(origin); at.sent != unknown && at.sent < at.taken {
			ends[origin] = at.taken
		}
	}
	for origin, end := range ends {
		if err := c.refetch(ctx, origin, end); err != nil {
			return err
		}
	}
	// Events that were spooled while it waited are not among those that have been sent.
	if !c.backlog {
		c.release(ctx)
	}
	return nil
}

// release deletes the files that have been read, all of whose events must have been sent.
// The offsets must know that first, or a crash would make them look lost.
func (c *courier) release(ctx context.Context) {
	if c.Spool == nil || !c.Spool.Finished() || c.marker.failing.Load() || c.marker.store(ctx, false) != nil {
		return
	}
	if err := c.Spool.Release(); err != nil {
		c.warnRarely("cannot delete a file of the spool", "error", err)
	}
	c.spooling.RetryAt = time.Time{}
}

// goneAfter is how long a topic must be missing to count as deleted: a broker that has just started may not know it.
const goneAfter = time.Minute

// refetch sends a partition's events from its cursor up to an offset, out of the source. It reports those that are gone.
func (c *courier) refetch(ctx context.Context, origin record.Origin, end int64) error {
	from, err := c.Dial()
	if err != nil {
		return err
	}
	defer from.Close()
	c.setState(Draining)
	began := time.Now()
	return c.waits.Retry(ctx, "events that the spool has lost", func() error {
		topic, held, err := locate(ctx, from, origin)
		if err != nil {
			return err
		} else if topic.Name == "" && time.Since(began) < goneAfter {
			return failure.Retriablef("the brokers do not list topic %s, or list another of that name", origin.Topic)
		}
		passLost := func(before int64) {
			if first := c.cursors.get(origin).sent; first < before {
				c.noteGap(origin, first, before, true)
				c.cursors.noteSent(map[record.Origin]int64{origin: before})
			}
		}
		passLost(min(held.Start, end))
		if first, last := c.cursors.get(origin).sent, min(held.End, end); first < last {
			if err := c.resend(ctx, from, topic, origin.Partition, source.Range{Start: first, End: last}); errors.Is(err, source.ErrGone) {
				return failure.Retriablef("%w", err)
			} else if err != nil {
				return failure.Fatalf("%w", err) // Whatever its class, the handler has had its say.
			}
			c.noteGap(origin, first, last, false)
			c.cursors.noteSent(map[record.Origin]int64{origin: last})
		}
		passLost(end)
		_ = c.marker.store(ctx, true) // For the gaps to be remembered. The marker tries again.
		return nil
	})
}

// locate returns the offsets that a partition holds now, which are none if its topic is gone.
func locate(ctx context.Context, from Source, origin record.Origin) (topic source.Topic, _ source.Range, _ error) {
	topics, err := from.Topics(ctx)
	at := slices.IndexFunc(topics, func(t source.Topic) bool { return t.Name == origin.Topic && t.ID == origin.TopicID })
	if err != nil || at < 0 {
		return topic, source.Range{}, err
	}
	ranges, err := from.Ranges(ctx, origin.Topic)
	if err != nil || int(origin.Partition) >= len(ranges) {
		return topic, source.Range{}, err
	}
	return topics[at], ranges[origin.Partition], nil
}

// resend reads some offsets through a loop and a queue of their own.
func (c *courier) resend(ctx context.Context, from Source, topic source.Topic, partition int32, offsets source.Range) error {
	q := newQueue(c.QueueBytes / 4)
	in := newIntake(from.Open(topic), topic, c.Topic(topic.Name), q, c.waits)
	for range partition {
		in.loop.Add(source.Position{}, 0)
	}
	in.loop.Add(source.Position{Offset: offsets.Start}, offsets.End)

	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var readErr error
	reading.Go(func() {
		defer q.close()
		readErr = in.run(ctx)
	})
	for !q.over() {
		if err := c.awaitResume(ctx); err != nil {
			return err
		}
		taken, _ := q.take(sink.Appetite{Events: 1, SizeBytes: math.MaxInt}, time.Now())
		if len(taken) == 0 {
			c.await(ctx, time.Time{}, q.changed)
		}
		for _, p := range taken {
			if err := c.post(ctx, p.letters); err != nil {
				return err
			}
			if err := c.insist(ctx, p.events); err != nil {
				return err
			}
		}
		q.giveBack(taken)
	}
	if reading.Wait(); readErr == nil && ctx.Err() != nil {
		return pipeline.ErrUnfinished
	}
	return readErr
}
