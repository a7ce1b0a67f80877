package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/cli"
	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/sandbox"
)

// A clusterSite is a site whose table, events, has three shards, and commits only when it is told to.
type clusterSite struct {
	*site
	cfg    config.Config
	urls   []string
	toggle func(at int) error
}

func newClusterSite(t *testing.T, nodes int) *clusterSite {
	s := &clusterSite{site: newSite(t, `source: {kafka: {topics: [events]}}, decode: {format: json}, table: {shards: 3, commit: {interval: 1h}}`)}
	s.createTopic("events", 3)
	var err error
	s.cfg, err = config.Load(s.configPath)
	s.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(&s.log)
		}
	})
	s.urls, s.toggle = cli.StartNodes(t, s.cfg, nodes, s.cfg.Log.Logger(&s.log))
	return s
}

func (s *clusterSite) sendToAll(value string) {
	for partition := range int32(3) {
		s.send("events", partition, value)
	}
}

// through runs a command on a node, and returns its output.
func (s *clusterSite) through(at int, args ...string) string {
	s.t.Helper()
	out, err := runToEnd(s.t, append(args, "--server", s.urls[at])...)
	s.must(err)
	return string(out)
}

func jsonThrough[T any](s *clusterSite, at int, args ...string) (reply T) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.through(at, append(args, "--format", "json")...)), &reply))
	return reply
}

// awaitEvents returns a node's status once ok accepts it and its table.
func (s *clusterSite) awaitEvents(at int, ok func(fanout.Status, ingest.TableStatus) bool) (status fanout.Status) {
	s.t.Helper()
	s.await(func() error {
		status = jsonThrough[fanout.Status](s, at, "status")
		if len(status.Tables) == 0 || !ok(status, status.Tables[0]) {
			return fmt.Errorf("the status is %+v in %+v", status.Tables, status.Cluster)
		}
		return nil
	})
	return status
}

// awaitSpread waits until a node knows of that many members, each of which runs a shard, and they hold the rows.
func (s *clusterSite) awaitSpread(at, members int, rows int64) fanout.Status {
	s.t.Helper()
	return s.awaitEvents(at, func(status fanout.Status, t ingest.TableStatus) bool {
		idle := slices.ContainsFunc(status.Cluster.Members, func(m fanout.Member) bool {
			return m.Shards == 0 || !slices.ContainsFunc(t.Shards, func(shard ingest.ShardStatus) bool { return shard.Node == m.Name })
		})
		return len(status.Cluster.Members) == members && !idle && t.State == ingest.Running && t.Rows == rows && t.Lag == 0
	})
}

func (s *clusterSite) counts(at int, want string) {
	s.t.Helper()
	if got := s.through(at, "sql", "--format", "csv", "SELECT count(*) AS c, sum(n) AS s FROM events"); got != "c,s\n"+want+"\n" {
		s.t.Errorf("node %d answers %q, want %s", at+1, got, want)
	}
}

func request(t *testing.T, method, url string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s %s %v", method, url, response.Status, body, err)
	}
	return string(body)
}

func TestCommandsAndQueriesWorkThroughAnyNode(t *testing.T) {
	s := newClusterSite(t, 3)
	for at := range s.urls {
		s.awaitEvents(at, func(status fanout.Status, _ ingest.TableStatus) bool {
			return len(status.Cluster.Members) == 3 && !slices.ContainsFunc(status.Cluster.Members, func(m fanout.Member) bool { return m.Shards != 1 })
		})
	}
	s.sendToAll("not JSON")
	s.sendToAll(`{"n": 1}`)
	if status := s.awaitSpread(0, 3, 3); status.Tables[0].HotRows != 3 {
		t.Errorf("the rows should not be committed yet: %+v", status.Tables[0])
	}
	for at, url := range s.urls {
		s.counts(at, "3,3")
		address := strings.TrimPrefix(url, "http://")
		s.mentions(s.through(1, "status"), address, fmt.Sprintf("events/%d", at))
		s.mentions(request(t, http.MethodGet, s.urls[2]+"/brokers/tables"), "Broker_"+strings.Replace(address, ":", "_", 1))
		s.mentions(request(t, http.MethodGet, s.urls[0]+"/tables/events/consumingSegmentsInfo"), fmt.Sprintf("Server_node%d", at+1))
		s.mentions(request(t, http.MethodGet, url+"/metrics"), "tarn_cluster_members 3", "tarn_cluster_shards_held 1", `tarn_table_hot_rows{pipeline="main",table="events",topic="events"} 1`)
		if metrics := request(t, http.MethodGet, url+"/metrics"); strings.Count(metrics, "tarn_ingestion_delay_seconds{") != 1 {
			t.Errorf("node %d should report the delay of its one partition:\n%s", at+1, metrics)
		}
		s.mentions(request(t, http.MethodGet, url+"/health/ready"), "ready")
	}
	offsets := jsonThrough[api.Tables[ingest.TableOffsets]](s, 2, "offsets", "show").Tables[0].Partitions
	if len(offsets) != 3 || slices.ContainsFunc(offsets, func(p ingest.PartitionOffsets) bool { return p.NextOffset != 2 || p.CommittedOffset != 0 }) {
		t.Errorf("the offsets are %+v", offsets)
	}

	s.mentions(s.through(1, "commit"), "Committed events.")
	if table := jsonThrough[[]ingest.TableStatus](s, 2, "tables")[0]; table.Rows != 3 || table.HotRows != 0 {
		t.Errorf("after a commit: %+v", table)
	}
	if letters := jsonThrough[api.Letters](s, 0, "errors", "list", "--letters"); letters.Matched != 3 {
		t.Errorf("the letters are %+v", letters)
	}
	_, err := runToEnd(t, "errors", "replay", "--server", s.urls[1])
	s.mentions(fmt.Sprint(err), "exit status 1", "3 dead letters still failing")
	_, err = runToEnd(t, "commit", "nothing", "--server", s.urls[1])
	s.mentions(fmt.Sprint(err), `tarn: no table or pipeline here is called "nothing"`)

	// What is sent during the pause is skipped by the reset, on every shard.
	s.through(2, "pause", "events")
	s.mentions(request(t, http.MethodGet, s.urls[0]+"/tables/events/pauseStatus"), `"pauseFlag":true`)
	s.sendToAll(`{"n": 10}`)
	_, err = runToEnd(t, "offsets", "reset", "events", "--to", "0:3,1:3,2:99", "--server", s.urls[0])
	s.mentions(fmt.Sprint(err), "cannot resume at offset 99")
	if reset := jsonThrough[api.ResetReply](s, 0, "offsets", "reset", "events", "--to", "latest"); len(reset.Moves) != 3 {
		t.Errorf("the reset is %+v", reset)
	}
	request(t, http.MethodPost, s.urls[1]+"/tables/events/resumeConsumption")
	s.sendToAll(`{"n": 100}`)
	s.awaitSpread(0, 3, 6)
	s.counts(2, "6,303")

	// Its uncommitted row is committed by the time that the node has stopped.
	s.must(s.toggle(2))
	s.counts(0, "6,303")
	s.sendToAll(`{"n": 1000}`)
	s.awaitSpread(0, 2, 9)
	s.awaitSpread(1, 2, 9)
	s.counts(1, "9,3303")
	if compacted := jsonThrough[api.Tables[ingest.CompactResult]](s, 0, "compact").Tables; len(compacted) != 1 || compacted[0].Files != 3 {
		t.Errorf("want a file for each shard, got %+v", compacted)
	}
	if verdict := jsonThrough[api.Verdict](s, 1, "verify"); !verdict.OK || len(verdict.Unanswered) > 0 {
		t.Errorf("the verdict is %+v", verdict)
	}
	if rebuilt := jsonThrough[ingest.ReingestResult](s, 1, "reingest", "events"); rebuilt.RowsBefore != 9 || rebuilt.Rows != 12 {
		t.Errorf("the reingest gave %+v", rebuilt)
	}
	s.counts(0, "12,3333")
	s.counts(1, "12,3333")

	// A process that is no member does not write beside them. It stops before it would open this catalog.
	text, err := os.ReadFile(s.configPath)
	s.must(err)
	s.must(os.WriteFile(s.configPath, fmt.Appendf(text, "cluster: {name: demo, node: laptop}\ncatalog: {type: rest, uri: %q}\n", s.registry.URL()), 0o600))
	for _, args := range [][]string{{"compact"}, {"run", "--once"}} {
		_, err = s.tarn(args...)
		s.mentions(fmt.Sprint(err), "cluster demo is running, on node1, node2;")
	}
	s.must(errors.Join(s.toggle(0), s.toggle(1)))
	s.cfg.Cluster.Name = "demo"
	if alone, err := node.Alone(t.Context(), s.cfg, slog.New(slog.DiscardHandler)); err != nil || alone.Cluster.On() {
		t.Errorf("once all have left, a command should work alone: %v", err)
	}
}

func TestAMemberThatDoesNotAnswerIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("a command first waits for the member")
	}
	s := newClusterSite(t, 2)
	// It joins through Kafka, but has another secret, and so refuses every call and has other digests.
	odd := s.cfg
	odd.SharedDir, odd.DataDir = s.dataDir, filepath.Join(s.dataDir, "odd")
	odd.Cluster.Settings = cluster.Settings{Name: "demo", Node: "odd", Listen: "127.0.0.1:0"}
	cli.StartMember(t, odd, odd.Log.Logger(io.Discard))
	var shard int
	s.awaitEvents(0, func(status fanout.Status, t ingest.TableStatus) bool {
		shard = slices.IndexFunc(t.Shards, func(s ingest.ShardStatus) bool { return s.State == ingest.Unheld })
		// One that is moving between the other two is unheld as well.
		running := slices.DeleteFunc(slices.Clone(t.Shards), func(s ingest.ShardStatus) bool { return s.State != ingest.Running })
		members := status.Cluster.Members
		return len(members) == 3 && members[2].Shards == 1 && shard >= 0 && len(running) == len(t.Shards)-1
	})
	s.mentions(s.through(0, "status"), "Node odd gave no status", "cluster.secret", "the pipelines of nodes node1 and odd differ: main")
	s.mentions(s.log.String(), "the pipelines of nodes node1 and odd differ")
	s.mentions(s.through(0, "offsets", "show"), "node odd did not answer")
	_, err := runToEnd(t, "commit", "--server", s.urls[0])
	s.mentions(fmt.Sprint(err), "exit status 1", "node odd did not answer", fmt.Sprintf("did not reach shard %d of table events,", shard))
}

func TestDemoOfThreeNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a shop on three nodes")
	}
	t.Parallel()
	var stdout transcript
	runInBackground(t, &stdout, new(transcript), "demo", "--nodes", "3", "--listen", "127.0.0.1:0")
	awaitSuccess(t, func() error {
		if !strings.Contains(stdout.String(), "Ctrl-C") {
			return fmt.Errorf("the demo printed %q", &stdout)
		}
		return nil
	})
	guide := stdout.String()
	nodes := regexp.MustCompile(`(?m)^  node\d  (\S+)$`).FindAllStringSubmatch(guide, -1)
	queries := regexp.MustCompile(`(?m) sql --server (\S+) "([^"$\\!]+)"$`).FindAllStringSubmatch(guide, -1)
	toggle := regexp.MustCompile(`curl -X POST (\S+)`).FindStringSubmatch(guide)
	if len(nodes) != 3 || len(queries) != 3 || toggle == nil {
		t.Fatalf("want three nodes, three queries and a switch in:\n%s", guide)
	}
	for _, want := range []string{"node3 has committed and left", "node3 is joining again"} {
		if got := request(t, http.MethodPost, toggle[1]); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for i, query := range queries {
		out, err := runToEnd(t, "sql", "--server", query[1], "--format", "json", query[2])
		if rows, _ := sandbox.ParseRows(out); err != nil || len(rows) == 0 || query[1] != nodes[i][1] {
			t.Errorf("%s gave no rows at %s: %v", query[2], nodes[i][1], err)
		}
	}
	if out, err := runToEnd(t, "spool", "list", "--server", nodes[1][1]); err != nil || !strings.Contains(string(out), filepath.Join("node1", "spool", "audit")) {
		t.Errorf("the spools are %s: %v", out, err)
	}
	checkMonitoringFiles(t, nodes[0][1])
}
