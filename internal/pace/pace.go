// Package pace lets work that nobody waits for make room for ingest and queries.
//
// Go has no priorities: while every core is taken, a goroutine that is ready waits up to 10 ms for each one ahead of it, and the
// network is polled no more often. Threads of low priority are no cure, since the garbage collector waits for them too.
package pace

import (
	"context"
	"sync"
	"time"
)

const (
	// stint is how long work goes on between rests.
	stint = time.Millisecond
	// maxStint keeps a wait for a store from counting as work.
	maxStint = 2 * time.Millisecond
)

type key struct{}

// allowance is the half of a core that some work shares.
type allowance struct {
	unhurried func() bool

	mu      sync.Mutex
	spentTo time.Time
}

// While holds the work under a context to about half of a core in all, whenever unhurried says so. Any goroutine may call that.
func While(ctx context.Context, unhurried func() bool) context.Context {
	return context.WithValue(ctx, key{}, &allowance{unhurried: unhurried})
}

// Pacer is for one goroutine. The zero value never rests.
type Pacer struct {
	shared *allowance
	since  time.Time
}

// Of returns a pacer for work that begins now.
func Of(ctx context.Context) Pacer {
	shared, _ := ctx.Value(key{}).(*allowance)
	return Pacer{shared, time.Now()}
}

// Rest comes between small pieces of work. It reports whether they are unhurried, and so should use no other goroutine.
func (p *Pacer) Rest() bool {
	if p.shared == nil || !p.shared.unhurried() {
		return false
	}
	if worked := time.Since(p.since); worked >= stint {
		time.Sleep(p.shared.spend(min(worked, maxStint)))
		p.since = time.Now()
	}
	return true
}

// spend returns how long to rest after some work that has just ended.
func (a *allowance) spend(worked time.Duration) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if began := time.Now().Add(-worked); a.spentTo.Before(began) {
		a.spentTo = began
	}
	a.spentTo = a.spentTo.Add(2 * worked)
	return time.Until(a.spentTo)
}
