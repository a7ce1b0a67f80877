package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// manifestEntries is the most that a manifest is given, and so what taking one file
// out of it rewrites. One with under half as many is merged into the next of its kind.
const manifestEntries = 256

// kind is what the entries of a manifest have in common.
type kind struct {
	specID  int
	deletes bool
}

func kindOf(f *dataFile) kind { return kind{specOf(f.partition).id, f.deletes} }

// snapshotWriter writes the manifests of one snapshot.
type snapshotWriter struct {
	*evolution
	snapshot  *icetable.Snapshot
	manifests []manifest
	// pending holds the entries of the manifests that are still to be written.
	pending        map[kind][]entry
	added, removed tally
}

// writeSnapshot returns a snapshot and its manifests. It adds the specs that its files need.
func (e *evolution) writeSnapshot(ctx context.Context, change lake.Change) (*icetable.Snapshot, []manifest, error) {
	snapshot := &icetable.Snapshot{SnapshotID: 1 + rand.Int64N(math.MaxInt64), SequenceNumber: 1, TimestampMs: time.Now().UnixMilli(), SchemaID: new(e.schema.ID)}
	if m := e.table.metadata; m != nil {
		snapshot.SequenceNumber = m.LastSequenceNumber() + 1
		// Iceberg refuses a snapshot from before the last, as one would be after the clock is set back.
		snapshot.TimestampMs = max(snapshot.TimestampMs, m.LastUpdatedMillis())
		if parent := m.CurrentSnapshot(); parent != nil {
			snapshot.ParentSnapshotID = new(parent.SnapshotID)
		}
	}
	w := &snapshotWriter{evolution: e, snapshot: snapshot, pending: map[kind][]entry{}}
	leaves, err := e.table.leaving(ctx, change)
	if err != nil {
		return nil, nil, err
	}
	if err := w.add(ctx, slices.Concat(change.Add, change.Deletes)); err != nil {
		return nil, nil, err
	}
	w.carry(leaves)
	if err := w.writeManifests(ctx); err != nil {
		return nil, nil, err
	}
	if e.version >= 3 {
		w.numberRows()
	}
	snapshot.Summary = w.summary(change)
	snapshot.ManifestList = fmt.Sprintf("%s/metadata/snap-%d-%s.avro", e.table.location(), snapshot.SnapshotID, uuid.New())
	if err := store.WriteFile(ctx, e.table.files, snapshot.ManifestList, encodeManifestList(e.version, snapshot, w.manifests)); err != nil {
		return nil, nil, store.WriteError(snapshot.ManifestList, err)
	}
	return snapshot, w.manifests, nil
}

// add takes files that may have been written for another table, or another version of this one.
func (w *snapshotWriter) add(ctx context.Context, files []lake.File) (err error) {
	specs, sequence := map[*spec]*spec{}, new(w.snapshot.SequenceNumber)
	for _, file := range files {
		f := *file.Entry.(*dataFile)
		if f.deletes && f.vector == nil && w.version >= 3 {
			if f, err = w.table.asVector(ctx, &f); err != nil {
				return err
			}
		}
		from := specOf(f.partition)
		if specs[from] == nil {
			if specs[from], err = w.adopt(from); err != nil {
				return err
			}
		}
		f.partition = specs[from].partition(valuesOf(f.partition))
		w.added.count(&f)
		w.pending[kindOf(&f)] = append(w.pending[kindOf(&f)], entry{
			dataFile: &f, status: ice.EntryStatusADDED, snapshotID: w.snapshot.SnapshotID, sequence: *sequence, fileSequence: sequence,
		})
	}
	return nil
}

// carry keeps the parent's manifests, but for those that lose a file or can be merged.
func (w *snapshotWriter) carry(leaves func(entry) bool) {
	var small []manifest
	reopen := func(m manifest) {
		k := kindOf(m.entries[0].dataFile)
		entries := slices.Grow(w.pending[k], len(m.entries))
		for _, e := range m.entries {
			if e.status = ice.EntryStatusEXISTING; leaves(e) {
				e.status, e.snapshotID = ice.EntryStatusDELETED, w.snapshot.SnapshotID
				w.removed.count(e.dataFile)
			}
			entries = append(entries, e)
		}
		w.pending[k] = entries
	}
	for _, m := range w.table.manifests {
		switch {
		case len(m.entries) == 0:
		case slices.ContainsFunc(m.entries, leaves) || w.widens(specOf(m.entries[0].partition)):
			reopen(m)
		case len(m.entries) < manifestEntries/2:
			small = append(small, m)
		default:
			w.manifests = append(w.manifests, m)
		}
	}
	for _, m := range small {
		if w.pending[kindOf(m.entries[0].dataFile)] != nil {
			reopen(m)
		} else {
			w.manifests = append(w.manifests, m)
		}
	}
}

// widens reports whether a column of s changes its type. Some readers fail on a manifest's range in the old one.
func (w *snapshotWriter) widens(s *spec) bool {
	current := w.table.metadata.CurrentSchema()
	return w.schema != current && slices.ContainsFunc(s.fields, func(f specField) bool {
		before, had := current.FindTypeByID(f.SourceID())
		after, has := w.schema.FindTypeByID(f.SourceID())
		return had && has && !before.Equals(after)
	})
}

func (w *snapshotWriter) writeManifests(ctx context.Context) error {
	var parts [][]entry
	for _, entries := range w.pending {
		// Files that have lasted end up together, in manifests that seldom change.
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.sequence, b.sequence) })
		n := (len(entries) + manifestEntries - 1) / manifestEntries
		for i := range n {
			parts = append(parts, entries[i*len(entries)/n:(i+1)*len(entries)/n])
		}
	}
	written := make([]manifest, len(parts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for i, entries := range parts {
		group.Go(func() (err error) {
			written[i], err = w.writeManifest(ctx, entries)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	w.manifests = append(w.manifests, written...)
	slices.SortStableFunc(w.manifests, func(a, b manifest) int {
		return cmp.Or(cmp.Compare(a.file.ManifestContent(), b.file.ManifestContent()), cmp.Compare(a.file.MinSequenceNum(), b.file.MinSequenceNum()))
	})
	return nil
}

func (w *snapshotWriter) writeManifest(ctx context.Context, entries []entry) (manifest, error) {
	of := specOf(entries[0].partition)
	s, err := w.bind(ice.NewPartitionSpecID(of.id, of.definition()...)) // Its columns may have been widened.
	if err != nil {
		return manifest{}, err
	}
	location := fmt.Sprintf("%s/metadata/%s-m0.avro", w.table.location(), uuid.New())
	encoded, m, err := encodeManifest(location, w.version, w.snapshot, w.schemaOf(s), s, entries)
	if err != nil {
		return m, failure.Fatalf("encode a manifest: %w", err)
	}
	if err := store.WriteFile(ctx, w.table.files, location, encoded); err != nil {
		return m, store.WriteError(location, err)
	}
	return m, nil
}

// numberRows gives row ids to the data files that have none, as a reader of the manifests will.
func (w *snapshotWriter) numberRows() {
	var first int64
	if m := w.table.metadata; m != nil && m.Version() >= 3 {
		first = m.NextRowID()
	}
	next := first
	for i := range w.manifests {
		m := &w.manifests[i]
		if m.firstRowID != nil || m.file.ManifestContent() != ice.ManifestContentData {
			continue
		}
		m.firstRowID, m.entries = new(next), slices.Clone(m.entries)
		for j, e := range m.entries {
			if e.firstRowID == nil {
				m.entries[j].firstRowID = new(next)
				next += e.rows
			}
		}
	}
	w.snapshot.FirstRowID, w.snapshot.AddedRows = &first, new(next-first)
}

// tally counts files for a snapshot's summary.
type tally struct{ dataFiles, records, deleteFiles, vectors, positions, sizeBytes int64 }

func (t *tally) count(f *dataFile) {
	t.sizeBytes += f.ownBytes()
	if !f.deletes {
		t.dataFiles++
		t.records += f.rows
		return
	}
	t.deleteFiles++
	t.positions += f.rows
	if f.vector != nil {
		t.vectors++
	}
}

func (w *snapshotWriter) summary(change lake.Change) *icetable.Summary {
	var total tally
	for _, m := range w.manifests {
		for _, e := range m.entries {
			total.count(e.dataFile)
		}
	}
	summary := &icetable.Summary{Properties: ice.Properties{ledgerKey: change.Ledger, "engine-name": "tarn"}}
	for key, n := range map[string]int64{
		"total-data-files": total.dataFiles, "total-records": total.records, "total-files-size": total.sizeBytes,
		"total-delete-files": total.deleteFiles, "total-position-deletes": total.positions, "total-equality-deletes": 0,
		"added-data-files": w.added.dataFiles, "added-records": w.added.records, "added-files-size": w.added.sizeBytes,
		"added-delete-files": w.added.deleteFiles, "added-position-deletes": w.added.positions, "added-dvs": w.added.vectors,
		removedFilesKey: w.removed.dataFiles, "deleted-records": w.removed.records, "removed-files-size": w.removed.sizeBytes,
		"removed-delete-files": w.removed.deleteFiles, "removed-position-deletes": w.removed.positions, "removed-dvs": w.removed.vectors,
	} {
		if n > 0 || strings.HasPrefix(key, "total-") {
			summary.Properties[key] = strconv.FormatInt(n, 10)
		}
	}
	switch {
	case change.Rearranges:
		summary.Operation = icetable.OpReplace
	// Under "append", another engine's rewrite would overlook new deletes and bring rows back.
	case w.added.deleteFiles == 0 && w.removed == tally{}:
		summary.Operation = icetable.OpAppend
	case w.added.dataFiles == 0:
		summary.Operation = icetable.OpDelete
	default:
		summary.Operation = icetable.OpOverwrite
	}
	return summary
}
