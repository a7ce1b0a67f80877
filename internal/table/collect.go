package table

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// The size at which collected rows are handed on.
const (
	collectRows  = 8192
	collectBytes = 4 << 20
)

// collector makes batches for a file out of rows from here and there.
type collector struct {
	add       func([]arrow.Array) error
	columns   []*record.Column
	sizeBytes int64
}

func newCollector(schema *arrow.Schema, add func([]arrow.Array) error) *collector {
	c := &collector{add: add}
	for _, f := range schema.Fields() {
		c.columns = append(c.columns, record.NewColumn(f.Type))
	}
	return c
}

// sourceBatch is a batch that rows are taken from.
type sourceBatch struct {
	columns  []arrow.Array
	rowBytes int64 // On average.
}

func newSourceBatch(columns []arrow.Array) sourceBatch {
	var sizeBytes int64
	for _, c := range columns {
		sizeBytes += record.SizeBytes(c.Data())
	}
	return sourceBatch{columns, sizeBytes / int64(max(columns[0].Len(), 1))}
}

// take copies some rows, in the given order.
func (c *collector) take(from sourceBatch, rows []int32) error {
	if len(rows) >= smallBatch/2 && isWhole(rows, from.columns[0].Len()) {
		if err := c.flush(); err != nil {
			return err
		}
		return c.add(from.columns)
	}
	for i, column := range c.columns {
		column.AppendRows(from.columns[i], rows)
	}
	if c.sizeBytes += from.rowBytes * int64(len(rows)); c.sizeBytes < collectBytes && c.columns[0].Len() < collectRows {
		return nil
	}
	return c.flush()
}

func isWhole(rows []int32, of int) bool {
	for i, row := range rows {
		if int(row) != i {
			return false
		}
	}
	return len(rows) == of
}

func (c *collector) flush() error {
	if c.columns[0].Len() == 0 {
		return nil
	}
	arrays := make([]arrow.Array, len(c.columns))
	for i, column := range c.columns {
		arrays[i] = column.Borrow()
	}
	err := c.add(arrays)
	for _, column := range c.columns {
		column.Truncate(0)
	}
	c.sizeBytes = 0
	return err
}
