package plan

import (
	"context"
	"runtime"
	"slices"
	"sync"
)

// Pool bounds how many queries are planned at once, so that planning leaves cores to ingest and to scans.
// Work runs on its caller's goroutine: the pool has none, and needs no closing.
type Pool struct {
	mu               sync.Mutex
	threads, running int
	// queue holds those who wait, oldest first. Closing a channel hands its waiter a thread.
	queue []chan struct{}
}

// PoolLoad is a pool at one instant.
type PoolLoad struct{ Threads, Running, Queued int }

// Threads returns the size that a setting stands for: zero or less means half the cores.
func Threads(setting int) int {
	if setting > 0 {
		return setting
	}
	return max(1, runtime.GOMAXPROCS(0)/2)
}

// NewPool returns a pool of Threads(setting).
func NewPool(setting int) *Pool { return &Pool{threads: Threads(setting)} }

// Resize makes the size Threads(setting). Work that runs is not disturbed.
func (p *Pool) Resize(setting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.threads = Threads(setting)
	p.admit()
}

// Do runs work when a thread is free, first come first served, unless ctx ends before.
// Work must not call Do, and should not wait for the network.
func (p *Pool) Do(ctx context.Context, work func() error) error {
	turn := make(chan struct{})
	p.mu.Lock()
	p.queue = append(p.queue, turn)
	p.admit()
	p.mu.Unlock()
	defer p.leave(turn)
	select {
	case <-turn:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return work()
}

func (p *Pool) leave(turn chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-turn:
		p.running--
		p.admit()
	default:
		p.queue = slices.DeleteFunc(p.queue, func(other chan struct{}) bool { return other == turn })
	}
}

func (p *Pool) admit() {
	for ; len(p.queue) > 0 && p.running < p.threads; p.running++ {
		close(p.queue[0])
		p.queue = p.queue[1:]
	}
}

// Load returns the pool's size and use.
func (p *Pool) Load() PoolLoad {
	p.mu.Lock()
	defer p.mu.Unlock()
	return PoolLoad{p.threads, p.running, len(p.queue)}
}
