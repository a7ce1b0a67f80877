package verify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/ingest"
)

// Report is the verdict on one snapshot of a table.
type Report struct {
	Table string `json:"table"`
	// OK means that there are neither differences nor problems.
	OK bool `json:"ok"`
	// Error says why there is no verdict.
	Error       string    `json:"error,omitempty"`
	Topic       string    `json:"topic,omitempty"`
	CommittedAt time.Time `json:"committed_at,omitzero"`

	Partitions  []Partition     `json:"partitions"`
	Outcomes    commit.Outcomes `json:"outcomes"`
	OpenLetters int64           `json:"open_letters"`

	// Rows counts the live rows in the files, and Verified those that equal their record and should be there.
	Rows     int64 `json:"rows"`
	Verified int64 `json:"verified"`
	// Unverifiable counts the keys whose row, or delete, comes from a gap, and the rows with a large value that does.
	Unverifiable int64 `json:"unverifiable"`
	Gaps         []Gap `json:"gaps"`
	// ReplacedUntil is the latest timestamp in a log that the table read, and that has been replaced.
	ReplacedUntil time.Time `json:"replaced_until,omitzero"`

	Totals Totals `json:"totals"`
	// Differences holds the first few, by partition and offset.
	Differences []Difference `json:"differences"`
	// Problems are about files and the ledger, and not about one row.
	Problems []string `json:"problems"`

	maxDifferences int
}

// Partition is a line of the ledger.
type Partition struct {
	Partition   int32           `json:"partition"`
	StartOffset int64           `json:"start_offset"`
	NextOffset  int64           `json:"next_offset"`
	Outcomes    commit.Outcomes `json:"outcomes"`
	// Earlier counts the outcomes given before a reset moved back or the log was replaced.
	Earlier int64 `json:"earlier"`
	// Reread counts the records that were read again.
	Reread int64 `json:"reread"`
}

// Gap is offsets that were not read again. Compaction leaves some of a range, so Count may be less than its length.
type Gap struct {
	Partition   int32     `json:"partition"`
	FirstOffset int64     `json:"first_offset"`
	LastOffset  int64     `json:"last_offset"`
	Count       int64     `json:"count"`
	Reason      GapReason `json:"reason"`
}

// GapReason says why offsets were not read again.
type GapReason string

// The reasons.
const (
	AgedOut   GapReason = "aged_out"
	Compacted GapReason = "compacted"
	Skipped   GapReason = "skipped"
	Rewound   GapReason = "rewound"  // Read once, and beyond the offset that a reset moved back to.
	Replaced  GapReason = "replaced" // The topic was deleted or recreated, or its log truncated.
	// Unnumbered records are of a source with cursors, which cannot give the one that had an offset again.
	Unnumbered GapReason = "unnumbered"
)

// Kind is a kind of difference.
type Kind string

// The kinds.
const (
	Missing     Kind = "missing"     // The source gives a row, and the table has none.
	Unexpected  Kind = "unexpected"  // The table has a row, and the source gives none.
	Duplicate   Kind = "duplicate"   // The table has several rows for a key, or a history for a change.
	Altered     Kind = "altered"     // The table's row is not the source's.
	Undecodable Kind = "undecodable" // A record does not decode, and has no open dead letter.
)

// Totals counts differences by kind.
type Totals struct {
	Missing     int64 `json:"missing"`
	Unexpected  int64 `json:"unexpected"`
	Duplicate   int64 `json:"duplicate"`
	Altered     int64 `json:"altered"`
	Undecodable int64 `json:"undecodable"`
}

// Sum returns the number of differences.
func (t Totals) Sum() int64 {
	return t.Missing + t.Unexpected + t.Duplicate + t.Altered + t.Undecodable
}

func (t *Totals) count(kind Kind) {
	switch kind {
	case Missing:
		t.Missing++
	case Unexpected:
		t.Unexpected++
	case Duplicate:
		t.Duplicate++
	case Altered:
		t.Altered++
	case Undecodable:
		t.Undecodable++
	}
}

// Place is where a record is in its topic. Both numbers are -1 for a row that does not say.
type Place struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

func (p Place) String() string { return fmt.Sprintf("%d:%d", p.Partition, p.Offset) }

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Partition, other.Partition), cmp.Compare(p.Offset, other.Offset))
}

// Difference is one key, or one record, on which table and source disagree.
type Difference struct {
	Kind Kind `json:"kind"`
	// Key is empty in a table without one.
	Key string `json:"key,omitempty"`
	// Source is the record that decides, and Row the one that the table's row names.
	Source *Place `json:"source,omitempty"`
	Row    *Place `json:"row,omitempty"`
	// Column is the first that differs. Long values are cut short.
	Column   string `json:"column,omitempty"`
	Expected string `json:"expected,omitempty"`
	Found    string `json:"found,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

func (d *Difference) place() Place { return *cmp.Or(d.Source, d.Row) }

// Failure returns the report of a table that could not be verified.
func Failure(table string, err error) *Report {
	r := emptyReport(table)
	r.Error = err.Error()
	return r
}

// Uncommitted returns the report of a table that has yet to make its first commit.
func Uncommitted(table string) *Report {
	r := emptyReport(table)
	r.OK = true
	return r
}

func emptyReport(table string) *Report {
	return &Report{Table: table, Partitions: []Partition{}, Gaps: []Gap{}, Differences: []Difference{}, Problems: []string{}}
}

func newReport(table string, in *ingest.Inspection, maxDifferences int) *Report {
	r := emptyReport(table)
	r.Topic, r.CommittedAt, r.Outcomes = in.Ledger.Topic, in.Table.State().CommittedAt, in.Ledger.Outcomes()
	r.maxDifferences = maxDifferences
	if restarts := in.Ledger.Restarts; len(restarts) > 0 {
		r.ReplacedUntil = time.UnixMilli(slices.Max(restarts)).UTC()
	}
	for i, p := range in.Ledger.Partitions {
		r.Partitions = append(r.Partitions, Partition{Partition: int32(i), StartOffset: p.Start, NextOffset: p.Next, Outcomes: p.Outcomes, Earlier: p.Earlier})
	}
	return r
}

func (r *Report) problemf(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

// differ counts a difference, and keeps it if it is among the first.
func (r *Report) differ(d Difference) {
	r.Totals.count(d.Kind)
	at, _ := slices.BinarySearchFunc(r.Differences, d.place(), func(other Difference, p Place) int { return other.place().compare(p) })
	if at < r.maxDifferences {
		r.Differences = slices.Insert(r.Differences[:min(len(r.Differences), r.maxDifferences-1)], at, d)
	}
}
