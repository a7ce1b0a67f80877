package cli_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/probe"
	"github.com/tarnstream/tarn/internal/sandbox"
)

// closedAddress returns one of loopback where nothing can listen during the test: the near end of a connection.
func closedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

// newGuardedRegistry returns the address of an empty registry that wants a password.
func newGuardedRegistry(t *testing.T, user, password string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			http.Error(w, `{"error_code": 40403}`, http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// disk returns a digest of every file and folder of the site.
func (s *site) disk() map[string][sha256.Size]byte {
	all := map[string][sha256.Size]byte{}
	s.must(filepath.WalkDir(filepath.Dir(s.configPath), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // A folder has none.
		all[path] = sha256.Sum256(content)
		return err
	}))
	return all
}

// probe runs validate --connect, which must leave the disk as it was, and exit 1 just if it reports a failure.
func (s *site) probe(flags ...string) (found probe.Report) {
	s.t.Helper()
	before := s.disk()
	out, err := s.tarn(append([]string{"validate", "--connect", "--format", "json"}, flags...)...)
	if json.Unmarshal(out, &found) != nil || (found.Failures > 0) != strings.Contains(fmt.Sprint(err), "exit status 1 ") {
		s.t.Fatalf("%v: %s", err, out)
	}
	if after := s.disk(); !maps.Equal(before, after) {
		s.t.Errorf("the disk changed from %q to %q", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
	return found
}

func summary(found probe.Report) string {
	var lines strings.Builder
	for _, c := range found.Checks {
		fmt.Fprintln(&lines, c.Kind, filepath.Base(c.Target), c.Result, c.Detail)
	}
	for _, t := range found.Tables {
		fmt.Fprintln(&lines, "table", t.Table, t.Result, t.Detail)
	}
	return lines.String()
}

func TestValidateConnectForetellsTheTables(t *testing.T) {
	const pipeline = `source: {kafka: {topics: ["shop.*", clicks]}}, table: {name: "{last}"},
  overrides: {clicks: {transform: {columns: {twice: n * 2}, exclude: [secret]}, table: {columns: {n: int}, key: [%s]}}}`
	s := newSite(t, fmt.Sprintf(pipeline, "id"))
	s.produce(s.openShop().Snapshot(3, 5)...)
	s.createTopic("clicks", 2)
	s.send("clicks", 1, `{"id": "a", "n": 1, "secret": "s"}`, `nonsense`, `{"id": "b", "n": 2, "_file": "f", "secret": "s"}`)

	before := s.probe()
	s.mentions(summary(before), "catalog catalog.db ok 0 tables", "data_dir data ok would be created", "table clicks warning 1 of 3 sampled records would be dead-lettered")
	out, err := s.tarn("validate", "--connect")
	s.must(err)
	s.mentions(spaced(string(out)), "orders shop.public.orders ok no upsert id", "Table clicks: id string, n int, twice ")

	s.runOnce()
	out, err = s.tarn("tables", "--format", "json")
	s.must(err)
	var made []ingest.TableStatus
	s.must(json.Unmarshal(out, &made))
	after := s.probe()
	for i, foretold := range before.Tables {
		at := slices.IndexFunc(made, func(m ingest.TableStatus) bool { return m.Table == foretold.Table })
		if at < 0 || !reflect.DeepEqual(made[at].Columns, foretold.Columns) || !slices.Equal(made[at].Key, foretold.Key) || *foretold.Exists || !*after.Tables[i].Exists {
			t.Errorf("foretold %+v, then %+v, and made %+v", foretold, after.Tables[i], made)
		}
	}
	if len(before.Tables) < 3 || before.Failures+after.Failures > 0 {
		t.Errorf("got:\n%s%s", summary(before), summary(after))
	}

	s.configure(fmt.Sprintf(pipeline, "n"))
	s.mentions(summary(s.probe()), `table clicks failed table.key is ["n"], but the table was made with the key ["id"]`)
}

func TestValidateConnectReportsEveryFailure(t *testing.T) {
	s := newSite(t, "")
	var requests atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer hook.Close()
	for _, topic := range []string{"t", "u", "v", "copy"} {
		s.createTopic(topic, 1)
		s.send(topic, 0, `{"n": 1}`)
	}
	dir, closed := filepath.Dir(s.configPath), closedAddress(t)
	s.must(os.WriteFile(filepath.Join(dir, "people.csv"), []byte("id,born\n1,2001-02-03\n"), 0o600))
	s.must(os.WriteFile(s.configPath, fmt.Appendf(nil, `
kafka: {brokers: %[1]q}
registry: {url: [%[2]q, "http://u:hunter2@%[3]s"]}
pipelines:
  - name: a
    source: {kafka: {topics: [t, u, v, absent]}}
    overrides: {t: {transform: {where: "nope > 0"}}, u: {table: {shards: 2}}, v: {table: {partition_by: ["day(never)"]}}}
  - {name: b, source: {files: {paths: [people.csv, "later/*.csv"], topic: people}}}
  - {name: c, source: {sql: {url: "postgres://u:hunter2@%[3]s/db", table: rows}}}
  - name: d
    source: {kafka: {topics: t}}
    table: {}
    forward:
      spool: {dir: people.csv/spool}
      sinks:
        - {name: up, http: {url: "%[4]s/hunter2"}}
        - {name: down, http: {url: "http://%[3]s/hunter2"}}
        - {name: there, kafka: {topic: copy}}
        - {name: missing, kafka: {topic: "copy.{topic}"}}
        - {name: disk, file: {dir: out}}
`, s.broker.Addr(), s.registry.URL(), closed, hook.URL), 0o600))
	got := summary(s.probe())
	s.mentions(got, "ok 4 topics", "ok schemas may be read", "registry "+closed+" failed", "source a failed there is no topic absent",
		"source b warning no file matches", "table people ok", "source c failed", "sink d.up ok", "sink d.down failed", "sink d.there ok",
		"sink d.missing failed there is no topic copy.t", "sink d.disk ok", "people.csv is not a folder",
		"table rows warning no record was read", "table t warning transform.where leaves out every", "table u failed table.shards is 2", "table v failed", "table t failed topic t of pipeline d would share")
	if strings.Contains(got, "hunter2") || requests.Load() > 0 {
		t.Errorf("after %d requests:\n%s", requests.Load(), got)
	}
}

func TestValidateConnectGivesUpOnWhatIsSilent(t *testing.T) {
	s := newSite(t, "source: {kafka: {topics: t}}")
	s.registry.Fail(sandbox.Hang)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer func() { _ = silent.Close() }()
	found := s.probe("--timeout", "100ms", "--brokers", silent.Addr().String())
	for _, c := range found.Checks[:2] {
		s.mentions(c.Detail, "no answer in 100ms")
	}
	s.mentions(summary(found), "source main warning not tried")
}

func TestCompletionOffersTablesAndPipelines(t *testing.T) {
	s := newSite(t, "source: {kafka: {topics: [mice, men]}}")
	for _, topic := range []string{"mice", "men"} {
		s.createTopic(topic, 1)
		s.send(topic, 0, `{"n": 1}`)
	}
	offers := func(line, want string) error {
		out, err := runToEnd(t, append([]string{"__completeNoDesc", "-c", s.configPath}, strings.Split(line, " ")...)...)
		if got := spaced(string(out)); err == nil && got != want {
			return fmt.Errorf("%q: got %q, want %q", line, got, want)
		}
		return err
	}
	s.must(offers("pause ", "main :4"))
	stop := s.start()
	s.await(func() error { return offers("pause men m", "main mice :4") })
	s.awaitAnswer("SELECT count(*) n FROM mice, men", `[{"n": 1}]`)
	stop()
	for line, want := range map[string]string{
		"offsets reset ": "men mice :4", "verify mi": "mice :4", "verify men ": ":4", "spool list ": "main :4",
		"settings set query.c": "query.compile_threads :4", "status --format ": "table json :4", "--data-dir ": ":16", "import hudi-streamer ": ":0",
	} {
		s.must(offers(line, want))
	}
}
