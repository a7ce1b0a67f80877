package ingest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// errBookkeeping ends the run of a topic that a glob caught, but that is no table.
var errBookkeeping = errors.New("the topic carries a connector's own records")

// ingest feeds the table, and loads it again whenever it changes under the writer.
// If it leaves a writer, that has nothing uncommitted.
func (t *tableRun) ingest(ctx context.Context) error {
	for fences := (fences{}); ; {
		if t.checkPartitions(int(t.listing().Partitions)) != nil {
			t.relist(ctx) // An operator may just have added some.
			if err := t.checkPartitions(int(t.listing().Partitions)); err != nil {
				return err
			}
		}
		var w *writer
		err := t.waits.Retry(ctx, "table", func() (err error) {
			w, err = t.attach(ctx)
			return err
		})
		if err == nil {
			err = t.feed(ctx, w)
		}
		migration, migrates := errors.AsType[*table.Migration](err)
		if migrates {
			err = t.migrate(ctx, w, migration)
		}
		if w := t.writer.Load(); w != nil && (!w.clean() || errors.Is(err, commit.ErrChanged)) {
			t.retire()
		}
		switch {
		case errors.Is(err, commit.ErrChanged) && ctx.Err() == nil:
			t.log.Warn("another writer changed the table; loading it again and replaying from its ledger")
			t.overtaken = t.shards > 1
			if t.pipeline.in.clustered() && (w == nil || !w.outdated) && !errors.Is(err, commit.ErrClash) {
				if err := t.standBack(ctx, fences.note(time.Now())); err != nil {
					return err
				}
			}
		case errors.Is(err, source.ErrGone):
			return t.explainGone(ctx, w, err)
		case errors.Is(err, errBookkeeping):
			return errors.Join(err, t.dropIfEmpty(ctx, w))
		case !migrates || err != nil:
			return err
		}
	}
}

func (t *tableRun) feed(ctx context.Context, w *writer) error {
	topic := t.listing()
	feed := watchedFeed{t.openFeed(topic), w}
	defer feed.Close()
	settings := pipeline.Settings{Topic: t.topic, CommitInterval: time.Duration(t.Table.Commit.Interval), Policy: t.Decode.Policy, Paused: t.paused.Load}
	settings.Gentle = t.pipeline.in.gentle
	if t.pipeline.in.clustered() {
		settings.StopGrace, settings.Abandon, settings.CommitAtOnce = handOverGrace, errLost, t.claim(ctx, w)
	}
	loop := pipeline.New[*cdc.Batch](settings, feed, w, t.waits)
	for i, at := range w.positions() {
		loop.Add(at, t.end(i))
	}
	t.loop.Store(loop)
	t.unsaved.Store(false)
	defer t.loop.Store(nil)
	t.setState(Running, nil)
	t.log.Info("ingesting", "topic", t.topic, "partitions", len(w.ledger.Partitions), "rows", w.shard.Memo().LiveRows)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var uneven error
	grow := func() {
		now := t.listing()
		if uneven = cmp.Or(uneven, t.checkPartitions(max(int(now.Partitions), len(w.ledger.Partitions)))); uneven != nil {
			stop()
			return
		}
		for now.ID == topic.ID && len(w.ledger.Partitions) < int(now.Partitions) {
			loop.Add(source.Position{}, t.end(len(w.ledger.Partitions)))
			w.addPartition()
		}
	}
	grow()
	var watching sync.WaitGroup
	defer watching.Wait()
	watchCtx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watching.Go(func() {
		for {
			select {
			case <-t.grown:
				loop.Do(watchCtx, grow)
			case <-w.shard.Crowded():
				loop.Do(watchCtx, w.shard.Trim)
			case <-w.claim.changed:
				loop.Do(watchCtx, func() {}) // It then asks again whether the writer is full.
			case <-watchCtx.Done():
				return
			}
		}
	})
	// A table that is being built to replace another is left as it is: the two will share files.
	if t.replaces == nil {
		o := &owner{w: w, loop: loop, feeding: watchCtx}
		t.owner.Store(o)
		defer t.owner.Store(nil)
		watching.Go(func() { t.keepUp(*o) })
	}
	err := loop.Run(ctx)
	if uneven != nil && errors.Is(err, pipeline.ErrUnfinished) {
		return uneven
	}
	return cmp.Or(err, uneven)
}

func (t *tableRun) openFeed(topic source.Topic) source.Feed {
	if t.pulled == nil {
		return t.pipeline.source.Open(topic)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress = nil // Its ends are numbers that the last feed gave.
	return t.pulled.OpenUntil(topic, t.until)
}

// end returns where to stop reading a partition, which for another shard's is before it begins.
func (t *tableRun) end(partition int) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.owns(partition):
	case !t.bounded:
		return pipeline.NoEnd
	case t.pulled != nil:
		return pipeline.FeedsEnd
	case partition < len(t.ends):
		return t.ends[partition]
	}
	return 0
}

// retire lets go of the writer, if there is one, and keeps the status of what it committed.
func (t *tableRun) retire() {
	w := t.writer.Load()
	if w == nil {
		return
	}
	if !w.clean() {
		t.unsaved.Store(true)
	}
	w.noteIdle()
	status := w.status(true)
	t.mu.Lock()
	status.State, status.Error = t.last.State, t.last.Error
	t.last = status
	t.mu.Unlock()
	t.pipeline.in.stored.forget()
	t.writer.Store(nil)
	w.shard.Close()
	w.hold(0)
}

// dropIfEmpty removes the table that only stored where to start, of a topic that turns out to be no table.
// One shard cannot tell that the others are empty too.
func (t *tableRun) dropIfEmpty(ctx context.Context, w *writer) error {
	if state := w.table.State(); t.shards > 1 || state.Version == "" || len(state.Data) > 0 || w.committed.Outcomes().Total() > 0 {
		return nil
	}
	return t.waits.Retry(ctx, "table", func() error { return t.pipeline.in.Lake.Drop(ctx, t.name) })
}
