package query

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// hotSegments returns a view's rows in memory, with the batches marked in which no row can meet a condition.
// Rows arrive in order of time, so a query for the last moments reads a few batches, however much is uncommitted.
func hotSegments(v *table.View, condition lake.Condition) []duck.Segment {
	fields := v.Schema.Fields()
	mayMeet := bounds.Compile([]lake.Condition{condition}, func(c lake.Condition) func(*record.Bounded) bool { return batchTest(fields, c) })
	segments := make([]duck.Segment, len(v.Hot))
	for i, h := range v.Hot {
		segments[i] = duck.Segment{Batches: h.Batches, Deleted: h.Deleted, Skipped: make([]bool, len(h.Batches))}
		for j, batch := range h.Batches {
			bounded, ok := batch.(*record.Bounded)
			segments[i].Skipped[j] = ok && !mayMeet(bounded)
		}
	}
	return segments
}

func batchTest(fields []arrow.Field, c lake.Condition) func(*record.Bounded) bool {
	column := record.ByID(fields, c.Field)
	value, compares := c.Value.(int64)
	if column < 0 || !compares || !record.HasRange(fields[column].Type) {
		return func(*record.Bounded) bool { return true }
	}
	integer := func(v int64) bounds.Value { return bounds.Value{Kind: bounds.Integer, Integer: v} }
	return func(b *record.Bounded) bool {
		r := b.Range(column)
		return r.Low <= r.High && bounds.MayHold(c.Test, integer(value), integer(r.Low), integer(r.High))
	}
}
