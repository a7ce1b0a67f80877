package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query"
)

// settingsMap refuses the value 13, as a store that is out of reach would.
type settingsMap map[string]*string

func (m settingsMap) Stored(key string) (*string, bool) {
	value, ok := m[key]
	return value, ok
}

func (m settingsMap) Set(_ context.Context, key, value string) error {
	if value == "13" {
		return errors.New("the store is away")
	}
	m[key] = &value
	return nil
}

func (m settingsMap) Clear(_ context.Context, key string) error {
	m[key] = nil
	return nil
}

func (settingsMap) Watch(func()) {}

func TestClusterConfigsHavePinotsShapes(t *testing.T) {
	live := query.NewLive(query.Settings{CompileThreads: 5}, settingsMap{}, slog.New(slog.DiscardHandler))
	engine := query.New(noQueryTables{}, query.Options{Live: live})
	defer engine.Close()
	handler := NewHandler(fixedStatus{}, engine)
	const get, post = "GET /cluster/configs", "POST /cluster/configs"
	for _, c := range []struct {
		route, body string
		status      int
		want        string
	}{
		{get, "", 200, "{}\n"},
		{"GET /settings?key=query.compile_threads", "", 200, `"value":"5","source":"file"`},
		{post, `{"pinot.broker.mse.proto.segment.list": true, "query.compile_threads": 7}`, 200, `{"status":"Updated cluster config."}`},
		{post, `{"query.compile_threads": "9", "query.proto_segment_list": "maybe"}`, 400, `{"code":400,"error":"query.proto_segment_list: \"maybe\" is refused`},
		{post, `{"query.compile_threads": [9]}`, 400, "a whole number"},
		{post, `{"query.compile_thread": "9"}`, 400, "did you mean query.compile_threads?"},
		{post, `{"query.compile_threads": "13"}`, 500, "the store is away"},
		{post, `["query.compile_threads"]`, 400, "not a JSON object"},
		{post, "", 400, "must be a JSON object"},
		{get, "", 200, `{"pinot.broker.mse.proto.segment.list":"true","pinot.broker.mse.query.compile.executor.threads":"7","query.compile_threads":"7","query.proto_segment_list":"true"}`},
		{"GET /metrics", "", 200, "tarn_query_compile_threads 7\n"},
		{"DELETE /cluster/configs/pinot.broker.mse.query.compile.executor.threads", "", 200, `{"status":"Deleted cluster config: pinot.broker.mse.query.compile.executor.threads"}`},
		{"DELETE /cluster/configs/other", "", 400, "no live setting"},
		{"GET /settings?key=query.compile_threads", "", 200, `"value":"0","source":"unset","file":"5"`},
		{"GET /settings?key=other", "", 400, "no live setting"},
		{post, `{"query.proto_segment_list": null}`, 200, "Updated"},
		{get, "", 200, "{}\n"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(access.With(t.Context(), access.Anyone()), method, path, strings.NewReader(c.body)))
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s %s: got %d %s, want %d %s", c.route, c.body, w.Code, w.Body, c.status, c.want)
		}
	}
}

func TestThePlanningQueueIsInTheMetrics(t *testing.T) {
	n := newQueryNode(t, query.Settings{CompileThreads: 1})
	pool, waited := n.engine.Live().Pool(), make(chan error)
	n.must(pool.Do(t.Context(), func() error {
		for range 2 {
			go func() { waited <- pool.Do(t.Context(), func() error { return nil }) }()
		}
		for pool.Load().Queued < 2 {
			runtime.Gosched()
		}
		if _, page := n.ask("GET /metrics", ""); !strings.Contains(page, "tarn_query_compile_queued 2\n") || !strings.Contains(page, "tarn_query_compile_running 1\n") {
			t.Errorf("got %s", page)
		}
		return nil
	}))
	n.must(errors.Join(<-waited, <-waited))
}
