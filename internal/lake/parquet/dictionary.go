package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	sampleRows        = 4096   // Of a column, decide its encoding in a file.
	dictionaryNumbers = 10_000 // About the most that a dictionary of numbers should hold.
)

// repeats judges whether a dictionary will pay. On a column of distinct values
// it costs half as much time again and makes the file larger.
func repeats(a arrow.Array) bool {
	switch a.DataType().ID() {
	case arrow.STRING:
		return textRepeats(a.(*array.String))
	case arrow.INT32, arrow.INT64, arrow.DATE32:
		return numbersRepeat(a)
	case arrow.DECIMAL128:
		return a.DataType().(*arrow.Decimal128Type).Precision <= 18 && numbersRepeat(a) // Stored as an integer.
	default:
		return a.DataType().ID() == arrow.DICTIONARY
	}
}

func textRepeats(text *array.String) bool {
	seen, values := map[string]struct{}{}, 0
	for i := range min(text.Len(), sampleRows) {
		if text.IsValid(i) {
			seen[text.Value(i)] = struct{}{}
			values++
		}
	}
	return 2*len(seen) <= values
}

// numbersRepeat accepts few values in no order, such as quantities or the
// days of some years: as plain pages, DuckDB takes almost twice as long to read
// them. It refuses long runs, which zstd alone writes and reads faster.
func numbersRepeat(a arrow.Array) bool {
	data, width := record.FixedBytes(a), record.Width(a.DataType())
	runs := make([]uint32, 0, min(a.Len(), sampleRows))
	for i := range cap(runs) {
		v := binary.LittleEndian.Uint32(data[i*width:])
		if width > 4 {
			v ^= binary.LittleEndian.Uint32(data[i*width+4:]) * 0x9e3779b1 // A rare collision does no harm.
		}
		if a.IsValid(i) && (len(runs) == 0 || v != runs[len(runs)-1]) {
			runs = append(runs, v)
		}
	}
	if len(runs) < sampleRows/8 {
		return false
	}
	slices.Sort(runs)
	// Among n draws from d values, about n²/2d repeat an earlier one.
	n := len(runs)
	return n*n <= 2*dictionaryNumbers*(n-len(slices.Compact(runs)))
}
