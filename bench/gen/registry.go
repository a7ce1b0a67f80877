package main

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"strconv"
)

const keySchemaID, valueSchemaID, protoKeySchemaID, protoValueSchemaID = 1, 2, 3, 4

var (
	//go:embed key.avsc
	keySchema string
	//go:embed value.avsc
	valueSchema string
	//go:embed key.proto
	protoKeySchema string
	//go:embed value.proto
	protoValueSchema string
)

// serveRegistry answers the one call that a consumer makes: a look-up by id.
func serveRegistry(address string) error {
	schemas := map[int]map[string]any{
		keySchemaID:        {"schema": keySchema},
		valueSchemaID:      {"schema": valueSchema},
		protoKeySchemaID:   {"schema": protoKeySchema, "schemaType": "PROTOBUF"},
		protoValueSchemaID: {"schema": protoValueSchema, "schemaType": "PROTOBUF"},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/{id}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		id, _ := strconv.Atoi(r.PathValue("id"))
		body := schemas[id]
		if body == nil {
			w.WriteHeader(http.StatusNotFound)
			body = map[string]any{"error_code": 40403, "message": "Schema not found"}
		}
		_ = json.NewEncoder(w).Encode(body) // Only a client that has left makes this fail.
	})
	return http.ListenAndServe(address, mux)
}
