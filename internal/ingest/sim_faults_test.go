package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/source"
)

var errKilled = errors.New("the process was killed")

// A tripwire stops a process at one of its steps on the disk or in the catalog.
type tripwire struct {
	mu      sync.Mutex
	left    int           // Steps until it trips, if positive.
	tripped string        // The step at which it did.
	thaw    chan struct{} // With it, the process freezes until it is closed; without, it dies.
}

func (w *tripwire) arm(steps int, thaw chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left, w.thaw = steps, thaw
}

// trip stops the process now if it is still going, and returns where it stopped.
func (w *tripwire) trip() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tripped == "" {
		w.tripped = "idle"
	}
	return w.tripped
}

func (w *tripwire) hook(step, _ string) error {
	w.mu.Lock()
	// A crash before a read is the same as one before the next write.
	if w.left > 0 && w.tripped == "" && !slices.Contains([]string{"open", laketest.StepLoad, laketest.StepList}, step) {
		if w.left--; w.left == 0 {
			w.tripped = step
		}
	}
	tripped, thaw := w.tripped != "", w.thaw
	w.mu.Unlock()
	switch {
	case !tripped:
	case thaw == nil:
		return errKilled
	default:
		<-thaw
	}
	return nil
}

// simOutages are the faults that every process sees.
type simOutages struct {
	catalog, disk, source atomic.Bool
	loseReply             atomic.Bool // Of the next commit.
	failStep              atomic.Int64
	hold                  atomic.Pointer[simHold]
}

// A simHold makes one read of a data file wait.
type simHold struct {
	left    atomic.Int64
	release chan struct{}
}

func (o *simOutages) hook(step, path string) error {
	if held := o.hold.Load(); held != nil && step == "open" && isDataFile(path) && held.left.Add(-1) == 0 {
		<-held.release
	}
	switch {
	case o.failStep.Add(-1) == 0:
		return syscall.EIO
	case step == laketest.StepReply && o.loseReply.Swap(false):
		return syscall.ECONNRESET
	case o.catalog.Load() && slices.Contains([]string{laketest.StepLoad, laketest.StepList, laketest.StepCommit, laketest.StepReply, laketest.StepDrop}, step):
		return syscall.ECONNREFUSED
	case o.disk.Load() && (step == "write" || step == "mkdir"):
		return syscall.ENOSPC
	}
	return nil
}

// simLog is the log, behind a connection that can be down.
type simLog struct {
	*memoryLog
	down *atomic.Bool
}

var errLogDown = failure.Retriablef("the brokers are down")

func (l simLog) Topics(ctx context.Context) ([]source.Topic, error) {
	if l.down.Load() {
		return nil, errLogDown
	}
	return l.memoryLog.Topics(ctx)
}

func (l simLog) Ranges(ctx context.Context, topic string) ([]source.Range, error) {
	if l.down.Load() {
		return nil, errLogDown
	}
	return l.memoryLog.Ranges(ctx, topic)
}

func (l simLog) Ends(ctx context.Context, topics []string) []source.Ends {
	if l.down.Load() {
		return []source.Ends{{Err: errLogDown}}
	}
	return l.memoryLog.Ends(ctx, topics)
}

func (l simLog) Open(topic source.Topic) source.Feed { return simFeed{l.memoryLog.Open(topic), l.down} }

type simFeed struct {
	source.Feed
	down *atomic.Bool
}

func (f simFeed) Take(partition int32) (source.Chunk, bool, error) {
	if f.down.Load() {
		return source.Chunk{}, false, errLogDown
	}
	return f.Feed.Take(partition)
}

// A simNode is one process, and the operator's commands that are under way in it.
type simNode struct {
	*ingest.Ingester
	tripwire
	holds   func(shard int) bool // Nil outside a cluster.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (s *simulation) newIngester(l lake.Catalog, hook laketest.Hook, log ingest.Source, holds func(shard int) bool) *ingest.Ingester {
	deps := ingest.Deps{
		Lake: l, Dial: func() (ingest.Source, error) { return log, nil },
		Registry: s.db.registry, MemoryBytes: 1 << 30, Log: slog.New(slog.NewTextHandler(&s.trace, nil)),
	}
	if holds != nil {
		deps.Hold, deps.Node = holdsForGood(holds), fmt.Sprint("holds-1-", holds(1))
	}
	return ingest.New([]ingest.Settings{s.settings}, s.withHudi(deps, hook))
}

// observer is a process that ingests nothing and meets no fault.
func (s *simulation) observer() *ingest.Ingester {
	return s.newIngester(s.world.Lake(nil), nil, s.memoryLog, nil)
}

// boot starts the successor of the node.
func (s *simulation) boot() { s.node = s.launch(s.node.holds) }

func (s *simulation) launch(holds func(shard int) bool) *simNode {
	n := &simNode{holds: holds}
	hook := func(step, path string) error {
		if err := n.hook(step, path); err != nil {
			return err
		}
		return s.outages.hook(step, path)
	}
	n.Ingester = s.newIngester(s.connect(s.world, hook), hook, simLog{s.memoryLog, &s.outages.source}, holds)
	n.ctx, n.cancel = context.WithCancel(s.ctx)
	n.running.Go(func() { _ = n.Run(n.ctx) }) // A stop inside an outage fails, and rightly.
	synctest.Wait()
	return n
}

func (n *simNode) stop() {
	n.cancel()
	n.running.Wait()
}

// command starts an operator's command, which gives up after a while. Faults may make it fail.
func (s *simulation) command(name string, f func(ctx context.Context, in *ingest.Ingester) error) {
	n := s.node
	n.running.Go(func() {
		ctx, cancel := context.WithTimeout(n.ctx, 15*time.Second)
		defer cancel()
		s.note("%s: %v", name, f(ctx, n.Ingester))
	})
	synctest.Wait()
}

// table returns the table's status. No fault of the simulation is a reason to stop.
func (n *simNode) table() (ingest.TableStatus, error) {
	status, err := n.Status(n.ctx)
	for _, t := range status.Tables {
		if t.Table == topic && t.Pipeline != "" && t.State != ingest.Offline {
			if t.State == ingest.Failed {
				err = fmt.Errorf("the table stopped: %s", t.Error)
			}
			return t, err
		}
	}
	return ingest.TableStatus{}, err
}
