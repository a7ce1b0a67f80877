package table

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// View is a shard at one instant. Nothing in it ever changes.
type View struct {
	// Schema gives every field an id (record.FieldID). It is a new pointer
	// whenever the columns change.
	Schema *arrow.Schema
	// Key has the columns that identify a row of the source, if any do.
	Key   []arrow.Field
	Files []FileView
	Hot   []HotView
	// Lake prunes and fetches the files.
	Lake lake.Files
	// Index is nil unless the table is being fed here, and has one row for a key.
	Index Index
	// FreshAsOf is a time by which the table held all that its source did, or zero if none is known.
	FreshAsOf time.Time
	// Committed is true if the view is of a snapshot alone, and not of a table that is being fed.
	Committed bool
}

// FileView is a sealed Parquet file. It may have been written under an older
// schema, so its columns are found by field id and may be absent or narrower.
type FileView struct {
	lake.File
	Deleted record.RowSet // Positions in the file.
}

// HotView is a hot segment: rows that are in memory only.
type HotView struct {
	// Batches have the view's schema. The same rows keep the same RecordBatch
	// from view to view, until they are merged or sealed.
	Batches []arrow.RecordBatch
	Deleted record.RowSet // Rows are numbered through all the batches.
}

// Rows returns the number of live rows.
func (v *View) Rows() int64 {
	var rows int64
	for _, f := range v.Files {
		rows += int64(f.Rows - f.Deleted.Len())
	}
	for _, h := range v.Hot {
		rows -= int64(h.Deleted.Len())
		for _, b := range h.Batches {
			rows += b.NumRows()
		}
	}
	return rows
}
