package table

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// write copies the rows that stay into one file: input after input or, in a sorted table, merged in order.
func (m *merge) write(ctx context.Context, t lake.Table, c *Compaction, by []lake.SortColumn) error {
	var sources []*mergeInput
	rows := 0
	for i := range m.inputs {
		in := &m.inputs[i]
		in.to = slices.Repeat([]uint32{gone}, in.file.Rows)
		staying, err := m.sift(ctx, t, c, in)
		if err != nil {
			return err
		}
		if rows += staying; staying > 0 {
			sources = append(sources, in)
		}
	}
	if rows == 0 {
		return nil
	}
	data, err := t.WriteData(ctx, c.schema, m.inputs[0].file.Partition, func(add func([]arrow.Array) error) error {
		out := &mergeOutput{collector: newCollector(c.schema, add), by: by}
		width := 1
		if len(by) > 0 {
			width = len(sources)
		}
		for group := range slices.Chunk(sources, width) {
			if err := out.interleave(ctx, t, c.schema.Fields(), group); err != nil {
				return err
			}
		}
		if int(out.rows) != rows {
			return failure.Fatalf("the file %s, or one merged with it, holds fewer rows than the table's manifest says; restore it", sources[0].file.Name())
		}
		return out.flush()
	})
	if err == nil {
		m.data = data
	}
	return err
}

// sift marks the rows of an input that stay, with any position but gone, and counts them.
func (m *merge) sift(ctx context.Context, t lake.Table, c *Compaction, in *mergeInput) (staying int, _ error) {
	for row := range in.to {
		if !in.begun.dropped.Has(row) {
			in.to[row] = 0
			staying++
		}
	}
	if c.horizon.Offsets == nil || in.begun.deleted.Len() == in.begun.dropped.Len() {
		return staying, nil
	}
	err := readStamps(ctx, t, c.schema, in.file, func(row int, at stamp) {
		if in.to[row] != gone && in.begun.deleted.Has(row) && c.horizon.covers(at) {
			in.to[row], m.forgottenMs = gone, max(m.forgottenMs, at.timestampMs)
			staying--
		}
	})
	return staying, err
}

// mergeOutput is the file that a merge is writing.
type mergeOutput struct {
	*collector
	by   []lake.SortColumn
	rows uint32
	run  []int32
}

// cursor is a place in an input.
type cursor struct {
	*mergeInput
	next  func() ([]arrow.Array, error, bool)
	batch sourceBatch
	keys  sortKeys
	// The batch has size rows, of which the first is the file's row first, and row is the next to take.
	first, row, size int
}

// interleave copies the inputs' rows, always the least next. Inputs that are in order give a file that is.
func (o *mergeOutput) interleave(ctx context.Context, t lake.Table, fields []arrow.Field, inputs []*mergeInput) error {
	var open []*cursor // In order of their next rows.
	enter := func(c *cursor) error {
		more, err := o.refill(c)
		if more && len(open) == 0 {
			open = append(open, c)
		} else if more {
			at, _ := slices.BinarySearchFunc(open, c, func(a, b *cursor) int { return bytes.Compare(a.keys.of(a.row), b.keys.of(b.row)) })
			open = slices.Insert(open, at, c)
		}
		return err
	}
	for _, in := range inputs {
		next, stop := iter.Pull2(batchesOf(ctx, t, in.file, fields))
		defer stop()
		if err := enter(&cursor{mergeInput: in, next: next}); err != nil {
			return err
		}
	}
	for len(open) > 0 {
		c := open[0]
		open, o.run = slices.Delete(open, 0, 1), o.run[:0]
		for ; c.row < c.size && (len(open) == 0 || bytes.Compare(c.keys.of(c.row), open[0].keys.of(open[0].row)) <= 0); c.row++ {
			if to := &c.to[c.first+c.row]; *to != gone {
				*to, o.run = o.rows, append(o.run, int32(c.row))
				o.rows++
			}
		}
		if err := o.take(c.batch, o.run); err != nil {
			return err
		}
		if err := enter(c); err != nil {
			return err
		}
	}
	return nil
}

// refill reports whether a cursor has another row, and reads on to it.
func (o *mergeOutput) refill(c *cursor) (bool, error) {
	for c.row == c.size {
		columns, err, more := c.next()
		if !more || err != nil {
			return false, err
		}
		c.batch, c.first, c.row, c.size = newSourceBatch(columns), c.first+c.size, 0, columns[0].Len()
		if c.first+c.size > len(c.to) {
			return false, errTooManyRows(c.file)
		}
		if c.keys.reset(); len(o.by) > 0 {
			c.keys.add(columns, o.by)
		}
	}
	return true, nil
}

var errEnough = errors.New("no more batches are wanted")

func batchesOf(ctx context.Context, t lake.Table, file lake.File, fields []arrow.Field) iter.Seq2[[]arrow.Array, error] {
	return func(yield func([]arrow.Array, error) bool) {
		err := t.Read(ctx, file, fields, func(columns []arrow.Array) error {
			if !yield(columns, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}
