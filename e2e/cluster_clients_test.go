//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

// Each of these gives rows that history.locate takes: by stages, by plain rows, and from two scans, which must see the same rows.
var digestQueries = []string{
	"SELECT _source_partition, count(*), sum(id + stamp) FROM $ GROUP BY 1",
	"SELECT _source_partition, 1, id + stamp FROM $",
	"SELECT a._source_partition, count(*), sum(a.id + b.stamp) FROM $ a JOIN $ b ON a.stamp = b.stamp GROUP BY 1",
}

// queryPause leaves the cores to the nodes.
const queryPause = 250 * time.Millisecond

// Clients query every member all the time, and judge each answer.
type clients struct {
	t    *testing.T
	stop func()

	mu sync.Mutex
	// No answer may show less than floor, which rises with every answer until there are crashes.
	floor   map[*history]prefix
	crashes bool
	away    *member // Its failures do not count.
	tally   tally
}

// A tally is what the clients saw in one part of the test.
type tally struct {
	since         time.Time
	answers       map[string]int // By member.
	committedOnly int
	failures      []string
	slowest       time.Duration
}

func startClients(t *testing.T, members []*member, histories []*history) *clients {
	c := &clients{t: t, floor: map[*history]prefix{}, tally: tally{answers: map[string]int{}}}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c.stop = func() { cancel(); running.Wait() }
	t.Cleanup(c.stop)
	for _, m := range members {
		running.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				began := time.Now()
				a, _, err := c.ask(ctx, m, histories[n%len(histories)], digestQueries[n%len(digestQueries)])
				if ctx.Err() == nil {
					c.count(m, a, err, began)
				}
				time.Sleep(queryPause)
			}
		})
	}
	return c
}

// ask fails the test if the answer is wrong. The error says why there is none.
func (c *clients) ask(ctx context.Context, m *member, h *history, sql string) (answer, prefix, error) {
	c.mu.Lock()
	floor := c.floor[h]
	c.mu.Unlock()
	a, err := m.query(ctx, strings.ReplaceAll(sql, "$", h.table))
	if err != nil {
		return a, prefix{}, err
	}
	shown, wrong := h.locate(a.ResultTable.Rows)
	switch claimed := h.heldAt(time.UnixMilli(a.FreshAsOfMs)); {
	case wrong != nil:
	case !shown.covers(floor):
		wrong = fmt.Errorf("it shows the changes %v of %s, after an answer with %v", shown, h.table, floor)
	case !shown.covers(claimed):
		wrong = fmt.Errorf("it shows the changes %v of %s, and claims a time when there were %v", shown, h.table, claimed)
	}
	if wrong != nil {
		c.t.Errorf("%s: node %s gave a wrong answer to %s, with %v committed only: %v", clock(), m.name, sql, a.ShardsCommittedOnly, wrong)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.crashes {
		c.floor[h] = c.floor[h].max(shown)
	}
	return a, shown, nil
}

// clock is for finding a moment in the nodes' logs.
func clock() string { return time.Now().Format("15:04:05.000") }

func (c *clients) count(m *member, a answer, err error, began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case m == c.away || began.Before(c.tally.since): // The part before may have allowed more.
		return
	case err != nil:
		c.tally.failures = append(c.tally.failures, fmt.Sprintf("%s: node %s: %v", clock(), m.name, err))
	default:
		c.tally.answers[m.name]++
		c.tally.committedOnly += min(1, len(a.ShardsCommittedOnly))
	}
	c.tally.slowest = max(c.tally.slowest, time.Since(began))
}

// excuse stops counting a member's queries, and counts those of the last one again. Its answers must still be right.
func (c *clients) excuse(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.away = m
}

// expectCrashes lets answers go back as far as what they show now. The caller must then have that committed.
func (c *clients) expectCrashes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.crashes = true
}

func (c *clients) answersFrom(m *member) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally.answers[m.name]
}

// settle ends a part of the test, in which so many queries may have failed.
func (c *clients) settle(part string, most int) tally {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	got := c.tally
	c.tally = tally{since: time.Now(), answers: map[string]int{}}
	c.t.Logf("%s: %s: answers %v, %d with a shard as committed; the slowest took %v; %d failed %q",
		clock(), part, got.answers, got.committedOnly, got.slowest.Round(time.Millisecond), len(got.failures), got.failures)
	if len(got.failures) > most {
		c.t.Errorf("%s: %d queries failed, and at most %d may", part, len(got.failures), most)
	}
	return got
}
