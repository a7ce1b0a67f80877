// Package query answers SQL over tarn's tables.
//
// A query is one read-only statement that passed the allow-list in check.go.
// Each table that it names is pinned once, before it starts, so all its scans
// of that table see the same instant.
//
// In a cluster that holds for each shard, which its owner pins under a lease. The node that was asked
// is the broker: it gives each segment to exactly one worker, which scans all of its list or fails.
package query

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

// Namespace may qualify a table's name.
const Namespace = "tarn"

// Tables are the tables that queries can read.
type Tables interface {
	Names(ctx context.Context) ([]string, error)
	// Shards counts a table's shards, and is at least 1.
	Shards(ctx context.Context, name string) (int, error)
	// View returns a shard at this instant: live if it is fed here, and else as committed. Its files must outlive the query.
	// Shards may differ in their schemas and field ids, and one that has yet to see a row may have no columns.
	View(ctx context.Context, name string, shard int) (*table.View, error)
	// ViewAt returns all shards as one, in the snapshot that was current at a time. If there is none, the error is a lake.TooEarly.
	ViewAt(ctx context.Context, name string, at time.Time) (*table.View, error)
	// CatchUp returns once the tables of these names and globs hold all that their sources did at the call, in the shards that are held here.
	CatchUp(ctx context.Context, names []string) error
}

// Settings are the configuration's `query` section.
type Settings struct {
	Timeout unit.Duration `yaml:"timeout"`
	// MaxResultSize bounds the memory that one result takes.
	MaxResultSize unit.Bytes `yaml:"max_result_size"`
	// MaxConcurrent queries run at once, and MaxQueued more wait.
	MaxConcurrent int `yaml:"max_concurrent"`
	MaxQueued     int `yaml:"max_queued"`
	// MaxSpillSize bounds the disk that all queries take.
	MaxSpillSize unit.Bytes `yaml:"max_spill_size"`
	// PinotColumnNames has Pinot's routes call count(*) that, and not count_star().
	PinotColumnNames bool `yaml:"pinot_column_names"`
	// ProtoSegmentList and CompileThreads are only the file's values: Live has those in effect.
	ProtoSegmentList ProtoMode `yaml:"proto_segment_list" alias:"pinot.broker.mse.proto.segment.list"`
	CompileThreads   int       `yaml:"compile_threads" alias:"pinot.broker.mse.query.compile.executor.threads"`

	LogicalTables LogicalTables `yaml:"logical_tables"`
}

// DefaultSettings returns the settings of an empty configuration.
func DefaultSettings() Settings {
	return Settings{
		Timeout: unit.Duration(time.Minute), MaxResultSize: 256 << 20, MaxSpillSize: 16 << 30,
		// More than the cores, since a query also waits: for files, for its source and for its reader.
		MaxConcurrent: max(8, 2*runtime.GOMAXPROCS(0)), MaxQueued: 256,
		ProtoSegmentList: ProtoAuto,
	}
}

// Options configure an Engine. A setting that is not positive takes its default.
type Options struct {
	Settings
	Live        *Live    // If it is nil, the values of Settings last.
	MemoryBytes int64    // For DuckDB's joins, sorts and aggregates, and for buffered results.
	TempDir     string   // Where those spill.
	ReadDirs    []string // Hold every file of every table.
	// Reserved, if set, tells the tables that no glob of a logical table matches.
	Reserved func(table string) bool
	// Members is nil on a single node.
	Members Members
	// Patience is how long a member may stay silent before a query does without it. All members need the same.
	Patience time.Duration
}

// Engine runs queries, any number at once.
type Engine struct {
	tables  Tables
	options Options

	closing context.Context // Ends when Close is called.
	close   context.CancelFunc
	running sync.WaitGroup

	resultBytes int64         // The part of MemoryBytes for buffered results.
	slots       chan struct{} // Holds a token for each running query.
	largeParse  chan struct{} // Holds one while a large query is parsed.
	lastID      atomic.Int64

	// These serve a cluster. On a single node, peers is nil.
	peers    *peers
	server   *server
	leases   leases
	listings listings

	mu      sync.Mutex
	tickets map[*ticket]struct{}
	stages  map[*ticket]struct{} // Those that run here, for any member's queries.
	load    Load
	db      *duck.DB // Opened by the first query, so that a node that only ingests pays nothing.
}

// New returns an engine over tables.
func New(tables Tables, o Options) *Engine {
	d := DefaultSettings()
	o.Timeout, o.MaxResultSize, o.MaxSpillSize = positiveOr(o.Timeout, d.Timeout), positiveOr(o.MaxResultSize, d.MaxResultSize), positiveOr(o.MaxSpillSize, d.MaxSpillSize)
	o.MaxConcurrent, o.MaxQueued = positiveOr(o.MaxConcurrent, d.MaxConcurrent), positiveOr(o.MaxQueued, d.MaxQueued)
	if o.Live == nil {
		o.Live = NewLive(o.Settings, nil, slog.New(slog.DiscardHandler))
	}
	e := &Engine{tables: tables, options: o, slots: make(chan struct{}, o.MaxConcurrent), tickets: map[*ticket]struct{}{}, load: newLoad()}
	if o.Members != nil {
		e.peers = &peers{Members: o.Members, patience: positiveOr(o.Patience, defaultPatience), doubted: map[string]time.Time{}}
		e.server, e.stages, e.leases.held = &server{Engine: e, decode: wire.Decode}, map[*ticket]struct{}{}, map[string]*lease{}
		e.listings.kept, e.listings.lakes, e.listings.loads = map[listingKey]*keptListing{}, map[string]keptLake{}, map[string]*lakeLoad{}
	}
	e.largeParse = make(chan struct{}, 1)
	e.resultBytes = positiveOr(o.MemoryBytes/4, 4*int64(o.MaxResultSize))
	e.lastID.Store(time.Now().UnixMicro()) // So that an id from before a restart cancels nothing.
	e.closing, e.close = context.WithCancel(context.Background())
	return e
}

func positiveOr[T ~int | ~int64](value, otherwise T) T {
	if value > 0 {
		return value
	}
	return otherwise
}

// Settings returns those in force.
func (e *Engine) Settings() Settings { return e.options.Settings }

// Live returns the settings that can change while the engine runs. It is never nil.
func (e *Engine) Live() *Live { return e.options.Live }

// Close cancels the running queries, waits for them, and frees DuckDB.
func (e *Engine) Close() {
	e.mu.Lock()
	e.close()
	db := e.db
	e.db = nil
	e.mu.Unlock()
	e.running.Wait()
	e.leases.releaseAll()
	if db != nil {
		db.Close()
	}
}

// open counts one more query as running, unless it fails.
func (e *Engine) open() (*duck.DB, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.closing.Err(); err != nil {
		return nil, err
	}
	if e.db == nil {
		o := e.options
		db, err := duck.Open(duck.Options{Namespace: Namespace, MemoryBytes: o.MemoryBytes - e.resultBytes, TempDir: o.TempDir, SpillBytes: int64(o.MaxSpillSize), ReadDirs: o.ReadDirs})
		if err != nil {
			return nil, err
		}
		e.db = db
		if o.MemoryBytes > 0 {
			e.running.Go(e.watchMemory)
		}
	}
	e.running.Add(1)
	return e.db, nil
}
