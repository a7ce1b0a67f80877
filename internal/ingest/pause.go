package ingest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// pauses has, by table, when each was paused. It outlives the tables' runs, so a pause goes with its table, whichever pipeline feeds that.
type pauses struct {
	mu      sync.Mutex
	byTable map[string]pause
}

// pause has the times of the first and the last order to pause. An order that waited for a listing may be older than that.
type pause struct{ since, last time.Time }

// pauseOrder is a pause or a resume. Its zero value is neither.
type pauseOrder struct {
	paused bool
	at     time.Time
}

func (s *pauses) note(table string, order pauseOrder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch was := s.byTable[table]; {
	case order.at.Before(was.last):
	case order.paused:
		s.byTable[table] = pause{cmp.Or(was.since, order.at), order.at}
	default:
		delete(s.byTable, table)
	}
}

func (s *pauses) of(table string) (since time.Time, paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, paused := s.byTable[table]
	return p.since, paused
}

func (s *pauses) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.byTable)
}

func pauseWord(paused bool) string {
	if paused {
		return "paused"
	}
	return "resumed"
}

// switchAll pauses or resumes what is named, and waits for none of it. others are the groups, and the pipelines that have no tables yet.
func (in *Ingester) switchAll(names []string, paused bool) (tables []*tableRun, others []string, _ error) {
	in.switching.Lock()
	defer in.switching.Unlock()
	if _, err := in.flowing(names); err != nil {
		return nil, nil, err
	}
	order := pauseOrder{paused, time.Now()}
	if len(names) == 0 && !paused {
		in.pauses.clear() // Also of the tables that nothing feeds now.
	}
	for _, p := range in.pipelinesCalled(names) {
		if p.keepForListing(order) {
			others = append(others, p.Name)
		}
	}
	tables, err := in.flowing(names) // With those that have started meanwhile.
	if err != nil {
		return nil, nil, err
	}
	for _, t := range tables {
		in.pauses.note(t.name, order)
		t.setPaused(order)
	}
	return tables, append(others, in.pauseForwards(names, paused)...), nil
}

// keepForListing keeps an order for the tables that the pipeline will find, if it has yet to list its topics.
func (p *pipelineRun) keepForListing(order pauseOrder) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ready {
		p.legacy.order = order
		p.in.Log.Info(pauseWord(order.paused)+", for the tables that it has yet to find", "pipeline", p.Name)
	}
	return !p.ready
}

func (t *tableRun) setPaused(order pauseOrder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.paused.Swap(order.paused) != order.paused {
		t.pauseChanged = order.at
		t.log.Info(pauseWord(order.paused))
		t.moved.ring()
	}
}

// pauseEach pauses or resumes what is named, acts on its tables, and returns the names of all that it reached.
func (in *Ingester) pauseEach(names []string, paused bool, act func(*tableRun) error) ([]string, error) {
	tables, others, err := in.switchAll(names, paused)
	if err != nil {
		return nil, err
	}
	done, err := together(tables, act)
	return append(done, others...), err
}

// Pause stops tables from reading and groups from sending, until Resume or the next start, and commits the tables.
// It also holds for the shards and groups that come to this node later.
func (in *Ingester) Pause(ctx context.Context, names []string) ([]string, error) {
	return in.pauseEach(names, true, func(t *tableRun) error { return t.commit(ctx) })
}

// Resume ends a pause, and has failed tables and groups try again.
func (in *Ingester) Resume(ctx context.Context, names []string) ([]string, error) {
	done, err := in.pauseEach(names, false, func(t *tableRun) error {
		if t.state() == Failed {
			return t.exclusively(ctx, func(context.Context) (bool, error) { return true, nil })
		}
		if loop := t.loop.Load(); loop != nil {
			loop.Do(ctx, func() {})
		}
		return nil
	})
	for _, p := range in.pipelinesCalled(names) {
		err = errors.Join(err, p.pastResuming())
	}
	return done, err
}

// pastResuming is an error for a pipeline that failed before it had any tables.
func (p *pipelineRun) pastResuming() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ready || p.err == nil {
		return nil
	}
	return requestErrorf(ErrNotRunning, "%v; once that is mended, reload with SIGHUP or restart", p.err)
}
