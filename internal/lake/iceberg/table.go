package iceberg

import (
	"context"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

const (
	// ledgerKey names the ledger in a snapshot's summary, and its copy among the table's properties.
	ledgerKey = "tarn.ledger"
	// removedFilesKey counts the data files that a snapshot removed.
	removedFilesKey = "deleted-data-files"
)

// table is one version of a table; it implements lake.Table.
type table struct {
	lake      *Lake
	files     store.Store
	layout    lake.Layout
	shard     lake.Shard
	name      string
	metadata  icetable.Metadata // Nil if the table does not exist.
	home      string            // Where it will be created, if not in the usual place.
	model     icetable.Metadata // Of the table that this one is to replace, whose layout it inherits.
	list      string            // The manifest list that manifests are from.
	manifests []manifest
	swept     bool // Each delete file is known to have one data file, which is live.
	state     lake.State
	// pastSchema is that of its snapshot, if the table is from Past.
	pastSchema *ice.Schema
}

func (t *table) State() *lake.State { return &t.state }

// at returns the table at other metadata.
func (t *table) at(ctx context.Context, metadata icetable.Metadata, version string) (*table, error) {
	if v := metadata.Version(); v != 2 && v != 3 {
		return nil, failure.Fatalf("table %s has Iceberg format version %d, and tarn works with versions 2 and 3; have another engine upgrade it from 1, or choose another table.name", t.name, v)
	}
	schema, err := toArrow(effectiveSchema(metadata))
	if err != nil {
		return nil, failure.Fatalf("table %s: %w; drop that column or choose another table.name", t.name, err)
	}
	next := &table{lake: t.lake, files: t.files, layout: t.layout, shard: t.shard, model: t.model, name: t.name, metadata: metadata, state: lake.State{
		Version: version, Schema: schema, LastFieldID: metadata.LastColumnID(),
		LedgerCopy: metadata.Properties()[ledgerKey], Snapshots: len(metadata.Snapshots()),
	}}
	if snapshot := metadata.CurrentSnapshot(); snapshot != nil {
		next.describe(snapshot)
		if next.list = snapshot.ManifestList; next.list == t.list {
			next.manifests, next.swept = t.manifests, t.swept
		} else if next.manifests, err = next.readManifests(ctx, snapshot, t.manifests); err != nil {
			return nil, err
		}
	}
	next.listFiles()
	return next, next.checkDefaults()
}

func (t *table) describe(snapshot *icetable.Snapshot) {
	t.state.CommittedAt, t.state.Foreign = time.UnixMilli(snapshot.TimestampMs), ledgerOf(snapshot) == ""
	t.state.Ledger, t.state.Rewritten = newestLedger(t.metadata, snapshot)
}

// effectiveSchema returns the current schema, unless the table was rolled back
// past a rewrite that gave its columns new ids. A rollback leaves the schema as
// it is, so those columns would read as null; the next commit restores the old one.
func effectiveSchema(metadata icetable.Metadata) *ice.Schema {
	current, snapshot := metadata.CurrentSchema(), metadata.CurrentSnapshot()
	if snapshot == nil || snapshot.SchemaID == nil || *snapshot.SchemaID == current.ID || snapshot.SequenceNumber == metadata.LastSequenceNumber() {
		return current
	}
	for _, old := range metadata.Schemas() {
		if old.ID != *snapshot.SchemaID {
			continue
		}
		ids, _ := ice.IndexByName(old)
		for name, id := range ids {
			if now, ok := current.FindFieldByName(name); ok && now.ID != id {
				return old
			}
		}
	}
	return current
}

// newestLedger also reports whether a snapshot since then may have removed data files.
func newestLedger(metadata icetable.Metadata, from *icetable.Snapshot) (ledger string, rewritten bool) {
	for s := from; s != nil; s = metadata.SnapshotByID(*s.ParentSnapshotID) {
		if ledger := ledgerOf(s); ledger != "" {
			return ledger, rewritten
		}
		if s.ParentSnapshotID == nil {
			break
		}
		rewritten = rewritten || mayHaveRemovedData(s.Summary)
	}
	return "", true
}

func mayHaveRemovedData(s *icetable.Summary) bool {
	if s == nil {
		return true
	}
	if removed, ok := s.Properties[removedFilesKey]; ok {
		return removed != "0"
	}
	// The counts are optional, and those who keep them leave out a zero.
	return s.Operation != icetable.OpAppend && s.Properties["total-data-files"] == ""
}

func ledgerOf(s *icetable.Snapshot) string {
	if s.Summary == nil {
		return ""
	}
	return s.Summary.Properties[ledgerKey]
}

func (t *table) listFiles() {
	if t.isPart() {
		t.state.Manifests = len(t.manifests)
		t.listShard()
		return
	}
	var data, deletes int
	for _, m := range t.manifests {
		if m.file.ManifestContent() == ice.ManifestContentData {
			data += len(m.entries)
		} else {
			deletes += len(m.entries)
		}
	}
	t.state.Manifests, t.state.Data, t.state.Deletes = len(t.manifests), slices.Grow(t.state.Data, data), slices.Grow(t.state.Deletes, deletes)
	for e := range t.entries {
		if e.deletes {
			t.state.Deletes = append(t.state.Deletes, e.describe())
		} else {
			t.state.Data = append(t.state.Data, e.describe())
		}
	}
	t.state.Data, t.state.Deletes = slices.Clip(t.state.Data), slices.Clip(t.state.Deletes)
}

func (t *table) entries(yield func(entry) bool) {
	for _, m := range t.manifests {
		for _, e := range m.entries {
			if !yield(e) {
				return
			}
		}
	}
}

// checkDefaults refuses a column whose default stands for the values that a file lacks, which tarn would read as null.
func (t *table) checkDefaults() error {
	if t.metadata.Version() < 3 {
		return nil
	}
	schema := t.readSchema()
	fields, _ := ice.IndexByID(schema)
	for id, f := range fields {
		if f.InitialDefault == nil {
			continue
		}
		name, _ := schema.FindColumnName(id)
		if _, scalar := f.Type.(ice.PrimitiveType); !scalar || name != f.Name {
			return failure.Fatalf("table %s: the nested column %s has a default, which tarn cannot read; drop the column, or add it without one", t.name, name)
		}
		if slices.ContainsFunc(t.state.Data, func(file lake.File) bool { return file.Entry.(*dataFile).ValueCounts()[id] == 0 }) {
			return failure.Fatalf("table %s: column %s has a default for older rows, which tarn cannot read; have the engine that added it rewrite all data files, or drop the column", t.name, name)
		}
	}
	return nil
}
