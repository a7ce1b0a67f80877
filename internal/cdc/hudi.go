package cdc

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// hudiColumn is one that Hudi Streamer gives a change, and that only a Hudi table has. None decides any order.
type hudiColumn struct {
	name     string
	dataType arrow.DataType
	// field is in the envelope's source block, unless it is outer.
	field string
	outer bool
	// postgres is true if no other database's changes have it.
	postgres bool
}

var hudiColumns = []hudiColumn{
	{name: "_upstream_event_processed_ts_ms", dataType: record.Long, field: "ts_ms", outer: true},
	{name: "db_shard_source_partition", dataType: record.String, field: "name"},
	{name: "_event_tx_id", dataType: record.Long, field: "txId", postgres: true},
	{name: "_event_xmin", dataType: record.Long, field: "xmin", postgres: true},
}

// hudiMark begins the source name of such a column. In any other table a column of the same name is the source's own.
const hudiMark = "tarn:"

// IsMetaField reports whether a table's column is one of tarn's, in a table of any format.
func IsMetaField(f arrow.Field) bool {
	return IsMeta(f.Name) || isHudiColumn(f.Name) && record.SourceName(f) == hudiMark+f.Name
}

// IsHudiMeta reports whether a Hudi table keeps a name for itself.
func IsHudiMeta(name string) bool {
	switch name {
	case "_hoodie_commit_time", "_hoodie_commit_seqno", "_hoodie_record_key", "_hoodie_partition_path", "_hoodie_file_name",
		"_hoodie_operation", "_hoodie_is_deleted":
		return true
	}
	return isHudiColumn(name)
}

func isHudiColumn(name string) bool {
	return slices.ContainsFunc(hudiColumns, func(c hudiColumn) bool { return c.name == name })
}

func isHudiField(name string, outer bool) bool {
	return slices.ContainsFunc(hudiColumns, func(c hudiColumn) bool { return c.field == name && c.outer == outer })
}

// addHudiColumns follows addChangeColumns. find returns a column's values, or nil.
func (b *Batch) addHudiColumns(find func(hudiColumn) arrow.Array) error {
	for _, c := range hudiColumns {
		if c.postgres && b.Meta.Get(LSNColumn) == nil {
			continue
		}
		a := find(c)
		if a == nil {
			a = record.Nulls(c.dataType, len(b.Ops))
		}
		a, err := record.Cast(a, c.dataType, nil)
		if err != nil {
			return failure.Poisonf("the change event's %s: %w", c.field, err)
		}
		b.Meta.Fields = append(b.Meta.Fields, record.WithSourceName(record.Field(c.name, c.dataType), hudiMark+c.name))
		b.Meta.Arrays = append(b.Meta.Arrays, a)
	}
	return nil
}

func inEnvelope(envelope Columns) func(hudiColumn) arrow.Array {
	source := parts(envelope.Get("source"))
	return func(c hudiColumn) arrow.Array {
		if c.outer {
			return envelope.Get(c.field)
		}
		return source.Get(c.field)
	}
}

func inFlattened(value Columns) func(hudiColumn) arrow.Array {
	return func(c hudiColumn) arrow.Array {
		if a := value.Get("__source_" + c.field); a != nil && !c.outer {
			return a
		}
		return value.Get("__" + c.field)
	}
}
