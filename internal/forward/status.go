package forward

import (
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
)

// State is what a group is doing.
type State string

// The states of a group.
const (
	Starting State = "starting" // Reading its offsets.
	Running  State = "running"
	Spooling State = "spooling" // Every sink is benched, and events go to disk.
	Draining State = "draining"
	Waiting  State = "waiting" // Retrying something, with nowhere to put events.
	Paused   State = "paused"
	Failed   State = "failed" // Stopped until a person acts.
	Done     State = "done"
)

// States lists them.
var States = []State{Starting, Running, Spooling, Draining, Waiting, Paused, Failed, Done}

// Status describes one group.
type Status struct {
	Pipeline string `json:"pipeline"`
	// Node runs the group, and is empty outside a cluster.
	Node  string          `json:"node,omitempty"`
	State State           `json:"state"`
	Error string          `json:"error,omitempty"`
	Waits []pipeline.Wait `json:"waits"`
	// Active is the sink that took the last batch, unless it has been benched since.
	Active string       `json:"active_sink"`
	Sinks  []SinkStatus `json:"sinks"`
	// Spool is nil if the group has none.
	Spool *SpoolStatus `json:"spool,omitempty"`
	// Lag counts the offsets that are neither sent nor spooled. It is -1 if unknown.
	Lag int64 `json:"lag"`
	Counters
	// Gaps are the latest runs of offsets that the spool should have held, and did not.
	Gaps []Gap `json:"gaps"`
}

// Counters count what this process has done.
type Counters struct {
	Sent         int64 `json:"sent"`
	Spooled      int64 `json:"spooled"`
	DeadLettered int64 `json:"dead_lettered"`
	// Refetched and Lost count the offsets of gaps.
	Refetched int64 `json:"refetched"`
	Lost      int64 `json:"lost"`
}

// SinkStatus describes one sink of a group.
type SinkStatus struct {
	Name     string `json:"name"`
	Priority int    `json:"priority"`
	Sent     int64  `json:"sent"`
	Failures int64  `json:"failures"`
	// While its last attempt has failed: its penalty, when that ends, and why.
	PenaltySeconds float64   `json:"penalty_seconds"`
	BenchedUntil   time.Time `json:"benched_until,omitzero"`
	Error          string    `json:"error,omitempty"`
}

// SpoolStatus describes a spool.
type SpoolStatus struct {
	Files     int       `json:"files"`
	SizeBytes int64     `json:"size_bytes"`
	Oldest    time.Time `json:"oldest,omitzero"`
}

// Gap is offsets, both ends included, whose events the spool had lost.
type Gap struct {
	Topic       string    `json:"topic"`
	Partition   int32     `json:"partition"`
	FirstOffset int64     `json:"first_offset"`
	LastOffset  int64     `json:"last_offset"`
	Time        time.Time `json:"time"`
	// Lost is true if the source no longer had them either. Otherwise they were fetched again.
	Lost bool `json:"lost"`
}
