package pull

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// marksVersion is the newest format of the marks that this build reads, and the one that it writes.
const marksVersion = 1

// numberGap is more than the events that can have gone out since a mark was stored. It matters only if the clock has gone back.
const numberGap = 100_000_000

// File is where a forwarding's marks are kept.
type File interface {
	// Load returns nil if nothing was ever stored.
	Load() ([]byte, error)
	// Store replaces the content atomically, and returns when that is durable.
	Store(content []byte) error
	fmt.Stringer
}

type storedMarks struct {
	Version int          `json:"version"`
	Source  string       `json:"source"`
	Marks   []storedMark `json:"marks"`
}

type storedMark struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Cursor    string `json:"cursor"`
	Note      string `json:"note"`
}

// Forwarded is a Source for forwarding, which keeps its marks in a file.
//
// Events go out before their mark is stored, and a source may give others in their place after a restart. One number must
// never stand for two records, or a receiver would drop one as a repeat. So each run numbers from the clock, in microseconds.
type Forwarded struct {
	*Source
	kind string
	file File

	mu     sync.Mutex
	feeds  []*feed
	stored []byte
}

// NewForwarded takes over a source of some kind.
func NewForwarded(s *Source, kind string, file File) *Forwarded {
	return &Forwarded{Source: s, kind: kind, file: file}
}

// Marks returns where to go on.
func (f *Forwarded) Marks(context.Context, string) (marks []source.Mark, _ error) {
	text, err := f.file.Load()
	if err != nil || text == nil {
		return nil, err
	}
	var stored storedMarks
	switch err := json.Unmarshal(text, &stored); {
	case stored.Version > marksVersion:
		return nil, failure.Fatalf("%s (version %d) was written by a newer tarn; upgrade this one", f.file, stored.Version)
	case err != nil || stored.Version < 1:
		return nil, failure.Fatalf("%s is damaged. %s", f.file, f.HowToReset())
	case stored.Source != f.kind:
		return nil, failure.Fatalf("the pipeline has forwarded from source.%s, and now has source.%s. %s", stored.Source, f.kind, f.HowToReset())
	}
	r, ok := f.stream.(Repeater)
	for _, m := range stored.Marks {
		if !ok || !r.Repeats() {
			m.Offset = max(m.Offset+numberGap, time.Now().UnixMicro())
		}
		at := source.Position{Offset: m.Offset, Cursor: source.StoredCursor(m.Cursor)}
		marks = append(marks, source.Mark{Topic: m.Topic, Partition: m.Partition, Position: at, Note: m.Note})
	}
	return marks, nil
}

// StoreMarks replaces the marks, and then lets the source forget what is before them.
func (f *Forwarded) StoreMarks(_ context.Context, _ string, marks []source.Mark) error {
	stored := storedMarks{Version: marksVersion, Source: f.kind}
	for _, m := range marks {
		stored.Marks = append(stored.Marks, storedMark{m.Topic, m.Partition, m.Offset, m.Cursor.Text(), m.Note})
	}
	text, _ := json.Marshal(stored) // Plain values.
	f.mu.Lock()
	defer f.mu.Unlock()
	if bytes.Equal(text, f.stored) {
		return nil
	}
	if err := f.file.Store(text); err != nil {
		f.stored = nil
		return failure.Retriablef("store the place in the source: %w", err)
	}
	f.stored = text
	for _, m := range stored.Marks {
		f.Release(m.Topic, m.Partition, m.Cursor)
	}
	return nil
}

// Begin returns where a partition without a mark starts.
func (f *Forwarded) Begin(ctx context.Context, topic source.Topic, partition int32, start source.Start) (source.Position, error) {
	cursor, err := f.Locate(ctx, topic, partition, start)
	return source.Position{Offset: time.Now().UnixMicro(), Cursor: cursor}, err
}

// HowToReset tells an operator how to start over.
func (f *Forwarded) HowToReset() string {
	return fmt.Sprintf("To begin again at the pipeline's start, remove %s", f.file)
}

// Ranges gives each partition's end, or -1 while that is unknown. Nothing can be fetched by its number.
func (f *Forwarded) Ranges(ctx context.Context, topic string) ([]source.Range, error) {
	topics, err := f.Topics(ctx)
	at := slices.IndexFunc(topics, func(t source.Topic) bool { return t.Name == topic })
	if err != nil {
		return nil, err
	} else if at < 0 {
		return nil, failure.Retriablef("the source no longer lists %s", topic)
	}
	ranges := slices.Repeat([]source.Range{{End: -1}}, int(topics[at].Partitions))
	for _, l := range f.lanesOf(topic) {
		if int(l.partition) < len(ranges) {
			ranges[l.partition].End = l.end()
		}
	}
	return ranges, nil
}

// OffsetsAt always fails: Begin finds a time.
func (f *Forwarded) OffsetsAt(context.Context, string, time.Time) ([]int64, error) {
	return nil, errors.ErrUnsupported
}

// Open is OpenUntil without an end.
func (f *Forwarded) Open(topic source.Topic) source.Feed { return f.OpenUntil(topic, time.Time{}) }

// OpenUntil returns a feed whose readers stay until the source is closed, since the last marks are stored after it is.
func (f *Forwarded) OpenUntil(topic source.Topic, until time.Time) source.Feed {
	opened := f.open(topic, until)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeds = append(f.feeds, opened)
	return lingering{opened}
}

type lingering struct{ *feed }

func (l lingering) Close() { l.halt() }

// Close disconnects.
func (f *Forwarded) Close() {
	for _, opened := range f.feeds {
		opened.Close()
	}
	f.Source.Close()
}
