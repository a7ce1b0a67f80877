package iceberg

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/lake/store"
)

const parallelDiscards = 8

// Discard implements lake.History.
func (t *table) Discard(ctx context.Context, locations []string) error {
	if t.metadata != nil && !collectable(t.metadata) {
		return nil
	}
	home := canonical(t.location())
	var group errgroup.Group // One file that cannot be deleted does not keep the others.
	group.SetLimit(parallelDiscards)
	for _, location := range locations {
		if !within(canonical(location), home) {
			continue
		}
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := t.files.Remove(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return store.WriteError(location, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// canonical gives the spellings of a location one form, which is for comparing only.
func canonical(location string) string {
	scheme, rest, ok := strings.Cut(location, ":/")
	if !ok || strings.Contains(scheme, "/") {
		scheme, rest = "file", location
	}
	if scheme = strings.ToLower(scheme); scheme == "s3a" || scheme == "s3n" {
		scheme = "s3"
	}
	return scheme + ":" + path.Clean("/"+rest)
}

func within(location, folder string) bool {
	return len(location) > len(folder) && location[len(folder)] == '/' && strings.HasPrefix(location, folder)
}

func isUUID(name string) bool { return len(name) == 36 && uuid.Validate(name) == nil }

// sweep holds a table's files that may be garbage, and strikes out those that something names.
type sweep struct {
	table *table
	home  string // Canonical.
	// suspects go by their last name, which Iceberg's writers make unique. So no
	// way to spell a folder (a link, a mount, another scheme) makes a named file look unnamed.
	suspects map[string][]string
	seen     map[string]bool // The lists and manifests whose files have been spared.
}

func newSweep(t *table) *sweep {
	return &sweep{table: t, home: canonical(t.location()), suspects: map[string][]string{}, seen: map[string]bool{}}
}

// place reports whether a file is in one of the table's own folders, and whether that is of a table built beside it.
func (s *sweep) place(location string) (own, beside bool) {
	location = canonical(location)
	if !within(location, s.home) {
		return false, false
	}
	folder, rest, _ := strings.Cut(location[len(s.home)+1:], "/")
	if beside = isUUID(folder); beside {
		folder, rest, _ = strings.Cut(rest, "/")
	}
	return rest != "" && (folder == "data" || folder == "metadata"), beside
}

func (s *sweep) suspect(location string) {
	name := path.Base(location)
	if own, _ := s.place(location); own && !slices.Contains(s.suspects[name], location) {
		s.suspects[name] = append(s.suspects[name], location)
	}
}

func (s *sweep) spare(location string) {
	name := path.Base(location)
	delete(s.suspects, name)
	if plain, err := url.PathUnescape(name); err == nil {
		delete(s.suspects, plain)
	}
}

func (s *sweep) spareFolder(folder string) {
	for name, locations := range s.suspects {
		if slices.ContainsFunc(locations, func(l string) bool { return within(canonical(l), folder) }) {
			delete(s.suspects, name)
		}
	}
}

func (s *sweep) left() (locations []string) {
	for _, l := range s.suspects {
		locations = append(locations, l...)
	}
	slices.Sort(locations)
	return locations
}

// spareMetadata spares the files that a metadata file names itself.
func (s *sweep) spareMetadata(metadata icetable.Metadata, version string) {
	s.spare(version)
	for entry := range metadata.PreviousFiles() {
		s.spare(entry.MetadataFile)
	}
	for _, location := range statisticsFiles(metadata) {
		s.spare(location)
	}
	for _, snapshot := range metadata.Snapshots() {
		s.spare(snapshot.ManifestList)
	}
}

func statisticsFiles(metadata icetable.Metadata) (locations []string) {
	for f := range metadata.Statistics() {
		locations = append(locations, f.StatisticsPath)
	}
	for f := range metadata.PartitionStatistics() {
		locations = append(locations, f.StatisticsPath)
	}
	return locations
}

// spareTable spares all that any snapshot of a table needs.
func (s *sweep) spareTable(ctx context.Context, metadata icetable.Metadata, version string) error {
	s.spareMetadata(metadata, version)
	for _, snapshot := range metadata.Snapshots() {
		if err := s.spareList(ctx, &snapshot); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweep) spareList(ctx context.Context, snapshot *icetable.Snapshot) error {
	if len(s.suspects) == 0 || snapshot.ManifestList != "" && s.seen[snapshot.ManifestList] {
		return nil
	}
	s.seen[snapshot.ManifestList] = true
	manifests, err := s.table.readList(ctx, snapshot)
	for _, m := range manifests {
		// The rest are spared after one that is missing, an error that the caller may let pass.
		if failed := s.spareManifest(ctx, m); errors.Is(failed, fs.ErrNotExist) {
			err = failed
		} else if failed != nil {
			return failed
		}
	}
	return err
}

func (s *sweep) spareManifest(ctx context.Context, m ice.ManifestFile) error {
	if len(s.suspects) == 0 || s.seen[m.FilePath()] {
		return nil
	}
	s.seen[m.FilePath()] = true
	s.spare(m.FilePath())
	return s.entries(ctx, m, s.spare)
}

// entries visits the files that are live in a manifest.
func (s *sweep) entries(ctx context.Context, m ice.ManifestFile, visit func(location string)) error {
	for entry, err := range m.Entries(store.IO(ctx, s.table.files), true) {
		if err != nil {
			return store.ReadError(m.FilePath(), err)
		}
		visit(entry.DataFile().FilePath())
	}
	return ctx.Err()
}

// mayBeShared reports whether a suspect may be of a table that was built beside another: this one, or one inside it.
func (s *sweep) mayBeShared(ctx context.Context) bool {
	for _, location := range s.left() {
		if _, beside := s.place(location); beside {
			return true
		}
	}
	if above, name := path.Split(s.table.location()); isUUID(name) {
		for range s.table.files.List(ctx, above+"metadata") {
			return true
		}
	}
	return false
}

// spareNeighbours spares what some tables need, and with them all
// whose locations meet this one's. It returns those that exist.
func (s *sweep) spareNeighbours(ctx context.Context, named []string) (found []icetable.Metadata, _ error) {
	if len(s.suspects) == 0 {
		return nil, nil
	}
	names, err := s.table.lake.Names(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, named...)))) {
		if name == s.table.name {
			continue
		}
		metadata, version, err := s.table.lake.peek(ctx, name)
		if err != nil {
			return nil, err
		} else if metadata == nil {
			continue
		}
		home := canonical(metadata.Location())
		if home != s.home && !within(home, s.home) && !within(s.home, home) && !slices.Contains(named, name) {
			continue
		}
		if within(home, s.home) && (!isUUID(home[len(s.home)+1:]) || !collectable(metadata)) {
			s.spareFolder(home)
		}
		if err := s.spareTable(ctx, metadata, version); err != nil {
			return nil, err
		}
		found = append(found, metadata)
	}
	return found, nil
}

// peek returns the metadata of a table as it is now, or nil if there is none.
func (l *Lake) peek(ctx context.Context, name string) (_ icetable.Metadata, version string, _ error) {
	loaded, err := l.catalog.LoadTable(ctx, (&table{lake: l, name: name}).identifier())
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", catalogError("load table "+name, err)
	}
	return loaded.Metadata(), loaded.MetadataLocation(), nil
}

func (t *table) readList(ctx context.Context, snapshot *icetable.Snapshot) ([]ice.ManifestFile, error) {
	manifests, err := snapshot.Manifests(store.IO(ctx, t.files))
	if err != nil {
		return nil, store.ReadError(snapshot.ManifestList, err)
	}
	return manifests, nil
}

// metadataFile is the little that is needed of a metadata file which no catalog points to.
type metadataFile struct {
	UUID       uuid.UUID                   `json:"table-uuid"`
	Location   string                      `json:"location"`
	Properties map[string]string           `json:"properties"`
	Log        []icetable.MetadataLogEntry `json:"metadata-log"`
	text       []byte
}

// errTorn is the error for a metadata file that was read to its end and is not JSON, as after a crash.
var errTorn = errors.New("it is not whole")

func (t *table) readMetadataFile(ctx context.Context, location string) (file metadataFile, err error) {
	if file.text, err = store.ReadFile(ctx, t.files, location); err != nil {
		return file, err
	}
	if bytes.HasPrefix(file.text, []byte("\x1f\x8b")) {
		r, err := gzip.NewReader(bytes.NewReader(file.text))
		if err == nil {
			file.text, err = io.ReadAll(r)
		}
		if err != nil {
			return file, errTorn
		}
	}
	err = json.Unmarshal(file.text, &file)
	if _, torn := errors.AsType[*json.SyntaxError](err); torn {
		err = errTorn
	}
	return file, err
}
