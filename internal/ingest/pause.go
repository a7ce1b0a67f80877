package ingest

import (
	"context"
	"slices"
	"time"
)

// pauseEach pauses or resumes the named groups, and then acts on the named tables.
func (in *Ingester) pauseEach(names []string, paused bool, act func(*tableRun) error) ([]string, error) {
	if _, err := in.flowing(names); err != nil {
		return nil, err
	}
	for _, p := range in.pipelines() {
		if len(names) == 0 || slices.Contains(names, p.Name) {
			p.pauseUnlisted(paused)
		}
	}
	tables, err := in.flowing(names) // With those that have started meanwhile.
	if err != nil {
		return nil, err
	}
	groups := in.pauseForwards(names, paused)
	done, err := together(tables, act)
	return append(done, groups...), err
}

// pauseUnlisted decides how the tables start, if the pipeline has yet to list its topics.
func (p *pipelineRun) pauseUnlisted(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ready:
	case paused:
		p.legacy.allPaused = time.Now()
	default:
		p.legacy.allPaused = time.Time{}
		clear(p.legacy.paused)
	}
}

func (t *tableRun) setPaused(paused bool, word string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.paused.Swap(paused) != paused {
		t.pauseChanged = time.Now()
		t.log.Info(word)
		t.moved.ring()
	}
}

// Pause stops tables from reading and groups from sending, until Resume or the next start, and commits the tables.
// It also holds for the shards and groups that come to this node later.
func (in *Ingester) Pause(ctx context.Context, names []string) ([]string, error) {
	return in.pauseEach(names, true, func(t *tableRun) error {
		t.setPaused(true, "paused")
		return t.commit(ctx)
	})
}

// Resume ends a pause, and has failed tables and groups try again.
func (in *Ingester) Resume(ctx context.Context, names []string) ([]string, error) {
	return in.pauseEach(names, false, func(t *tableRun) error {
		t.setPaused(false, "resumed")
		if t.state() == Failed {
			return t.exclusively(ctx, func(context.Context) (bool, error) { return true, nil })
		}
		if loop := t.loop.Load(); loop != nil {
			loop.Do(ctx, func() {})
		}
		return nil
	})
}
