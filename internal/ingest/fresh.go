package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

const (
	// markInterval is how often a pipeline asks where its topics end, and so how stale a table that keeps up may seem.
	markInterval = time.Second
	// maxMarks bounds the marks that a table has yet to reach. Past it, they are thinned out.
	maxMarks = 64
)

// mark is where a topic ended, by a question put after a time. A table that has reached it holds all that the topic did then.
type mark struct {
	at time.Time
	source.Ends
}

// of reports whether the mark is in the log that a ledger counts.
func (m *mark) of(l *commit.Ledger) bool { return m.ID == "" || l.TopicID == "" || m.ID == l.TopicID }

func (m *mark) reachedBy(t *tableRun, l *commit.Ledger) bool {
	for i, end := range m.Offsets {
		if end > 0 && t.owns(i) && (i >= len(l.Partitions) || l.Partitions[i].Next < end) {
			return false
		}
	}
	return m.of(l)
}

// freshness is a writer's, under its mu.
type freshness struct {
	marks []mark // Yet to be reached, oldest first.
	// rows is the time of the last mark that was reached, and letters of the last with no dead letter left to deliver.
	rows, letters time.Time
}

// keepMarking gives the pipeline's tables a mark now and then, so that no query has to ask the source how fresh they are.
func (p *pipelineRun) keepMarking(ctx context.Context) {
	ticker := time.NewTicker(markInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		var writers []*writer
		var topics []string
		var asked []int // Each writer's topic.
		for _, t := range p.in.runs() {
			if w := t.writer.Load(); t.pipeline == p && w != nil && t.replaces == nil && t.loop.Load() != nil && !t.paused.Load() {
				if len(topics) == 0 || topics[len(topics)-1] != t.topic {
					topics = append(topics, t.topic)
				}
				writers, asked = append(writers, w), append(asked, len(topics)-1)
			}
		}
		if len(topics) == 0 {
			continue
		}
		at := time.Now()
		answers := p.source.Ends(ctx, topics)
		for i, w := range writers {
			if ends := answers[asked[i]]; ends.Err == nil { // The table's own loop reports a source that is down.
				w.aim(mark{at, ends})
			}
		}
	}
}

// aim adds a mark, which is later than those before it.
func (w *writer) aim(m mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !m.of(&w.ledger) {
		return
	}
	marks := w.fresh.marks
	if len(marks) == maxMarks {
		for i := range maxMarks / 2 {
			marks[i] = marks[2*i]
		}
		marks = slices.Delete(marks, maxMarks/2, maxMarks)
	}
	w.fresh.marks = append(marks, m)
	w.passMarks()
}

// passMarks must be called with mu held.
func (w *writer) passMarks() {
	for len(w.fresh.marks) > 0 && w.reach(&w.fresh.marks[0]) {
		w.fresh.marks = slices.Delete(w.fresh.marks, 0, 1)
	}
}

// reach reports whether the table has reached a mark, and notes it if so. It must be called with mu held.
func (w *writer) reach(m *mark) bool {
	if w.run.pulled != nil { // The mark is only a time, which the cursors tell of.
		return !w.fresh.rows.Before(m.at)
	}
	if !m.reachedBy(w.run, &w.ledger) {
		return false
	}
	w.noteFresh(m.at)
	return true
}

// noteFresh must be called with mu held.
func (w *writer) noteFresh(at time.Time) {
	if w.fresh.rows = later(w.fresh.rows, at); !w.owesLetters() {
		w.fresh.letters = w.fresh.rows
	}
}

// owesLetters must be called with mu held.
func (w *writer) owesLetters() bool {
	return w.ledger.Outcomes().DeadLettered != w.committed.Outcomes().DeadLettered
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// committedView returns a version of a table, as fresh as its ledger says.
func committedView(ctx context.Context, t lake.Table) (*table.View, error) {
	view, err := table.Committed(ctx, t)
	if err != nil {
		return nil, err
	}
	// A ledger's copy does not roll back with the table, and one that is damaged says nothing.
	if ledger, err := commit.ReadLedger(t.State()); err == nil && t.State().Ledger != "" {
		view.FreshAsOf = ledger.Fresh
	}
	view.Committed = true
	return view, nil
}

// idleFresh is how fresh a writer was when it retired with all committed, which the ledger of an idle table understates.
type idleFresh struct {
	version string
	at      time.Time
}

// storedView returns a shard that has no writer here, or with the zero shard a whole table.
func (in *Ingester) storedView(ctx context.Context, name string, shard lake.Shard) (*table.View, error) {
	lettersAt, keepsLetters := in.lettersFresh(name)
	stored, err := in.stored.loadShard(ctx, name, shard)
	if errors.Is(err, errNotStored) && in.clustered() && in.shardsOf(name) != nil { // Its owner has yet to commit.
		return committedView(ctx, stored.table)
	} else if err != nil {
		return nil, err
	}
	view := *stored.view
	if keepsLetters {
		view.FreshAsOf, view.Committed = lettersAt, false
	}
	for _, t := range in.runs() {
		if idle := t.idle.Load(); t.name == name && t.part() == shard && idle != nil && idle.version == stored.table.State().Version {
			view.FreshAsOf = later(view.FreshAsOf, idle.at)
		}
	}
	return &view, nil
}

// keepsLetters reports whether this process delivers to a table of dead letters.
func (in *Ingester) keepsLetters(name string) bool {
	return in.feeds() && in.holdsLetters(name)
}

func (in *Ingester) feeds() bool { return !in.ReadOnly && !in.holding.Load() }

// lettered returns the tables whose dead letters go to the named one.
func (in *Ingester) lettered(name string) []*tableRun {
	return slices.DeleteFunc(in.runs(), func(t *tableRun) bool {
		return t.replaces != nil || t.state() == Ignored || !strings.EqualFold(name, t.pipeline.errorsTable())
	})
}

// lettersFresh returns a time by which a table of dead letters had those of all that its pipeline's topics held.
// Forwarding has no part in it: an event is a letter only once a sink has refused it, and that is stored at once.
func (in *Ingester) lettersFresh(name string) (at time.Time, ok bool) {
	if !in.keepsLetters(name) {
		return at, false
	}
	at = time.Now()
	for _, p := range in.pipelines() {
		if strings.EqualFold(name, p.errorsTable()) {
			p.mu.Lock()
			at = earlier(at, p.listedAt)
			p.mu.Unlock()
		}
	}
	for _, t := range in.lettered(name) {
		at = earlier(at, t.lettersFresh())
	}
	return at, true
}

func (t *tableRun) lettersFresh() (at time.Time) {
	if idle := t.idle.Load(); idle != nil {
		at = idle.at
	}
	w := t.writer.Load()
	if w == nil {
		return at
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.delivered && w.committed.CommitID != "" {
		return time.Time{}
	}
	return later(w.fresh.letters, w.committed.Fresh)
}

// noteIdle keeps the freshness of a writer that retires.
func (w *writer) noteIdle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run.idle.Store(nil); w.clean() && w.delivered {
		w.run.idle.Store(&idleFresh{w.table.State().Version, w.fresh.rows})
	}
}
