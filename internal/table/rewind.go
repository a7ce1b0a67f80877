package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
)

// Restart notes that the topic's log was replaced, so that offsets start over. The shard must be loaded again once that is committed.
func (s *Shard) Restart() {
	s.memo.Restarts = append(slices.Clone(s.memo.Restarts), s.memo.LatestMs)
	clear(s.memo.Deleting)
}

// Rewinding is the rows that a shard must lose before it reads them again.
type Rewinding map[*segment]*loss

// PlanRewind finds what a shard with no hot rows must lose to read partitions again, each from an offset: nothing if it
// has a key, and will find the repeats stale. It changes nothing, so views may be taken while it reads the files.
func (s *Shard) PlanRewind(ctx context.Context, t lake.Table, from map[int32]int64) (Rewinding, error) {
	r := Rewinding{}
	if !s.Appends() || len(from) == 0 {
		return r, nil
	}
	fields := s.schema.Fields()
	fields = slices.DeleteFunc(fields, func(f arrow.Field) bool { return f.Name != cdc.PartitionColumn && f.Name != cdc.OffsetColumn })
	err := s.scan(ctx, t, fields, func(g *segment, first int, c cdc.Columns) error {
		if r[g] == nil {
			r[g] = &loss{segment: g}
		}
		lost, partitions := r[g], c.Get(cdc.PartitionColumn).(*array.Int32).Int32Values()
		for i, offset := range c.Get(cdc.OffsetColumn).(*array.Int64).Int64Values() {
			if start, ok := from[partitions[i]]; ok && offset >= start && !g.deleted.Has(first+i) {
				lost.add(first+i, offset)
			}
		}
		return nil
	})
	return r, err
}

// Rewind drops the rows. The shard must not have changed since PlanRewind.
func (s *Shard) Rewind(r Rewinding) {
	for _, lost := range r {
		s.lose(lost)
	}
}
