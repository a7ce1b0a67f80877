package table

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// scan reads the given columns of every sealed row, deleted ones too.
func (s *Shard) scan(ctx context.Context, t lake.Table, fields []arrow.Field, visit func(g *segment, first int, c cdc.Columns) error) error {
	release, err := s.index.share.pool.reader(ctx)
	if err != nil {
		return err
	}
	defer release()
	for _, g := range s.files {
		if err := scanFile(ctx, t, g.file, fields, func(first int, c cdc.Columns) error { return visit(g, first, c) }); err != nil {
			return err
		}
	}
	return nil
}

func scanFile(ctx context.Context, t lake.Table, file lake.File, fields []arrow.Field, visit func(first int, c cdc.Columns) error) error {
	first := 0
	return t.Read(ctx, file, fields, func(arrays []arrow.Array) error {
		c := cdc.Columns{Fields: fields, Arrays: arrays}
		if c.Get(cdc.OffsetColumn).NullN() > 0 {
			return failure.Fatalf("the file %s holds rows that tarn did not write; delete them, or choose another table.name", file.Name())
		}
		first += arrays[0].Len()
		return visit(first-arrays[0].Len(), c)
	})
}

// A table has about filesAhead files read at once, each by up to batchesAhead.
const filesAhead, batchesAhead = 4, 4

// scanAhead is scan with files read, and their batches digested, on other goroutines.
// visit still has them in order, so that what it builds does not depend on the schedule.
func scanAhead[B any](ctx context.Context, s *Shard, t lake.Table, fields []arrow.Field,
	digest func(file lake.File, first int, c cdc.Columns) (B, error), visit func(*segment, B) error,
) (err error) {
	type reading struct {
		segment *segment
		batches chan B
		err     error // Set before batches is closed.
		release func()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var workers sync.WaitGroup
	var unread error
	readings, pool := make(chan *reading, filesAhead-2), s.index.share.pool
	// Places are taken in the order of the files, so the one that is wanted next never waits for a later one.
	workers.Go(func() {
		defer close(readings)
		for _, g := range s.files {
			r, file := &reading{segment: g, batches: make(chan B, batchesAhead)}, g.file
			if r.release, unread = pool.reader(ctx); unread != nil {
				return
			}
			workers.Go(func() {
				defer close(r.batches)
				r.err = scanFile(ctx, t, file, fields, func(first int, c cdc.Columns) error {
					batch, err := digest(file, first, c)
					if err == nil {
						r.batches <- batch
					}
					return err
				})
			})
			readings <- r
		}
	})
	// After an error it goes on only to let the workers end.
	for r := range readings {
		for batch := range r.batches {
			if err == nil {
				err = visit(r.segment, batch)
			}
			if err != nil {
				cancel()
			}
		}
		if r.release(); err == nil && r.err != nil {
			err = r.err
			cancel()
		}
	}
	if workers.Wait(); err != nil {
		return err
	}
	return unread
}
