package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/cli"
	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

// reload sends SIGHUP, and returns what came of it.
func (s *site) reload() (last ingest.ReloadStatus) {
	s.t.Helper()
	asked := time.Now()
	s.hangups <- syscall.SIGHUP
	s.await(func() error {
		var status ingest.Status
		s.must(json.Unmarshal([]byte(s.get("/status")), &status))
		if len(status.Reloads) != 1 || status.Reloads[0].Time.Before(asked) || status.Reloads[0].State == ingest.ReloadApplying {
			return fmt.Errorf("the reloads are %+v", status.Reloads)
		}
		last = status.Reloads[0]
		return nil
	})
	return last
}

// reloads requires a reload to be applied, with those lists of started, restarted and stopped pipelines.
func (s *site) reloads(want string) {
	s.t.Helper()
	if got := s.reload(); got.State != ingest.ReloadApplied || fmt.Sprint(got.Started, got.Restarted, got.Stopped) != want {
		s.t.Fatalf("got %+v, want %s", got, want)
	}
}

func (s *site) refusesReload(parts ...string) {
	s.t.Helper()
	got := s.reload()
	s.mentions(string(got.State)+" "+got.Error, append(parts, "refused")...)
}

func (s *site) edit(old, now string) {
	text, err := os.ReadFile(s.configPath)
	s.must(err)
	s.mentions(string(text), old)
	s.save([]byte(strings.Replace(string(text), old, now, 1)))
}

func TestSIGHUPStartsRestartsAndStopsPipelines(t *testing.T) {
	const rest = `source: {kafka: {topics: [events]}}, table: {shards: 2, commit: {interval: 1h}}},
  {name: held, source: {kafka: {topics: [held]}}},
  {name: steady, source: {kafka: {topics: [steady]}}, table: {commit: {interval: 1h}}`
	s := newSite(t, rest+`}, {name: gone, source: {kafka: {topics: [gone]}}, table: {shards: 2, commit: {interval: 1h}}`)
	for _, topic := range []string{"events", "held", "steady", "gone"} {
		s.createTopic(topic, 2)
		s.send(topic, 0, `{"n":0}`)
		s.send(topic, 1, `{"n":1}`)
	}
	s.must(os.WriteFile(filepath.Join(filepath.Dir(s.configPath), "people.csv"), []byte("name\nx\n"), 0o600))
	s.start()
	s.awaitAnswer("SELECT count(*) AS n FROM events, held, steady, gone", `[{"n":16}]`)
	s.says("pause held", "Paused")
	s.send("held", 0, `{"n":2}`)

	// Each query must see every row that was sent before it, once.
	ctx, stopAsking := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	defer asking.Wait()
	defer stopAsking()
	asking.Go(func() {
		for n := 2; ctx.Err() == nil; n++ {
			s.send("events", int32(n%2), fmt.Sprintf(`{"n":%d}`, n))
			query := "SET waitForLatest = true; SELECT count(*) AS n, count(DISTINCT n) AS d FROM events"
			if err := errors.Join(s.answers(query, fmt.Sprintf(`[{"n":%d,"d":%[1]d}]`, n+1)), s.answers("SELECT count(*) AS n FROM gone", `[{"n":2}]`)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	s.reloads("[] [] []")
	s.configure(rest + `}, {name: people, source: {files: {paths: [people.csv], settle: 0s}}`)
	s.edit("interval: 1h", "interval: 2h")
	s.reloads("[people] [main] [gone]")
	s.awaitAnswer("SELECT name FROM people", `[{"name":"x"}]`)
	s.edit("interval: 2h", "interval: 3h")
	s.edit("settle: 0s", "settle: 1ms")
	s.hangups <- syscall.SIGHUP
	if got := s.reload(); got.State != ingest.ReloadApplied || strings.Count(s.log.String(), `restarted="[main people]"`) != 1 {
		t.Errorf("two signals gave %+v", got)
	}
	stopAsking()
	asking.Wait()

	s.awaitStatus("gone", func(t ingest.TableStatus) bool { return t.State == ingest.Offline && t.Rows == 2 })
	s.awaitStatus("held", func(t ingest.TableStatus) bool { return t.State == ingest.Paused && t.Rows == 2 })
	s.awaitStatus("steady", func(t ingest.TableStatus) bool { return t.HotRows == 2 && t.LastCommit.IsZero() })
	s.awaitStatus("people", func(t ingest.TableStatus) bool { return t.State == ingest.Running && t.Rows == 1 })
	s.says("commit events", "Committed")
	s.says("verify events")
}

func TestSIGHUPRestartsForwardingWithItsSpool(t *testing.T) {
	s := newSite(t, readsEvents)
	hung, healthy := s.newInbox(), s.newInbox()
	hung.hangs.Store(true)
	s.configure(fmt.Sprintf(`%s, table: {commit: {interval: 1h}}, forward: {sinks: [{timeout: 100ms, http: {url: %q}}], spool: {}}`, readsEvents, hung.url))
	s.createTopic("events", 1)
	s.send("events", 0, `{"n":1}`, `{"n":2}`)
	s.start()
	s.awaitForward("main", func(f forward.Status) bool { return f.Spooled == 2 })
	s.says("pause main.forward", "Paused")

	s.edit("spool: {}", "spool: {dir: other}")
	s.refusesReload("without its spool")
	s.edit("spool: {dir: other}", "spool: {}")
	s.edit(hung.url, healthy.url)
	s.edit("100ms", "30s")
	s.reloads("[] [main] []")
	s.awaitForward("main", func(f forward.Status) bool { return f.State == forward.Paused })
	s.send("events", 0, `{"n":3}`)
	s.says("resume main", "Resumed")
	s.await(func() error { return healthy.holds(`"{\"n\":1}"`, `"{\"n\":2}"`, `"{\"n\":3}"`) })
	s.awaitStatus("events", func(t ingest.TableStatus) bool { return t.HotRows == 3 })
}

func TestSIGHUPWithABadFileChangesNothing(t *testing.T) {
	s := newSite(t, readsEvents)
	s.createTopic("events", 1)
	s.hangups <- syscall.SIGHUP // It comes before the node has started.
	s.start()
	s.awaitStatus("events", func(t ingest.TableStatus) bool { return t.State == ingest.Running })
	s.mentions(s.get("/metrics"), "tarn_reload_refused 0", "tarn_restart_needed 0")

	for pipeline, why := range map[string]string{readsEvents + ", tabel: {}": `did you mean "table"`, "source: {": "tarn.yaml:"} {
		s.configure(pipeline)
		s.refusesReload(why)
		s.says("status", "was refused", why)
	}
	s.mentions(s.get("/metrics"), "tarn_reload_refused 1")
	s.mentions(s.log.String(), "not reloaded", "tabel")
	_, err := s.tarn("pause")
	s.mentions(fmt.Sprint(err), "exit status 2")
	s.must(os.WriteFile(s.configPath, nil, 0o600))
	s.refusesReload("no pipelines")
	s.must(os.Remove(s.configPath))
	s.refusesReload("put the file back")

	s.configure("source: {kafka: {topics: [other]}}")
	s.edit(s.registry.URL(), s.registry.URL()+"/other")
	s.refusesReload("registry.url", "restart tarn")
	s.send("events", 0, `{"n":1}`)
	s.awaitAnswer("SELECT n FROM events", `[{"n":1}]`)

	s.configure(readsEvents + ", transform: {where: n < 3}")
	s.edit("pipelines:", "memory: {limit: 333MiB}\npipelines:")
	s.reloads("[] [main] []")
	s.says("status", "need a restart: memory.limit")
	s.mentions(s.get("/metrics"), "tarn_reload_refused 0", "tarn_restart_needed 1")
	s.send("events", 0, `{"n":3}`, `{"n":2}`)
	s.awaitAnswer("SELECT n FROM events ORDER BY n", `[{"n":1},{"n":2}]`)
	s.edit("pipelines:", "pipelines: {")
	s.refusesReload("tarn.yaml:")
	s.mentions(s.get("/metrics"), "tarn_reload_refused 1", "tarn_restart_needed 1")
}

func TestSIGHUPKeepsTheFlags(t *testing.T) {
	s := newSite(t, readsEvents)
	s.edit("pipelines:", "# pipelines:")
	s.start("--topic", "events", "--listen", "localhost:0", "--brokers", s.broker.Addr()+","+s.broker.Addr())
	if got := s.reload(); got.State != ingest.ReloadApplied || len(got.NeedsRestart)+len(got.Restarted)+len(got.Stopped) > 0 {
		t.Errorf("got %+v", got)
	}
	s.edit("# pipelines:", "pipelines:")
	s.refusesReload("--topic makes a pipeline")
}

func TestAClusterReloadsOneNodeAtATime(t *testing.T) {
	s := &clusterSite{site: newSite(t, `source: {kafka: {topics: [events]}}, table: {shards: 2, commit: {interval: 1h}}`)}
	s.createTopic("events", 2)
	load := func() config.Config {
		cfg, err := config.Load(s.configPath)
		s.must(err)
		return cfg
	}
	var reloads []func(config.Pipelines)
	for _, name := range []string{"a", "b"} {
		cfg := load()
		cfg.SharedDir, cfg.DataDir = cfg.DataDir, filepath.Join(cfg.DataDir, name)
		cfg.Cluster.Settings = cluster.Settings{Name: "c", Node: name, Listen: "127.0.0.1:0", SessionTimeout: unit.Duration(6 * time.Second)}
		url, reload := cli.StartReloading(t, cfg, cfg.Log.Logger(&s.log))
		s.urls, reloads = append(s.urls, url), append(reloads, reload)
	}
	s.edit("1h", "2h")
	for at, reload := range reloads {
		s.send("events", 0, `{"n":1}`)
		s.send("events", 1, `{"n":10}`)
		s.awaitSpread(0, 2, int64(2*at+2))
		reload(load().Pipelines)
		s.awaitEvents(1-at, func(status fanout.Status, _ ingest.TableStatus) bool {
			differs := slices.ContainsFunc(status.Cluster.Members, func(m fanout.Member) bool { return len(m.PipelinesDiffer) > 0 })
			return differs == (at == 0) && len(status.Reloads) == at+1 && status.Reloads[0].Node == "a"
		})
	}
	s.awaitSpread(1, 2, 4)
	s.counts(0, "4,22")
	s.through(0, "commit")
	s.through(1, "verify")
}
