package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
)

const insecureUsage = "listen beyond loopback without users, so that whoever reaches the node is an admin"

type runFlags struct {
	topics, files        []string
	listen, start, table string
	timeout              timeoutFlag
	once, insecure       bool
}

func newRunCommand(g *globals) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Ingest topics into tables, forward them, and serve queries",
		Long: `Ingest topics into tables, forward them, and serve queries, until SIGTERM or Ctrl-C commits and stops.
Pipelines come from the configuration file, or --topic makes one named "main", or --files one named after its table.
SIGHUP reads the file again, and starts, restarts and stops the pipelines that have changed.`,
		Example: `  tarn run -c tarn.yaml
  tarn run --brokers localhost:9092 --registry http://localhost:8081 --topic 'shop.public.*'
  tarn run --files 'orders/*.csv' --once
  tarn run --once --timeout 30m`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(f.files) > 0 { // A shell has expanded the glob.
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			hangups := takeHangups(cmd.Context())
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
			given := node.Flags{Brokers: g.brokers, Registry: g.registry, Topics: f.topics, Start: f.start}
			log := cfg.Log.Logger(cmd.ErrOrStderr())
			if given.Files, err = fileFlags(append(f.files, args...), f.table, cfg.DataDir, log); err != nil {
				return usageError(err)
			}
			if err := f.apply(&cfg, g.configPath, given.Files); err != nil {
				return usageError(err)
			}
			if len(given.Files) > 0 && f.once {
				if err := checkMatches(cmd.Context(), *cfg.Pipelines[0].From.Files, cfg.DataDir, log); err != nil {
					return err
				}
			}
			if f.once {
				return runOnce(cmd, cfg, given, &f.timeout, hangups)
			}
			return serve(cmd, cfg, given, hangups, f.reloader(cmd, g, given.Files))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.topics, "topic", nil, "topic `name` or quoted glob; may be repeated")
	flags.StringArrayVar(&f.files, "files", nil, "file, folder or `glob` to read into one table; may be repeated")
	flags.StringVar(&f.table, "table", "", "`name` of the table of --files (default: after the file, or the glob's stem or folder)")
	flags.StringVar(&f.start, "start", "", "`where` new tables of --topic begin: earliest (default), latest, a time, how long ago, or a Hudi checkpoint")
	flags.StringVar(&f.listen, "listen", "", "HTTP address, as `HOST:PORT` (default "+config.DefaultListen+")")
	flags.BoolVar(&f.insecure, "insecure", false, insecureUsage)
	flags.BoolVar(&f.once, "once", false, "read to the end as of the start, commit and exit")
	flags.Var(&f.timeout, "timeout", "with --once, commit what was read and fail after this `duration`")
	return cmd
}

// apply lays the flags over the file's settings.
func (f runFlags) apply(cfg *config.Config, configPath string, files []node.FileFlags) error {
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
	case len(files) == 0 && f.table != "":
		return errors.New("--table goes with --files; for a pipeline in the file, set table.name")
	case len(files) > 0 && len(f.topics) > 0:
		return errors.New("--files and --topic each make a pipeline; to run both at once, list them in a configuration file")
	case len(files) > 0 && len(cfg.Pipelines) > 0:
		return fmt.Errorf("--files makes a pipeline, but %s has its own; add one there with source.files, or pass -c /dev/null to leave the file out", configPath)
	case len(files) > 0:
		cfg.Pipelines = config.Pipelines{filesPipeline(files[0], f.once)}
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
func serve(cmd *cobra.Command, cfg config.Config, given node.Flags, hangups <-chan os.Signal, load func() (config.Config, error)) error {
	log := cfg.Log.Logger(cmd.ErrOrStderr())
	return withNode(cmd.Context(), cfg, log, func(n *node.Node) error {
		if err := n.Remember(given); err != nil {
			return err
		}
		stopReloads := onHangup(cmd.Context(), hangups, func(ctx context.Context) { n.Reload(ctx, load, log) })
		err := n.Run(cmd.Context())
		if stopReloads(); err != nil {
			return err
		}
		log.Info("stopped")
		return nil
	})
}

// runOnce ingests to the end as of now, and prints what became of it.
func runOnce(cmd *cobra.Command, cfg config.Config, given node.Flags, timeout *timeoutFlag, hangups <-chan os.Signal) error {
	began := time.Now()
	ctx, cancel := timeout.bound(cmd.Context())
	defer cancel()
	bar := &progressBar{out: cmd.ErrOrStderr()}
	log := cfg.Log.Logger(bar)
	defer onHangup(ctx, hangups, func(context.Context) { log.Warn("a run with --once does not reload; it goes on as it began") })()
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
