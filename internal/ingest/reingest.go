package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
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
	format           Format
	keepStart, force bool
	request          string // As in commit.Ledger.Rebuild.
	// beside is the new table, if it has several shards: they must agree on where it will be.
	beside lake.Table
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
// is committed, and the next call goes on from there. This node builds all the new table's shards, whoever holds the old one's.
func (in *Ingester) Reingest(ctx context.Context, request ReingestRequest) (result ReingestResult, err error) {
	shards, err := in.fedShards(request.Table)
	if err != nil {
		return result, err
	}
	live := shards[0]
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

	var beside *pull.Source
	if live.pulled != nil {
		if beside, start, err = live.look(request, start); err != nil {
			return result, err
		}
		defer beside.Close()
	}
	live.relist(ctx)
	old := &replaced{ledgered: ledgered{name: live.name}, format: live.Table.Format, keepStart: request.Start == "", force: request.Force, request: request.digest(live.TopicSettings)}
	staging := make([]*tableRun, len(shards))
	for i := range staging {
		staging[i] = newTableRun(live.pipeline, live.name+ReingestSuffix, live.listing(), start, true, i)
		staging[i].bounded, staging[i].replaces, staging[i].pulled = true, old, beside
	}
	defer func() {
		for _, t := range staging {
			t.retire()
			in.unregister(t)
		}
	}()
	if in.register(staging...) != nil {
		return result, requestErrorf(ErrRefused, "table %s is already being reingested", live.name)
	}

	err = staging[0].waits.Retry(ctx, "table", func() (err error) {
		if err = staging[0].prepare(ctx, request); err == nil && len(staging) > 1 {
			old.beside, err = old.table.Beside(ctx, staging[0].name)
		}
		return err
	})
	if err == nil {
		err = catchUp(ctx, staging)
	}
	if err == nil {
		held := slices.DeleteFunc(slices.Clone(shards), func(t *tableRun) bool { return !t.held() })
		err = exclusivelyAll(ctx, held, func(ctx context.Context) (err error) {
			result, err = live.replace(ctx, held, staging)
			return err
		})
	}
	if err != nil && ctx.Err() != nil {
		return result, fmt.Errorf("%w: %w. Table %s is as it was; run the same command again to go on", context.Cause(ctx), err, live.name)
	}
	return result, err
}

// catchUp has the shards of a new table read to the topic's present end.
func catchUp(ctx context.Context, staging []*tableRun) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range staging {
		t.mu.Lock()
		t.ends, t.until = nil, time.Time{}
		t.mu.Unlock()
		group.Go(func() error { return t.ingest(ctx) })
	}
	return group.Wait()
}

// exclusivelyAll does work with some shards stopped, and then starts them, also those that had failed.
func exclusivelyAll(ctx context.Context, shards []*tableRun, do func(context.Context) error) error {
	if len(shards) == 0 {
		return do(ctx)
	}
	return shards[0].exclusively(ctx, func(ctx context.Context) (bool, error) { return true, exclusivelyAll(ctx, shards[1:], do) })
}

// oneGeneration reports whether two ledgers go back to the same start from nothing.
func oneGeneration(a, b *commit.Ledger) bool {
	return slices.ContainsFunc(a.Letters.ByShard(), func(x commit.Letters) bool {
		return x.Generation != "" && slices.ContainsFunc(b.Letters.ByShard(), func(y commit.Letters) bool { return x.Generation == y.Generation })
	})
}

// load reads the ledger of the table that is to be replaced.
func (r *replaced) load(ctx context.Context, in *Ingester) (err error) {
	if r.table, err = in.loadAs(ctx, r.name, r.format); err != nil {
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
	if err := old.load(ctx, t.pipeline.in); err != nil {
		return err
	}
	if old.ledger.CommitID != "" && old.ledger.Topic != t.topic {
		return requestErrorf(ErrRefused, "table %s is fed by topic %q, not %q; give one of them another table.name", old.name, old.ledger.Topic, t.topic)
	}
	if err := t.checkKind(&old.ledger); err != nil {
		return err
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
	if ledger.CommitID != "" && !request.Restart && ledger.Rebuild == old.request && !oneGeneration(&ledger, &old.ledger) {
		t.log.Info("resuming an unfinished reingest")
		return nil
	}
	if err := t.checkLost(ctx); err != nil {
		return err
	}
	if ledger.CommitID == "" {
		return nil
	}
	t.log.Info("discarding an earlier attempt")
	return catalog.Drop(ctx, t.name)
}

// checkLost refuses to go on without records that the table has read. Of a source with cursors, that shows only at the end.
func (t *tableRun) checkLost(ctx context.Context) error {
	if t.pulled != nil {
		return nil
	}
	ranges, err := t.pipeline.source.Ranges(ctx, t.topic)
	if err != nil {
		return err
	}
	lost, err := t.replaces.lost(ctx, t.pipeline.source, t.listing().ID, ranges)
	if err == nil && lost != "" && !t.replaces.force {
		return requestErrorf(ErrRefused, "topic %s no longer holds %s, so rows that came from there would be lost; add --force to go on without them", t.topic, lost)
	}
	return err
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
