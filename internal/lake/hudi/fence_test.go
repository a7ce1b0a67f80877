package hudi_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/hudi"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// stride thins out the steps of a short run.
func stride() int64 {
	if testing.Short() {
		return 23
	}
	return 1
}

// changes reports whether a step of the disk changes what a process or a power cut can find. To stop at another is to stop at the next.
func changes(step string) bool { return step != "open" && step != "readdir" && step != "write" }

// wantOnly checks that tarn and Hudi's readers agree on the only row, which the ledger names.
func (s site) wantOnly(table lake.Table) {
	s.Helper()
	ledger := strings.Fields(table.State().Ledger)
	want(s.T, rowsOf(s.T, table, id), ledger...)
	want(s.T, s.seen(id), ledger...)
}

// recover commits as a writer does that starts anew, and may first have to publish another's commit.
func (s site) recover(n int) lake.Table {
	s.Helper()
	table, err := replace(s.T, s.load(), n)
	if err != nil {
		wantError(s.T, err, failure.Retriable, "another commit came first")
		s.wantOnly(s.load())
		table = mustReplace(s.T, s.load(), n)
	}
	s.wantOnly(table)
	return table
}

func TestACrashAtAnyStepLeavesAWholeTable(t *testing.T) {
	for at, crashed := int64(0), true; crashed; at += stride() {
		s := newSite(t)
		var steps atomic.Int64
		l := s.lake(func(step, _ string) error {
			if changes(step) && steps.Add(1) > at || steps.Load() > at {
				return errDead
			}
			return nil
		})
		table, err := l.Load(t.Context(), "t")
		acked := ""
		for n := 1; n <= 2 && err == nil; n++ {
			if table, err = replace(t, table, n); err == nil {
				acked = fmt.Sprint(n)
				table, err = clean(t, table, 1)
			}
		}
		if crashed = steps.Load() > at; err != nil && (!crashed || failure.ClassOf(err) != failure.Retriable) {
			t.Fatalf("step %d: %v", at, err)
		}
		if at%3 > 0 {
			s.disk.PowerCut(rand.New(rand.NewPCG(uint64(at), 0)))
		}
		if table = s.load(); table.State().Ledger < acked {
			t.Fatalf("step %d lost commit %s", at, acked)
		}
		s.wantOnly(table)
		s.recover(7)
		want(t, s.paths(".hoodie/.aux/tarn/staged/*"))
	}
}

func TestAFailedStepIsRetriedWithTheSameFiles(t *testing.T) {
	for at, failed := int64(1), true; failed; at += stride() {
		s := newSite(t)
		mustReplace(t, s.load(), 1)
		var steps atomic.Int64
		steps.Store(-1 << 30)
		table := load(t, s.lake(func(string, string) error {
			if steps.Add(1) == at {
				return errDead
			}
			return nil
		}))
		change, err := prepare(t, table, simple, `{"id":2,"day":"d2"}`, "id")
		must(t, err)
		change.Remove, change.Ledger = table.State().Data, "2"
		steps.Store(0)
		_, err = table.Commit(t.Context(), change)
		if failed = steps.Swap(at) >= at; err != nil {
			wantError(t, err, failure.Retriable, "store: ")
			if _, err = table.Commit(t.Context(), change); err != nil { // The first had won its place.
				wantError(t, err, failure.Retriable, "another commit came first")
			}
		}
		if table = s.load(); table.State().Ledger != "2" || table.State().Snapshots != 2 {
			t.Fatalf("after a failure at step %d the table is %+v", at, table.State())
		}
		s.wantOnly(table)
	}
}

// The zombie sleeps while another writer commits, cleans and archives all that it knew.
func TestAZombieThatWakesAtAnyStepChangesNothing(t *testing.T) {
	for at, slept := int64(1), true; slept; at += 2 * stride() {
		s := newSite(t)
		mustReplace(t, s.load(), 1)
		var asleep sync.Mutex
		var steps int64
		var before []string
		visible := func() []string { return append(s.paths("*/*.parquet"), s.paths(".hoodie/2*")...) }
		zombie := load(t, s.lake(func(step, _ string) error {
			asleep.Lock()
			defer asleep.Unlock()
			if !changes(step) {
				return nil
			}
			if steps++; steps == at {
				_, err := clean(t, mustReplace(t, s.recover(3), 5), 1)
				before = visible()
				return err
			}
			return nil
		}))
		_, err := replace(t, zombie, 2)
		if slept = steps >= at; err != nil && (!slept || failure.ClassOf(err) != failure.Retriable) {
			t.Fatalf("step %d: %v", at, err)
		}
		if slept {
			want(t, visible(), before...)
			want(t, s.seen(id), "5")
		}
	}
}

func TestAZombieCannotTakeANumberThatWasCleanedAway(t *testing.T) {
	s := newSite(t)
	table := mustReplace(t, s.load(), 1)
	var once sync.Once
	_, err := replace(t, load(t, s.lake(func(step, path string) (err error) {
		if step == "link" && strings.Contains(path, "/log/") {
			once.Do(func() {
				scratch := s.paths(".hoodie/.aux/tarn/log/*.tmp")[0]
				for n := 2; n < 20; n++ {
					table = mustReplace(t, table, n)
				}
				table, err = clean(t, table, 1)
				want(t, s.paths(".hoodie/.aux/tarn/log/*0002.json*"), scratch)
			})
		}
		return err
	})), 99)
	wantError(t, err, failure.Retriable, "another commit came first")
	s.wantOnly(s.load())
	want(t, s.seen(id), "19")
}

func TestTheClockMayStopOrGoBack(t *testing.T) {
	s, now := newSite(t), time.Date(2030, 12, 31, 23, 59, 59, 999_000_000, time.UTC)
	for n, by := range []time.Duration{0, 0, -time.Hour} {
		l := s.lake(nil)
		l.Now = func() time.Time { return now.Add(by) }
		table := mustReplace(t, load(t, l), n)
		if s.wantOnly(table); !table.State().CommittedAt.Equal(now) {
			t.Errorf("committed at %v", table.State().CommittedAt)
		}
	}
	want(t, s.paths(".hoodie/*.commit"), ".hoodie/20301231235959999.commit", ".hoodie/20310101000000000.commit", ".hoodie/20310101000000001.commit")
}

func TestWhatOthersWroteIsRefused(t *testing.T) {
	for _, name := range []string{"29990101000000000.commit", "20000101000000000.commit", "29990101000000000.inflight", "20000101000000.replacecommit", "29990101000000000.clean", "timeline/x"} {
		s := newSite(t)
		table := mustReplace(t, s.load(), 1)
		for _, folder := range []string{"t", "other"} {
			must(t, store.WriteFile(t.Context(), s.files, "/w/"+folder+"/.hoodie/"+name, nil))
		}
		_, err := replace(t, table, 2)
		wantError(t, err, failure.Fatal, "changed by another Hudi writer (it has /w/t/.hoodie/"+name[:8])
		_, err = s.lake(nil).Load(t.Context(), "other")
		wantError(t, err, failure.Fatal, "tarn cannot continue it; choose another table.name")
		names, err := s.lake(nil).Names(t.Context())
		must(t, err)
		want(t, names, "t")
	}

	s := newSite(t)
	must(t, store.WriteFile(t.Context(), s.files, home+"/data/a.parquet", nil))
	_, err := replace(t, s.load(), 1)
	wantError(t, err, failure.Fatal, "already holds data/")

	s = newSite(t)
	mustReplace(t, mustReplace(t, s.load(), 1), 2)
	must(t, s.files.Remove(t.Context(), home+"/"+s.paths(".hoodie/*.commit")[1]))
	_, err = replace(t, s.load(), 3)
	wantError(t, err, failure.Fatal, "rolled it back")
}

func TestOtherFoldersOfTheWarehouseAreNoObstacle(t *testing.T) {
	s := newSite(t)
	mustReplace(t, s.load(), 1)
	for _, path := range []string{"/w/lost+found/x", "/w/streamer/.hoodie/20240101000000000.commit"} {
		must(t, store.WriteFile(t.Context(), s.files, path, nil))
	}
	both := lake.Both{Catalog: hudi.New(s.files, "file:///first"), Copying: s.lake(func(_, path string) error {
		if strings.HasPrefix(path, "/w/lost+found") {
			return fs.ErrPermission
		}
		return nil
	})}
	names, err := both.Names(t.Context())
	must(t, err)
	want(t, names, "t")
	if table, err := both.Load(t.Context(), "streamer"); err != nil || table.State().Version != "" {
		t.Errorf("the name of another program's table is not free in the first format: %v", err)
	}
}

func TestNoTableTakesTheFolderOfIcebergs(t *testing.T) {
	l := newSite(t).lake(nil)
	l.Reserved = "t"
	_, err := replace(t, load(t, l), 1)
	wantError(t, err, failure.Fatal, "the namespace's Iceberg tables; choose another table.name")
}

// careless is a store that ignores conditions.
type careless struct{ store.Local }

func (c careless) Claim(ctx context.Context, location string, content []byte) error {
	_ = c.Remove(ctx, location)
	return c.Local.Claim(ctx, location, content)
}

func TestAStoreThatCannotFenceIsRefused(t *testing.T) {
	_, err := replace(t, load(t, hudi.New(careless{newSite(t).files}, "file:///w")), 1)
	wantError(t, err, failure.Fatal, "ignores conditional writes")
}

// interrupted is a store on which something happens after each claim.
type interrupted struct {
	store.Local
	after func()
}

func (i interrupted) Claim(ctx context.Context, location string, content []byte) error {
	defer i.after()
	return i.Local.Claim(ctx, location, content)
}

func TestASoundStoreIsNotBlamedForAWinnersCleaning(t *testing.T) {
	s := newSite(t)
	files := interrupted{s.files, sync.OnceFunc(func() { mustReplace(t, s.load(), 1) })}
	_, err := replace(t, load(t, hudi.New(files, "file:///w")), 2)
	wantError(t, err, failure.Retriable, "another commit came first")
	want(t, s.seen(id), "1")
}
