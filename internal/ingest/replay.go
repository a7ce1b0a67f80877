package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// LetterMatch holds the conditions on dead letters that mean the same whenever they are read.
type LetterMatch struct {
	// Table names a table or a pipeline.
	Table string `json:"table,omitempty"`
	// Cause is text that the cause must hold, in any case.
	Cause     string `json:"cause,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	// FromOffset and ToOffset are inclusive.
	FromOffset *int64 `json:"from_offset,omitempty"`
	ToOffset   *int64 `json:"to_offset,omitempty"`
}

// LetterFilter picks dead letters. Its zero value picks all that are open.
type LetterFilter struct {
	LetterMatch
	Since time.Time `json:"since,omitzero"`
	// All picks closed letters too.
	All bool `json:"all,omitempty"`
}

func (f LetterFilter) names() []string {
	if f.Table == "" {
		return nil
	}
	return []string{f.Table}
}

func (f LetterFilter) each(ctx context.Context, c lake.Catalog, table string, box commit.Letters, visit func(*deadletter.Letter) error) error {
	return deadletter.Each(ctx, c, table, box, func(l *deadletter.Letter) error {
		if (f.All || l.Status == deadletter.Open) && (f.Partition == nil || l.Partition == *f.Partition) &&
			(f.FromOffset == nil || l.Offset >= *f.FromOffset) && (f.ToOffset == nil || l.Offset <= *f.ToOffset) &&
			!l.FailedAt.Before(f.Since) && strings.Contains(strings.ToLower(l.Cause), strings.ToLower(f.Cause)) {
			return visit(l)
		}
		return nil
	})
}

// Letters visits the committed dead letters that a filter picks, in no particular order. It needs no running node.
func (in *Ingester) Letters(ctx context.Context, filter LetterFilter, visit func(*deadletter.Letter) error) error {
	found, err := in.forwardLetters(ctx, filter, visit)
	if err != nil {
		return err
	}
	tables, err := in.ledgers(ctx, filter.names())
	if found && errors.Is(err, ErrUnknown) {
		return nil
	}
	for i := 0; err == nil && i < len(tables); i++ {
		if t := tables[i]; t.err == nil {
			err = filter.each(ctx, in.Lake, t.name, t.ledger.Letters, visit)
		} else {
			in.Log.Warn("cannot list the table's dead letters", "table", t.name, "error", t.err)
		}
	}
	return err
}

// ReplayRequest asks to try open dead letters again.
type ReplayRequest struct {
	LetterFilter
	DryRun bool `json:"dry_run"`
	// Force applies a letter although a later delete of its key may have been forgotten.
	Force bool `json:"force,omitempty"`
}

// ReplayResult says what became of one table's letters.
type ReplayResult struct {
	Table   string `json:"table"`
	Matched int64  `json:"matched"`
	Applied int64  `json:"applied"`
	// Stale letters are resolved without a change, because their key has a newer row.
	Stale    int64 `json:"stale"`
	Filtered int64 `json:"filtered"`
	Control  int64 `json:"control"`
	// Decodes counts, in a dry run, those that a replay would resolve.
	Decodes int64 `json:"decodes"`
	Failing int64 `json:"failing"`
	// Cause is why the first of those still fails.
	Cause string `json:"cause,omitempty"`
}

func (r *ReplayResult) fails(l *deadletter.Letter, cause error) {
	r.Failing++
	r.Cause = cmp.Or(r.Cause, fmt.Sprintf("partition %d offset %d: %v", l.Partition, l.Offset, cause))
}

// Replay applies the open letters that now decode, each in its original place
// in the order, and resolves them in the same commit. A table's ingest waits meanwhile.
// A group's letters are sent again, and count as applied.
func (in *Ingester) Replay(ctx context.Context, request ReplayRequest) ([]ReplayResult, error) {
	request.All = false
	tables, err := in.fed(request.names())
	if err != nil {
		return nil, err
	}
	results := []ReplayResult{}
	for _, t := range tables {
		status := t.status()
		if t.writer.Load() == nil {
			status = in.stored.status(ctx, t.name)
		}
		if status.State != Failed && status.Outcomes.DeadLettered == 0 {
			continue // Without the cost of stopping or loading the table.
		}
		r := &replay{tableRun: t, ReplayRequest: request, ReplayResult: ReplayResult{Table: t.name}}
		failed := t.exclusively(ctx, func(ctx context.Context) (bool, error) {
			err := r.run(ctx)
			// A table that stopped for a run of failures goes on only once they are cured.
			return !request.DryRun && r.Matched > 0 && r.Failing == 0, err
		})
		if r.Matched > 0 {
			results = append(results, r.ReplayResult)
		}
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.title(), failed))
		}
	}
	for _, f := range in.forwardsCalled(request.names()) {
		result, failed := f.replay(ctx, request)
		if result.Matched > 0 {
			results = append(results, result)
		}
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.name(), failed))
		}
	}
	return MergeReplays([][]ReplayResult{results}), err
}

// replayPageBytes bounds the letters in memory.
const replayPageBytes = 64 << 20

type replay struct {
	*tableRun
	ReplayRequest
	ReplayResult
}

// place is a letter without its record.
type place struct {
	id                             string
	partition                      int32
	offset, timestampMs, sizeBytes int64
}

func (r *replay) run(ctx context.Context) error {
	w, err := r.open(ctx)
	if err != nil {
		return err
	}
	var places []place
	err = r.each(ctx, r.pipeline.in.Lake, r.name, w.committed.Letters, func(l *deadletter.Letter) error {
		places = append(places, place{l.ID, l.Partition, l.Offset, l.TimestampMs, l.SizeBytes()})
		return nil
	})
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	// One letter may need another's row, from another partition: merge by time, keeping each partition's order.
	for i := 1; i < len(places); i++ {
		if places[i].partition == places[i-1].partition {
			places[i].timestampMs = max(places[i].timestampMs, places[i-1].timestampMs)
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(a.timestampMs, b.timestampMs) })
	for r.Matched = int64(len(places)); err == nil && len(places) > 0; {
		page := nextPage(places)
		places, err = places[len(page):], r.replayPage(ctx, page)
	}
	return err
}

// nextPage returns the ids of the first letters, with their order.
func nextPage(places []place) map[string]int {
	page := map[string]int{}
	for size := int64(0); len(page) < len(places) && size < replayPageBytes; {
		size += places[len(page)].sizeBytes
		page[places[len(page)].id] = len(page)
	}
	return page
}

// replayPage takes the ids of letters, with their order.
func (r *replay) replayPage(ctx context.Context, page map[string]int) error {
	w, letters := r.writer.Load(), make([]deadletter.Letter, len(page))
	err := r.each(ctx, r.pipeline.in.Lake, r.name, w.committed.Letters, func(l *deadletter.Letter) error {
		if at, ok := page[l.ID]; ok {
			letters[at] = *l
		}
		return nil
	})
	before := r.ReplayResult
	save := func() error {
		if w.dirty {
			if err := w.commitNow(ctx); err != nil {
				r.ReplayResult = before
				return err
			}
		}
		before = r.ReplayResult
		return nil
	}
	for i := 0; err == nil && i < len(letters); {
		err = r.replayLetter(ctx, w, &letters[i])
		if migration, ok := errors.AsType[*table.Migration](err); ok {
			if err = save(); err == nil {
				err = r.migrate(ctx, w, migration)
			}
			if err == nil {
				w, err = r.open(ctx)
			}
			if err != nil {
				return err
			}
			continue
		}
		if err != nil && failure.ClassOf(err) != failure.Retriable && ctx.Err() == nil {
			r.fails(&letters[i], err)
			err = nil
		}
		i++
	}
	return errors.Join(err, save())
}

func (r *replay) replayLetter(ctx context.Context, w *writer, l *deadletter.Letter) error {
	batch, _, err := w.Decoder(l.Partition)(ctx, []record.Message{l.Message})
	if err != nil {
		return err
	}
	batch.Replayed = true
	change, err := w.shard.Prepare(ctx, batch, surroundings{w: w})
	if err == nil && !r.Force && w.shard.Revives(change) {
		return errors.New("its key has no row, and deletes as old as the letter are no longer remembered, so it might bring a deleted row back; check the source, and add --force to apply it")
	}
	if _, migrates := errors.AsType[*table.Migration](err); r.DryRun && (err == nil || migrates) {
		r.Decodes++
		return nil
	}
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	result := w.shard.Replay(l.Partition, change)
	if !batch.Ops[0].HasRow() {
		w.ledger.RestartAges(time.Now())
	}
	outcome, count := "applied", &r.Applied
	if result.Stale > 0 {
		outcome, count = "stale", &r.Stale
	} else if result.Control > 0 {
		outcome, count = "control", &r.Control
	} else if result.Filtered > 0 {
		outcome, count = "filtered", &r.Filtered
	}
	*count++
	p := w.ledger.Partition(l.Partition)
	p.Add(outcomesOf(result))
	p.DeadLettered--
	l.Close(&w.ledger, deadletter.Resolved, outcome)
	w.post(*l)
	w.dirty = true
	return nil
}
