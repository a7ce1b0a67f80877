package ingest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// The views of old snapshots that are kept for the next query.
const (
	maxPastViews = 8
	maxPastBytes = 32 << 20
	// pastFileBytes is about what describes one file, with its statistics.
	pastFileBytes = 2 << 10
)

// ViewAt returns a table, with all its shards, as the snapshot that was current at a time. The error for a time without one is a lake.TooEarly.
func (in *Ingester) ViewAt(ctx context.Context, name string, at time.Time) (*table.View, error) {
	// In this order, an expiry either sees the note or has landed before the catalog is asked.
	in.crew.LookBack()
	now, err := in.reload(ctx, name)
	if err != nil {
		return nil, err
	}
	snapshot, err := now.SnapshotAt(at)
	if err != nil {
		return nil, err
	}
	if view := in.past.get(name, snapshot); view != nil {
		return view, nil
	}
	then, err := now.Past(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	view, err := committedView(ctx, then)
	if err != nil {
		return nil, err
	}
	sizeBytes := int64(len(then.State().Data)+len(then.State().Deletes)) * pastFileBytes
	for _, f := range view.Files {
		if f.Deleted.Len() > 0 {
			sizeBytes += int64(f.Rows / 8)
		}
	}
	in.past.put(pastView{name, snapshot, view, sizeBytes})
	return view, nil
}

// reload returns a table as the catalog has it now.
func (in *Ingester) reload(ctx context.Context, name string) (lake.Table, error) {
	for _, t := range in.runs() {
		if w := t.writer.Load(); w != nil && t.name == name {
			w.mu.Lock()
			last := w.table
			w.mu.Unlock()
			return commit.Whole(last).Reload(ctx)
		}
	}
	stored, err := in.stored.load(ctx, name)
	return stored.table, err
}

// pastViews keeps the views that were used last.
type pastViews struct {
	mu    sync.Mutex
	views []pastView // The last used is last.
}

type pastView struct {
	table, snapshot string
	view            *table.View
	sizeBytes       int64
}

func (p *pastViews) get(table, snapshot string) *table.View {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, v := range p.views {
		if v.table == table && v.snapshot == snapshot {
			p.views = append(slices.Delete(p.views, i, i+1), v)
			return v.view
		}
	}
	return nil
}

func (p *pastViews) put(v pastView) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.views = slices.DeleteFunc(p.views, func(other pastView) bool { return other.table == v.table && other.snapshot == v.snapshot })
	p.views = append(p.views, v)
	var sizeBytes int64
	for i, v := range slices.Backward(p.views) {
		if sizeBytes += v.sizeBytes; sizeBytes > maxPastBytes || len(p.views)-i > maxPastViews {
			p.views = slices.Delete(p.views, 0, i+1)
			return
		}
	}
}
