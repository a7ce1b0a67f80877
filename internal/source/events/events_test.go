package events

import (
	"crypto/md5"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a bucket and a queue on one server, and a reader of them. A hidden message shows again only when it is given back.
type site struct {
	*testing.T
	settings Settings
	objects  *s3mem.Backend
	writes   int
	clock    time.Time
	reader   pull.Reader
	cursor   string

	mu       sync.Mutex
	messages []*queued
	serial   int
	status   int // What the server refuses with, if it does.
	code     string
}

type queued struct {
	ID            string `json:"MessageId"`
	Body          string
	ReceiptHandle string
	hidden        bool
}

func newSite(t *testing.T) *site {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	s := &site{T: t, settings: DefaultSettings(), objects: s3mem.New(), clock: time.Now()}
	must(t, s.objects.CreateBucket("drop"))
	mux := http.NewServeMux()
	bucket := gofakes3.New(s.objects).Server()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		s.locked(func() {
			if s.status != 0 {
				w.WriteHeader(s.status)
			} else {
				bucket.ServeHTTP(w, r)
			}
		})
	})
	mux.HandleFunc("POST /", s.serveQueue)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.settings.Queue = cloud.Endpoint(server.URL + "/123/uploads")
	s.settings.S3 = cloud.S3{Endpoint: cloud.Endpoint(server.URL), AWS: cloud.AWS{AccessKeyID: "key", SecretAccessKey: "secret"}}
	return s
}

func (s *site) serveQueue(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var request struct {
		Entries []struct{ ReceiptHandle string }
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	if s.status != 0 {
		w.WriteHeader(s.status)
		_, _ = fmt.Fprintf(w, `{"__type":"com.amazonaws.sqs#%s"}`, s.code)
		return
	}
	named := func(m *queued) bool {
		return slices.Contains(request.Entries, struct{ ReceiptHandle string }{m.ReceiptHandle})
	}
	var reply struct{ Messages []*queued }
	switch strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.") {
	case "ReceiveMessage":
		for _, m := range slices.Backward(s.messages) {
			if !m.hidden && len(reply.Messages) < batchMessages {
				s.serial++
				m.hidden, m.ReceiptHandle = true, fmt.Sprint(s.serial)
				reply.Messages = append(reply.Messages, m)
			}
		}
	case "DeleteMessageBatch":
		s.messages = slices.DeleteFunc(s.messages, named)
	case "ChangeMessageVisibilityBatch":
		for _, m := range s.messages {
			m.hidden = m.hidden && !named(m)
		}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *site) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *site) send(bodies ...string) {
	s.locked(func() {
		for _, body := range bodies {
			s.serial++
			s.messages = append(s.messages, &queued{ID: fmt.Sprint(s.serial), Body: body})
		}
	})
}

func (s *site) showAll() {
	s.locked(func() {
		for _, m := range s.messages {
			m.hidden = false
		}
	})
}

// put writes an object, and returns its notification.
func (s *site) put(key string, words ...string) string {
	text := `{"word":"` + strings.Join(words, "\"}\n{\"word\":\"") + "\"}\n"
	_, err := s.objects.PutObject("drop", key, map[string]string{}, strings.NewReader(text), int64(len(text)), nil)
	must(s, err)
	s.writes++
	return fmt.Sprintf(`{"Records":[{"eventName":"ObjectCreated:Put","s3":{"bucket":{"name":"drop"},"object":{"key":%q,"eTag":"%x","sequencer":"%d"}}}]}`,
		url.QueryEscape(key), md5.Sum([]byte(text)), s.writes)
}

func (s *site) stream() *Stream {
	must(s, s.settings.Validate())
	stream, err := Open(s.settings, s.TempDir(), slog.New(slog.DiscardHandler))
	must(s, err)
	stream.now = func() time.Time { return s.clock }
	return stream
}

// crash starts again, and gives nothing back.
func (s *site) crash() {
	var err error
	s.reader, err = s.stream().Open(s.Context(), source.Topic{}, 0, s.cursor, source.Start{})
	must(s, err)
	s.Cleanup(s.reader.Close)
}

var word = regexp.MustCompile(`"word":"([^"]*)"`)

// expect reads to the end. A dead letter counts as its cause.
func (s *site) expect(want ...string) {
	s.Helper()
	if s.reader == nil {
		s.crash()
	}
	var got []string
	for atEnd := false; !atEnd; {
		b, err := s.reader.Next(s.Context())
		must(s, err)
		for _, m := range b.Messages {
			if cause := m.Header(typed.RefusedHeader); cause != nil {
				got = append(got, string(cause))
			} else {
				got = append(got, string(word.FindSubmatch(m.Value)[1]))
			}
		}
		if atEnd = b.AtEnd; b.Cursor != nil {
			s.cursor = b.Cursor(len(b.Messages))
		}
	}
	if !slices.EqualFunc(got, want, strings.HasSuffix) {
		s.Fatalf("read %q, want %q", got, want)
	}
}

func (s *site) done(cursor string, wantLeft int) {
	s.Helper()
	must(s, s.reader.Done(s.Context(), cursor))
	var left int
	if s.locked(func() { left = len(s.messages) }); left != wantLeft {
		s.Fatalf("%d messages are left, want %d", left, wantLeft)
	}
}

func TestContract(t *testing.T) {
	pulltest.Run(t, func(t *testing.T) pulltest.Harness {
		s := newSite(t)
		return pulltest.Harness{
			Open: func() pull.Stream { return s.stream() },
			Add: func(words []string) {
				body := s.put(words[0]+".jsonl", words...)
				s.send(body, body)
			},
			Break:     func() { s.locked(func() { s.status = http.StatusServiceUnavailable }) },
			Mend:      func() { s.locked(func() { s.status = 0 }) },
			Newer:     func(cursor string) string { return strings.Replace(cursor, "/1:", "/2:", 1) },
			Unordered: true, NoLatest: true,
		}
	})
}

func TestRepeatsLandOnce(t *testing.T) {
	s := newSite(t)
	first := s.put("a b+ü.jsonl", "a")
	wrapped, _ := json.Marshal(map[string]string{"Type": "Notification", "Message": first})
	s.send(first, string(wrapped), s.put("a b+ü.jsonl", "a"))
	s.expect("a")
	s.showAll()
	s.expect()
	s.done(s.cursor, 0)

	// A stop that outlasts the memory, between a commit and its deletes.
	s.send(s.put("b.jsonl", "b"))
	s.expect("b")
	s.clock = s.clock.Add(48 * time.Hour)
	s.showAll()
	s.crash()
	s.expect()
	s.done(s.cursor, 0)
	s.clock = s.clock.Add(48 * time.Hour)
	s.send(s.put("c.jsonl", "c"))
	s.expect("c")
	if _, landed, _ := parseCursor(s.cursor); len(landed) != 1 {
		t.Errorf("%d objects are remembered, want only the last", len(landed))
	}
}

func TestTableReturnsFromAnotherNode(t *testing.T) {
	s := newSite(t)
	s.send(s.put("a.jsonl", "a"))
	first := s.stream()
	open := func() {
		var err error
		s.reader, err = first.Open(t.Context(), source.Topic{}, 0, s.cursor, source.Start{})
		must(t, err)
		t.Cleanup(s.reader.Close)
	}
	open()
	s.expect("a")

	// That is never committed. The other node lands it, and in time forgets it.
	s.cursor = ""
	s.showAll()
	s.crash()
	s.expect("a")
	s.done(s.cursor, 0)
	s.clock = s.clock.Add(48 * time.Hour)
	s.send(s.put("b.jsonl", "b"))
	s.expect("b")
	s.done(s.cursor, 0)

	open()
	s.expect()
}

func TestNothingIsForgottenWhileItsMessageMayBeHidden(t *testing.T) {
	s := newSite(t)
	s.send(s.put("a.jsonl", "a"))
	s.expect("a")
	// After a long stop, one run has received the message again and crashed. The next finds the queue empty.
	s.clock = s.clock.Add(48 * time.Hour)
	s.crash()
	s.expect()
	s.showAll()
	s.expect()
	s.done(s.cursor, 0)

	// Runs that are all short still forget.
	for _, name := range []string{"b", "c"} {
		s.clock = s.clock.Add(48 * time.Hour)
		s.send(s.put(name+".jsonl", name))
		s.crash()
		s.expect(name)
		s.done(s.cursor, 0)
	}
	if _, landed, _ := parseCursor(s.cursor); len(landed) != 2 {
		t.Errorf("%d objects are remembered, want the last two", len(landed))
	}
}

func TestCrashInMidObject(t *testing.T) {
	for _, overwritten := range []bool{false, true} {
		s := newSite(t)
		s.send(s.put("a.jsonl", "a", "b", "c"))
		s.crash()
		b, err := s.reader.Next(t.Context())
		must(t, err)
		s.cursor = b.Cursor(1)
		s.done(s.cursor, 1)
		if s.crash(); overwritten {
			s.send(s.put("a.jsonl", "d", "e"))
			s.expect("was overwritten, and only its first 1 records were read", "d", "e")
		} else {
			s.expect("b", "c")
		}
		s.showAll()
		s.expect()
		s.done(s.cursor, 0)
	}
}

func TestWhatCannotLandLeavesATrace(t *testing.T) {
	s := newSite(t)
	s.settings.Paths = []string{"s3://drop/in/**/*.jsonl"}
	s.send(`{"Service":"Amazon S3","Event":"s3:TestEvent"}`, s.put("out/a.jsonl", "x"), s.put("in/_temporary/a.jsonl", "x"))
	s.expect()
	s.done(s.cursor, 0)

	s.send("hello", s.put("in/a.jsonl", "a"), s.put("in/b.jsonl", "old"), s.put("in/b.jsonl", "b"))
	_, err := s.objects.DeleteObject("drop", "in/a.jsonl")
	must(t, err)
	before := s.cursor
	s.expect("b", "s3://drop/in/b.jsonl was overwritten before it was read", "s3://drop/in/a.jsonl was deleted before it was read", errForeign.Error())
	s.done(before, 4)
	s.showAll()
	s.send(s.put("in/a.jsonl", "a"))
	s.expect("a")
	s.done(s.cursor, 0)
}

func TestEventBridgeKeys(t *testing.T) {
	s := newSite(t)
	for key, sent := range map[string]string{"a+b.jsonl": "a+b.jsonl", "c d.jsonl": "c%20d.jsonl"} {
		s.put(key, key)
		s.send(`{"source":"aws.s3","detail-type":"Object Created","detail":{"bucket":{"name":"drop"},"object":{"key":"` + sent + `"}}}`)
		s.expect(key)
	}
}

func TestQueueErrors(t *testing.T) {
	s := newSite(t)
	for code, want := range map[string]failure.Class{"QueueDoesNotExist": failure.Fatal, "AccessDenied": failure.Fatal, "RequestThrottled": failure.Retriable} {
		s.locked(func() { s.status, s.code = http.StatusBadRequest, code })
		s.crash()
		if _, err := s.reader.Next(t.Context()); err == nil || failure.ClassOf(err) != want || !strings.Contains(err.Error(), "/123/uploads") {
			t.Errorf("%s: got %v, want a %s error", code, err, want)
		}
	}
}

func TestRegionComesFromTheQueue(t *testing.T) {
	for host, want := range map[string]string{
		"sqs.eu-west-1.amazonaws.com": "eu-west-1", "vpce-1.sqs.us-gov-west-1.vpce.amazonaws.com": "us-gov-west-1",
		"sqs.cn-north-1.amazonaws.com.cn": "cn-north-1", "localhost:4566": "",
	} {
		q, err := newQueue(Settings{Queue: cloud.Endpoint("https://" + host + "/1/q")})
		if must(t, err); q.aws.Region != want {
			t.Errorf("%s: got %q, want %q", host, q.aws.Region, want)
		}
	}
}

func FuzzNotification(f *testing.F) {
	f.Add(`{"Records":[{"eventName":"ObjectCreated:Put","s3":{"bucket":{"name":"b"},"object":{"key":"%"}}},{"eventName":"ObjectRemoved:Delete"}]}`)
	f.Add(`{"detail-type":"Object Created"}`)
	f.Add(`{"Type":"Notification","Message":"null"}`)
	f.Fuzz(func(t *testing.T, body string) {
		if objects, err := parseNotification(body); err == nil && slices.ContainsFunc(objects, func(o object) bool { return o.Bucket == "" || o.Key == "" }) {
			t.Fatalf("got %+v", objects)
		}
	})
}
