package ingest_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/table"
)

// A dealer gives units to nodes as a test tells it to, and otherwise as a cluster does: only after their release.
type dealer struct {
	mu      sync.Mutex
	owners  map[string]string
	holds   map[string]*holding
	changed chan struct{}
}

type holding struct {
	node string
	end  context.CancelCauseFunc
}

func newDealer() *dealer {
	return &dealer{owners: map[string]string{}, holds: map[string]*holding{}, changed: make(chan struct{})}
}

func (d *dealer) change(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *dealer) holdFor(node string) func(context.Context, string, string) (context.Context, func(), error) {
	return func(ctx context.Context, unit, onlyNode string) (context.Context, func(), error) {
		for {
			d.mu.Lock()
			if d.owners[unit] == node && d.holds[unit] == nil && (onlyNode == "" || onlyNode == node) {
				held, end := context.WithCancelCause(ctx)
				h := &holding{node, end}
				d.holds[unit] = h
				d.mu.Unlock()
				return held, func() { d.release(unit, h) }, nil
			}
			changed := d.changed
			d.mu.Unlock()
			select {
			case <-changed:
			case <-ctx.Done():
				return nil, nil, ctx.Err()
			}
		}
	}
}

func (d *dealer) release(unit string, h *holding) {
	d.change(func() {
		if h.end(nil); d.holds[unit] == h {
			delete(d.holds, unit)
		}
	})
}

func (d *dealer) give(unit, node string) {
	d.change(func() {
		if d.owners[unit] = node; d.holds[unit] != nil && d.holds[unit].node != node {
			d.holds[unit].end(cluster.ErrMoved)
		}
	})
}

// steal gives a unit to node b behind its holder's back, who finds out when tell is called.
func (d *dealer) steal(unit string) (tell func()) {
	d.change(func() {
		end := d.holds[unit].end
		tell, d.owners[unit] = func() { end(cluster.ErrLost) }, "b"
		delete(d.holds, unit)
	})
	return tell
}

func (d *dealer) holder(unit string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if h := d.holds[unit]; h != nil {
		return h.node
	}
	return ""
}

// deal gives the table's shards to these nodes in turn, and returns once they have nothing more to do for now.
func (d *dealer) deal(nodes ...string) {
	for shard, node := range nodes {
		d.give(table.Unit(topic, shard), node)
	}
	synctest.Wait()
}

// join starts a node of a cluster.
func (s *site) join(d *dealer, node string, hook laketest.Hook) *process {
	p := s.launch(ingest.New([]ingest.Settings{s.settings}, s.memberDeps(d, node, hook)))
	synctest.Wait()
	return p
}

func (s *site) memberDeps(d *dealer, node string, hook laketest.Hook) ingest.Deps {
	return ingest.Deps{
		Lake: s.world.Lake(hook), Dial: func() (ingest.Source, error) { return s.memoryLog, nil }, Transforms: s.transforms,
		MemoryBytes: 1 << 30, Log: slog.New(slog.DiscardHandler), Hold: d.holdFor(node), Node: node,
	}
}

// allRows is rows of every shard, as one node sees them.
func (s *site) allRows(in *ingest.Ingester, columns ...string) []string {
	s.t.Helper()
	shards, err := in.Shards(s.t.Context(), topic)
	s.must(err)
	rows := []string{}
	for shard := range shards {
		rows = append(rows, s.rowsOf(s.shardView(in, shard), columns...)...)
	}
	slices.Sort(rows)
	return rows
}

func (s *site) shardView(in *ingest.Ingester, shard int) *table.View {
	s.t.Helper()
	view, err := in.View(s.t.Context(), topic, shard)
	s.must(err)
	return view
}

func (s *site) expectAll(in *ingest.Ingester, columns []string, want ...string) {
	s.t.Helper()
	if got := s.allRows(in, columns...); !slices.Equal(got, want) {
		s.t.Fatalf("%s:\n got %q\nwant %q", columns, got, want)
	}
}

// merged is the table's status as a cluster of these nodes gives it.
func (s *site) merged(nodes ...*process) ingest.TableStatus {
	s.t.Helper()
	var all []ingest.Status
	for _, p := range nodes {
		status, err := p.Status(s.t.Context())
		s.must(err)
		all = append(all, status)
	}
	tables := slices.DeleteFunc(ingest.MergeStatus(all, time.Time{}).Tables, func(t ingest.TableStatus) bool { return t.Table != topic })
	if len(tables) != 1 {
		s.t.Fatalf("the merged status has the table %d times", len(tables))
	}
	return tables[0]
}
