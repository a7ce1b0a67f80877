package api

import (
	"net/http"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

// withheld replaces, for a reader, a cause that may quote a record, a path or another table.
const withheld = "an admin can see the cause"

func newStatusHandler(in Ingester) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, err := in.Status(r.Context())
		switch user := access.From(r.Context()); {
		case err != nil && user.IsAdmin():
			refuse(w, http.StatusInternalServerError, err.Error())
		case err != nil:
			refuse(w, http.StatusInternalServerError, "the tables cannot be listed; "+withheld)
		default:
			respond(w, http.StatusOK, statusFor(user, status))
		}
	}
}

// statusFor returns what a user may know: for a reader, their tables without the causes of trouble.
func statusFor(user *access.User, all ingest.Status) ingest.Status {
	if user.IsAdmin() {
		return all
	}
	seen := ingest.Status{Pipelines: []ingest.PipelineStatus{}, Tables: []ingest.TableStatus{}, Forwards: []forward.Status{}}
	for _, t := range all.Tables {
		if !user.Sees(t.Table) {
			continue
		}
		for _, cause := range []*string{&t.Error, &t.Upkeep.Error} {
			if *cause != "" {
				*cause = withheld
			}
		}
		t.Waits = append([]ingest.Wait{}, t.Waits...)
		for i := range t.Waits {
			t.Waits[i].Cause = withheld
		}
		seen.Tables = append(seen.Tables, t)
	}
	return seen
}
