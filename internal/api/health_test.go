package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tarnstream/tarn/internal/ingest"
)

// hungStatus is behind a catalog that ignores its context.
type hungStatus struct {
	Ingester
	calls chan struct{}
	over  chan struct{}
}

func (h hungStatus) Status(context.Context) (ingest.Status, error) {
	h.calls <- struct{}{}
	<-h.over
	return ingest.Status{}, nil
}

func TestProbesOutlastAHungCatalog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := hungStatus{calls: make(chan struct{}, 10), over: make(chan struct{})}
		handler := opened(t, NewHandler(in, nil))
		expect := func(path string, status int, text string) {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			if w.Code != status || !strings.Contains(w.Body.String(), text) {
				t.Errorf("%s: got %d %s", path, w.Code, w.Body)
			}
		}
		expect("/health/live", 200, "live")
		expect("/health/ready", 503, "catalog")
		expect("/metrics", 200, "tarn_status_up 0")
		if len(in.calls) != 1 {
			t.Errorf("%d calls have piled up", len(in.calls))
		}
		close(in.over)
		expect("/health/ready", 200, "ready")
	})
}
