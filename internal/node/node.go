// Package node wires the parts into one process, and holds no policy.
//
// At most one node ingests into a data directory. Any number may read it.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/transform"
)

// Node is an open data directory.
type Node struct {
	// Ingester is idle until the caller runs it.
	Ingester *ingest.Ingester
	Engine   *query.Engine
	// Cluster is nil unless the node is a member of one.
	Cluster *fanout.Cluster

	held    *lock
	group   *cluster.Group
	applied applied
	closers
}

// Start locks the data directory, opens it, and joins the cluster if there is one.
func Start(ctx context.Context, cfg config.Config, version string, log *slog.Logger) (*Node, error) {
	n := new(Node)
	if err := n.start(ctx, cfg, version, log); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, cfg config.Config, version string, log *slog.Logger) (err error) {
	if n.held, err = acquire(cfg.DataDir); err != nil {
		return err
	}
	n.onClose(n.held.release)
	// The lock makes this directory ours, with whatever a killed node left in it.
	tempDir := filepath.Join(cfg.DataDir, "tmp")
	if err := errors.Join(os.RemoveAll(filepath.Join(tempDir, "query")), os.MkdirAll(tempDir, 0o755)); err != nil {
		return err
	}
	if cfg.Cluster.On() {
		if n.group, err = newGroup(cfg, version, log); err != nil {
			return err
		}
		n.onClose(always(n.group.Close))
	}
	if err := n.open(ctx, cfg, filepath.Join(tempDir, "query"), log); err != nil || n.group == nil {
		return err
	}
	return n.join(ctx, cfg, log)
}

// Publish tells other commands where a started node listens. Close withdraws the address, and then calls stopListening.
func (n *Node) Publish(url string, owner Owner, stopListening func() error) error {
	n.onClose(stopListening)
	n.onClose(always(n.held.withdraw))
	return n.held.publish(url, owner)
}

// CheckTables fails if the catalog is the data directory's, and no node has ever run there.
func CheckTables(cfg config.Config) error {
	if _, err := os.Stat(filepath.Join(cfg.DataDir, "catalog.db")); cfg.Catalog.InDataDir() && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("data directory %s holds no tables; start tarn run, or point to its directory with --data-dir or -c, or to its address with --server", cfg.DataDir)
	}
	return nil
}

// OpenCommitted opens a data directory's committed tables, without a lock or a
// listener. Its Ingester knows the pipelines, but must only be asked to read.
func OpenCommitted(ctx context.Context, cfg config.Config, log *slog.Logger) (*Node, error) {
	if err := CheckTables(cfg); err != nil {
		return nil, err
	}
	tempDir, err := os.MkdirTemp("", "tarn-query-")
	if err != nil {
		return nil, err
	}
	n := new(Node)
	n.onClose(func() error { return os.RemoveAll(tempDir) })
	if err := n.open(ctx, cfg, tempDir, log); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) open(ctx context.Context, cfg config.Config, tempDir string, log *slog.Logger) error {
	guestDir := ""
	if n.held == nil {
		guestDir = filepath.Join(tempDir, "cache")
	} else if cfg.SharedDir != "" {
		guestDir = filepath.Join(cfg.DataDir, "cache")
	}
	lake, err := catalog.Open(ctx, cfg.Catalog, cmp.Or(cfg.SharedDir, cfg.DataDir), guestDir)
	if err != nil {
		return err
	}
	n.onClose(lake.Close)
	shares := Split(cfg)
	transforms := transform.NewEngine(shares.Transform)
	n.onClose(always(transforms.Close))
	plan, usesHudi := planOf(cfg, log), slices.ContainsFunc(cfg.Pipelines.WithTables(), ingest.Settings.UsesHudi)
	n.applied = applied{cfg: cfg, versions: cfg.Pipelines.Versions(), lacksHudi: !usesHudi && lake.HidesHudi()}
	deps := ingest.Deps{
		Transforms:     transforms,
		Lake:           lake.All(usesHudi),
		Hudi:           lake.Hudi,
		MemoryBytes:    shares.Ingest,
		Indexes:        table.NewIndexPool(filepath.Join(cfg.DataDir, "tmp"), shares.Indexes),
		QueryTime:      time.Duration(cfg.Query.Timeout),
		Log:            log,
		ReadOnly:       n.held == nil,
		Forwardings:    plan.Forwardings,
		Dial:           plan.Dial,
		OpenStream:     plan.OpenStream,
		ReadAheadBytes: plan.ReadAheadBytes,
	}
	if n.group != nil {
		deps.Hold, deps.Node = n.group.Hold, n.group.Self()
	}
	if len(cfg.Registry.URL) > 0 {
		schemas, err := registry.New(cfg.Registry)
		if err != nil {
			return err
		}
		n.onClose(always(schemas.Close))
		deps.Registry = schemas
	}
	var live *query.Live
	if n.held != nil {
		if live, err = openLive(cfg, n.group, log); err != nil {
			return err
		}
	}
	n.Ingester = ingest.New(plan.Pipelines, deps)
	options := query.Options{
		Settings:    cfg.Query,
		Live:        live,
		MemoryBytes: shares.Query,
		TempDir:     tempDir,
		ReadDirs:    lake.ReadDirs,
		Reserved:    n.Ingester.Reserved,
	}
	if n.group != nil {
		options.Members = n.group
	}
	n.Engine = query.New(n.Ingester, options)
	n.onClose(always(n.Engine.Close))
	return nil
}

// closers release what is open, and are in the order of opening.
type closers []func() error

// Close releases everything. Whatever uses it must have stopped running.
func (c *closers) Close() error {
	var err error
	for _, closer := range slices.Backward(*c) {
		err = errors.Join(err, closer())
	}
	*c = nil
	return err
}

func (c *closers) onClose(closer func() error) { *c = append(*c, closer) }

func always(closer func()) func() error {
	return func() error {
		closer()
		return nil
	}
}
