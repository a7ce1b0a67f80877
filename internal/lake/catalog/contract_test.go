package catalog_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

func wantNames(t *testing.T, l lake.Catalog, want ...string) {
	t.Helper()
	got, err := l.Names(t.Context())
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("tables %v (%v), want %v", got, err, want)
	}
}

// opened is the tables of one format, as one process sees them.
type opened struct {
	lake.Catalog
	ReadDirs []string
}

func TestEveryCatalogKeepsTheContract(t *testing.T) {
	for _, kind := range []string{"sqlite", "sqlite on s3", "rest", "signed rest", "glue", "hudi", "hudi on s3"} {
		t.Run(kind, func(t *testing.T) {
			settings, dir := newSite(t).settings(strings.Replace(kind, "hudi", "sqlite", 1)), t.TempDir()
			process := func(guestDir string) opened {
				l := open(t, settings, dir, guestDir)
				if strings.HasPrefix(kind, "hudi") {
					return opened{l.Hudi, l.ReadDirs}
				}
				return opened{l, l.ReadDirs}
			}
			one := process("")
			if !settings.InDataDir() {
				dir = t.TempDir()
			}
			two := process(t.TempDir())
			contract(t, one, two)
			if kind == "sqlite on s3" || strings.HasPrefix(kind, "hudi") { // The rest is the format's, whatever the catalog.
				formatContract(t, one, two)
			}
		})
	}
}

func contract(t *testing.T, one, two opened) {
	ctx := t.Context()

	// Two processes make the catalog's tables, the namespace and one table at once, and one wins.
	var racers errgroup.Group
	var results [2]error
	var bases [2]lake.Table
	for i, l := range []opened{one, two} {
		racers.Go(func() (err error) {
			bases[i], err = l.Load(ctx, "t")
			return err
		})
	}
	must(t, racers.Wait())
	wantNames(t, one)
	for i, base := range bases {
		racers.Go(func() error {
			if base.Copier() == nil {
				base = base.With(lake.Layout{Properties: map[string]string{"commit.retry.num-retries": "4"}})
			}
			_, results[i] = add(ctx, base, "1", 1)
			return nil
		})
	}
	must(t, racers.Wait())
	if (results[0] == nil) == (results[1] == nil) {
		t.Fatalf("creating one table twice gave %v", results)
	}
	wantError(t, errors.Join(results[:]...), failure.Retriable, "table t")

	// The loser carries on from the winner's table. A zombie is fenced, though the property above invites retries.
	for i, base := range bases {
		var err error
		bases[i], err = base.Reload(ctx)
		must(t, err)
	}
	table := mustAdd(t, bases[0], "2", 2)
	_, err := add(ctx, bases[1], "zombie", 2)
	wantError(t, err, failure.Retriable, "commit to table t")
	seen := load(t, two, "t")
	wantRows(t, seen, "2", 1, 2)
	if !seen.State().Schema.Equal(schema) || seen.State().LastFieldID != 7 {
		t.Errorf("the schema came back as %v", seen.State().Schema)
	}

	// The snapshot of a time can be read, and a time without one names the earliest.
	_, err = seen.SnapshotAt(time.Unix(0, 0))
	early, _ := errors.AsType[lake.TooEarly](err)
	if first := bases[0].State().CommittedAt; early.Expired || early.Earliest.Before(first) || early.Earliest.After(seen.State().CommittedAt) {
		t.Errorf("the earliest time is %+v (%v), and the first commit was at %s", early, err, first)
	}
	newest, _ := seen.SnapshotAt(time.Now().Add(time.Hour))
	if all, one := seen.Snapshots(9), seen.Snapshots(1); len(all) != 2 || len(one) != 1 || all[0].ID != newest || one[0].ID != newest || !all[1].Time.Equal(early.Earliest) {
		t.Errorf("the snapshots are %+v, and the newest is %+v; want %s", all, one, newest)
	}
	for ledger, version := range map[string]lake.Table{"1": bases[0], "2": seen} {
		snapshot, err := version.SnapshotAt(time.Now().Add(time.Hour))
		must(t, err)
		past, err := seen.Past(ctx, snapshot)
		must(t, err)
		wantRows(t, past, ledger, []int64{1, 2}[:len(version.State().Data)]...)
	}

	paths, release, err := seen.Fetch(ctx, seen.State().Data)
	must(t, err)
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil || info.Size() != seen.State().Data[i].SizeBytes || !slices.ContainsFunc(two.ReadDirs, func(dir string) bool { return strings.HasPrefix(path, dir+"/") }) {
			t.Errorf("fetched %s (%v), with %v readable", path, err, two.ReadDirs)
		}
	}
	release()

	// An outbox can come before its table, and is not an orphan.
	for _, of := range []lake.Table{load(t, one, "unborn"), table} {
		location, err := one.WriteAside(ctx, of, schema, rows(9))
		must(t, err)
		reader := one
		if of == table {
			reader = two
			garbage, err := table.Orphans(ctx, time.Now().Add(time.Hour))
			if err != nil || len(garbage.Locations) == 0 || slices.Contains(garbage.Locations, location) {
				t.Fatalf("orphans are %v (%v); want the zombie's files, and not %s", garbage.Locations, err, location)
			}
			must(t, table.Discard(ctx, garbage.Locations))
		}
		var got []int64
		if err := reader.ReadAside(store.Direct(ctx), location, schema.Fields(), collect(&got)); err != nil || !slices.Equal(got, []int64{9}) {
			t.Fatalf("the outbox holds %v (%v)", got, err)
		}
		must(t, one.RemoveAside(ctx, location))
		must(t, one.RemoveAside(ctx, location))
		if err := one.ReadAside(ctx, location, schema.Fields(), collect(&got)); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("reading a removed outbox gave %v", err)
		}
	}

	// A table takes over the files of one that was built beside it.
	side, err := table.Beside(ctx, "side")
	must(t, err)
	side = mustAdd(t, side, "side", 3)
	wantNames(t, two, "side", "t")
	_, err = table.Commit(ctx, lake.Change{Schema: schema, Add: side.State().Data, Ledger: "3"})
	must(t, err)
	must(t, one.Drop(ctx, "side"))
	must(t, one.Drop(ctx, "side"))
	wantRows(t, load(t, two, "t"), "3", 1, 2, 3)

	must(t, two.Drop(ctx, "t"))
	if _, err = add(ctx, table, "late", 4); err == nil {
		t.Fatal("a commit to a dropped table landed")
	}
	table, err = table.Reload(ctx)
	must(t, err)
	mustAdd(t, table, "anew", 5)
	wantRows(t, load(t, two, "t"), "anew", 5)
}

func formatContract(t *testing.T, one, two opened) {
	ctx, v := t.Context(), schema.Field(0)
	first := mustAdd(t, load(t, one, "u"), "1", 1, 2, 3)
	table := mustAdd(t, first, "2", 10, 20)
	low := first.State().Data[0]

	// Rows are found by their place, and files by their values, also on another node.
	values, err := table.Lookup(ctx, low, v, []int{0, 2})
	if err != nil || !slices.Equal(values.(*array.Int64).Int64Values(), []int64{1, 3}) {
		t.Fatalf("looked up %v (%v)", values, err)
	}
	seen, above := load(t, two, "u"), []lake.Condition{{Test: lake.Greater, Field: v, Value: int64(3)}}
	for _, f := range seen.State().Data {
		here, there := seen.Matcher(above)(f), first.StatisticsMatcher(above)(seen.Statistics(f))
		if want := f.Location != low.Location; here != want || there != want || !seen.StatisticsMatcher(above)(seen.Statistics(f)[:9]) {
			t.Errorf("%s matches: %v, and by its statistics %v; want %v, and true once they are cut short", f.Name(), here, there, want)
		}
	}

	// One commit swaps files and adds a column, which older files lack.
	wider := arrow.NewSchema([]arrow.Field{v, record.WithFieldID(record.Field("w", record.Long), 8)}, nil)
	f, err := table.WriteData(ctx, wider, low.Partition, func(add func([]arrow.Array) error) error {
		return add([]arrow.Array{record.FromValues(record.Long, []int64{4}), record.FromValues(record.Long, []int64{5})})
	})
	must(t, err)
	table, err = table.Commit(ctx, lake.Change{Schema: wider, Add: []lake.File{f}, Remove: []lake.File{low}, Ledger: "3"})
	must(t, err)
	seen, err = seen.Reload(ctx)
	must(t, err)
	wantRows(t, seen, "3", 4, 10, 20)
	nulls := 0
	for _, f := range seen.State().Data {
		must(t, seen.Read(ctx, f, seen.State().Schema.Fields()[1:], func(columns []arrow.Array) error {
			nulls += columns[0].NullN()
			return nil
		}))
	}
	if state := seen.State(); nulls != 2 || state.Version != table.State().Version || !state.Schema.Equal(wider) || state.LastFieldID != 8 || state.Snapshots != 3 {
		t.Errorf("%d nulls in the new column of %+v", nulls, state)
	}

	// A replaced file stays until it is discarded, a time that needs it is refused first, and expiry is no commit.
	same, find, err := table.Expire(ctx, lake.Keep{Snapshots: 3})
	if err != nil || find != nil || same.State().Version != table.State().Version {
		t.Fatalf("expiring nothing gave %v", err)
	}
	f, err = table.WriteData(ctx, schema, low.Partition, rows(30))
	must(t, err)
	table, find, err = table.Expire(ctx, lake.Keep{Snapshots: 1})
	must(t, err)
	garbage, err := find(ctx)
	must(t, err)
	_, err = load(t, two, "u").SnapshotAt(first.State().CommittedAt.Add(-time.Millisecond))
	if early, _ := errors.AsType[lake.TooEarly](err); !early.Expired || !early.Earliest.Equal(table.State().CommittedAt) {
		t.Errorf("an expired time gave %v", err)
	}
	wantRows(t, first, "1", 1, 2, 3)
	must(t, table.Discard(ctx, garbage.Locations))
	if err := table.Read(store.Direct(ctx), low, schema.Fields(), collect(new([]int64))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a discarded file gave %v", err)
	}
	_, err = table.Commit(ctx, lake.Change{Schema: wider, Add: []lake.File{f}, Ledger: "4"})
	must(t, err)
	wantRows(t, load(t, two, "u"), "4", 4, 10, 20, 30)
}
