package duck

import (
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	b "github.com/duckdb/duckdb-go-bindings"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	chunkRows        = 2048 // DuckDB's vector size.
	morselsPerThread = 32   // Less work than this does not repay waking a thread.
)

// hotScan copies the wanted columns of the rows in memory into DuckDB's
// vectors, a chunk at a time, on any number of threads.
//
// The rejected design imports each batch once and caches the result. That
// keeps 16 more bytes for every string, converts columns that nobody asks
// for, again after each merge, and scans small batches a chunk apiece.
type hotScan struct {
	columns []int // Per output vector, the table's column.
	fields  []arrow.Field
	morsels []morsel
	next    atomic.Int64
}

// morsel is up to chunkRows consecutive rows of a segment.
type morsel struct {
	deleted  record.RowSet
	firstRow int
	rows     int
	pieces   []piece
}

// piece is the rows [first, end) of a batch.
type piece struct {
	batch      arrow.RecordBatch
	first, end int
}

// countHot returns the live rows in memory, and the rows that a scan of them will read.
func (t *binding) countHot() (live, read int) {
	for _, segment := range t.segments {
		live -= segment.Deleted.Len()
		for i, batch := range segment.Batches {
			if live += int(batch.NumRows()); !segment.skips(i) {
				read += int(batch.NumRows())
			}
		}
	}
	return live, read
}

func newHotScan(t *binding, columns []int) *hotScan {
	s := &hotScan{columns: columns, fields: t.fields}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, segment := range t.segments {
		s.morsels = appendMorsels(s.morsels, segment)
		for i, batch := range segment.Batches {
			for _, c := range columns {
				if s.isColumn(c) && !segment.skips(i) {
					t.pinText(batch.Column(c).Data())
				}
			}
		}
	}
	return s
}

// isColumn is false for the placeholder that DuckDB asks for when it only counts.
func (s *hotScan) isColumn(c int) bool { return 0 <= c && c < len(s.fields) }

func (t *binding) pinText(data arrow.ArrayData) {
	if id := data.DataType().ID(); id == arrow.STRING || id == arrow.BINARY {
		if text := data.Buffers()[2]; text != nil && text.Len() > 0 {
			t.pinner.Pin(unsafe.SliceData(text.Bytes()))
		}
	}
	for _, child := range data.Children() {
		t.pinText(child)
	}
}

func (s Segment) skips(batch int) bool { return s.Skipped != nil && s.Skipped[batch] }

func appendMorsels(morsels []morsel, segment Segment) []morsel {
	row, runStart := 0, 0
	for i, batch := range segment.Batches {
		if segment.skips(i) {
			row += int(batch.NumRows())
			runStart = row
			continue
		}
		for first, rows := 0, int(batch.NumRows()); first < rows; {
			if (row-runStart)%chunkRows == 0 {
				morsels = append(morsels, morsel{deleted: segment.Deleted, firstRow: row})
			}
			m := &morsels[len(morsels)-1]
			n := min(rows-first, chunkRows-m.rows)
			m.pieces = append(m.pieces, piece{batch, first, first + n})
			m.rows, row, first = m.rows+n, row+n, first+n
		}
	}
	return morsels
}

// fill writes the next morsel that has live rows. An empty chunk ends the scan.
func (s *hotScan) fill(out b.DataChunk) {
	var buffer [chunkRows]uint32
	for {
		i := int(s.next.Add(1)) - 1
		if i >= len(s.morsels) {
			b.DataChunkSetSize(out, 0)
			return
		}
		m := &s.morsels[i]
		if m.deleted.Len() == 0 {
			s.write(out, m)
			b.DataChunkSetSize(out, b.IdxT(m.rows))
			return
		}
		if live := m.liveRows(&buffer); len(live) > 0 {
			s.write(out, m)
			if len(live) < m.rows {
				s.keep(out, m.rows, live)
			}
			b.DataChunkSetSize(out, b.IdxT(len(live)))
			return
		}
	}
}

func (m *morsel) liveRows(buffer *[chunkRows]uint32) []uint32 {
	n := 0
	for i := range m.rows {
		buffer[n] = uint32(i)
		if !m.deleted.Has(m.firstRow + i) {
			n++
		}
	}
	return buffer[:n]
}

func (s *hotScan) write(out b.DataChunk, m *morsel) {
	spans := make([]span, len(m.pieces))
	for i, c := range s.columns {
		if !s.isColumn(c) {
			continue
		}
		for j, p := range m.pieces {
			spans[j] = span{p.batch.Column(c), p.first, p.end}
		}
		writeVector(b.DataChunkGetVector(out, b.IdxT(i)), s.fields[c].Type, spans, pinnedText)
	}
}

func (s *hotScan) keep(out b.DataChunk, written int, rows []uint32) {
	for i, c := range s.columns {
		if s.isColumn(c) {
			keepRows(b.DataChunkGetVector(out, b.IdxT(i)), s.fields[c].Type, written, rows)
		}
	}
}
