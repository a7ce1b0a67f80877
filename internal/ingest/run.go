package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// errBookkeeping ends the run of a topic that a glob caught, but that is no table.
var errBookkeeping = errors.New("the topic carries a connector's own records")

// tableRun keeps one topic flowing into its table. One goroutine supervises it:
// that either runs the loop or, with the loop stopped and all committed, an operation.
type tableRun struct {
	TopicSettings
	pipeline *pipelineRun
	name     string
	topic    string
	start    source.Start
	byName   bool
	log      *slog.Logger
	waits    *pipeline.Waits
	keeper   *compact.Keeper
	// bounded is true in a run with an end. replaces is the table that a reingest's is to replace.
	bounded  bool
	replaces *replaced

	operations chan *operation
	grown      chan struct{}
	over       chan struct{} // Closed when the supervisor has returned.
	result     error         // For the pipeline, once it has.
	paused     atomic.Bool
	unsaved    atomic.Bool            // A writer was retired with uncommitted work, and no loop has run since.
	writer     atomic.Pointer[writer] // Nil until the table is loaded, and after a failure.
	loop       atomic.Pointer[pipeline.Loop[*cdc.Batch]]
	owner      atomic.Pointer[owner] // Nil unless a loop runs.
	idle       atomic.Pointer[idleFresh]
	moved      bell // Rings when its offsets or its state change.
	asker      asker

	mu           sync.Mutex
	listed       source.Topic // As the source last listed it.
	ends         []int64      // Of a bounded run.
	last         TableStatus  // Its state and error, and the rest while there is no writer.
	progress     []progress
	counters     Counters
	pauseChanged time.Time
}

func newTableRun(p *pipelineRun, name string, topic source.Topic, start source.Start, byName bool) *tableRun {
	log := p.in.Log.With("table", name)
	settings := p.For(topic.Name)
	return &tableRun{
		keeper:        compact.NewKeeper(settings.Table.Upkeep, p.in.crew, log, name+ReingestSuffix),
		TopicSettings: settings, pipeline: p, name: name, topic: topic.Name, start: start, byName: byName,
		log: log, waits: pipeline.NewWaits(log), bounded: p.mode == modeOnce,
		operations: make(chan *operation), grown: make(chan struct{}, 1), over: make(chan struct{}), asker: asker{turn: make(chan struct{}, 1)},
		listed: topic, last: emptyStatus(name, Loading), counters: Counters{Adjusted: map[string]int64{}},
	}
}

// notice takes the topic as the source now lists it.
func (t *tableRun) notice(topic source.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if topic.ID != "" && topic.ID == t.listed.ID && topic.Partitions < t.listed.Partitions {
		return // An older answer has come late.
	}
	if topic.Partitions > t.listed.Partitions {
		select {
		case t.grown <- struct{}{}:
		default:
		}
	}
	t.listed = topic
}

func (t *tableRun) listing() source.Topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listed
}

// supervise runs until ctx ends, or a bounded run is done or has failed.
func (t *tableRun) supervise(ctx context.Context) {
	defer close(t.over)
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
			select {
			case op = <-t.operations:
			case <-ctx.Done():
				return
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
	case err == nil || !t.bounded && errors.Is(err, pipeline.ErrUnfinished):
		t.setState(Done, nil)
	case errors.Is(err, errBookkeeping):
		t.setState(Ignored, nil)
		t.log.Info("not a table", "topic", t.topic, "why", errBookkeeping)
	case ctx.Err() != nil || t.bounded:
		t.setState(Failed, err)
		t.result = fmt.Errorf("table %s: %w", t.name, err)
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

// ingest feeds the table, and loads it again whenever it changes under the writer.
// If it leaves a writer, that has nothing uncommitted.
func (t *tableRun) ingest(ctx context.Context) error {
	for {
		var w *writer
		err := t.waits.Retry(ctx, "table", func() (err error) {
			w, err = t.attach(ctx)
			return err
		})
		if err == nil {
			err = t.feed(ctx, w)
		}
		migration, migrates := errors.AsType[*table.Migration](err)
		if migrates {
			err = t.migrate(ctx, w, migration)
		}
		if w := t.writer.Load(); w != nil && (!w.clean() || errors.Is(err, commit.ErrChanged)) {
			t.retire()
		}
		switch {
		case errors.Is(err, commit.ErrChanged) && ctx.Err() == nil:
			t.log.Warn("another writer changed the table; loading it again and replaying from its ledger")
		case errors.Is(err, source.ErrGone):
			return t.explainGone(ctx, w, err)
		case errors.Is(err, errBookkeeping):
			return errors.Join(err, t.dropIfEmpty(ctx, w))
		case !migrates || err != nil:
			return err
		}
	}
}

func (t *tableRun) feed(ctx context.Context, w *writer) error {
	topic := t.listing()
	feed := watchedFeed{t.pipeline.source.Open(topic), w}
	defer feed.Close()
	loop := pipeline.New[*cdc.Batch](pipeline.Settings{
		Topic: t.topic, CommitInterval: time.Duration(t.Table.Commit.Interval), Policy: t.Decode.Policy, Paused: t.paused.Load,
	}, feed, w, t.waits)
	for i, at := range w.ledger.Positions() {
		loop.Add(at, t.end(i))
	}
	t.loop.Store(loop)
	t.unsaved.Store(false)
	defer t.loop.Store(nil)
	t.setState(Running, nil)
	t.log.Info("ingesting", "topic", t.topic, "partitions", len(w.ledger.Partitions), "rows", w.shard.Memo().LiveRows)

	grow := func() {
		for now := t.listing(); now.ID == topic.ID && len(w.ledger.Partitions) < int(now.Partitions); {
			loop.Add(source.Position{}, t.end(len(w.ledger.Partitions)))
			w.addPartition()
		}
	}
	grow()
	var watching sync.WaitGroup
	defer watching.Wait()
	watchCtx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watching.Go(func() {
		for {
			select {
			case <-t.grown:
				loop.Do(watchCtx, grow)
			case <-w.shard.Crowded():
				loop.Do(watchCtx, w.shard.Trim)
			case <-w.claim.changed:
				loop.Do(watchCtx, func() {}) // It then asks again whether the writer is full.
			case <-watchCtx.Done():
				return
			}
		}
	})
	// A table that is being built to replace another is left as it is: the two will share files.
	if t.replaces == nil {
		o := &owner{w: w, loop: loop, feeding: watchCtx}
		t.owner.Store(o)
		defer t.owner.Store(nil)
		watching.Go(func() { t.keepUp(*o) })
	}
	return loop.Run(ctx)
}

// end returns where to stop reading a partition.
func (t *tableRun) end(partition int) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.bounded:
		return pipeline.NoEnd
	case partition < len(t.ends):
		return t.ends[partition]
	}
	return 0
}

// retire lets go of the writer, if there is one, and keeps the status of what it committed.
func (t *tableRun) retire() {
	w := t.writer.Load()
	if w == nil {
		return
	}
	if !w.clean() {
		t.unsaved.Store(true)
	}
	w.noteIdle()
	status := w.status(true)
	t.mu.Lock()
	status.State, status.Error = t.last.State, t.last.Error
	t.last = status
	t.mu.Unlock()
	t.pipeline.in.stored.forget()
	t.writer.Store(nil)
	w.shard.Close()
	w.hold(0)
}

// migrate rewrites the table of a writer that has nothing uncommitted, and retires the writer.
func (t *tableRun) migrate(ctx context.Context, w *writer, m *table.Migration) error {
	defer t.retire()
	t.log.Warn("rewriting the table", "why", m.Reason, "files", len(w.table.State().Data))
	ledger := w.ledger.Clone()
	ledger.Memo = w.shard.Memo()
	return t.land(ctx, "rewrite", commit.New(w.table, ledger, func(ctx context.Context, base lake.Table, _ *commit.Ledger) (lake.Change, error) {
		return m.Rewrite(ctx, base, ledger.Key)
	}))
}

func (t *tableRun) land(ctx context.Context, what string, c *commit.Commit) error {
	return t.waits.Retry(ctx, what, func() error {
		_, err := c.Attempt(ctx)
		return err
	})
}

// dropIfEmpty removes the table that only stored where to start, of a topic that turns out to be no table.
func (t *tableRun) dropIfEmpty(ctx context.Context, w *writer) error {
	if state := w.table.State(); state.Version == "" || len(state.Data) > 0 || w.committed.Outcomes().Total() > 0 {
		return nil
	}
	return t.waits.Retry(ctx, "table", func() error { return t.pipeline.in.Lake.Drop(ctx, t.name) })
}

func (t *tableRun) setState(state State, err error) {
	defer t.moved.ring()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last.State, t.last.Error = state, ""
	if err != nil {
		t.last.Error = err.Error()
	}
}

func (t *tableRun) state() State {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last.State
}
