package pace_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/pace"
)

func TestRests(t *testing.T) {
	always, never := func() bool { return true }, func() bool { return false }
	for _, c := range []struct {
		name        string
		ctx         context.Context
		piece, want time.Duration
	}{
		{"unmarked", t.Context(), time.Millisecond, 0},
		{"in a hurry", pace.While(t.Context(), never), time.Millisecond, 0},
		{"as long as it works", pace.While(t.Context(), always), time.Millisecond / 4, 25 * time.Millisecond},
		{"briefly after a long wait", pace.While(t.Context(), always), time.Second, 200 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			pacer, began := pace.Of(c.ctx), time.Now()
			for range 100 {
				time.Sleep(c.piece)
				if pacer.Rest() != (c.want > 0) {
					t.Fatalf("%s: Rest gave the wrong answer", c.name)
				}
			}
			if rested := time.Since(began) - 100*c.piece; rested != c.want {
				t.Errorf("%s: it rested for %v, want %v", c.name, rested, c.want)
			}
		})
	}
}

func TestGoroutinesShareHalfOfACore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, began := pace.While(t.Context(), func() bool { return true }), time.Now()
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() {
				pacer := pace.Of(ctx)
				for range 100 {
					time.Sleep(time.Millisecond)
					pacer.Rest()
				}
			})
		}
		if workers.Wait(); time.Since(began) != 800*time.Millisecond {
			t.Errorf("400 ms of work took %v", time.Since(began))
		}
	})
}
