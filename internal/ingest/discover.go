package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// discoveryInterval is how often a pipeline looks for new topics and partitions.
const discoveryInterval = 2 * time.Second

// pipelineRun finds a pipeline's topics and runs a table for each.
type pipelineRun struct {
	Settings
	in     *Ingester
	plan   *Plan
	job    job
	source Source
	pulled *pull.Source // The same source, if it has cursors.
	waits  *pipeline.Waits
	mode   mode
	// surveyed is closed once the topics have been listed, or never will be.
	surveyed chan struct{}
	// hurry has the topics listed now, and listed rings once they have been. blind is closed when they no longer are.
	hurry, blind chan struct{}
	listed       bell

	mu      sync.Mutex
	topics  map[string][]*tableRun // By shard.
	missing []Wait                 // For the names and globs that match nothing.
	ready   bool
	legacy  legacy
	// listedAt is a time at which the source had no other topics.
	listedAt time.Time
	err      error

	mirrorWarnedAt time.Time
	// open lasts while the source does, and visitors are the calls that use it meanwhile.
	open     context.Context
	visitors sync.WaitGroup

	tables sync.WaitGroup
}

func (p *pipelineRun) run(ctx context.Context, m mode) error {
	surveyed := sync.OnceFunc(func() { close(p.surveyed) })
	defer surveyed()
	blind := sync.OnceFunc(func() { close(p.blind) })
	defer blind()
	if err := p.dial(); err != nil {
		return p.fail(err)
	}
	defer p.source.Close()
	open, shut := context.WithCancel(ctx)
	defer shut()
	p.mu.Lock()
	p.mode, p.open = m, open
	p.mu.Unlock()

	if m == modeRun && p.pulled == nil {
		p.visitors.Go(func() { p.keepMarking(open) })
	}
	errs := []error{p.fail(p.discover(ctx, surveyed))}
	surveyed()
	blind()
	p.tables.Wait()
	p.mu.Lock()
	shut()
	p.mu.Unlock()
	p.visitors.Wait()

	for _, t := range p.in.runs() {
		if t.pipeline == p {
			errs = append(errs, t.result)
		}
	}
	return errors.Join(errs...)
}

func (p *pipelineRun) fail(err error) error {
	if err == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err = fmt.Errorf("pipeline %s: %w", p.Name, err); p.mode == modeRun {
		p.in.Log.Error("no longer looking for topics", "pipeline", p.Name, "error", err)
	}
	return p.err
}

// visit returns a context that also ends when the pipeline stops, which then waits for leave.
func (p *pipelineRun) visit(ctx context.Context) (_ context.Context, leave func(), _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := p.open
	if open.Err() != nil {
		return nil, nil, requestErrorf(ErrNotRunning, "pipeline %s has stopped", p.Name)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(open, func() { cancel(errors.New("its pipeline is stopping, for a reload or with the node")) })
	p.visitors.Add(1)
	return ctx, func() { stop(); cancel(nil); p.visitors.Done() }, nil
}

func (p *pipelineRun) discover(ctx context.Context, surveyed func()) error {
	start := p.Source.Subscription().Start
	var tick <-chan time.Time
	for {
		var topics []source.Topic
		var at time.Time
		listed := p.listed.take()
		err := p.waits.Retry(ctx, "topics", func() (err error) {
			at = time.Now()
			topics, err = p.source.Topics(ctx)
			return err
		})
		if err != nil {
			if ctx.Err() != nil && p.mode == modeRun {
				return nil
			}
			return err
		}
		slices.SortFunc(topics, func(a, b source.Topic) int { return strings.Compare(a.Name, b.Name) })
		p.follow(ctx, topics, start, at)
		listed()
		switch err := p.noteMissing(topics); p.mode {
		case modeOnce:
			return err
		case modeHold:
			return nil
		case modeRun:
		}
		surveyed()
		// All of a topic that appears from now on is later than the start.
		start = source.Start{}
		if tick == nil {
			tick = time.After(discoveryInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.hurry:
		case <-tick:
			tick = nil
			p.tend(ctx)
		}
	}
}

// follow starts a table for each new topic, and tells the others how theirs stands.
func (p *pipelineRun) follow(ctx context.Context, topics []source.Topic, start source.Start, at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, topic := range topics {
		matched, byName := p.Source.Subscription().Match(topic.Name)
		switch shards := p.topics[topic.Name]; {
		case shards != nil && p.in.forgive(shards[0]):
			p.startTable(ctx, topic, shards[0].start, byName)
		case shards != nil || !matched:
		case p.legacy.isNew != nil && p.legacy.isNew(topic.Name):
			p.startTable(ctx, topic, source.Start{}, byName)
		default:
			p.startTable(ctx, topic, start, byName)
		}
		for _, t := range p.topics[topic.Name] {
			t.notice(topic)
		}
	}
	p.ready, p.listedAt = true, at
}

// startTable must be called with mu held.
func (p *pipelineRun) startTable(ctx context.Context, topic source.Topic, start source.Start, byName bool) {
	settings := p.For(topic.Name).Table
	name, shards := settings.TableName(topic.Name), make([]*tableRun, settings.shards())
	if !p.ready {
		p.in.pauses.note(name, p.legacy.order)
	}
	pausedAt, paused := p.in.pauses.of(name)
	for i := range shards {
		if shards[i] = newTableRun(p, name, topic, start, byName, i); p.in.clustered() {
			shards[i].setState(Unheld, nil)
		}
		shards[i].paused.Store(paused)
		shards[i].pauseChanged = pausedAt
	}
	p.topics[topic.Name] = shards
	err := p.in.register(shards...)
	for _, t := range shards {
		if err != nil {
			t.stopped(ctx, err)
			close(t.over)
		} else {
			p.tables.Go(func() { t.supervise(ctx) })
		}
	}
}

// noteMissing keeps a wait for each name or glob that no topic matches. The error
// is for a run with an end: a named topic is missing, or there is nothing to read.
func (p *pipelineRun) noteMissing(topics []source.Topic) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var missing []Wait
	for _, pattern := range p.Source.Subscription().Topics {
		one := source.Subscription{Topics: []string{pattern}}
		if slices.ContainsFunc(topics, func(t source.Topic) bool { matched, _ := one.Match(t.Name); return matched }) {
			continue
		}
		wait := Wait{For: "topic " + pattern, Cause: fmt.Sprintf("no topic matches %q; check the name, or create the topic", pattern), Since: time.Now()}
		if at := slices.IndexFunc(p.missing, func(w Wait) bool { return w.For == wait.For }); at >= 0 {
			wait = p.missing[at]
		} else {
			p.in.Log.Warn("no topic matches", "pipeline", p.Name, "topic", pattern)
		}
		missing = append(missing, wait)
		if _, byName := one.Match(pattern); byName || len(missing) == len(p.Source.Subscription().Topics) {
			err = failure.Fatalf("%s", wait.Cause)
		}
	}
	p.missing = missing
	return err
}

// Blind reports whether a pipeline has failed, and no longer looks for topics.
func (in *Ingester) Blind(name string) bool {
	return slices.ContainsFunc(in.pipelines(), func(p *pipelineRun) bool { return p.Name == name && p.status().Error != "" })
}

func (p *pipelineRun) status() PipelineStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := PipelineStatus{Name: p.Name, Topics: len(p.topics), Ready: p.ready, Waits: append(p.waits.List(), p.missing...)}
	if p.err != nil {
		status.Error = p.err.Error()
	}
	return status
}
