package lake

import (
	"context"
	"time"
)

// History is the part of a Table that looks back, and that lets go of what its present version does not need.
type History interface {
	// SnapshotAt names the snapshot that was current at a time. If the table has none, the error is a TooEarly.
	SnapshotAt(at time.Time) (string, error)
	// Snapshots describes up to limit of the snapshots that SnapshotAt can name, newest first.
	Snapshots(limit int) []Snapshot
	// Past returns the table at a snapshot, under that snapshot's schema, for reading only.
	Past(ctx context.Context, snapshot string) (Table, error)

	// Expire takes snapshots out of the table as it is now, and makes none. It spares the current one, the newest
	// with a ledger, and what tags and branches hold. If none is due it asks nobody, and find is nil.
	// Otherwise find works out, from any goroutine, which files only they needed. It waits until about
	// a tenth more than keep asks for has gathered, and fails if the table is no longer at this version.
	Expire(ctx context.Context, keep Keep) (_ Table, find func(context.Context) (Garbage, error), _ error)
	// Orphans lists the files in the table's location that were written before a
	// time, and that neither it nor any of the others, as they are now, names.
	Orphans(ctx context.Context, before time.Time, others ...string) (Garbage, error)
	// Discard deletes files that no version of the table names. One that is gone
	// already is no error, and one outside the table's location stays.
	Discard(ctx context.Context, locations []string) error
}

// Snapshot is one commit.
type Snapshot struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Operation and Summary are Iceberg's. Summary holds its counts, such as added-records. Hudi has neither.
	Operation string           `json:"operation,omitempty"`
	Summary   map[string]int64 `json:"summary,omitempty"`
	// Foreign is true if another engine made it.
	Foreign bool `json:"foreign,omitempty"`
}

// TooEarly is the error for a time before a table's oldest snapshot.
type TooEarly struct {
	// Earliest is when that became current, and zero if there is none.
	Earliest time.Time
	// Expired is true if the table once had older ones.
	Expired bool
}

func (e TooEarly) Error() string {
	earliest := e.Earliest.UTC().Format("2006-01-02T15:04:05.000Z")
	switch {
	case e.Earliest.IsZero():
		return "it has no commit yet"
	case e.Expired:
		return "its older snapshots have expired (table.retain); the earliest time possible is " + earliest
	}
	return "that is before its first commit; the earliest time possible is " + earliest
}

// Keep says which snapshots stay: those among the newest Snapshots that were still current after Since.
// A field that is zero sets no limit.
type Keep struct {
	Since     time.Time
	Snapshots int
}

// Garbage is files that a table no longer names.
type Garbage struct {
	Locations []string
	// Since is a time after which no version that named one was current. A reader that began before may still need them.
	Since time.Time
}
