package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/console"
	"github.com/tarnstream/tarn/internal/ingest"
)

// Caller is the answer of GET /whoami.
type Caller struct {
	// Name is empty on a node without users. Role is empty if the credentials are missing or wrong.
	Name string      `json:"name"`
	Role access.Role `json:"role"`
	// Demo is true if the caller may use the routes of the demo's tour.
	Demo bool `json:"demo"`
}

func routeConsole(routes *router, in Ingester, demo bool) {
	routes.handle("GET /{$}", public, http.HandlerFunc(serveRoot))
	routes.handle("GET /console/{file...}", public, http.HandlerFunc(console.ServeFile))
	routes.handle("GET /whoami", public, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var caller Caller
		if user := access.From(r.Context()); user != nil {
			caller = Caller{Name: user.Name, Role: user.Role, Demo: demo && user.IsAdmin()}
		}
		respond(w, http.StatusOK, caller)
	}))
	routes.handle("GET /storage", anyUser, queried([]string{"table"}, func(ctx context.Context, v url.Values) (ingest.Storage, error) {
		return storageFor(ctx, access.From(ctx), in, v.Get("table"))
	}))
}

// serveRoot sends only a browser to the console. The address is relative, so that it holds behind a proxy's prefix.
func serveRoot(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Location", "console/")
	w.WriteHeader(http.StatusFound)
}

// storageFor tells a reader neither where the files are nor why they cannot be listed.
func storageFor(ctx context.Context, user *access.User, in Ingester, table string) (ingest.Storage, error) {
	switch {
	case table == "":
		return ingest.Storage{}, malformedf("name a table, as in /storage?table=orders")
	case !user.Sees(table):
		return ingest.Storage{}, ingest.UnknownTable(table)
	}
	storage, err := in.Storage(ctx, table)
	switch {
	case user.IsAdmin():
	case statusOfError(err) == http.StatusNotFound:
	case err != nil:
		err = fmt.Errorf("the files of table %s cannot be listed; %s", table, withheld)
	default:
		for i, f := range storage.Files {
			storage.Files[i].Location = path.Base(f.Location)
		}
	}
	return storage, err
}
