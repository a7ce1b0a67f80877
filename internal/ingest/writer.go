package ingest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// writer is a table as a pipeline.Stage: its shard, and the ledger that accounts for it.
type writer struct {
	run       *tableRun
	readers   map[int32]*Reader
	retention time.Duration // Of the topic's tombstones, if it is compacted.
	dirty     bool          // The ledger has moved since the last Freeze.
	frozen    bool          // A commit has begun and not landed.
	delivered bool          // The table of dead letters is in line with the committed ledger.
	ignored   bool          // The topic is no table.
	outdated  bool          // What other shards have done to the table calls for a new load.
	behind    bool          // The last commit was due to its size, not to the time.
	repack    *repack       // Asks the next commit to be thorough.
	rounds    chan compact.Effort
	claim     *claim
	warned    map[string]bool

	letters     []deadletter.Letter // For the next outbox.
	letterBytes int64
	openKeys    openKeys
	cursors     cursors

	// Only the supervisor's goroutine changes what follows, and holds mu to do so. Queries and status hold it to read.
	mu                sync.Mutex
	table             lake.Table
	shard             *table.Shard
	ledger, committed commit.Ledger
	// dirtySince and frozenSince are when the oldest uncommitted offsets were read.
	dirtySince, frozenSince time.Time
	fresh                   freshness // Others change it too.
}

func (w *writer) clean() bool { return !w.dirty && !w.frozen }

func (w *writer) addPartition() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.Partitions = append(w.ledger.Partitions, commit.Partition{})
}

func (w *writer) Decoder(partition int32) func(context.Context, []record.Message) (*cdc.Batch, int, error) {
	if w.readers[partition] == nil {
		w.readers[partition] = w.run.NewReader(w.run.topic, partition, w.run.pipeline.in.Registry, w.run.pipeline.in.Transforms)
		w.readers[partition].globbed = !w.run.byName
	}
	reader, stream := w.readers[partition], w.shard.Kind()
	return func(ctx context.Context, msgs []record.Message) (*cdc.Batch, int, error) {
		batch, err := reader.Read(ctx, msgs, stream)
		if err != nil {
			return nil, 0, err
		}
		return batch, len(batch.Ops), nil
	}
}

func (w *writer) Apply(ctx context.Context, partition int32, batch *cdc.Batch, peers pipeline.Peers) error {
	if batch.Bookkeeping && !w.run.byName && w.shard.Kind() == cdc.Unknown {
		w.ignored = true
		return errBookkeeping
	}
	if err := w.run.checkKey(batch); err != nil {
		return err
	}
	change, err := w.shard.Prepare(ctx, batch, surroundings{peers, w})
	if err != nil {
		return w.run.explainRekey(batch, err)
	}
	w.mu.Lock()
	result := w.shard.Apply(change)
	w.ledger.Partitions[partition].Add(outcomesOf(result))
	w.mu.Unlock()
	w.hold(w.shard.HeldBytes() + w.letterBytes)
	w.run.count(func(c *Counters) {
		c.Add(outcomesOf(result))
		c.Failovers += result.Failovers
		for rule, n := range batch.Adjusted {
			c.Adjusted[rule] += n
		}
	})

	if result.Failovers > 0 {
		w.warnOnce("commit times contradict log positions, as after a failover or restore; following the topic's order for those rows")
	}
	if batch.Kind == cdc.Changes && w.shard.Appends() && w.run.Table.Mode != History {
		w.warnOnce("the source table has no key, so this table is a log of its changes; for its rows, add a primary key or set table.key, and run tarn reingest")
	}
	if w.run.Table.Retention > 0 && w.shard.Kind() != cdc.Unknown && !w.shard.Appends() {
		w.warnOnce("table.retention is for tables without a key, so this one keeps all its rows")
	}
	for rule := range batch.Adjusted {
		w.warnOnce("a value does not fit its column: " + rule)
	}
	return nil
}

func outcomesOf(r table.Result) Outcomes {
	return Outcomes{Applied: r.Applied, Stale: r.Stale, Filtered: r.Filtered, Control: r.Control}
}

func (w *writer) Reject(partition int32, msg *record.Message, decoded bool, cause error) {
	stage := deadletter.StageDecode
	if decoded {
		stage = deadletter.StageTable
	} else if errors.Is(cause, errTransform) {
		stage = deadletter.StageTransform
	}
	letter := deadletter.New(w.run.letterName(), &w.ledger, partition, msg, stage, cause)
	w.post(letter)
	w.mu.Lock()
	w.shard.Pass(partition)
	w.ledger.Partitions[partition].DeadLettered++
	w.mu.Unlock()
	w.run.count(func(c *Counters) { c.DeadLettered++ })
	// One line for each commit, however many fail.
	if len(w.letters) == 1 {
		w.run.log.Warn("a record was dead-lettered; see tarn errors list", "partition", partition, "offset", msg.Offset, "cause", letter.Cause)
	}
}

// post puts a letter in the next outbox.
func (w *writer) post(letter deadletter.Letter) {
	w.openKeys.note(&letter)
	w.letters, w.letterBytes = append(w.letters, letter), w.letterBytes+letter.SizeBytes()
	w.hold(w.shard.HeldBytes() + w.letterBytes)
}

func (w *writer) Retrying() { w.run.count(func(c *Counters) { c.DecodeRetries++ }) }

func (w *writer) warnOnce(message string) {
	if !w.warned[message] {
		w.warned[message] = true
		w.run.log.Warn(message)
	}
}

func (w *writer) hold(sizeBytes int64) { w.run.pipeline.in.budget.update(w.claim, sizeBytes) }

func (w *writer) Advance(partition int32, to source.Position, markers, absent int64) {
	passed := Outcomes{Control: markers, Absent: absent}
	w.run.count(func(c *Counters) { c.Add(passed) })
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &w.ledger.Partitions[partition]
	if to.Cursor != nil {
		if w.noteCursor(partition, to.Cursor); to.Offset == p.Next {
			w.run.moved.ring()
			return
		}
	}
	p.Add(passed)
	if p.Next, p.Epoch = to.Offset, to.Epoch; w.dirtySince.IsZero() {
		w.dirtySince = time.Now()
	}
	w.dirty = true
	w.passMarks()
	w.run.moved.ring()
}

func (w *writer) Full() bool {
	rows, sizeBytes := w.shard.Hot()
	rows, sizeBytes = rows+len(w.letters), sizeBytes+w.letterBytes
	limits := w.run.Table.Commit
	return w.outdated || w.racesForIDs() || rows >= limits.Rows || sizeBytes >= int64(limits.Bytes) || w.run.pipeline.in.budget.full(w.claim, rows > 0, w.frozen)
}

// racesForIDs reports whether to commit new columns before another shard gives their ids to its own. One that has had to
// replay comes due after the others, and would lose for as long as they gain a column in each interval.
func (w *writer) racesForIDs() bool {
	return w.run.overtaken && w.dirty && w.shard.LastFieldID() > w.table.State().LastFieldID
}

// queryable reports whether the table exists yet, in the catalog or in memory.
func (w *writer) queryable() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.table.State().Version != "" || w.shard.Kind() != cdc.Unknown
}

func (w *writer) view() *table.View {
	w.mu.Lock()
	defer w.mu.Unlock()
	view := *w.shard.View(w.table)
	if w.shard.Upserts() {
		view.Index = w
	}
	view.FreshAsOf = w.fresh.rows
	return &view
}

// status describes the table with its hot rows, or as committed.
func (w *writer) status(committed bool) TableStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := describe(w.run.name, Running, w.table.State(), &w.committed)
	if committed {
		return status
	}
	memo := w.shard.Memo()
	status.setSchema(w.shard.Schema(), memo.Key)
	status.Rows, status.HotRows, status.Outcomes = memo.LiveRows, w.shard.HotRows(), w.ledger.Outcomes()
	if status.UncommittedSince = w.frozenSince; w.frozenSince.IsZero() {
		status.UncommittedSince = w.dirtySince
	}
	for i, p := range w.ledger.Partitions {
		if i == len(status.Partitions) {
			status.Partitions = append(status.Partitions, newPartitionStatus(i, 0))
		}
		status.Partitions[i].NextOffset = p.Next
	}
	return status
}
