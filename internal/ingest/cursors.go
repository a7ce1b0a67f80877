package ingest

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/source"
)

// cursors is what a writer knows, beyond its ledger, of each partition's place in a source with cursors. The supervisor's goroutine owns it.
type cursors struct {
	// moved has the places that are yet to be frozen, and committed the texts of those that have landed.
	moved     map[int32]*source.Cursor
	committed map[int32]string
	through   map[int32]time.Time
}

func newCursors() cursors {
	return cursors{moved: map[int32]*source.Cursor{}, committed: map[int32]string{}, through: map[int32]time.Time{}}
}

// checkKind refuses a table that another kind of source has fed.
func (t *tableRun) checkKind(ledger *commit.Ledger) error {
	if now := t.pipeline.Source.kind(); ledger.CommitID != "" && ledger.Source != now {
		return failure.Fatalf("the table is fed by source.%s, and the pipeline now has source.%s; restore that, or give the pipeline another table.name",
			cmp.Or(ledger.Source, "kafka"), cmp.Or(now, "kafka"))
	}
	return nil
}

// attachCursors is the rest of attach for a source with cursors.
func (t *tableRun) attachCursors(ctx context.Context, w *writer) (err error) {
	topic := t.listing()
	if t.align(w, topic) {
		return failure.Fatalf("the source of %s is not the one that the table has read: it was replaced, or its settings name another. Restore it, or keep the rows and read the new one with: %s",
			t.topic, t.resetCommand("earliest"))
	}
	t.mu.Lock()
	if t.bounded && t.until.IsZero() {
		t.until = time.Now()
	}
	t.mu.Unlock()
	w.cursors = newCursors()
	if w.committed.CommitID == "" && !t.start.Earliest() {
		// Where the table starts must be stored at once, or a restart would work it out again and skip what came between.
		if w.cursors.moved, err = t.locate(ctx, topic, t.start); err != nil {
			return err
		}
		return w.commitNow(ctx)
	}
	for i, p := range w.ledger.Partitions {
		if w.cursors.committed[int32(i)], err = p.Cursor.Read(ctx, t.pipeline.in.Lake); err != nil {
			return err
		}
	}
	return nil
}

// align starts the ledger of a new table, and gives it every partition. It reports whether the ledger is of another source.
func (t *tableRun) align(w *writer, topic source.Topic) (replaced bool) {
	if w.ledger.Topic == "" {
		w.begin(topic.ID, make([]int64, topic.Partitions))
	}
	for len(w.ledger.Partitions) < int(topic.Partitions) {
		w.addPartition()
	}
	return w.ledger.TopicID != topic.ID || len(w.ledger.Partitions) > int(topic.Partitions)
}

// begin starts the ledger of a new table.
func (w *writer) begin(topicID string, starts []int64) {
	t := w.run
	letters := commit.Letters{Mark: commit.Mark{Generation: uuid.NewString()}, Shard: t.part()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.replaces != nil {
		letters.Table, w.ledger.Rebuild = t.replaces.ledger.Letters.Table, t.replaces.request
	}
	w.ledger.Source, w.ledger.Topic, w.ledger.Letters = t.pipeline.Source.kind(), t.topic, letters
	w.ledger.Recreate(topicID, starts)
	w.committed = w.ledger.Clone()
}

// locate returns the cursors of the shard's partitions at a start.
func (t *tableRun) locate(ctx context.Context, topic source.Topic, start source.Start) (_ map[int32]*source.Cursor, err error) {
	found := map[int32]*source.Cursor{}
	for i := int32(0); err == nil && i < topic.Partitions; i++ {
		if t.owns(int(i)) {
			found[i], err = t.pulled.Locate(ctx, topic, i, start)
		}
	}
	return found, err
}

// positions returns where each partition resumes.
func (w *writer) positions() []source.Position {
	positions := w.ledger.Positions()
	for i, text := range w.cursors.committed {
		positions[i].Cursor = source.StoredCursor(text)
	}
	return positions
}

// noteCursor must be called with mu held.
func (w *writer) noteCursor(partition int32, at *source.Cursor) {
	if w.cursors.moved[partition] = at; at.Through.IsZero() {
		return
	}
	w.cursors.through[partition] = at.Through
	all := at.Through
	for i := range w.ledger.Partitions {
		if w.run.owns(i) {
			all = earlier(all, w.cursors.through[int32(i)])
		}
	}
	w.noteFresh(all)
}

// drifted reports whether a cursor has moved without a record, as over an empty file. That alone creates no table.
func (w *writer) drifted() bool {
	maps.DeleteFunc(w.cursors.moved, func(i int32, at *source.Cursor) bool { return at.Text() == w.cursors.committed[i] })
	return len(w.cursors.moved) > 0 && w.committed.CommitID != ""
}

// frozenCursor is a place on its way into a commit.
type frozenCursor struct {
	*source.Cursor
	// stored is the text that the commit's ledger has so far, if known is true.
	stored string
	known  bool
}

func (c *cursors) freeze() map[int32]frozenCursor {
	frozen := map[int32]frozenCursor{}
	for i, at := range c.moved {
		stored, known := c.committed[i]
		frozen[i] = frozenCursor{at, stored, known}
	}
	clear(c.moved)
	return frozen
}

// writeCursors may be repeated.
func (f *flush) writeCursors(ctx context.Context, base lake.Table, ledger *commit.Ledger) error {
	for i, c := range f.cursors {
		if c.known && c.stored == c.Text() {
			continue
		}
		next, err := ledger.Partitions[i].Cursor.Next(ctx, f.w.run.pipeline.in.Lake, base, c.Text())
		if err != nil {
			return err
		}
		ledger.Partitions[i].Cursor, f.cursors[i] = next, frozenCursor{c.Cursor, c.Text(), true}
	}
	return nil
}

// installCursors follows a commit that has landed, which is when the source may forget its records. It must be called with mu held.
func (f *flush) installCursors() {
	w := f.w
	for i, c := range f.cursors {
		w.ledger.Partitions[i].Cursor, w.cursors.committed[i] = w.committed.Partitions[i].Cursor, c.Text()
		w.run.pulled.Release(w.run.topic, i, c.Text())
	}
}
