package query

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// putOnFirst makes table t of one shard, which node a owns. It has the rows from 0 to 19, each in a committed file.
func (c *cluster) putOnFirst() {
	v := &table.View{Schema: numbers, Committed: true}
	for i := range 20 {
		v.Files = append(v.Files, c.seal(fmt.Sprint(i), numbered(numbers, i, i+1)))
	}
	c.put("t", v)
}

func (n *node) sums(restarted bool) {
	n.c.Helper()
	if got := n.answer("SELECT sum(id) FROM t"); fmt.Sprint(got.Rows) != "[[190]]" || got.Restarted != restarted {
		n.c.Errorf("got %v, %+v", got.Rows, got.Stats)
	}
}

func TestAWorkerLoadsATableThatTakesLongerThanAQueryWaits(t *testing.T) {
	c := newCluster(t, 2, Options{})
	c.putOnFirst()
	a, b := c.nodes[0], c.nodes[1]
	b.engine.peers.patience = 30 * time.Millisecond
	var loads atomic.Int64
	loaded := make(chan struct{})
	c.locked(func() {
		b.stored = func(ctx context.Context, _ *table.View) error {
			loads.Add(1)
			select {
			case <-loaded:
			case <-ctx.Done():
			}
			return ctx.Err()
		}
	})
	_, err := b.engine.lakeOf(c.Context(), shardKey{"t", 0})
	if err == nil {
		t.Fatal("the table was loaded")
	}
	a.sums(true)
	close(loaded)
	c.until("the worker has the table", func() bool {
		_, err := b.engine.lakeOf(c.Context(), shardKey{"t", 0})
		return err == nil
	})
	if loads.Load() != 1 {
		t.Errorf("it began to load the table %d times", loads.Load())
	}
}

type unreachableFiles struct{ plainFiles }

func (unreachableFiles) Fetch(context.Context, []lake.File) ([]string, func(), error) {
	return nil, nil, errors.New("access denied")
}

func TestAnOwnerReadsTheFilesThatAWorkerCannot(t *testing.T) {
	c := newCluster(t, 2, Options{})
	c.putOnFirst()
	a, b := c.nodes[0], c.nodes[1]
	c.locked(func() {
		b.stored = func(_ context.Context, v *table.View) error { v.Lake = unreachableFiles{}; return nil }
	})
	a.sums(true)
	b.sums(true)
	c.locked(func() { b.stored = nil })
	c.until("the worker has loaded the table anew", func() bool { return !a.answer("SELECT sum(id) FROM t").Restarted })
	a.sums(false)
	c.settles()
}

func TestWaitForLatestDoesWithoutANodeThatLacksThePipeline(t *testing.T) {
	c := newCluster(t, 2, Options{})
	c.put("t", &table.View{Schema: numbers})
	c.locked(func() {
		c.nodes[0].catchUp = func(context.Context) error {
			c.put("t", &table.View{Schema: numbers, FreshAsOf: time.Now(), Hot: hot(rowSet(), numbered(numbers, 7, 8))})
			return nil
		}
		c.nodes[1].catchUp = func(context.Context) error { return errors.New("no topic of this node's pipelines feeds it") }
	})
	for _, n := range c.nodes {
		if got := n.answer("SET waitForLatest = true; SELECT id FROM t"); fmt.Sprint(got.Rows) != "[[7]]" {
			t.Errorf("node %s: got %v", n.name, got.Rows)
		}
	}
}

func TestWaitForLatestOfDeadLettersWaitsOnEveryNode(t *testing.T) {
	c := newCluster(t, 2, Options{Reserved: sameName("letters")})
	c.unowned = map[string]bool{"letters": true}
	c.put("letters", &table.View{Schema: numbers})
	c.locked(func() {
		c.nodes[0].catchUp = func(context.Context) error { return nil }
		c.nodes[1].catchUp = func(context.Context) error {
			c.put("letters", &table.View{Schema: numbers, Hot: hot(rowSet(), numbered(numbers, 7, 8))})
			return nil
		}
	})
	const sql = "SET waitForLatest = true; SELECT id FROM letters"
	if got := c.nodes[0].answer("SET timeoutMs = 20000; " + sql); fmt.Sprint(got.Rows) != "[[7]]" {
		t.Errorf("got %v", got.Rows)
	}
	c.nodes[1].stop()
	c.nodes[0].refuse("SET timeoutMs = 300; "+sql, Timeout, "")
}
