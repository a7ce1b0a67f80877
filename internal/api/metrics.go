package api

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/query"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// tableMetric has the topic as a label because two may claim one table.
func tableMetric(name, help string, labels ...string) metric {
	return newMetric(name, help, append([]string{"pipeline", "table", "topic"}, labels...)...)
}

// newMetric is a counter if its name says so.
func newMetric(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.kind = prometheus.CounterValue
	}
	return m
}

var (
	statusUp      = metric{prometheus.NewDesc("tarn_status_up", "1 if this scrape could read the node's status.", nil, nil), prometheus.GaugeValue}
	pipelineWait  = metric{prometheus.NewDesc("tarn_pipeline_wait_seconds", "How long the pipeline has waited for its brokers or a topic.", []string{"pipeline"}, nil), prometheus.GaugeValue}
	pipelineError = metric{prometheus.NewDesc("tarn_pipeline_failed", "1 if the pipeline no longer looks for topics.", []string{"pipeline"}, nil), prometheus.GaugeValue}

	reloadRefused = newMetric("tarn_reload_refused", "1 if the last reload was refused, so that the old pipelines run on.")
	reloadWait    = newMetric("tarn_reload_wait_seconds", "How long a reload has waited for pipelines to commit.")
	restartNeeded = newMetric("tarn_restart_needed", "1 if the last reload found changes that only a restart applies.")

	tableState     = tableMetric("tarn_table_state", "1 for the table's state, and 0 for the others.", "state")
	tableRows      = tableMetric("tarn_table_rows", "Live rows that a query sees.")
	tableHotRows   = tableMetric("tarn_table_hot_rows", "Rows that are not yet committed.")
	tableWait      = tableMetric("tarn_table_wait_seconds", "How long the table's oldest wait has lasted.")
	openLetters    = tableMetric("tarn_dead_letters_open", "Dead letters that are not resolved.")
	offsetLag      = tableMetric("tarn_offset_lag", "Offsets in the log that have not been read.", "partition")
	ingestionDelay = tableMetric("tarn_ingestion_delay_seconds", "How far reading is behind the log, in time. It grows while stuck.", "partition")
	commitAge      = tableMetric("tarn_commit_age_seconds", "Time since the table's last commit.")
	uncommittedAge = tableMetric("tarn_uncommitted_age_seconds", "How long what has been read has awaited a commit.")
	commits        = tableMetric("tarn_commits_total", "Commits made.")
	rowOutcomes    = tableMetric("tarn_rows_total", "Source offsets by outcome. Invalid records are dead_lettered.", "outcome")
	decodeRetries  = tableMetric("tarn_decode_retries_total", "Retries of a record after a retriable decode failure.")
	adjustedValues = tableMetric("tarn_adjusted_values_total", "Values that no column could hold as they were.", "rule")
	failovers      = tableMetric("tarn_source_failovers_total", "Changes whose commit time contradicted their position in the database's log.")

	tableFiles     = tableMetric("tarn_table_files", "Files of the table's current snapshot.", "kind")
	tableSnapshots = tableMetric("tarn_table_snapshots", "Snapshots that the table keeps.")
	compactions    = tableMetric("tarn_compactions_total", "Commits that merged files.")
	compactedBytes = tableMetric("tarn_compacted_bytes_total", "Bytes of data that compaction wrote.")
	lapsedRows     = tableMetric("tarn_rows_lapsed_total", "Rows that outlived the table's retention.")
	deletedFiles   = tableMetric("tarn_files_deleted_total", "Files deleted because no snapshot names them.")
	upkeepFailing  = tableMetric("tarn_upkeep_failing", "1 if the table's last round of upkeep failed.")
)

var tableStates = []ingest.State{ingest.Loading, ingest.Running, ingest.Waiting, ingest.Paused, ingest.Failed, ingest.Done, ingest.Offline}

func newMetricsHandler(p *prober, engine *query.Engine) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(statusCollector{p}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if engine != nil {
		registry.MustRegister(queryCollector{engine})
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// statusCollector reads the metrics off the status, so that the two cannot disagree.
type statusCollector struct{ prober *prober }

// Describe sends nothing, which leaves the checks to each scrape.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	status, err := c.prober.status()
	now := time.Now()
	sampler{out: out}.send(statusUp, oneIf(err == nil))
	if members := c.prober.members; members != nil {
		sampler{out: out}.roster(members.Roster())
	}
	if err == nil {
		sampler{out: out}.reload(status.Reloads, now)
	}
	for _, p := range status.Pipelines {
		s := sampler{out, []string{p.Name}}
		s.send(pipelineWait, longestWait(p.Waits, now))
		s.send(pipelineError, oneIf(p.Error != ""))
	}
	for _, f := range status.Forwards {
		if c.prober.members == nil || f.State != ingest.ForwardOffline {
			sampler{out, []string{f.Pipeline}}.group(&f, now)
		}
	}
	for _, t := range status.Tables {
		if t.State == ingest.Ignored {
			continue
		}
		s := sampler{out, []string{t.Pipeline, t.Table, t.Topic}}
		s.stored(&t, now)
		if t.State != ingest.Offline {
			s.progress(&t, now)
			s.counters(&t)
		}
	}
}

// sampler sends samples that share their first labels.
type sampler struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s sampler) send(m metric, value float64, labels ...string) {
	sample, err := prometheus.NewConstMetric(m.desc, m.kind, value, slices.Concat(s.labels, labels)...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(m.desc, err)
	}
	s.out <- sample
}

// reload takes the reloads of this node alone, which are one or none.
func (s sampler) reload(reloads []ingest.ReloadStatus, now time.Time) {
	var last ingest.ReloadStatus
	if len(reloads) > 0 {
		last = reloads[0]
	}
	s.send(reloadRefused, oneIf(last.State == ingest.ReloadRefused))
	s.send(reloadWait, oneIf(last.State == ingest.ReloadApplying)*age(last.Time, now))
	s.send(restartNeeded, oneIf(len(last.NeedsRestart) > 0))
}

func (s sampler) stored(t *ingest.TableStatus, now time.Time) {
	for _, state := range tableStates {
		s.send(tableState, oneIf(t.State == state), string(state))
	}
	s.send(tableRows, float64(t.Rows))
	s.send(tableFiles, float64(t.Files), "data")
	s.send(tableFiles, float64(t.DeleteFiles), "deletes")
	s.send(tableFiles, float64(t.Manifests), "manifests")
	s.send(tableSnapshots, float64(t.Snapshots))
	s.send(openLetters, float64(t.Outcomes.DeadLettered))
	if !t.LastCommit.IsZero() {
		s.send(commitAge, age(t.LastCommit, now))
	}
}

func (s sampler) progress(t *ingest.TableStatus, now time.Time) {
	s.send(tableHotRows, float64(t.HotRows))
	s.send(tableWait, longestWait(t.Waits, now))
	s.send(uncommittedAge, age(t.UncommittedSince, now))
	for _, p := range t.Partitions {
		if len(t.Shards) > 0 && t.Shards[int(p.Partition)%len(t.Shards)].State == ingest.Unheld {
			continue
		}
		partition := strconv.Itoa(int(p.Partition))
		s.send(ingestionDelay, p.DelaySeconds, partition)
		if p.Lag >= 0 {
			s.send(offsetLag, float64(p.Lag), partition)
		}
	}
}

func (s sampler) counters(t *ingest.TableStatus) {
	c, o := t.Counters, t.Counters.Outcomes
	for outcome, n := range map[string]int64{
		"applied": o.Applied, "stale": o.Stale, "filtered": o.Filtered, "control": o.Control,
		"dead_lettered": o.DeadLettered, "absent": o.Absent, "skipped": o.Skipped,
	} {
		s.send(rowOutcomes, float64(n), outcome)
	}
	s.send(commits, float64(c.Commits))
	s.send(decodeRetries, float64(c.DecodeRetries))
	s.send(failovers, float64(c.Failovers))
	s.send(compactions, float64(t.Upkeep.Compactions))
	s.send(compactedBytes, float64(t.Upkeep.BytesWritten))
	s.send(lapsedRows, float64(t.Upkeep.RowsLapsed))
	s.send(deletedFiles, float64(t.Upkeep.FilesDeleted))
	s.send(upkeepFailing, oneIf(t.Upkeep.Error != ""))
	for rule, n := range c.Adjusted {
		s.send(adjustedValues, float64(n), rule)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// age is zero for no time.
func age(then, now time.Time) float64 {
	if then.IsZero() {
		return 0
	}
	return max(now.Sub(then).Seconds(), 0)
}

func longestWait(waits []ingest.Wait, now time.Time) (seconds float64) {
	for _, wait := range waits {
		seconds = max(seconds, age(wait.Since, now))
	}
	return seconds
}
