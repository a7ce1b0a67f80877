package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// smallManifest is the number of entries below which a manifest is merged into
// the next of its kind, so that a table has one manifest for about that many files.
const smallManifest = 100

// snapshotWriter writes the manifests of one snapshot.
type snapshotWriter struct {
	*table
	schema  *ice.Schema
	id      int64
	summary map[string]int64
}

func (t *table) writeSnapshot(ctx context.Context, schema *ice.Schema, change lake.Change) (*icetable.Snapshot, error) {
	snapshot := &icetable.Snapshot{SnapshotID: 1 + rand.Int64N(math.MaxInt64), SequenceNumber: 1, TimestampMs: time.Now().UnixMilli()}
	if t.metadata != nil {
		snapshot.SequenceNumber = t.metadata.LastSequenceNumber() + 1
		// Iceberg refuses a snapshot from before the last, as one would be after the clock is set back.
		snapshot.TimestampMs = max(snapshot.TimestampMs, t.metadata.LastUpdatedMillis())
		if parent := t.metadata.CurrentSnapshot(); parent != nil {
			snapshot.ParentSnapshotID = &parent.SnapshotID
		}
	}
	w := &snapshotWriter{table: t, schema: schema, id: snapshot.SnapshotID, summary: map[string]int64{
		"total-records": 0, "total-data-files": 0, "total-files-size": 0,
		"total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	}}

	removed, replaced := map[string]bool{}, map[string]bool{}
	for _, f := range change.Remove {
		removed[f.Location], replaced[f.Location] = true, true
	}
	for _, f := range change.Deletes {
		replaced[deletesFrom(f.Entry.(ice.DataFile))] = true
	}
	data, err := w.writeManifests(ctx, ice.ManifestContentData, change.Add, func(f ice.DataFile) bool { return removed[f.FilePath()] })
	if err != nil {
		return nil, err
	}
	deletes, err := w.writeManifests(ctx, ice.ManifestContentDeletes, change.Deletes, func(f ice.DataFile) bool { return replaced[deletesFrom(f)] })
	if err != nil {
		return nil, err
	}

	var list bytes.Buffer
	err = ice.WriteManifestList(formatVersion, &list, w.id, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, append(data, deletes...))
	if err != nil {
		return nil, fmt.Errorf("encode a manifest list: %w", err)
	}
	snapshot.ManifestList = fmt.Sprintf("%s/metadata/snap-%d-%s.avro", t.location(), w.id, uuid.New())
	if err := store.WriteFile(ctx, t.files, snapshot.ManifestList, list.Bytes()); err != nil {
		return nil, writeError(snapshot.ManifestList, err)
	}

	snapshot.Summary = &icetable.Summary{Operation: icetable.OpAppend, Properties: ice.Properties{ledgerKey: change.Ledger, "engine-name": "tarn"}}
	if len(replaced) > 0 {
		// Under "append", another engine's rewrite would overlook the deletes and bring rows back.
		snapshot.Summary.Operation = icetable.OpOverwrite
	}
	for key, n := range w.summary {
		snapshot.Summary.Properties[key] = strconv.FormatInt(n, 10)
	}
	return snapshot, nil
}

// writeManifests returns the snapshot's manifests of one kind: a new one, and the old ones that stay as they are.
func (w *snapshotWriter) writeManifests(ctx context.Context, content ice.ManifestContent, add []lake.File, leaves func(ice.DataFile) bool) ([]ice.ManifestFile, error) {
	var kept []ice.ManifestFile
	var carried []ice.ManifestEntry
	spec := w.spec()
	for _, m := range w.manifests {
		if m.file.ManifestContent() != content || len(m.entries) == 0 {
			continue
		}
		changed := slices.ContainsFunc(m.entries, func(e ice.ManifestEntry) bool { return leaves(e.DataFile()) })
		if changed || len(add) > 0 && len(m.entries) < smallManifest && int(m.file.PartitionSpecID()) == spec.ID() {
			carried = append(carried, m.entries...)
			continue
		}
		kept = append(kept, m.file)
		for _, e := range m.entries {
			w.count("total", e.DataFile())
		}
	}
	if len(add)+len(carried) == 0 {
		return kept, nil
	}

	var out bytes.Buffer
	m, err := ice.NewManifestWriter(formatVersion, &out, spec, w.schema, w.id, ice.WithManifestWriterContent(content))
	if err == nil {
		err = w.addEntries(m, add, carried, leaves)
	}
	if err == nil {
		err = m.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("encode a manifest: %w", err)
	}
	location := fmt.Sprintf("%s/metadata/%s-m0.avro", w.location(), uuid.New())
	if err := store.WriteFile(ctx, w.files, location, out.Bytes()); err != nil {
		return nil, writeError(location, err)
	}
	file, err := m.ToManifestFile(location, int64(out.Len()), ice.WithManifestFileContent(content))
	return append([]ice.ManifestFile{file}, kept...), err
}

func (w *snapshotWriter) addEntries(m *ice.ManifestWriter, add []lake.File, carried []ice.ManifestEntry, leaves func(ice.DataFile) bool) error {
	for _, e := range carried {
		write, verb := m.Existing, "total"
		if leaves(e.DataFile()) {
			write, verb = m.Delete, "removed"
		}
		w.count(verb, e.DataFile())
		if err := write(e); err != nil {
			return err
		}
	}
	for _, f := range add {
		entry := f.Entry.(ice.DataFile)
		w.count("added", entry)
		w.count("total", entry)
		if err := m.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &w.id, nil, nil, entry)); err != nil {
			return err
		}
	}
	return nil
}

// count adds a file to the summary's figures whose names start with verb.
func (w *snapshotWriter) count(verb string, f ice.DataFile) {
	w.summary[verb+"-files-size"] += f.FileSizeBytes()
	files, rows := "-delete-files", "-position-deletes"
	if f.ContentType() == ice.EntryContentData {
		files, rows = "-data-files", "-records"
		if verb == "removed" {
			verb = "deleted"
		}
	}
	w.summary[verb+files]++
	w.summary[verb+rows] += f.Count()
}
