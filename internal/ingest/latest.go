package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
)

// maxAskBackoff is the longest that a waiter goes without asking a source that is down.
const maxAskBackoff = time.Second

const globMarks = `*?[\`

// bell wakes whoever waits for its next ring, and costs next to nothing while nobody does.
type bell struct{ rung atomic.Pointer[chan struct{}] }

func (b *bell) next() <-chan struct{} {
	for {
		if c := b.rung.Load(); c != nil {
			return *c
		}
		b.rung.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

// take returns a function that wakes those who wait now, and none who come later.
func (b *bell) take() (ring func()) {
	if c := b.rung.Swap(nil); c != nil {
		return func() { close(*c) }
	}
	return func() {}
}

func (b *bell) ring() { b.take()() }

// CatchUp returns once the named tables hold all that their sources did at the call, in the shards that are held here. Its error says
// what is in the way, and comes at once if waiting cannot help. Names ignore case, and one that is no table is left to the caller.
func (in *Ingester) CatchUp(ctx context.Context, names []string) error {
	for {
		before := in.lineup.Load()
		err := in.catchUpAll(ctx, names)
		if err == nil || !before.leaving.Load() {
			return err
		}
		select { // A table that has stopped may be about to start again.
		case <-before.left:
		case <-ctx.Done():
		}
		if ctx.Err() != nil || in.lineup.Load() == before {
			return err
		}
	}
}

func (in *Ingester) catchUpAll(ctx context.Context, names []string) error {
	all, ctx := errgroup.WithContext(ctx)
	relist := sync.OnceValue(func() error { return in.relist(ctx) })
	for _, name := range names {
		all.Go(func() error { return in.catchUp(ctx, name, relist) })
	}
	return all.Wait()
}

func (in *Ingester) catchUp(ctx context.Context, name string, relist func() error) error {
	shards := in.feeders(name)
	if len(shards) == 0 && in.feeds() {
		// Its topic may be new.
		if err := relist(); err != nil {
			return lagError{"table " + name + " may have records that are not known here: its source has not listed its topics", err.Error()}
		}
		shards = in.feeders(name)
	}
	switch {
	case strings.ContainsAny(name, globMarks):
		return in.catchUpMatches(ctx, name)
	case len(shards) > 0:
		all, ctx := errgroup.WithContext(ctx)
		for _, t := range shards {
			all.Go(func() error { return t.catchUp(ctx) })
		}
		return all.Wait()
	case in.keepsLetters(name):
		return in.catchUpLetters(ctx, name)
	}
	stored, err := in.stored.names(ctx, false)
	if at := slices.IndexFunc(stored, func(other string) bool { return strings.EqualFold(other, name) }); err == nil && at >= 0 {
		why := "no topic of this node's pipelines feeds it"
		if !in.feeds() {
			why = "no node is running"
		}
		if view, err := in.storedView(ctx, stored[at], lake.Shard{}); err == nil {
			why += heldAll(view.FreshAsOf)
		}
		return lagError{what: "table " + stored[at] + " cannot catch up: " + why}
	}
	return err
}

// catchUpMatches waits for the tables that a glob matches, but for tarn's own.
func (in *Ingester) catchUpMatches(ctx context.Context, glob string) error {
	names, err := in.stored.names(ctx, true)
	if err != nil {
		return err
	}
	names = slices.Clone(names)
	for _, t := range in.runs() {
		names = append(names, t.name)
	}
	slices.Sort(names)
	all, ctx := errgroup.WithContext(ctx)
	for _, name := range slices.Compact(names) {
		matched, _ := path.Match(strings.ToLower(glob), strings.ToLower(name))
		if matched && !in.Reserved(name) && !strings.ContainsAny(name, globMarks) {
			all.Go(func() error { return in.catchUp(ctx, name, func() error { return nil }) })
		}
	}
	return all.Wait()
}

// feeders returns the shards that feed a table, here or elsewhere.
func (in *Ingester) feeders(name string) (shards []*tableRun) {
	for _, t := range in.runs() {
		if strings.EqualFold(t.name, name) && in.feeds() && t.state() != Ignored && !in.keepsLetters(name) && (shards == nil || t.sameTable(shards[0])) {
			shards = append(shards, t)
		}
	}
	return shards
}

// relist returns once every pipeline has looked for new topics, by a question put after the call.
func (in *Ingester) relist(ctx context.Context) error {
	pipelines := in.pipelines()
	listed := make([]<-chan struct{}, len(pipelines))
	for i, p := range pipelines {
		listed[i] = p.listed.next()
		select {
		case p.hurry <- struct{}{}:
		default:
		}
	}
	for i, p := range pipelines {
		select {
		case <-listed[i]:
		case <-p.blind:
			if why := p.status().Error; why != "" && len(pipelines) == 1 {
				return errors.New(why)
			}
		case <-ctx.Done():
			return fmt.Errorf("pipeline %s: %s", p.Name, cmp.Or(firstWait(p.waits), "no answer yet"))
		}
	}
	return nil
}

// catchUpLetters commits those tables of a pipeline that have dead letters, since only a commit delivers them.
func (in *Ingester) catchUpLetters(ctx context.Context, name string) error {
	all, each := errgroup.WithContext(ctx)
	for _, t := range in.lettered(name) {
		all.Go(func() error {
			if err := t.catchUp(each); err != nil || !t.owesLetters() {
				return err
			}
			if err := t.commit(each); err != nil {
				return lagError{"table " + t.name + " has not committed its dead letters", cmp.Or(firstWait(t.waits), err.Error())}
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		return lagError{"table " + name + " lacks the dead letters of a table that is behind", err.Error()}
	}
	_, err := in.stored.names(ctx, false) // The first letter creates the table.
	return err
}

func (t *tableRun) owesLetters() bool {
	w := t.writer.Load()
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.owesLetters()
}

// asker lets waiters share questions to the source.
type asker struct {
	begun atomic.Int64
	turn  chan struct{} // Held for one question, and guards what follows.
	last  mark
	nth   int64 // Of last.
}

// ask returns the answer to a question that is put after the call, by this caller or another.
func (t *tableRun) ask(ctx context.Context) mark {
	a := &t.asker
	before := a.begun.Load()
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return mark{Ends: source.Ends{Err: ctx.Err()}}
	}
	if a.nth > before {
		return a.last
	}
	nth, at := a.begun.Add(1), time.Now()
	m := mark{at, t.pipeline.source.Ends(ctx, []string{t.topic})[0]}
	if ctx.Err() == nil { // Or the failure is this caller's alone.
		a.last, a.nth = m, nth
	}
	if m.Err == nil {
		t.notice(m.Topic)
		t.mu.Lock()
		defer t.mu.Unlock()
		for i, end := range m.Stable {
			t.progressOf(i).end = end
		}
	}
	return m
}

func (t *tableRun) catchUp(ctx context.Context) error {
	if !t.held() {
		return nil
	}
	ctx, leave, err := t.pipeline.visit(ctx)
	if err != nil {
		return err
	}
	defer leave()
	m, err := t.latestMark(ctx)
	for err == nil {
		moved := t.moved.next()
		if w := t.writer.Load(); w != nil {
			w.mu.Lock()
			reached, recreated := w.reach(&m), !m.of(&w.ledger)
			if w.mu.Unlock(); reached {
				return nil
			} else if recreated {
				return t.behind(nil, "its topic was deleted and created again; see tarn status", "")
			}
		}
		if t.state() == Ignored {
			return nil
		}
		if why, cause := t.halted(); why != "" {
			return t.behind(&m, why, cause)
		}
		select {
		case <-moved:
		case <-ctx.Done():
			why, cause := "it is still reading", firstWait(t.waits)
			if t.state() == Loading {
				why = "it is loading"
			} else if cause != "" {
				why = "it is stuck"
			} else if i := t.heldBack(&m); i >= 0 {
				why = fmt.Sprintf("a producer's transaction is open in partition %d from offset %d, and hides all that follows until it ends", i, m.Stable[i])
			}
			return t.behind(&m, why, cause)
		}
	}
	return err
}

// heldBack returns a partition in which the table stands at a transaction that was open at a mark, or -1.
func (t *tableRun) heldBack(m *mark) int {
	for _, p := range t.status().Partitions {
		if i := int(p.Partition); i < len(m.Stable) && m.Stable[i] < m.Offsets[i] && p.NextOffset == m.Stable[i] {
			return i
		}
	}
	return -1
}

// latestMark asks until the source answers.
func (t *tableRun) latestMark(ctx context.Context) (mark, error) {
	for streak := (failure.Streak{}); ; {
		if why, cause := t.halted(); why != "" && t.writer.Load() == nil {
			return mark{}, t.behind(nil, why, cause)
		}
		if t.pulled != nil {
			defer t.pulled.Wake(t.topic)
			return mark{at: time.Now()}, nil
		}
		m := t.ask(ctx)
		if m.Err == nil {
			return m, nil
		}
		if ctx.Err() == nil {
			streak.Fail(m.Err, time.Now(), maxAskBackoff)
		} else if streak.Err == nil {
			streak.Err = errors.New(cmp.Or(firstWait(t.waits), "no answer yet"))
		}
		if why, cause := t.halted(); why != "" {
			return m, t.behind(nil, why, cause)
		}
		if ctx.Err() != nil || failure.ClassOf(m.Err) != failure.Retriable {
			return m, t.behind(nil, "the source does not say where that ends", streak.Err.Error())
		}
		select {
		case <-time.After(time.Until(streak.RetryAt)):
		case <-ctx.Done():
		}
	}
}

// halted says why the table reads nothing until a person acts, or returns "".
func (t *tableRun) halted() (why, cause string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.last.State == Failed:
		return "it has failed", t.last.Error
	case t.last.State == Done:
		return "it has stopped", ""
	case t.last.State == Unheld:
		return "it has just been handed to another node; try again", ""
	case t.paused.Load():
		return "it is paused; run: tarn resume " + t.name, ""
	}
	return "", ""
}

// behind is the error of a table that has not caught up with a mark or, without one, with the ends as last seen.
func (t *tableRun) behind(m *mark, why, cause string) error {
	status, how := t.status(), "may be behind topic "+t.topic
	lag := status.Lag
	if m != nil && len(status.Partitions) > 0 {
		lag = 0
		for i, end := range m.Offsets {
			if at := i / t.shards; at < len(status.Partitions) {
				end -= status.Partitions[at].NextOffset
			}
			if t.owns(i) {
				lag += max(end, 0)
			}
		}
	}
	if lag == 1 {
		how = "is 1 offset behind topic " + t.topic
	} else if lag > 1 {
		how = fmt.Sprintf("is %d offsets behind topic %s", lag, t.topic)
	}
	if w := t.writer.Load(); w != nil {
		how += heldAll(w.view().FreshAsOf)
	} else if idle := t.idle.Load(); idle != nil {
		how += heldAll(idle.at)
	}
	return lagError{fmt.Sprintf("%s %s: %s", t.title(), how, why), cause}
}

// lagError is a table that has not caught up. Its cause may quote a record, a path or another table.
type lagError struct{ what, cause string }

func (e lagError) Error() string { return strings.TrimSuffix(e.what+": "+e.cause, ": ") }

// ForReader leaves the cause out.
func (e lagError) ForReader() string {
	if e.cause == "" {
		return e.what
	}
	return e.what + "; an admin can see the cause"
}

func heldAll(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return fmt.Sprintf(" (fresh as of %s)", at.UTC().Format(timeLayout))
}

const timeLayout = "2006-01-02T15:04:05.000Z"

func firstWait(of *pipeline.Waits) string {
	if waits := of.List(); len(waits) > 0 {
		return waits[0].For + ": " + waits[0].Cause
	}
	return ""
}
