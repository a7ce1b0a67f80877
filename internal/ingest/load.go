package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// open returns the table's writer, which it loads from the table alone if there is none.
func (t *tableRun) open(ctx context.Context) (*writer, error) {
	w := t.writer.Load()
	if w == nil {
		stored, err := t.loadTable(ctx)
		if err != nil {
			return nil, err
		}
		if stored, err = t.shardOf(stored); err != nil {
			return nil, err
		}
		shard, ledger, err := commit.Recover(ctx, stored, table.Settings{
			Order: t.Table.Order, History: t.Table.Mode == History, Shape: t.Transform.Shape(), Indexes: t.pipeline.in.Indexes,
		})
		if err != nil {
			return nil, err
		}
		defer func() {
			if t.writer.Load() == nil {
				shard.Close()
			}
		}()
		found := shard.Memo()
		if found.ForgottenMs > ledger.ForgottenMs {
			t.log.Warn("another engine has rewritten the table's files, which drops tarn's record of earlier deletes; replaying an older dead letter whose key has no row now needs --force")
		}
		// A compaction commits this ledger again, and must not undo what the load has learnt of other engines' work.
		ledger.ForgottenMs, ledger.LiveRows, ledger.OffsetSum = found.ForgottenMs, found.LiveRows, found.OffsetSum
		w = &writer{
			run: t, table: stored, shard: shard, ledger: ledger, committed: ledger.Clone(), fresh: freshness{rows: ledger.Fresh},
			readers: map[int32]*Reader{}, warned: map[string]bool{}, openKeys: openKeys{}, cursors: newCursors(), claim: newClaim(), rounds: make(chan compact.Effort, 1),
		}
		if ledger.Outcomes().DeadLettered > 0 && (len(ledger.Key) > 0 || ledger.Kind == cdc.Unknown) {
			err := LetterFilter{}.each(ctx, t.pipeline.in.Lake, t.letterName(), ledger.Letters, func(l *deadletter.Letter) error {
				w.openKeys.note(l)
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		w.ledger.Pipeline = t.pipeline.Name
		t.writer.Store(w)
		t.pipeline.in.stored.release(t.name, t.part())
	}
	if w.committed.CommitID != "" && !w.delivered {
		if err := w.deliver(ctx, w.table, w.committed.Letters); err != nil {
			return nil, err
		}
		w.noteDelivered()
	}
	return w, nil
}

// part says which of its table's shards the run feeds. It is zero for the only one.
func (t *tableRun) part() lake.Shard {
	if t.shards <= 1 {
		return lake.Shard{}
	}
	return lake.Shard{Index: t.shard, Count: t.shards}
}

// shardOf returns the run's shard of a table, if the run may feed it.
func (t *tableRun) shardOf(whole lake.Table) (lake.Table, error) {
	ledger, err := commit.ReadLedger(whole.State())
	if err != nil {
		return nil, err
	}
	if ledger.CommitID != "" && ledger.Topic != t.topic {
		return nil, failure.Fatalf("the table is fed by topic %q, and cannot take topic %q too; give one of them another table.name", ledger.Topic, t.topic)
	}
	if err := t.checkKind(&ledger); err != nil {
		return nil, err
	}
	shard, err := commit.Shard(whole, t.shard, t.shards)
	if errors.Is(err, commit.ErrShardCount) {
		err = fmt.Errorf("%w %s", err, t.letterName())
	}
	return shard, err
}

// loadTable returns the whole table.
func (t *tableRun) loadTable(ctx context.Context) (stored lake.Table, err error) {
	switch {
	case t.replaces == nil:
		stored, err = t.pipeline.in.loadAs(ctx, t.name, t.Table.Format)
	case t.replaces.beside != nil:
		stored, err = t.replaces.beside.Reload(ctx)
	default:
		stored, err = t.replaces.table.Beside(ctx, t.name)
	}
	if err != nil {
		return nil, err
	}
	return stored.With(t.Table.Layout), nil
}

// attach returns a writer whose ledger the source can continue.
func (t *tableRun) attach(ctx context.Context) (*writer, error) {
	if t.writer.Load() == nil {
		t.setState(Loading, nil)
	}
	w, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.checkMadeWith(&w.committed); err != nil {
		return nil, err
	}
	if t.pulled != nil {
		return w, t.attachCursors(ctx, w)
	}
	// Before the survey, so that a run which stops at the survey's ends reaches it.
	first := mark{time.Now(), t.pipeline.source.Ends(ctx, []string{t.topic})[0]}
	log, err := t.survey(ctx, w)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	if t.bounded && t.ends == nil {
		for _, r := range log.ranges {
			t.ends = append(t.ends, r.End)
		}
	}
	t.mu.Unlock()
	if err := t.checkGaps(&w.ledger, log); err != nil {
		return nil, err
	}
	if first.Err == nil && first.ID == log.topicID {
		w.aim(first)
	}
	if w.retention, err = t.pipeline.source.TombstoneRetention(ctx, t.topic); failure.ClassOf(err) == failure.Retriable {
		return nil, err
	} else if err != nil {
		w.warnOnce("cannot tell whether the topic is compacted, so deletes that expire unread would go unnoticed: " + err.Error())
	}
	for i := 0; w.retention > 0 && w.committed.CommitID != "" && i < len(w.ledger.Partitions); i++ {
		if !t.owns(i) {
			continue
		}
		w.mu.Lock()
		w.ledger.Partitions[i].ReadMs = cmp.Or(w.ledger.Partitions[i].ReadMs, w.committed.Time.UnixMilli())
		w.mu.Unlock()
	}
	if w.committed.CommitID == "" && !t.pipeline.Source.Subscription().Start.Earliest() {
		// Where the table starts must be stored at once, or a restart would work it out again and skip what came between.
		return w, w.commitNow(ctx)
	}
	return w, nil
}

// checkMadeWith refuses settings that a table cannot change to.
func (t *tableRun) checkMadeWith(ledger *commit.Ledger) error {
	if key := ledger.Key; len(t.Table.Key) > 0 && ledger.Kind != cdc.Unknown &&
		!slices.Equal(slices.Sorted(slices.Values(t.Table.Key)), slices.Sorted(slices.Values(key))) {
		return failure.Fatalf("table.key is %q, but the table was made with the key %q; restore the setting, or run: tarn reingest %s", t.Table.Key, key, t.name)
	}
	if history := t.Table.Mode == History; history != ledger.History && (ledger.Kind != cdc.Unknown || ledger.History) {
		return failure.Fatalf("table.mode is not the one that the table was made with; restore the setting, or run: tarn reingest %s", t.name)
	}
	return nil
}

// logState is how a topic stands against a ledger.
type logState struct {
	topicID   string
	ranges    []source.Range
	recreated bool
	// agreed has, for each partition, the offset up to which the log is the one that was read.
	agreed []int64
}

// survey asks the source about the topic, and gives the writer's ledger every partition.
func (t *tableRun) survey(ctx context.Context, w *writer) (log logState, err error) {
	if log.ranges, err = t.pipeline.source.Ranges(ctx, t.topic); err != nil {
		return log, err
	}
	if err := t.checkPartitions(len(log.ranges)); err != nil {
		return log, err
	}
	if log.topicID = t.listing().ID; w.ledger.Topic == "" {
		if err := t.begin(ctx, w, log); err != nil {
			return log, err
		}
	}
	t.noteEnds(log.ranges)
	if known := w.ledger.TopicID; known != "" && log.topicID != "" && known != log.topicID || len(w.ledger.Partitions) > len(log.ranges) {
		log.recreated = true
		return log, nil
	}
	for len(w.ledger.Partitions) < len(log.ranges) {
		w.addPartition()
	}
	log.agreed, err = t.pipeline.source.Agreed(ctx, t.topic, w.ledger.Positions())
	for i := range log.agreed {
		log.agreed[i] = min(log.agreed[i], log.ranges[i].End)
	}
	return log, err
}

// begin finds where a new table starts.
func (t *tableRun) begin(ctx context.Context, w *writer, log logState) error {
	starts, err := t.resolve(ctx, t.start, log.ranges)
	if err != nil {
		return err
	}
	if t.replaces != nil {
		t.replaces.adjust(starts, log)
	}
	w.begin(log.topicID, starts)
	return nil
}

// resolve returns each partition's offset at a start.
func (t *tableRun) resolve(ctx context.Context, start source.Start, ranges []source.Range) ([]int64, error) {
	return start.Resolve(t.topic, ranges, func(at time.Time) ([]int64, error) { return t.pipeline.source.OffsetsAt(ctx, t.topic, at) })
}
