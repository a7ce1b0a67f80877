package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
)

const insecureUsage = "listen beyond loopback without users, so that whoever reaches the node is an admin"

type runFlags struct {
	topics         []string
	listen, start  string
	timeout        timeoutFlag
	once, insecure bool
}

func newRunCommand(g *globals) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Ingest topics into tables, forward them, and serve queries",
		Long: `Ingest topics into tables, forward them, and serve queries, until SIGTERM or Ctrl-C commits and stops.
Pipelines come from the configuration file, or --topic makes one named "main".`,
		Example: `  tarn run -c tarn.yaml
  tarn run --brokers localhost:9092 --registry http://localhost:8081 --topic 'shop.public.*'
  tarn run --once --timeout 30m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.load(cmd)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("server") {
				return usageError(errors.New("--server names a node to ask, but run starts one; use --listen"))
			}
			if f.timeout.Duration > 0 && !f.once {
				return usageError(errors.New("--timeout bounds a run with --once; add that, or remove --timeout"))
			}
			if err := f.apply(&cfg, g.configPath); err != nil {
				return usageError(err)
			}
			given := node.Flags{Brokers: g.brokers, Registry: g.registry, Topics: f.topics, Start: f.start}
			if f.once {
				return runOnce(cmd, cfg, given, &f.timeout)
			}
			return serve(cmd, cfg, given)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.topics, "topic", nil, "topic `name` or quoted glob; may be repeated")
	flags.StringVar(&f.start, "start", "", "`where` new tables of --topic begin: earliest (default), latest, a time, how long ago, or a Hudi checkpoint")
	flags.StringVar(&f.listen, "listen", "", "HTTP address, as `HOST:PORT` (default "+config.DefaultListen+")")
	flags.BoolVar(&f.insecure, "insecure", false, insecureUsage)
	flags.BoolVar(&f.once, "once", false, "read to the end as of the start, commit and exit")
	flags.Var(&f.timeout, "timeout", "with --once, commit what was read and fail after this `duration`")
	return cmd
}

// apply lays the flags over the file's settings.
func (f runFlags) apply(cfg *config.Config, configPath string) error {
	cfg.Insecure = cfg.Insecure || f.insecure
	if f.listen != "" {
		cfg.HTTP.Listen = f.listen
	}
	if err := cfg.HTTP.Validate(); err != nil {
		return err
	}
	switch {
	case len(f.topics) == 0 && f.start != "":
		return errors.New("--start goes with --topic; for a pipeline in the file, set source.kafka.start")
	case len(f.topics) > 0 && len(cfg.Pipelines) > 0:
		return fmt.Errorf("--topic makes a pipeline, but %s has its own; add the topic there, or pass -c /dev/null to leave the file out", configPath)
	case len(f.topics) > 0:
		pipeline, err := mainPipeline(f.topics, f.start)
		if err != nil {
			return err
		}
		cfg.Pipelines = config.Pipelines{{Settings: pipeline}}
	}
	return cfg.CheckRunnable()
}

// mainPipeline returns the pipeline of --topic and --start.
func mainPipeline(topics []string, start string) (ingest.Settings, error) {
	pipeline := ingest.DefaultSettings()
	pipeline.Name, pipeline.Source.Kafka.Topics = "main", topics
	if start != "" {
		if err := pipeline.Source.Kafka.Start.UnmarshalText([]byte(start)); err != nil {
			return pipeline, fmt.Errorf("--start: %w", err)
		}
	}
	return pipeline, pipeline.Source.Kafka.Validate()
}

// serve ingests and answers queries until the command's context ends.
func serve(cmd *cobra.Command, cfg config.Config, given node.Flags) error {
	log := cfg.Log.Logger(cmd.ErrOrStderr())
	return withNode(cmd.Context(), cfg, log, func(n *node.Node) error {
		if err := n.Remember(given); err != nil {
			return err
		}
		if err := n.Run(cmd.Context()); err != nil {
			return err
		}
		log.Info("stopped")
		return nil
	})
}

// runOnce ingests to the end as of now, and prints what became of it.
func runOnce(cmd *cobra.Command, cfg config.Config, given node.Flags, timeout *timeoutFlag) error {
	began := time.Now()
	ctx, cancel := timeout.bound(cmd.Context())
	defer cancel()
	bar := &progressBar{out: cmd.ErrOrStderr()}
	log := cfg.Log.Logger(bar)
	cfg, err := node.Alone(ctx, withOwnForwarding(cfg, log), log)
	if err != nil {
		return err
	}
	cfg.HTTP.OrFree = cfg.HTTP.Listen == ""
	return withNode(ctx, cfg, log, func(n *node.Node) error {
		if err := n.Remember(given); err != nil {
			return err
		}
		stopBar := bar.follow(ctx, n.Ingester.Status)
		err := n.Ingester.Once(ctx)
		stopBar()
		status, statusErr := n.Ingester.Status(context.WithoutCancel(ctx))
		if statusErr != nil {
			return errors.Join(err, statusErr)
		}
		return errors.Join(err, printSummary(cmd.OutOrStdout(), status, time.Since(began)))
	})
}

// withOwnForwarding leaves out any that is tied to another member, whose spool may hold earlier events.
func withOwnForwarding(cfg config.Config, log *slog.Logger) config.Config {
	all := cfg.Pipelines
	cfg.Pipelines = nil
	for _, p := range all {
		if f := p.Forward; cfg.Cluster.On() && f != nil && f.Node != "" && f.Node != cfg.Cluster.NodeName() {
			log.Warn("this pipeline's forwarding runs only on another node", "pipeline", p.Name, "node", f.Node)
			p.Forward = nil
		}
		if p.Forward != nil || !p.NoTable {
			cfg.Pipelines = append(cfg.Pipelines, p)
		}
	}
	return cfg
}
