// Package compact looks after a table from inside its writer: it merges
// files, ends the retention of rows, expires snapshots and deletes files.
//
// The slow work runs beside ingest, and its commits take their turn among the
// writer's own, so neither can starve or undo the other. A file is deleted only
// once no version has named it for a grace period. Nothing here need survive a
// crash: what a round had written or meant to delete becomes an orphan.
package compact

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// Owner is the writer of a table.
type Owner interface {
	// Do calls f while nothing else touches the shard.
	Do(ctx context.Context, f func(Held)) error
	// Lapse deletes rows, which the next commit makes final.
	Lapse(ctx context.Context, rows *table.Lapse) error
	// Commit returns once all that the shard holds is committed.
	Commit(ctx context.Context) error
	// Swap commits and installs a written compaction, and returns the new files' ids. After an error it may have landed.
	Swap(ctx context.Context, c *table.Compaction) ([]uint32, error)
	// Repack has a copy-on-write table merge its small files in a commit, and returns the files that it replaced and wrote.
	Repack(ctx context.Context) (from, to []lake.File, _ error)
	// Expire is lake.History's. Any commit that was under way at the call has landed when it returns nil.
	Expire(ctx context.Context, keep lake.Keep) (Expired, error)
}

// Expired is some snapshots that have left a table.
type Expired struct {
	Snapshots int
	// Find is lake.History's, and nil if there were none.
	Find func(context.Context) (lake.Garbage, error)
}

// Held is what an Owner holds.
type Held struct {
	Shard *table.Shard
	Table lake.Table
	// CommittedBy returns offsets that had been committed by a time, as many as it knows of.
	CommittedBy func(time.Time) table.Horizon
}

// Crew is what the keepers of a process share.
type Crew struct {
	places    chan struct{}
	queryTime time.Duration
	// lookedBack is when a query last began to read an old snapshot.
	lookedBack *atomic.Pointer[time.Time]
	// Clustered is true if other nodes query the tables, and so may be reading any snapshot up to its expiry.
	Clustered bool
}

// NewCrew returns a crew that spares the files of any query that takes up to queryTime.
func NewCrew(queryTime time.Duration) *Crew {
	return &Crew{places: make(chan struct{}, 1+runtime.GOMAXPROCS(0)/8), queryTime: queryTime, lookedBack: new(atomic.Pointer[time.Time])}
}

// Apart returns a crew whose compactions do not wait for this one's.
func (c *Crew) Apart() *Crew {
	apart := NewCrew(c.queryTime)
	apart.lookedBack, apart.Clustered = c.lookedBack, c.Clustered
	return apart
}

// LookBack spares, for as long as a query takes, the files of every snapshot that has yet to expire.
func (c *Crew) LookBack() { c.lookedBack.Store(new(time.Now())) }

// Work counts what upkeep has done.
type Work struct {
	Compactions int64 `json:"compactions"`
	// Compactions have replaced FilesMerged files by FilesWritten, of BytesWritten in all.
	FilesMerged  int64 `json:"files_merged"`
	FilesWritten int64 `json:"files_written"`
	BytesWritten int64 `json:"bytes_written"`
	// RowsLapsed outlived the table's retention.
	RowsLapsed       int64 `json:"rows_lapsed"`
	SnapshotsExpired int64 `json:"snapshots_expired"`
	FilesDeleted     int64 `json:"files_deleted"`
}

// Add adds other to w.
func (w *Work) Add(other Work) {
	w.Compactions += other.Compactions
	w.FilesMerged += other.FilesMerged
	w.FilesWritten += other.FilesWritten
	w.BytesWritten += other.BytesWritten
	w.RowsLapsed += other.RowsLapsed
	w.SnapshotsExpired += other.SnapshotsExpired
	w.FilesDeleted += other.FilesDeleted
}

// Status is what a keeper has done since the process began.
type Status struct {
	Work
	// Error says why the last round failed. Ingest goes on regardless.
	Error string `json:"error,omitempty"`
}

// Keeper looks after one table. It is safe for concurrent use.
type Keeper struct {
	settings Settings
	crew     *Crew
	sharing  []string // Tables that may have files in this one's location.
	log      *slog.Logger

	turn     chan struct{} // Held for a round, and guards what follows.
	streak   failure.Streak
	garbage  []lake.Garbage
	sweepAt  time.Time
	lapsedAt time.Time

	mu      sync.Mutex
	status  Status
	readers int
}

// NewKeeper returns a keeper that spares the files of the tables named in sharing.
func NewKeeper(s Settings, crew *Crew, log *slog.Logger, sharing ...string) *Keeper {
	return &Keeper{settings: s, crew: crew, sharing: sharing, log: log, turn: make(chan struct{}, 1), sweepAt: time.Now().Add(firstSweep)}
}

// Status returns what has been done so far.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

// Spare keeps every file from being deleted until release is called, for a reader that may outlast the grace period.
func (k *Keeper) Spare() (release func()) {
	k.addReaders(1)
	return sync.OnceFunc(func() { k.addReaders(-1) })
}

func (k *Keeper) addReaders(n int) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.readers += n
	return k.readers
}

// maxBackoff is the longest pause after a round that failed.
const maxBackoff = 5 * time.Minute

// Round does what is due. Unless it is forced, it does nothing for a while after a failure.
func (k *Keeper) Round(ctx context.Context, owner Owner, effort Effort) (Work, error) {
	return k.run(ctx, &round{Keeper: k, owner: owner, effort: effort, thorough: effort == Forced})
}

// LastRound is for a process that is about to end, and so cannot leave anything for later.
func (k *Keeper) LastRound(ctx context.Context, owner Owner) (Work, error) {
	return k.run(ctx, &round{Keeper: k, owner: owner, effort: Light, thorough: true})
}

func (k *Keeper) run(ctx context.Context, r *round) (Work, error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return Work{}, context.Cause(ctx)
	}
	if !r.thorough && !k.streak.Due(time.Now()) {
		return Work{}, nil
	}
	err := r.run(ctx)

	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case err == nil:
		k.streak, k.status.Error = failure.Streak{}, ""
	case ctx.Err() == nil && !errors.Is(err, ErrInterrupted):
		if k.streak.Fail(err, time.Now(), maxBackoff); k.status.Error == "" {
			k.log.Warn("upkeep failed, and will be tried again; ingest goes on", "error", err)
		}
		k.status.Error = err.Error()
	}
	return r.work, err
}

// ErrInterrupted is an Owner's error for a round that cannot go on, through no fault.
var ErrInterrupted = errors.New("the table was paused, stopped or changed meanwhile")

// round is one call of a Keeper.
type round struct {
	*Keeper
	owner    Owner
	effort   Effort
	thorough bool // What is otherwise done now and then is done now.
	work     Work
}

func (r *round) run(ctx context.Context) error {
	var exists bool
	if err := r.owner.Do(ctx, func(h Held) { exists = h.Table.State().Version != "" }); err != nil || !exists {
		return err
	}
	// A file that cannot be merged must not stop snapshots from expiring, and so on.
	var failed error
	for _, step := range []func(context.Context) error{r.lapse, r.compact, r.expire, r.discard} {
		err := step(ctx)
		if errors.Is(err, ErrInterrupted) || err != nil && ctx.Err() != nil {
			return err
		}
		failed = errors.Join(failed, err)
	}
	return failed
}

func (r *round) did(work Work) {
	r.work.Add(work)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Add(work)
}

// table returns the table as the owner last saw it.
func (r *round) table(ctx context.Context) (t lake.Table, _ error) {
	err := r.owner.Do(ctx, func(h Held) { t = h.Table })
	return t, err
}
