package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

// One table, written by the shards of several processes.

// holdsForGood is a cluster that gives a node some shards for good.
func holdsForGood(holds func(shard int) bool) func(context.Context, string, string) (context.Context, func(), error) {
	return func(ctx context.Context, name, _ string) (context.Context, func(), error) {
		for shard := range 64 {
			if name == table.Unit(topic, shard) && holds(shard) {
				return ctx, func() {}, nil
			}
		}
		<-ctx.Done()
		return nil, nil, ctx.Err()
	}
}

// A shardOwner is a process that holds one shard.
type shardOwner struct {
	*process
	trace simTrace
}

func (o *shardOwner) logged(text string) int {
	o.trace.mu.Lock()
	defer o.trace.mu.Unlock()
	return strings.Count(o.trace.text.String(), text)
}

func (o *shardOwner) rebuilds() int { return o.logged("loading it again") }

func (s *site) startOwner(shard int, hook laketest.Hook) *shardOwner {
	ctx, cancel := context.WithCancel(s.t.Context())
	o := &shardOwner{process: &process{cancel: cancel, done: make(chan struct{})}}
	o.Ingester = ingest.New([]ingest.Settings{s.settings}, ingest.Deps{
		Lake: s.world.Lake(hook), Dial: func() (ingest.Source, error) { return s.memoryLog, nil }, MemoryBytes: 1 << 30,
		Log: slog.New(slog.NewTextHandler(&o.trace, nil)), Hold: holdsForGood(func(i int) bool { return i == shard }), Node: fmt.Sprint("n", shard),
	})
	go func() {
		defer close(o.done)
		o.err = o.Run(ctx)
	}()
	s.t.Cleanup(func() { _ = o.stop() })
	synctest.Wait()
	return o
}

func withTwoOwners(t *testing.T, test func(s *site, a, b *shardOwner)) {
	t.Helper()
	t.Parallel()
	atSite(t, 4, func(s *site) {
		s.settings.Table.Shards = 2
		test(s, s.startOwner(0, nil), s.startOwner(1, nil))
	})
}

func (s *site) expectRebuilds(o *shardOwner, want int) {
	s.t.Helper()
	if got := o.rebuilds(); got != want {
		s.t.Fatalf("%d rebuilds, want %d", got, want)
	}
}

func (s *site) expectShard(in *ingest.Ingester, shard int, columns string, want ...string) *table.View {
	s.t.Helper()
	view, err := in.View(s.t.Context(), topic, shard)
	s.must(err)
	if got := s.rowsOf(view, strings.Fields(columns)...); !slices.Equal(got, want) {
		s.t.Fatalf("shard %d, %s:\n got %q\nwant %q", shard, columns, got, want)
	}
	return view
}

func (s *site) shardLedgers() []commit.Ledger {
	s.t.Helper()
	ledgers, err := commit.ReadLedgers(s.stored().State())
	s.must(err)
	return ledgers
}

// typed is a record with a schema, whose columns are each a name, a type and a value.
func typed(partition int, columns ...string) message {
	var fields, values []string
	for _, c := range columns {
		parts := strings.Fields(c)
		fields, values = append(fields, fmt.Sprintf(`{"field":%q,"type":%q}`, parts[0], parts[1])), append(values, fmt.Sprintf("%q:%s", parts[0], parts[2]))
	}
	return message{partition: partition, value: fmt.Sprintf(`{"schema":{"type":"struct","fields":[%s]},"payload":{%s}}`, strings.Join(fields, ","), strings.Join(values, ","))}
}

func TestShardsShareATableWithoutRebuilding(t *testing.T) {
	withTwoOwners(t, func(s *site, a, b *shardOwner) {
		s.post(event("c", 0, "a", lsn(1)), event("c", 1, "b", lsn(2)).on(1), event("c", 2, "c", lsn(3)).on(2), event("c", 3, "d", lsn(4)).on(3))
		pass(time.Minute) // Both create the table.
		first := time.Now()
		pass(time.Second)
		s.commit(a.process, event("d", 0, "", lsn(5)))
		s.commit(b.process, event("u", 1, "e", lsn(6)).on(1), event("d", 3, "", lsn(7)).on(3))
		s.compact(a.process)
		s.compact(b.process)
		s.expect(s.committed(), "_shard id v", "0 2 c", "1 1 e")
		s.expectRebuilds(a, 0)
		s.expectRebuilds(b, 0)
		if spec := s.metadata().PartitionSpec(); spec.NumFields() != 1 || spec.Field(0).Name != "_shard_identity" {
			s.t.Errorf("the spec is %s", spec)
		}
		then, err := a.ViewAt(s.t.Context(), topic, first)
		s.must(err)
		if got := s.rowsOf(then, "id"); len(got) != 4 {
			s.t.Errorf("the first commits hold %q", got)
		}

		// Another node's shard is served as committed, and only its own commits make a new view.
		view := s.expectShard(a.Ingester, 1, "id v", "1 e")
		s.commit(a.process, event("c", 4, "f", lsn(8)))
		if again := s.expectShard(a.Ingester, 1, "id v", "1 e"); view.Index != nil || !view.Committed || &again.Files[0] != &view.Files[0] {
			s.t.Errorf("the views are %+v and %+v", view, again)
		}

		// A tombstone stays in its shard.
		s.must(b.stop())
		s.commit(s.startOwner(1, nil).process, event("u", 3, "old", lsn(4)).on(3))
		s.expect(s.committed(), "id", "1", "2", "4")
	})
}

func TestOneShardHasNoShardColumn(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards = 1
		s.post(message{value: `{"_shard":7}`})
		s.must(s.once())
		state, spec := s.stored().State(), s.metadata().PartitionSpec()
		if state.Schema.HasField("_shard") || !spec.IsUnpartitioned() || strings.Contains(state.Ledger, `"shard"`) {
			s.t.Errorf("%s\n%s", state.Schema, state.Ledger)
		}
		s.expect(s.committed(), "_shard_", "7")
	})
}

func TestShardsEvolveTheSchemaAtOnce(t *testing.T) {
	const id = "id int32 1"
	for name, c := range map[string]struct {
		a, b     []string
		rebuilds int
		types    string
		want     []string
	}{
		"the same column":   {[]string{id, "x int32 2"}, []string{id, "x int32 3"}, 0, "id int, x int", []string{"1 2", "1 3"}},
		"one column more":   {[]string{id, "x int32 2"}, []string{id, "x int32 3", "y int32 4"}, 0, "id int, x int, y int", []string{"1 2 NULL", "1 3 4"}},
		"one column less":   {[]string{id, "x int32 2"}, []string{id}, 0, "id int, x int", []string{"1 2", "1 NULL"}},
		"different columns": {[]string{id, "x int32 2"}, []string{id, "y int32 3"}, 1, "id int, x int, y int", []string{"1 2 NULL", "1 NULL 3"}},
		"wider first":       {[]string{"id int64 5000000000"}, []string{id}, 0, "id long", []string{"1", "5000000000"}},
		"wider last":        {[]string{id, "x int32 2"}, []string{"id int64 5000000000"}, 0, "id long, x int", []string{"1 2", "5000000000 NULL"}},
		"different types":   {[]string{id, `x string "s"`}, []string{id, "x int32 3"}, 1, "id int, x string", []string{"1 3", "1 s"}},
		"a rewrite":         {[]string{`id string "s"`}, []string{id}, 1, "id string", []string{"1", "s"}},
	} {
		t.Run(name, func(t *testing.T) {
			withTwoOwners(t, func(s *site, a, b *shardOwner) {
				s.commit(a.process, typed(0, "id int32 0"))
				s.commit(b.process, typed(1, "id int32 0"))
				s.post(typed(1, c.b...))
				s.commit(a.process, typed(0, c.a...))
				pass(3 * time.Minute)
				s.compact(a.process)
				s.compact(b.process)
				s.expectColumns(s.committed(), c.types)
				var columns []string
				for column := range strings.SplitSeq(c.types, ", ") {
					columns = append(columns, strings.Fields(column)[0])
				}
				old := "0" + strings.Repeat(" NULL", len(columns)-1)
				s.expect(s.committed(), strings.Join(columns, " "), append([]string{old, old}, c.want...)...)
				s.expectRebuilds(a, 0)
				s.expectRebuilds(b, c.rebuilds)
			})
		})
	}
}

func TestAShardAbsorbsAnothersColumn(t *testing.T) {
	withTwoOwners(t, func(s *site, a, b *shardOwner) {
		s.commit(b.process, message{partition: 1, value: `{"n":0}`})
		s.commit(a.process, message{value: `{"n":1,"x":{"p":2}}`})
		pass(time.Minute)
		s.expectShard(b.Ingester, 1, "n x", "0 NULL")
		s.commit(b.process, message{partition: 1, value: `{"n":2,"y":3,"x":{"q":4}}`})
		s.commit(a.process, message{value: `{"n":3}`})
		s.expect(s.committed(), "n y", "0 NULL", "1 NULL", "2 3", "3 NULL")
		s.expectRebuilds(a, 0)
		s.expectRebuilds(b, 0)
	})
}

func TestARewriteCatchesUpWithAnotherShard(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards = 2
		var race atomic.Bool
		var b *shardOwner
		a := s.startOwner(0, func(step, _ string) error {
			if step == laketest.StepCommit && race.Swap(false) {
				s.post(typed(1, "id int32 3"))
				time.Sleep(time.Millisecond)
				_, err := b.Commit(s.t.Context(), nil)
				return err
			}
			return nil
		})
		b = s.startOwner(1, nil)
		s.commit(a.process, typed(0, "id int32 1"))
		s.commit(b.process, typed(1, "id int32 2"))
		race.Store(true)
		s.post(typed(0, `id string "s"`))
		pass(2 * time.Minute)
		s.expect(s.committed(), "_shard id", "0 1", "0 s", "1 2", "1 3")
		if n := a.logged("rewriting the table"); n != 1 || race.Load() {
			s.t.Errorf("%d rewrites", n)
		}
	})
}

func TestALostReplyIsSettledPastAnotherShardsCommit(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards = 2
		b := s.startOwner(1, nil)
		var lost atomic.Bool
		a := s.startOwner(0, func(step, _ string) error {
			if step != laketest.StepReply || lost.Swap(true) {
				return nil
			}
			_, err := b.Commit(s.t.Context(), nil)
			return errors.Join(err, syscall.ECONNRESET)
		})
		s.commit(a.process, message{value: `{"n":0}`}, message{partition: 1, value: `{"n":1,"more":2}`})
		s.expect(s.committed(), "n more", "0 NULL", "1 2")
		s.expectRebuilds(a, 0)
	})
}

func TestAShardsZombieIsFenced(t *testing.T) {
	withTwoOwners(t, func(s *site, a, zombie *shardOwner) {
		b := s.startOwner(1, nil)
		s.commit(b.process, message{partition: 1, value: `{"n":1}`})
		s.commit(a.process, message{value: `{"n":0}`})
		if _, err := zombie.Commit(s.t.Context(), nil); !errors.Is(err, commit.ErrChanged) {
			s.t.Errorf("the zombie's commit gave %v", err)
		}
		s.expect(s.committed(), "n", "0", "1")
	})
}

func TestFilesThatMayHaveBeenSweptAreNotCommitted(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards, s.settings.Table.Retain.Orphans, s.settings.Table.Commit.Interval = 2, unit.Duration(time.Hour), unit.Duration(time.Hour)
		var stuck atomic.Bool
		a := s.startOwner(0, nil)
		b := s.startOwner(1, func(step, _ string) error {
			if step == laketest.StepLoad && stuck.Load() {
				time.Sleep(3 * time.Hour)
			}
			return nil
		})
		s.commit(a.process, message{value: `{"n":0}`})
		s.post(message{partition: 1, value: `{"n":1}`})
		stuck.Store(true)
		pass(150 * time.Minute)
		s.compact(a.process)
		stuck.Store(false)
		pass(20 * time.Minute)
		if s.compact(a.process); s.status(a.Ingester).Upkeep.FilesDeleted == 0 {
			s.t.Fatal("the stuck commit's file was not swept")
		}
		pass(3 * time.Hour)
		s.expect(s.committed(), "n", "0", "1")
		s.expectRebuilds(b, 1)
	})
}

func TestOnlyTheFirstShardExpiresSnapshots(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards, s.settings.Table.Retain.Snapshots = 2, 2
		b := s.startOwner(1, nil)
		for n := range 6 {
			s.commit(b.process, message{partition: 1, value: fmt.Sprintf(`{"n":%d}`, n)})
		}
		s.compact(b.process)
		pass(time.Hour)
		before := s.stored().State().Snapshots
		a := s.startOwner(0, nil)
		// Another node may just have begun to read an old snapshot.
		if result := s.compact(a.process); before < 7 || s.stored().State().Snapshots != 2 || result.FilesDeleted > 0 {
			s.t.Errorf("%d snapshots became %d: %+v", before, s.stored().State().Snapshots, result)
		}
		pass(11 * time.Minute)
		if s.status(a.Ingester).Upkeep.FilesDeleted == 0 {
			s.t.Error("no file was deleted after the grace")
		}
		s.commit(b.process, message{partition: 1, value: `{"n":6}`})
		s.expect(s.committed(), "n", "0", "1", "2", "3", "4", "5", "6")
		s.expectRebuilds(b, 0)
	})
}

func TestAnotherShardsCommitHidesNothingThatAnEngineDid(t *testing.T) {
	for _, expire := range []bool{false, true} {
		atSite(t, 2, func(s *site) {
			s.settings.Table.Shards = 2
			s.post(message{partition: 1, value: `{"n":1}`}, message{partition: 1, value: `{"n":2}`})
			s.must(s.once())
			if expire {
				s.compactAndExpire(1)
			} else {
				s.must(s.rewrite(1))
			}
			s.commit(s.startOwner(0, nil).process, message{value: `{"n":0}`})
			b := s.startOwner(1, nil)
			if expire {
				s.mentions(s.status(b.Ingester).Error, "1 rows are not the 2 of its last commit")
				return
			}
			s.commit(b.process, message{partition: 1, value: `{"n":3}`})
			if rows := s.shardLedgers()[1].LiveRows; rows != 2 || strings.Contains(s.stored().State().Ledger, "doubts") {
				s.t.Errorf("the ledger counts %d rows: %s", rows, s.stored().State().Ledger)
			}
		})
	}
}

func TestAFileOfNoShardStopsTheTable(t *testing.T) {
	for shard, want := range []string{"", "not all of one shard"} {
		atSite(t, 2, func(s *site) {
			s.settings.Table.Shards = 2
			s.post(message{value: `{"n":0}`}, message{partition: 1, value: `{"n":1}`})
			s.must(s.once())
			// An engine drops the partitioning, and writes one shard's files again, or both.
			other := s.asAnotherEngine().With(lake.Layout{PartitionBy: []lake.PartitionField{}})
			state := other.State()
			old := state.Data[:shard+1]
			file, err := other.WriteData(s.t.Context(), state.Schema, lake.Partition{}, func(add func([]arrow.Array) error) (err error) {
				for _, f := range old {
					err = errors.Join(err, other.Read(s.t.Context(), f, state.Schema.Fields(), add))
				}
				return err
			})
			s.must(err)
			_, err = other.Commit(s.t.Context(), lake.Change{Schema: state.Schema, Add: []lake.File{file}, Remove: old})
			s.must(err)
			p := s.start(nil)
			if status := s.status(p.Ingester); (status.Error == "") != (want == "") || !strings.Contains(status.Error, want) {
				s.t.Errorf("got %q, want %q", status.Error, want)
			}
			s.expectShard(p.Ingester, 0, "n", "0")
			s.expectShard(p.Ingester, 1, "n", "1")
		})
	}
}

// expectOpen compares the open letters, as the table of dead letters and as the ledgers have them.
func (s *site) expectOpen(want ...string) {
	s.t.Helper()
	var listed, stored []string
	s.must(s.committed().Letters(s.t.Context(), ingest.LetterFilter{}, func(l *deadletter.Letter) error {
		listed = append(listed, fmt.Sprint(l.Partition, " ", l.Offset))
		return nil
	}))
	for _, row := range s.rows(s.committed(), "main_errors", "status", "_source_partition", "_source_offset") {
		if place, open := strings.CutPrefix(row, "open "); open {
			stored = append(stored, place)
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, want) || !slices.Equal(stored, want) {
		s.t.Fatalf("listed %q, stored %q, want %q", listed, stored, want)
	}
}

func TestEachShardHasItsOwnLettersAndResets(t *testing.T) {
	withTwoOwners(t, func(s *site, a, b *shardOwner) {
		for partition := range 4 {
			s.post(message{partition: partition, value: `{"n":1}`}, message{partition: partition, value: "{"})
		}
		pass(time.Minute + time.Second) // Both deliver at once.
		s.expectOpen("0 1", "1 1", "2 1", "3 1")
		results, err := b.Replay(s.t.Context(), ingest.ReplayRequest{})
		if len(results) != 1 || results[0].Matched != 2 {
			s.t.Errorf("%+v, %v", results, err)
		}
		for _, o := range []*shardOwner{a, b} {
			if _, err := o.Reset(s.t.Context(), ingest.ResetRequest{Table: topic, To: "0:0,1:9"}); !errors.Is(err, ingest.ErrRefused) {
				s.t.Errorf("an offset beyond the end gave %v", err)
			}
			_, err := o.Pause(s.t.Context(), nil)
			s.must(err)
			s.reset(o.process, "3:0")
		}
		s.expectOpen("0 1", "1 1", "2 1")
		s.expect(s.committed(), "_source_partition", "0", "1", "2")
		if ledgers := s.shardLedgers(); len(ledgers[0].Resets) != 0 || len(ledgers[1].Resets) != 1 {
			s.t.Errorf("%+v", ledgers)
		}
		for _, o := range []*shardOwner{a, b} {
			_, err := o.Reset(s.t.Context(), ingest.ResetRequest{Table: topic, To: "earliest"})
			s.must(err)
			pass(time.Second)
		}
		if resets := commit.Merge(s.shardLedgers()).Resets; len(resets) != 2 || len(resets[1].Moves) != 3 {
			s.t.Errorf("%+v", resets)
		}
		s.expectOpen()
	})
}

func TestAReingestChangesTheNumberOfShards(t *testing.T) {
	atSite(t, 4, func(s *site) {
		for id := range 4 {
			s.post(event("c", id, "v", lsn(id+1)).on(id), message{partition: id, value: "{"})
		}
		s.must(s.once())
		snapshots := []int64{s.metadata().CurrentSnapshot().SnapshotID}
		for _, shards := range []int{4, 2, 1} {
			s.settings.Table.Shards = shards
			owners := []*shardOwner{s.startOwner(0, nil), s.startOwner(1, nil)}
			s.mentions(s.status(owners[0].Ingester).Error, fmt.Sprintf("table.shards is %d, but the table was made with", shards), "run tarn reingest t")
			s.expectShard(owners[1].Ingester, 0, "id", map[int][]string{4: {"0"}, 2: {"0", "2"}, 1: {"0", "1", "2", "3"}}[shards]...)
			result, err := owners[1].Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
			s.must(err)
			if key := s.metadata().CurrentSchema().IdentifierFieldIDs; len(key) != 1 {
				s.t.Errorf("the new table's identifier fields are %v", key)
			}
			pass(5 * time.Second) // The other node finds out by itself.
			if status := s.status(owners[0].Ingester); result.Rows != 4 || len(s.shardLedgers()) != shards || status.State != ingest.Running {
				s.t.Fatalf("%+v, %s %s", result, status.State, status.Error)
			}
			s.must(errors.Join(owners[0].stop(), owners[1].stop(), s.once()))
			s.expect(s.committed(), "id", "0", "1", "2", "3")
			s.expectOpen("0 1", "1 1", "2 1", "3 1")
			snapshots = append(snapshots, s.metadata().CurrentSnapshot().SnapshotID)
		}
		if spec := s.metadata().PartitionSpec(); record.Named(s.stored().State().Schema.Fields(), "_shard") >= 0 || !spec.IsUnpartitioned() {
			s.t.Errorf("one shard is left with %s", spec)
		}
		s.rollBack(snapshots[2])
		s.settings.Table.Shards = 2
		s.post(event("u", 1, "w", lsn(9)).on(1))
		s.must(s.once())
		s.expect(s.committed(), "_shard id v", "0 0 v", "0 2 v", "1 1 w", "1 3 v")
		s.expectOpen("0 1", "1 1", "2 1", "3 1")
	})
}
