package kinesis

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

func (r *reader) resume(ctx context.Context, text string) (err error) {
	if r.at, err = parseCursor(text); err != nil {
		return err
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	r.givenMs = r.owedMs()
	return nil
}

// begin makes the first cursor. The latest place is kept as a time, because an iterator does not outlive a restart.
func (r *reader) begin(ctx context.Context, start source.Start) error {
	calledAt := time.Now()
	if err := r.look(ctx); err != nil {
		return err
	}
	nowMs := calledAt.UnixMilli() + r.client.aheadMs.Load()
	r.moved = true
	r.at = cursor{Version: cursorVersion, CreatedMs: r.about.createdMs, RetentionMs: r.about.retentionMs, BeganMs: nowMs, Shards: map[string]place{}}
	switch checkpoint, isCheckpoint := start.Checkpoint(); {
	case isCheckpoint:
		if err := r.adopt(ctx, checkpoint); err != nil {
			return err
		}
	case start.Latest():
		r.at.FromMs = nowMs
	case start.Timed():
		if fromMs := start.Time(time.UnixMilli(nowMs)).UnixMilli(); fromMs > nowMs-r.about.retentionMs {
			r.at.FromMs = min(fromMs, nowMs)
		}
	}
	return r.arrange(ctx)
}

func checkCheckpoint(c source.Checkpoint, stream string) error {
	switch {
	case len(c.Shards) == 0:
		return failure.Fatalf("start is a checkpoint of the Kafka topic %s; one of a stream is written %s,shardId-000000000000:SEQUENCE", c.Topic, stream)
	case c.Topic != stream:
		return failure.Fatalf("start is a checkpoint of stream %s, not of %s", c.Topic, stream)
	}
	return nil
}

// adopt goes on from where Hudi Streamer stopped. A shard that it does not name is read from its oldest record, unless it names a descendant.
func (r *reader) adopt(ctx context.Context, c source.Checkpoint) error {
	if err := checkCheckpoint(c, r.client.name); err != nil {
		return err
	}
	parents := map[string][]string{}
	for _, s := range r.shards {
		parents[s.id] = s.parents
	}
	var ancestors []string
	for _, id := range slices.Sorted(maps.Keys(c.Shards)) {
		last, end := sequence(c.Shards[id].Last), sequence(c.Shards[id].End)
		_, listed := parents[id]
		ancestors = append(ancestors, parents[id]...)
		switch {
		case end != "" && last.compare(end) >= 0:
			r.at.Shards[id] = place{Ended: true}
		case !listed:
			return failure.Fatalf("the checkpoint in start names %s, which stream %s does not have, or no longer; to go on without what it held, remove it from the checkpoint", id, r.client.name)
		case last != "":
			arrivalMs, held, err := r.client.find(ctx, id, last)
			if err != nil {
				return err
			} else if !held {
				return failure.Fatalf("the checkpoint in start has expired: %s of stream %s no longer holds record %s; to read that shard from its oldest record, remove it from the checkpoint",
					id, r.client.name, last)
			}
			r.at.Shards[id] = place{Last: last, ArrivalMs: arrivalMs}
		}
	}
	for i := 0; i < len(ancestors); i++ {
		if _, named := c.Shards[ancestors[i]]; !named && !r.at.Shards[ancestors[i]].Ended {
			r.at.Shards[ancestors[i]] = place{Ended: true}
			ancestors = append(ancestors, parents[ancestors[i]]...)
		}
	}
	return nil
}
