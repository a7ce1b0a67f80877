package plan

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// crowd runs work that lasts until it is told to end. It needs a synctest bubble.
type crowd struct {
	*Pool
	t   *testing.T
	end chan struct{}

	mu    sync.Mutex
	began []int
}

func newCrowd(t *testing.T, threads int) *crowd {
	c := &crowd{Pool: NewPool(threads), t: t, end: make(chan struct{})}
	t.Cleanup(func() { close(c.end) })
	return c
}

func (c *crowd) join(ctx context.Context, id int) <-chan error {
	done := make(chan error, 1)
	go func() {
		done <- c.Do(ctx, func() error {
			c.mu.Lock()
			c.began = append(c.began, id)
			c.mu.Unlock()
			<-c.end
			return nil
		})
	}()
	synctest.Wait()
	return done
}

func (c *crowd) endOne() { c.end <- struct{}{} }

func (c *crowd) want(load PoolLoad, began ...int) {
	c.t.Helper()
	synctest.Wait()
	if got := c.Load(); got != load || !slices.Equal(c.began, began) {
		c.t.Fatalf("got %+v after %v began, want %+v after %v", got, c.began, load, began)
	}
}

func TestPoolServesInOrderAndResizes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, 1)
		for id := range 5 {
			c.join(t.Context(), id)
		}
		c.want(PoolLoad{1, 1, 4}, 0)
		c.endOne()
		c.want(PoolLoad{1, 1, 3}, 0, 1)
		c.Resize(2)
		c.want(PoolLoad{2, 2, 2}, 0, 1, 2)
		c.Resize(1)
		c.want(PoolLoad{1, 2, 2}, 0, 1, 2)
		c.endOne()
		c.want(PoolLoad{1, 1, 2}, 0, 1, 2)
		c.endOne()
		c.want(PoolLoad{1, 1, 1}, 0, 1, 2, 3)
	})
}

func TestCanceledWorkLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		c.join(t.Context(), 0)
		waiting := c.join(ctx, 1)
		c.join(t.Context(), 2)
		cancel()
		if err := <-waiting; !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		c.want(PoolLoad{1, 1, 1}, 0)
		c.endOne()
		c.endOne()
		if err := <-c.join(ctx, 3); !errors.Is(err, context.Canceled) {
			t.Fatalf("with a free thread, got %v", err)
		}
		c.want(PoolLoad{1, 0, 0}, 0, 2)
	})
}

func TestPoolLosesNoThread(t *testing.T) {
	p, failed := NewPool(2), errors.New("failed")
	if err := p.Do(t.Context(), func() error { return failed }); !errors.Is(err, failed) {
		t.Errorf("got %v", err)
	}
	func() {
		defer func() { _ = recover() }()
		_ = p.Do(t.Context(), func() error { panic("in work") })
	}()
	var running atomic.Int32
	var all sync.WaitGroup
	for i := range 500 {
		ctx, cancel := context.WithCancel(t.Context())
		all.Go(func() {
			defer cancel()
			_ = p.Do(ctx, func() error {
				if n := running.Add(1); n > 2 {
					t.Errorf("%d run at once", n)
				}
				runtime.Gosched()
				running.Add(-1)
				return nil
			})
		})
		if i%2 == 0 {
			all.Go(cancel)
		}
	}
	all.Wait()
	if got := p.Load(); got != (PoolLoad{Threads: 2}) {
		t.Errorf("at rest, the load is %+v", got)
	}
}

func TestZeroOrLessIsHalfTheCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range []struct{ cores, setting, want int }{{8, 0, 4}, {8, -1, 4}, {8, 3, 3}, {3, 0, 1}, {1, 0, 1}, {1, 9, 9}} {
		runtime.GOMAXPROCS(c.cores)
		if got := NewPool(c.setting).Load().Threads; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
