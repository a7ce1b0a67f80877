package ingest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// namesTTL is how long the catalog's list of tables serves, so that a query of a live table need not wait for the catalog.
const namesTTL = time.Second

// storedTables serves the tables that have no writer in this process, as committed.
type storedTables struct {
	lake lake.Catalog

	mu       sync.Mutex
	list     []string
	listedAt time.Time
	views    map[string]storedView
	releases int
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

// release lets go of a table that has a writer now.
func (s *storedTables) release(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.views, name)
	s.releases++
}

func (s *storedTables) load(ctx context.Context, name string) (_ storedView, err error) {
	s.mu.Lock()
	last, releases := s.views[name], s.releases
	s.mu.Unlock()
	var now storedView
	if last.table == nil {
		now.table, err = s.lake.Load(ctx, name)
	} else {
		now.table, err = last.table.Reload(ctx)
	}
	if err != nil || now.table == last.table {
		return last, err
	}
	if now.table.State().Version == "" {
		return now, fmt.Errorf("table %s is no longer in the catalog", name)
	}
	if now.view, err = committedView(ctx, now.table); err != nil {
		return now, err
	}
	if ledger, err := commit.ReadLedger(now.table.State()); err == nil { // The rows can be read without it.
		now.view = now.view.Keyed(ledger.Key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.views == nil {
		s.views = map[string]storedView{}
	}
	if s.releases == releases { // Or it may be this table that was released meanwhile.
		s.views[name] = now
	}
	return now, nil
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
