// Package cdc turns messages into changes to a table's rows, and decides which
// of two changes to one row wins.
//
// Everything that decides order is a column of the row, so a table's key
// index can always be rebuilt from the table.
package cdc

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/record"
)

// Op is what a message does. For a change stream it is also the value of OpColumn.
type Op byte

// The operations.
const (
	Create   Op = 'c' // Also every plain record.
	Update   Op = 'u'
	Read     Op = 'r' // A row as a snapshot read it.
	Delete   Op = 'd'
	Truncate Op = 't'
	// Tombstone is a null value. It deletes its key, unless it only echoes the Delete before it.
	Tombstone Op = 'x'
	// Control changes nothing.
	Control Op = '-'
	// Rekey is the Delete of a key change. Its row keeps the old values for the Create under the new key.
	Rekey Op = 'k'
	// Filtered and FilteredRead are rows that a transform left out. They delete their key.
	Filtered     Op = 'f'
	FilteredRead Op = 'g'
)

// HasRow reports whether the operation gives its key a row.
func (op Op) HasRow() bool { return op == Create || op == Update || op == Read }

// IsFiltered reports whether a transform left the row out.
func (op Op) IsFiltered() bool { return op == Filtered || op == FilteredRead }

// Positioned reports whether a position in the operation's row is its own.
func (op Op) Positioned() bool { return op != Read && op != FilteredRead && op != Tombstone }

// Kind is what a stream carries.
type Kind string

// The kinds of stream.
const (
	// Unknown is the kind of null values, which any stream may have.
	Unknown Kind = ""
	Plain   Kind = "plain"
	Changes Kind = "changes"
)

// Columns is some columns of a batch.
type Columns struct {
	Fields []arrow.Field
	Arrays []arrow.Array
}

// Add appends a column.
func (c *Columns) Add(name string, a arrow.Array) {
	c.Fields, c.Arrays = append(c.Fields, record.Field(name, a.DataType())), append(c.Arrays, a)
}

// Get returns the column of that name, or nil.
func (c Columns) Get(name string) arrow.Array {
	if i := record.Named(c.Fields, name); i >= 0 {
		return c.Arrays[i]
	}
	return nil
}

// Batch is a run of messages as changes: row i is message i.
type Batch struct {
	Messages []record.Message // The source's, and so not to be kept.
	Kind     Kind
	// Key names the columns of Row that identify it. It is empty if none do.
	Key []string
	// KeyForm, if Key is the message key's, stands for the schema or schema id in its bytes. It is zero otherwise.
	KeyForm uint64
	Ops     []Op // A Truncate is alone in its batch.
	// Row holds the source's columns, under the source's names, and Meta holds tarn's.
	Row, Meta Columns
	// Declared is true if Row's types come from a schema, and not from its values.
	Declared bool
	// Spelling has the text of Row's columns if that schema was guessed from a file.
	Spelling decode.Spelling
	// Pinned has the types that the user has declared for columns of Row.
	Pinned map[string]record.Declared
	// Unavailable lists, by column of Row, the ascending rows whose value the database left out. They hold null.
	Unavailable map[string][]int32
	// Derived names those of them that a transform computes, whose previous value may rightly be null.
	Derived []string
	// Replayed is true for dead letters, which arrive after later changes.
	Replayed bool
	// Bookkeeping is true for what a connector writes about itself, such as heartbeats.
	Bookkeeping bool
	// Adjusted counts, by rule, the values that no column could hold as they were.
	Adjusted map[string]int64
}

// Filter leaves rows out of the table.
func (b *Batch) Filter(rows []int32) {
	for _, row := range rows {
		if b.Ops[row] == Read {
			b.Ops[row] = FilteredRead
		} else {
			b.Ops[row] = Filtered
		}
	}
	b.WriteOps(b.Ops)
}

// WriteOps sets the OpColumn of a change stream.
func (b *Batch) WriteOps(ops []Op) {
	if at := record.Named(b.Meta.Fields, OpColumn); at >= 0 {
		b.Meta.Arrays[at] = opLetters(ops)
	}
}

func opLetters(ops []Op) arrow.Array {
	letters := make([]byte, len(ops))
	for i, op := range ops {
		letters[i] = byte(op)
	}
	return record.Letters(letters)
}

// The columns that tarn adds to every row, and to those of change streams.
const (
	TopicColumn      = "_source_topic"
	PartitionColumn  = "_source_partition"
	OffsetColumn     = "_source_offset"
	TimestampColumn  = "_source_timestamp"
	OpColumn         = "_change_operation_type"
	CommitTimeColumn = "_event_origin_ts_ms"
	// ShardColumn is lake.ShardColumn, which only a table with several shards has.
	ShardColumn = "_shard"
)

// SourceFields are the columns that every table has.
func SourceFields() []arrow.Field {
	return []arrow.Field{
		record.Field(TopicColumn, record.String),
		record.Field(PartitionColumn, record.Int),
		record.Field(OffsetColumn, record.Long),
		record.Field(TimestampColumn, record.TimestampTZ),
	}
}

// IsMeta reports whether a name is tarn's in every table.
func IsMeta(name string) bool {
	if !strings.HasPrefix(name, "_") {
		return false
	}
	switch name {
	case TopicColumn, PartitionColumn, OffsetColumn, TimestampColumn, OpColumn, CommitTimeColumn, ShardColumn:
		return true
	}
	return slices.ContainsFunc(dialects, func(d dialect) bool {
		return slices.ContainsFunc(d.columns, func(c positionColumn) bool { return c.name == name })
	})
}
