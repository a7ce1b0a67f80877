package forward

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

const (
	// markInterval is how often offsets are stored, and so about how much a crash repeats.
	markInterval = time.Second
	// renewInterval is how often they are stored again unchanged, so that they do not expire, and copied to the memory.
	renewInterval = time.Minute
)

// memoryVersion is the newest format of the memory that this build reads, and the one that it writes.
const memoryVersion = 1

// remembered is the content of a Memory. Kafka forgets a group after a week without
// commits, and starting over then would repeat the topic, or from its end skip part of it.
type remembered struct {
	Version int              `json:"version"`
	Marks   []rememberedMark `json:"marks"`
	// Topics are the names and globs that were being read.
	Topics []string `json:"topics"`
	Gaps   []Gap    `json:"gaps,omitempty"`
}

type rememberedMark struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Epoch     int32  `json:"epoch,omitempty"`
	Note      string `json:"note"`
}

func recall(memory Memory) (r remembered, _ error) {
	text, err := memory.Load()
	if err != nil || text == nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); r.Version > memoryVersion {
		return r, failure.Fatalf("the copy of the offsets in data_dir/forward (version %d) was written by a newer tarn; upgrade this one", r.Version)
	} else if err != nil {
		return r, fmt.Errorf("the copy of the offsets in data_dir/forward is damaged (%w); remove it, and the consumer group's offsets serve alone", err)
	}
	return r, nil
}

func (r remembered) marks() (marks []source.Mark) {
	for _, m := range r.Marks {
		marks = append(marks, source.Mark{Topic: m.Topic, Partition: m.Partition, Position: source.Position{Offset: m.Offset, Epoch: m.Epoch}, Note: m.Note})
	}
	return marks
}

// marker stores cursors in the consumer group. It is safe for concurrent use.
type marker struct {
	*Forwarder
	source  Source
	cursors *cursors
	failing atomic.Bool

	turn      chan struct{} // Held for one store, so that none overtakes a later one.
	renewedAt time.Time
}

// store returns nil once the group has the cursors as they were at the call. With renew, the memory is brought up to date too.
func (m *marker) store(ctx context.Context, renew bool) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return failure.Retriablef("store offsets: %w", ctx.Err())
	}
	marks, changed := m.cursors.marks(m.Subscription)
	renew = renew || time.Since(m.renewedAt) >= renewInterval
	if len(marks) == 0 || !changed && !renew && !m.failing.Load() {
		return nil
	}
	if renew {
		m.renewedAt = time.Now()
		m.remember(marks)
	}
	err := m.source.StoreMarks(ctx, m.consumerGroup(), marks)
	if m.failing.Store(err != nil); err == nil && m.Mirror != "" {
		shown := slices.Clone(marks)
		for i := range shown {
			shown[i].Note = ""
		}
		_ = m.source.StoreMarks(ctx, m.Mirror, shown) // Only dashboards read it.
	}
	return err
}

func (m *marker) remember(marks []source.Mark) {
	r := remembered{Version: memoryVersion, Topics: m.Subscription.Topics, Gaps: m.Status().Gaps}
	if _, cursored := m.source.(Cursored); cursored {
		marks = nil // They do not expire, and mean nothing without their cursors.
	}
	for _, mark := range marks {
		r.Marks = append(r.Marks, rememberedMark{mark.Topic, mark.Partition, mark.Offset, mark.Epoch, mark.Note})
	}
	text, _ := json.Marshal(r) // Plain values.
	// A full disk must not stop the spool from draining.
	if err := m.Memory.Store(text); err != nil {
		m.Log.Warn("cannot keep a copy of the offsets", "error", err)
	}
}

// run stores offsets until ctx ends, or that is refused.
func (m *marker) run(ctx context.Context) error {
	for sleep(ctx, markInterval) {
		if err := m.waits.Retry(ctx, "offsets", func() error { return m.store(ctx, false) }); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
