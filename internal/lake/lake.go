// Package lake is the contract between tarn and a table format.
//
// A table changes only by Commit, which is atomic and conditional. Files are
// durable before the commit that names them; one that no commit names is
// invisible, so a crash at any point leaves the table as it was or as it should be.
package lake

import (
	"context"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// Catalog finds tables by name. Its errors, and those of its tables, are classified.
type Catalog interface {
	Names(ctx context.Context) ([]string, error)
	// Load returns a table as it is now. One that does not exist loads with
	// an empty State, and its first commit creates it.
	Load(ctx context.Context, name string) (Table, error)
	// Drop takes a table out of the catalog, if it is there, and leaves the files that another has taken over.
	Drop(ctx context.Context, name string) error

	// WriteAside writes a file that a table's ledger will name, where other engines do not look for orphans.
	WriteAside(ctx context.Context, of Table, schema *arrow.Schema, fill Fill) (location string, _ error)
	// ReadAside is like Table.Read. The error for a missing file wraps fs.ErrNotExist.
	ReadAside(ctx context.Context, location string, fields []arrow.Field, visit func([]arrow.Array) error) error
	RemoveAside(ctx context.Context, location string) error
}

// Fill hands a file's batches to add, which keeps no array.
type Fill = func(add func([]arrow.Array) error) error

// Table is a table at one version. It is safe for concurrent use.
type Table interface {
	Files
	History

	State() *State
	// With returns this version with a layout, which its next commit puts into effect. Later versions keep it.
	With(layout Layout) Table
	// Of returns this version with only one shard's files, or with all. Its commits partition the table by ShardColumn,
	// if it has several shards. Later versions keep that.
	Of(shard Shard) Table
	// Turn waits until nobody else in this process has the table's turn. Commit does not need it; it spares writers their races.
	Turn(ctx context.Context) (done func(), _ error)
	// Reload returns the table as it is now, reading only what changed.
	Reload(ctx context.Context) (Table, error)
	// Beside loads another table, whose files this one can take over, as they are
	// or by copying them. If it is new, its field ids are its own.
	Beside(ctx context.Context, name string) (Table, error)

	// Read calls visit with a file's rows in order, deleted ones too, as the
	// given fields. The arrays are valid during the call only.
	Read(ctx context.Context, file File, fields []arrow.Field, visit func([]arrow.Array) error) error
	// Lookup returns some rows of a file, which ascend, as one field.
	Lookup(ctx context.Context, file File, field arrow.Field, rows []int) (arrow.Array, error)
	// ReadDeletes returns the deleted positions of each data file, by location.
	ReadDeletes(ctx context.Context) (map[string]record.RowSet, error)

	// Arrange resolves the layout for new rows of a schema.
	Arrange(schema *arrow.Schema) (Arrangement, error)
	// WriteData writes one data file. Its partition is from a Partitioner, or another file's.
	WriteData(ctx context.Context, schema *arrow.Schema, partition Partition, fill Fill) (File, error)
	// WriteDeletes writes all the deleted positions of a data file.
	WriteDeletes(ctx context.Context, of File, rows record.RowSet) (File, error)
	// Copier is nil unless the table is copy-on-write.
	Copier() Copier
	// Commit applies a change if the table's rows and schema are still those
	// of this version. After an error the change may or may not have landed.
	Commit(ctx context.Context, change Change) (Table, error)
}

// State is what a version of a table holds.
type State struct {
	// Version differs between any two states of a table. It is empty if the table does not exist.
	Version string
	// Schema gives each field an id. LastFieldID is the highest that was ever used.
	Schema      *arrow.Schema
	LastFieldID int
	// Ledger is the newest one in this version's ancestry. LedgerCopy is the
	// last that was ever committed, which outlives the expiry of history.
	Ledger, LedgerCopy string
	// Foreign is true if another engine has committed since Ledger, and Rewritten if that may have removed data files.
	Foreign, Rewritten bool
	Data, Deletes      []File
	CommittedAt        time.Time
	// Stray, in the state of one shard, names a data file that belongs to none, if there is any.
	Stray string
	// Snapshots and Manifests count the table's metadata.
	Snapshots, Manifests int
}

// File is a data file or a file of deleted positions.
type File struct {
	Location  string
	Partition Partition
	Rows      int
	SizeBytes int64
	// Hidden is true of a data file that a Copier keeps from other engines. ReadDeletes returns all its rows.
	Hidden bool
	// Entry is the format's own description, which Commit needs back.
	Entry any
}

// Name returns the file's location as a person would look for it.
func (f File) Name() string { return strings.TrimPrefix(f.Location, "file://") }

// Change is one commit.
type Change struct {
	Schema *arrow.Schema
	// Key names the columns that identify a row, if any do.
	Key []string
	Add []File
	// Deletes replace whatever deleted rows of their data files before.
	Deletes []File
	// Remove lists data files, which leave with their deletes.
	Remove []File
	// Rearranges is true if readers see the same rows after it as before.
	Rearranges bool
	Ledger     string
	// Checkpoint is the source's position as Hudi Streamer writes it, such as topic,0:120,1:98.
	// If it is empty, the last one stays. A format that has no place for it leaves it out.
	Checkpoint string
}
