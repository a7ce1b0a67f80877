package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tarnstream/tarn/internal/forward"
)

// ForwardSuffix follows a pipeline's name where its forwarding stands among tables. No table's name has a dot.
const ForwardSuffix = ".forward"

// ForwardOffline is the state of a group that this process does not run.
const ForwardOffline = forward.State(Offline)

// Forwarding is a pipeline that sends its events on.
type Forwarding struct {
	Settings
	JSON bool
	// Sinks describes the sinks while they are not open.
	Sinks []forward.SinkStatus
	// SpoolDir is empty if there is no spool.
	SpoolDir string
	// Node, if set, is the only node of a cluster that may run it.
	Node string
	// Open returns a plan that lacks its Topic and Letters, and what closes it. Without spooled, it leaves the spool alone.
	Open func(spooled bool) (_ forward.Plan, closePlan func() error, _ error)
}

// forwardRun is a Forwarding in this process. It shares the pipeline's decoders and table of dead letters, and nothing that could hold a table up.
type forwardRun struct {
	Forwarding
	in        *Ingester
	job       job
	retried   chan struct{}
	replaying chan struct{} // Held for one replay, and to open or close the plan.
	closed    bool          // The forwarder has ended, and only its status is of use. replaying guards it.
	// ending is done once the plan is to be closed, which cuts a replay short. replaying guards it.
	ending context.Context
	taken  atomic.Bool // This node of a cluster holds its unit.

	mu        sync.Mutex
	forwarder *forward.Forwarder // Nil until the plan is open.
	openErr   error
	paused    bool
}

func newForwardRun(in *Ingester, f Forwarding) *forwardRun {
	return &forwardRun{Forwarding: f, in: in, ending: context.Background(), retried: make(chan struct{}, 1), replaying: make(chan struct{}, 1)}
}

func (f *forwardRun) name() string { return f.Name + ForwardSuffix }

func (f Forwarding) isCalled(name string) bool {
	return name == f.Name || strings.EqualFold(name, f.Name+ForwardSuffix)
}

func (f *forwardRun) open(spooled bool) (*forward.Forwarder, func() error, error) {
	plan, closePlan, err := f.Open(spooled)
	if err != nil {
		return nil, nil, fmt.Errorf("forwarding of pipeline %s: %w", f.Name, err)
	}
	plan.Topic, plan.Letters = f.topic, f
	return forward.New(plan), closePlan, nil
}

func (f *forwardRun) topic(name string) forward.Topic {
	settings := f.For(name)
	settings.Table.Format = Iceberg // What is forwarded does not depend on how the table is stored.
	topic := forward.Topic{Policy: settings.Decode.Policy}
	if f.JSON {
		topic.NewRenderer = func(partition int32) forward.Renderer {
			reader := settings.NewReader(name, partition, f.in.Registry, f.in.Transforms)
			_, byName := f.Source.Subscription().Match(name)
			reader.globbed = !byName
			return (&renderer{reader: reader}).render
		}
	}
	return topic
}

// held reports whether the group is this process's to run.
func (f *forwardRun) held() bool { return !f.in.clustered() || f.taken.Load() }

// run forwards until ctx ends or, in a run with an end, all is sent. In a cluster it does so whenever this node holds the group.
func (f *forwardRun) run(ctx context.Context, m mode) (last error) {
	if !f.in.clustered() {
		return f.serve(ctx, m)
	}
	err := f.in.whileHeld(ctx, "forward:"+f.Name, f.Node, func(held context.Context) (again bool) {
		f.taken.Store(true)
		if last = f.serve(held, m); last != nil && handedOver(held) {
			f.in.Log.Warn("did not close cleanly", "forward", f.Name, "error", last)
			last = nil
		}
		f.taken.Store(false)
		f.setForwarder(nil, nil)
		return true
	})
	if err != nil {
		f.setForwarder(nil, err)
		f.in.Log.Error("stopped", "forward", f.Name, "error", err)
	}
	return last
}

func (f *forwardRun) setForwarder(forwarder *forward.Forwarder, openErr error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.forwarder, f.openErr = forwarder, openErr; forwarder != nil && f.paused {
		forwarder.Pause()
	}
}

// serve opens the group and runs it. One that cannot be opened fails alone, as one that runs would.
func (f *forwardRun) serve(ctx context.Context, m mode) error {
	ending, end := context.WithCancel(context.Background())
	defer end()
	for {
		f.replaying <- struct{}{}
		f.ending, f.closed = ending, false
		forwarder, closePlan, err := f.open(true)
		f.setForwarder(forwarder, err)
		<-f.replaying
		switch {
		case err == nil && m == modeOnce:
			return errors.Join(forwarder.Once(ctx), f.close(end, closePlan))
		case err == nil:
			return errors.Join(forwarder.Run(ctx), f.close(end, closePlan))
		case m == modeOnce:
			return err
		}
		f.in.Log.Error("stopped", "forward", f.Name, "error", err)
		select {
		case <-f.retried:
		case <-ctx.Done():
			return nil
		}
	}
}

// close ends a replay that is using the sinks. A later one opens its own.
func (f *forwardRun) close(end func(), closePlan func() error) error {
	end()
	f.replaying <- struct{}{}
	defer func() { <-f.replaying }()
	f.closed = true
	return closePlan()
}

func (f *forwardRun) running() (*forward.Forwarder, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.forwarder, f.openErr
}

func (f *forwardRun) setPaused(paused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch f.paused = paused; {
	case f.forwarder != nil && paused:
		f.forwarder.Pause()
	case f.forwarder != nil:
		f.forwarder.Resume()
	case !paused:
		select {
		case f.retried <- struct{}{}:
		default:
		}
	}
}

func (f *forwardRun) status() forward.Status {
	forwarder, err := f.running()
	if forwarder != nil {
		status := forwarder.Status()
		status.Node = f.in.Node
		return status
	}
	status := forward.Status{Pipeline: f.Name, State: forward.Starting, Lag: -1, Waits: []Wait{}, Sinks: f.Sinks, Gaps: []forward.Gap{}}
	if err != nil {
		status.State, status.Error = forward.Failed, err.Error()
	} else if f.in.ReadOnly || f.in.holding.Load() || !f.held() {
		status.State = ForwardOffline
	}
	if status.State != ForwardOffline {
		status.Node = f.in.Node
	}
	if f.SpoolDir != "" && f.spoolsHere() {
		if listed := f.listSpool(); listed.Error == "" {
			status.Spool = listed.status()
		}
	}
	return status
}

// forwardsCalled returns the groups among names, or all if there are no names.
func (in *Ingester) forwardsCalled(names []string) []*forwardRun {
	return slices.DeleteFunc(slices.Clone(in.forwards()), func(f *forwardRun) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, f.isCalled)
	})
}

// pauseForwards pauses or resumes the named groups, and returns their names.
func (in *Ingester) pauseForwards(names []string, paused bool) (done []string) {
	for _, f := range in.forwardsCalled(names) {
		f.setPaused(paused)
		done = append(done, f.name())
	}
	return done
}
