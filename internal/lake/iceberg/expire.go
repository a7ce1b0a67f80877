package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// sweptKey is the property that says, in Unix milliseconds, up to when metadata files have been given up as garbage.
const sweptKey = "tarn.metadata-swept-ms"

// expiry is a commit that took snapshots out of a table.
type expiry struct {
	before *timeline
	after  *table
	ids    []int64
	since  time.Time
	// Metadata files from sweptMs on, and before sweepMs, go with the snapshots.
	sweptMs, sweepMs int64
}

// Expire implements lake.History.
func (t *table) Expire(ctx context.Context, keep lake.Keep) (lake.Table, func(context.Context) (lake.Garbage, error), error) {
	if t.metadata == nil || t.metadata.CurrentSnapshot() == nil || !collectable(t.metadata) {
		return t, nil, nil
	}
	e := &expiry{before: newTimeline(t.metadata)}
	if e.ids = e.before.due(keep, time.Now()); len(e.ids) == 0 {
		return t, nil, nil
	}
	// No requirement can say "and no other ref", and a catalog drops a tag along with its snapshot.
	if _, version, err := t.lake.peek(ctx, t.name); err != nil {
		return nil, nil, err
	} else if version != t.state.Version {
		return nil, nil, failure.Retriablef("table %s changed before its snapshots could be expired", t.name)
	}
	// The caller goes on from the result, which must not bring in what its next commit would have been refused for.
	requirements := []icetable.Requirement{
		icetable.AssertTableUUID(t.metadata.TableUUID()),
		icetable.AssertCurrentSchemaID(t.metadata.CurrentSchema().ID),
		icetable.AssertLastAssignedFieldID(t.metadata.LastColumnID()),
		icetable.AssertDefaultSpecID(t.metadata.DefaultPartitionSpec()),
	}
	for name, ref := range t.metadata.Refs() {
		requirements = append(requirements, icetable.AssertRefSnapshotID(name, &ref.SnapshotID))
	}
	updates := []icetable.Update{icetable.NewRemoveSnapshotsUpdate(e.ids, false)}
	e.sweptMs, _ = strconv.ParseInt(t.metadata.Properties()[sweptKey], 10, 64)
	if oldest, ok := oldestLogged(t.metadata); ok {
		// A file from before an expiring snapshot was last current had been replaced by then.
		for _, id := range e.ids {
			e.sweepMs = max(e.sweepMs, e.before.lastUsed(e.before.snapshots[id], 0))
		}
		e.sweepMs = min(e.sweepMs, oldest.TimestampMs)
	}
	if e.sweepMs > e.sweptMs {
		updates = append(updates, icetable.NewSetPropertiesUpdate(ice.Properties{sweptKey: strconv.FormatInt(e.sweepMs, 10)}))
	}
	e.since = notAfterNow(e.before.unusedSince(e.ids))
	var err error
	if e.after, err = t.update(ctx, requirements, updates); err != nil {
		return nil, nil, err
	}
	return e.after, e.find, nil
}

func notAfterNow(ms int64) time.Time {
	if now := time.Now(); now.UnixMilli() < ms {
		return now
	}
	return time.UnixMilli(ms)
}

// find takes all that the expired snapshots may have been alone in naming, and strikes out what others name.
func (e *expiry) find(ctx context.Context) (lake.Garbage, error) {
	t := e.after
	if !collectable(t.metadata) {
		return lake.Garbage{Since: e.since}, nil
	}
	s := newSweep(t)
	expired, err := e.expiredManifests(ctx, s)
	if err != nil {
		return lake.Garbage{}, err
	}
	lists, manifests, err := e.keptManifests(ctx)
	if err != nil {
		return lake.Garbage{}, err
	}
	for _, m := range t.manifests {
		manifests[m.file.FilePath()] = m.file
	}
	for location, m := range expired {
		if manifests[location] != nil {
			continue
		}
		s.suspect(location)
		if err := s.entries(ctx, m.file, s.suspect); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return lake.Garbage{}, err
		}
	}
	for _, location := range statisticsFiles(e.before.metadata) {
		s.suspect(location)
	}
	for _, location := range e.oldMetadataFiles(ctx) {
		s.suspect(location)
	}

	s.spareMetadata(t.metadata, t.state.Version)
	for _, m := range t.manifests {
		s.seen[m.file.FilePath()] = true
		s.spare(m.file.FilePath())
		for _, entry := range m.entries {
			s.spare(entry.location)
		}
	}
	for location, m := range manifests {
		s.spare(location)
		// A snapshot names a data file once, so a manifest that all the expired ones had shares none
		// with those that left. That is most of a big table. But vectors share their Puffin files.
		if expired[location].lists == len(e.ids) && m.ManifestContent() == ice.ManifestContentData {
			continue
		}
		if err := s.spareManifest(ctx, m); err != nil {
			return lake.Garbage{}, err
		}
	}
	if s.mayBeShared(ctx) {
		// Files that were taken over are the exception to all the above: they were not new when they were added.
		for _, list := range lists {
			if err := s.spareList(ctx, list); err != nil {
				return lake.Garbage{}, err
			}
		}
		if _, err := s.spareNeighbours(ctx, nil); err != nil {
			return lake.Garbage{}, err
		}
	}
	return lake.Garbage{Locations: s.left(), Since: e.since}, nil
}

// listed is a manifest, and the number of expired snapshots that had it.
type listed struct {
	file  ice.ManifestFile
	lists int
}

// expiredManifests also puts their lists under suspicion.
func (e *expiry) expiredManifests(ctx context.Context, s *sweep) (map[string]listed, error) {
	manifests := map[string]listed{}
	for _, id := range e.ids {
		snapshot := e.before.snapshots[id]
		files, err := e.after.readList(ctx, snapshot)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		s.suspect(snapshot.ManifestList)
		for _, f := range files {
			manifests[f.FilePath()] = listed{f, manifests[f.FilePath()].lists + 1}
		}
	}
	return manifests, nil
}

// keptManifests returns the snapshots that stay, and those of their manifests that may share anything with the expired.
func (e *expiry) keptManifests(ctx context.Context) (all []*icetable.Snapshot, _ map[string]ice.ManifestFile, _ error) {
	var newest int64
	for _, id := range e.ids {
		newest = max(newest, e.before.snapshots[id].SequenceNumber)
	}
	kept, manifests := newTimeline(e.after.metadata), map[string]ice.ManifestFile{}
	for _, snapshot := range kept.snapshots {
		all = append(all, snapshot)
		// One of ours has only what its parent has, and files that no earlier snapshot knew.
		if ledgerOf(snapshot) != "" && kept.parent(snapshot) != nil && snapshot.SequenceNumber > newest {
			continue
		}
		files, err := e.after.readList(ctx, snapshot)
		if err != nil {
			return nil, nil, err
		}
		for _, f := range files {
			manifests[f.FilePath()] = f
		}
	}
	return all, manifests, nil
}

// oldMetadataFiles follows the metadata log back beyond its start, since its oldest
// file has a log too. What lies behind a file that cannot be read is left to Orphans.
func (e *expiry) oldMetadataFiles(ctx context.Context) (locations []string) {
	seen := map[string]bool{}
	oldest, ok := oldestLogged(e.before.metadata)
	for ok && e.sweepMs > e.sweptMs && oldest.TimestampMs >= e.sweptMs && !seen[oldest.MetadataFile] {
		seen[oldest.MetadataFile] = true
		file, err := e.after.readMetadataFile(ctx, oldest.MetadataFile)
		if err != nil || len(file.Log) == 0 || file.UUID != e.after.metadata.TableUUID() {
			break
		}
		oldest = file.Log[0]
		for _, entry := range file.Log {
			if e.sweptMs <= entry.TimestampMs && entry.TimestampMs < e.sweepMs {
				locations = append(locations, entry.MetadataFile)
			}
		}
	}
	return locations
}

func oldestLogged(metadata icetable.Metadata) (icetable.MetadataLogEntry, bool) {
	for entry := range metadata.PreviousFiles() {
		return entry, true
	}
	return icetable.MetadataLogEntry{}, false
}
