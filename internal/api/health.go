package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

// probeTimeout is how long a probe or a scrape gives the catalog. It waits twice that for the status as a whole.
const probeTimeout = time.Second

// prober gets the status for callers that must not hang.
type prober struct {
	in      Ingester // This node's own.
	members Cluster  // Nil on a single node.
	// calls keeps probes from piling up behind a call that does not return.
	calls singleflight.Group
	// ready never goes back: a node that has started can answer queries through any outage.
	ready atomic.Bool
}

func newProber(in Ingester) *prober {
	if members, ok := in.(Cluster); ok {
		return &prober{in: members.Local(), members: members}
	}
	return &prober{in: in}
}

func (p *prober) status() (ingest.Status, error) {
	answer := p.calls.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		return p.in.Status(ctx)
	})
	select {
	case result := <-answer:
		status, _ := result.Val.(ingest.Status)
		return status, result.Err
	case <-time.After(2 * probeTimeout):
		return ingest.Status{}, fmt.Errorf("the catalog has not answered in %s", 2*probeTimeout)
	}
}

type healthBody struct {
	Status string `json:"status"`
}

func serveLive(w http.ResponseWriter, _ *http.Request) { respond(w, http.StatusOK, healthBody{"live"}) }

func (p *prober) serveReady(w http.ResponseWriter, r *http.Request) {
	if p.isReady(w, r) {
		respond(w, http.StatusOK, healthBody{"ready"})
	}
}

// isReady answers the request if the node is not.
func (p *prober) isReady(w http.ResponseWriter, r *http.Request) bool {
	err := p.unready()
	if err != nil {
		cause := "the node is starting or stopping; " + withheld
		if access.From(r.Context()).IsAdmin() {
			cause = err.Error()
		}
		refuse(w, http.StatusServiceUnavailable, cause)
	}
	return err == nil
}

func (p *prober) unready() error {
	if p.members != nil {
		if err := p.members.Serving(); err != nil {
			return err
		}
	}
	if p.ready.Load() {
		return nil
	}
	status, err := p.status()
	if err == nil {
		err = starting(status)
	}
	if err == nil {
		p.ready.Store(true)
	}
	return err
}

// starting says what a node has yet to do before it is ready.
func starting(status ingest.Status) error {
	for _, p := range status.Pipelines {
		switch {
		case p.Ready:
		case p.Error != "":
			return fmt.Errorf("pipeline %s cannot list its topics: %s", p.Name, p.Error)
		case len(p.Waits) > 0:
			return fmt.Errorf("pipeline %s has not listed its topics: %s", p.Name, p.Waits[0].Cause)
		default:
			return fmt.Errorf("pipeline %s has not listed its topics", p.Name)
		}
	}
	for _, f := range status.Forwards {
		switch {
		case f.State != forward.Starting:
		case len(f.Waits) > 0:
			return fmt.Errorf("pipeline %s has not read where its forwarding stands: %s", f.Pipeline, f.Waits[0].Cause)
		default:
			return fmt.Errorf("pipeline %s has not read where its forwarding stands", f.Pipeline)
		}
	}
	for _, t := range status.Tables {
		if t.State == ingest.Loading && !strings.HasSuffix(t.Table, ingest.ReingestSuffix) {
			return fmt.Errorf("table %s is loading", t.Table)
		}
	}
	return nil
}
