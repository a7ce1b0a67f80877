package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/ingest"
)

// answerGrace is how long a client waits, past a request's timeout, for the node to commit and answer.
const answerGrace = time.Minute

// Tables is the answer of a route that has something to say of each table.
type Tables[T any] struct {
	Tables []T `json:"tables"`
}

func tablesOf[T any](tables []T, err error) (Tables[T], error) {
	return Tables[T]{append([]T{}, tables...)}, err
}

// Action is something that a running node does to tables.
type Action string

// The actions. Each is also its route's name.
const (
	Pause  Action = "pause"
	Resume Action = "resume"
	Commit Action = "commit"
)

// ActionRequest is the body of POST /pause, /resume, /commit and /compact.
type ActionRequest struct {
	// Names holds tables and pipelines. None means all.
	Names []string `json:"names,omitempty"`
	Limit
}

// ResetRequest is the body of POST /offsets/reset.
type ResetRequest struct {
	Table  string `json:"table"`
	To     string `json:"to"`
	DryRun bool   `json:"dry_run,omitempty"`
	Limit
}

// ResetReply is what a reset did or, in a dry run, would do.
type ResetReply struct {
	Table  string `json:"table"`
	DryRun bool   `json:"dry_run"`
	commit.Reset
}

// ReingestRequest is the body of POST /reingest.
type ReingestRequest struct {
	Table   string `json:"table"`
	Start   string `json:"start,omitempty"`
	Force   bool   `json:"force,omitempty"`
	Restart bool   `json:"restart,omitempty"`
	Limit
}

func routeOperations(routes *router, in Ingester) {
	act := func(action func(context.Context, []string) ([]string, error)) http.Handler {
		return posted(func(ctx context.Context, r ActionRequest) (Tables[string], error) {
			return tablesOf(action(ctx, r.Names))
		})
	}
	routes.handle("POST /pause", admins, act(in.Pause))
	routes.handle("POST /resume", admins, act(in.Resume))
	routes.handle("POST /commit", admins, act(in.Commit))
	routes.handle("POST /compact", admins, posted(func(ctx context.Context, r ActionRequest) (Tables[ingest.CompactResult], error) {
		return tablesOf(in.Compact(ctx, r.Names))
	}))
	routes.handle("GET /offsets", admins, queried([]string{"name"}, func(ctx context.Context, v url.Values) (Tables[ingest.TableOffsets], error) {
		return tablesOf(in.Offsets(ctx, v["name"]))
	}))
	routes.handle("POST /offsets/reset", admins, posted(func(ctx context.Context, r ResetRequest) (ResetReply, error) {
		if r.Table == "" || r.To == "" {
			return ResetReply{}, malformedf(`a reset needs a table and a place, such as {"table": "orders", "to": "earliest"}`)
		}
		reset, err := in.Reset(ctx, ingest.ResetRequest{Table: r.Table, To: r.To, DryRun: r.DryRun})
		return ResetReply{r.Table, r.DryRun, reset}, err
	}))
	routes.handle("POST /reingest", admins, posted(func(ctx context.Context, r ReingestRequest) (ingest.ReingestResult, error) {
		if r.Table == "" {
			return ingest.ReingestResult{}, malformedf(`a reingest needs a table, such as {"table": "orders"}`)
		}
		return in.Reingest(ctx, ingest.ReingestRequest{Table: r.Table, Start: r.Start, Force: r.Force, Restart: r.Restart})
	}))
}

// Act pauses, resumes or commits tables, and returns their names.
func (c *Client) Act(ctx context.Context, action Action, request ActionRequest) (Tables[string], error) {
	return post[Tables[string]](ctx, c, "/"+string(action), request)
}

// Compact forces a round of upkeep, and returns once it is over.
func (c *Client) Compact(ctx context.Context, request ActionRequest) (Tables[ingest.CompactResult], error) {
	return post[Tables[ingest.CompactResult]](ctx, c, "/compact", request)
}

// Offsets returns where tables stand in their topics. No names means all.
func (c *Client) Offsets(ctx context.Context, names []string) (Tables[ingest.TableOffsets], error) {
	return get[Tables[ingest.TableOffsets]](ctx, c, "/offsets", url.Values{"name": names})
}

// Reset moves a table's offsets.
func (c *Client) Reset(ctx context.Context, request ResetRequest) (ResetReply, error) {
	return post[ResetReply](ctx, c, "/offsets/reset", request)
}

// Reingest rebuilds a table, and returns once it is swapped in.
func (c *Client) Reingest(ctx context.Context, request ReingestRequest) (ingest.ReingestResult, error) {
	return post[ingest.ReingestResult](ctx, c, "/reingest", request)
}

func post[Reply any](ctx context.Context, c *Client, path string, request limited) (reply Reply, _ error) {
	ctx, cancel, err := request.limit().bound(ctx, answerGrace)
	if err != nil {
		return reply, err
	}
	defer cancel()
	err = c.call(ctx, http.MethodPost, path, request, &reply)
	return reply, err
}

func get[Reply any](ctx context.Context, c *Client, path string, parameters url.Values) (reply Reply, _ error) {
	err := c.call(ctx, http.MethodGet, path+"?"+parameters.Encode(), nil, &reply)
	return reply, err
}
