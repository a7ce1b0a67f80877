//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// A site is one test's installation: an empty Kafka, a registry, a configuration and a data directory.
type site struct {
	t        *testing.T
	producer *sandbox.Producer
	registry *sandbox.Registry

	dir, dataDir, configPath string
}

// newSite takes the settings of the site's pipeline, as the inside of a YAML flow mapping.
func newSite(t *testing.T, pipeline string) *site { return newSiteOn(t, useKafka(t), pipeline) }

func newSiteOn(t *testing.T, broker, pipeline string) *site {
	producer, err := sandbox.NewProducer(broker)
	must(t, err)
	t.Cleanup(producer.Close)
	registry, err := sandbox.NewRegistry()
	must(t, err)
	t.Cleanup(registry.Close)
	dir := t.TempDir()
	s := &site{
		t: t, producer: producer, registry: registry,
		dir: dir, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml"),
	}
	s.configure("", pipeline)
	return s
}

// configure writes the configuration: further top-level lines, and the pipeline's settings.
func (s *site) configure(lines, pipeline string) {
	must(s.t, os.WriteFile(s.configPath, fmt.Appendf(nil, `
data_dir: %q
http: {listen: "127.0.0.1:0"}
kafka: {brokers: [%q]}
registry: {url: %q}
pipelines: [{name: main, %s}]
%s
`, s.dataDir, s.producer.Addr(), s.registry.URL(), pipeline, lines), 0o600))
}

// launch starts tarn run, and returns at once.
func (s *site) launch(flags ...string) *process {
	s.t.Helper()
	node, err := start(filepath.Join(s.dir, "tarn.log"), tarnPath, append([]string{"run", "-c", s.configPath}, flags...)...)
	must(s.t, err)
	s.t.Cleanup(node.kill)
	return node
}

// awaitServing waits until node has announced itself in the data directory.
func (s *site) awaitServing(node *process) {
	s.t.Helper()
	must(s.t, node.await(func() error {
		var announced struct{ PID int }
		data, err := os.ReadFile(filepath.Join(s.dataDir, "node.json"))
		if err = errors.Join(err, json.Unmarshal(data, &announced)); err == nil && announced.PID != node.cmd.Process.Pid {
			return errors.New("node.json is an earlier process's")
		}
		return err
	}))
}

func (s *site) terminate(node *process) {
	s.t.Helper()
	must(s.t, node.cmd.Process.Signal(syscall.SIGTERM))
	must(s.t, node.wait())
}

func (s *site) sql(query string) ([]sandbox.Row, error) {
	out, err := output(tarnPath, "sql", "-c", s.configPath, "--format", "json", query)
	if err != nil {
		return nil, err
	}
	return sandbox.ParseRows(out)
}

// compareSQL compares tables with what tarn sql shows.
func (s *site) compareSQL(tables []sandbox.Table) error {
	for _, table := range tables {
		rows, err := s.sql("SELECT * FROM " + table.Name())
		if err == nil {
			err = table.Compare(rows)
		}
		if err != nil {
			return fmt.Errorf("tarn sql: %w", err)
		}
	}
	return nil
}

// icebergTypes names the types that a kind may have, less their parameters.
var icebergTypes = map[sandbox.Kind]string{
	sandbox.Int: "int long", sandbox.Float: "float double", sandbox.Bool: "boolean", sandbox.Text: "string",
	sandbox.Decimal: "decimal", sandbox.Date: "date", sandbox.Time: "time",
	sandbox.Timestamp: "timestamp", sandbox.Timestamptz: "timestamptz",
}

// comparePyiceberg compares tables, and their columns' types, with what pyiceberg reads.
func (s *site) comparePyiceberg(tables []sandbox.Table) error {
	args := []string{"read_tables.py", s.dataDir}
	for _, table := range tables {
		args = append(args, table.Name())
	}
	out, err := output(pythonPath, args...)
	if err != nil {
		return err
	}
	var found map[string]struct {
		Types map[string]string
		Rows  []sandbox.Row
	}
	if err := sandbox.ParseJSON(out, &found); err != nil {
		return err
	}
	for _, table := range tables {
		got := found[table.Name()]
		err = errors.Join(err, table.Compare(got.Rows))
		for column, kind := range table.Columns {
			if column == "n_free" { // The captures' numeric without a precision, which no decimal holds.
				kind = sandbox.Text
			}
			base, _, _ := strings.Cut(got.Types[column], "(")
			if allowed, checked := icebergTypes[kind]; checked && !slices.Contains(strings.Fields(allowed), base) {
				err = errors.Join(err, fmt.Errorf("%s.%s is %q, not one of: %s", table.Name(), column, got.Types[column], allowed))
			}
		}
	}
	if err != nil {
		return fmt.Errorf("pyiceberg: %w", err)
	}
	return nil
}

// checkCommitted requires both readers to find exactly these tables. No node may be running.
func (s *site) checkCommitted(tables []sandbox.Table) {
	s.t.Helper()
	must(s.t, errors.Join(s.compareSQL(tables), s.comparePyiceberg(tables)))
}
