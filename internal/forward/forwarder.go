// Package forward sends a pipeline's events on to other systems, at least once.
//
// An offset is stored only after a sink has acknowledged its event, the spool
// has synced it, or it is a dead letter. One goroutine sends, and new events
// go behind those in the spool, so first deliveries keep their partition's order.
// The stored offsets say which events the spool should hold, and each spooled event
// names the one before it, so whatever a disk loses is noticed and fetched again.
package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// stopGrace is how long a stopping group waits for the batch on its way, and then again for its offsets to be stored.
const stopGrace = 3 * time.Second

// Forwarder runs one pipeline's group. It is safe for concurrent use, and runs once.
type Forwarder struct {
	Plan
	board
	group *group
	waits *pipeline.Waits

	paused  atomic.Bool
	nudged  source.Signal // An operator has acted.
	retried source.Signal // Resume was called on a group that has failed.
}

// New returns a forwarder that is not yet running. The plan must have a sink.
func New(plan Plan) *Forwarder {
	plan.Log = plan.Log.With("forward", plan.Name)
	return &Forwarder{
		Plan: plan, board: board{state: Starting, topicWaits: map[string]*pipeline.Waits{}, warnedAt: map[string]time.Time{}},
		waits:  pipeline.NewWaits(plan.Log),
		group:  &group{log: plan.Log, turn: make(chan struct{}, 1), roster: newRoster(plan.Settings, plan.Sinks)},
		nudged: source.NewSignal(), retried: source.NewSignal(),
	}
}

func (f *Forwarder) consumerGroup() string { return "tarn-" + f.Name + ".forward" }

// Run forwards until ctx ends. A group that fails shows it in its Status, and waits for Resume.
func (f *Forwarder) Run(ctx context.Context) error {
	for {
		shiftCtx, cancel := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			select {
			case <-f.retried:
				cancel()
			case <-shiftCtx.Done():
			}
		})
		if err := f.shift(shiftCtx, false); shiftCtx.Err() == nil {
			f.fail(err)
		}
		watching.Wait()
		if cancel(); ctx.Err() != nil {
			f.finish(Done, nil)
			return nil
		}
		f.finish(Starting, nil)
	}
}

// Once forwards what the topics hold now, and all that is in the spool.
func (f *Forwarder) Once(ctx context.Context) error {
	err := f.shift(ctx, true)
	if err == nil {
		f.finish(Done, nil)
		return nil
	}
	if ctx.Err() != nil {
		err = errors.Join(fmt.Errorf("%w: %w", context.Cause(ctx), pipeline.ErrUnfinished), f.group.down())
	}
	f.finish(Failed, err)
	return fmt.Errorf("forwarding of pipeline %s: %w", f.Name, err)
}

// shift forwards from the stored offsets, until ctx ends, something fails, or a bounded one is done.
func (f *Forwarder) shift(ctx context.Context, bounded bool) error {
	from, err := f.Dial()
	if err != nil {
		return err
	}
	defer from.Close()
	last, err := recall(f.Memory)
	if err != nil {
		return err
	}
	f.recallGaps(last.Gaps)
	if _, cursored := from.(Cursored); cursored {
		last = remembered{} // Any marks in it are of Kafka.
	}
	cursors, topics, err := f.load(ctx, from, last.marks())
	if err != nil {
		return err
	}
	if f.Spool == nil {
		cursors.disinherit()
	} else if files, _, _ := f.Spool.Size(); files == 0 {
		cursors.disinherit()
	} else {
		f.Spool.Rewind() // The last shift may have read what it did not send.
	}
	q, marks := newQueue(f.QueueBytes), &marker{Forwarder: f, source: from, cursors: cursors, turn: make(chan struct{}, 1), renewedAt: time.Now()}

	workCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	patient, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	var readErr error
	helpers.Go(func() {
		// What has been read, and what is in the spool, still goes out after the reading has failed.
		defer q.close()
		follower := &follower{Forwarder: f, source: from, queue: q, cursors: cursors, marker: marks, bounded: bounded, earlier: source.Subscription{Topics: last.Topics}}
		if readErr = follower.run(workCtx, topics); workCtx.Err() != nil {
			readErr = nil
		} else if readErr != nil && !bounded {
			f.fail(readErr)
		}
	})
	helpers.Go(func() { stop(marks.run(workCtx)) })
	helpers.Go(func() {
		<-workCtx.Done()
		sleep(patient, stopGrace)
		giveUp()
	})
	err = (&courier{Forwarder: f, queue: q, cursors: cursors, marker: marks, patient: patient}).run(workCtx)
	if workCtx.Err() != nil {
		err = context.Cause(workCtx)
	}
	stop(nil)
	giveUp()
	helpers.Wait()

	if err = cmp.Or(err, readErr); err == nil {
		return f.waits.Retry(ctx, "offsets", func() error { return marks.store(ctx, true) })
	}
	lastCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if err := marks.store(lastCtx, true); err != nil {
		f.Log.Warn("the last offsets were not stored, so some events will be sent again", "error", err)
	}
	return err
}

// load returns the cursors, from the consumer group or else from the memory.
func (f *Forwarder) load(ctx context.Context, from Source, remembered []source.Mark) (_ *cursors, topics []source.Topic, _ error) {
	var marks []source.Mark
	err := f.waits.Retry(ctx, "offsets", func() (err error) {
		if topics, err = from.Topics(ctx); err == nil {
			marks, err = from.Marks(ctx, f.consumerGroup())
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	// A recreated topic that an operator has reset may have fewer partitions than are remembered.
	remembered = slices.DeleteFunc(remembered, func(old source.Mark) bool {
		return slices.ContainsFunc(marks, func(m source.Mark) bool { return m.Topic == old.Topic && m.Note == "" })
	})
	cursors, err := loadCursors(append(remembered, marks...), topics)
	return cursors, topics, err
}

// Pause stops sending and spooling, after the batch on its way.
func (f *Forwarder) Pause() {
	if !f.paused.Swap(true) {
		f.Log.Info("paused")
	}
}

// Resume ends a pause and every penalty, and has a failed group try again.
func (f *Forwarder) Resume() {
	if f.paused.Swap(false) {
		f.Log.Info("resumed")
	}
	f.group.pardon()
	f.nudged.Raise()
	f.Retry()
}

// Retry has a failed group try again.
func (f *Forwarder) Retry() {
	if f.Status().State == Failed {
		f.retried.Raise()
	}
}

// Resend sends events at once, ahead of any in the spool, and returns why each was refused, or nil. It keeps no letter.
// After an error, some may have been delivered.
func (f *Forwarder) Resend(ctx context.Context, events []record.Event) (causes []error, _ error) {
	f.group.pardon()
	out, err := f.group.pass(ctx, slices.Clone(events), Handler{Retriable: pipeline.Retry, Poison: pipeline.Continue})
	if err != nil {
		return nil, err
	}
	type place struct {
		record.Origin
		offset int64
	}
	refused, down := map[place]error{}, cmp.Or(f.group.down(), errors.New("no sink took it"))
	for _, l := range out.letters {
		refused[place{l.Origin, l.Offset}] = l.Cause
	}
	for _, e := range out.rest {
		refused[place{e.Origin, e.Offset}] = down
	}
	for _, e := range events {
		causes = append(causes, refused[place{e.Origin, e.Offset}])
	}
	return causes, nil
}
