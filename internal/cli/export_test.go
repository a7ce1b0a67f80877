package cli

import (
	"log/slog"
	"testing"

	"github.com/tarnstream/tarn/internal/config"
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
