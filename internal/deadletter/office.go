package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// Office delivers outboxes to one table of dead letters. It is safe for concurrent use.
type Office struct {
	catalog lake.Catalog
	indexes *table.IndexPool
	name    string
	keeper  *compact.Keeper
	log     *slog.Logger

	turn chan struct{} // Held for one delivery. Unlike a mutex, it can be waited for with a context.
	// shard is of the table at version. It is nil until it is needed, and after a failure.
	shard   *table.Shard
	version string
	// released is true once nobody will free another shard.
	released bool
}

// NewOffice returns the office of the named table, which its first letter creates.
func NewOffice(c lake.Catalog, indexes *table.IndexPool, name string, keeper *compact.Keeper, log *slog.Logger) *Office {
	return &Office{catalog: c, indexes: indexes, name: name, keeper: keeper, log: log, turn: make(chan struct{}, 1)}
}

// Release frees the table's key index once no delivery is under way. A later one builds its own, and does not keep it.
func (o *Office) Release(ctx context.Context) {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return
	}
	o.released = true
	if o.shard != nil {
		o.shard.Close()
		o.shard = nil
	}
}

// Deliver brings the letters of a table, or of one of its shards, in line with its ledger: it adds the
// outbox, and takes back what a rollback has undone. It may be repeated.
// from is the table at that ledger, and the error is commit.ErrChanged if it has moved on.
func (o *Office) Deliver(ctx context.Context, name string, from lake.Table, box commit.Letters) error {
	var fenced error
	err := o.withTable(ctx, func(stored lake.Table, ledger *commit.Ledger) error {
		// A shard's partitions may have letters from when the table had another number of shards.
		mark, known := ledger.Delivered[markKey(name, box.Shard)], false
		for key := range ledger.Delivered {
			of, _ := parseMarkKey(key)
			known = known || of == name
		}
		if mark == box.Mark || !known && len(box.Outbox) == 0 {
			return nil
		}
		// Having read the mark first, a zombie learns here that it is one, and undoes nothing of its successor's.
		if _, err := commit.Refresh(ctx, from); errors.Is(err, commit.ErrChanged) {
			fenced = err
			return nil
		} else if err != nil {
			return err
		}
		return o.update(ctx, stored, name, box, func(put func([]Letter) error) error { return o.catchUp(ctx, stored, name, mark, box, put) })
	})
	err = cmp.Or(err, fenced)
	if err != nil {
		return err
	}
	for _, location := range box.Outbox {
		if err := o.catalog.RemoveAside(ctx, location); err != nil {
			return err
		}
	}
	return nil
}

// markKey is where commit.Ledger.Delivered has the mark of one shard of a table.
func markKey(name string, shard lake.Shard) string {
	if !shard.Several() {
		return name
	}
	return fmt.Sprintf("%s/%d", table.Unit(name, shard.Index), shard.Count)
}

func parseMarkKey(key string) (name string, shards int) {
	if parts := strings.Split(key, "/"); len(parts) == 3 {
		shards, _ = strconv.Atoi(parts[2])
		return parts[0], shards
	}
	return key, 0
}

// Put commits the letters of a group that forwards. Each replaces any earlier one with its id, so it may be repeated.
func (o *Office) Put(ctx context.Context, name string, letters []Letter) error {
	return o.withTable(ctx, func(stored lake.Table, _ *commit.Ledger) error {
		return o.update(ctx, stored, name, commit.Letters{}, func(put func([]Letter) error) error { return put(letters) })
	})
}

// withTable does work in its turn, on the table as it is then, and again if another node's office commits first.
func (o *Office) withTable(ctx context.Context, work func(lake.Table, *commit.Ledger) error) error {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return failure.Retriablef("wait for table %s: %w", o.name, ctx.Err())
	}
	stored, err := o.catalog.Load(ctx, o.name)
	if err != nil {
		return err
	}
	tried := false
	err = commit.Contend(ctx, stored, func() error {
		if tried {
			now, err := stored.Reload(ctx)
			if err != nil {
				return err
			}
			stored = now
		}
		tried = true
		ledger, err := commit.ReadLedger(stored.State())
		if err != nil {
			return err
		}
		if ledger.Topic != "" {
			return failure.Fatalf("it is fed by topic %s; give the pipeline another name", ledger.Topic)
		}
		return work(stored, &ledger)
	})
	if err != nil {
		return fmt.Errorf("dead letters in table %s: %w", o.name, err)
	}
	return nil
}

// catchUp puts what takes a table's letters from mark to box.
func (o *Office) catchUp(ctx context.Context, stored lake.Table, name string, mark commit.Mark, box commit.Letters, put func([]Letter) error) error {
	if mark.Generation != box.Generation || mark.Sequence > box.Sequence {
		if err := undo(ctx, stored, name, box, put); err != nil {
			return err
		}
	}
	for i, location := range box.Outbox {
		if mark.Generation == box.Generation && box.Sequence-int64(len(box.Outbox)-1-i) <= mark.Sequence {
			continue
		}
		letters, err := readOutbox(ctx, o.catalog, location)
		if errors.Is(err, fs.ErrNotExist) {
			o.log.Warn("dead letters are missing, as they are after their table is dropped or rolled back", "table", name, "errors_table", o.name, "outbox", location)
			continue
		}
		if err == nil {
			err = put(letters)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// update commits what change puts, and notes that the letters of name are delivered up to a mark.
func (o *Office) update(ctx context.Context, stored lake.Table, name string, to commit.Letters, change func(put func([]Letter) error) error) (err error) {
	shard := o.shard
	o.shard = nil
	defer func() {
		if shard != nil && o.shard == nil {
			shard.Close()
		}
	}()
	if shard == nil || o.version != stored.State().Version {
		if shard != nil {
			shard.Close()
		}
		if shard, _, err = commit.Recover(ctx, stored, table.Settings{Order: revisionColumn, Indexes: o.indexes}); err != nil {
			return err
		}
	}
	ledger, err := commit.ReadLedger(stored.State())
	if err != nil {
		return err
	}
	put := func(letters []Letter) error {
		// This table has no letters of its own, so its sequence counts revisions.
		ledger.Letters.Sequence++
		return encode(letters, plainFields(), func(arrays []arrow.Array) error {
			prepared, err := shard.Prepare(ctx, asBatch(arrays, ledger.Letters.Sequence), nil)
			if err == nil {
				shard.Apply(prepared)
			}
			return err
		})
	}
	if err := change(put); err != nil {
		return err
	}
	if shard.Memo().LiveRows == 0 {
		return nil
	}

	seal, delivered := shard.Freeze(), map[string]commit.Mark{}
	maps.Copy(delivered, ledger.Delivered)
	// If a rollback brings those shards back, their marks must not say that nothing has happened since.
	maps.DeleteFunc(delivered, func(key string, _ commit.Mark) bool {
		of, shards := parseMarkKey(key)
		return of == name && shards != to.Shard.Count
	})
	delivered[markKey(name, to.Shard)] = to.Mark
	ledger.Memo, ledger.Delivered = seal.Memo, delivered
	c := commit.New(stored, ledger, func(ctx context.Context, base lake.Table, _ *commit.Ledger) (lake.Change, error) {
		return seal.Write(ctx, base)
	})
	if stored, err = c.Attempt(ctx); err != nil {
		return err
	}
	shard.Install(seal, stored.State())
	held := &owner{shard: shard, table: stored, ledger: c.Ledger()}
	_, _ = o.keeper.Round(ctx, held, compact.Usual) // It logs its error, and the letters are delivered.
	if !o.released {
		o.shard, o.version = shard, held.table.State().Version
	}
	return nil
}

// undo rewrites the letters whose status is another at box.
func undo(ctx context.Context, stored lake.Table, name string, box commit.Letters, put func([]Letter) error) error {
	var changed []Letter
	err := scan(ctx, stored, name, func(l *Letter) error {
		if box.Shard.Owns(int(l.Partition)) && l.asOf(box.Mark) {
			changed = append(changed, *l)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return put(changed)
}
