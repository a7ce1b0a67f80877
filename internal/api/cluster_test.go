package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
)

// troubledCluster is a node that is stopping, and knows of a failed shard and a silent member.
type troubledCluster struct{ Cluster }

func (troubledCluster) Local() *ingest.Ingester { return nil }

func (troubledCluster) Serving() error { return errors.New("the node is stopping") }

func (troubledCluster) Survey(context.Context) (fanout.Status, error) {
	shards := []ingest.ShardStatus{{Node: "a", State: ingest.Failed, Error: "a secret record"}, {Shard: 1, State: ingest.Unheld}}
	return fanout.Status{
		Status:  ingest.Status{Tables: []ingest.TableStatus{{Table: "seen", State: ingest.Failed, Shards: shards}}},
		Cluster: &fanout.Roster{Members: []fanout.Member{{Name: "a", Address: "secret.test:1"}, {Name: "b", Error: "it was silent"}}},
	}, nil
}

func TestRoutesOfATroubledCluster(t *testing.T) {
	handler := guard(NewHandler(troubledCluster{}, nil), threeUsers(t), true)
	for _, c := range []struct {
		token, path string
		status      int
		text        string
	}{
		{adminToken, "/health/live", 200, "live"},
		{adminToken, "/health/ready", 503, "the node is stopping"},
		{adminToken, "/status", 200, "it was silent"},
		{readerToken, "/status", 200, withheld},
		{adminToken, "/tables/seen/pauseStatus", 500, "node b gave no status"},
		{adminToken, "/tables/seen/consumingSegmentsInfo", 200, `"serversFailingToRespond":1`},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.path, nil)
		r.Header.Set("Authorization", "Bearer "+c.token)
		handler.ServeHTTP(w, r)
		if body := w.Body.String(); w.Code != c.status || !strings.Contains(body, c.text) || c.token == readerToken && strings.Contains(body, "secret") {
			t.Errorf("%s with %s: got %d %s", c.path, c.token, w.Code, body)
		}
	}
}
