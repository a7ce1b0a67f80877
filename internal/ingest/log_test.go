package ingest_test

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// A memoryLog is one topic as an ingest.Source. It has no sockets, so it can run on
// synctest's clock; the Kafka protocol is tested in source/kafka, cli and e2e.
type memoryLog struct {
	mu         sync.Mutex
	id         string
	hidden     bool
	retention  time.Duration
	partitions []*logPartition
	feeds      []*logFeed
	clockMs    int64
	chunkSize  func() int
	unlisted   atomic.Bool // While it is true, listing the topics fails.
}

type logPartition struct {
	source.Range
	messages []record.Message
	markers  []int64
	open     int64 // The offsets past End, behind an open transaction.
}

const topic = "t"

func newLog(partitions int) *memoryLog {
	l := &memoryLog{id: "first", clockMs: 1_000_000, chunkSize: func() int { return 1000 }}
	for range partitions {
		l.partitions = append(l.partitions, new(logPartition))
	}
	return l
}

func (l *memoryLog) change(partition int, f func(p *logPartition)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f(l.partitions[partition])
	for _, feed := range l.feeds {
		feed.wake()
	}
}

func nullable(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// send appends a message; "" is a null key or value.
func (l *memoryLog) send(partition int, key, value string) {
	l.post(message{partition: partition, key: key, value: value})
}

// post appends messages, each a millisecond after the last.
func (l *memoryLog) post(messages ...message) {
	for _, m := range messages {
		l.change(m.partition, func(p *logPartition) {
			l.clockMs++
			sent := record.Message{Offset: p.End, TimestampMs: l.clockMs, Key: nullable(m.key), Value: nullable(m.value), Headers: m.headers}
			if m.header != "" {
				sent.Headers = []record.Header{{Key: m.header, Value: []byte("{}")}}
			}
			p.messages = append(p.messages, sent)
			p.End++
		})
	}
}

// abort leaves so many absent offsets and a marker.
func (l *memoryLog) abort(partition int, records int64) {
	l.change(partition, func(p *logPartition) {
		p.markers = append(p.markers, p.End+records)
		p.End += records + 1
	})
}

func (l *memoryLog) hide(hidden bool) { l.change(0, func(*logPartition) { l.hidden = hidden }) }

func (l *memoryLog) Topics(context.Context) ([]source.Topic, error) {
	if l.unlisted.Load() {
		return nil, failure.Retriablef("the brokers are down")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hidden {
		return nil, nil
	}
	return []source.Topic{{Name: topic, ID: l.id, Partitions: int32(len(l.partitions))}}, nil
}

func (l *memoryLog) Ranges(context.Context, string) (ranges []source.Range, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.partitions {
		ranges = append(ranges, p.Range)
	}
	return ranges, nil
}

func (l *memoryLog) Ends(context.Context, []string) []source.Ends {
	l.mu.Lock()
	defer l.mu.Unlock()
	ends := source.Ends{Topic: source.Topic{Name: topic, ID: l.id, Partitions: int32(len(l.partitions))}}
	for _, p := range l.partitions {
		ends.Offsets, ends.Stable = append(ends.Offsets, p.End+p.open), append(ends.Stable, p.End)
	}
	return []source.Ends{ends}
}

func (l *memoryLog) OffsetsAt(_ context.Context, _ string, t time.Time) (offsets []int64, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.partitions {
		offset := p.End
		if i := slices.IndexFunc(p.messages, func(m record.Message) bool { return m.TimestampMs >= t.UnixMilli() }); i >= 0 {
			offset = max(p.messages[i].Offset, p.Start)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

func (l *memoryLog) Open(source.Topic) source.Feed {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := &logFeed{log: l, next: map[int32]int64{}, ready: make(chan struct{}, 1)}
	l.feeds = append(l.feeds, f)
	return f
}

func (*memoryLog) Close() {}

func (*memoryLog) Agreed(_ context.Context, _ string, positions []source.Position) (agreed []int64, _ error) {
	for _, at := range positions {
		agreed = append(agreed, at.Offset)
	}
	return agreed, nil
}

func (l *memoryLog) TombstoneRetention(context.Context, string) (time.Duration, error) {
	return l.retention, nil
}

func (*memoryLog) Mirror(context.Context, string, string, []int64) error { return nil }

type logFeed struct {
	log   *memoryLog
	next  map[int32]int64
	ready chan struct{}
}

func (f *logFeed) wake() {
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (f *logFeed) Start(partition int32, at source.Position) { f.next[partition] = at.Offset }

func (f *logFeed) Ready() <-chan struct{} { return f.ready }

func (f *logFeed) Take(partition int32) (source.Chunk, bool, error) {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	p, from := f.log.partitions[partition], f.next[partition]
	if from < p.Start || from > p.End {
		return source.Chunk{}, false, failure.Fatalf("%w", fmt.Errorf("offset %d: %w", from, source.ErrGone))
	}
	if from == p.End {
		return source.Chunk{}, false, nil
	}
	to := min(from+int64(f.log.chunkSize()), p.End)
	f.next[partition] = to
	message := func(offset int64) int {
		return sort.Search(len(p.messages), func(i int) bool { return p.messages[i].Offset >= offset })
	}
	marker := func(offset int64) int {
		return sort.Search(len(p.markers), func(i int) bool { return p.markers[i] >= offset })
	}
	return source.Chunk{Messages: p.messages[message(from):message(to)], Markers: p.markers[marker(from):marker(to)], NextOffset: to}, true, nil
}

func (f *logFeed) End(partition int32) int64 {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	return f.log.partitions[partition].End
}

func (f *logFeed) Close() {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	f.log.feeds = slices.DeleteFunc(f.log.feeds, func(other *logFeed) bool { return other == f })
}
