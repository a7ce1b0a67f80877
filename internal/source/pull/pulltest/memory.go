package pulltest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// Memory is a source in memory, and the Stream of it. Set its fields before use.
type Memory struct {
	Topic source.Topic
	// Queue makes Done delete.
	Queue bool
	// BatchRecords is the most that a batch holds, and PaddingBytes is added to each cursor.
	BatchRecords, PaddingBytes int
	// Poll is how long a reader at the end waits, unless it is woken.
	Poll time.Duration
	// OnDone, if set, sees each Done, with the number of records before its cursor.
	OnDone func(partition int32, records int)

	mu    sync.Mutex
	logs  map[int32][]record.Message
	done  map[int32]int
	fault error
}

// NewMemory returns an empty source.
func NewMemory(topic string, partitions int32) *Memory {
	return &Memory{
		Topic: source.Topic{Name: topic, Partitions: partitions}, BatchRecords: 4, Poll: 2 * time.Millisecond,
		logs: map[int32][]record.Message{}, done: map[int32]int{},
	}
}

// Add appends records to a partition.
func (m *Memory) Add(partition int32, values ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		m.logs[partition] = append(m.logs[partition], record.Message{TimestampMs: time.Now().UnixMilli(), Value: []byte(value)})
	}
}

// Reorder shuffles the records after a partition's first few, as a queue does with those that were not committed.
func (m *Memory) Reorder(partition int32, after int, r *rand.Rand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rest := m.logs[partition][after:]
	r.Shuffle(len(rest), func(i, j int) { rest[i].Value, rest[j].Value = rest[j].Value, rest[i].Value })
}

// Fail makes every call return err, until it is called with nil.
func (m *Memory) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = err
}

// Released returns how many of a partition's records the source has been told to let go of.
func (m *Memory) Released(partition int32) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.done[partition]
}

// Consumes implements pull.Consumer.
func (m *Memory) Consumes() bool { return m.Queue }

// Topics implements pull.Stream.
func (m *Memory) Topics(context.Context) ([]source.Topic, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return []source.Topic{m.Topic}, m.fault
}

// Open implements pull.Stream.
func (m *Memory) Open(_ context.Context, _ source.Topic, partition int32, cursor string, start source.Start) (_ pull.Reader, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, log := &memoryReader{Memory: m, partition: partition, woken: make(chan struct{}, 1)}, m.logs[partition]
	switch {
	case m.fault != nil:
		return nil, m.fault
	case cursor != "":
		r.next, err = parseCursor(cursor)
	case start.Latest():
		r.next = len(log)
	case !start.Earliest():
		for at := start.Time(time.Now()).UnixMilli(); r.next < len(log) && log[r.next].TimestampMs < at; {
			r.next++
		}
	}
	if m.Queue {
		r.next = max(r.next, m.done[partition])
	}
	return r, err
}

// Close implements pull.Stream. The source stays as it is.
func (m *Memory) Close() {}

func parseCursor(cursor string) (next int, _ error) {
	if _, err := fmt.Sscanf(cursor, "v1:%d", &next); err != nil {
		return 0, failure.Fatalf("the cursor %.20q is not of version 1; upgrade tarn", cursor)
	}
	return next, nil
}

type memoryReader struct {
	*Memory
	partition int32
	next      int
	atEnd     bool
	woken     chan struct{}
}

func (r *memoryReader) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *memoryReader) Next(ctx context.Context) (pull.Batch, error) {
	if r.atEnd {
		select {
		case <-time.After(r.Poll):
		case <-r.woken:
		case <-ctx.Done():
			return pull.Batch{}, ctx.Err()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fault != nil {
		return pull.Batch{}, r.fault
	}
	from, log := r.next, r.logs[r.partition]
	r.next = min(from+r.BatchRecords, len(log))
	r.atEnd = r.next == len(log)
	b := pull.Batch{Messages: slices.Clone(log[from:r.next]), AtEnd: r.atEnd, Cursor: func(n int) string {
		return fmt.Sprintf("v1:%d;%s", from+n, strings.Repeat(".", r.PaddingBytes))
	}}
	if !r.atEnd {
		b.Through = time.UnixMilli(log[r.next].TimestampMs).Add(-time.Nanosecond)
	}
	return b, nil
}

func (r *memoryReader) Done(_ context.Context, cursor string) error {
	next, err := parseCursor(cursor)
	if err != nil {
		return err
	}
	if r.OnDone != nil {
		r.OnDone(r.partition, next)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fault == nil {
		r.done[r.partition] = max(r.done[r.partition], next)
	}
	return r.fault
}
