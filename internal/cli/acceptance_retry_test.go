package cli_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox"
)

var registryFaults = map[string]struct {
	fault sandbox.Fault
	class failure.Class
}{
	"408": {sandbox.Status(408), failure.Retriable}, "429": {sandbox.Status(429), failure.Retriable},
	"500": {sandbox.Refusal(50001), failure.Retriable}, "502": {sandbox.Status(502), failure.Retriable},
	"503": {sandbox.Status(503), failure.Retriable}, "504": {sandbox.Status(504), failure.Retriable},
	"reset": {sandbox.Reset, failure.Retriable}, "hang": {sandbox.Hang, failure.Retriable},
	"no_schema": {sandbox.Refusal(40403), failure.Poison},
	"401":       {sandbox.Status(401), failure.Fatal}, "403": {sandbox.Refusal(40301), failure.Fatal},
	"404": {sandbox.Status(404), failure.Fatal}, "no_subject": {sandbox.Refusal(40401), failure.Fatal},
	"501": {sandbox.Status(501), failure.Fatal},
}

// Each fault has a topic of one change event, and answers only for a copy of that event's key or value schema.
func TestEveryRegistryFaultHasItsClass(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"key", "value"} {
		t.Run(side, func(t *testing.T) {
			s := newSite(t, `source: {kafka: {topics: ["fault_*"]}}, decode: {retry: {max_backoff: 200ms}}`)
			event := sandbox.NewShop(1, s.registry).Snapshot(1, 0)[0]
			var hanging atomic.Bool
			id := 1000
			for name, c := range registryFaults {
				record := &kgo.Record{Topic: "fault_" + name, Key: slices.Clone(event.Key), Value: slices.Clone(event.Value)}
				frame := map[string][]byte{"key": record.Key, "value": record.Value}[side]
				id++
				s.registry.Import(id, s.registry.Schema(int(binary.BigEndian.Uint32(frame[1:]))))
				binary.BigEndian.PutUint32(frame[1:], uint32(id))
				s.registry.FailSchema(id, func(w http.ResponseWriter, r *http.Request, over <-chan struct{}) {
					hanging.CompareAndSwap(false, name == "hang")
					c.fault(w, r, over)
				})
				s.createTopic(record.Topic, 1)
				s.produce(record)
			}
			s.start()
			for name, c := range registryFaults {
				status := s.awaitStatus("fault_"+name, func(status ingest.TableStatus) bool {
					return status.State == ingest.Failed || status.State == ingest.Waiting || status.Outcomes.DeadLettered > 0 ||
						name == "hang" && hanging.Load()
				})
				class := failure.Retriable
				if status.State == ingest.Failed {
					class = failure.Fatal
				} else if status.Outcomes.DeadLettered > 0 {
					class = failure.Poison
				}
				if class != c.class || status.Rows != 0 {
					t.Errorf("%s is %s, want %s: %+v", name, class, c.class, status)
				}
			}

			// Whatever the class, the record is not lost.
			s.registry.Recover()
			s.succeeds("resume")
			s.await(func() error {
				_, err := s.tarn("errors", "replay", "fault_no_schema")
				return err
			})
			for name := range registryFaults {
				s.awaitStatus("fault_"+name, func(status ingest.TableStatus) bool {
					return status.Rows == 1 && status.Outcomes == ingest.Outcomes{Applied: 1}
				})
			}
		})
	}
}

func TestUnresolvedRegistryIsRetried(t *testing.T) {
	s := newSite(t, `source: {kafka: {topics: [keys, values]}}, table: {key: [id]}`)
	s.createTopic("keys", 1)
	s.createTopic("values", 1)
	framed := item(knownID, 1, "a").Value
	s.produce(&kgo.Record{Topic: "keys", Key: framed}, &kgo.Record{Topic: "values", Value: framed})
	s.start("--registry", "http://registry.invalid")
	for _, side := range []string{"key", "value"} {
		status := s.awaitState(side+"s", ingest.Waiting)
		s.mentions(fmt.Sprint(status.Waits), "offset 0", side, "lookup registry.invalid")
	}
}

func TestTimeoutThen429Then503Then200(t *testing.T) {
	s := newSite(t, `source: {kafka: {topics: [items]}}`)
	s.openItems(1)
	s.produce(item(knownID, 1, "a"), item(lateID, 2, "b"), item(knownID, 3, "c"))
	script := []sandbox.Fault{sandbox.Hang, sandbox.Status(408), sandbox.Status(429), sandbox.Status(503)}
	var lookups atomic.Int32
	s.registry.Import(lateID, itemSchema)
	s.registry.FailSchema(lateID, func(w http.ResponseWriter, r *http.Request, over <-chan struct{}) {
		n := int(lookups.Add(1))
		if n == len(script) {
			s.registry.Recover()
		}
		script[n-1](w, r, over)
	})
	stop := s.start()
	s.await(func() error {
		if lookups.Load() == 0 {
			return errors.New("the schema has not been asked for")
		}
		return nil
	})
	began := time.Now()
	if stop(); time.Since(began) > 8*time.Second {
		t.Errorf("the stop waited %s, for the registry's request to time out", time.Since(began))
	}
	s.runOnce()
	s.must(s.answers("SELECT id, _source_offset AS o FROM items ORDER BY o", `[{"id":1,"o":0},{"id":2,"o":1},{"id":3,"o":2}]`))
	if got := int(lookups.Load()); got != len(script) {
		t.Errorf("%d of the faults were met", got)
	}
}

// stuckSite has three items in partition 0, and the registry is down for the second.
func stuckSite(t *testing.T, pipeline string) *site {
	s := newSite(t, pipeline)
	s.openItems(2)
	s.registry.Import(lateID, itemSchema)
	s.registry.FailSchema(lateID, sandbox.Status(http.StatusServiceUnavailable))
	s.produce(item(knownID, 1, "a"), item(lateID, 2, "b"), item(knownID, 3, "c"))
	return s
}

func TestCommitIntervalPassesWhileStuck(t *testing.T) {
	s := stuckSite(t, `source: {kafka: {topics: [items]}}, table: {commit: {interval: 50ms}}`)
	s.start()
	s.awaitState("items", ingest.Waiting)
	other := item(knownID, 4, "d")
	other.Partition = 1
	s.produce(other)
	s.awaitStatus("items", func(status ingest.TableStatus) bool {
		return status.State == ingest.Waiting && status.Rows == 2 && status.HotRows == 0 &&
			status.Partitions[0].CommittedOffset == 1 && status.Partitions[1].CommittedOffset == 1
	})
	s.mentions(s.succeeds("status"), "has waited", "since", "partition 0", "offset 1", "503")
}

// timesOut repeats a command until its error has all the parts, since a busy machine may not get as far within one timeout.
func (s *site) timesOut(args []string, parts ...string) (out []byte) {
	s.await(func() (err error) {
		out, err = s.tarn(args...)
		_, said, exited := strings.Cut(fmt.Sprint(err), "(out of time: false): ")
		if !exited || !strings.HasPrefix(err.Error(), "exit status 1 ") {
			s.t.Fatalf("%q: got %v, want exit status 1; it printed: %s", args, err, out)
		}
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(said, part) }) {
			return err
		}
		return nil
	})
	return out
}

func TestOnceTimesOutWithAllBeforeCommitted(t *testing.T) {
	s := stuckSite(t, itemsPipeline)
	s.timesOut([]string{"run", "--once", "--timeout", "1s"}, "--timeout of 1s passed", "items", "503")
	s.must(s.answers("SELECT id FROM items", `[{"id":1}]`))
	s.registry.Recover()
	s.runOnce()
	s.must(s.answers("SELECT id FROM items ORDER BY id", `[{"id":1},{"id":2},{"id":3}]`))
}

func TestPoisonDecidesAfterMaxDuration(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"0s", "400ms"} {
		for _, answer := range []string{"continue", "fail"} {
			t.Run(limit+"/"+answer, func(t *testing.T) {
				s := stuckSite(t, fmt.Sprintf(`%s, decode: {on_error: {poison: %s}, retry: {max_duration: %s}}`, itemsPipeline, answer, limit))
				if answer == "fail" {
					s.mentions(s.fails("run", "--once"), "offset 1", "503")
					s.must(s.answers("SELECT id FROM items", `[{"id":1}]`))
				} else {
					s.runOnce()
					s.must(s.answers("SELECT id FROM items ORDER BY id", `[{"id":1},{"id":3}]`))
					s.mentions(s.succeeds("errors", "list"), "0:1", "503")
				}
				// One request is for the known schema.
				if retried := s.registry.Requests() > 2; retried != (limit != "0s") {
					t.Errorf("the registry had %d requests", s.registry.Requests())
				}
			})
		}
	}
}

func TestRegistryPasswordStaysSecret(t *testing.T) {
	const password = "hunter2"
	s := newSite(t, `source: {kafka: {topics: ["t*"]}}`)
	config, err := os.ReadFile(s.configPath)
	s.must(errors.Join(err, os.WriteFile(s.configPath, append(config, "log: {level: debug, format: json}\n"...), 0o600)))
	for _, code := range []int{401, 404, 503} {
		// A proxy's error page may echo what it was sent.
		s.registry.FailSchema(code, func(w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
			_, sent, _ := r.BasicAuth()
			if sent != password {
				t.Errorf("the password sent is %q", sent)
			}
			w.WriteHeader(code)
			_, _ = fmt.Fprintf(w, `{"error_code":%d03,"message":%q}`, code, sent)
		})
		record := item(code, 1, "a")
		record.Topic = fmt.Sprint("t", code)
		s.createTopic(record.Topic, 1)
		s.produce(record)
	}
	registry := strings.Replace(s.registry.URL(), "//", "//me:"+password+"@", 1)
	stop := s.start("--registry", registry)
	s.awaitState("t401", ingest.Failed)
	s.awaitState("t503", ingest.Waiting)
	s.awaitStatus("t404", func(status ingest.TableStatus) bool { return status.Outcomes.DeadLettered == 1 })
	s.succeeds("commit", "t404")
	_, metrics := s.request(http.MethodGet, "/metrics", "")
	said := metrics + s.succeeds("status", "--format", "json") + s.succeeds("errors", "list", "--letters") + s.fails("errors", "replay", "t404")
	stop()
	remembered, err := os.ReadFile(filepath.Join(s.dataDir, "run.json"))
	s.must(err)
	said += s.log.String() + string(remembered) + s.succeeds("sql", "SELECT cause FROM main_errors") +
		s.fails("run", "--once", "--timeout", "500ms", "--registry", registry)
	s.mentions(said, "401 Unauthorized", "503 Service", "schema not found", `"level":"ERROR"`, `"registry":["`+s.registry.URL())
	if strings.Contains(said, password) {
		t.Errorf("the password is in:\n%s", said)
	}
}
