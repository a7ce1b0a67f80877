package kinesis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	"github.com/tarnstream/tarn/internal/unit"
)

// hasty returns a Stream that does not wait.
func hasty(settings Settings) *Stream {
	s := Open(settings)
	s.pace = pace{patience: time.Minute}
	return s
}

func TestContract(t *testing.T) {
	pulltest.Run(t, func(t *testing.T) pulltest.Harness {
		f, added := newFake(t, 2), 0
		return pulltest.Harness{
			Open: func() pull.Stream { return hasty(f.settings()) },
			Add: func(words []string) {
				f.put(added%2, words[0])
				if added++; len(words) > 1 {
					f.put(added%2, aggregate(words[1:]...))
				}
			},
			Break:     func() { f.change(func() { f.down = true }) },
			Mend:      func() { f.change(func() { f.down = false }) },
			Newer:     func(cursor string) string { return strings.Replace(cursor, `"v":1`, `"v":2`, 1) },
			Unordered: true,
		}
	})
}

// session reads as the adapter does.
type session struct {
	*testing.T
	ctx    context.Context
	stream *Stream
	start  source.Start
	reader pull.Reader
	cursor string
	// messages are all that were read, and cursors has the place after each.
	messages []record.Message
	cursors  []string
}

func newSession(t *testing.T, f *fake, start string) *session {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &session{T: t, ctx: ctx, stream: hasty(f.settings())}
	if err := s.start.UnmarshalText([]byte(start)); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *session) restart() { s.reader = nil }

func (s *session) next() (b pull.Batch, err error) {
	if s.reader == nil {
		if s.reader, err = s.stream.Open(s.ctx, source.Topic{}, 0, s.cursor, s.start); err != nil {
			return b, err
		}
	}
	if b, err = s.reader.Next(s.ctx); err != nil || b.Cursor == nil {
		return b, err
	}
	for n, m := range b.Messages {
		s.messages, s.cursors = append(s.messages, m), append(s.cursors, b.Cursor(n+1))
	}
	s.cursor = b.Cursor(len(b.Messages))
	return b, nil
}

// drain returns the values up to the end, or to an error.
func (s *session) drain() (values []string, _ error) {
	for {
		b, err := s.next()
		for _, m := range b.Messages {
			values = append(values, string(m.Value))
		}
		if err != nil || b.AtEnd {
			return values, err
		}
	}
}

func (s *session) expect(want ...string) {
	s.Helper()
	if got, err := s.drain(); err != nil || !slices.Equal(got, want) {
		s.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (s *session) expectFatal(words ...string) {
	s.Helper()
	_ = s.fatal(words)
}

func (s *session) fatal(words []string) error {
	s.Helper()
	got, err := s.drain()
	if err == nil || len(got) > 0 || !failure.IsClassified(err) || failure.ClassOf(err) != failure.Fatal {
		s.Fatalf("read %q, %v; want only a fatal error", got, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			s.Errorf("%q lacks %q", err, word)
		}
	}
	return err
}

func (s *session) expectGone(words ...string) {
	s.Helper()
	if err := s.fatal(words); !errors.Is(err, source.ErrGone) {
		s.Errorf("%q is not ErrGone", err)
	}
}

func TestKeysKeepTheirOrderAcrossSplitsAndMerges(t *testing.T) {
	f := newFake(t, 1)
	f.put(0, "a0", "b0", "a1", aggregate("b1", "a2"))
	f.open(0)
	f.open(0)
	f.put(1, "a3")
	f.put(2, "b2", "b3", "b4", "b5")
	f.open(1, 2)
	f.open(3) // The merged shard is split before it has a record.
	f.open(3)
	f.put(4, "a4")
	f.put(5, "b6")
	check := func(messages []record.Message) {
		t.Helper()
		byKey := map[byte]string{}
		for _, m := range messages {
			byKey[m.Value[0]] += string(m.Value[1:])
		}
		if byKey['a'] != "01234" || byKey['b'] != "0123456" {
			t.Fatalf("read %q", byKey)
		}
	}
	whole := newSession(t, f, "earliest")
	if _, err := whole.drain(); err != nil {
		t.Fatal(err)
	}
	check(whole.messages)
	for n, cursor := range whole.cursors {
		s := newSession(t, f, "earliest")
		s.stream, s.cursor = whole.stream, cursor
		if _, err := s.drain(); err != nil {
			t.Fatal(err)
		}
		check(slices.Concat(whole.messages[:n+1], s.messages))
	}
}

func TestNotAtEndUntilChildrenAreListed(t *testing.T) {
	f := newFake(t, 1)
	s := newSession(t, f, "earliest")
	s.expect()
	f.open(0)
	f.put(1, "child")
	f.change(func() { f.unlisted = 1 })
	for range 3 {
		if b, err := s.next(); err != nil || b.AtEnd || !b.Through.IsZero() {
			t.Fatalf("got %+v, %v", b, err)
		}
	}
	f.change(func() { f.unlisted = 0 })
	s.expect("child")
}

func TestMessages(t *testing.T) {
	f := newFake(t, 1)
	before := time.Now().UnixMilli()
	f.put(0, "", aggregate("x", "y"))
	after := time.Now().UnixMilli()
	s := newSession(t, f, "earliest")
	settings := f.settings()
	settings.Stream, settings.Region = fakeARN, ""
	s.stream = hasty(settings)
	s.expect("", "x", "y")
	for i, key := range []string{"key", "of x", "of y"} {
		if m := s.messages[i]; string(m.Key) != key || m.Value == nil || m.TimestampMs < before-1 || m.TimestampMs > after {
			t.Errorf("got %+v, want the key %q and a time from %d to %d", m, key, before, after)
		}
	}
}

func TestStarts(t *testing.T) {
	f := newFake(t, 1)
	f.pass(-5 * time.Hour) // This machine's clock is ahead.
	f.put(0, "old")
	f.pass(2 * time.Hour)
	f.open(0)
	f.put(1, "new")
	f.pass(time.Minute)
	for start, want := range map[string][]string{"earliest": {"old", "new"}, "2001-01-01": {"old", "new"}, "1h": {"new"}, "latest": nil, "2999-01-01": nil} {
		t.Run(start, func(t *testing.T) { newSession(t, f, start).expect(want...) })
	}
}

func TestLatestMissesNothingAfterACrash(t *testing.T) {
	f := newFake(t, 1)
	f.put(0, "before")
	s := newSession(t, f, "latest")
	if b, err := s.next(); err != nil || len(b.Messages) > 0 || s.cursor == "" {
		t.Fatalf("got %+v, %v; want only a cursor", b, err)
	}
	f.put(0, "meanwhile")
	f.open(0)
	f.put(1, "in a new shard")
	f.pass(20 * time.Hour)
	s.restart()
	s.expect("meanwhile", "in a new shard")
}

func TestHudiCheckpoint(t *testing.T) {
	f := newFake(t, 1)
	gone := f.put(0, "gone")
	f.pass(30 * time.Hour)
	f.put(0, "before the job")
	f.open(0)
	f.open(0)
	read := f.put(1, "read")
	f.put(1, "unread")
	newSession(t, f, fmt.Sprintf("clicks,%s:%s@1700000000000,%s:9|9", shardID(1), read, shardID(7))).expect("unread")
	newSession(t, f, "clicks,"+shardID(0)+":"+gone).expectFatal("has expired", gone)
	newSession(t, f, "clicks,"+shardID(7)+":8|9").expectFatal(shardID(7), "does not have")
	newSession(t, f, "views,"+shardID(1)+":"+read).expectFatal("stream views, not of clicks")
}

func TestExpiredIterator(t *testing.T) {
	f := newFake(t, 1)
	f.put(0, "a")
	s := newSession(t, f, "earliest")
	s.expect("a")
	f.put(0, "b")
	f.pass(6 * time.Minute)
	s.expect("b")
}

func TestThrottledShardHoldsUpNoOther(t *testing.T) {
	f := newFake(t, 2)
	f.put(0, "refused")
	f.put(1, "served")
	f.change(func() { f.refusals[shardID(0)] = "ProvisionedThroughputExceededException" })
	s := newSession(t, f, "earliest")
	for range 6 {
		if b, err := s.next(); err != nil || b.AtEnd || !b.Through.IsZero() {
			t.Fatalf("got %+v, %v", b, err)
		}
	}
	if len(s.messages) != 1 {
		t.Fatalf("read %d records, want the other shard's", len(s.messages))
	}
	s.stream.pace.patience = 0
	s.restart()
	if _, err := s.next(); failure.ClassOf(err) != failure.Retriable {
		t.Fatalf("when it lasts: %v", err)
	}
	f.change(func() { clear(f.refusals) })
	s.restart()
	s.expect("refused")
}

func TestFiveReadsASecondEvenWhenWoken(t *testing.T) {
	f := newFake(t, 1)
	s := newSession(t, f, "latest")
	settings := f.settings()
	settings.PollInterval = unit.Duration(time.Hour)
	s.stream = Open(settings)
	began := time.Now()
	for range 3 {
		if b, err := s.next(); err != nil || !b.AtEnd || b.Through.Before(began.Add(-time.Minute)) || b.Through.After(time.Now()) {
			t.Fatalf("got %+v, %v", b, err)
		}
		s.reader.(pull.Waker).Wake()
	}
	f.change(func() {
		if reads := f.shards[0].reads; len(reads) != 3 || reads[2].Sub(began) < 2*time.Second/5 {
			t.Errorf("began at %v, and read at %v", began, reads)
		}
	})
}

func TestLossIsFatal(t *testing.T) {
	for name, c := range map[string]struct {
		do    func(*fake)
		words []string
	}{
		"aged out": {func(f *fake) { f.pass(25 * time.Hour) }, []string{shardID(0), "sequence number 4959", "keeps records for 1d", "expired unread"}},
		"retention raised too late": {func(f *fake) {
			f.pass(25 * time.Hour)
			f.change(func() { f.retention *= 7 })
		}, []string{"expired unread"}},
		"shard expired": {func(f *fake) { f.open(0); f.pass(25 * time.Hour) }, []string{shardID(0), "was closed and has expired"}},
		"recreated":     {func(f *fake) { f.change(func() { f.created = f.created.Add(time.Hour) }) }, []string{"deleted and created again"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, 1)
			f.put(0, "read")
			s := newSession(t, f, "earliest")
			s.expect("read")
			f.put(0, "lost")
			c.do(f)
			f.put(len(f.shards)-1, "later")
			s.expectGone(c.words...) // As after a pause.
			s.restart()
			s.expectGone(c.words...)
		})
	}
}

func TestRetentionRaisedInTime(t *testing.T) {
	f := newFake(t, 2)
	f.put(0, "a")
	s := newSession(t, f, "earliest")
	s.expect("a")
	f.put(1, "b")
	f.change(func() { f.retention *= 7 })
	f.pass(72 * time.Hour)
	s.restart()
	s.expect("b")
}

func TestQuietStreamIsNoLossAndEndedShardsLeave(t *testing.T) {
	f := newFake(t, 1)
	f.put(0, "a")
	f.open(0)
	f.put(1, "b")
	s := newSession(t, f, "earliest")
	s.expect("a", "b")
	stored := s.cursor
	f.pass(time.Minute)
	if s.expect(); s.cursor != stored || !strings.Contains(stored, shardID(0)) {
		t.Fatalf("a quiet minute moved %s to %s", stored, s.cursor)
	}
	for range 3 {
		f.pass(20 * time.Hour)
		s.restart()
		s.expect()
	}
	if strings.Contains(s.cursor, shardID(0)) {
		t.Errorf("the cursor keeps a shard that has expired: %s", s.cursor)
	}
	f.put(1, "c")
	s.restart()
	s.expect("c")
}

func TestRefusals(t *testing.T) {
	f := newFake(t, 1)
	f.change(func() { f.refusals[shardID(0)] = "AccessDeniedException" })
	s := newSession(t, f, "earliest")
	s.expectFatal("clicks", "AccessDeniedException", "kinesis:GetRecords")
	s.cursor = `{"v":1,"files":[]}`
	s.restart()
	s.expectFatal("is not one in a Kinesis stream")

	settings := f.settings()
	settings.Stream = "views"
	if _, err := Open(settings).Topics(t.Context()); failure.ClassOf(err) != failure.Fatal || !strings.Contains(fmt.Sprint(err), "source.kinesis.stream") {
		t.Errorf("an unknown stream: %v", err)
	}
}

func TestValidate(t *testing.T) {
	for want, change := range map[string]func(*Settings){
		"<nil>":              func(s *Settings) { s.Stream = fakeARN },
		"stream is empty":    func(s *Settings) { s.Stream = "" },
		"neither a name":     func(s *Settings) { s.Stream = "clicks*" },
		"remove region":      func(s *Settings) { s.Stream, s.Region = fakeARN, "us-east-1" },
		"five reads":         func(s *Settings) { s.PollInterval /= 10 },
		"endpoint":           func(s *Settings) { s.Endpoint = "localhost" },
		"go together":        func(s *Settings) { s.AccessKeyID = "key" },
		"of the Kafka topic": func(s *Settings) { _ = s.Start.UnmarshalText([]byte("clicks,0:1")) },
	} {
		s := DefaultSettings()
		s.Stream = "clicks"
		if change(&s); !strings.Contains(fmt.Sprint(s.Validate()), want) {
			t.Errorf("got %v, want %s", s.Validate(), want)
		}
	}
}
