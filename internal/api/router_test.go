package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/ingest"
)

// widerRoutes are those that others than admins may call. A new one belongs here only with a test of what it shows them.
var widerRoutes = map[string]audience{
	"GET /health/live": public, "GET /health/ready": public, "GET /openapi.json": public,
	"GET /health": public, "GET /tables": anyUser, "GET /tables/{table}": anyUser, "GET /tables/{table}/schema": anyUser,
	"GET /schemas": anyUser, "GET /schemas/{table}": anyUser, "GET /brokers/tables": anyUser, "GET /v2/brokers/tables": anyUser,
	"GET /settings": anyUser, "GET /cluster/configs": anyUser,
	"GET /{$}": public, "GET /console/{file...}": public, "GET /whoami": public, "GET /storage": anyUser,
	"GET /metrics": scrapers,
	"GET /status":  anyUser,
	"GET /query":   anyUser, "GET /query/sql": anyUser, "GET /query/stream": anyUser, "GET /queries": anyUser,
	"POST /query": anyUser, "POST /query/sql": anyUser, "POST /query/stream": anyUser, "DELETE /query/{id}": anyUser,
}

const (
	readerToken  = "reader-0123456789"
	scraperToken = "scraper-0123456789"
	adminToken   = "admin-0123456789"
)

func threeUsers(t testing.TB) *access.Directory {
	return directory(t,
		access.Account{Name: "reader", Tables: []string{"seen"}, Token: readerToken},
		access.Account{Name: "scraper", Metrics: true, Token: scraperToken},
		access.Account{Name: "admin", Role: access.Admin, Password: "secret", Token: adminToken})
}

func TestEveryRouteChecksItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Refusals are tried on the real routes, and admissions on a twin whose handlers need no node.
		routes, twin := NewHandler(fixedStatus{}, nil).(*router), newRouter()
		for pattern, who := range routes.audiences {
			if want := cmp.Or(widerRoutes[pattern], admins); who != want {
				t.Fatalf("%s is for %s, but widerRoutes has it for %s", pattern, who, want)
			}
			twin.handle(pattern, who, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		}
		for pattern := range widerRoutes {
			if routes.audiences[pattern] == "" {
				t.Errorf("there is no route %s", pattern)
			}
		}
		users, open := threeUsers(t), directory(t)
		const admin, wrong = "Basic YWRtaW46c2VjcmV0", "Basic YWRtaW46U2VjcmV0" // admin:secret and admin:Secret
		order := map[audience]int{public: 0, anyUser: 1, scrapers: 2, admins: 3}
		for name, c := range map[string]struct {
			users               *access.Directory
			authorization, with string
			want                [4]int
		}{
			"no credentials":     {users, "", "", [4]int{200, 401, 401, 401}},
			"a wrong password":   {users, wrong, "", [4]int{200, 401, 401, 401}},
			"a wrong token":      {users, "Bearer secret", "", [4]int{200, 401, 401, 401}},
			"an empty token":     {users, "Bearer ", "", [4]int{200, 401, 401, 401}},
			"a reader":           {users, "Bearer " + readerToken, "", [4]int{200, 200, 403, 403}},
			"a scraper":          {users, "bearer " + scraperToken, "", [4]int{200, 200, 200, 403}},
			"an admin":           {users, admin, "", [4]int{200, 200, 200, 200}},
			"behind a proxy":     {users, admin, "Host: tarn.example", [4]int{200, 200, 200, 200}},
			"the node's page":    {users, admin, "Origin: http://localhost", [4]int{200, 200, 200, 200}},
			"another site":       {users, admin, "Sec-Fetch-Site: cross-site", [4]int{200, 403, 403, 403}},
			"another port":       {users, admin, "Sec-Fetch-Site: same-site", [4]int{200, 403, 403, 403}},
			"an old browser":     {users, admin, "Origin: https://other.example", [4]int{200, 403, 403, 403}},
			"open":               {open, wrong, "", [4]int{200, 200, 200, 200}},
			"open, other site":   {open, "", "Origin: null", [4]int{200, 403, 403, 403}},
			"open, foreign Host": {open, "", "Host: rebound.example", [4]int{403, 403, 403, 403}},
		} {
			for pattern, who := range routes.audiences {
				method, path, _ := strings.Cut(regexp.MustCompile(`\{[^}]*\}`).ReplaceAllString(strings.TrimSuffix(pattern, "{$}"), "seen"), " ")
				r := httptest.NewRequest(method, "http://localhost"+path, nil)
				r.Header.Set("Authorization", c.authorization)
				if key, value, ok := strings.Cut(c.with, ": "); ok {
					r.Header.Set(key, value)
					r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
				}
				want, handler, w := c.want[order[who]], routes, httptest.NewRecorder()
				if want == http.StatusOK {
					handler = twin
				}
				guard(handler, c.users, true).ServeHTTP(w, r)
				var refusal QueryResponse
				_ = json.Unmarshal(w.Body.Bytes(), &refusal)
				if w.Code != want || want != http.StatusOK && (len(refusal.Exceptions) != 1 || refusal.Exceptions[0].ErrorCode != 180) {
					t.Errorf("%s, %s: got %d %s, want %d", name, pattern, w.Code, w.Body, want)
				}
			}
		}
	})
}

func TestOnlyAdminsLearnOfOtherTablesAndOfCauses(t *testing.T) {
	waits := []ingest.Wait{{For: "commit", Cause: "private"}}
	troubled := ingest.TableStatus{Table: "seen", State: ingest.Failed, Error: "private", Waits: waits}
	troubled.Upkeep.Error = "private"
	status := ingest.Status{Pipelines: []ingest.PipelineStatus{{Name: "private", Waits: waits}}, Tables: []ingest.TableStatus{troubled, {Table: "private"}}}
	for _, in := range []Ingester{givenStatus{status: status}, fixedStatus{err: errors.New("private")}} {
		handler := guard(NewHandler(in, nil), threeUsers(t), true)
		for _, path := range []string{"/status", "/health/ready"} {
			for _, token := range []string{"", readerToken, scraperToken, adminToken} {
				r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
				r.Header.Set("Authorization", "Bearer "+token)
				if handler.ServeHTTP(w, r); strings.Contains(w.Body.String(), "private") != (token == adminToken) {
					t.Errorf("%s as %q: got %s", path, token, w.Body)
				}
			}
		}
	}
}

type givenStatus struct {
	Ingester
	status ingest.Status
}

func (g givenStatus) Status(context.Context) (ingest.Status, error) { return g.status, nil }

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusTeapot, "got ["+r.Header.Get("Authorization")+"]")
	}))
	defer elsewhere.Close()
	node := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusFound))
	defer node.Close()
	client, err := NewClient(node.URL, Login{Token: adminToken})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Status(t.Context()); err == nil || err.Error() != "got []" {
		t.Errorf("got %v", err)
	}
}

func FuzzServerAddress(f *testing.F) {
	for _, password := range []string{"", "a/b", "1/", "1?", "1#", "%zz", "@", " "} {
		f.Add(password)
	}
	f.Fuzz(func(t *testing.T, start string) {
		base, err := parseServer("https://ana:"+start+"hunter2@node:8099", new(Login))
		if err != nil && strings.Contains(err.Error(), "hunter2") || err == nil && strings.Contains(base.String(), "hunter2") {
			t.Errorf("the password shows in %v, %v", base, err)
		}
	})
}

func FuzzAuthorization(f *testing.F) {
	users := threeUsers(f)
	for _, header := range []string{"Bearer " + adminToken, "Bearer", "Digest x", "bearer  " + readerToken} {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		r := &http.Request{Header: http.Header{"Authorization": {header}}}
		if _, _, basic := r.BasicAuth(); basic {
			return // A wrong one is slow on purpose.
		}
		if u := identify(users, r); u != nil && !strings.Contains(header, u.Name+"-0123456789") {
			t.Errorf("got %+v", u)
		}
	})
}
