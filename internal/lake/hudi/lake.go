// Package hudi keeps copy-on-write tables in Apache Hudi's format, table version 6.
//
// Hudi's timeline cannot fence a writer, and its readers take any file that is older than the last commit. So nothing
// is written where they look until it is certain to be committed. A writer stages its files, and then claims the next
// number in the table's log, which only one can. The entry says where each staged file goes, and anybody can carry that
// out; the commit file goes last. A crash leaves staged files, or an entry that the next writer publishes.
package hudi

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// The folders in a table's own. Hudi looks into none but the first.
const (
	timelineFolder = ".hoodie"
	logFolder      = ".hoodie/.aux/tarn/log"
	stagedFolder   = ".hoodie/.aux/tarn/staged"
	hiddenFolder   = ".hoodie/.aux/tarn/deleted"
	outboxFolder   = ".hoodie/.aux/tarn/outbox"
)

// Lake is a folder with a folder for each table. It implements lake.Catalog.
type Lake struct {
	// Now is the clock, which need not go forward.
	Now func() time.Time
	// Reserved is the folder of the warehouse's Iceberg tables, which Hudi's readers would take for partitions of a table there.
	Reserved string

	files     store.Publisher
	warehouse string
	turns     lake.Turns
}

// New returns the lake at a location. It asks no server.
func New(files store.Publisher, warehouse string) *Lake {
	return &Lake{Now: time.Now, files: files, warehouse: strings.TrimSuffix(warehouse, "/")}
}

// Names lists, in order, the tables that tarn has committed to.
func (l *Lake) Names(ctx context.Context) (names []string, _ error) {
	entries, err := l.files.Entries(ctx, l.warehouse)
	if err != nil {
		return nil, store.ReadError(l.warehouse, err)
	}
	for _, entry := range entries {
		name, isFolder := strings.CutSuffix(entry, "/")
		if !isFolder {
			continue
		}
		seen, err := l.folder(name).look(ctx)
		if errors.Is(err, fs.ErrPermission) { // Somebody else's, such as a volume's lost+found.
			continue
		} else if err != nil {
			return nil, err
		}
		if seen.head > 0 && slices.ContainsFunc(seen.timeline, func(file string) bool { return strings.HasSuffix(file, commitSuffix) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Load returns a table as Hudi's readers see it now. It writes nothing.
func (l *Lake) Load(ctx context.Context, name string) (lake.Table, error) {
	return l.blank(name).Reload(ctx)
}

// Drop implements lake.Catalog. The folder is the table, so its files go too, all but its log and outboxes.
// A table that has taken them over has copies.
func (l *Lake) Drop(ctx context.Context, name string) error {
	t, err := l.blank(name).reload(ctx)
	if err == nil && t.pending != nil {
		if err = t.finish(ctx, t.pending); err == nil {
			t, err = t.reload(ctx)
		}
	}
	switch {
	case err != nil || t.last.Number == 0:
		return err
	case t.last.Kind == kindDrop:
		return t.publish(ctx, t.last)
	}
	e := &entry{Number: t.last.Number + 1, ID: uuid.NewString(), Parent: t.last.ID, Kind: kindDrop, Latest: t.last.Latest}
	e.Commit, e.Base = e.ID, e.Number
	return t.append(ctx, e)
}

// WriteAside implements lake.Catalog.
func (l *Lake) WriteAside(ctx context.Context, of lake.Table, schema *arrow.Schema, fill lake.Fill) (string, error) {
	location := of.(*table).at(outboxFolder, uuid.NewString()+".parquet")
	_, err := parquet.WriteFile(ctx, l.files, location, schema, fill)
	return location, err
}

// ReadAside implements lake.Catalog.
func (l *Lake) ReadAside(ctx context.Context, location string, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return parquet.ReadFile(ctx, l.files, location, fields, visit)
}

// RemoveAside implements lake.Catalog.
func (l *Lake) RemoveAside(ctx context.Context, location string) error {
	return remove(ctx, l.files, location)
}

func remove(ctx context.Context, files store.Store, location string) error {
	if err := files.Remove(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return store.WriteError(location, err)
	}
	return nil
}

// folder is where a table lies.
type folder struct {
	files      store.Publisher
	name, home string
}

func (l *Lake) folder(name string) folder { return folder{l.files, name, l.warehouse + "/" + name} }

// at returns the location of a path in the folder.
func (f folder) at(path ...string) string { return f.home + "/" + strings.Join(path, "/") }

// pathOf undoes at.
func (f folder) pathOf(location string) (path string, inside bool) {
	path, inside = strings.CutPrefix(location, f.home+"/")
	return path, inside && fs.ValidPath(path)
}

func (f folder) entries(ctx context.Context, path string) ([]string, error) {
	names, err := f.files.Entries(ctx, f.at(path))
	if err != nil {
		return nil, store.ReadError(f.at(path), err)
	}
	return names, nil
}
