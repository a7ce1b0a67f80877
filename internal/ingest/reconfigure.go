package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
)

// ReloadState is how far a reload of the configuration has come.
type ReloadState string

// The states of a reload.
const (
	ReloadApplying ReloadState = "applying" // The pipelines that it stops have yet to commit.
	ReloadApplied  ReloadState = "applied"
	ReloadRefused  ReloadState = "refused" // Nothing has changed; ReloadStatus.Error says why.
)

// ReloadStatus describes a node's last reload.
type ReloadStatus struct {
	// Node is empty outside a cluster.
	Node  string      `json:"node,omitempty"`
	State ReloadState `json:"state"`
	// Time is when it was asked for.
	Time  time.Time `json:"time"`
	Error string    `json:"error,omitempty"`
	// These name pipelines.
	Started   []string `json:"started,omitempty"`
	Restarted []string `json:"restarted,omitempty"`
	Stopped   []string `json:"stopped,omitempty"`
	// NeedsRestart names the keys whose values in the file are not those in use.
	NeedsRestart []string `json:"needs_restart,omitempty"`
}

// NoteReload has Status tell of a reload.
func (in *Ingester) NoteReload(status ReloadStatus) {
	status.Node = in.Node
	in.lastReload.Store(&status)
}

// change is a request for the ingester's run to go from one lineup to the next.
type change struct {
	next, dropped *lineup
	result        chan error
}

// Reconfigure makes a running ingester follow another plan. The jobs named in kept, as PIPELINE or PIPELINE.forward, are not
// disturbed; all others commit and stop before any new one starts. Tables and groups that were paused stay so. Make one call at a time.
//
// It first waits until the tables to be stopped have committed, so that an outage of the catalog leaves them answering queries.
// Only that wait ends with ctx, and nothing has changed if it returns an error.
func (in *Ingester) Reconfigure(ctx context.Context, plan Plan, kept []string) error {
	now := in.lineup.Load()
	c := change{next: in.newLineup(plan), dropped: new(lineup), result: make(chan error, 1)}
	c.dropped.pipelines = keep(now.pipelines, c.next.pipelines, kept, func(p *pipelineRun) string { return p.Name })
	c.dropped.forwards = keep(now.forwards, c.next.forwards, kept, (*forwardRun).name)
	in.settle(ctx, c.dropped)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case in.changes <- c:
		return <-c.result
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// keep puts the jobs that are to be kept in their places in next, and returns the others.
func keep[J any](now, next []J, kept []string, name func(J) string) (dropped []J) {
	for _, old := range now {
		if at := slices.IndexFunc(next, func(j J) bool { return name(j) == name(old) }); at >= 0 && slices.Contains(kept, name(old)) {
			next[at] = old
		} else {
			dropped = append(dropped, old)
		}
	}
	return dropped
}

func (l *lineup) has(t *tableRun) bool { return slices.Contains(l.pipelines, t.pipeline) }

// settle returns once the tables have committed and the catalog answers. An error that waiting cannot mend is
// passed over: the new settings may mend it, and what a table has not committed is read again.
func (in *Ingester) settle(ctx context.Context, dropped *lineup) {
	loaded := slices.DeleteFunc(in.runs(), func(t *tableRun) bool { return !dropped.has(t) || t.replaces != nil || t.writer.Load() == nil })
	if len(loaded) == 0 {
		return
	}
	_, _ = together(loaded, func(t *tableRun) error { return t.commit(ctx) })
	_ = pipeline.NewWaits(in.Log).Retry(ctx, "catalog", func() error {
		_, err := in.stored.names(ctx, false)
		return err
	})
}

// change stops the dropped jobs, and leaves the new ones for run to start. If the ingester stops meanwhile, that is a stop like any other.
func (in *Ingester) change(ctx context.Context, c change) error {
	now := in.lineup.Load()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	now.leaving.Store(true)
	defer close(now.left)
	dropped := c.dropped.jobs()
	for _, j := range dropped {
		j.stop()
	}
	for _, j := range dropped {
		if <-j.done; j.err != nil && ctx.Err() == nil {
			in.Log.Warn("a pipeline did not stop cleanly; what it had not committed is read again when it next runs", "error", j.err)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	in.closeOffices(ctx, c.dropped)
	in.switching.Lock()
	defer in.switching.Unlock()
	for _, old := range c.dropped.pipelines {
		old.bequeath(c.next)
	}
	for _, old := range c.dropped.forwards {
		old.bequeath(c.next)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tables = slices.DeleteFunc(in.tables, c.dropped.has)
	in.lineup.Store(c.next)
	return nil
}

// legacy is what a pipeline's run takes over from those before it.
type legacy struct {
	// order is the last pause or resume that came before the pipeline had listed its topics.
	order pauseOrder
	// isNew reports whether the last run would have read a topic that it never saw, which is therefore later than any start.
	isNew func(topic string) bool
}

// bequeath passes a stopped pipeline's legacy to the one that will start under its name.
func (p *pipelineRun) bequeath(next *lineup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := p.legacy // Unused, if it never listed its topics.
	if p.ready {
		before, seen := p.Source.Kafka, map[string]bool{}
		for topic := range p.topics {
			seen[topic] = true
		}
		left = legacy{isNew: func(topic string) bool {
			matched, _ := before.Match(topic)
			return matched && !seen[topic]
		}}
	}
	for _, heir := range next.pipelines {
		if heir.Name != p.Name {
			continue
		}
		if heir.legacy = left; heir.Source.Pulled != nil {
			heir.legacy.isNew = nil
		}
	}
}

// bequeath passes a stopped group's pause on, and tells of a spool that nothing will drain.
func (f *forwardRun) bequeath(next *lineup) {
	f.mu.Lock()
	paused := f.paused
	f.mu.Unlock()
	drained := f.SpoolDir == "" || !f.spoolsHere()
	for _, heir := range next.forwards {
		if drained = drained || heir.SpoolDir == f.SpoolDir; heir.Name == f.Name {
			heir.paused = paused
		}
	}
	if !drained && f.HasSpooled() {
		f.in.Log.Warn("this spool has events that were not sent; they stay there until its pipeline forwards from it again", "pipeline", f.Name, "dir", f.SpoolDir)
	}
}

// closeOffices frees the key indexes of the dead letters' tables, whose settings may have changed. A job that runs on opens its own again.
func (in *Ingester) closeOffices(ctx context.Context, dropped *lineup) {
	var names []string
	for _, p := range dropped.pipelines {
		names = append(names, p.errorsTable())
	}
	for _, f := range dropped.forwards {
		names = append(names, f.errorsTable())
	}
	for _, name := range names {
		in.mu.Lock()
		office := in.offices[name]
		delete(in.offices, name)
		in.mu.Unlock()
		if office != nil {
			office.Release(ctx)
		}
	}
}
