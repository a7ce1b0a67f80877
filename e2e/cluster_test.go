//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// A cluster is three processes, which need a secret and a certificate to call each other.
type cluster struct {
	t       *testing.T
	members []*member
	shards  int // Of all its tables.
}

// A member is a node with a configuration and a data directory of its own.
type member struct {
	*site
	name    string
	lines   string // The top-level lines of its configuration.
	process *process
	url     atomic.Pointer[string] // Each start has another.
	logs    []string
}

// startCluster returns once the members share the shards. They use the broker and the registry of s.
func startCluster(s *site, catalog, pipeline string, shards int) *cluster {
	c := &cluster{t: s.t, shards: shards}
	certificate, identity := writeIdentity(s.t, s.dir)
	for _, name := range []string{"a", "b", "c"} {
		m := newMember(s, name, fmt.Sprintf(`%s
cluster: {name: test, node: %s, listen: "127.0.0.1:0", secret: known-to-every-member, tls: {cert_file: %[3]q, key_file: %[3]q, client_ca_file: %q}}`,
			catalog, name, identity, certificate))
		m.start(pipeline)
		c.members = append(c.members, m)
	}
	for _, m := range c.members {
		m.awaitReady()
	}
	c.awaitShared()
	return c
}

func newMember(s *site, name, lines string) *member {
	own := *s
	own.dir = s.t.TempDir()
	own.dataDir, own.configPath = filepath.Join(own.dir, "data"), filepath.Join(own.dir, "tarn.yaml")
	m := &member{site: &own, name: name, lines: lines}
	s.t.Cleanup(func() {
		for i := 0; s.t.Failed() && i < len(m.logs); i++ {
			log, _ := os.ReadFile(m.logs[i]) // It only adds to the message.
			s.t.Logf("log %d of node %s:\n%s", i+1, name, log[max(0, len(log)-12000):])
		}
	})
	return m
}

// start returns at once.
func (m *member) start(pipeline string) {
	m.configure(m.lines, pipeline)
	m.logs = append(m.logs, filepath.Join(m.dir, fmt.Sprintf("tarn-%d.log", len(m.logs))))
	node, err := start(m.logs[len(m.logs)-1], tarnPath, "run", "-c", m.configPath)
	must(m.t, err)
	m.t.Cleanup(node.kill)
	m.process = node
}

func (m *member) awaitReady() {
	m.t.Helper()
	m.awaitServing(m.process)
	var announced struct{ URL string }
	data, err := os.ReadFile(filepath.Join(m.dataDir, "node.json"))
	must(m.t, errors.Join(err, json.Unmarshal(data, &announced)))
	m.url.Store(&announced.URL)
	m.await(func() error {
		_, err := m.call(m.t.Context(), http.MethodGet, "/health/ready", "")
		return err
	})
}

func (m *member) await(check func() error) {
	m.t.Helper()
	must(m.t, m.process.await(check))
}

func (m *member) call(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, *m.url.Load()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	answer, err := send(request)
	return answer.body, err
}

type answer struct {
	ResultTable         struct{ Rows [][]any }
	Exceptions          []struct{ Message string }
	FreshAsOfMs         int64 `json:"minConsumingFreshnessTimeMs"`
	ShardsCommittedOnly []string
}

func (m *member) query(ctx context.Context, sql string) (a answer, _ error) {
	body, err := m.call(ctx, http.MethodPost, "/query/sql", `{"sql":`+strconv.Quote(sql)+"}")
	if err == nil {
		err = sandbox.ParseJSON(body, &a)
	}
	if err == nil && len(a.Exceptions) > 0 {
		err = errors.New(a.Exceptions[0].Message)
	}
	return a, err
}

// metric returns the value of a series, such as name{label="value"}.
func (m *member) metric(series string) float64 {
	m.t.Helper()
	body, err := m.call(m.t.Context(), http.MethodGet, "/metrics", "")
	must(m.t, err)
	_, rest, _ := bytes.Cut(body, []byte("\n"+series+" "))
	var value float64
	if _, err := fmt.Sscan(string(rest), &value); err != nil {
		m.t.Fatalf("node %s has no metric %s", m.name, series)
	}
	return value
}

type clusterStatus struct {
	Cluster struct {
		Members  []struct{ Name, Error string }
		Problems []string
	}
	Tables []struct {
		Table  string
		Shards []struct {
			Node, State, Error string
			HotRows            int64 `json:"hot_rows"`
			Files              int
			DeleteFiles        int `json:"delete_files"`
		}
	}
}

func (m *member) status() (status clusterStatus, _ error) {
	body, err := m.call(m.t.Context(), http.MethodGet, "/status", "")
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal(body, &status)
}

// others returns all the members but one.
func (c *cluster) others(but *member) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m == but })
}

// awaitShared waits until every member says that all the shards run, and that each member has one of every table.
func (c *cluster) awaitShared() {
	c.t.Helper()
	for _, m := range c.members {
		m.await(func() error {
			status, err := m.status()
			running := 0
			for _, table := range status.Tables {
				var nodes []string
				for _, shard := range table.Shards {
					if shard.State == "running" && !slices.Contains(nodes, shard.Node) {
						nodes = append(nodes, shard.Node)
					}
				}
				running += len(nodes)
			}
			if err == nil && running != c.shards {
				err = fmt.Errorf("node %s does not see %d shards shared evenly: %+v", m.name, c.shards, status)
			}
			return err
		})
	}
}

// set changes a live setting through a member, and returns how much longer it took to be in effect on all.
func (c *cluster) set(through *member, key, value string) time.Duration {
	c.t.Helper()
	through.tarn("settings", "set", key, value)
	began := time.Now()
	for _, m := range c.members {
		m.await(func() error {
			var shown struct{ Settings []struct{ Value string } }
			body, err := m.call(c.t.Context(), http.MethodGet, "/settings?key="+key, "")
			if err = errors.Join(err, json.Unmarshal(body, &shown)); err == nil && shown.Settings[0].Value != value {
				err = fmt.Errorf("node %s has %s", m.name, body)
			}
			return err
		})
	}
	return time.Since(began)
}
