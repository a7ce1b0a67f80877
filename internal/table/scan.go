package table

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// scan reads the given columns of every sealed row, deleted ones too.
func (s *Shard) scan(ctx context.Context, t lake.Table, fields []arrow.Field, visit func(g *segment, first int, c cdc.Columns) error) error {
	for _, g := range s.sealedSegments() {
		first := 0
		err := t.Read(ctx, g.file, fields, func(arrays []arrow.Array) error {
			c := cdc.Columns{Fields: fields, Arrays: arrays}
			if c.Get(cdc.OffsetColumn).NullN() > 0 {
				return failure.Fatalf("the file %s holds rows that tarn did not write; delete them, or choose another table.name", g.file.Name())
			}
			first += arrays[0].Len()
			return visit(g, first-arrays[0].Len(), c)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
