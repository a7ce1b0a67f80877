package kafka

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestFeedsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{turns: turns{limitBytes: 100, stuckAfter: time.Second, holders: map[*feed]struct{}{}}}
		a, b, d := &feed{client: c, ready: newSignal()}, &feed{client: c, ready: newSignal()}, &feed{client: c, ready: newSignal()}
		take := func(f *feed, want bool, when string) {
			t.Helper()
			c.mu.Lock()
			defer c.mu.Unlock()
			if got := c.turns.admit(f, time.Now()); got != want {
				t.Fatalf("%s: admitted is %t", when, got)
			} else if got {
				c.turns.add(f, 100)
			}
		}
		take(a, true, "at first")
		take(a, true, "beside its own chunk")
		take(b, false, "without room")
		take(d, false, "without room")
		c.mu.Lock()
		c.turns.add(a, -200)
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
	})
}
