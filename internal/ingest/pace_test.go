package ingest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pace"
	"github.com/tarnstream/tarn/internal/unit"
)

// pacedLake tells whether a table's first data file is written without hurry.
type pacedLake struct {
	lake.Catalog
	unhurried chan bool
}

type pacedTable struct {
	lake.Table
	unhurried chan bool
}

func (l pacedLake) Load(ctx context.Context, name string) (lake.Table, error) {
	t, err := l.Catalog.Load(ctx, name)
	return pacedTable{t, l.unhurried}, err
}

func (t pacedTable) With(layout lake.Layout) lake.Table {
	return pacedTable{t.Table.With(layout), t.unhurried}
}

func (t pacedTable) WriteData(ctx context.Context, schema *arrow.Schema, partition lake.Partition, fill lake.Fill) (lake.File, error) {
	time.Sleep(time.Millisecond) // For the loop to finish its step.
	pacer := pace.Of(ctx)
	t.unhurried <- pacer.Rest()
	return t.Table.WriteData(ctx, schema, partition, fill)
}

func TestACommitMakesRoomForQueriesUnlessItIsAwaited(t *testing.T) {
	for _, c := range []struct {
		name          string
		queried, want bool
		cause         func(s *site, p *process)
	}{
		{"queries are coming", true, true, func(*site, *process) { pass(time.Second) }},
		{"none are", false, false, func(*site, *process) { pass(time.Second) }},
		{"it was asked for", true, false, func(s *site, p *process) { _, err := p.Commit(s.t.Context(), nil); s.must(err) }},
		{"the process stops", true, false, func(s *site, p *process) { s.must(p.stop()) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.settings.Table.Commit.Interval = unit.Duration(time.Second)
				s.postKeys(1, 1, 0)
				s.must(s.once())
				paced := pacedLake{s.world.Lake(nil), make(chan bool, 1)}
				p := s.startWithin(paced, 1<<30, nil)
				s.postKeys(1, 1, 0)
				if pass(time.Second / 2); c.queried {
					s.expectValues(p.Ingester, map[string]int{"0": 2})
				}
				c.cause(s, p)
				synctest.Wait()
				if len(paced.unhurried) == 0 || <-paced.unhurried != c.want {
					s.t.Errorf("no file was written, or not with unhurried %v", c.want)
				}
			})
		})
	}
}
