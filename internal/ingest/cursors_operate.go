package ingest

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/unit"
)

// resetCursors gives a table other cursors. Its offsets go on counting, so what is read again is new to it.
func (t *tableRun) resetCursors(ctx context.Context, w *writer, to target, reset *commit.Reset, dryRun bool) error {
	topic := t.listing()
	reset.NewLog = t.align(w, topic)
	switch {
	case to.offsets != nil:
		return requestErrorf(ErrRefused, "source.%s has no offsets to go to; reset table %s to earliest, latest or a time", w.ledger.Source, t.name)
	case len(w.ledger.Partitions) > int(topic.Partitions):
		return requestErrorf(ErrRefused, "the source has fewer partitions than table %s has read; run: tarn reingest %s", t.name, t.name)
	case reset.NewLog:
	case t.pulled.Consumes():
		return requestErrorf(ErrRefused, "source.%s keeps only what is yet to be committed, so table %s has no other place to go to", w.ledger.Source, t.name)
	case !to.start.Latest() && w.shard.Kind() != cdc.Unknown && w.shard.Appends():
		if stuck, err := t.stuck(ctx, w, topic); err != nil {
			return err
		} else if !stuck {
			return requestErrorf(ErrRefused, "table %s has no key, so reading source.%s again would double rows; reset it to latest, or run: tarn reingest %s", t.name, w.ledger.Source, t.name)
		}
	}
	moved, err := t.locate(ctx, topic, to.start)
	if err != nil {
		return err
	}
	for i, p := range w.ledger.Partitions {
		if t.owns(i) {
			reset.Moves = append(reset.Moves, commit.Move{Partition: int32(i), From: p.Next, To: p.Next})
		}
	}
	if dryRun {
		return nil
	}
	t.retire()
	defer w.hold(0)
	w.mu.Lock()
	w.ledger.TopicID, w.ledger.Resets = topic.ID, append(slices.Clone(w.ledger.Resets), *reset)
	w.cursors, w.fresh = newCursors(), freshness{}
	w.cursors.moved = moved
	w.mu.Unlock()
	t.idle.Store(nil)
	if err := w.commitNow(ctx); err != nil {
		return err
	}
	t.log.Warn("the place in the source was reset", "to", reset.To)
	return nil
}

// stuck reports whether a partition cannot go on from its cursor, so that a reset is the only way to keep the table.
func (t *tableRun) stuck(ctx context.Context, w *writer, topic source.Topic) (bool, error) {
	for i, p := range w.ledger.Partitions {
		if !t.owns(i) {
			continue
		}
		text, err := p.Cursor.Read(ctx, t.pipeline.in.Lake)
		if err == nil {
			err = t.pulled.Probe(ctx, topic, int32(i), text)
		}
		if failure.ClassOf(err) == failure.Retriable || ctx.Err() != nil {
			return false, err
		} else if err != nil {
			return true, nil
		}
	}
	return false, nil
}

// look opens the source for a reingest, beside the table's own reader, and returns where that starts.
func (t *tableRun) look(request ReingestRequest, start source.Start) (*pull.Source, source.Start, error) {
	settings := t.pipeline.Source.Pulled
	if request.Start == "" {
		start = settings.Start
	}
	switch {
	case t.pulled.Consumes():
		return nil, start, requestErrorf(ErrRefused, "source.%s gives each record once, so table %s cannot be built again from it; to go on in a new table, give the pipeline another table.name", settings.Kind, t.name)
	case request.Start == "" && start.Latest():
		return nil, start, requestErrorf(ErrRefused, "table %s began at what was then the latest record; say where to begin now with --start", t.name)
	}
	beside, err := t.pipeline.pull(pull.Look)
	return beside, start, err
}

// checkShrunk stands in for lost where a source cannot say what it no longer holds.
func (r *replaced) checkShrunk(old, next *commit.Ledger) error {
	before, now := old.Outcomes().Total(), next.Outcomes().Total()
	if next.Source == "" || !r.keepStart || r.force || now >= before {
		return nil
	}
	return requestErrorf(ErrRefused, "the source now gives %d records, and table %s has read %d, so rows may be lost; add --force to go on without them", now, r.name, before)
}

// inheritCursorFiles has a table's new ledger remove the old one's files in time.
func inheritCursorFiles(l, old *commit.Ledger) {
	l.Partitions = slices.Clone(l.Partitions)
	for i := range min(len(l.Partitions), len(old.Partitions)) {
		if c := &l.Partitions[i].Cursor; l.Shard.Owns(i) {
			inherited := slices.DeleteFunc(old.Partitions[i].Cursor.Files(), func(file string) bool { return slices.Contains(c.Files(), file) })
			c.Replaced = append(inherited, c.Replaced...)
		}
	}
}

// briefCursor describes a cursor in one short line.
func briefCursor(c commit.Cursor) string {
	const maxRunes = 80
	switch {
	case c.File != "":
		return fmt.Sprintf("%s in %s", unit.Bytes(c.SizeBytes), c.File)
	case utf8.RuneCountInString(c.Text) > maxRunes:
		return fmt.Sprintf("%.*s... (%s)", maxRunes, c.Text, unit.Bytes(len(c.Text)))
	}
	return c.Text
}
