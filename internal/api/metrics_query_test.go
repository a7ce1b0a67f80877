package api

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/query"
)

func TestQueriesAreInTheMetrics(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	if _, err := n.engine.Start(t.Context(), query.Request{SQL: "SELECT FROM"}); err == nil {
		t.Fatal("that was no query")
	}
	cursor, err := n.engine.Start(t.Context(), query.Request{SQL: "SELECT 1"})
	n.must(err)
	defer cursor.Close()
	n.must(cursor.Hold(7))
	answer, err := http.Get(n.url + "/metrics")
	n.must(err)
	defer func() { _ = answer.Body.Close() }()
	page, err := io.ReadAll(answer.Body)
	n.must(err)
	for _, want := range []string{"tarn_queries_running 1\n", "tarn_queries_queued 0\n", `tarn_queries_total{outcome="failed"} 1`, "tarn_query_buffered_bytes 7\n"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("no %q in %s", want, page)
		}
	}
}
