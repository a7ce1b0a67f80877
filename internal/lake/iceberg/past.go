package iceberg

import (
	"context"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// SnapshotAt implements lake.History. It goes by the log, not by ancestry, so it finds what was later rolled back.
func (t *table) SnapshotAt(at time.Time) (string, error) {
	var early lake.TooEarly
	if t.metadata == nil {
		return "", early
	}
	l := newTimeline(t.metadata)
	for _, entry := range slices.Backward(l.log) {
		snapshot := l.snapshots[entry.SnapshotID]
		if snapshot == nil { // Some writer has expired it, and has not cut the log.
			break
		}
		since := time.UnixMilli(entry.TimestampMs)
		if !since.After(at) {
			return strconv.FormatInt(entry.SnapshotID, 10), nil
		}
		early = lake.TooEarly{Earliest: since, Expired: snapshot.SequenceNumber > 1}
	}
	return "", early
}

// Snapshots implements lake.History.
func (t *table) Snapshots(limit int) (found []lake.Snapshot) {
	if t.metadata == nil {
		return nil
	}
	l := newTimeline(t.metadata)
	for _, entry := range slices.Backward(l.log) {
		snapshot := l.snapshots[entry.SnapshotID]
		if snapshot == nil || len(found) == limit {
			break
		}
		s := lake.Snapshot{ID: strconv.FormatInt(entry.SnapshotID, 10), Time: time.UnixMilli(entry.TimestampMs), Foreign: ledgerOf(snapshot) == ""}
		if snapshot.Summary != nil {
			s.Operation, s.Summary = string(snapshot.Summary.Operation), map[string]int64{}
			for key, value := range snapshot.Summary.Properties {
				if n, err := strconv.ParseInt(value, 10, 64); err == nil {
					s.Summary[key] = n
				}
			}
		}
		found = append(found, s)
	}
	return found
}

// Past implements lake.History.
func (t *table) Past(ctx context.Context, snapshotID string) (lake.Table, error) {
	id, err := strconv.ParseInt(snapshotID, 10, 64)
	if err != nil || t.metadata == nil || t.metadata.SnapshotByID(id) == nil {
		return nil, failure.Fatalf("table %s has no snapshot %s", t.name, snapshotID)
	}
	snapshot := t.metadata.SnapshotByID(id)
	past := &table{lake: t.lake, files: t.files, name: t.name, metadata: t.metadata, pastSchema: t.metadata.CurrentSchema()}
	for _, schema := range t.metadata.Schemas() {
		if snapshot.SchemaID != nil && schema.ID == *snapshot.SchemaID {
			past.pastSchema = schema
		}
	}
	past.state = lake.State{Version: t.state.Version + "#" + snapshotID, LastFieldID: t.state.LastFieldID, Snapshots: t.state.Snapshots}
	if past.state.Schema, err = toArrow(past.pastSchema); err != nil {
		return nil, failure.Fatalf("table %s at snapshot %s: %w; choose another time", t.name, snapshotID, err)
	}
	past.describe(snapshot)
	var known []manifest
	if past.pastSchema.ID == t.metadata.CurrentSchema().ID { // Partition values are held in their schema's types.
		known = t.manifests
	}
	if past.manifests, err = past.readManifests(ctx, snapshot, known); err != nil {
		return nil, err
	}
	past.listFiles()
	return asTable(past, past.checkDefaults())
}

// readSchema returns the schema under which the table's files are read.
func (t *table) readSchema() *ice.Schema {
	if t.pastSchema != nil {
		return t.pastSchema
	}
	return t.metadata.CurrentSchema()
}
