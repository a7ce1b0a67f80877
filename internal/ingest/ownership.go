package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pipeline"
)

// handOverGrace is how long a node of a cluster tries to commit a shard that it must give up. Nobody reads it meanwhile.
const handOverGrace = 10 * time.Second

var errHandOver = errors.New("the shard has been handed to another node")

// errLost is a hand-over whose next owner has not waited. A last commit could only make that one start again.
var errLost = fmt.Errorf("%w, which did not wait for this one", errHandOver)

func handedOver(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errHandOver) }

// clustered reports whether other nodes share the work. A command that holds the tables acts alone, and only its commits fence.
func (in *Ingester) clustered() bool { return in.Deps.Hold != nil && !in.holding.Load() }

// whileHeld calls serve each time that this node comes to own a unit, with a context that also ends when it must give it up.
// The unit is released when serve returns.
func (in *Ingester) whileHeld(ctx context.Context, unit, onlyNode string, serve func(context.Context) (again bool)) error {
	for again := true; again && ctx.Err() == nil; {
		held, release, err := in.Deps.Hold(ctx, unit, onlyNode)
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("this node can no longer take %s from its cluster: %w; correct that and restart it", unit, err)
		}
		serving, stop := context.WithCancelCause(ctx)
		unwatch := context.AfterFunc(held, func() {
			switch {
			case ctx.Err() != nil: // held may end with ctx, and that is a stop.
			case errors.Is(context.Cause(held), cluster.ErrLost):
				stop(errLost)
			default:
				stop(errHandOver)
			}
		})
		again = serve(serving)
		unwatch()
		stop(nil)
		release()
	}
	return nil
}

// held reports whether the shard is this process's to feed.
func (t *tableRun) held() bool { return t.state() != Unheld }

// claim reports whether the loop must begin with a commit, which is empty, because the shard has come to this node. Without it, an owner
// that was only frozen could still commit, and this node would learn of that an interval later, at the cost of its hot rows and its index.
// Reading does not wait for it: it may lose many races with other shards. It creates no table, and leaves one alone that is paused for another engine.
func (t *tableRun) claim(ctx context.Context, w *writer) bool {
	t.unclaimed = t.unclaimed && w.committed.CommitID != "" && !t.paused.Load()
	if !t.unclaimed || ctx.Err() != nil {
		return false
	}
	w.dirty = true
	return true
}

// How long a node of a cluster leaves a shard alone after another writer has changed it.
const (
	firstStandBack = time.Second
	maxStandBack   = 16 * time.Second
)

// fences is how often a run has lately been fenced.
type fences struct {
	last  time.Time
	pause time.Duration
}

// note returns how long to stand back, which doubles while fences come within two minutes of each other.
func (f *fences) note(now time.Time) time.Duration {
	if now.Sub(f.last) > 2*time.Minute {
		f.pause = 0
	}
	f.last, f.pause = now, min(max(2*f.pause, firstStandBack), maxStandBack)
	return f.pause
}

// standBack gives a node that was fenced the time to learn that it has lost the shard, before it fences the owner in turn.
// Only Kafka can tell it, so it also waits for that, and meanwhile serves the shard as committed.
func (t *tableRun) standBack(ctx context.Context, pause time.Duration) error {
	t.setState(Loading, nil)
	select {
	case <-time.After(pause):
	case <-ctx.Done():
		return pipeline.ErrUnfinished
	}
	return t.waits.Retry(ctx, "table", func() error {
		if _, err := t.pipeline.source.Ranges(ctx, t.topic); failure.ClassOf(err) == failure.Retriable {
			return err
		}
		return nil // The next load explains any other error.
	})
}
