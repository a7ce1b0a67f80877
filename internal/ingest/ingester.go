// Package ingest lands topics in tables, and serves views of them.
//
// Each topic feeds one table, and each of its shards has a loop of its own, so one that waits
// or fails holds up no other. All that a shard needs to resume is in the table, so any node of a cluster can.
// A pipeline's forwarding runs beside its tables, and answers to the same operations.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/transform"
)

// Source is where one pipeline's topics are. Its errors are classified.
type Source interface {
	Topics(ctx context.Context) ([]source.Topic, error)
	// Ranges and OffsetsAt answer for each partition in turn.
	Ranges(ctx context.Context, topic string) ([]source.Range, error)
	OffsetsAt(ctx context.Context, topic string, t time.Time) ([]int64, error)
	// Ends answers for each topic in turn, with what the source says after the call has begun.
	Ends(ctx context.Context, topics []string) []source.Ends
	// Agreed returns how far the log is still the one that was read up to each position.
	Agreed(ctx context.Context, topic string, positions []source.Position) ([]int64, error)
	// TombstoneRetention is zero unless the topic is compacted.
	TombstoneRetention(ctx context.Context, topic string) (time.Duration, error)
	// Mirror stores committed offsets where lag dashboards look. Nothing reads them back. A negative one is left as it is.
	Mirror(ctx context.Context, group, topic string, offsets []int64) error
	Open(topic source.Topic) source.Feed
	Close()
}

// Deps is what an Ingester works with.
type Deps struct {
	Lake lake.Catalog
	// Hudi creates the Hudi tables, which Lake then has too. It is nil if there is no place for them.
	Hudi     lake.Catalog
	Dial     func() (Source, error)
	Registry decode.Registry
	// OpenStream opens the sources that are not Kafka, each of which may read ReadAheadBytes ahead.
	OpenStream     pull.Opener
	ReadAheadBytes int64
	// Transforms may be nil if no pipeline has any.
	Transforms *transform.Engine
	// MemoryBytes bounds the uncommitted rows and the key indexes of all tables together.
	MemoryBytes int64
	// QueryTime is the longest that a View is used.
	QueryTime time.Duration
	// Indexes must leave some of that for the rows. Without it they have no limit, and do not count.
	Indexes *table.IndexPool
	// Forwardings run beside the tables at first. Forwarded has those that do now.
	Forwardings []Forwarding
	// Hold is nil outside a cluster. It returns once this node owns a unit, which no other than onlyNode may if that is set.
	// held ends when the node must give the unit up, and release says that it has. The cause cluster.ErrLost rules out a last commit.
	Hold func(ctx context.Context, unit, onlyNode string) (held context.Context, release func(), err error)
	// Node is this node's name in its cluster.
	Node string
	// ReadOnly says that nothing will be run.
	ReadOnly bool
	Log      *slog.Logger
}

// Ingester runs pipelines. Without any, it serves the tables as committed.
type Ingester struct {
	Deps
	lineup  atomic.Pointer[lineup] // Is replaced with mu held, so that it agrees with tables.
	changes chan change
	budget  *budget
	crew    *compact.Crew
	stored  storedTables
	past    pastViews
	pauses  pauses
	// switching keeps a pause or a resume from reaching only runs that a change of plan is replacing.
	switching sync.Mutex

	started, holding atomic.Bool
	queriedAt        atomic.Pointer[time.Time]
	forcing          atomic.Int32 // Calls of Compact, which wait for the rounds under way.
	lastReload       atomic.Pointer[ReloadStatus]

	mu      sync.Mutex
	tables  []*tableRun
	offices map[string]*deadletter.Office
}

// New returns an ingester that is not yet running.
func New(pipelines []Settings, deps Deps) *Ingester {
	in := &Ingester{
		Deps: deps, budget: newBudget(deps.MemoryBytes, deps.Indexes), crew: compact.NewCrew(deps.QueryTime),
		stored: storedTables{lake: deps.Lake}, offices: map[string]*deadletter.Office{}, changes: make(chan change),
		pauses: pauses{byTable: map[string]pause{}},
	}
	in.crew.Clustered = deps.Hold != nil
	in.lineup.Store(in.newLineup(Plan{pipelines, deps.Forwardings, deps.Dial, deps.OpenStream, deps.ReadAheadBytes}))
	return in
}

func (in *Ingester) newLineup(plan Plan) *lineup {
	l := &lineup{left: make(chan struct{})}
	for _, s := range plan.Pipelines {
		l.pipelines = append(l.pipelines, &pipelineRun{
			Settings: s, in: in, plan: &plan, waits: pipeline.NewWaits(in.Log.With("pipeline", s.Name)),
			topics: map[string][]*tableRun{}, surveyed: make(chan struct{}),
			hurry: make(chan struct{}, 1), blind: make(chan struct{}),
		})
	}
	for _, f := range plan.Forwardings {
		l.forwards = append(l.forwards, newForwardRun(in, f))
	}
	return l
}

// Run ingests until ctx ends, and then commits. A table that fails on the way
// stops alone and shows in Status; the error is about those that did not stop cleanly at the end.
func (in *Ingester) Run(ctx context.Context) error { return in.run(ctx, modeRun) }

// Once ingests what the topics hold now, and commits it.
func (in *Ingester) Once(ctx context.Context) error {
	if in.clustered() {
		return requestErrorf(ErrRefused, "--once cannot run as a member of a cluster, where other nodes may hold the shards and never end; stop the cluster, and run it with a configuration that has no cluster section")
	}
	err := in.run(ctx, modeOnce)
	if errors.Is(err, pipeline.ErrUnfinished) && !errors.Is(err, context.Cause(ctx)) {
		return fmt.Errorf("%w: %w", context.Cause(ctx), err)
	}
	return err
}

// mode is what a process does with its tables.
type mode int

const (
	modeRun mode = iota
	modeOnce
	modeHold
)

// register adds all the shards of a table, which has failed if another topic has its name.
func (in *Ingester) register(shards ...*tableRun) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	err, at := in.clash(shards[0]), len(in.tables)
	// Whoever looks a name up takes the first run that has it.
	if namesake := slices.IndexFunc(in.tables, shards[0].isNamesake); err == nil && namesake >= 0 {
		at = namesake
	}
	for _, t := range shards {
		t.clashed = err != nil
	}
	in.tables = slices.Insert(in.tables, at, shards...)
	return err
}

func (t *tableRun) isNamesake(other *tableRun) bool { return strings.EqualFold(other.name, t.name) }

// clash says why a run cannot have its name. It must be called with mu held.
func (in *Ingester) clash(t *tableRun) error {
	if in.holdsLetters(t.name) || t.replaces == nil && strings.HasSuffix(t.name, ReingestSuffix) {
		return failure.Fatalf("tarn keeps this name for its own use; give topic %s another table.name", t.topic)
	}
	for _, other := range in.tables {
		if t.isNamesake(other) && !other.clashed {
			return failure.Fatalf("topic %s of pipeline %s would share this table with topic %s of pipeline %s; give one of them another table.name",
				t.topic, t.pipeline.Name, other.topic, other.pipeline.Name)
		}
	}
	return nil
}

// forgive unregisters a table that failed for a name which a change of plan has freed. A pipeline that is starting again has first claim to it.
func (in *Ingester) forgive(t *tableRun) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !t.clashed || in.clash(t) != nil || slices.ContainsFunc(in.pipelines(), func(p *pipelineRun) bool { return !isClosed(p.surveyed) }) {
		return false
	}
	in.tables = slices.DeleteFunc(in.tables, t.sameTable)
	return true
}

func (in *Ingester) unregister(t *tableRun) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tables = slices.DeleteFunc(in.tables, func(other *tableRun) bool { return other == t })
	in.stored.forget()
}

// office returns what writes a table of dead letters.
func (in *Ingester) office(name string, upkeep compact.Settings) *deadletter.Office {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.offices[name] == nil {
		// A delivery holds up a commit, so it must not queue behind some large compaction.
		keeper := compact.NewKeeper(upkeep, in.crew.Apart(), in.Log.With("table", name))
		in.offices[name] = deadletter.NewOffice(in.Lake, in.Indexes, name, keeper, in.Log)
	}
	return in.offices[name]
}

func (in *Ingester) runs() []*tableRun {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.tables)
}

// Names lists the tables that can be queried.
func (in *Ingester) Names(ctx context.Context) ([]string, error) {
	var names []string
	for _, t := range in.runs() {
		if w := t.writer.Load(); w != nil && w.queryable() || t.state() == Unheld { // Another node may have hot rows.
			names = append(names, t.name)
		}
	}
	stored, err := in.stored.names(ctx, len(names) > 0)
	if err != nil && len(names) == 0 {
		return nil, err
	}
	names = append(names, stored...)
	slices.Sort(names)
	return slices.Compact(names), nil
}

// View returns a shard at this instant: with its hot rows if it is being fed here, and else as committed.
func (in *Ingester) View(ctx context.Context, name string, shard int) (*table.View, error) {
	in.queriedAt.Store(new(time.Now()))
	for _, t := range in.runs() {
		if w := t.writer.Load(); w != nil && t.name == name && t.shard == shard {
			return w.view(), nil
		}
	}
	count, err := in.Shards(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case shard < 0 || shard >= count:
		return nil, fmt.Errorf("table %s has no shard %d here, where it has %d; give every node the same table.shards", name, shard, count)
	case count > 1:
		return in.storedView(ctx, name, lake.Shard{Index: shard, Count: count})
	}
	return in.storedView(ctx, name, lake.Shard{})
}

// gentle reports whether writing files should make room: queries are coming, nobody waits for upkeep, and memory is ample.
func (in *Ingester) gentle() bool {
	at := in.queriedAt.Load()
	return at != nil && time.Since(*at) < time.Second && in.forcing.Load() == 0 && in.budget.ample()
}

// Status describes the pipelines, and every table that is fed or is in the catalog.
func (in *Ingester) Status(ctx context.Context) (Status, error) {
	status := Status{Pipelines: []PipelineStatus{}, Tables: []TableStatus{}, Forwards: []forward.Status{}}
	for _, f := range in.forwards() {
		status.Forwards = append(status.Forwards, f.status())
	}
	for _, p := range in.pipelines() {
		status.Pipelines = append(status.Pipelines, p.status())
	}
	if reload := in.lastReload.Load(); reload != nil {
		status.Reloads = []ReloadStatus{*reload}
	}
	status.Tables = append(status.Tables, in.fedStatuses(ctx)...)
	// While the catalog is down, the status of the tables that wait for it matters most.
	names, err := in.stored.names(ctx, in.started.Load())
	if err != nil && !in.started.Load() {
		return status, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(status.Tables, func(t TableStatus) bool { return t.Table == name }) {
			status.Tables = append(status.Tables, in.stored.status(ctx, name))
		}
	}
	slices.SortStableFunc(status.Tables, func(a, b TableStatus) int { return strings.Compare(a.Table, b.Table) })
	return status, nil
}
