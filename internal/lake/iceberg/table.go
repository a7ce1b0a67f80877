package iceberg

import (
	"context"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

const (
	formatVersion = 2
	// ledgerKey names the ledger in a snapshot's summary, and its copy among the table's properties.
	ledgerKey = "tarn.ledger"
)

// table is one version of a table; it implements lake.Table.
type table struct {
	lake      *Lake
	files     store.Store
	layout    lake.Layout
	name      string
	metadata  icetable.Metadata // Nil if the table does not exist.
	home      string            // Where it will be created, if not in the usual place.
	manifests []manifest
	state     lake.State
}

// manifest is a manifest file and its live entries.
type manifest struct {
	file    ice.ManifestFile
	entries []ice.ManifestEntry
}

func (t *table) State() *lake.State { return &t.state }

// at returns the table at other metadata.
func (t *table) at(ctx context.Context, metadata icetable.Metadata, version string) (*table, error) {
	if v := metadata.Version(); v != formatVersion {
		return nil, failure.Fatalf("table %s has Iceberg format version %d, and tarn works with version %d; choose another table.name", t.name, v, formatVersion)
	}
	if spec := metadata.PartitionSpec(); !spec.IsUnpartitioned() {
		return nil, failure.Fatalf("table %s is partitioned, which tarn cannot write; drop its partition fields or choose another table.name", t.name)
	}
	schema, err := toArrow(effectiveSchema(metadata))
	if err != nil {
		return nil, failure.Fatalf("table %s: %w; drop that column or choose another table.name", t.name, err)
	}
	next := &table{lake: t.lake, files: t.files, layout: t.layout, name: t.name, metadata: metadata, state: lake.State{
		Version: version, Schema: schema, LastFieldID: metadata.LastColumnID(),
		Ledger: newestLedger(metadata), LedgerCopy: metadata.Properties()[ledgerKey],
	}}
	if snapshot := metadata.CurrentSnapshot(); snapshot != nil {
		next.state.CommittedAt = time.UnixMilli(snapshot.TimestampMs)
		next.state.Foreign = ledgerOf(snapshot) == ""
		if next.manifests, err = t.readManifests(ctx, snapshot); err != nil {
			return nil, err
		}
	}
	if err := next.listFiles(); err != nil {
		return nil, err
	}
	return next, nil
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

func newestLedger(metadata icetable.Metadata) string {
	for s := metadata.CurrentSnapshot(); s != nil; s = metadata.SnapshotByID(*s.ParentSnapshotID) {
		if ledger := ledgerOf(s); ledger != "" || s.ParentSnapshotID == nil {
			return ledger
		}
	}
	return ""
}

func ledgerOf(s *icetable.Snapshot) string {
	if s.Summary == nil {
		return ""
	}
	return s.Summary.Properties[ledgerKey]
}

// readManifests reads those of a snapshot's manifests that t does not hold already.
func (t *table) readManifests(ctx context.Context, snapshot *icetable.Snapshot) ([]manifest, error) {
	files, err := snapshot.Manifests(store.IO(ctx, t.files))
	if err != nil {
		return nil, readError(snapshot.ManifestList, err)
	}
	known := make(map[string][]ice.ManifestEntry, len(t.manifests))
	for _, m := range t.manifests {
		known[m.file.FilePath()] = m.entries
	}
	manifests := make([]manifest, len(files))
	for i, file := range files {
		entries, ok := known[file.FilePath()]
		if !ok {
			for entry, err := range file.Entries(store.IO(ctx, t.files), true) {
				if err != nil {
					return nil, readError(file.FilePath(), err)
				}
				entries = append(entries, entry)
			}
		}
		manifests[i] = manifest{file, entries}
	}
	return manifests, nil
}

func (t *table) listFiles() error {
	for _, m := range t.manifests {
		for _, entry := range m.entries {
			switch f := entry.DataFile(); {
			case f.FileFormat() != ice.ParquetFile || f.ContentType() == ice.EntryContentEqDeletes:
				return failure.Fatalf("table %s: another engine wrote %s, which is neither Parquet data nor position deletes; have that engine compact the table to Parquet", t.name, f.FilePath())
			case f.ContentType() == ice.EntryContentData:
				t.state.Data = append(t.state.Data, describe(f))
			default:
				t.state.Deletes = append(t.state.Deletes, describe(f))
			}
		}
	}
	return nil
}

func describe(f ice.DataFile) lake.File {
	return lake.File{
		Location: f.FilePath(),
		Rows:     int(f.Count()), SizeBytes: f.FileSizeBytes(), Entry: f,
	}
}
