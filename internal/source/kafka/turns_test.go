package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/source"
)

func TestFeedsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{turns: turns{limitBytes: 100, stuckAfter: time.Second, loans: map[*loan]struct{}{}}}
		a, b, d := &feed{client: c, ready: source.NewSignal()}, &feed{client: c, ready: source.NewSignal()}, &feed{client: c, ready: source.NewSignal()}
		var last []*loan
		take := func(f *feed, want bool, when string) {
			t.Helper()
			c.mu.Lock()
			defer c.mu.Unlock()
			if got := c.turns.admit(f, time.Now()); got != want {
				t.Fatalf("%s: admitted is %t", when, got)
			} else if got {
				last = append(last, &loan{feed: f, since: time.Now()})
				c.turns.resize(last[len(last)-1], 100)
			}
		}
		take(a, true, "at first")
		take(a, true, "beside its own chunk")
		take(b, false, "without room")
		take(d, false, "without room")
		c.mu.Lock()
		c.turns.resize(last[0], 0)
		c.turns.resize(last[1], 0)
		c.mu.Unlock()
		take(a, false, "before those that wait")
		<-b.ready
		take(b, true, "in its turn")

		// b keeps its chunk, and d does not come when it is called.
		began := time.Now()
		<-a.ready
		if take(a, true, "beside a stuck feed"); time.Since(began) < time.Second {
			t.Errorf("a feed counted as stuck after %s", time.Since(began))
		}

		// Another partition of b flows on, which does not make its stuck chunk count again.
		giveBack := func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.turns.resize(last[len(last)-1], 0)
		}
		giveBack()
		take(b, true, "beside its stuck chunk")
		giveBack()
		take(a, true, "beside a feed with a stuck chunk")
	})
}
