package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	maxDemoNodes      = 9
	demoSession       = unit.Duration(6 * time.Second)
	minDemoNodeMemory = unit.Bytes(128 << 20)
)

// demoNode is a whole node inside this process, which can be stopped and started again, at the same address if that is free.
type demoNode struct {
	name string
	log  *slog.Logger
	tour api.Tour
	// url and postgres are set by the first start.
	url, postgres string

	// While the tour has the node, its switching lock guards these.
	cfg  config.Config
	halt func() error // Nil while it is stopped.
}

// demoNodes are one node, or the members of a cluster.
type demoNodes []*demoNode

// startDemoNodes gives each member a folder and a part of the memory. The first has the configured HTTP address.
func startDemoNodes(cfg config.Config, count int, tour api.Tour, log *slog.Logger) (nodes demoNodes, _ error) {
	secret := rand.Text()
	for i := range count {
		n := &demoNode{name: demoNodeName(i), cfg: cfg, log: log, tour: tour}
		if count > 1 {
			n.log = log.With("node", n.name)
			n.cfg.SharedDir, n.cfg.DataDir = cfg.DataDir, filepath.Join(cfg.DataDir, n.name)
			n.cfg.Memory.Limit = max(cfg.Memory.Limit/unit.Bytes(count), minDemoNodeMemory)
			n.cfg.Cluster.Settings = cluster.Settings{Name: "demo", Node: n.name, Listen: anyLoopbackPort, Secret: secret, SessionTimeout: demoSession}
		}
		if i > 0 {
			n.cfg.HTTP.Listen, n.cfg.Postgres.Listen = anyLoopbackPort, ""
		}
		if err := n.start(); err != nil {
			return nil, errors.Join(err, nodes.stop())
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func demoNodeName(i int) string { return fmt.Sprintf("node%d", i+1) }

// start returns once the node listens.
func (n *demoNode) start() error {
	ctx, cancel := context.WithCancel(context.Background())
	listening, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- withPorts(ctx, n.cfg, n.log, n.tour, func(started *node.Node, at addresses) error {
			if n.url == "" {
				n.url, n.postgres = at.url, at.postgres
			}
			// While the tour has it stopped, another program may take its ports.
			n.cfg.HTTP, n.cfg.Postgres = config.Port{Listen: at.http, OrFree: true}, config.Port{Listen: at.postgres, OrFree: true}
			close(listening)
			return started.Run(ctx)
		})
	}()
	select {
	case err := <-ended:
		cancel()
		return err
	case <-listening:
		n.halt = func() error {
			cancel()
			return <-ended
		}
		return nil
	}
}

// stop does what SIGTERM does to a node of its own process.
func (n *demoNode) stop() error {
	halt := n.halt
	if n.halt = nil; halt == nil {
		return nil
	}
	return halt()
}

func (nodes demoNodes) stop() error {
	errs := make([]error, len(nodes))
	var stopping sync.WaitGroup
	for i, n := range nodes {
		stopping.Go(func() { errs[i] = n.stop() })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

// serveSwitches toggles a node at POST URL/NAME/toggle. Once closeSwitches has returned, none is being toggled.
func serveSwitches(tour *demoTour) (url string, closeSwitches func() error, _ error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{node}/toggle", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("node")
		// A write fails only if the client has gone.
		switch running, err := tour.switchNode(name, func(running bool) bool { return !running }); {
		case errors.Is(err, ingest.ErrRefused):
			http.NotFound(w, r)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case running:
			_, _ = fmt.Fprintln(w, name, "is joining again.")
		default:
			_, _ = fmt.Fprintln(w, name, "has committed and left.")
		}
	})
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(mux), ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return "http://" + listener.Addr().String(), func() error {
		defer serving.Wait()
		return server.Shutdown(context.Background())
	}, nil
}
