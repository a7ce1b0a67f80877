package laketest

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// The steps of a catalog that a Hook sees. A commit has landed by the time of StepReply.
const (
	StepLoad   = "load"
	StepList   = "list"
	StepCommit = "commit"
	StepReply  = "reply"
	StepDrop   = "drop"
)

// World is a disk and a catalog that outlive the processes which use them. Like
// the SQL catalog, it swaps a durable pointer to a metadata file on the disk.
type World struct {
	Disk *Disk

	mu       sync.Mutex
	pointers map[string]string
	versions map[string][]icetable.Metadata
	parsed   map[string]icetable.Metadata // By their text, because parsing is slow.
}

// NewWorld returns a world without tables.
func NewWorld() *World {
	return &World{Disk: NewDisk(), pointers: map[string]string{}, versions: map[string][]icetable.Metadata{}, parsed: map[string]icetable.Metadata{}}
}

// Versions returns what each commit to a table has made of it, oldest first.
func (w *World) Versions(name string) []icetable.Metadata {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.versions[name])
}

// Lake returns the lake as one process sees it. hook may be nil.
func (w *World) Lake(hook Hook) *iceberg.Lake { return w.Catalog(hook).Lake() }

// Catalog is one process's connection to a World. It implements iceberg.Catalog.
type Catalog struct {
	Files store.Local
	// Unfenced makes a commit check nothing: it builds on the version that this connection saw last, and replaces any other.
	Unfenced bool

	world *World
	hook  Hook
	seen  map[string]string // The metadata file of each table, under world.mu.
}

// Lake returns the lake behind this connection.
func (c *Catalog) Lake() *iceberg.Lake { return iceberg.New(c, c.Files, "/warehouse") }

// Catalog connects to the world's catalog. hook may be nil.
func (w *World) Catalog(hook Hook) *Catalog {
	if hook == nil {
		hook = func(string, string) error { return nil }
	}
	return &Catalog{Files: store.Local{Disk: w.Disk.Mount(hook)}, world: w, hook: hook, seen: map[string]string{}}
}

// ListTables implements iceberg.Catalog.
func (c *Catalog) ListTables(_ context.Context, namespace icetable.Identifier) iter.Seq2[icetable.Identifier, error] {
	return func(yield func(icetable.Identifier, error) bool) {
		if err := c.hook(StepList, ""); err != nil {
			yield(nil, err)
			return
		}
		c.world.mu.Lock()
		names := slices.Sorted(maps.Keys(c.world.pointers))
		c.world.mu.Unlock()
		for _, name := range names {
			if !yield(append(slices.Clone(namespace), name), nil) {
				return
			}
		}
	}
}

// DropTable implements iceberg.Catalog.
func (c *Catalog) DropTable(_ context.Context, id icetable.Identifier) error {
	name := catalog.TableNameFromIdent(id)
	if err := c.hook(StepDrop, name); err != nil {
		return err
	}
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	delete(c.world.pointers, name)
	delete(c.world.versions, name)
	return nil
}

// LoadTable implements iceberg.Catalog.
func (c *Catalog) LoadTable(ctx context.Context, id icetable.Identifier) (*icetable.Table, error) {
	name := catalog.TableNameFromIdent(id)
	if err := c.hook(StepLoad, name); err != nil {
		return nil, err
	}
	metadata, location, err := c.read(ctx, name, true)
	if err != nil {
		return nil, err
	}
	if metadata == nil {
		return nil, catalog.ErrNoSuchTable
	}
	return icetable.New(id, metadata, location, func(ctx context.Context) (iceio.IO, error) { return store.IO(ctx, c.Files), nil }, c), nil
}

func (c *Catalog) read(ctx context.Context, name string, latest bool) (icetable.Metadata, string, error) {
	c.world.mu.Lock()
	if latest {
		c.seen[name] = c.world.pointers[name]
	}
	location := c.seen[name]
	c.world.mu.Unlock()
	if location == "" {
		return nil, "", nil
	}
	text, err := store.ReadFile(ctx, c.Files, location)
	if err != nil {
		return nil, "", err
	}
	metadata, err := c.world.parse(text)
	return metadata, location, err
}

func (w *World) parse(text []byte) (_ icetable.Metadata, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	metadata := w.parsed[string(text)]
	if metadata == nil {
		if metadata, err = icetable.ParseMetadataBytes(text); err == nil {
			w.parsed[string(text)] = metadata
		}
	}
	return metadata, err
}

// CommitTable implements iceberg.Catalog.
func (c *Catalog) CommitTable(ctx context.Context, id icetable.Identifier, requirements []icetable.Requirement, updates []icetable.Update) (icetable.Metadata, string, error) {
	name := catalog.TableNameFromIdent(id)
	metadata, from, err := c.read(ctx, name, !c.Unfenced)
	for _, r := range requirements {
		if err == nil && !c.Unfenced {
			err = r.Validate(metadata)
		}
	}
	if err == nil && metadata == nil {
		metadata, err = icetable.NewMetadata(ice.NewSchema(0), nil, icetable.UnsortedSortOrder, "", nil)
	}
	if err == nil {
		metadata, err = icetable.UpdateTableMetadata(metadata, updates, from)
	}
	if err != nil {
		return nil, "", err
	}
	text, err := json.Marshal(metadata)
	if err != nil {
		return nil, "", err
	}
	to := fmt.Sprintf("%s/metadata/00000-%s.metadata.json", metadata.Location(), uuid.New())
	if err := store.WriteFile(ctx, c.Files, to, text); err != nil {
		return nil, "", err
	}
	if err := c.hook(StepCommit, name); err != nil {
		return nil, "", err
	}
	if !c.swap(name, from, to, metadata) {
		return nil, "", icetable.ErrCommitFailed
	}
	return metadata, to, c.hook(StepReply, name)
}

func (c *Catalog) swap(name, from, to string, metadata icetable.Metadata) bool {
	w := c.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pointers[name] != from && !c.Unfenced {
		return false
	}
	w.pointers[name], c.seen[name], w.versions[name] = to, to, append(w.versions[name], metadata)
	return true
}
