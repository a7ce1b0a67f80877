package api

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarnstream/tarn/internal/query"
)

var (
	queriesRunning    = newMetric("tarn_queries_running", "Queries that hold a slot.")
	queriesQueued     = newMetric("tarn_queries_queued", "Queries that wait for a slot.")
	queriesEnded      = newMetric("tarn_queries_total", "Queries by how they ended.", "outcome")
	querySeconds      = newMetric("tarn_query_seconds_total", "Time that ended queries took, waiting included.")
	queryQueueSeconds = newMetric("tarn_query_queued_seconds_total", "Time that queries waited for a slot.")
	queryResultBytes  = newMetric("tarn_query_buffered_bytes", "Bytes of results that are buffered.")

	queriesSpread = newMetric("tarn_queries_spread_total", "Queries in which other nodes scanned segments, by how they ran.", "execution")
	queryRestarts = newMetric("tarn_query_restarts_total", "Queries that started over after a node failed.")
	segmentLists  = newMetric("tarn_query_segment_lists_total", "Segment lists sent to other nodes.", "encoding")
	stagesRunning = newMetric("tarn_query_stages_running", "Stages that run here, for any node's queries.")
	leasesHeld    = newMetric("tarn_query_leases", "Queries for which shards are pinned here.")

	compileThreads = newMetric("tarn_query_compile_threads", "How many queries may be planned at once.")
	compileRunning = newMetric("tarn_query_compile_running", "Queries that are being planned.")
	compileQueued  = newMetric("tarn_query_compile_queued", "Queries that wait to be planned.")
)

type queryCollector struct{ engine *query.Engine }

// Describe sends nothing, which leaves the checks to each scrape.
func (queryCollector) Describe(chan<- *prometheus.Desc) {}

func (c queryCollector) Collect(out chan<- prometheus.Metric) {
	load, s := c.engine.Load(), sampler{out: out}
	s.send(queriesRunning, float64(load.Running))
	s.send(queriesQueued, float64(load.Queued))
	s.send(querySeconds, load.Seconds)
	s.send(queryQueueSeconds, load.QueuedSeconds)
	s.send(queryResultBytes, float64(load.HeldBytes))
	pool := c.engine.Live().Pool().Load()
	s.send(compileThreads, float64(pool.Threads))
	s.send(compileRunning, float64(pool.Running))
	s.send(compileQueued, float64(pool.Queued))
	s.send(queryRestarts, float64(load.Restarts))
	s.send(stagesRunning, float64(load.Stages))
	s.send(leasesHeld, float64(load.Leases))
	for execution, n := range load.Spread {
		s.send(queriesSpread, float64(n), execution)
	}
	for encoding, n := range load.Lists {
		s.send(segmentLists, float64(n), encoding)
	}
	for outcome, n := range load.Ended {
		s.send(queriesEnded, float64(n), outcome)
	}
}
