package ingest

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// tableRun keeps one shard's partitions flowing into its table. One goroutine supervises it:
// that either runs the loop or, with the loop stopped and all committed, an operation.
type tableRun struct {
	TopicSettings
	pipeline *pipelineRun
	name     string
	topic    string
	start    source.Start
	byName   bool
	pulled   *pull.Source // Nil unless the source has cursors.
	// shard is its index among the table's shards.
	shard, shards int

	log    *slog.Logger
	waits  *pipeline.Waits
	keeper *compact.Keeper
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
	unclaimed  bool // The shard has come to this node, which has yet to fence its last owner. The supervisor owns it.
	clashed    bool // Its name was taken, so it never ran. The ingester's mu guards it.
	overtaken  bool // Another of the table's shards may once have made this one replay. The supervisor owns it.

	mu           sync.Mutex
	listed       source.Topic // As the source last listed it.
	ends         []int64      // Of a bounded run.
	until        time.Time    // Stands in for them, if the source has cursors.
	last         TableStatus  // Its state and error, and the rest while there is no writer.
	progress     []progress
	counters     Counters
	pauseChanged time.Time
	heldChanged  time.Time // When the shard last came to this node or left it.
	mirrored     mirror
}

func newTableRun(p *pipelineRun, name string, topic source.Topic, start source.Start, byName bool, shard int) *tableRun {
	log := p.in.Log.With("table", name)
	settings := p.For(topic.Name)
	if settings.Table.shards() > 1 {
		log = log.With("shard", shard)
	}
	return &tableRun{
		keeper:        compact.NewKeeper(settings.Table.Upkeep, p.in.crew, log, name+ReingestSuffix),
		TopicSettings: settings, pipeline: p, name: name, topic: topic.Name, start: start, byName: byName, pulled: p.pulled,
		shard: shard, shards: settings.Table.shards(), heldChanged: time.Now(),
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
