package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// namesTTL is how long the catalog's list of tables serves, so that a query of a live table need not wait for the catalog.
const namesTTL = time.Second

var errNotStored = errors.New("no longer in the catalog")

// storedTables serves the tables that have no writer in this process, as committed.
type storedTables struct {
	lake lake.Catalog

	mu       sync.Mutex
	list     []string
	listedAt time.Time
	views    map[storedKey]storedView
	releases int
	versions map[string]lake.Table // The last answers of latest.
}

// storedKey has a zero shard for a whole table.
type storedKey struct {
	name  string
	shard lake.Shard
}

type storedView struct {
	table lake.Table
	view  *table.View
}

// names lists the catalog's tables. With an error it returns the last list.
func (s *storedTables) names(ctx context.Context, mayBeOld bool) ([]string, error) {
	s.mu.Lock()
	list, fresh := s.list, mayBeOld && time.Since(s.listedAt) < namesTTL
	if !fresh {
		s.listedAt = time.Now() // Others use the old list meanwhile.
	}
	s.mu.Unlock()
	if fresh {
		return list, nil
	}
	names, err := s.lake.Names(ctx)
	if err != nil {
		return list, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = names
	return names, nil
}

// forget makes the next call of names ask the catalog.
func (s *storedTables) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listedAt = time.Time{}
}

// release lets go of a table, one of whose shards has a writer now.
func (s *storedTables) release(name string, shard lake.Shard) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.views, storedKey{name: name})
	delete(s.views, storedKey{name, shard})
	delete(s.versions, name)
	s.releases++
}

// latest returns a whole table as the catalog has it now, without the cost of a view.
func (s *storedTables) latest(ctx context.Context, name string) (now lake.Table, err error) {
	s.mu.Lock()
	last := s.versions[name]
	s.mu.Unlock()
	if last == nil || last.State().Version == "" { // It may be created in either format.
		now, err = s.lake.Load(ctx, name)
	} else {
		now, err = last.Reload(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.versions == nil {
		s.versions = map[string]lake.Table{}
	}
	s.versions[name] = now
	return now, nil
}

// load returns a whole table.
func (s *storedTables) load(ctx context.Context, name string) (storedView, error) {
	return s.loadShard(ctx, name, lake.Shard{})
}

// loadShard returns a whole table with the view of one shard. That is built again only when the shard has changed, and has no key index.
// A shard of a table that is not in the catalog is empty, since another may have hot rows.
func (s *storedTables) loadShard(ctx context.Context, name string, shard lake.Shard) (_ storedView, err error) {
	key := storedKey{name, shard}
	s.mu.Lock()
	last, releases := s.views[key], s.releases
	s.mu.Unlock()
	var now storedView
	if last.table == nil || last.table.State().Version == "" && !shard.Several() {
		now.table, err = s.lake.Load(ctx, name)
	} else {
		now.table, err = last.table.Reload(ctx)
	}
	if err != nil || now.table == last.table {
		return last, err
	}
	switch {
	case shard.Several():
		now.view, err = shardView(ctx, now.table, shard, last)
	case now.table.State().Version == "":
		return now, fmt.Errorf("table %s is %w", name, errNotStored)
	default:
		now.view, err = committedView(ctx, now.table)
	}
	if err != nil {
		return now, err
	}
	if ledger, err := commit.ReadLedger(now.table.State()); err == nil { // The rows can be read without it.
		now.view = now.view.Keyed(ledger.Key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.views == nil {
		s.views = map[storedKey]storedView{}
	}
	if s.releases == releases { // Or it may be this table that was released meanwhile.
		s.views[key] = now
	}
	return now, nil
}

// shardView returns one shard of a table, which is that of last if only other shards have committed since.
func shardView(ctx context.Context, whole lake.Table, shard lake.Shard, last storedView) (*table.View, error) {
	now, err := commit.Shard(whole, shard.Index, shard.Count)
	if err != nil { // No writer can feed it, but its rows can be read.
		view, err := table.CommittedAs(ctx, whole, shard)
		if err == nil {
			view.Committed = true
		}
		return view, err
	}
	if last.table != nil {
		if before, err := commit.Shard(last.table, shard.Index, shard.Count); err == nil && commit.SameRows(before.State(), now.State()) {
			return last.view, nil
		}
	}
	return committedView(ctx, now)
}

func (s *storedTables) status(ctx context.Context, name string) TableStatus {
	stored, err := s.load(ctx, name)
	var ledger commit.Ledger
	if err == nil {
		ledger, err = commit.ReadLedger(stored.table.State())
	}
	if err != nil {
		status := emptyStatus(name, Failed)
		status.Error = err.Error()
		return status
	}
	status := describe(name, Offline, stored.table.State(), &ledger)
	status.Rows = stored.view.Rows()
	return status
}
