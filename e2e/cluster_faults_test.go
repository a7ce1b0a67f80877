//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	sessionTimeout = 10 * time.Second // The default.
	takeOverTime   = 20 * time.Second
	// A query starts over only once, so one that meets two changes of the members may fail.
	mostFailures = 2
)

// Accounts are committed often, so their shards race each other. Visits are committed only on request and at a hand-over.
const faultsPipeline = `source: {kafka: {topics: ["shop.public.*"]}},
  table: {name: "{last}", shards: 3, commit: {interval: 3s}, retain: {snapshots: 10}},
  overrides: {shop.public.visits: {table: {commit: {interval: 1h}}}}`

var changedPipeline = strings.Replace(faultsPipeline, "interval: 1h", "interval: 2h", 1)

// A trial is a cluster under load and under queries.
type trial struct {
	*cluster
	kafka   *process
	load    *load
	clients *clients
}

// It has a broker of its own, which it kills. It runs alone, since it has deadlines, and uses Spark and pyiceberg.
func TestClusterUnderFaults(t *testing.T) {
	t.Logf("-seed %d", *seed)
	kafka, broker := ownKafka(t)
	l := newPostgresLakeAt(newSiteOn(t, broker, anyTopic))
	r := &trial{kafka: kafka, load: newLoad(t, l.site)}
	r.cluster = startCluster(l.site, l.catalog, faultsPipeline, 6)
	r.commitAll(r.members[0])
	stopLoad := steadily(t, func() error { return r.load.step(t.Context()) })
	r.clients = startClients(t, r.members, r.load.histories())

	r.operate()
	r.restartEach()
	r.clients.expectCrashes()
	r.commitAll(r.members[1])
	r.killOne(r.members[0])
	r.freezeOne(r.members[1])
	r.killKafka()

	must(t, stopLoad())
	r.commitAll(r.members[2])
	r.clients.stop()
	r.clients.settle("the end", 0)
	tables := r.load.tables()
	must(t, r.members[0].compareSQL(tables))
	r.members[1].checkVerified(tables)
	for _, m := range r.members {
		must(t, m.process.cmd.Process.Signal(syscall.SIGTERM))
	}
	for _, m := range r.members {
		must(t, m.process.wait())
	}
	for _, table := range tables {
		rows, err := pyiceberg.ask(map[string]any{"table": l.namespace + "." + table.Name(), "equal": nil})
		must(t, err)
		must(t, table.Compare(rows))
		must(t, table.Compare(l.spark("SELECT * FROM $.%s", table.Name())))
	}
	if letters := l.spark("SELECT * FROM $.main_errors"); len(letters) != r.load.poison {
		t.Errorf("there are %d dead letters, of %d bad records: %v", len(letters), r.load.poison, letters)
	}
}

// commitAll reads its own writes through a member, and has it commit every shard.
func (r *trial) commitAll(m *member) {
	r.t.Helper()
	for _, h := range r.load.histories() {
		want := h.heldAt(time.Now())
		a, err := m.query(r.t.Context(), "SET waitForLatest = true; "+strings.ReplaceAll(digestQueries[0], "$", h.table))
		must(r.t, err)
		if shown, err := h.locate(a.ResultTable.Rows); err != nil || !shown.covers(want) {
			r.t.Fatalf("with waitForLatest, node %s shows the changes %v of %s, and Kafka had %v: %v", m.name, shown, h.table, want, err)
		}
	}
	m.tarn("commit")
}

// awaitIngest waits until members show, in every partition, a change that has yet to be made.
func (r *trial) awaitIngest(members ...*member) {
	r.t.Helper()
	want := map[*history]prefix{}
	for _, h := range r.load.histories() {
		want[h] = h.next()
	}
	for _, m := range members {
		for h, next := range want {
			m.await(func() error {
				_, shown, err := r.clients.ask(r.t.Context(), m, h, digestQueries[0])
				if err == nil && !shown.covers(next) {
					err = fmt.Errorf("node %s shows the changes %v of %s, and should reach %v", m.name, shown, h.table, next)
					time.Sleep(queryPause)
				}
				return err
			})
		}
	}
}

// rejoin waits until a member that has been started again has its share.
func (r *trial) rejoin(m *member) {
	r.t.Helper()
	m.awaitReady()
	r.clients.excuse(nil)
	r.awaitShared()
	r.awaitIngest(m)
}

// operate gives commands to one member after another, each of which holds a third of the shards.
func (r *trial) operate() {
	a, b, c := r.members[0], r.members[1], r.members[2]
	a.tarn("pause", "visits")
	b.tarn("commit", "visits")
	status, err := c.status()
	must(r.t, err)
	for _, table := range status.Tables {
		for i, shard := range table.Shards {
			if paused := table.Table == "visits"; paused != (shard.State == "paused") || paused && shard.HotRows > 0 {
				r.t.Errorf("with visits paused and committed, shard %d of %s is %+v", i, table.Table, shard)
			}
		}
	}
	c.tarn("resume", "visits")
	a.tarn("compact", "accounts")
	r.awaitIngest(b)

	if took := r.set(b, "query.compile_threads", "3"); took > 2*time.Second {
		r.t.Errorf("a setting took %v to reach every node", took)
	}
	r.clients.settle("commands", 0)
}

// restartEach rolls out a change of the pipeline. Were a shard handed over without a commit, answers would go back.
func (r *trial) restartEach() {
	for i, m := range r.members {
		r.clients.excuse(m)
		m.terminate(m.process)
		m.start(changedPipeline)
		r.rejoin(m)
		if threads := m.metric("tarn_query_compile_threads"); threads != 3 {
			r.t.Errorf("after its restart node %s has %v threads, and not the cluster's 3", m.name, threads)
		}
		for _, asked := range r.members {
			status, err := asked.status()
			must(r.t, err)
			says := slices.ContainsFunc(status.Cluster.Problems, func(p string) bool { return strings.Contains(p, "differ: main") })
			if differ := i < len(r.members)-1; says != differ {
				r.t.Errorf("with the pipeline changed on %d nodes, node %s has the problems %q", i+1, asked.name, status.Cluster.Problems)
			}
		}
	}
	r.clients.settle("a rolling restart", mostFailures)
}

// awaitTakeOver silences a member, and requires the others to ingest its shards, and to answer meanwhile.
func (r *trial) awaitTakeOver(of *member, signal syscall.Signal) {
	r.t.Helper()
	r.clients.excuse(of)
	must(r.t, of.process.cmd.Process.Signal(signal))
	began := time.Now()
	r.awaitIngest(r.others(of)[0])
	took := time.Since(began).Round(100 * time.Millisecond)
	r.t.Logf("%s: node %s was %v, and its shards ingested again after %v", clock(), of.name, signal, took)
	if took > takeOverTime {
		r.t.Errorf("that should take at most %v", takeOverTime)
	}
	if r.clients.settle("without node "+of.name, mostFailures).committedOnly == 0 {
		r.t.Error("no answer named a shard that was read as committed")
	}
}

func (r *trial) killOne(m *member) {
	r.awaitTakeOver(m, syscall.SIGKILL)
	must(r.t, os.RemoveAll(m.dataDir))
	m.start(changedPipeline)
	r.rejoin(m)
	r.clients.settle("its return with an empty disk", mostFailures)
}

// freezeOne wakes a member that has uncommitted rows of shards which others have committed since.
func (r *trial) freezeOne(m *member) {
	r.awaitTakeOver(m, syscall.SIGSTOP)
	r.commitAll(r.others(m)[1])
	must(r.t, m.process.cmd.Process.Signal(syscall.SIGCONT))
	r.awaitIngest(m)
	r.rejoin(m)
	r.clients.settle("its waking", mostFailures)
}

// killKafka keeps the broker away for longer than a session. Queries and commits must go on.
func (r *trial) killKafka() {
	r.kafka.kill()
	down := time.Now()
	for _, m := range r.members {
		m.await(func() error {
			if n := r.clients.answersFrom(m); n < 10 {
				return fmt.Errorf("node %s has given %d answers without Kafka", m.name, n)
			}
			return nil
		})
	}
	r.members[0].tarn("commit", "--timeout", patience.String())
	time.Sleep(time.Until(down.Add(sessionTimeout)))
	if got := r.clients.settle("without Kafka", 0); got.committedOnly > 0 {
		r.t.Error("the nodes should have kept their shards")
	}

	kafka, err := start(filepath.Join(r.t.TempDir(), "kafka.log"), r.kafka.cmd.Path, r.kafka.cmd.Args[1:]...)
	must(r.t, err)
	r.t.Cleanup(kafka.kill)
	r.awaitIngest(r.members...)
	r.awaitShared()
	r.clients.settle("Kafka's return", mostFailures)
}
