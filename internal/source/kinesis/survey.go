package kinesis

import (
	"context"
	"slices"
	"time"
)

// describeInterval spares DescribeStreamSummary, of which a whole account has twenty calls a second.
const describeInterval = 30 * time.Second

// look learns how the stream stands.
func (r *reader) look(ctx context.Context) error {
	shards, err := r.client.list(ctx)
	if err != nil {
		return err
	}
	same := slices.EqualFunc(shards, r.shards, func(a, b shard) bool { return a.id == b.id && a.end == b.end })
	if !same || r.about.resharding || time.Since(r.describedAt) >= describeInterval {
		if r.about, err = r.client.describe(ctx); err != nil {
			return err
		}
		r.describedAt = time.Now()
	}
	r.shards, r.listedAt = shards, time.Now()
	return nil
}

// survey looks at the stream, makes sure that it continues the cursor, and finds the shards to read.
func (r *reader) survey(ctx context.Context) error {
	if err := r.look(ctx); err != nil {
		return err
	}
	return r.arrange(ctx)
}

func (r *reader) arrange(ctx context.Context) error {
	if r.at.CreatedMs != r.about.createdMs {
		return r.client.gonef("it was deleted and created again at %s, so what the old one held after %s is lost", timeText(r.about.createdMs), timeText(r.oldestMs()))
	}
	listed := make(map[string]bool, len(r.shards))
	for _, s := range r.shards {
		listed[s.id] = true
	}
	for id, at := range r.at.Shards {
		if !listed[id] && !at.Ended {
			return r.client.gonef("%s was closed and has expired, with whatever it held after %s", id, at.describe())
		}
	}
	lanes := make(map[string]*lane, len(r.lanes))
	for _, s := range r.shards {
		if r.at.Shards[s.id].Ended || slices.ContainsFunc(s.parents, func(id string) bool { return listed[id] && !r.at.Shards[id].Ended }) {
			continue
		}
		if lanes[s.id] = r.lanes[s.id]; lanes[s.id] == nil {
			lanes[s.id] = &lane{limit: firstLimit}
		}
		lanes[s.id].shard = s
	}
	r.lanes = lanes
	if err := r.checkGaps(ctx, min(r.at.RetentionMs, r.about.retentionMs)); err != nil {
		return err
	}
	if r.at.RetentionMs != r.about.retentionMs {
		r.at.RetentionMs, r.moved = r.about.retentionMs, true
	}
	for id := range r.at.Shards {
		// A child that has no place of its own yet is measured from its parents'.
		if !listed[id] && !slices.ContainsFunc(r.shards, func(s shard) bool { return slices.Contains(s.parents, id) && r.at.Shards[s.id] == place{} }) {
			delete(r.at.Shards, id)
		}
	}
	return nil
}

// settled reports whether each shard that has ended has a child in the listing, which may lag.
func (r *reader) settled() bool {
	parents := map[string]bool{}
	for _, s := range r.shards {
		for _, id := range s.parents {
			parents[id] = true
		}
	}
	return !slices.ContainsFunc(r.shards, func(s shard) bool { return r.at.Shards[s.id].Ended && !parents[s.id] })
}
