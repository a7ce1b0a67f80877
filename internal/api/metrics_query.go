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
	for outcome, n := range load.Ended {
		s.send(queriesEnded, float64(n), outcome)
	}
}
