package lake

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Layout is how a writer wants a table kept. Whatever is nil or zero stays as the table has it.
type Layout struct {
	PartitionBy   []PartitionField  `yaml:"partition_by" json:",omitzero"`
	SortBy        []SortField       `yaml:"sort_by" json:",omitzero"`
	FormatVersion int               `yaml:"format_version" json:",omitempty"`
	Properties    map[string]string `yaml:"properties" json:",omitempty"`
}

// reservedProperties are those that Iceberg works out from a table's metadata.
var reservedProperties = []string{
	"format-version", "uuid", "snapshot-count", "current-snapshot-id", "current-snapshot-summary",
	"current-snapshot-timestamp-ms", "current-schema", "default-partition-spec", "default-sort-order",
}

// Validate checks all that needs no schema.
func (l Layout) Validate() error {
	if v := l.FormatVersion; v != 0 && v != 2 && v != 3 {
		return fmt.Errorf("format_version is %d; tarn writes Iceberg's versions 2 and 3", v)
	}
	for i, f := range l.PartitionBy {
		for _, earlier := range l.PartitionBy[:i] {
			if f.Column == earlier.Column && (f.Transform == earlier.Transform || f.Transform.OfTime() && earlier.Transform.OfTime()) {
				return fmt.Errorf("partition_by has both %s and %s; keep one", earlier, f)
			}
		}
	}
	for i, f := range l.SortBy {
		if slices.ContainsFunc(l.SortBy[:i], func(earlier SortField) bool { return earlier.Column == f.Column }) {
			return fmt.Errorf("sort_by names %s twice; keep one", quoted(f.Column))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(l.Properties)) {
		switch {
		case key == "format-version":
			return fmt.Errorf("properties cannot hold %s; set format_version instead", key)
		case key == "write.metadata.compression-codec" && !slices.Contains([]string{"none", "gzip"}, l.Properties[key]):
			return fmt.Errorf("properties: %s is %q; use none or gzip", key, l.Properties[key])
		case key == "" || strings.HasPrefix(key, "tarn.") || slices.Contains(reservedProperties, key):
			return fmt.Errorf("properties cannot hold %q, which is reserved; remove it", key)
		}
	}
	return nil
}

// IsOwnColumn reports whether tarn adds a column. A table that has no others cannot have its layout yet.
func IsOwnColumn(name string) bool {
	return strings.HasPrefix(name, "_source_") || strings.HasPrefix(name, "_event_") || strings.HasPrefix(name, "_change_") ||
		slices.Contains([]string{ShardColumn, "_upstream_event_processed_ts_ms", "db_shard_source_partition"}, name)
}

// Transform turns a column's value into a partition's. Its names are Iceberg's.
type Transform string

// The transforms.
const (
	Identity Transform = "identity"
	Bucket   Transform = "bucket"
	Truncate Transform = "truncate"
	Year     Transform = "year"
	Month    Transform = "month"
	Day      Transform = "day"
	Hour     Transform = "hour"
)

// OfTime reports whether t counts units of time.
func (t Transform) OfTime() bool { return t == Year || t == Month || t == Day || t == Hour }

// PartitionField is a transform of a column, such as day(created_at).
type PartitionField struct {
	// Column is a name in the table or in the source. Dots lead into structs.
	Column    string
	Transform Transform
	// Size is the number of buckets, or the width to truncate to.
	Size int
}

// SortField is a column and a direction.
type SortField struct {
	Column                 string
	Descending, NullsFirst bool
}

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

// Partitioner numbers the partitions that it meets. Number 0 is the one whose values are all null, but for its shard.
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
