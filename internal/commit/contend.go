package commit

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// errLost is the error of a try that failed while someone else changed the table. Another may follow at once.
var errLost = errors.New("another writer committed first")

const (
	// maxLosses is how many races one attempt loses before it says so, and leaves the waiting to its caller.
	maxLosses = 20
	// maxPause bounds a loser's wait for other writers, and a winner's unless tries are slow.
	maxPause = time.Second
	// maxRest bounds a winner's wait, since one try may have been slow by chance.
	maxRest = 6 * time.Second
)

// contend calls try, in its turn among this process's writers of a table, until it does not lose a race with another's.
//
// The usual back-off would have whoever has lost most wait longest. Here the pause, which is measured in tries
// so that it suits any catalog, shrinks with each loss. It returns how long the last try took.
func contend(ctx context.Context, t lake.Table, writers int, try func() error) (took time.Duration, _ error) {
	for losses := 1; ; losses++ {
		done, err := t.Turn(ctx)
		if err != nil {
			return 0, err
		}
		began := time.Now()
		err = try()
		took = time.Since(began)
		done()
		if !errors.Is(err, errLost) || losses == maxLosses {
			return took, err
		}
		if err := pause(ctx, rand.N(1+min(took*time.Duration(2*writers)/time.Duration(losses), maxPause))); err != nil {
			return took, err
		}
	}
}

// Contend calls try again, a bounded number of times, while it fails with ErrChanged.
// It is for a table that any writer may commit to once it has loaded it again.
func Contend(ctx context.Context, t lake.Table, try func() error) error {
	const writers = 4 // A guess.
	_, err := contend(ctx, t, writers, func() error {
		err := try()
		if errors.Is(err, ErrChanged) {
			return failure.Retriablef("%w", errLost)
		}
		return err
	})
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return failure.Retriablef("wait for other writers' commits: %w", ctx.Err())
	}
}

// contend also has a shard rest after it has won, for about as long as the others need to commit once each.
// It cannot see that a slower one keeps losing, and that one needs a gap. However slow tries are, the gap must outlast
// the one that a loser has under way, or the winner would always be the first to begin the next.
func (s *shardTable) contend(ctx context.Context, try func() error) error {
	if until := s.restUntil.Load(); until != nil {
		if err := pause(ctx, time.Until(*until)); err != nil {
			return err
		}
	}
	took, err := contend(ctx, s, s.of.Count, try)
	if rest := min(took*time.Duration(s.of.Count), max(maxPause/2, 3*took/2), maxRest/2); err == nil {
		s.restUntil.Store(new(time.Now().Add(rest + rand.N(1+rest))))
	}
	return err
}
