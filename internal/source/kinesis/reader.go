package kinesis

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

const (
	// readsAtOnce bounds a batch, at so many pages.
	readsAtOnce = 4
	// heartbeatMs is how often a quiet stream's cursor moves. Each move costs a commit, and without any a restart could not tell quiet from loss.
	heartbeatMs = 60 * 60_000
)

// reader is a pull.Reader. Only Wake is called beside Next.
type reader struct {
	client *client
	pace   pace
	woken  chan struct{}

	at cursor
	// givenMs is how far the cursor that was last given had come, and moved says that it differs by more than time.
	givenMs int64
	moved   bool

	about                 summary
	shards                []shard
	describedAt, listedAt time.Time
	// lanes has the shards that have not ended, but whose parents have.
	lanes map[string]*lane
}

// Next reads the shards that are due, those that have waited longest first, until it has a page's worth.
func (r *reader) Next(ctx context.Context) (pull.Batch, error) {
	due, err := r.await(ctx)
	if err != nil {
		return pull.Batch{}, err
	}
	before, empty := r.at.clone(), len(due) == len(r.lanes)
	var h harvest
	for size := 0; len(due) > 0 && size < pageBytes; {
		group := due[:min(readsAtOnce, len(due))]
		due = due[len(group):]
		pages, err := r.read(ctx, group)
		if err != nil {
			return pull.Batch{}, err
		}
		for i, p := range pages {
			r.advance(group[i], p, &h)
			size, empty = size+p.sizeBytes(), empty && p.atTip
		}
	}
	batch := pull.Batch{Messages: h.messages}
	// Only a listing that is later than the reads shows that no shard was left out of them.
	if r.moved || empty || time.Since(r.listedAt) >= r.pace.caughtUp {
		if err := r.survey(ctx); err != nil {
			return pull.Batch{}, err
		}
		if r.settled() {
			batch.AtEnd, batch.Through = empty && r.caughtUp(), r.through()
		}
	}
	if owedMs := r.owedMs(); len(h.steps) > 0 || r.moved || owedMs-r.givenMs >= heartbeatMs {
		batch.Cursor, r.givenMs, r.moved = cursors(before, h.steps, r.at.clone()), owedMs, false
	}
	return batch, nil
}

// await waits for the first shard that is behind, or if none is, for all. It returns those that are due.
func (r *reader) await(ctx context.Context) ([]*lane, error) {
	lanes := slices.SortedFunc(maps.Values(r.lanes), func(a, b *lane) int { return a.readAt.Compare(b.readAt) })
	for hurried, caughtUp := false, r.caughtUp(); ; {
		until := r.listedAt.Add(r.pace.behind) // Between a parent's end and its children's listing.
		for i, l := range lanes {
			if at := l.dueAt(r.pace, hurried); i == 0 || at.After(until) == caughtUp {
				until = at
			}
		}
		select {
		case <-ctx.Done():
			return nil, failure.Retriablef("stream %s: %w", r.client.name, ctx.Err())
		case <-r.woken:
			hurried = true
		case <-time.After(time.Until(until)):
			now := time.Now()
			return slices.DeleteFunc(lanes, func(l *lane) bool { return l.dueAt(r.pace, hurried).After(now) }), nil
		}
	}
}

func (r *reader) caughtUp() bool {
	for _, l := range r.lanes {
		if !l.caughtUp {
			return false
		}
	}
	return true
}

// read reads some shards side by side.
func (r *reader) read(ctx context.Context, lanes []*lane) ([]page, error) {
	pages, errs := make([]page, len(lanes)), make([]error, len(lanes))
	var reading sync.WaitGroup
	for i, l := range lanes {
		reading.Go(func() { pages[i], errs[i] = l.read(ctx, r.client, r.pace, r.at.Shards[l.id], r.at.FromMs) })
	}
	reading.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, r.explain(ctx, err)
		}
	}
	// Afterwards, since records may expire while they are asked for.
	return pages, r.checkGaps(ctx, r.about.retentionMs)
}

// explain prefers the cause to a refusal: a shard is also unknown if it has expired, or its stream was recreated.
func (r *reader) explain(ctx context.Context, refusal error) error {
	if failure.ClassOf(refusal) == failure.Fatal {
		r.describedAt = time.Time{}
		if err := r.survey(ctx); errors.Is(err, source.ErrGone) {
			return err
		}
	}
	return refusal
}

// advance moves a shard's place over a page.
func (r *reader) advance(l *lane, p page, h *harvest) {
	if !p.answered {
		return
	}
	at := h.take(l.id, r.at.Shards[l.id], r.at.FromMs, p.records)
	// A search for the oldest record begins at the edge of the retention, which is no sign of loss.
	if at.throughMs() > 0 || p.reachedMs > r.client.nowMs()-r.about.retentionMs+arrivalSlackMs {
		at.QuietMs = max(at.QuietMs, p.reachedMs)
	}
	seen := at.Last
	if n := len(p.records); n > 0 {
		seen = sequence(aws.ToString(p.records[n-1].SequenceNumber))
	}
	// Amazon ends a closed shard with its last page. Servers that imitate it may only list the number at which it ends,
	// which a shard that had nothing after the start never shows.
	at.Ended = p.last || l.end != "" && (seen.compare(l.end) >= 0 || p.atTip && seen == "" && (l.end == "0" || r.at.FromMs > 0 && !r.about.resharding))
	if at != (place{}) {
		r.at.Shards[l.id] = at
	}
	if at.Ended {
		r.moved = true
		delete(r.lanes, l.id)
	}
}

// through returns a time, on this machine's clock, up to which every shard has been read. It is zero if there is none.
func (r *reader) through() time.Time {
	throughMs := int64(math.MaxInt64)
	for id := range r.lanes {
		throughMs = min(throughMs, r.at.Shards[id].throughMs())
	}
	if throughMs == 0 || len(r.lanes) == 0 {
		return time.Time{}
	}
	return time.UnixMilli(throughMs - r.client.aheadMs.Load() - clockSlackMs)
}

// Wake cuts the poll interval short, as far as a shard's limit of reads allows.
func (r *reader) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// Done does nothing, since Kinesis drops records only by age.
func (*reader) Done(context.Context, string) error { return nil }

func (*reader) Close() {}
