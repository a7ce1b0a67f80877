package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	clients, scanners = 32, 2
	// Half of all changes and lookups go to the first hotKeys accounts, so that they meet.
	hotKeys = 1000
	// changesPerTick every 10 ms are 10,000 a second.
	changesPerTick = 100
)

func (a *accounts) pick(random *rand.Rand) int {
	if random.IntN(2) == 0 {
		return random.IntN(hotKeys)
	}
	return random.IntN(len(a.versions))
}

// churn changes accounts until ctx ends, and counts that.
func (a *accounts) churn(ctx context.Context) (changes int, _ error) {
	sending := context.WithoutCancel(ctx)
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		for range changesPerTick {
			if n := a.pick(a.random); fleeting(n) && a.versions[n] > 0 {
				a.delete(sending, n)
			} else {
				a.write(sending, n)
			}
		}
		changes += changesPerTick
	}
	return changes, a.sent.Err()
}

// runClients has some clients scan the table, whose amounts must add up, and the others look up
// accounts, each of which must have one whole row that is no older than the last that they saw.
func runClients(ctx context.Context, n *node, a *accounts, duration time.Duration) error {
	running, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	var mu sync.Mutex
	var lookups, scans []time.Duration
	var failed, torn int
	var first error
	var all sync.WaitGroup
	for client := range clients {
		random, seen, times := rand.New(rand.NewPCG(2, uint64(client))), map[int]int{}, &lookups
		ask := func() error {
			number := a.pick(random)
			version, err := n.lookUp(ctx, number)
			if err == nil && version < seen[number] && !fleeting(number) {
				return fmt.Errorf("account %d: %w: version %d after %d", number, errTorn, version, seen[number])
			}
			seen[number] = version
			return err
		}
		if client < scanners {
			times, ask = &scans, func() error {
				return n.expect(ctx, "SELECT count(amount) AS a, sum(amount) AS b FROM accounts", a.lasting, a.total)
			}
		}
		all.Go(func() {
			for running.Err() == nil {
				start := time.Now()
				err := ask()
				took := time.Since(start)
				mu.Lock()
				if *times = append(*times, took); errors.Is(err, errTorn) {
					torn++
				} else if err != nil {
					failed++
				}
				first = cmp.Or(first, err)
				mu.Unlock()
			}
		})
	}
	changes, err := a.churn(running)
	all.Wait()
	ended := time.Now()
	if err == nil {
		err = a.await(ctx, n)
	}
	return errors.Join(first, err, report(map[string]any{
		"clients": clients, "seconds": duration.Seconds(), "changes": changes, "catch_up_ms": time.Since(ended).Milliseconds(),
		"lookups": len(lookups), "lookup_ms": quantileMs(lookups, 0.5), "lookup_p99_ms": quantileMs(lookups, 0.99),
		"scans": len(scans), "scan_ms": quantileMs(scans, 0.5), "errors": failed, "torn_reads": torn,
	}))
}
