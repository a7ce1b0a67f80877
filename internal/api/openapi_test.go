package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestOpenAPIFileIsWhatTheNodeServes(t *testing.T) {
	const file = "../../docs/openapi.json"
	routes, w := NewHandler(fixedStatus{}, nil).(*router), httptest.NewRecorder()
	guard(routes, threeUsers(t), true).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/openapi.json", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("got %d %s", w.Code, w.Body)
	}
	if *update {
		if err := os.WriteFile(file, w.Body.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if committed, err := os.ReadFile(file); err != nil || !bytes.Equal(committed, w.Body.Bytes()) {
		t.Errorf("docs/openapi.json is out of date (%v); run: go test ./internal/api -run OpenAPI -update", err)
	}

	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal(w.Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	ids := map[string]bool{}
	for _, methods := range document.Paths {
		for _, operation := range methods {
			ids[operation.OperationID] = true
		}
	}
	if len(ids) != len(routes.audiences) {
		t.Errorf("%d routes have %d operations with ids of their own", len(routes.audiences), len(ids))
	}
	routes = NewDemoHandler(fixedStatus{}, nil, new(brokenRegistry)).(*router)
	if _, err := routes.openAPI(); err != nil {
		t.Errorf("in the demo, %v", err)
	}
	for pattern, doc := range routeDocs {
		if routes.audiences[pattern] == "" {
			t.Errorf("routeDocs has %s, which is not a route", pattern)
		} else if routes.shapes[pattern].reply == nil && len(doc.gives)+len(doc.media) == 0 {
			t.Errorf("routeDocs does not say what %s gives", pattern)
		}
	}
}

func TestOpenAPISchemasFollowEncodingJSON(t *testing.T) {
	type sometimes struct {
		Count int32 `json:"count"`
	}
	type shadowed struct {
		Name int  `json:"name"`
		Kept bool `json:"kept"`
	}
	set := new(schemaSet)
	got, err := json.Marshal(set.of(reflect.TypeFor[struct {
		*sometimes
		Name string `json:"name,omitempty"`
		shadowed
		Data    []byte             `json:"data"`
		At      time.Time          `json:"at,omitzero"`
		Rates   map[string]float64 `json:"rates,omitempty"`
		Skipped int                `json:"-"`
	}]()))
	const want = `{"type":"object","properties":{"at":{"type":"string","format":"date-time"},"count":{"type":"integer","format":"int32"},` +
		`"data":{"type":["string","null"],"contentEncoding":"base64"},"kept":{"type":"boolean"},"name":{"type":"string"},` +
		`"rates":{"type":"object","additionalProperties":{"type":"number"}}},"required":["data","kept"]}`
	if err != nil || string(got) != want || set.faults != nil {
		t.Errorf("got %s, %v, %v", got, err, set.faults)
	}
	if set.of(reflect.TypeFor[jsonTypes]()); set.faults == nil {
		t.Error("a type that writes its own JSON was described by its Go form")
	}
}
