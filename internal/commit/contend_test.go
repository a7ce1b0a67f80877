package commit_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
)

var schema = arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field(lake.ShardColumn, record.Int), 1)}, nil)

// A writer commits one offset after another to its shard, as fast as it can.
type writer struct {
	catalog lake.Catalog
	of      lake.Shard

	commits, writes int
	longest         time.Duration
}

func (w *writer) run(ctx context.Context, done func() bool) error {
	t, err := w.catalog.Load(ctx, "t")
	if err == nil {
		t, err = commit.Shard(t, w.of.Index, w.of.Count)
	}
	for ledger := (commit.Ledger{Shard: w.of, Partitions: make([]commit.Partition, w.of.Count)}); err == nil && !done(); w.commits++ {
		ledger.Partitions[w.of.Index].Next++
		ledger.Partitions[w.of.Index].Applied++
		began := time.Now()
		c := commit.New(t, ledger.Clone(), func(context.Context, lake.Table, *commit.Ledger) (lake.Change, error) {
			w.writes++
			return lake.Change{Schema: schema}, nil
		})
		for range 3 { // Pauses are random, so now and then an attempt runs out of tries.
			if t, err = c.Attempt(ctx); err == nil {
				break
			}
		}
		w.longest = max(w.longest, time.Since(began))
	}
	return err
}

// race runs a writer for each shard until all have made two commits. Each process has its catalog's latency. It counts the tries.
func race(t *testing.T, shards int, latencies ...time.Duration) (writers []*writer, tries int) {
	world := laketest.NewWorld()
	var tried, unfinished atomic.Int64
	var processes []lake.Catalog
	for _, latency := range latencies {
		processes = append(processes, world.Lake(func(step, _ string) error {
			if step == laketest.StepCommit {
				tried.Add(1)
			}
			if step == laketest.StepCommit || step == laketest.StepLoad {
				time.Sleep(latency)
			}
			return nil
		}))
	}
	unfinished.Store(int64(shards))
	var running sync.WaitGroup
	for i := range shards {
		w := &writer{catalog: processes[i%len(processes)], of: lake.Shard{Index: i, Count: shards}}
		writers = append(writers, w)
		finish := sync.OnceFunc(func() { unfinished.Add(-1) })
		running.Go(func() {
			defer finish()
			err := w.run(t.Context(), func() bool {
				if w.commits >= 2 {
					finish()
				}
				return unfinished.Load() == 0
			})
			if err != nil { // Also if three attempts were not enough.
				t.Errorf("shard %d: %v", i, err)
			}
		})
	}
	running.Wait()

	table, err := world.Lake(nil).Load(t.Context(), "t")
	if err != nil {
		t.Fatal(err)
	}
	all, err := commit.ReadLedger(table.State())
	if each, _ := commit.ReadLedgers(table.State()); err != nil || len(each) != shards {
		t.Fatal(len(each), err)
	}
	for i, w := range writers {
		if all.Partitions[i].Next != int64(w.commits) || w.writes != w.commits {
			t.Errorf("shard %d made %d commits in %d writes, and is at offset %d", i, w.commits, w.writes, all.Partitions[i].Next)
		}
	}
	return writers, int(tried.Load())
}

func many() int {
	if testing.Short() {
		return 6
	}
	return 16
}

func total(writers []*writer) (commits int, longest time.Duration) {
	for _, w := range writers {
		commits, longest = commits+w.commits, max(longest, w.longest)
	}
	return commits, longest
}

func TestShardsOfOneProcessTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writers, tries := race(t, many(), 5*time.Millisecond)
		if commits, _ := total(writers); tries != commits || commits > 4*many() {
			t.Errorf("%d commits took %d tries", commits, tries)
		}
	})
}

func TestShardsOfManyProcessesDoNotStarve(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		shards    int
		latencies []time.Duration
	}{
		"alike":       {many(), []time.Duration{5 * ms, 5 * ms, 5 * ms, 5 * ms, 5 * ms, 5 * ms, 5 * ms, 5 * ms}},
		"one is slow": {4, []time.Duration{5 * ms, 5 * ms, 5 * ms, 15 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				writers, tries := race(t, c.shards, c.latencies...)
				commits, longest := total(writers)
				t.Logf("%d commits, %d tries, the longest %s", commits, tries, longest)
				if tries > 5*commits || longest > 5*time.Second {
					t.Error("that is too much")
				}
			})
		})
	}
}

func TestAWinnerLeavesAGapWhenCommitsAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const races, latency = 8, time.Second
		var waited time.Duration
		for range races {
			writers, _ := race(t, 3, latency, latency, 3*latency/2)
			_, longest := total(writers)
			waited += longest
		}
		t.Logf("the longest commit of a race took %s on average", waited/races)
		if waited/races > 35*latency {
			t.Error("that is too much")
		}
	})
}

// Each Beside gives a new table another location, as some catalogs do.
func TestAShardKeepsNoFileOutsideATableThatAnotherCreated(t *testing.T) {
	must := func(table lake.Table, err error) lake.Table {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return table
	}
	ctx := t.Context()
	old := must(laketest.NewWorld().Lake(nil).Load(ctx, "old"))
	var commits []*commit.Commit
	for i := range 2 {
		shard := must(commit.Shard(must(old.Beside(ctx, "t")), i, 2))
		commits = append(commits, commit.New(shard, commit.Ledger{Shard: lake.Shard{Index: i, Count: 2}}, func(ctx context.Context, base lake.Table, _ *commit.Ledger) (lake.Change, error) {
			file, err := base.WriteData(ctx, schema, lake.Partition{}, func(add func([]arrow.Array) error) error {
				return add([]arrow.Array{record.FromValues(record.Int, []int32{int32(i)})})
			})
			return lake.Change{Schema: schema, Add: []lake.File{file}}, err
		}))
	}
	must(commits[0].Attempt(ctx))
	if _, err := commits[1].Attempt(ctx); !errors.Is(err, commit.ErrChanged) || !errors.Is(err, lake.ErrMisplaced) {
		t.Errorf("got %v", err)
	}
}
