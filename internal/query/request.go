package query

import (
	"time"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
)

// Request is one statement, and who asks.
type Request struct {
	// SQL may begin with SET statements and end with Pinot's OPTION(...), which win over Variables.
	SQL       string
	Params    []Param
	Variables Variables
	User      *access.User
}

// Param is the value of $1, $2 and so on.
type Param struct {
	// Type is a DuckDB type. If it is empty, the value takes the type of its place, as a quoted literal does.
	Type string
	// Text is what a cast to Type reads or, for a BLOB, the bytes themselves.
	Text string
	Null bool
}

// Variables are what SET can change, for a query or a connection.
type Variables struct {
	// Timeout can only shorten query.timeout, and MaxResultBytes only lower query.max_result_size.
	Timeout        time.Duration
	MaxResultBytes int64
	WaitForLatest  bool
	// RequireFresh fails a query that would read only the last commit of a shard.
	RequireFresh bool
	AsOf         time.Time
	// ClientQueryID is a second id, of the client's choice, to cancel the query by.
	ClientQueryID string
	// ProtoSegmentList, unless it is empty, beats query.proto_segment_list.
	ProtoSegmentList ProtoMode
}

// Description is what a statement takes and gives, without running it.
type Description struct {
	// Params have the types of their places. SQLType is empty where the place does not say.
	Params  []duck.Column
	Columns []duck.Column
}

// Stats are what a query has read.
type Stats struct {
	ID        string
	Tables    []string // Those that the query named.
	TableRows int64    // Their live rows.
	// Segments are data files and runs of rows in memory. HotSegments are the latter.
	Segments, HotSegments int
	// SegmentsRead gave DuckDB RowsRead live rows: all of theirs, or those that a key index found. The others were skipped.
	SegmentsRead int
	filesRead    int
	RowsRead     int64
	// FreshAsOf is a time by which the tables held all that their sources did. It is zero if the query read none.
	FreshAsOf time.Time
	// Committed names the tables of which only committed rows were read, since no node feeds them now.
	Committed []string
	// CommittedShards says which of their shards, as TABLE/INDEX. It is empty for a single node's tables of one shard, and with asOf.
	CommittedShards []string

	// Servers counts the nodes that have a part in the answer, this one too.
	Servers int
	// If other nodes scan segments, Execution is Staged or Fallback, and Lists is ProtoLists or JSONLists. Otherwise both are empty.
	Execution, Lists string
	// SegmentsPruned are those of the skipped segments that a cluster's broker gave to no worker.
	SegmentsPruned int
	// Restarted is true if the query started over, since a node failed.
	Restarted bool
}

func (s *Stats) addRead(t tally) {
	s.SegmentsRead, s.filesRead, s.RowsRead = s.SegmentsRead+t.segments, s.filesRead+t.files, s.RowsRead+t.rows
}

// Running is a query that has not ended.
type Running struct {
	ID, ClientQueryID string
	User, SQL         string
	Since             time.Time
	Queued            bool
}

// TableInfo describes a table as SQL sees it.
type TableInfo struct {
	Name    string
	Columns []duck.Column
	Key     []string
	// Parts are the tables that a logical table is the union of, as far as the user sees them.
	Parts []string
}
