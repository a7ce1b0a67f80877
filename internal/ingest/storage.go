package ingest

import (
	"cmp"
	"context"
	"slices"

	"github.com/tarnstream/tarn/internal/lake"
)

// The most that a Storage lists.
const maxListedFiles, maxListedCommits = 1000, 100

// Storage is what a table's last commit consists of, and the commits that led to it.
type Storage struct {
	Table string `json:"table"`
	// Files are the largest of TotalFiles, data files first.
	Files      []StoredFile `json:"files"`
	TotalFiles int          `json:"total_files"`
	// Commits are the newest, newest first.
	Commits []lake.Snapshot `json:"commits"`
}

// StoredFile is a data file, or a file of deleted positions.
type StoredFile struct {
	Location  string `json:"location"`
	Deletes   bool   `json:"deletes"`
	Rows      int    `json:"rows"`
	SizeBytes int64  `json:"size_bytes"`
}

// UnknownTable is the error for a table that does not exist, or that its caller may not know of.
func UnknownTable(name string) error {
	return requestErrorf(ErrUnknown, "there is no table %.100q; tarn tables lists them", name)
}

// Storage describes a table as the catalog has it. One that has yet to commit is empty.
func (in *Ingester) Storage(ctx context.Context, name string) (Storage, error) {
	storage := Storage{Table: name, Files: []StoredFile{}, Commits: []lake.Snapshot{}}
	stored, err := in.Lake.Names(ctx)
	switch {
	case err != nil:
		return storage, err
	case slices.Contains(stored, name):
	case slices.ContainsFunc(in.fedStatuses(ctx), func(t TableStatus) bool { return t.Table == name }):
		return storage, nil
	default:
		return storage, UnknownTable(name)
	}
	t, err := in.Lake.Load(ctx, name)
	if err != nil {
		return storage, err
	}
	state := t.State()
	storage.Files = slices.Concat(storage.Files, listFiles(state.Data, false), listFiles(state.Deletes, true))
	storage.TotalFiles = len(storage.Files)
	storage.Files = append([]StoredFile{}, storage.Files[:min(storage.TotalFiles, maxListedFiles)]...)
	storage.Commits = append(storage.Commits, t.Snapshots(maxListedCommits)...)
	return storage, nil
}

func listFiles(files []lake.File, deletes bool) []StoredFile {
	listed := make([]StoredFile, len(files))
	for i, f := range files {
		listed[i] = StoredFile{Location: f.Location, Deletes: deletes, Rows: f.Rows, SizeBytes: f.SizeBytes}
	}
	slices.SortFunc(listed, func(a, b StoredFile) int {
		return cmp.Or(cmp.Compare(b.SizeBytes, a.SizeBytes), cmp.Compare(a.Location, b.Location))
	})
	return listed
}
