// Package api is the HTTP interface of a node, and its client.
//
// Bodies are JSON. A failure is a status other than 200 with {"error": "..."},
// except that the query route reports its own in Pinot's shape.
package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/query"
)

// Ingester is what the routes need of ingestion.
type Ingester interface {
	Status(ctx context.Context) (ingest.Status, error)
	Pause(ctx context.Context, names []string) ([]string, error)
	Resume(ctx context.Context, names []string) ([]string, error)
	Commit(ctx context.Context, names []string) ([]string, error)
	Compact(ctx context.Context, names []string) ([]ingest.CompactResult, error)
	Offsets(ctx context.Context, names []string) ([]ingest.TableOffsets, error)
	Reset(ctx context.Context, request ingest.ResetRequest) (commit.Reset, error)
	Letters(ctx context.Context, filter ingest.LetterFilter, visit func(*deadletter.Letter) error) error
	Replay(ctx context.Context, request ingest.ReplayRequest) ([]ingest.ReplayResult, error)
	Reingest(ctx context.Context, request ingest.ReingestRequest) (ingest.ReingestResult, error)
	Inspect(ctx context.Context, table string) (*ingest.Inspection, error)
	Storage(ctx context.Context, table string) (ingest.Storage, error)
	Spools(pipeline string) (ingest.Spools, error)
}

// NewHandler returns every route. It refuses a request that did not come through Serve or a local client.
func NewHandler(ingester Ingester, engine *query.Engine) http.Handler {
	return NewDemoHandler(ingester, engine, nil)
}

func newRoutes(ingester Ingester, engine *query.Engine) *router {
	routes := newRouter()
	routeQueries(routes, engine)
	routeSettings(routes, engine.Live)
	routes.handle("GET /status", anyUser, newStatusHandler(ingester))
	routeOperations(routes, ingester)
	routeLetters(routes, ingester)
	routeSpools(routes, ingester)
	routes.handle("POST /verify", admins, newVerifyHandler(ingester))
	probes := newProber(ingester)
	routeController(routes, ingester, engine, probes)
	routes.handle("GET /metrics", scrapers, newMetricsHandler(probes, engine))
	routes.handle("GET /health/live", public, http.HandlerFunc(serveLive))
	routes.handle("GET /health/ready", public, http.HandlerFunc(probes.serveReady))
	routeOpenAPI(routes)
	return routes
}

type errorBody struct {
	Error string `json:"error"`
}

// codedError is a failure with Pinot's code for it, which on the controller's routes is the status.
type codedError struct {
	Code int `json:"code"`
	errorBody
}

func refuse(w http.ResponseWriter, status int, message string) {
	respond(w, status, errorBody{message})
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
