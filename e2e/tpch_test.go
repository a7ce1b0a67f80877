//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox/tpch"
)

func TestTPCHOnChangeStreams(t *testing.T) {
	t.Parallel()
	s := newEmbeddedSite(t, tpch.Pipeline)
	reference, err := tpch.Generate(t.TempDir(), 0.02) // At 0.01, query 17 finds nothing.
	must(t, err)
	defer reference.Close()
	stream, err := reference.NewStream(t.Context(), s.producer, s.registry)
	must(t, err)
	s.awaitServing(s.launch())
	var node struct{ URL tpch.Node }
	data, err := os.ReadFile(filepath.Join(s.dataDir, "node.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &node))
	must(t, stream.Load(t.Context(), node.URL))

	tables, err := node.URL.Status(t.Context())
	must(t, err)
	for _, table := range tables {
		if table.Rows > 100 && (table.HotRows == 0 || table.Files < 2 || table.DeleteFiles == 0) {
			t.Errorf("a table should have hot rows, two commits and position deletes: %+v", table)
		}
	}
	for q := 1; q <= 22; q++ {
		if err := reference.Check(t.Context(), node.URL, q); err != nil {
			t.Error(err)
		}
	}
}
