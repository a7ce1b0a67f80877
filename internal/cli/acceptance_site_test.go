package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/cli"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox"
)

// patience bounds every wait. It is long because it only matters when something is broken.
const patience = time.Minute

func TestMain(m *testing.M) {
	if err := errors.Join(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"), os.Setenv("NO_PROXY", "*")); err != nil {
		panic(err)
	}
	// Every name fails to resolve, and no question leaves the process.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("the tests have no name server")
	}}
	m.Run()
}

// A site is one test's installation: a broker, a registry, a configuration and a data directory.
// The acceptance tests use it as a user would, through the command line alone.
type site struct {
	t        *testing.T
	broker   *sandbox.Broker
	registry *sandbox.Registry

	dataDir, configPath string
	// log is the standard error of the nodes that start has run.
	log transcript
	// hangups is their SIGHUP.
	hangups chan os.Signal
}

// newSite takes the settings of the site's pipeline, as the inside of a YAML flow mapping.
func newSite(t *testing.T, pipeline string) *site {
	t.Parallel()
	dir := t.TempDir()
	s := &site{t: t, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml"), hangups: make(chan os.Signal, 1)}
	var err error
	s.broker, err = sandbox.NewBroker()
	s.must(err)
	t.Cleanup(s.broker.Close)
	s.registry, err = sandbox.NewRegistry()
	s.must(err)
	t.Cleanup(s.registry.Close)
	s.configure(pipeline)
	return s
}

func (s *site) configure(pipeline string) {
	s.save(fmt.Appendf(nil, `
data_dir: %q
http: {listen: "127.0.0.1:0"}
kafka: {brokers: [%q]}
registry: {url: %q}
pipelines: [{name: main, %s}]
`, s.dataDir, s.broker.Addr(), s.registry.URL(), pipeline))
}

// save replaces the configuration in one step, since a command or a reload may be reading it.
func (s *site) save(text []byte) {
	s.must(os.WriteFile(s.configPath+".new", text, 0o600))
	s.must(os.Rename(s.configPath+".new", s.configPath))
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) createTopic(topic string, partitions int) {
	s.t.Helper()
	s.must(s.broker.CreateTopic(s.t.Context(), topic, partitions, nil))
}

func (s *site) produce(records ...*kgo.Record) {
	s.t.Helper()
	s.must(s.broker.Produce(s.t.Context(), records...))
}

// send produces values without keys.
func (s *site) send(topic string, partition int32, values ...string) {
	s.t.Helper()
	for _, value := range values {
		s.produce(&kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)})
	}
}

func (s *site) openShop() *sandbox.Shop {
	s.t.Helper()
	s.must(s.broker.CreateShopTopics(s.t.Context(), nil))
	return sandbox.NewShop(1, s.registry)
}

// tarn runs a command to its end, and returns its standard output. An error holds the exit status and standard error.
func (s *site) tarn(args ...string) ([]byte, error) {
	return runToEnd(s.t, append(args, "-c", s.configPath)...)
}

func runToEnd(t *testing.T, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stdout bytes.Buffer
	var stderr transcript
	if status := cli.Main(ctx, args, strings.NewReader(""), &stdout, &stderr); status != 0 || ctx.Err() != nil {
		return stdout.Bytes(), fmt.Errorf("exit status %d from %q (out of time: %t): %s", status, args, ctx.Err() != nil, &stderr)
	}
	return stdout.Bytes(), nil
}

func (s *site) runOnce() {
	s.t.Helper()
	_, err := s.tarn("run", "--once")
	s.must(err)
}

func (s *site) sql(query string) ([]sandbox.Row, error) {
	out, err := s.tarn("sql", "--format", "json", query)
	if err != nil {
		return nil, err
	}
	return sandbox.ParseRows(out)
}

// answers compares a query's rows, in order, with a JSON array.
func (s *site) answers(query, want string) error {
	rows, err := s.sql(query)
	if err != nil {
		return err
	}
	wantRows, err := sandbox.ParseRows([]byte(want))
	if err == nil && !reflect.DeepEqual(rows, wantRows) {
		return fmt.Errorf("%s:\n got %v\nwant %v", query, rows, wantRows)
	}
	return err
}

func (s *site) awaitAnswer(query, want string) {
	s.t.Helper()
	s.await(func() error { return s.answers(query, want) })
}

func (s *site) holds(tables ...sandbox.Table) error {
	for _, table := range tables {
		rows, err := s.sql("SELECT * FROM " + strconv.Quote(table.Name()))
		if err == nil {
			err = table.Compare(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *site) awaitTables(tables ...sandbox.Table) {
	s.t.Helper()
	s.await(func() error { return s.holds(tables...) })
}

// awaitStatus returns a table's status once it satisfies ok.
func (s *site) awaitStatus(table string, ok func(ingest.TableStatus) bool) ingest.TableStatus {
	s.t.Helper()
	return awaitPart(s, table, func(all ingest.Status) []ingest.TableStatus { return all.Tables },
		func(t ingest.TableStatus) bool { return t.Table == table && ok(t) })
}

// awaitPart returns the first of the status's parts that satisfies ok, once one does.
func awaitPart[T any](s *site, name string, parts func(ingest.Status) []T, ok func(T) bool) (found T) {
	s.t.Helper()
	s.await(func() error {
		// A failed part may fail the command too, which still has to report it.
		out, commandErr := s.tarn("status", "--format", "json")
		var status ingest.Status
		if err := json.Unmarshal(out, &status); err != nil {
			return errors.Join(commandErr, err)
		}
		for _, found = range parts(status) {
			if ok(found) {
				return nil
			}
		}
		return fmt.Errorf("%s is not as expected: %s", name, out)
	})
	return found
}

func (s *site) await(check func() error) {
	s.t.Helper()
	awaitSuccess(s.t, check)
}

func awaitSuccess(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(20 * time.Millisecond); ; <-tick {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// start runs a node until the returned function stops it as SIGTERM does, and requires exit status 0.
func (s *site) start(flags ...string) (stop func()) {
	s.t.Helper()
	stop = runUnder(cli.WithHangups(context.Background(), s.hangups), s.t, io.Discard, &s.log, append([]string{"run", "-c", s.configPath}, flags...)...)
	s.await(func() error {
		_, err := os.Stat(filepath.Join(s.dataDir, "node.json"))
		return err
	})
	return stop
}

func runInBackground(t *testing.T, stdout io.Writer, stderr *transcript, args ...string) (stop func()) {
	return runUnder(context.Background(), t, stdout, stderr, args...)
}

func runUnder(ctx context.Context, t *testing.T, stdout io.Writer, stderr *transcript, args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	status := make(chan int, 1)
	go func() { status <- cli.Main(ctx, args, strings.NewReader(""), stdout, stderr) }()
	stop = sync.OnceFunc(func() {
		cancel()
		select {
		case got := <-status:
			if got != 0 {
				t.Errorf("exit status %d from %q", got, args)
			}
		case <-time.After(patience):
			t.Errorf("%q does not stop", args)
		}
		if t.Failed() {
			t.Logf("standard error of %q:\n%s", args, stderr)
		}
	})
	t.Cleanup(stop)
	return stop
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// mentions requires text to hold every one of parts.
func (s *site) mentions(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
