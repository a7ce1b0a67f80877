package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// ReingestSuffix ends the name of a table that is being built to replace another.
const ReingestSuffix = "__reingest"

// ReingestRequest asks to build a table again from its topic.
type ReingestRequest struct {
	Table string `json:"table"`
	// Start is a source.Start. Empty means where the table began.
	Start string `json:"start,omitempty"`
	// Force goes on although the log has lost records that the table read.
	Force bool `json:"force,omitempty"`
	// Restart discards an unfinished attempt, which is otherwise resumed.
	Restart bool `json:"restart,omitempty"`
}

// digest stands for all that decides what a reingest builds.
func (r ReingestRequest) digest(s TopicSettings) string {
	s.Decode.Policy, s.Table.Commit = pipeline.Policy{}, CommitSettings{}
	settings, _ := json.Marshal(s) // Settings are plain values.
	return strconv.FormatUint(xxh3.HashString(fmt.Sprintf("%q %t %s", r.Start, r.Force, settings)), 16)
}

// ReingestResult describes the new table.
type ReingestResult struct {
	Table      string   `json:"table"`
	RowsBefore int64    `json:"rows_before"`
	Rows       int64    `json:"rows"`
	Outcomes   Outcomes `json:"outcomes"`
}

// replaced is the table that a reingest will replace, as it was at the start.
type replaced struct {
	ledgered
	keepStart bool
	request   string // As in commit.Ledger.Rebuild.
}

// adjust moves the starts of the new table to those of the old, where that is asked for and the log allows.
func (r *replaced) adjust(starts []int64, log logState) {
	if !r.keepStart || r.ledger.TopicID != log.topicID {
		return
	}
	for i := range min(len(starts), len(r.ledger.Partitions)) {
		starts[i] = min(max(starts[i], r.ledger.Partitions[i].Start), log.ranges[i].End)
	}
}

// letterName returns the name under which the table's dead letters are filed.
func (t *tableRun) letterName() string {
	if t.replaces != nil {
		return t.replaces.name
	}
	return t.name
}

// Reingest builds a table again beside the live one, under the present
// settings, and swaps it in with one commit. If ctx ends first, what was built
// is committed, and the next call goes on from there.
func (in *Ingester) Reingest(ctx context.Context, request ReingestRequest) (result ReingestResult, err error) {
	live, err := in.fedTable(request.Table)
	if err != nil {
		return result, err
	}
	var start source.Start
	if request.Start != "" {
		if err := start.UnmarshalText([]byte(request.Start)); err != nil {
			return result, requestErrorf(ErrRefused, "where to start: %v", err)
		}
	}
	ctx, leave, err := live.pipeline.visit(ctx)
	if err != nil {
		return result, err
	}
	defer leave()

	live.relist(ctx)
	staging := newTableRun(live.pipeline, live.name+ReingestSuffix, live.listing(), start, true, live.shard)
	staging.bounded, staging.replaces = true, &replaced{ledgered: ledgered{name: live.name}, keepStart: request.Start == "", request: request.digest(staging.TopicSettings)}
	if in.register(staging) != nil {
		in.unregister(staging)
		return result, requestErrorf(ErrRefused, "table %s is already being reingested", live.name)
	}
	defer in.unregister(staging)
	defer staging.retire()

	if err = staging.waits.Retry(ctx, "table", func() error { return staging.prepare(ctx, request) }); err == nil {
		err = staging.ingest(ctx)
	}
	if err == nil {
		err = live.exclusively(ctx, func(ctx context.Context) (_ bool, err error) {
			result, err = live.swap(ctx, staging)
			return true, err
		})
	}
	if err != nil && ctx.Err() != nil {
		return result, fmt.Errorf("%w: %w. Table %s is as it was; run the same command again to go on", context.Cause(ctx), err, live.name)
	}
	return result, err
}

// load reads the ledger of the table that is to be replaced.
func (r *replaced) load(ctx context.Context, c lake.Catalog) (err error) {
	if r.table, err = c.Load(ctx, r.name); err != nil {
		return err
	}
	if r.ledger, err = commit.ReadLedger(r.table.State()); err == nil && r.ledger.CommitID == "" && len(r.table.State().Data) > 0 {
		return requestErrorf(ErrRefused, "table %s has rows that tarn did not write, which a reingest would discard; choose another table.name", r.name)
	}
	return err
}

// prepare checks that a reingest loses nothing, and clears away an attempt that must not be resumed.
func (t *tableRun) prepare(ctx context.Context, request ReingestRequest) error {
	old, catalog := t.replaces, t.pipeline.in.Lake
	if err := old.load(ctx, catalog); err != nil {
		return err
	}
	if old.ledger.CommitID != "" && old.ledger.Topic != t.topic {
		return requestErrorf(ErrRefused, "table %s is fed by topic %q, not %q; give one of them another table.name", old.name, old.ledger.Topic, t.topic)
	}
	earlier, err := t.loadTable(ctx)
	if err != nil {
		return err
	}
	ledger, err := commit.ReadLedger(earlier.State())
	if err != nil {
		return err
	}
	// One generation means that the swap landed, and the process died before it could tidy up.
	if ledger.CommitID != "" && !request.Restart && ledger.Rebuild == old.request && ledger.Letters.Generation != old.ledger.Letters.Generation {
		t.log.Info("resuming an unfinished reingest")
		return nil
	}
	ranges, err := t.pipeline.source.Ranges(ctx, t.topic)
	if err != nil {
		return err
	}
	lost, err := old.lost(ctx, t.pipeline.source, t.listing().ID, ranges)
	if err != nil {
		return err
	}
	if lost != "" && !request.Force {
		return requestErrorf(ErrRefused, "topic %s no longer holds %s, so rows that came from there would be lost; add --force to go on without them", t.topic, lost)
	}
	if ledger.CommitID == "" {
		return nil
	}
	t.log.Info("discarding an earlier attempt")
	return catalog.Drop(ctx, t.name)
}

// lost names something that the table has read and the log no longer holds, or returns "".
func (r *replaced) lost(ctx context.Context, from Source, topicID string, ranges []source.Range) (string, error) {
	if r.ledger.CommitID != "" && (r.ledger.TopicID != topicID || len(r.ledger.Restarts) > 0 || len(ranges) < len(r.ledger.Partitions)) {
		return "the log that the table began with", nil
	}
	agreed, err := from.Agreed(ctx, r.ledger.Topic, r.ledger.Positions())
	if err != nil {
		return "", err
	}
	for i, p := range r.ledger.Partitions {
		switch start, end := min(ranges[i].Start, p.Next), min(ranges[i].End, agreed[i]); {
		case p.Start < start:
			return fmt.Sprintf("offsets %d-%d of partition %d", p.Start, start-1, i), nil
		case end < p.Next:
			return fmt.Sprintf("offsets %d-%d of partition %d", end, p.Next-1, i), nil
		}
	}
	return "", nil
}

// swap has staging catch up with the stopped table, so that no query goes back in time, and then gives its files to the table.
func (t *tableRun) swap(ctx context.Context, staging *tableRun) (result ReingestResult, err error) {
	// The table is read before the ends, so the swap is fenced against whatever another writer commits beyond them.
	old := replaced{ledgered: ledgered{name: t.name}}
	if err := t.waits.Retry(ctx, "table", func() error { return old.load(ctx, t.pipeline.in.Lake) }); err != nil {
		return result, err
	}
	staging.mu.Lock()
	staging.ends = nil
	staging.mu.Unlock()
	if err := staging.ingest(ctx); err != nil {
		return result, err
	}
	w := staging.writer.Load()
	built, ledger := w.table.State(), w.ledger.Clone()
	ledger.Memo = w.shard.Memo()

	if state := old.table.State(); state.LastFieldID >= firstFieldID(w.shard) && state.Version != "" {
		return result, errors.New("the table has gained columns whose ids the new one uses; run the command again with --restart")
	}
	ledger.Resets, ledger.Rebuild = slices.Clone(old.ledger.Resets), ""
	err = t.land(ctx, "swap", commit.New(old.table.With(t.Table.Layout), ledger, func(context.Context, lake.Table, *commit.Ledger) (lake.Change, error) {
		schema := w.shard.Schema()
		return lake.Change{Schema: schema, Key: table.KeyColumns(schema, ledger.Key), Add: built.Data, Deletes: built.Deletes, Remove: old.table.State().Data}, nil
	}))
	if err != nil {
		return result, err
	}
	t.log.Info("reingested", "rows_before", old.ledger.LiveRows, "rows", ledger.LiveRows)
	t.retire()
	staging.retire()
	t.mu.Lock()
	t.progress = nil
	t.mu.Unlock()
	err = t.waits.Retry(ctx, "table", func() error {
		if _, err := t.open(ctx); err != nil { // Delivers the dead letters.
			return err
		}
		return t.pipeline.in.Lake.Drop(ctx, staging.name)
	})
	if err != nil {
		// The next load delivers the letters, and the next reingest drops the name.
		t.log.Warn("the new table is in place, but tidying up was cut short", "leftover", staging.name, "error", err)
	}
	return ReingestResult{Table: t.name, RowsBefore: old.ledger.LiveRows, Rows: ledger.LiveRows, Outcomes: ledger.Outcomes()}, nil
}

func firstFieldID(s *table.Shard) int {
	first := 1 << 31
	for _, f := range s.Schema().Fields() {
		first = min(first, record.FieldID(f))
	}
	return first
}
