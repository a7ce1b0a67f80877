package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/tarnstream/tarn/internal/query"
)

// Tour breaks and mends what surrounds the demo's nodes.
type Tour interface {
	State() TourState
	Act(ctx context.Context, request TourRequest) error
}

// TourAction is one button of the tour. Doing one twice is harmless.
type TourAction string

// The tour's actions.
const (
	StopRegistry   TourAction = "stop-registry"
	StartRegistry  TourAction = "start-registry"
	StopSinks      TourAction = "stop-sinks"
	StartSinks     TourAction = "start-sinks"
	SendBadRecord  TourAction = "send-bad-record" // Its schema is not in the registry.
	RegisterSchema TourAction = "register-schema" // That of the bad records so far.
	StopNode       TourAction = "stop-node"
	StartNode      TourAction = "start-node"
)

// TourRequest is the body of POST /demo.
type TourRequest struct {
	Action TourAction `json:"action"`
	// Node is for StopNode and StartNode.
	Node string `json:"node,omitempty"`
	Limit
}

// TourState is what is broken now.
type TourState struct {
	RegistryDown bool `json:"registry_down"`
	SinksDown    bool `json:"sinks_down"`
	// SchemaMissing is true while the registry lacks the schema of a bad record.
	SchemaMissing bool     `json:"schema_missing"`
	NodesDown     []string `json:"nodes_down"`
}

// NewDemoHandler is NewHandler with the routes of a tour, unless that is nil.
func NewDemoHandler(ingester Ingester, engine *query.Engine, tour Tour) http.Handler {
	routes := newRoutes(ingester, engine)
	routeConsole(routes, ingester, tour != nil)
	if tour == nil {
		return routes
	}
	routes.handle("GET /demo", admins, queried(nil, func(context.Context, url.Values) (TourState, error) { return tour.State(), nil }))
	routes.handle("POST /demo", admins, posted(func(ctx context.Context, r TourRequest) (TourState, error) {
		err := tour.Act(ctx, r)
		return tour.State(), err
	}))
	return routes
}
