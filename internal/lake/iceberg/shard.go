package iceberg

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Of implements lake.Table.
func (t *table) Of(shard lake.Shard) lake.Table {
	next := *t
	next.shard, next.state.Data, next.state.Deletes, next.state.Stray = shard, nil, nil, ""
	next.listFiles()
	return &next
}

// Turn implements lake.Table.
func (t *table) Turn(ctx context.Context) (func(), error) {
	return t.lake.turns.Take(ctx, t.name)
}

// isPart reports whether t sees only some of the table's files.
func (t *table) isPart() bool { return t.shard.Several() && t.shard.Index != lake.AllShards }

// listShard lists the shard's data files, and the delete files that may bear on them.
func (t *table) listShard() {
	column := -1
	if t.state.Schema != nil {
		if fields, ok := t.state.Schema.FieldsByName(lake.ShardColumn); ok {
			column = record.FieldID(fields[0])
		}
	}
	own := map[string]bool{}
	for e := range t.entries {
		if e.deletes {
			continue
		}
		switch shard, known := e.shardOf(column); {
		case !known || shard < 0 || shard >= int64(t.shard.Count):
			t.state.Stray = e.describe().Name()
		case shard == int64(t.shard.Index):
			own[e.location], t.state.Data = true, append(t.state.Data, e.describe())
		}
	}
	for e := range t.entries {
		if !e.deletes {
			continue
		}
		bears := own[e.target]
		if e.target == "" {
			shard, known := e.shardOf(column)
			bears = !known || shard == int64(t.shard.Index)
		}
		if bears {
			t.state.Deletes = append(t.state.Deletes, e.describe())
		}
	}
	t.state.Data, t.state.Deletes = slices.Clip(t.state.Data), slices.Clip(t.state.Deletes)
}

// shardOf goes by the file's partition or, if another engine has changed the partitioning, by the column's statistics.
func (f *dataFile) shardOf(column int) (shard int64, known bool) {
	values := valuesOf(f.partition)
	for _, field := range specOf(f.partition).fields {
		if v := values.nextValue(); field.SourceID() == column && field.Transform.Equals(ice.IdentityTransform{}) {
			return v.number, !v.null
		}
	}
	lower, upper := f.LowerBoundValues()[column], f.UpperBoundValues()[column]
	if nulls, counted := f.NullValueCounts()[column]; !counted || nulls > 0 || len(lower) != 4 || string(lower) != string(upper) {
		return 0, false
	}
	return int64(int32(binary.LittleEndian.Uint32(lower))), true
}

// byShard returns partition fields that keep a table's shards apart, if it has several.
func (t *table) byShard(fields []ice.PartitionField, all columns) []ice.PartitionField {
	at := slices.IndexFunc(all, func(c column) bool { return c.name == lake.ShardColumn })
	if !t.shard.Several() || at < 0 {
		return fields
	}
	field := ice.PartitionField{SourceIDs: []int{record.FieldID(all[at].Field)}, Transform: ice.IdentityTransform{}}
	if slices.ContainsFunc(fields, func(f ice.PartitionField) bool { return sameValues(f, field) }) {
		return fields
	}
	return append([]ice.PartitionField{field}, fields...)
}

// checkPlaced is for catalogs that give each attempt to create a table a location of its own.
func (t *table) checkPlaced(change lake.Change) error {
	if !t.isPart() {
		return nil
	}
	for _, f := range change.Add {
		if !within(canonical(f.Location), canonical(t.location())) {
			return fmt.Errorf("table %s: %w", t.name, lake.ErrMisplaced)
		}
	}
	return nil
}
