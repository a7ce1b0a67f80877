package ingest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/source"
)

// ResetRequest asks to move a table's offsets.
type ResetRequest struct {
	Table string `json:"table"`
	// To is a source.Start, or offsets as PARTITION:OFFSET,...
	To     string `json:"to"`
	DryRun bool   `json:"dry_run"`
}

// target is where a reset leads: a start, or the offsets of some partitions.
type target struct {
	start   source.Start
	offsets map[int]int64
}

var offsetPair = regexp.MustCompile(`^\s*(\d{1,9})\s*[:=]\s*(\d{1,18})\s*$`)

func parseTarget(text string) (to target, err error) {
	pairs := strings.Split(text, ",")
	if !offsetPair.MatchString(pairs[0]) {
		if strings.TrimSpace(text) == "" {
			return to, errors.New("it is empty")
		}
		return to, to.start.UnmarshalText([]byte(text))
	}
	to.offsets = map[int]int64{}
	for _, pair := range pairs {
		parts := offsetPair.FindStringSubmatch(pair)
		if parts == nil {
			return to, fmt.Errorf("%q is not PARTITION:OFFSET", pair)
		}
		partition, _ := strconv.Atoi(parts[1])
		if _, twice := to.offsets[partition]; twice {
			return to, fmt.Errorf("partition %d is named twice", partition)
		}
		to.offsets[partition], _ = strconv.ParseInt(parts[2], 10, 64)
	}
	return to, nil
}

// Reset moves a table's offsets once, records that in its ledger, and has it try again if it had failed.
// Each shard that is held here moves its own partitions, in a commit of its own.
func (in *Ingester) Reset(ctx context.Context, request ResetRequest) (reset commit.Reset, _ error) {
	to, err := parseTarget(request.To)
	if err != nil {
		return reset, requestErrorf(ErrRefused, "where to reset to: %v; or give offsets, such as 0:200,1:17", err)
	}
	shards, err := in.fedShards(request.Table)
	if err != nil {
		return reset, err
	}
	shards = slices.DeleteFunc(shards, func(t *tableRun) bool { return !t.held() })
	reset = commit.Reset{Time: time.Now().UTC().Truncate(time.Millisecond), To: request.To, Moves: []commit.Move{}}
	each := func(dryRun bool) (commit.Reset, error) {
		done := []commit.Reset{reset}
		for _, t := range shards {
			own := reset
			err := t.exclusively(ctx, func(ctx context.Context) (bool, error) { return !dryRun, t.reset(ctx, to, &own, dryRun) })
			if err != nil && t.shards > 1 {
				err = fmt.Errorf("%s: %w", t.title(), err)
			}
			if done = append(done, own); err != nil {
				return MergeResets(done), err
			}
		}
		return MergeResets(done), nil
	}
	if len(shards) > 1 && !request.DryRun { // So that none moves if another refuses.
		if _, err := each(true); err != nil {
			return reset, err
		}
	}
	return each(request.DryRun)
}

func (t *tableRun) reset(ctx context.Context, to target, reset *commit.Reset, dryRun bool) error {
	w, err := t.open(ctx)
	if err != nil {
		return err
	}
	if t.relist(ctx); t.pulled != nil {
		return t.resetCursors(ctx, w, to, reset, dryRun)
	}
	log, err := t.survey(ctx, w)
	if err != nil {
		return err
	}
	offsets, err := t.targetOffsets(ctx, to, &w.ledger, log)
	if err != nil || offsets == nil {
		return err
	}
	ledger := w.ledger.Clone()
	rewound := planReset(&ledger, log, offsets, reset)
	for i := range ledger.Partitions {
		// The operator accepts whatever these partitions have lost so far.
		if _, named := to.offsets[i]; named || to.offsets == nil {
			ledger.Partitions[i].OverdueBefore, ledger.Partitions[i].ReadMs = 0, reset.Time.UnixMilli()
		}
	}
	if len(rewound) > 0 && w.shard.Appends() {
		retention, err := t.pipeline.source.TombstoneRetention(ctx, t.topic)
		if err != nil {
			return err
		}
		if retention > 0 || reset.NewLog || len(w.shard.Memo().Restarts) > 0 {
			return requestErrorf(ErrRefused, "table %s has no key, and its log was compacted or replaced, so going back would double or lose rows; run: tarn reingest %s", t.name, t.name)
		}
	}
	if dryRun {
		return nil
	}
	// Queries go to the committed table until the reset has landed, and the table is then loaded again.
	t.retire()
	defer w.hold(0)
	if err := w.supersede(ctx, &ledger, rewound, log); err != nil {
		return err
	}
	ledger.Resets = append(slices.Clone(ledger.Resets), *reset)
	ledger.RestartAges(reset.Time)
	skipped := max(ledger.Outcomes().Skipped-w.ledger.Outcomes().Skipped, 0)
	if err := w.rewind(ctx, ledger, rewound, reset.NewLog); err != nil {
		return err
	}
	t.idle.Store(nil)
	if err := w.commitNow(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	t.progress = nil
	t.counters.Skipped += skipped
	t.mu.Unlock()
	t.log.Warn("offsets were reset", "to", reset.To, "moves", fmt.Sprintf("%+v", reset.Moves))
	return nil
}

// rewind takes mu although the writer is retired, since a query or a status may have found it just before. They must not wait for the scan.
func (w *writer) rewind(ctx context.Context, ledger commit.Ledger, from map[int32]int64, newLog bool) error {
	rewinding, err := w.shard.PlanRewind(ctx, w.table, from)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shard.Rewind(rewinding)
	w.ledger, w.fresh = ledger, freshness{} // It may have gone back.
	if newLog {
		w.shard.Restart()
	}
	return nil
}

// targetOffsets returns each partition's offset after a reset, or nil if the reset is only of other shards.
func (t *tableRun) targetOffsets(ctx context.Context, to target, ledger *commit.Ledger, log logState) ([]int64, error) {
	offsets, err := t.resolve(ctx, to.start, log.ranges)
	if err != nil || to.offsets == nil {
		return offsets, err
	}
	for i := 0; !log.recreated && i < len(offsets); i++ {
		offsets[i] = ledger.Partitions[i].Next
	}
	concerned := log.recreated
	for partition, offset := range to.offsets {
		if partition >= len(offsets) {
			return nil, requestErrorf(ErrRefused, "topic %s has no partition %d; it has 0 to %d", t.topic, partition, len(offsets)-1)
		}
		offsets[partition], concerned = offset, concerned || t.owns(partition)
	}
	for i, r := range log.ranges {
		_, named := to.offsets[i]
		if !named && (!concerned || !t.owns(i)) { // What is named is checked by every shard, so that all nodes refuse it.
			continue
		}
		if offsets[i] < r.Start || offsets[i] > r.End || !named && !log.recreated && log.agreed[i] < offsets[i] {
			return nil, requestErrorf(ErrRefused, "partition %d of topic %s cannot resume at offset %d; give it one from %d to %d", i, t.topic, offsets[i], r.Start, r.End)
		}
	}
	if !concerned {
		return nil, nil
	}
	return offsets, nil
}

// planReset moves a ledger to the offsets, and describes that in reset. It returns the partitions that go back over what they have read.
func planReset(ledger *commit.Ledger, log logState, offsets []int64, reset *commit.Reset) map[int32]int64 {
	before, rewound := slices.Clone(ledger.Partitions), map[int32]int64{}
	if reset.NewLog = log.recreated; log.recreated {
		ledger.Recreate(log.topicID, offsets)
	}
	for i, offset := range offsets {
		if !ledger.Shard.Owns(i) {
			continue
		}
		p, from := &ledger.Partitions[i], int64(0)
		if i < len(before) {
			from = before[i].Next
		}
		if !log.recreated && log.agreed[i] < p.Next {
			reset.NewLog = true
			p.Move(log.agreed[i])
		}
		if offset < p.Next {
			rewound[int32(i)] = offset
		}
		if offset != from || offset != p.Next || log.recreated {
			reset.Moves = append(reset.Moves, commit.Move{Partition: int32(i), From: from, To: offset})
		}
		p.Move(offset)
	}
	return rewound
}

// supersede closes the open letters of offsets that will be read again.
func (w *writer) supersede(ctx context.Context, ledger *commit.Ledger, rewound map[int32]int64, log logState) error {
	if len(rewound) == 0 {
		return nil
	}
	restarts := w.shard.Memo().Restarts
	replacedMs := slices.Max(append([]int64{math.MinInt64}, restarts...))
	return deadletter.Each(ctx, w.run.pipeline.in.Lake, w.run.name, w.committed.Letters, func(l *deadletter.Letter) error {
		from, back := rewound[l.Partition]
		if back && l.Status == deadletter.Open && l.TopicID == ledger.TopicID && l.TimestampMs > replacedMs && from <= l.Offset && l.Offset < log.agreed[l.Partition] {
			l.Close(ledger, deadletter.Superseded, "")
			w.post(*l)
			p := &ledger.Partitions[l.Partition]
			p.DeadLettered--
			p.Earlier--
		}
		return nil
	})
}
