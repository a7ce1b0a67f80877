package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/table"
)

// supervise runs until ctx ends, or a bounded run is done or has failed. In a cluster it serves whenever this node holds the shard.
func (t *tableRun) supervise(ctx context.Context) {
	defer close(t.over)
	if !t.pipeline.in.clustered() {
		t.serve(ctx)
		t.mirrorLast(ctx)
		return
	}
	err := t.pipeline.in.whileHeld(ctx, table.Unit(t.name, t.shard), "", func(held context.Context) (again bool) {
		t.take()
		if t.serve(held); !handedOver(held) {
			t.mirrorLast(held) // Or the next owner does, at once.
		}
		if t.state() == Ignored {
			return false
		}
		t.giveUp()
		return true
	})
	if err != nil {
		t.stopped(ctx, err)
	}
}

func (t *tableRun) take() {
	t.unclaimed = true
	t.mu.Lock()
	t.heldChanged = time.Now()
	t.mu.Unlock()
	t.setState(Loading, nil)
	t.log.Info("took the shard")
}

// giveUp forgets, of a run without a writer, what another node's work will make untrue.
func (t *tableRun) giveUp() {
	t.unsaved.Store(false)
	t.mu.Lock()
	t.heldChanged, t.progress, t.mirrored = time.Now(), nil, mirror{}
	t.mu.Unlock()
	t.setState(Unheld, nil)
	t.log.Info("gave the shard up")
}

// serve ingests and performs operations, and leaves no writer. A failure does not end it, but waits for an operator.
func (t *tableRun) serve(ctx context.Context) {
	defer t.retire()
	for flowing := t.pipeline.mode != modeHold; ctx.Err() == nil; {
		var op *operation
		if flowing {
			var err error
			// An error that meets an operation will recur after it, if it still holds.
			if op, err = t.ingestUntilAsked(ctx); op == nil {
				if w := t.writer.Load(); err == nil && t.bounded && w != nil && ctx.Err() == nil {
					_, _ = t.keeper.LastRound(ctx, &owner{w: w}) // It logs its error, and the rows are committed.
				}
				if flowing = false; !t.stopped(ctx, err) {
					return
				}
			}
		}
		if op == nil {
			if op = t.awaitOperation(ctx); ctx.Err() != nil && op == nil {
				return
			} else if op == nil {
				flowing = true
				continue
			}
		}
		if t.perform(ctx, op) && t.pipeline.mode != modeHold {
			flowing = true
		}
	}
	if t.bounded && t.result == nil && t.state() != Done {
		t.stopped(ctx, pipeline.ErrUnfinished)
	}
}

// stopped records why ingest ended, and reports whether the table stays for an operator to act on.
func (t *tableRun) stopped(ctx context.Context, err error) bool {
	t.retire()
	switch {
	case handedOver(ctx):
		if err != nil && !errors.Is(err, pipeline.ErrUnfinished) {
			t.log.Warn("handing the shard over as last committed; its next owner reads the rest again", "why", err)
		}
	case err == nil || !t.bounded && errors.Is(err, pipeline.ErrUnfinished):
		t.setState(Done, nil)
	case errors.Is(err, errBookkeeping):
		t.setState(Ignored, nil)
		t.log.Info("not a table", "topic", t.topic, "why", errBookkeeping)
	case ctx.Err() != nil || t.bounded:
		t.setState(Failed, err)
		t.result = fmt.Errorf("%s: %w", t.title(), err)
	default:
		t.setState(Failed, err)
		t.log.Error("stopped", "error", err)
		return true
	}
	return false
}

// ingestUntilAsked ingests until that ends by itself, or an operation arrives.
func (t *tableRun) ingestUntilAsked(ctx context.Context) (op *operation, err error) {
	ctx, interrupt := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case op = <-t.operations:
			interrupt()
		case <-ctx.Done():
		}
	})
	err = t.ingest(ctx)
	interrupt()
	watching.Wait()
	return op, err
}
