package api

import (
	"net/http"
	"slices"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

// withheld replaces, for a reader, a cause that may quote a record, a path or another table.
const withheld = "an admin can see the cause"

func newStatusHandler(in Ingester) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, err := survey(r.Context(), in)
		switch user := access.From(r.Context()); {
		case err != nil && user.IsAdmin():
			refuse(w, http.StatusInternalServerError, err.Error())
		case err != nil:
			refuse(w, http.StatusInternalServerError, "the tables cannot be listed; "+withheld)
		case user.IsAdmin():
			respond(w, http.StatusOK, status)
		default:
			respond(w, http.StatusOK, statusFor(user, status.Status))
		}
	}
}

// statusFor returns what a reader may know: their tables, without the causes of trouble.
func statusFor(user *access.User, all ingest.Status) ingest.Status {
	seen := ingest.Status{Pipelines: []ingest.PipelineStatus{}, Tables: []ingest.TableStatus{}, Forwards: []forward.Status{}}
	for _, t := range all.Tables {
		if !user.Sees(t.Table) {
			continue
		}
		t.Shards = slices.Clone(t.Shards)
		causes := []*string{&t.Error, &t.Upkeep.Error}
		for i := range t.Shards {
			causes = append(causes, &t.Shards[i].Error)
		}
		for _, cause := range causes {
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
