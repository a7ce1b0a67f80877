package pinot

import (
	"testing"

	"github.com/tarnstream/tarn/internal/duck"
)

// A later DuckDB may take a name, and then keeps it.
func TestNoFunctionHidesOneOfDuckDBs(t *testing.T) {
	db, err := duck.Open(duck.Options{Namespace: "tarn"})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	session, err := db.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer session.Release()
	rows, err := session.Query("SELECT DISTINCT lower(function_name) FROM duckdb_functions()")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	shared := 0
	for {
		chunk, err := rows.NextChunk()
		if err != nil {
			t.Fatal(err)
		}
		if chunk == nil {
			break
		}
		for row := range chunk.Rows {
			name := string(chunk.Vectors[0].Bytes(row))
			if f := lookUp(name); f != nil && f.standard == nil {
				t.Errorf("DuckDB has %s", name)
			} else if f != nil {
				shared++
			}
		}
	}
	if shared < len(standardFields) {
		t.Errorf("only %d names are shared", shared)
	}
}
