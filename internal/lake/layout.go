package lake

import "github.com/apache/arrow-go/v18/arrow"

// Layout is how a writer wants a table kept. Whatever is nil or zero stays as the table has it.
type Layout struct {
	PartitionBy   []PartitionField  `yaml:"partition_by" json:",omitempty"`
	SortBy        []SortField       `yaml:"sort_by" json:",omitempty"`
	FormatVersion int               `yaml:"format_version" json:",omitempty"`
	Properties    map[string]string `yaml:"properties" json:",omitempty"`
}

// PartitionField is a transform of a column, such as day(created_at).
type PartitionField struct{}

// SortField is a column and a direction.
type SortField struct{}

// Partition is the part of a table that a data file belongs to.
type Partition struct {
	// Key is equal for files that may be merged. It is empty where there is no partitioning.
	Key string
	// Entry is the format's own description.
	Entry any
}

// Arrangement says which file a row goes to, and where in it. It is for one goroutine.
type Arrangement struct {
	// Partitioner is nil if the table is not partitioned.
	Partitioner Partitioner
	SortBy      []SortColumn
}

// Partitioner numbers the partitions that it meets. Number 0 is the one whose values are all null.
type Partitioner interface {
	// Assign appends the partition number of each row to out.
	Assign(columns []arrow.Array, out []uint32) ([]uint32, error)
	Partition(number uint32) Partition
}

// SortColumn is a top-level scalar column, by its place in a schema.
type SortColumn struct {
	Column                 int
	Descending, NullsFirst bool
}
