package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func newSiteWithoutFile(t *testing.T) *site {
	s := newSite(t, "")
	s.must(os.Remove(s.configPath))
	return s
}

func (s *site) file() string {
	s.t.Helper()
	text, err := os.ReadFile(s.configPath)
	s.must(err)
	return string(text)
}

// exits requires a command to end with a status, and its error to hold every one of parts. It returns standard output.
func (s *site) exits(status int, args []string, parts ...string) string {
	s.t.Helper()
	out, err := s.tarn(args...)
	s.mentions(fmt.Sprint(err), append(parts, fmt.Sprintf("exit status %d ", status))...)
	return string(out)
}

// spaced joins words with single spaces, so that a row can be looked for whatever its columns' widths.
func spaced(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestInitWritesAFileThatRuns(t *testing.T) {
	s := newSiteWithoutFile(t)
	shop := s.openShop()
	s.produce(shop.Snapshot(3, 5)...)
	for topic, r := range map[string]kgo.Record{
		"007": {Value: []byte(`{"n": 7}`)}, "a.b": {Value: []byte(`{"n": 1}`)}, "a-b": {Value: []byte(`{"n": 2}`)}, "main_errors": {Value: []byte(`{"n": 3}`)},
		"_schemas": {Value: []byte(`{}`)}, "connect-offsets": {Value: []byte(`{}`)}, "syslog": {Value: []byte("<13>hello")},
		"worker.state":     {Key: []byte("connector-shop"), Value: []byte(`{"properties": {"database.password": "hunter2"}}`)},
		"shop.transaction": {Value: []byte(`{"status": "END", "id": "1", "event_count": 1, "data_collections": []}`)},
	} {
		s.createTopic(topic, 1)
		r.Topic = topic
		s.produce(&r)
	}
	args := []string{"init", "--brokers", s.broker.Addr(), "--data-dir", s.dataDir}

	out, err := s.tarn(args...)
	s.must(err)
	s.mentions(spaced(string(out)), "shop.public.orders framed for a schema registry", "again with --registry URL --force")
	first := s.file()
	args = append(args, "--registry", s.registry.URL())
	if s.exits(2, args, "exists; pass --force"); s.file() != first {
		t.Error("the file was replaced without --force")
	}

	out, err = s.tarn(append(args, "--force")...)
	s.must(err)
	s.mentions(spaced(string(out)), "shop.public.orders shop_public_orders Debezium changes, avro upsert id", "007 007 plain records, json append",
		"_schemas internal", "connect-offsets Kafka Connect's own", "worker.state Kafka Connect's own", "shop.transaction a connector's own records",
		"syslog could not be decoded", "tarn run -c "+s.configPath)
	s.mentions(s.file(), `- "shop.public.*"`, `# - "syslog"`)
	if strings.Contains(string(out)+s.file(), "hunter2") {
		t.Error("a record's password was shown")
	}
	s.runOnce()
	s.must(s.holds(shop.Tables()...))
	s.must(s.answers(`SELECT (FROM "007" SELECT n) a, (FROM a_b SELECT n) b, (FROM a_b_2 SELECT n) c, (FROM main_errors_2 SELECT n) d`, `[{"a":7,"b":2,"c":1,"d":3}]`))
	if _, err := s.sql("FROM worker_state"); err == nil {
		t.Error("Connect's settings became a table")
	}
}

func TestInitWithNothingToRead(t *testing.T) {
	s := newSiteWithoutFile(t)
	args := []string{"init", "--brokers", s.broker.Addr()}
	s.exits(2, []string{"init"}, "name the brokers")
	s.exits(2, append(args, "--topic", "shop.+"), "not a regular expression")
	s.exits(2, append(args, "--sasl-user", "u"), "goes with --sasl")
	s.exits(1, args, "no topic to make a table of")
	s.exits(1, []string{"init", "--brokers", closedAddress(t)}, "connection refused", "--sasl-user")
	s.exits(1, append(args, "--registry", "http://"+closedAddress(t)), "registry", "connection refused")
	s.produce(s.openShop().Snapshot(3, 5)...)
	s.exits(1, append(args, "--topic", "shop.public.orders"), "pass --registry")
	if _, err := os.Stat(s.configPath); err == nil {
		t.Fatal("a file was written")
	}
	out, err := s.tarn(append(args, "--topic", "*.later")...)
	s.must(err)
	s.mentions(string(out), "No topic matches *.later yet")
	out, err = s.tarn("validate")
	s.must(err)
	s.mentions(string(out), "reads *.later from earliest")
}

func TestInitSumsUpManyTopics(t *testing.T) {
	s := newSiteWithoutFile(t)
	for i := range 120 {
		s.createTopic(fmt.Sprintf("app-%03d", i), 1)
	}
	s.createTopic("app-connect-configs", 1)
	out, err := s.tarn("init", "--brokers", s.broker.Addr(), "--topic", "app*")
	s.must(err)
	s.mentions(string(out), "20 more are kept")
	out, err = s.tarn("validate")
	s.must(err)
	s.mentions(string(out), "reads app-0*, app-1* from")
}

func TestInitKeepsSecretsOutOfTheFile(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "t${U}", "hunter2"), kfake.SeedTopics(1, "t"))
	s := &site{t: t, configPath: filepath.Join(t.TempDir(), "tarn.yaml")}
	s.must(err)
	defer cluster.Close()
	registry := newGuardedRegistry(t, "key", "hunter3")
	args := []string{"init", "--brokers", cluster.ListenAddrs()[0], "--sasl", "plain", "--sasl-user", "t${U}", "--registry", "http://key:hunter3@" + registry}
	t.Setenv("KAFKA_PASSWORD", "")
	s.exits(2, args, "environment variable KAFKA_PASSWORD")
	t.Setenv("KAFKA_PASSWORD", "hunter2")
	out, err := s.tarn(args...)
	s.must(err)
	s.mentions(string(out), "export SCHEMA_REGISTRY_PASSWORD=...")
	if strings.Contains(string(out)+s.file(), "hunter") {
		t.Errorf("a secret is in:\n%s\n%s", out, s.file())
	}
	t.Setenv("SCHEMA_REGISTRY_USER", "key")
	t.Setenv("SCHEMA_REGISTRY_PASSWORD", "hunter3")
	_, err = s.tarn("validate", "--connect")
	s.must(err)
	t.Setenv("SCHEMA_REGISTRY_PASSWORD", "wrong")
	s.mentions(s.exits(1, []string{"validate", "--connect"}), "401 Unauthorized")
}
