package node

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/query/wire"
)

// newGroup returns the node's membership, which has yet to be started.
func newGroup(cfg config.Config, version string, log *slog.Logger) (*cluster.Group, error) {
	return cluster.New(cluster.Options{
		Settings: cfg.Cluster.Settings, Kafka: cfg.Kafka, Insecure: cfg.Insecure, Log: log,
		Version: version, Digest: cfg.Pipelines.Digest(cfg.Cluster.Secret), Reads: []string{wire.ReadsProto},
	})
}

// join comes before any client is served, since a node that knows no members would answer without their fresh rows.
func (n *Node) join(ctx context.Context, cfg config.Config, log *slog.Logger) error {
	if caveat := cfg.ClusterCaveat(); caveat != "" {
		log.Warn(caveat)
	}
	n.Cluster = fanout.New(n.Ingester, n.group)
	n.onClose(always(n.group.Close)) // Again, so that calls end before what they use is closed.
	stages := newStreams(n.group)
	n.Engine.Serve(stages)
	n.onClose(always(stages.drain))
	return n.group.Start(ctx)
}

// Run ingests until ctx ends, and then commits. In a cluster that hands each shard over, while queries are still answered.
func (n *Node) Run(ctx context.Context) error {
	if n.Cluster != nil {
		defer context.AfterFunc(ctx, n.Cluster.Stopping)()
	}
	return n.Ingester.Run(ctx)
}

// Alone returns the configuration for a process that writes to all shards without joining, and refuses while
// the cluster has members. Should one start meanwhile, the conditional commit lets only one of the two write.
func Alone(ctx context.Context, cfg config.Config, log *slog.Logger) (config.Config, error) {
	if !cfg.Cluster.On() {
		return cfg, nil
	}
	running, err := cluster.Running(ctx, cfg.Cluster.Settings, cfg.Kafka, log)
	if err != nil {
		return cfg, fmt.Errorf("cannot tell whether cluster %s is running: %w", cfg.Cluster.Name, err)
	}
	if len(running) > 0 {
		return cfg, fmt.Errorf("cluster %s is running, on %s; send commands to a member with --server, or stop them all first (one that was killed counts until its session ends)",
			cfg.Cluster.Name, strings.Join(running, ", "))
	}
	cfg.Cluster = config.Cluster{}
	return cfg, nil
}
