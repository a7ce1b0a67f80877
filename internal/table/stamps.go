package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// stamp ties a row to its record.
type stamp struct {
	partition           int32
	offset, timestampMs int64
}

var stampTypes = map[string]arrow.Type{cdc.PartitionColumn: arrow.INT32, cdc.OffsetColumn: arrow.INT64, cdc.TimestampColumn: arrow.TIMESTAMP}

// readStamps visits every row of a file.
func readStamps(ctx context.Context, t lake.Table, schema *arrow.Schema, file lake.File, visit func(row int, at stamp)) error {
	fields := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool {
		want, wanted := stampTypes[f.Name]
		return !wanted || f.Type.ID() != want
	})
	if len(fields) < len(stampTypes) {
		return failure.Fatalf("another engine has dropped or changed one of the _source columns; undo that, or run tarn reingest")
	}
	row := 0
	return t.Read(ctx, file, fields, func(arrays []arrow.Array) error {
		c := cdc.Columns{Fields: fields, Arrays: arrays}
		partitions := arrow.GetData[int32](record.FixedBytes(c.Get(cdc.PartitionColumn)))
		timestamps := arrow.GetData[int64](record.FixedBytes(c.Get(cdc.TimestampColumn)))
		for i, offset := range arrow.GetData[int64](record.FixedBytes(c.Get(cdc.OffsetColumn))) {
			if row == file.Rows {
				return errTooManyRows(file)
			}
			visit(row, stamp{partitions[i], offset, timestamps[i] / 1000})
			row++
		}
		return nil
	})
}

func errTooManyRows(file lake.File) error {
	return failure.Fatalf("the file %s holds more rows than the table's manifest says; restore it", file.Name())
}
