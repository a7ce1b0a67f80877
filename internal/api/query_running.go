package api

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query"
)

// runningQuery is an element of GET /queries?verbose=true.
type runningQuery struct {
	ID            string    `json:"id"`
	ClientQueryID string    `json:"clientQueryId,omitempty"`
	User          string    `json:"user,omitempty"`
	SQL           string    `json:"sql"`
	Since         time.Time `json:"since"`
	Queued        bool      `json:"queued"`
}

// newRunningHandler answers with each query's SQL by its id, as Pinot does.
func newRunningHandler(engine *query.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		byID, verbose := map[string]string{}, []runningQuery{}
		for _, q := range engine.Running(access.From(r.Context())) {
			byID[q.ID], verbose = q.SQL, append(verbose, runningQuery{q.ID, q.ClientQueryID, q.User, q.SQL, q.Since.UTC(), q.Queued})
		}
		if strings.EqualFold(r.URL.Query().Get("verbose"), "true") {
			respond(w, http.StatusOK, verbose)
		} else {
			respond(w, http.StatusOK, byID)
		}
	}
}

// newCancelHandler takes a clientQueryId only with ?client=true, as Pinot does.
func newCancelHandler(engine *query.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, id, byClient := access.From(r.Context()), r.PathValue("id"), strings.EqualFold(r.URL.Query().Get("client"), "true")
		canceled := false
		for _, q := range engine.Running(user) {
			if byClient && q.ClientQueryID == id || !byClient && q.ID == id {
				canceled = engine.Cancel(user, q.ID) || canceled
			}
		}
		if !canceled {
			refuse(w, http.StatusNotFound, fmt.Sprintf("query %.100q is not running; GET /queries lists those that are, and a clientQueryId needs ?client=true", id))
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = fmt.Fprintf(w, "Cancelled query: %s\n", id)
	}
}
