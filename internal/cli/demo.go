package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox"
	sinkhttp "github.com/tarnstream/tarn/internal/sink/http"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	demoCommitInterval = 10 * time.Second
	demoTick           = 100 * time.Millisecond
	demoTradesPerTick  = 2
	demoMaxBackoff     = unit.Duration(2 * time.Second) // So that the registry is soon seen to come back.
	demoPostgres       = "127.0.0.1:5439"
)

var demoSinks = []string{"primary", "standby"}

// demoRetention bounds the broker's memory. It frees only whole segments.
var demoRetention = map[string]string{"retention.bytes": "4194304", "segment.bytes": "1048576"}

func newDemoCommand(*globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Try tarn on a live, made-up shop, with nothing else to install",
		Long: `Start a Kafka broker and a schema registry inside this process, feed them a shop's
Debezium changes, and ingest and forward those as tarn run does. The console has a tour
that breaks and mends them. The tables are in a temporary directory, which is removed
when Ctrl-C stops the demo.
With --nodes, several nodes inside this process form a cluster, and share the tables' shards.`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "", "HTTP address, as `HOST:PORT` (default "+config.DefaultListen+", or a free port if that is busy)")
	insecure := cmd.Flags().Bool("insecure", false, insecureUsage)
	count := cmd.Flags().Int("nodes", 1, "run a cluster of this `number` of nodes, each on ports of its own")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, flag := range []string{"config", "data-dir", "server", "brokers", "registry"} {
			if cmd.Flags().Changed(flag) {
				return usageError(fmt.Errorf("the demo makes its own broker and a temporary data directory; remove --%s, or use tarn run", flag))
			}
		}
		if *count < 1 || *count > maxDemoNodes {
			return usageError(fmt.Errorf("--nodes is %d, but the demo runs from 1 to %d", *count, maxDemoNodes))
		}
		cfg := config.Default()
		cfg.HTTP, cfg.Postgres, cfg.Insecure = config.Port{Listen: *listen, OrFree: *listen == ""}, config.Port{Listen: demoPostgres, OrFree: true}, *insecure
		if err := cfg.HTTP.Validate(); err != nil {
			return usageError(fmt.Errorf("--listen: %w", err))
		}
		// Closing the terminal is a usual way to end a demo, and should clean up too.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
		defer stop()
		return runDemo(ctx, cmd, cfg, *count)
	}
	return cmd
}

func runDemo(ctx context.Context, cmd *cobra.Command, cfg config.Config, count int) (err error) {
	// The broker is new each time, so no earlier table could resume from it.
	if cfg.DataDir, err = os.MkdirTemp("", "tarn-demo-"); err != nil {
		return fmt.Errorf("make the demo's data directory: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(cfg.DataDir)) }()
	broker, err := sandbox.NewBroker()
	if err != nil {
		return err
	}
	defer broker.Close()
	registry, err := sandbox.NewRegistry()
	if err != nil {
		return err
	}
	defer registry.Close()
	if err := broker.CreateShopTopics(context.WithoutCancel(ctx), demoRetention); err != nil {
		return err
	}

	receiver, err := sandbox.NewReceiver(demoSinks...)
	if err != nil {
		return err
	}
	defer receiver.Close()

	pipeline := ingest.DefaultSettings()
	pipeline.Name, pipeline.Source.Kafka.Topics = "shop", []string{sandbox.ShopTopics}
	pipeline.Table.Name, pipeline.Table.Commit.Interval = "{last}", unit.Duration(demoCommitInterval)
	audit := demoAudit(receiver)
	pipeline.Decode.Retry.MaxBackoff, audit.Decode.Retry.MaxBackoff = demoMaxBackoff, demoMaxBackoff
	if count > 1 {
		pipeline.Table.Shards, audit.Forward.Node = sandbox.ShopPartitions, demoNodeName(0)
	}
	cfg.Kafka.Brokers, cfg.Registry.URL, cfg.Pipelines = []string{broker.Addr()}, []string{registry.URL()}, config.Pipelines{{Settings: pipeline}, audit}

	stopProfile, err := tuneRuntime(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfile()) }()
	tour := &demoTour{broker: broker, registry: registry, receiver: receiver, shop: sandbox.NewShop(1, registry)}
	nodes, err := startDemoNodes(cfg, count, tour, cfg.Log.Quiet().Logger(cmd.ErrOrStderr()))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, nodes.stop()) }()
	tour.setNodes(nodes)
	defer tour.setNodes(nil)
	guide := func() error {
		return printDemoGuide(cmd.OutOrStdout(), nodes[0].url, nodes[0].postgres, cfg.DataDir, receiver)
	}
	if count > 1 {
		switches, closeSwitches, failed := serveSwitches(tour)
		if failed != nil {
			return failed
		}
		defer func() { err = errors.Join(err, closeSwitches()) }()
		guide = func() error { return printClusterGuide(cmd.OutOrStdout(), nodes, switches, cfg.DataDir) }
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return unlessStopped(ctx, tour.trade(ctx)) })
	group.Go(func() error {
		if err := awaitShop(ctx, nodes); err != nil {
			return unlessStopped(ctx, err)
		}
		return guide()
	})
	return group.Wait()
}

// demoAudit forwards the orders. Its penalties are short, so that a sink is soon seen to come back.
func demoAudit(receiver *sandbox.Receiver) config.Pipeline {
	p := config.Pipeline{Settings: ingest.DefaultSettings(), Forward: new(config.DefaultForward()), NoTable: true}
	p.Name, p.Source.Kafka.Topics = "audit", []string{sandbox.OrdersTopic}
	p.Forward.Format, p.Forward.Penalty.Max, p.Forward.Spool = config.JSON, unit.Duration(4*time.Second), new(spool.DefaultSettings())
	p.Forward.Spool.MaxSize = 256 << 20
	for i, name := range demoSinks {
		s := config.DefaultSink()
		s.Name, s.Priority, s.HTTP = name, len(demoSinks)-i, &sinkhttp.Settings{URL: receiver.URL(name)}
		p.Forward.Sinks = append(p.Forward.Sinks, s)
	}
	return p
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// awaitShop returns once the shop's three tables have rows, and each node has its part of them.
func awaitShop(ctx context.Context, nodes demoNodes) error {
	client, err := api.NewClient(nodes[0].url, api.Login{Direct: true})
	if err != nil {
		return err
	}
	defer client.Close()
	for tick := time.Tick(demoTick); ; {
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		filled, holders := 0, map[string]bool{}
		for _, f := range status.Forwards {
			holders[f.Node] = true
		}
		for _, table := range status.Tables {
			if table.State == ingest.Failed {
				return fmt.Errorf("table %s: %s", table.Table, table.Error)
			}
			if table.Rows > 0 && table.State == ingest.Running {
				filled++
			}
			for _, shard := range table.Shards {
				holders[shard.Node] = true
			}
		}
		if filled == 3 && (len(nodes) == 1 || !holders[""] && len(holders) == len(nodes)) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
	}
}
