package ingest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tarnstream/tarn/internal/source/pull"
)

// Plan is what an ingester runs. Each pipeline's tables are one job, and its forwarding is another.
type Plan struct {
	Pipelines   []Settings
	Forwardings []Forwarding
	// These are as in Deps, and serve the plan's own pipelines.
	Dial           func() (Source, error)
	OpenStream     pull.Opener
	ReadAheadBytes int64
}

// lineup is the jobs of one plan. Its lists never change: Reconfigure makes another, which shares the jobs that run on.
type lineup struct {
	pipelines []*pipelineRun
	forwards  []*forwardRun
	// leaving is set before any of its jobs is stopped for the next lineup, and left is closed once that is over.
	leaving atomic.Bool
	left    chan struct{}
}

// job is a goroutine that can be stopped alone. The ingester's run owns it.
type job struct {
	stop context.CancelFunc // Nil until it has been started.
	done chan struct{}
	err  error
}

// start does nothing to a job that has been started before. It signals ended afterwards.
func (j *job) start(ctx context.Context, ended chan<- struct{}, run func(context.Context) error) {
	if j.stop != nil {
		return
	}
	ctx, j.stop = context.WithCancel(ctx)
	j.done = make(chan struct{})
	go func() {
		defer j.stop()
		j.err = run(ctx)
		close(j.done)
		select {
		case ended <- struct{}{}:
		default:
		}
	}()
}

func (j *job) running() bool { return j.done != nil && !isClosed(j.done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (l *lineup) jobs() (all []*job) {
	for _, p := range l.pipelines {
		all = append(all, &p.job)
	}
	for _, f := range l.forwards {
		all = append(all, &f.job)
	}
	return all
}

func (in *Ingester) pipelines() []*pipelineRun { return in.lineup.Load().pipelines }

func (in *Ingester) forwards() []*forwardRun { return in.lineup.Load().forwards }

// Forwarded returns the pipelines that forward now.
func (in *Ingester) Forwarded() (all []Forwarding) {
	for _, f := range in.forwards() {
		all = append(all, f.Forwarding)
	}
	return all
}

// run returns once every job has. After a change of plan it also waits for ctx, since the next change may mend what has failed.
func (in *Ingester) run(ctx context.Context, m mode) error {
	in.started.Store(true)
	ended, stopping, first := make(chan struct{}, 1), ctx.Done(), in.lineup.Load()
	for {
		now := in.lineup.Load()
		for _, p := range now.pipelines {
			p.job.start(ctx, ended, func(ctx context.Context) error { return p.run(ctx, m) })
		}
		for _, f := range now.forwards {
			if m != modeHold {
				f.job.start(ctx, ended, func(ctx context.Context) error { return f.run(ctx, m) })
			}
		}
		if jobs := now.jobs(); !slices.ContainsFunc(jobs, (*job).running) && (now == first || ctx.Err() != nil) {
			var err error
			for _, j := range jobs {
				err = errors.Join(err, j.err)
			}
			return err
		}
		select {
		case <-ended:
		case <-stopping:
			stopping = nil
		case change := <-in.changes:
			change.result <- in.change(ctx, change)
		}
	}
}
