package query

import (
	"context"
	"fmt"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
)

// lakeAge is how long one version of a table serves to fetch and prune the files of all.
const lakeAge = time.Minute

type keptLake struct {
	lake.Files
	at time.Time
}

// lakeLoad reads a table from the catalog. It belongs to the engine, not to the query that began it:
// a large table takes longer than a query waits, and would otherwise never be loaded.
type lakeLoad struct {
	began time.Time
	done  chan struct{} // Closed once the rest is set.
	files lake.Files
	err   error
}

// lakeOf returns what prunes and fetches the files of another member's shard. An old one serves while a new one is loaded.
// The caller is counted in e.running.
func (e *Engine) lakeOf(ctx context.Context, key shardKey) (lake.Files, error) {
	l := &e.listings
	l.mu.Lock()
	kept, known := l.lakes[key.table]
	load := l.loads[key.table]
	if load == nil && (!known || time.Since(kept.at) > lakeAge) {
		load = &lakeLoad{began: time.Now(), done: make(chan struct{})}
		if l.loads[key.table] = load; known {
			l.lakes[key.table] = keptLake{kept.Files, load.began} // So it lasts while the catalog is down.
		}
		e.running.Go(func() { e.loadLake(key, load) })
	}
	l.mu.Unlock()
	if known {
		return kept.Files, nil
	}
	select {
	case <-load.done:
		return load.files, load.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(time.Until(load.began.Add(e.peers.patience))):
		return nil, fmt.Errorf("node %s is still loading it from the catalog; try again", e.peers.Self())
	}
}

func (e *Engine) loadLake(key shardKey, load *lakeLoad) {
	defer close(load.done)
	ctx, cancel := context.WithTimeout(e.closing, lakeAge)
	defer cancel()
	v, err := e.tables.View(ctx, key.table, max(key.index, 0))
	if err == nil && v.Lake == nil {
		err = fmt.Errorf("node %s knows no commit of it", e.peers.Self())
	}
	l := &e.listings
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.loads, key.table)
	if load.err = err; err != nil {
		return
	}
	load.files = v.Lake
	if t, ok := v.Lake.(interface{ State() *lake.State }); !ok || t.State().Version != "" {
		l.lakes[key.table] = keptLake{v.Lake, time.Now()}
	}
}

// ageLake has a table loaded anew when it is next used. Another may have taken its name, with files that the old one cannot reach.
func (l *listings) ageLake(table string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if kept, known := l.lakes[table]; known {
		l.lakes[table] = keptLake{kept.Files, time.Now().Add(-2 * lakeAge)}
	}
}
