package iceberg_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

var pastSchema = arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("v", record.Long), 1)}, nil)

// past is a table whose history a test makes, as tarn and as another engine.
type past struct {
	*testing.T
	world   *laketest.World
	catalog *laketest.Catalog
	name    string
	table   lake.Table
}

func newPast(t *testing.T, hook laketest.Hook) *past {
	p := &past{T: t, world: laketest.NewWorld(), name: "t"}
	p.catalog = p.world.Catalog(hook)
	var err error
	p.table, err = p.catalog.Lake().Load(t.Context(), p.name)
	p.ok(err)
	return p
}

func (p *past) ok(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *past) write() lake.File {
	f, err := p.table.WriteData(p.Context(), pastSchema, lake.Partition{}, func(add func([]arrow.Array) error) error {
		return add([]arrow.Array{record.FromValues(record.Long, []int64{1, 2, 3})})
	})
	p.ok(err)
	return f
}

func (p *past) commit(change lake.Change) int64 {
	var err error
	change.Schema = pastSchema
	p.table, err = p.table.Commit(p.Context(), change)
	p.ok(err)
	return p.metadata().CurrentSnapshot().SnapshotID
}

// replace commits a new file in place of all others.
func (p *past) replace(ledger string) int64 {
	return p.commit(lake.Change{Add: []lake.File{p.write()}, Remove: p.table.State().Data, Ledger: ledger})
}

func (p *past) metadata() icetable.Metadata {
	versions := p.world.Versions(p.name)
	return versions[len(versions)-1]
}

func (p *past) alter(updates ...icetable.Update) {
	_, _, err := p.catalog.CommitTable(p.Context(), icetable.Identifier{"tarn", p.name}, nil, updates)
	p.ok(err)
	p.table, err = p.table.Reload(p.Context())
	p.ok(err)
}

func pointRef(name string, id int64, kind icetable.RefType) icetable.Update {
	return icetable.NewSetSnapshotRefUpdate(name, id, kind, 0, 0, 0)
}

func (p *past) expire(keep lake.Keep) (garbage lake.Garbage) {
	table, find, err := p.table.Expire(p.Context(), keep)
	p.ok(err)
	if p.table = table; find != nil {
		garbage, err = find(p.Context())
		p.ok(err)
		p.ok(table.Discard(p.Context(), garbage.Locations))
	}
	return garbage
}

func (p *past) orphans(others ...string) []string {
	garbage, err := p.table.Orphans(p.Context(), time.Now().Add(time.Hour), others...)
	p.ok(err)
	return garbage.Locations
}

func (p *past) wantSnapshots(want ...int64) {
	p.Helper()
	var got []int64
	for _, s := range p.metadata().Snapshots() {
		got = append(got, s.SnapshotID)
	}
	if !slices.Equal(got, want) {
		p.Fatalf("snapshots:\n got %v\nwant %v", got, want)
	}
}

// audit fails if a snapshot lacks a file, and returns the files that none needs, but for metadata files, which it counts.
func (p *past) audit() (unneeded []string, versions int) {
	p.Helper()
	stored, files := map[string]bool{}, store.IO(p.Context(), p.catalog.Files)
	for o, err := range p.catalog.Files.List(p.Context(), "file:///warehouse") {
		p.ok(err)
		stored[o.Location] = true
	}
	needed := map[string]bool{}
	for entry := range p.metadata().PreviousFiles() {
		needed[entry.MetadataFile] = true
	}
	for _, s := range p.metadata().Snapshots() {
		manifests, err := s.Manifests(files)
		p.ok(err)
		needed[s.ManifestList] = true
		for _, m := range manifests {
			if needed[m.FilePath()] {
				continue
			}
			needed[m.FilePath()] = true
			for entry, err := range m.Entries(files, true) {
				p.ok(err)
				needed[entry.DataFile().FilePath()] = true
			}
		}
	}
	for location := range needed {
		if !stored[location] {
			p.Fatalf("%s is needed, and gone", location)
		}
	}
	for location := range stored {
		if strings.HasSuffix(location, ".json") {
			versions++
		} else if !needed[location] {
			unneeded = append(unneeded, location)
		}
	}
	return unneeded, versions
}

func everything() lake.Keep { return lake.Keep{Since: time.Now().Add(time.Hour), Snapshots: 1} }

func TestRandomHistoriesStayWholeAndLeaveNothing(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, p := rand.New(rand.NewPCG(seed, 0)), newPast(t, nil)
			p.table = p.table.With(lake.Layout{FormatVersion: 2 + int(seed%2)})
			p.replace("l")
			held := map[int64][]lake.File{}
			for range 45 {
				snapshots, data := p.metadata().Snapshots(), p.table.State().Data
				some, ref := snapshots[r.IntN(len(snapshots))].SnapshotID, fmt.Sprint("ref", r.IntN(2))
				held[p.metadata().CurrentSnapshot().SnapshotID] = data
				switch step := r.IntN(12); {
				case step < 3 || len(data) == 0:
					p.commit(lake.Change{Add: []lake.File{p.write()}, Ledger: "l"})
				case step == 3:
					p.commit(lake.Change{Add: []lake.File{p.write()}, Remove: data[:1+r.IntN(len(data))], Ledger: "l"})
				case step == 4:
					var rows record.RowSetBuilder
					rows.Add(r.IntN(3))
					deletes, err := p.table.WriteDeletes(p.Context(), data[r.IntN(len(data))], rows.Snapshot())
					p.ok(err)
					p.commit(lake.Change{Deletes: []lake.File{deletes}, Ledger: "l"})
				case step == 5: // Another engine brings back files that had left.
					back := slices.DeleteFunc(slices.Clone(held[some]), func(f lake.File) bool {
						return slices.ContainsFunc(data, func(d lake.File) bool { return d.Location == f.Location })
					})
					p.commit(lake.Change{Add: back})
				case step == 6 && p.metadata().SnapshotByName(ref) == nil:
					p.alter(pointRef(ref, some, []icetable.RefType{icetable.TagRef, icetable.BranchRef}[r.IntN(2)]))
				case step == 7 && p.metadata().SnapshotByName(ref) != nil:
					p.alter(icetable.NewRemoveSnapshotRefUpdate(ref))
				case step == 8 && some != p.metadata().CurrentSnapshot().SnapshotID:
					p.alter(pointRef("main", some, icetable.BranchRef))
				case step > 8:
					keep, refs, ledger := lake.Keep{Snapshots: 1 + r.IntN(5)}, len(maps.Collect(p.metadata().Refs())), p.table.State().Ledger
					if r.IntN(4) == 0 {
						keep = everything()
					}
					p.expire(keep)
					if unneeded, _ := p.audit(); len(unneeded) > 0 {
						t.Fatalf("left behind: %v", unneeded)
					}
					if len(maps.Collect(p.metadata().Refs())) != refs || p.table.State().Ledger != ledger {
						t.Fatal("a ref or the ledger is lost")
					}
				}
			}
			stray := p.write()
			if got := p.orphans(); !slices.Equal(got, []string{stray.Location}) {
				t.Fatalf("orphans: got %v, want %s", got, stray.Location)
			}
		})
	}
}

func TestExpiryInBatchesKeepsMetadataFlat(t *testing.T) {
	var steps, lists atomic.Int64
	p := newPast(t, func(step, name string) error {
		if steps.Add(1); step == "open" && strings.HasPrefix(path.Base(name), "snap-") {
			lists.Add(1)
		}
		return nil
	})
	p.replace("l")
	p.alter(icetable.NewSetPropertiesUpdate(ice.Properties{"write.metadata.previous-versions-max": "3"}))
	for n := 2; n <= 60; n++ {
		p.replace("l")
		steps.Store(0)
		lists.Store(0)
		p.expire(lake.Keep{Snapshots: 20})
		if due := n > 20 && n%2 == 0; due != (steps.Load() > 0) || lists.Load() > 4 {
			t.Fatalf("after commit %d, expiry took %d steps and read %d manifest lists", n, steps.Load(), lists.Load())
		}
	}
	unneeded, versions := p.audit()
	if logged := len(slices.Collect(p.metadata().SnapshotLogs())); len(unneeded) > 0 || versions > 40 || logged != 20 {
		t.Errorf("%d metadata files of 81, %d entries in the snapshot log, left behind %v", versions, logged, unneeded)
	}
}

func TestExpirySpares(t *testing.T) {
	p := newPast(t, nil)
	ids := make([]int64, 9)
	for i := range ids {
		ids[i] = p.replace(map[bool]string{true: "l"}[i != 6 && i != 7])
	}
	p.alter(pointRef("tag", ids[0], icetable.TagRef), pointRef("main", ids[7], icetable.BranchRef),
		icetable.NewSetSnapshotRefUpdate("branch", ids[3], icetable.BranchRef, 0, 0, 2),
		icetable.NewSetPropertiesUpdate(ice.Properties{"gc.enabled": "false"}))
	p.write()
	p.expire(everything())
	p.wantSnapshots(ids...)
	if got := p.orphans(); got != nil {
		t.Errorf("orphans in spite of gc.enabled: %v", got)
	}
	p.alter(icetable.NewRemovePropertiesUpdate([]string{"gc.enabled"}))
	p.expire(lake.Keep{Snapshots: 1})
	p.wantSnapshots(ids[0], ids[2], ids[3], ids[5], ids[6], ids[7], ids[8])
	p.expire(everything())
	p.wantSnapshots(ids[0], ids[2], ids[3], ids[5], ids[6], ids[7])

	p.replace("l")
	stale := p.table
	p.alter(pointRef("late", ids[6], icetable.TagRef))
	if _, _, err := stale.Expire(t.Context(), everything()); err == nil || p.metadata().SnapshotByName("late") == nil {
		t.Errorf("expiry from before a tag was made: %v", err)
	}
}

func TestAPuffinFileGoesWithItsLastUse(t *testing.T) {
	p := newPast(t, nil)
	p.table = p.table.With(lake.Layout{FormatVersion: 3})
	a, b := p.write(), p.write()
	vector := func(of lake.File) lake.File {
		var rows record.RowSetBuilder
		rows.Add(1)
		f, err := p.table.WriteDeletes(t.Context(), of, rows.Snapshot())
		p.ok(err)
		return f
	}
	shared, statistics := vector(a), strings.TrimSuffix(a.Location, "parquet")+"stats"
	first := p.commit(lake.Change{Add: []lake.File{a, b}, Deletes: []lake.File{shared, iceberg.Relocated(vector(b), shared.Location)}, Ledger: "l"})
	second := p.commit(lake.Change{Deletes: []lake.File{vector(a)}, Ledger: "l"})
	p.commit(lake.Change{Deletes: []lake.File{vector(b)}, Ledger: "l"})
	p.alter(pointRef("tag", second, icetable.TagRef),
		icetable.NewSetStatisticsUpdate(icetable.StatisticsFile{SnapshotID: first, StatisticsPath: statistics, BlobMetadata: []icetable.BlobMetadata{}}))
	if got := p.expire(everything()).Locations; slices.Contains(got, shared.Location) || !slices.Contains(got, statistics) {
		t.Errorf("with one vector still in use, the garbage is %v", got)
	}
	p.alter(icetable.NewRemoveSnapshotRefUpdate("tag"))
	if got := p.expire(everything()).Locations; !slices.Contains(got, shared.Location) {
		t.Errorf("with no vector in use, the garbage is %v", got)
	}
}

func TestGarbageDatesFromWhenItLeft(t *testing.T) {
	// A bubble's clock moves only when all sleep.
	synctest.Test(t, func(t *testing.T) {
		p, start := newPast(t, nil), time.Now()
		day := func() lake.Keep { return lake.Keep{Since: time.Now().Add(-24 * time.Hour), Snapshots: 100} }
		first := p.replace("l")
		time.Sleep(100 * time.Hour)
		second := p.replace("l")
		time.Sleep(25 * time.Hour)
		p.expire(day())
		p.wantSnapshots(first, second)
		time.Sleep(2 * time.Hour)
		third := p.replace("l")
		if got := p.expire(day()).Since.Sub(start); got != 100*time.Hour+time.Minute {
			t.Errorf("the first snapshot left after 100 hours, but its garbage dates from %v", got)
		}
		p.wantSnapshots(second, third)

		time.Sleep(time.Hour)
		p.alter(pointRef("main", second, icetable.BranchRef))
		time.Sleep(time.Hour)
		p.replace("l")
		time.Sleep(time.Second)
		_, _, err := p.table.Expire(t.Context(), everything())
		p.ok(err)
		garbage, err := p.table.Orphans(t.Context(), start.Add(101*time.Hour))
		if p.ok(err); len(garbage.Locations) == 0 || !garbage.Since.Equal(time.Now()) {
			t.Errorf("old files that have just left: %+v", garbage)
		}
	})
}

func TestFilesOfOtherTablesStay(t *testing.T) {
	var broken atomic.Bool
	p := newPast(t, func(step, name string) error {
		if broken.Load() && step == "open" && strings.HasSuffix(name, "-m0.avro") {
			return errors.New("no")
		}
		return nil
	})
	p.replace("l")
	home, beside, far := p.metadata().Location(), *p, *p
	var err error
	beside.name, far.name = "beside", "far"
	beside.table, err = p.table.Beside(t.Context(), beside.name)
	p.ok(err)
	far.table, err = p.catalog.Lake().Load(t.Context(), far.name)
	p.ok(err)
	beside.replace("l")
	far.replace("l")
	p.commit(lake.Change{Add: slices.Concat(beside.table.State().Data, far.table.State().Data), Ledger: "l"})
	beside.replace("l")
	beside.expire(everything())
	p.commit(lake.Change{Add: beside.table.State().Data, Ledger: "l"})
	p.audit()
	p.replace("l")
	p.expire(everything())
	p.ok(p.table.Discard(t.Context(), []string{far.table.State().Data[0].Location, home + "/data/gone.parquet"}))
	beside.audit()
	far.audit()

	// This one has lived inside the location, now shares it, and is in no catalog that we know.
	far.alter(icetable.NewSetLocationUpdate(home + "/data/inner"))
	far.write()
	far.alter(icetable.NewSetLocationUpdate(strings.Replace(home, "file://", "file:", 1)))
	far.replace("l")
	p.ok(p.catalog.Lake().Drop(t.Context(), far.name))
	for _, name := range []string{"/notes.parquet", "/old/data/a.parquet", "/data/README", "/metadata/version-hint.text"} {
		p.ok(store.WriteFile(t.Context(), p.catalog.Files, home+name, nil))
	}
	torn := home + "/metadata/torn.metadata.json"
	p.ok(store.WriteFile(t.Context(), p.catalog.Files, torn, []byte(`{"format-`)))
	if got := p.orphans("absent"); !slices.Equal(got, []string{torn}) {
		t.Errorf("orphans: %v", got)
	}
	if young, err := p.table.Orphans(t.Context(), time.Now().Add(-time.Hour)); err != nil || len(young.Locations) > 0 {
		t.Errorf("orphans of an hour ago: %v, %v", young, err)
	}
	p.ok(p.catalog.Lake().Drop(t.Context(), beside.name))
	if got := p.orphans(beside.name); !slices.Contains(got, beside.table.State().Data[0].Location) {
		t.Errorf("the dropped table's file is not among %v", got)
	}
	broken.Store(true)
	if garbage, err := p.table.Orphans(t.Context(), time.Now().Add(time.Hour)); err == nil || garbage.Locations != nil {
		t.Errorf("with a manifest that cannot be read: %v, %v", garbage, err)
	}
}
