package hudi

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// Commit implements lake.Table.
func (t *table) Commit(ctx context.Context, change lake.Change) (lake.Table, error) {
	if len(change.Deletes) > 0 || t.attempt == nil {
		return nil, t.misused("it takes no files of deleted positions, and no commit to its past")
	}
	t, err := t.current(ctx)
	if err != nil {
		return nil, err
	}
	p, err := t.plan(change.Schema, change.Key)
	if err != nil {
		return nil, err
	}
	drafts, err := t.drafts(ctx, change)
	if err != nil {
		return nil, err
	}
	e := t.nextEntry(kindCommit)
	e.Commit, e.Latest, e.Shape = e.ID, max(e.Latest, t.instant()), p.shape
	e.Ledger, e.Checkpoint = change.Ledger, cmp.Or(change.Checkpoint, e.Checkpoint)
	timeMs := max(t.lake.Now().UnixMilli(), t.state.CommittedAt.UnixMilli())
	e.History = append(slices.Clip(e.History), snapshot{e.Number, e.Base, t.instant(), timeMs})
	stats, err := t.swap(e, drafts, change.Remove)
	if err == nil {
		err = t.stageMetadata(ctx, e, p, stats)
	}
	if err == nil {
		err = t.append(ctx, e)
	}
	if err != nil {
		return nil, err
	}
	return asTable(t.after(ctx, e))
}

// nextEntry returns an entry that changes nothing yet.
func (t *table) nextEntry(kind string) *entry {
	e := *t.last
	e.Number, e.Kind, e.ID, e.Parent = e.Number+1, kind, uuid.NewString(), e.ID
	e.Publish, e.Kept, e.Added, e.Removed = nil, nil, nil, nil
	if !e.exists() || e.Number-e.Base >= wholeEvery {
		e.Base, e.Kept = e.Number, t.groups
	}
	return &e
}

// drafts returns all the files that a change writes: its own, copies of another table's, and an empty one for each group that ends.
func (t *table) drafts(ctx context.Context, change lake.Change) (drafts []*draft, err error) {
	var others []lake.File
	goesOn := map[group]bool{}
	for _, f := range change.Add {
		d, isDraft := f.Entry.(*draft)
		if _, inside := t.pathOf(f.Location); !inside {
			others = append(others, f)
		} else if !isDraft || d.attempt != t.attempt {
			return nil, t.misused("the file " + f.Name() + " was written for another commit")
		} else {
			drafts, goesOn[d.name().group] = append(drafts, d), true
		}
	}
	ending := map[string][]lake.File{} // By partition.
	for _, f := range change.Remove {
		path, _ := t.pathOf(f.Location)
		if name, _ := parseName(path); !f.Hidden && !goesOn[name.group] {
			ending[f.Partition.Key] = append(ending[f.Partition.Key], f)
		}
	}
	for _, f := range others {
		c := lake.Copy{Schema: change.Schema, Key: change.Key, Partition: f.Partition, Hidden: f.Hidden}
		if free := ending[f.Partition.Key]; len(free) > 0 && !f.Hidden {
			c.Succeeds, ending[f.Partition.Key] = free[0], free[1:]
		}
		d, err := t.write(ctx, c, func(add func([]arrow.Array) error) error { return t.Read(ctx, f, change.Schema.Fields(), add) })
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, d)
	}
	ended := slices.Concat(slices.Collect(maps.Values(ending))...)
	// Spark fails over a column of another type even in a file without rows.
	if t.last.exists() && !keepsTypes(t.state.Schema.Fields(), change.Schema.Fields()) {
		for _, d := range drafts {
			goesOn[d.name().group] = true
		}
		for _, f := range t.groups {
			if f.Rows == 0 && !goesOn[f.name().group] {
				ended = append(ended, t.describe(f, f))
			}
		}
	}
	empty := make([]*draft, len(ended))
	err = inParallel(ctx, len(ended), func(ctx context.Context, i int) (err error) {
		c := lake.Copy{Schema: change.Schema, Key: change.Key, Partition: ended[i].Partition, Succeeds: ended[i]}
		empty[i], err = t.write(ctx, c, func(func([]arrow.Array) error) error { return nil }, parquet.MayBeEmpty)
		return err
	})
	return append(drafts, empty...), err
}

// swap enters the files that come and go, and describes those that Hudi will see.
func (t *table) swap(e *entry, drafts []*draft, remove []lake.File) (stats []writeStat, _ error) {
	newest, leaves, written := make(map[group]*file, len(t.groups)), map[string]bool{}, map[group]bool{}
	for _, f := range t.groups {
		newest[f.name().group] = f
	}
	for _, f := range remove {
		path, _ := t.pathOf(f.Location)
		if name, _ := parseName(path); newest[name.group] == nil || newest[name.group].Path != path {
			return nil, t.misused("it has no file " + f.Name() + " to remove")
		}
		leaves[path] = true
	}
	for _, d := range drafts {
		g := d.name().group
		old := newest[g]
		if written[g] || old != nil && old.Rows > 0 && !leaves[old.Path] {
			return nil, t.misused("the file group " + g.fileID + " would have two files")
		}
		if written[g] = true; old != nil {
			leaves[old.Path] = true
		}
		if !d.hidden() {
			stats, e.Shape.Filled = append(stats, statOf(d, old)), true
		}
		t.attempt.withdraw(d.Path)
		e.Added, e.Publish = append(e.Added, &d.file), append(e.Publish, move{d.staged, d.Path})
	}
	e.Removed = slices.Sorted(maps.Keys(leaves))
	return stats, nil
}

// stageMetadata stages what makes a Hudi commit of the data files.
func (t *table) stageMetadata(ctx context.Context, e *entry, p *plan, stats []writeStat) error {
	schema, err := avroSchema(t.name, p.stored)
	if err != nil {
		return err
	}
	commit, err := commitMetadata(e, schema, stats)
	if err != nil {
		return err
	}
	var configured, partitions []string
	settings := properties(t.name, &e.Shape)
	if !t.last.exists() || !bytes.Equal(settings, properties(t.name, &t.last.Shape)) {
		configured = []string{propertiesPath}
	}
	known := map[string]bool{}
	for _, f := range t.groups {
		known[f.name().partition] = true
	}
	for _, s := range stats {
		if !known[s.PartitionPath] {
			known[s.PartitionPath], partitions = true, append(partitions, path.Join(s.PartitionPath, partitionFile))
		}
	}
	instant := timelineFolder + "/" + t.instant()
	files := []struct {
		content []byte
		paths   []string
	}{
		{settings, configured},
		{partitionMetadata(t.instant(), len(p.levels)), partitions},
		{nil, []string{instant + requestedSuffix, instant + inflightSuffix}},
		{commit, []string{instant + commitSuffix}},
	}
	moves := make([][]move, len(files))
	err = inParallel(ctx, len(files), func(ctx context.Context, i int) (err error) {
		moves[i], err = t.stage(ctx, t.attempt, files[i].content, files[i].paths...)
		return err
	})
	e.Publish = append(e.Publish, slices.Concat(moves...)...)
	return err
}

// checkVacant refuses to make a table of a folder that is in use.
func (t *table) checkVacant(ctx context.Context) error {
	if strings.EqualFold(t.name, t.lake.Reserved) {
		return failure.Fatalf("table %s: its folder %s is that of the namespace's Iceberg tables; choose another table.name", t.name, store.Name(t.home))
	}
	names, err := t.files.Entries(ctx, t.home)
	if err != nil {
		return store.ReadError(t.home, err)
	}
	at := slices.IndexFunc(names, func(name string) bool { return name[0] != '.' })
	if at < 0 {
		return nil
	}
	if head, err := t.head(ctx); err != nil || head > 0 {
		return cmp.Or(err, t.overtaken())
	}
	return failure.Fatalf("table %s: its folder %s already holds %s; empty it, or choose another table.name", t.name, store.Name(t.home), names[at])
}
