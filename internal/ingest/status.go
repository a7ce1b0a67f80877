package ingest

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// State is what a table is doing.
type State string

// The states of a table.
const (
	Loading State = "loading" // Reading its ledger and rebuilding its key index.
	Running State = "running"
	Waiting State = "waiting" // Retrying something; TableStatus.Waits says what.
	Paused  State = "paused"
	Failed  State = "failed"  // Stopped until a person acts; TableStatus.Error says why.
	Done    State = "done"    // Committed and stopped on request, or at the end of a run with an end.
	Ignored State = "ignored" // The topic carries a connector's own records, so it has no table.
	Offline State = "offline" // In the catalog, but not fed by this process.
)

// Unheld is the state of a shard that this node does not hold or, in a merged status, that none does.
const Unheld State = "unheld"

// Status is everything that the process ingests or can query.
type Status struct {
	Pipelines []PipelineStatus `json:"pipelines"`
	Tables    []TableStatus    `json:"tables"`
	Forwards  []forward.Status `json:"forwards"`
	// Reloads has the last reload of each node that has had one.
	Reloads []ReloadStatus `json:"reloads,omitempty"`
}

// PipelineStatus is how a pipeline's search for topics is going.
type PipelineStatus struct {
	Name   string `json:"name"`
	Topics int    `json:"topics"`
	// Ready is true once the source has listed its topics.
	Ready bool `json:"ready"`
	// Error says why the pipeline no longer looks for topics.
	Error string `json:"error,omitempty"`
	// Waits is not empty while the source cannot be reached or no topic matches.
	Waits []Wait `json:"waits"`
}

// TableStatus describes one table.
type TableStatus struct {
	Table    string `json:"table"`
	Pipeline string `json:"pipeline"`
	Topic    string `json:"topic"`
	State    State  `json:"state"`
	Error    string `json:"error,omitempty"`
	Waits    []Wait `json:"waits"`
	// Paused holds also while State tells of something graver. PauseChanged is when it was last set or cleared.
	Paused       bool      `json:"paused,omitempty"`
	PauseChanged time.Time `json:"pause_changed,omitzero"`

	Key     []string `json:"key"` // Empty if the table is appended to.
	Columns []Column `json:"columns"`
	// Rows counts the live rows that a query sees; HotRows of them are not yet committed.
	Rows        int64     `json:"rows"`
	HotRows     int64     `json:"hot_rows"`
	Files       int       `json:"files"`
	DeleteFiles int       `json:"delete_files"`
	Manifests   int       `json:"manifests"`
	Snapshots   int       `json:"snapshots"`
	SizeBytes   int64     `json:"size_bytes"`
	LastCommit  time.Time `json:"last_commit,omitzero"`
	// UncommittedSince is when the oldest offset that is not committed was read.
	UncommittedSince time.Time `json:"uncommitted_since,omitzero"`
	// Lag and DelaySeconds are the sum and the maximum of the partitions'.
	Lag          int64   `json:"lag"`
	DelaySeconds float64 `json:"delay_seconds"`

	// Outcomes counts every offset since the table began, committed or not.
	Outcomes Outcomes `json:"outcomes"`
	// ReadOffsets counts the offsets that this process has read.
	ReadOffsets int64             `json:"read_offsets"`
	Counters    Counters          `json:"counters"`
	Upkeep      compact.Status    `json:"upkeep"`
	Partitions  []PartitionStatus `json:"partitions"`
	// Shards is empty for a table of one shard outside a cluster, and for one that no pipeline feeds.
	// The table's figures are their sums, and its state is the gravest of theirs.
	Shards []ShardStatus `json:"shards,omitempty"`
}

// ShardStatus describes one shard of a table. One that is Unheld is described as committed.
type ShardStatus struct {
	Shard int `json:"shard"`
	// Node holds it, and is empty outside a cluster.
	Node  string `json:"node,omitempty"`
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Since is when it came to its node, or became Unheld.
	Since time.Time `json:"since"`

	Rows        int64    `json:"rows"`
	HotRows     int64    `json:"hot_rows"`
	Files       int      `json:"files"`
	DeleteFiles int      `json:"delete_files"`
	SizeBytes   int64    `json:"size_bytes"`
	Lag         int64    `json:"lag"`
	Outcomes    Outcomes `json:"outcomes"`
}

// Outcomes counts offsets by what became of them.
type Outcomes = commit.Outcomes

// Counters count what this process has done, and never fall.
type Counters struct {
	Outcomes
	DecodeRetries int64 `json:"decode_retries"`
	Commits       int64 `json:"commits"`
	Failovers     int64 `json:"failovers"`
	// Adjusted counts, by rule, the values that no column could hold as they were.
	Adjusted map[string]int64 `json:"adjusted"`
}

// Column is a column's name and Iceberg type.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// PartitionStatus is a table's place in one source partition.
type PartitionStatus struct {
	Partition       int32 `json:"partition"`
	NextOffset      int64 `json:"next_offset"`
	CommittedOffset int64 `json:"committed_offset"`
	// EndOffset is the end as last seen or, in a run with an end, that end. It is -1 if unknown.
	EndOffset int64 `json:"end_offset"`
	// Lag counts the offsets left to read, and is -1 if unknown.
	Lag int64 `json:"lag"`
	// DelaySeconds is the age of the records being read, and zero once there are none left.
	DelaySeconds float64 `json:"delay_seconds"`
	// LastRead is when this process last took records from it.
	LastRead time.Time `json:"last_read,omitzero"`
}

func newPartitionStatus(partition int, offset int64) PartitionStatus {
	return PartitionStatus{Partition: int32(partition), NextOffset: offset, CommittedOffset: offset, EndOffset: -1, Lag: -1}
}

// Wait is something being retried.
type Wait = pipeline.Wait

func emptyStatus(name string, state State) TableStatus {
	return TableStatus{Table: name, State: state, Lag: -1, Waits: []Wait{}, Key: []string{}, Columns: []Column{}, Partitions: []PartitionStatus{}}
}

// describe returns the status of what a table has committed.
func describe(name string, state State, stored *lake.State, ledger *commit.Ledger) TableStatus {
	s := emptyStatus(name, state)
	s.Pipeline, s.Topic, s.Rows, s.Outcomes = ledger.Pipeline, ledger.Topic, ledger.LiveRows, ledger.Outcomes()
	s.Files, s.LastCommit = len(stored.Data), stored.CommittedAt
	s.DeleteFiles, s.Manifests, s.Snapshots = len(stored.Deletes), stored.Manifests, stored.Snapshots
	if stored.Schema != nil {
		s.setSchema(stored.Schema, ledger.Key)
	}
	for _, f := range slices.Concat(stored.Data, stored.Deletes) {
		s.SizeBytes += f.SizeBytes
	}
	for i, p := range ledger.Partitions {
		s.Partitions = append(s.Partitions, newPartitionStatus(i, p.Next))
	}
	return s
}

func (s *TableStatus) setSchema(schema *arrow.Schema, key []string) {
	s.Key, s.Columns = table.KeyColumns(schema, key), nil
	for _, f := range schema.Fields() {
		s.Columns = append(s.Columns, Column{Name: f.Name, Type: record.TypeName(f.Type)})
	}
}
