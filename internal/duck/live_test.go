package duck

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

func TestDeletedRowsAreLeftOutOfFiles(t *testing.T) {
	const rows = 140_000 // Five pages of a RowSet.
	dir := t.TempDir()
	db := must(Open(Options{Namespace: "tarn", ReadDirs: []string{dir}}))
	s := must(db.Session(t.Context()))
	defer func() { s.Release(); db.Close() }()
	table := Table{Schema: arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("n", record.Long), 1)}, nil)}
	for i := range 2 {
		path := filepath.Join(dir, fmt.Sprint(i, ".parquet"))
		if err := exec(s.conn, fmt.Sprintf("COPY (FROM range(%d, %d) r(n)) TO %s (FIELD_IDS {n: 1})", i*rows, (i+1)*rows, quoteText(path))); err != nil {
			t.Fatal(err)
		}
		table.Files = append(table.Files, File{Path: path, Rows: rows})
	}
	for _, deleted := range [][]int{
		{0, 63, 64, 32767, 32768, rows - 1, rows + 1},
		{100_000, rows + 31, rows + 32, 2*rows - 1}, // With empty pages before, between and after.
		{rows + 5},
	} {
		var sets [2]record.RowSetBuilder
		for _, n := range deleted {
			sets[n/rows].Add(n % rows)
		}
		table.Files[0].Deleted, table.Files[1].Deleted = sets[0].Snapshot(), sets[1].Snapshot()
		if err := s.Bind("t", table); err != nil {
			t.Fatal(err)
		}
		got := must(answer(s, fmt.Sprintf("SELECT string_agg(n, ' ' ORDER BY n) FROM (FROM range(%d) r(n) EXCEPT FROM t)", 2*rows)))
		if want := fmt.Sprint([][]int{deleted}); got != want {
			t.Errorf("%s are missing, want %s", got, want)
		}
		runtime.GC() // The runtime panics if it collects a Pinner that still has pins.
	}
	for query, want := range map[string]string{
		"SELECT tarn_live(-1, range::UBIGINT, 0) FROM range(2)":                                "the table is not bound",
		fmt.Sprintf("SELECT tarn_live(%d, range::UBIGINT, 0) FROM range(2)", s.view("t").slot): "a file is not bound",
	} {
		if _, err := answer(s, query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", query, err, want)
		}
	}
}
