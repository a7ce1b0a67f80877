package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
)

// group sends batches through its sinks. It is safe for concurrent use.
type group struct {
	log  *slog.Logger
	turn chan struct{} // Held while the sinks are used, and guards done.
	done []bool

	mu     sync.Mutex
	roster roster
}

// outcome is what became of the events of one pass. Those in neither list were delivered.
type outcome struct {
	// rest found every sink benched or failing, or came after an error.
	rest    []record.Event
	letters []Letter
}

// pass sends events in order, and reorders the slice as it goes. No sink may fail twice
// in one pass, or two that hang for longer than their penalties would take turns for ever.
func (g *group) pass(ctx context.Context, events []record.Event, handler Handler) (out outcome, _ error) {
	out.rest = events
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return out, ctx.Err()
	}
	var failed []int
	for limit := math.MaxInt32; len(out.rest) > 0; {
		at, member := g.pick(failed)
		if at < 0 {
			break
		}
		offered := min(fit(out.rest, member.Appetite()), limit)
		left, err := g.send(ctx, at, member, out.rest[:offered])
		out.rest = out.rest[offered-left:]
		switch {
		case left == 0:
			g.answered(at)
			limit = min(2*limit, math.MaxInt32)
			continue
		case ctx.Err() != nil:
			return out, ctx.Err()
		case failure.ClassOf(err) == failure.Poison && left > 1:
			limit = left / 2
			continue
		}
		switch action, err := handler.answer(fmt.Errorf("sink %s: %w", member.Name, err)); action {
		case pipeline.Retry:
			g.bench(at, err)
			failed = append(failed, at)
		case pipeline.Continue:
			for _, e := range out.rest[:left] {
				out.letters = append(out.letters, Letter{Event: e, Sink: member.Name, Cause: err})
			}
			out.rest = out.rest[left:]
		case pipeline.Fail:
			first := &out.rest[0]
			return out, fmt.Errorf("topic %s partition %d offset %d: %w", first.Topic, first.Partition, first.Offset, err)
		}
	}
	return out, nil
}

// fit counts the events that make a batch.
func fit(events []record.Event, a sink.Appetite) int {
	sizeBytes := 0
	for i := range events {
		if sizeBytes += events[i].SizeBytes(); i > 0 && (i == a.Events || sizeBytes > a.SizeBytes) {
			return i
		}
	}
	return len(events)
}

// send moves the events that may not have arrived to the end of their slice, and counts them.
func (g *group) send(ctx context.Context, at int, member Member, events []record.Event) (left int, err error) {
	ctx, cancel := context.WithTimeout(ctx, member.Timeout)
	defer cancel()
	g.done = slices.Grow(g.done[:0], len(events))[:len(events)]
	clear(g.done)
	if err = member.Send(ctx, events, g.done); err != nil {
		for i := len(events) - 1; i >= 0; i-- {
			if !g.done[i] {
				left++
				events[len(events)-left] = events[i]
			}
		}
		if ctx.Err() != nil && failure.ClassOf(err) != failure.Poison {
			err = &sink.Error{Name: sink.Timeout, Err: failure.Retriablef("no answer within its timeout of %s: %w", member.Timeout, err)}
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.roster.seats[at]
	if s.sent += int64(len(events) - left); left > 0 {
		s.failures++
	}
	return left, err
}

func (g *group) pick(passed []int) (int, Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	at := g.roster.pick(time.Now(), passed)
	return at, g.roster.seats[max(at, 0)].Member
}

func (g *group) answered(at int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.roster.answered(at) {
		g.log.Info("a sink is back", "sink", g.roster.seats[at].Name)
	}
}

func (g *group) bench(at int, err error) {
	var asked time.Duration
	if named, ok := errors.AsType[*sink.Error](err); ok {
		asked = named.RetryAfter
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.roster.seats[at].err == nil {
		g.log.Warn("a sink is down", "error", err)
	}
	g.roster.bench(at, err, time.Now(), asked)
}

func (g *group) due() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.roster.due()
}

// down returns why each benched sink is.
func (g *group) down() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var errs []error
	for _, s := range g.roster.seats {
		errs = append(errs, s.err)
	}
	return errors.Join(errs...)
}

// pardon ends every penalty, for an operator who knows better.
func (g *group) pardon() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.roster.seats {
		g.roster.seats[i].until = time.Time{}
	}
}

// answer returns what to do about a sink's error, and the error to report.
func (h Handler) answer(err error) (pipeline.Action, error) {
	class, action, key := failure.ClassOf(err), h.Retriable, "retriable"
	if class == failure.Fatal {
		return pipeline.Fail, err
	}
	if class == failure.Poison {
		action, key = h.Poison, "poison"
	}
	if named, ok := errors.AsType[*sink.Error](err); ok && h.Errors[named.Name] != "" {
		action, key = h.Errors[named.Name], "errors."+named.Name
	}
	switch {
	case action == pipeline.Retry && class != failure.Retriable:
		return pipeline.Fail, fmt.Errorf("%w; forward.on_error.%s is retry, but this error is not retriable, so that acts as fail", err, key)
	case action == pipeline.Fail:
		return action, fmt.Errorf("%w; forward.on_error.%s: continue would keep a dead letter and go on", err, key)
	}
	return action, err
}
