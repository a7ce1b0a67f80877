package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// Orphans implements lake.History. It lists before it loads, so that a file which is committed in between is seen named.
func (t *table) Orphans(ctx context.Context, before time.Time, others ...string) (lake.Garbage, error) {
	if t.metadata == nil {
		return lake.Garbage{}, nil
	}
	s := newSweep(t)
	var versions []store.Object
	for object, err := range t.files.List(ctx, t.location()) {
		if err != nil {
			return lake.Garbage{}, store.ReadError(t.location(), err)
		}
		if isMetadataFile(object.Location) {
			versions = append(versions, object)
		}
		if !object.Modified.IsZero() && object.Modified.Before(before) && isTableFile(object.Location) {
			s.suspect(object.Location)
		}
	}
	metadata, version, err := t.lake.peek(ctx, t.name)
	if err != nil || metadata == nil || !collectable(metadata) || metadata.TableUUID() != t.metadata.TableUUID() || canonical(metadata.Location()) != s.home {
		return lake.Garbage{}, err
	}
	if err := s.spareTable(ctx, metadata, version); err != nil {
		return lake.Garbage{}, err
	}
	tables, err := s.spareNeighbours(ctx, others)
	if err != nil || len(s.suspects) == 0 {
		return lake.Garbage{}, err
	}
	// It may have taken over the files of one that was dropped meanwhile.
	if metadata, version, err = t.lake.peek(ctx, t.name); err != nil || metadata == nil {
		return lake.Garbage{}, err
	}
	if err := s.spareTable(ctx, metadata, version); err != nil {
		return lake.Garbage{}, err
	}
	tables = append(tables, metadata)
	since, err := s.spareStrangers(ctx, versions, tables)
	if err != nil {
		return lake.Garbage{}, err
	}

	// An old file may have left a moment ago, but not after the start of the history that remains.
	locations := s.left()
	for _, m := range tables {
		since = max(since, newTimeline(m).landed(0))
		if oldest, ok := oldestLogged(m); ok && slices.ContainsFunc(locations, isMetadataFile) {
			since = max(since, oldest.TimestampMs+commitLagMs)
		}
	}
	return lake.Garbage{Locations: locations, Since: notAfterNow(since)}, nil
}

func isMetadataFile(location string) bool {
	return strings.HasSuffix(strings.TrimSuffix(location, ".gz"), ".metadata.json")
}

// isTableFile is false for what a person or a tool has left among a table's files.
func isTableFile(location string) bool {
	name := path.Base(location)
	return name[0] != '.' && name[0] != '_' &&
		(isMetadataFile(name) || slices.Contains([]string{".parquet", ".avro", ".orc", ".puffin", ".stats"}, path.Ext(name)))
}

// spareStrangers spares the files of tables that only their metadata files tell of: they may be in
// another catalog. It returns the last sign of life, in Unix milliseconds, of a dropped table that was built beside this one.
func (s *sweep) spareStrangers(ctx context.Context, versions []store.Object, known []icetable.Metadata) (last int64, _ error) {
	logged := map[string]bool{}
	for _, m := range known {
		for entry := range m.PreviousFiles() {
			logged[path.Base(entry.MetadataFile)] = true
		}
	}
	for _, v := range versions {
		if len(s.suspects) == 0 || logged[path.Base(v.Location)] {
			continue
		}
		file, err := s.table.readMetadataFile(ctx, v.Location)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errTorn) {
			continue
		} else if err != nil {
			return 0, store.ReadError(v.Location, err)
		}
		if slices.ContainsFunc(known, func(m icetable.Metadata) bool { return m.TableUUID() == file.UUID }) {
			continue
		}
		_, ours := file.Properties[ledgerKey]
		home := canonical(file.Location)
		switch _, beside := s.place(v.Location); {
		case beside && ours:
			last = max(last, v.Modified.UnixMilli()+commitLagMs)
		case within(home, s.home):
			s.spareFolder(home)
		default:
			if err := s.spareVersion(ctx, v.Location, file.text); err != nil {
				return 0, err
			}
		}
	}
	return last, nil
}

// spareVersion spares what is left of a version of a table that shares this one's folders.
func (s *sweep) spareVersion(ctx context.Context, location string, text []byte) error {
	metadata, err := icetable.ParseMetadataBytes(text)
	if err != nil {
		return store.ReadError(location, err)
	}
	s.spareMetadata(metadata, location)
	for _, snapshot := range metadata.Snapshots() {
		if err := s.spareList(ctx, &snapshot); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
