package cli

import (
	"context"
	"log/slog"
	"os"
	"testing"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
)

// StartNodes runs the demo's cluster until the test ends. It returns the nodes' URLs, and what stops or starts one.
func StartNodes(t *testing.T, cfg config.Config, count int, log *slog.Logger) (urls []string, toggle func(int) error) {
	nodes, err := startDemoNodes(cfg, count, nil, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := nodes.stop(); err != nil {
			t.Error(err)
		}
	})
	for _, n := range nodes {
		urls = append(urls, n.url)
	}
	return urls, func(i int) error {
		if nodes[i].halt == nil {
			return nodes[i].start()
		}
		return nodes[i].stop()
	}
}

// StartMember adds a node to those of StartNodes, with settings of its own.
func StartMember(t *testing.T, cfg config.Config, log *slog.Logger) {
	n := &demoNode{cfg: cfg, log: log}
	if err := n.start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.stop(); err != nil {
			t.Error(err)
		}
	})
}

// WithHangups has a command take what is sent on a channel for SIGHUP.
func WithHangups(ctx context.Context, hangups <-chan os.Signal) context.Context {
	return context.WithValue(ctx, hangupSource{}, func() <-chan os.Signal { return hangups })
}

// StartReloading is StartMember, and returns the node's URL and what reloads it.
func StartReloading(t *testing.T, cfg config.Config, log *slog.Logger) (url string, reload func(config.Pipelines)) {
	started, ended := make(chan *node.Node), make(chan error, 1)
	go func() {
		defer close(started)
		ended <- withPorts(t.Context(), cfg, log, nil, func(n *node.Node, at addresses) error {
			url = at.url
			started <- n
			return n.Run(t.Context())
		})
	}()
	n := <-started
	if n == nil {
		t.Fatal(<-ended)
	}
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return url, func(pipelines config.Pipelines) {
		next := cfg
		next.Pipelines = pipelines
		n.Reload(t.Context(), func() (config.Config, error) { return next, nil }, log)
	}
}
