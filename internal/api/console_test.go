package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/ingest"
)

// oneFile has every table but "gone", each with one file, unless it fails.
type oneFile struct {
	fixedStatus
	failure error
}

func (o oneFile) Storage(_ context.Context, table string) (ingest.Storage, error) {
	if table == "gone" {
		return ingest.Storage{}, ingest.UnknownTable(table)
	}
	return ingest.Storage{Table: table, Files: []ingest.StoredFile{{Location: "s3://private/1.parquet"}}}, o.failure
}

type brokenRegistry struct{ down bool }

func (b *brokenRegistry) State() TourState { return TourState{RegistryDown: b.down} }

func (b *brokenRegistry) Act(_ context.Context, r TourRequest) error {
	b.down = r.Action == StopRegistry
	return nil
}

func TestConsoleRoutes(t *testing.T) {
	users := threeUsers(t)
	node := guard(NewHandler(oneFile{}, nil), users, true)
	failing := guard(NewHandler(oneFile{failure: errors.New("private")}, nil), users, true)
	demo := guard(NewDemoHandler(oneFile{}, nil, new(brokenRegistry)), users, true)
	const stop = `POST /demo {"action":"stop-registry"}`
	for _, c := range []struct {
		handler        http.Handler
		token, request string
		status         int
		want           string
	}{
		{node, "", "GET /console/", 200, "<!doctype html>"},
		{node, "", "GET /", 404, ""},
		{demo, "", "GET /whoami", 200, `{"name":"","role":"","demo":false}`},
		{demo, "wrong", "GET /whoami", 200, `{"name":"","role":"","demo":false}`},
		{demo, readerToken, "GET /whoami", 200, `{"name":"reader","role":"reader","demo":false}`},
		{demo, adminToken, "GET /whoami", 200, `{"name":"admin","role":"admin","demo":true}`},
		{node, adminToken, "GET /whoami", 200, `"demo":false`},

		{node, adminToken, "GET /storage?table=other", 200, `"s3://private/1.parquet"`},
		{node, adminToken, "GET /storage?table=gone", 404, `there is no table \"gone\"`},
		{node, adminToken, "GET /storage", 400, "name a table"},
		{node, readerToken, "GET /storage?table=seen", 200, `"1.parquet"`},
		{node, readerToken, "GET /storage?table=other", 404, `there is no table \"other\"`},
		{failing, readerToken, "GET /storage?table=seen", 500, withheld},
		{failing, adminToken, "GET /storage?table=seen", 500, "private"},

		{node, adminToken, stop, 404, ""},
		{demo, readerToken, stop, 403, ""},
		{demo, readerToken, "GET /demo", 403, ""},
		{demo, adminToken, "GET /demo", 200, `"registry_down":false`},
		{demo, adminToken, stop, 200, `"registry_down":true`},
	} {
		words := append(strings.Fields(c.request), "")
		r, w := httptest.NewRequest(words[0], words[1], strings.NewReader(words[2])), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+c.token)
		c.handler.ServeHTTP(w, r)
		if got := w.Body.String(); w.Code != c.status || !strings.Contains(got, c.want) || c.token != adminToken && strings.Contains(got, "private") {
			t.Errorf("%s as %q: got %d %.200s, want %d %s", c.request, c.token, w.Code, got, c.status, c.want)
		}
	}
}

func TestBrowsersAreSentToTheConsoleAndScriptsGetNoDialog(t *testing.T) {
	handler := guard(NewHandler(oneFile{}, nil), threeUsers(t), true)
	for _, c := range []struct{ path, header, value, answer, want string }{
		{"/", "Accept", "text/html,*/*", "Location", "console/"},
		{"/console", "Accept", "*/*", "Location", "/console/"},
		{"/status", "X-Requested-With", "console", "Www-Authenticate", `Bearer realm="tarn"`},
		{"/status", "Accept", "text/html", "Www-Authenticate", `Basic realm="tarn", charset="UTF-8"`},
	} {
		r, w := httptest.NewRequest(http.MethodGet, c.path, nil), httptest.NewRecorder()
		r.Header.Set(c.header, c.value)
		if handler.ServeHTTP(w, r); w.Header().Get(c.answer) != c.want {
			t.Errorf("%s with %s: got %d %v, want %s", c.path, c.header, w.Code, w.Header(), c.want)
		}
	}
}
