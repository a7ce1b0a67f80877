package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// smallBatch is the size below which hot batches are merged: queries pay for each batch.
const smallBatch = 1024

// smallBatches are merged at one go, since a merge allocates every column anew however few the rows.
const smallBatches = 8

// segment is a run of rows: first hot, then sealed as a file.
type segment struct {
	id   uint32
	rows int
	// No reader sees the deleted rows. Nothing needs those of them that are dropped; the others record a delete.
	deleted, dropped record.RowSetBuilder
	// pinned rows hold the values of a key change, and are kept whatever replaces them.
	pinned record.RowSetBuilder

	// While hot:
	batches   []arrow.RecordBatch
	sizeBytes int64
	entries   []uint32 // Each row's place in the key index.

	// Once sealed:
	file            lake.File
	committed       fate
	bornMs, sinceMs int64 // As in FileState.

	// Once compacted, each row's position in heir, or gone.
	to   []uint32
	heir *segment
	// shift stands in for to, once a copy-on-write commit has copied it. Its heir may have been copied in turn.
	shift *shift
}

// fate is a segment's deleted and dropped rows at one instant.
type fate struct{ deleted, dropped record.RowSet }

func (g *segment) fate() fate { return fate{g.deleted.Snapshot(), g.dropped.Snapshot()} }

func (g *segment) sealed() bool { return g.file.Location != "" }

// drop deletes a row that nothing needs any more.
func (g *segment) drop(row int) {
	g.deleted.Add(row)
	if !g.pinned.Has(row) {
		g.dropped.Add(row)
	}
}

func (g *segment) append(schema *arrow.Schema, columns []arrow.Array) {
	rows := columns[0].Len()
	g.rows += rows
	for _, c := range columns {
		g.sizeBytes += record.SizeBytes(c.Data())
	}
	g.batches = append(g.batches, record.NewBounded(schema, columns, int64(rows)))

	first, rows := len(g.batches), 0
	for ; first > 0 && rows < smallBatch && g.batches[first-1].NumRows() < smallBatch; first-- {
		rows += int(g.batches[first-1].NumRows())
	}
	if small := g.batches[first:]; rows >= smallBatch || len(small) >= smallBatches {
		merged := record.NewBounded(schema, concatenate(small), int64(rows))
		g.batches = slices.Replace(g.batches, first, len(g.batches), arrow.RecordBatch(merged))
	}
}

// lookup returns some hot rows, which ascend, as a field that may have been widened or added since.
func (g *segment) lookup(f arrow.Field, rows []int) (arrow.Array, error) {
	fields := g.batches[0].Schema().Fields()
	at := record.ByID(fields, f)
	if at < 0 {
		return record.Nulls(f.Type, len(rows)), nil
	}
	out, first := record.NewColumn(fields[at].Type), 0
	for _, b := range g.batches {
		for ; len(rows) > 0 && rows[0] < first+int(b.NumRows()); rows = rows[1:] {
			out.AppendRows(b.Column(at), []int32{int32(rows[0] - first)})
		}
		first += int(b.NumRows())
	}
	return record.Cast(out.Borrow(), f.Type, record.ByID)
}

func concatenate(small []arrow.RecordBatch) []arrow.Array {
	out, parts := make([]arrow.Array, small[0].NumCols()), make([]arrow.Array, len(small))
	for i := range out {
		for j, b := range small {
			parts[j] = b.Column(i)
		}
		out[i] = record.Concat(parts)
	}
	return out
}

// widen brings hot rows to a schema that evolved in place from theirs.
func (g *segment) widen(schema *arrow.Schema) {
	batches := make([]arrow.RecordBatch, len(g.batches)) // A commit may be reading the old slice.
	for i, b := range g.batches {
		columns, err := project(b.Schema().Fields(), b.Columns(), int(b.NumRows()), schema.Fields(), record.ByID)
		if err != nil {
			panic("table: widening changed a value: " + err.Error())
		}
		batches[i] = record.NewBounded(schema, columns, b.NumRows())
	}
	g.batches = batches
}
