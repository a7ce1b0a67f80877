package pulltest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// trial is one case of the suite, which reads as the adapter would.
type trial struct {
	*testing.T
	Harness
	ctx    context.Context
	added  int
	stream pull.Stream
	topic  source.Topic
	lanes  []*lane
}

// lane is a partition's reader, and what it has given.
type lane struct {
	reader pull.Reader
	words  []string
	places []func() string // The cursor before each word, and after the last.
}

var wordPattern = regexp.MustCompile(`record-\d{6}`)

func (t *trial) add(n int) (words []string) {
	for range n {
		t.added++
		words = append(words, fmt.Sprintf("record-%06d", t.added))
	}
	t.Add(slices.Clone(words))
	return words
}

func (t *trial) word(m record.Message) string {
	if t.Word != nil {
		return t.Word(m)
	}
	return string(wordPattern.Find(m.Value))
}

// must repeats a call while its error is retriable.
func (t *trial) must(what string, call func() error) {
	t.Helper()
	for err := call(); err != nil; err = call() {
		t.bear(what, err)
	}
}

func (t *trial) bear(what string, err error) {
	t.Helper()
	if t.ctx.Err() != nil || failure.ClassOf(err) != failure.Retriable {
		t.Fatalf("%s: %v", what, err)
	}
	time.Sleep(failure.FirstBackoff / 10)
}

// start begins again with a new Stream. Without cursors, all are empty.
func (t *trial) start(cursors []string, start source.Start) {
	t.Helper()
	t.stop()
	t.stream = t.Open()
	var topics []source.Topic
	t.must("Topics", func() (err error) { topics, err = t.stream.Topics(t.ctx); return err })
	if len(topics) != 1 || topics[0].Name == "" || topics[0].Partitions < 1 {
		t.Fatalf("Topics = %+v, want one with a name and a partition", topics)
	}
	if t.topic.Name != "" && topics[0] != t.topic {
		t.Fatalf("the topic was %+v, and after a restart is %+v", t.topic, topics[0])
	}
	t.topic = topics[0]
	t.open(cursors, start)
}

func (t *trial) open(cursors []string, start source.Start) {
	t.Helper()
	t.lanes = nil
	for p := range t.topic.Partitions {
		l, cursor := &lane{}, ""
		if cursors != nil {
			cursor = cursors[p]
			l.places = []func() string{func() string { return cursor }}
		}
		t.must("Open", func() (err error) { l.reader, err = t.stream.Open(t.ctx, t.topic, p, cursor, start); return err })
		t.lanes = append(t.lanes, l)
	}
}

// try returns the error of opening the first partition and reading it once.
func (t *trial) try(cursor string) error {
	reader, err := t.stream.Open(t.ctx, t.topic, 0, cursor, source.Start{})
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = reader.Next(t.ctx)
	return err
}

func (t *trial) closeReaders() {
	for _, l := range t.lanes {
		l.reader.Close()
	}
	t.lanes = nil
}

func (t *trial) stop() {
	if t.closeReaders(); t.stream != nil {
		t.stream.Close()
		t.stream = nil
	}
}

func (t *trial) next(l *lane) (pull.Batch, error) {
	t.Helper()
	if w, ok := l.reader.(pull.Waker); ok {
		w.Wake()
	}
	b, err := l.reader.Next(t.ctx)
	switch {
	case err != nil:
		return pull.Batch{}, err
	case b.Cursor == nil && len(b.Messages) > 0:
		t.Fatal("a batch has records and no Cursor")
	case b.Cursor == nil:
		return b, t.ctx.Err()
	}
	l.places = l.places[:len(l.words)]
	for n := range len(b.Messages) + 1 {
		l.places = append(l.places, func() string { return b.Cursor(n) })
	}
	for _, m := range b.Messages {
		l.words = append(l.words, t.word(m))
	}
	return b, t.ctx.Err()
}

// expect reads until the words have come and every partition is at its end, and fails if anything else came.
func (t *trial) expect(when string, words []string) {
	t.Helper()
	var got []string
	for first := true; first || len(got) < len(words); first = false {
		for _, l := range t.lanes {
			for atEnd := false; !atEnd; {
				had := len(l.words)
				b, err := t.next(l)
				if got, atEnd = append(got, l.words[had:]...), b.AtEnd; err != nil {
					t.Fatalf("%s: read %v of %v, and then: %v", when, got, words, err)
				}
			}
		}
		// A queue may keep back for a while what an earlier reader was given.
		if len(got) < len(words) && !pull.Consumes(t.stream) {
			t.Fatalf("%s: AtEnd after %v, but the source had %v", when, got, words)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(words))) {
		t.Fatalf("%s: read %v, want %v", when, got, words)
	}
}

func (t *trial) checked(cursor string) string {
	t.Helper()
	if cursor == "" || !utf8.ValidString(cursor) {
		t.Fatalf("the cursor %q is empty or not UTF-8", cursor)
	}
	return cursor
}

// cursors returns each partition's place.
func (t *trial) cursors() (cursors []string) {
	t.Helper()
	for p, l := range t.lanes {
		if len(l.places) == 0 {
			t.Fatalf("partition %d came to its end without giving a cursor", p)
		}
		cursors = append(cursors, t.checked(l.places[len(l.words)]()))
	}
	return cursors
}

func (t *trial) done(cursors []string) {
	t.Helper()
	for p, l := range t.lanes {
		t.must("Done", func() error { return l.reader.Done(t.ctx, cursors[p]) })
	}
}
