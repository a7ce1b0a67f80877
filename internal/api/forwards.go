package api

import (
	"context"
	"net/url"
	"time"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

func routeSpools(routes *router, in Ingester) {
	routes.handle("GET /spools", admins, queried([]string{"pipeline"}, func(_ context.Context, v url.Values) (ingest.Spools, error) {
		return in.Spools(v.Get("pipeline"))
	}))
}

// Spools lists the files of one pipeline's spool, or with "" of all.
func (c *Client) Spools(ctx context.Context, pipeline string) (ingest.Spools, error) {
	return get[ingest.Spools](ctx, c, "/spools", url.Values{"pipeline": {pipeline}})
}

var (
	forwardState   = newMetric("tarn_forward_state", "1 for the group's state, and 0 for the others.", "pipeline", "state")
	forwardLag     = newMetric("tarn_forward_lag", "Offsets in the log that are neither sent nor spooled.", "pipeline")
	forwardWait    = newMetric("tarn_forward_wait_seconds", "How long the group's oldest wait has lasted.", "pipeline")
	forwardEvents  = newMetric("tarn_forward_events_total", "Events by where they went. One that is spooled is later sent too.", "pipeline", "outcome")
	forwardOffsets = newMetric("tarn_forward_gap_offsets_total", "Offsets that the spool had lost, by whether the source still had them.", "pipeline", "outcome")

	sinkActive   = newMetric("tarn_sink_active", "1 for the sink that took the last batch.", "pipeline", "sink")
	sinkPenalty  = newMetric("tarn_sink_penalty_seconds", "The sink's penalty, while its last attempt has failed.", "pipeline", "sink")
	sinkEvents   = newMetric("tarn_sink_events_total", "Events that the sink acknowledged.", "pipeline", "sink")
	sinkFailures = newMetric("tarn_sink_failures_total", "Attempts that benched the sink.", "pipeline", "sink")

	spoolFiles = newMetric("tarn_spool_files", "Files in the spool.", "pipeline")
	spoolBytes = newMetric("tarn_spool_bytes", "Bytes in the spool.", "pipeline")
	spoolAge   = newMetric("tarn_spool_age_seconds", "How long the oldest event has been in the spool.", "pipeline")
)

func (s sampler) group(f *forward.Status, now time.Time) {
	for _, state := range forward.States {
		s.send(forwardState, oneIf(f.State == state), string(state))
	}
	if f.Lag >= 0 {
		s.send(forwardLag, float64(f.Lag))
	}
	s.send(forwardWait, longestWait(f.Waits, now))
	s.send(forwardEvents, float64(f.Sent), "sent")
	s.send(forwardEvents, float64(f.Spooled), "spooled")
	s.send(forwardEvents, float64(f.DeadLettered), "dead_lettered")
	s.send(forwardOffsets, float64(f.Refetched), "refetched")
	s.send(forwardOffsets, float64(f.Lost), "lost")
	for _, sink := range f.Sinks {
		s.send(sinkActive, oneIf(sink.Name == f.Active), sink.Name)
		s.send(sinkPenalty, sink.PenaltySeconds, sink.Name)
		s.send(sinkEvents, float64(sink.Sent), sink.Name)
		s.send(sinkFailures, float64(sink.Failures), sink.Name)
	}
	if f.Spool != nil {
		s.send(spoolFiles, float64(f.Spool.Files))
		s.send(spoolBytes, float64(f.Spool.SizeBytes))
		s.send(spoolAge, age(f.Spool.Oldest, now))
	}
}
