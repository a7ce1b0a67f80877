// Package verify checks a table against its source.
//
// It reads one snapshot's files and the topic up to that snapshot's offsets,
// sorts both by key, and replays each key's changes. Where a row also depends on
// the changes before its own, a pass in between traces those. It shares the decoders with
// ingest, but neither its ordering nor its index, so a fault there cannot hide
// itself here. It reports a difference only where what can still be read proves one.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/store"
)

const defaultMemoryBytes = 64 << 20

// Options tunes a verification.
type Options struct {
	// MaxDifferences is how many are named. All are counted.
	MaxDifferences int
	// MemoryBytes bounds what is sorted in memory, and tracing takes half as much again. The rest goes to temporary files. Zero means 64 MiB.
	MemoryBytes int
	// Progress is called often, by one goroutine at a time. It may be nil.
	Progress func(Progress)
}

// The stages of a verification, in order, except that a history's source is read before its files.
// Comparing starts over once if the changes have to be traced.
const (
	ReadingFiles  = "files"
	ReadingSource = "source"
	Comparing     = "compare"
)

// Progress says how far a stage has come, in rows, offsets or entries.
type Progress struct {
	Table string `json:"table"`
	Stage string `json:"stage"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	// Waiting is the failure that is being retried, if any.
	Waiting string `json:"waiting,omitempty"`
}

// Inspector opens a table at one committed snapshot.
type Inspector interface {
	Inspect(ctx context.Context, table string) (*ingest.Inspection, error)
}

// Table verifies one table. Outages are retried until ctx ends. An error means
// that there is no verdict; differences are in the report.
func Table(ctx context.Context, tables Inspector, name string, o Options) (*Report, error) {
	ctx = store.Direct(ctx) // A cached copy proves nothing about what the store holds.
	v := &verifier{
		meter:   meter{notify: o.Progress, now: Progress{Table: name, Stage: ReadingFiles}},
		entries: &sorter{limitBytes: cmp.Or(o.MemoryBytes, defaultMemoryBytes)},
	}
	defer v.release()
	err := v.retry(ctx, func() (err error) {
		v.Inspection, err = tables.Inspect(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer v.Close()
	v.report = newReport(name, v.Inspection, o.MaxDifferences)
	if err := v.run(ctx); err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	v.report.OK = v.report.Totals.Sum() == 0 && len(v.report.Problems) == 0
	return v.report, nil
}

// verifier is one table's verification.
type verifier struct {
	*ingest.Inspection
	meter
	layout *layout
	rules  rules
	// entries takes the files' rows and the source's changes.
	entries *sorter
	// seen has the offsets that were read again, and lettered those with an open dead letter.
	seen, lettered offsetSet
	partitions     []*partition
	// traced is true once the entries have been traced.
	traced    bool
	handovers handovers
	// stored has the offsets of a history's rows, and gapEnd is the highest position among those from gaps.
	stored offsetSet
	gapEnd position

	mu        sync.Mutex // Guards what follows while partitions are read.
	report    *Report
	truncates []change
}

func (v *verifier) run(ctx context.Context) (err error) {
	if v.Ledger.CommitID == "" {
		if len(v.Table.State().Data) > 0 {
			v.report.problemf("the table has rows, but no ledger: tarn did not write it")
		}
		return nil
	}
	if !v.checkShards() {
		return nil
	}
	v.rules = newRules(v.Settings.Table.Order, v.Ledger.Restarts)
	if v.layout, err = newLayout(v.Table.State().Schema, v.Ledger.Key, v.Ledger.History, v.rules); err != nil {
		v.report.problemf("%v", err)
		return nil
	}
	if err := v.readLetters(ctx); err != nil {
		return err
	}
	if comparable, err := v.readBoth(ctx); err != nil || !comparable {
		return err
	}
	v.checkLedger()
	known := v.gatherEvidence()
	if v.layout.history || slices.ContainsFunc(v.partitions, func(p *partition) bool { return p.unavailable }) {
		if err := v.trace(ctx, known); err != nil {
			return err
		}
	}
	return v.compare(ctx, known)
}

// readBoth reads the files first, before their snapshot can expire, unless it takes the gaps to make sense of them.
func (v *verifier) readBoth(ctx context.Context) (comparable bool, err error) {
	if v.layout.history {
		if err := v.readSource(ctx); err != nil {
			return false, err
		}
		return v.readFiles(ctx)
	}
	if comparable, err = v.readFiles(ctx); err != nil || !comparable {
		return false, err
	}
	return true, v.readSource(ctx)
}

func (v *verifier) release() {
	v.entries.close()
	v.seen.close()
	v.lettered.close()
	v.stored.close()
	v.handovers.close()
}

// meter reports progress, and owns the waiting.
type meter struct {
	mu     sync.Mutex
	notify func(Progress)
	now    Progress
}

func (m *meter) update(change func(*Progress)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change(&m.now); m.notify != nil {
		m.notify(m.now)
	}
}

func (m *meter) begin(stage string, total int64) {
	m.update(func(p *Progress) { *p = Progress{Table: p.Table, Stage: stage, Total: total} })
}

func (m *meter) advance(n int64) {
	m.update(func(p *Progress) { p.Done, p.Waiting = p.Done+n, "" })
}

func (m *meter) waitFor(err error) { m.update(func(p *Progress) { p.Waiting = err.Error() }) }

// retry calls try until it succeeds, fails for good, or ctx ends.
func (m *meter) retry(ctx context.Context, try func() error) error {
	var streak failure.Streak
	for {
		err := try()
		switch {
		case err != nil && ctx.Err() != nil:
			return interrupted(ctx, streak.Err)
		case err == nil || failure.ClassOf(err) != failure.Retriable:
			return err
		}
		m.waitFor(err)
		streak.Fail(err, time.Now(), failure.DefaultMaxBackoff)
		select {
		case <-time.After(time.Until(streak.RetryAt)):
		case <-ctx.Done():
			return interrupted(ctx, err)
		}
	}
}

// interrupted names what was being waited for, if anything, when ctx ended.
func interrupted(ctx context.Context, waiting error) error {
	if waiting == nil {
		return context.Cause(ctx)
	}
	return failure.Fatalf("%w while waiting: %w", context.Cause(ctx), waiting)
}
