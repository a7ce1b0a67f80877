package ingest_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/unit"
)

// The simulation runs the real Ingester through random records, faults and commands, and compares
// the lake with a model. A seed fixes those; the Go scheduler still decides how goroutines interleave.

var (
	simFirst = flag.Uint64("sim.first", 1, "the simulation's first seed")
	simSeeds = flag.Uint64("sim.seeds", 170, "how many seeds the simulation runs")
)

const (
	simLength   = 10
	simInterval = 5 * time.Second
	// One seed in so many has several shards.
	simShardedEvery = 6
	// The seeds from this one on have a Hudi table.
	simFirstHudi = 1_000_000_000
)

type simulation struct {
	*site
	ctx     context.Context
	random  *rand.Rand // For the test's goroutine only, so that the schedule cannot change what is drawn.
	db      *simDatabase
	connect simConnector
	outages simOutages
	// node is the process that the steps act on. With several shards, peer may hold some of them.
	node, peer *simNode
	rolledBack bool
	reached    []int64 // The offsets that a Hudi table was last seen with.
	trace      simTrace
}

// A simConnector gives a process its lake.
type simConnector func(*laketest.World, laketest.Hook) lake.Catalog

func soundLake(w *laketest.World, hook laketest.Hook) lake.Catalog { return w.Lake(hook) }

// simulate runs one seed, and returns what went wrong and how it came to that.
func simulate(t *testing.T, seed uint64, connect simConnector) (trace string, err error) {
	synctest.Test(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := &simulation{
			site: &site{memoryLog: newLog(1 + r.IntN(3)), t: t, world: laketest.NewWorld(), settings: ingest.DefaultSettings()},
			ctx:  t.Context(), random: r, connect: connect,
		}
		if seed >= simFirstHudi {
			s.settings.Table.Format = ingest.Hudi
		} else if seed%simShardedEvery == 0 {
			s.settings.Table.Shards = 2 + r.IntN(2)
			s.memoryLog = newLog(s.settings.Table.Shards * (1 + r.IntN(2)))
		}
		s.db = newSimDatabase(s.fork(), s.memoryLog)
		s.db.truncates = s.db.truncates && !s.sharded()
		chunks, maxChunk := s.fork(), 1<<r.IntN(6)
		s.chunkSize = func() int { return 1 + chunks.IntN(maxChunk) }
		s.settings.Name, s.settings.Source.Kafka.Topics = "main", []string{topic}
		s.settings.Table.Commit.Interval, s.settings.Table.Commit.Rows = unit.Duration(simInterval), 4<<r.IntN(5)
		s.chooseUpkeep(s.fork())
		err = s.run()
		trace = s.trace.text.String()
	})
	return trace, err
}

func (s *simulation) chooseUpkeep(r *rand.Rand) {
	table := &s.settings.Table
	table.FormatVersion, table.Retain.Snapshots = 2+r.IntN(2), 2<<r.IntN(4)
	// No query runs while time passes, so a file may go at once.
	table.Retain.Grace = unit.Duration(r.IntN(2)) * unit.Duration(simInterval)
	if r.IntN(2) == 0 {
		s.partitionBy("bucket(2, _source_offset)") // Half of all updates move their row.
	}
	if r.IntN(2) == 0 {
		s.sortBy("id desc")
	}
	if table.Format == ingest.Hudi {
		// A small size leaves a few rows in a file.
		table.FormatVersion, table.SortBy, table.Compact.FileSize = 0, nil, 256<<(4*r.IntN(4))
		if table.PartitionBy != nil {
			s.partitionBy("_source_partition")
		}
	}
	s.note("%+v, %+v", table.Layout, table.Retain)
}

func (s *simulation) run() error {
	d := s.db
	s.note("partitions %d, keyed %t, avro %t, tombstones %t, truncates %t, late schemas %t", len(d.records), d.keyed, d.avro, d.tombstones, d.truncates, d.lateSchemas)
	if d.keyed {
		for range s.random.IntN(simKeys) {
			d.write(s.random.IntN(simKeys))
		}
		d.snapshot()
	}
	if s.sharded() && s.random.IntN(4) > 0 {
		s.note("%d shards in two processes", s.settings.Table.Shards)
		s.peer = s.launch(func(shard int) bool { return shard == 1 })
		s.node = s.launch(func(shard int) bool { return shard != 1 })
	} else {
		s.note("%d shards", s.settings.Table.Shards)
		s.node = s.launch(nil)
	}
	defer func() {
		for _, n := range s.nodes() {
			n.stop()
		}
	}()
	for range simLength {
		if err := s.step(); err != nil {
			return err
		}
	}
	return s.finish()
}

func (s *simulation) sharded() bool { return s.settings.Table.Shards > 1 }

func (s *simulation) nodes() []*simNode {
	if s.peer == nil {
		return []*simNode{s.node}
	}
	return []*simNode{s.node, s.peer}
}

func (s *simulation) fork() *rand.Rand { return rand.New(rand.NewPCG(s.random.Uint64(), 1)) }

func (s *simulation) note(format string, args ...any) {
	_, _ = fmt.Fprintf(&s.trace, format+"\n", args...)
}

// simTrace holds the steps, and the processes' logs between them.
type simTrace struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *simTrace) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

// collectRarely saves a quarter of the time: a seed holds little memory, but its manifests make much garbage.
func collectRarely(t *testing.T) {
	before := debug.SetGCPercent(1000)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

func TestSimulation(t *testing.T) {
	collectRarely(t)
	seeds := *simSeeds
	if testing.Short() {
		seeds = min(seeds, 12)
	}
	simulateSeeds(t, *simFirst, seeds)
}

func TestSimulationOfHudi(t *testing.T) {
	collectRarely(t)
	seeds := *simSeeds / 8
	if testing.Short() {
		seeds = min(seeds, 4)
	}
	simulateSeeds(t, simFirstHudi+*simFirst, seeds)
}

func simulateSeeds(t *testing.T, first, seeds uint64) {
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			if trace, err := simulate(t, seed, soundLake); err != nil {
				t.Errorf("seed %d: %v\nrerun: go test ./internal/ingest -run 'TestSimulation$' -count 20 -sim.first %d -sim.seeds 1\n%s", seed, err, seed, trace)
			}
		})
	}
}

// Each safeguard is taken away from outside, and some seed must then fail in the way that it guards against.
func TestSimulationFailsWithout(t *testing.T) {
	if testing.Short() {
		t.Skip("it tests the simulation, and runs no code that TestSimulation does not")
	}
	collectRarely(t)
	for _, c := range []struct {
		name, symptom string
		connect       simConnector
	}{
		{"the fence", "a commit undid another", func(w *laketest.World, hook laketest.Hook) lake.Catalog {
			c := w.Catalog(hook)
			c.Unfenced = true
			return c.Lake()
		}},
		{"the ban on rebasing", "rows differ", func(w *laketest.World, hook laketest.Hook) lake.Catalog {
			return flawedLake{w.Lake(hook), flaws{rebases: true}}
		}},
		{"fsync", "load table t", func(w *laketest.World, hook laketest.Hook) lake.Catalog {
			w.Disk.IgnoreSyncs()
			return w.Lake(hook)
		}},
		{"remapping deletes", "rows differ", func(w *laketest.World, hook laketest.Hook) lake.Catalog {
			return flawedLake{w.Lake(hook), flaws{losesDeletes: true}}
		}},
		{"tombstones", "rows differ", func(w *laketest.World, hook laketest.Hook) lake.Catalog {
			return flawedLake{w.Lake(hook), flaws{hidesDeletes: true}}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			for seed := uint64(1); seed <= 1000; seed++ {
				if seed%simShardedEvery == 0 {
					continue // The flaws are made for a whole table.
				}
				if _, err := simulate(t, seed, c.connect); err != nil && strings.Contains(err.Error(), c.symptom) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no seed failed with %q", c.symptom)
		})
	}
}

type flaws struct {
	rebases      bool // A commit lands on whatever the table has become.
	losesDeletes bool // A compaction does not carry deletes over to its files.
	hidesDeletes bool // The rows that record deletes read as mere replaced rows.
}

type flawedLake struct {
	lake.Catalog
	flaws
}

func (l flawedLake) Load(ctx context.Context, name string) (lake.Table, error) {
	return l.wrap(l.Catalog.Load(ctx, name))
}

type flawedTable struct {
	lake.Table
	flaws
}

func (f flaws) wrap(t lake.Table, err error) (lake.Table, error) {
	if err != nil {
		return nil, err
	}
	return flawedTable{t, f}, nil
}

func (t flawedTable) With(layout lake.Layout) lake.Table {
	return flawedTable{t.Table.With(layout), t.flaws}
}

func (t flawedTable) Reload(ctx context.Context) (lake.Table, error) {
	return t.wrap(t.Table.Reload(ctx))
}

func (t flawedTable) Expire(ctx context.Context, keep lake.Keep) (lake.Table, func(context.Context) (lake.Garbage, error), error) {
	next, find, err := t.Table.Expire(ctx, keep)
	next, err = t.wrap(next, err)
	return next, find, err
}

func (t flawedTable) Commit(ctx context.Context, change lake.Change) (_ lake.Table, err error) {
	if t.losesDeletes && change.Rearranges {
		change.Deletes = nil
	}
	base := t.Table
	if t.rebases {
		if base, err = base.Reload(ctx); err != nil {
			return nil, err
		}
	}
	return t.wrap(base.Commit(ctx, change))
}

func (t flawedTable) Read(ctx context.Context, file lake.File, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return t.Table.Read(ctx, file, fields, func(arrays []arrow.Array) error {
		if at := record.Named(fields, cdc.OpColumn); at >= 0 && t.hidesDeletes {
			ops := record.NewColumn(record.String)
			for i := range arrays[at].Len() {
				ops.AppendString(strings.NewReplacer("d", "u", "x", "u").Replace(record.Text(arrays[at], i)))
			}
			arrays = slices.Clone(arrays)
			arrays[at] = ops.Finish()
		}
		return visit(arrays)
	})
}
