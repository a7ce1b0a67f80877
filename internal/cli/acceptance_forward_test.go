package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

// An inbox is an HTTP server that keeps the values of the events it accepts.
type inbox struct {
	url string
	// refuses is a text for which a request gets 400.
	refuses atomic.Pointer[string]
	hangs   atomic.Bool

	mu     sync.Mutex
	values []string
}

func (s *site) newInbox() *inbox {
	in := new(inbox)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if in.hangs.Load() {
			<-r.Context().Done()
			return
		}
		if text := in.refuses.Load(); text != nil && strings.Contains(string(body), *text) {
			http.Error(w, "not that one", http.StatusBadRequest)
			return
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		for line := range strings.Lines(string(body)) {
			var event struct{ Value json.RawMessage }
			if err := json.Unmarshal([]byte(line), &event); err != nil {
				s.t.Errorf("%q: %v", line, err)
			}
			in.values = append(in.values, string(event.Value))
		}
	}))
	s.t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

func (in *inbox) holds(want ...string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.Equal(in.values, want) {
		return fmt.Errorf("the sink got\n%s\nwant\n%s", strings.Join(in.values, "\n"), strings.Join(want, "\n"))
	}
	return nil
}

func (s *site) awaitForward(pipeline string, ok func(forward.Status) bool) forward.Status {
	s.t.Helper()
	return awaitPart(s, pipeline, func(all ingest.Status) []forward.Status { return all.Forwards },
		func(f forward.Status) bool { return f.Pipeline == pipeline && ok(f) })
}

func (s *site) says(args string, parts ...string) {
	s.t.Helper()
	out, err := s.tarn(strings.Fields(args)...)
	s.must(err)
	s.mentions(strings.Join(strings.Fields(string(out)), " "), parts...)
}

func (s *site) get(path string) string {
	s.t.Helper()
	var node struct{ URL string }
	address, err := os.ReadFile(filepath.Join(s.dataDir, "node.json"))
	s.must(errors.Join(err, json.Unmarshal(address, &node)))
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(node.URL + path)
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return string(body)
}

const readsEvents = "source: {kafka: {topics: [events]}}"

func TestAHungSinkHoldsUpNothingElse(t *testing.T) {
	s := newSite(t, readsEvents)
	hung, healthy := s.newInbox(), s.newInbox()
	hung.hangs.Store(true)
	s.configure(fmt.Sprintf(`%[1]s, table: {}, forward: {sinks: [{timeout: 500ms, http: {url: %q}}], spool: {}}},
  {name: copy, %[1]s, forward: {sinks: [{http: {url: %[3]q}}]}},
  {name: broken, %[1]s, forward: {sinks: [{http: {url: %[3]q}}], spool: {dir: tarn.yaml/spool}}`, readsEvents, hung.url, healthy.url))
	s.createTopic("events", 1)
	s.send("events", 0, `{"n":1}`, `{"n":2}`)
	want := []string{`"{\"n\":1}"`, `"{\"n\":2}"`}
	stop := s.start()

	s.awaitAnswer("SELECT count(*) AS n FROM events", `[{"n": 2}]`)
	s.await(func() error { return healthy.holds(want...) })
	s.awaitForward("copy", func(f forward.Status) bool { return f.State == forward.Running && f.Sent == 2 })
	s.awaitForward("broken", func(f forward.Status) bool { return f.State == forward.Failed })
	s.awaitForward("main", func(f forward.Status) bool { return f.Spooled == 2 })
	s.says("status", "Sink http of main.forward has a penalty", "copy.forward running http 2", "broken.forward failed")
	s.says("spool list main", ".avro")
	s.mentions(s.get("/metrics"), `tarn_spool_files{pipeline="main"} 1`, `tarn_sink_events_total{pipeline="copy",sink="http"} 2`,
		`tarn_forward_state{pipeline="broken",state="failed"} 1`)
	s.mentions(s.get("/health/ready"), `"ready"`)
	s.says("pause copy", "Paused copy.forward.")
	s.says("pause main", "Paused events, main.forward.")
	s.says("resume main.forward", "Resumed main.forward.")
	s.awaitForward("copy", func(f forward.Status) bool { return f.State == forward.Paused })
	stop()

	s.says("spool list --format json main", `.avro"`)
	s.awaitForward("main", func(f forward.Status) bool { return f.State == ingest.ForwardOffline && f.Spool.Files == 1 })
	hung.hangs.Store(false)
	s.edit("500ms", "30s") // A late answer would have the events sent again.
	out, err := s.tarn("run", "--once")
	s.mentions(fmt.Sprint(err), "exit status 1", "forwarding of pipeline broken")
	s.mentions(strings.Join(strings.Fields(string(out)), " "), "events done", "main.forward done 2", "copy.forward done 0")
	s.must(errors.Join(hung.holds(want...), healthy.holds(want...)))
}

func TestForwardingAsJSON(t *testing.T) {
	s := newSite(t, readsEvents)
	in := s.newInbox()
	s.configure(fmt.Sprintf(`%s, transform: {where: "n > 0", columns: {card: "'****'"}}, forward: {format: json, sinks: [{http: {url: %q}}]}`, readsEvents, in.url))
	s.createTopic("events", 1)
	s.send("events", 0, `{"n": 9007199254740993, "price": 1.10, "card": "4111"}`, `{"n": 0}`, `{"n": 2, "price": 0.125, "tags": ["a"]}`)
	s.says("run --once", "main.forward done 2")
	s.must(in.holds(`{"card":"****","n":9007199254740993,"price":1.1}`, `{"card":"****","n":2,"price":0.125,"tags":["a"]}`))
	s.says("tables", "There are no tables")
	if offsets, err := s.broker.GroupOffsets(t.Context(), "tarn-main", "events"); err != nil || offsets[0] != 3 {
		t.Errorf("the mirrored offsets are %v, %v", offsets, err)
	}
}

func TestAMissingTopicGetsTheChosenAnswer(t *testing.T) {
	pipeline := func(answer string) string {
		return fmt.Sprintf(`name: %s, %s, forward: {sinks: [{kafka: {topic: %[1]s}}], on_error: {errors: {missing_topic: %[1]s}}}`, answer, readsEvents)
	}
	s := newSite(t, "source: {kafka: {topics: [retry, continue, fail]}}}, {"+pipeline("retry")+"}, {"+pipeline("continue")+"}, {"+pipeline("fail"))
	s.createTopic("events", 1)
	s.produce(&kgo.Record{Topic: "events", Value: []byte(`{"n":1}`)})
	s.start()
	s.awaitForward("retry", func(f forward.Status) bool { return f.State == forward.Waiting })
	s.awaitForward("continue", func(f forward.Status) bool { return f.DeadLettered == 1 })
	s.mentions(s.awaitForward("fail", func(f forward.Status) bool { return f.State == forward.Failed }).Error, "sink kafka", "topic")

	for _, topic := range []string{"retry", "continue", "fail"} {
		s.createTopic(topic, 1)
	}
	s.says("resume retry.forward fail.forward", "Resumed")
	s.says("errors replay continue.forward", "continue.forward 1 1 ")
	s.awaitAnswer(`SELECT n FROM retry UNION ALL SELECT n FROM "continue" UNION ALL SELECT n FROM fail`, `[{"n": 1}, {"n": 1}, {"n": 1}]`)
}

func TestForwardedLettersAreListedAndReplayed(t *testing.T) {
	s := newSite(t, readsEvents)
	in := s.newInbox()
	configure := func(where string) {
		s.configure(fmt.Sprintf(`%s, transform: {where: %q}, forward: {format: json, on_error: {poison: continue}, sinks: [{http: {url: %q}}]}`, readsEvents, where, in.url))
	}
	configure("n::INT > 0")
	in.refuses.Store(new(`"n":"2"`))
	s.createTopic("events", 1)
	s.send("events", 0, `{"n":"1"}`, `{"n":"2"}`, `{"n":"three"}`, `{"n":"none"}`, `{"n":"5"}`)
	s.says("run --once", "main.forward done 2 0 3", "tarn errors list main.forward")
	s.says("errors list main --letters", "main.forward 0 1 open sink", "main.forward 0 2 open transform", "400 Bad Request")
	out, err := runToEnd(t, "errors", "list", "main", "-c", os.DevNull, "--data-dir", s.dataDir)
	s.must(err)
	s.mentions(string(out), "main.forward")

	_, err = s.tarn("errors", "replay")
	s.mentions(fmt.Sprint(err), "exit status 1", "main.forward: 3 dead letters still failing")
	configure("n <> 'none'")
	in.refuses.Store(nil)
	s.says("errors replay --dry-run", "main.forward 3 3 0")
	s.must(in.holds(`{"n":"1"}`, `{"n":"5"}`))
	s.says("errors replay main", "main.forward 3 2 0 1 0 0")
	s.says("errors replay", "No dead letters match")
	s.must(in.holds(`{"n":"1"}`, `{"n":"5"}`, `{"n":"2"}`, `{"n":"three"}`))
	s.must(s.answers("SELECT status, outcome FROM main_errors ORDER BY _source_offset",
		`[{"status": "resolved", "outcome": "sent"}, {"status": "resolved", "outcome": "sent"}, {"status": "resolved", "outcome": "filtered"}]`))
}
