package ingest

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pipeline"
)

// mirrorRefresh is well inside the week after which Kafka forgets the offsets of a group without members.
const mirrorRefresh = time.Hour

func groupOf(pipeline string) string { return "tarn-" + pipeline }

// mirror is what was last stored in the consumer group for a shard.
type mirror struct {
	offsets []int64
	at      time.Time
}

// tend does for each shard that is held here what must not depend on its loop: it mirrors the
// committed offsets, and follows the end of a log that is not being read.
func (p *pipelineRun) tend(ctx context.Context) {
	for _, t := range p.in.runs() {
		if t.pipeline != p || t.replaces != nil || !t.held() || ctx.Err() != nil {
			continue
		}
		status := t.status()
		if status.State == Waiting || status.State == Paused || status.State == Failed {
			if ranges, err := p.source.Ranges(ctx, t.topic); err == nil {
				t.noteEnds(ranges)
			}
		}
		if err := t.mirror(ctx, status); failure.ClassOf(err) != failure.Retriable { // The next tick retries the others.
			t.warnUnmirrored(ctx, err)
		}
	}
}

// lastMirrorTimeout keeps a source that is down from holding up a stop.
const lastMirrorTimeout = 3 * time.Second

// mirrorLast retries for a while, since no tick follows. A Kafka cluster's first use of a group has to create its offsets topic.
func (t *tableRun) mirrorLast(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	lastCtx, cancel := context.WithTimeout(ctx, lastMirrorTimeout)
	defer cancel()
	quiet := pipeline.NewWaits(slog.New(slog.DiscardHandler))
	t.warnUnmirrored(ctx, quiet.Retry(lastCtx, "the consumer group", func() error { return t.mirror(lastCtx, t.status()) }))
}

// mirror stores the offsets of the shard's own partitions.
func (t *tableRun) mirror(ctx context.Context, status TableStatus) error {
	var offsets []int64
	for _, partition := range status.Partitions {
		for len(offsets) < int(partition.Partition) {
			offsets = append(offsets, -1)
		}
		offsets = append(offsets, partition.CommittedOffset)
	}
	t.mu.Lock()
	last := t.mirrored
	t.mu.Unlock()
	if status.LastCommit.IsZero() || status.State == Ignored || slices.Equal(offsets, last.offsets) && time.Since(last.at) < mirrorRefresh {
		return nil
	}
	err := t.pipeline.source.Mirror(ctx, groupOf(t.pipeline.Name), t.topic, offsets)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.mirrored = mirror{offsets, time.Now()}
	}
	return err
}

// warnUnmirrored is all that a failure costs: the group is for lag dashboards only.
func (t *tableRun) warnUnmirrored(ctx context.Context, err error) {
	p := t.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && time.Since(p.mirrorWarnedAt) > mirrorRefresh && ctx.Err() == nil {
		p.mirrorWarnedAt = time.Now()
		t.log.Warn("cannot mirror offsets; ingest does not depend on that", "error", err)
	}
}
