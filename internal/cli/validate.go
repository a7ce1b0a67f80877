package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
)

func newValidateCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration file, and with --connect all that it depends on",
		Long: `Check the configuration file, without connecting to anything.
With --connect, also try each dependency, and show the tables that would be made. That changes nothing.`,
		Args: cobra.NoArgs,
	}
	connect := cmd.Flags().Bool("connect", false, "try the brokers, registry, catalog, store, sources, sinks and folders, and preview the tables")
	format, timeout := bindFormat(cmd), bindTryTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*connect && (format.json || timeout.Duration > 0) {
			return usageError(errors.New("--format and --timeout go with --connect"))
		}
		if _, err := os.Stat(g.configPath); err != nil {
			return usageError(fmt.Errorf("%w; name the configuration file with -c, or write one with tarn init", err))
		}
		cfg, err := g.load(cmd)
		if err != nil {
			return err
		}
		if err := cmp.Or(cfg.CheckRunnable(), cfg.CheckPorts()); err != nil {
			return usageError(fmt.Errorf("%s: %w", g.configPath, err))
		}
		if *connect {
			return validateConnected(cmd, cfg, format, timeout.perTry())
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), describeConfiguration(cfg))
		return err
	}
	return cmd
}

func describeConfiguration(cfg config.Config) string {
	var out strings.Builder
	out.WriteString("The configuration is valid.\n")
	if cfg.UsesKafka() {
		fmt.Fprintf(&out, "Brokers: %s\n", strings.Join(cfg.Kafka.Brokers, ", "))
	}
	for _, p := range cfg.Pipelines {
		if !p.NoTable {
			fmt.Fprintf(&out, "Pipeline %s reads %s into %s, and commits every %s.\n",
				p.Name, describeSource(p.Source), p.Table.Name, p.Table.Commit.Interval)
		}
		if p.Forward != nil {
			out.WriteString(describeForward(cfg, p))
		}
	}
	if cfg.Cluster.On() {
		fmt.Fprintf(&out, "This is node %s of cluster %s.\n", cfg.Cluster.NodeName(), cfg.Cluster.Name)
	}
	if caveat := cfg.ClusterCaveat(); caveat != "" {
		fmt.Fprintf(&out, "Note that %s.\n", caveat)
	}
	for _, user := range cfg.Users {
		out.WriteString(describeUser(user))
	}
	return out.String()
}

func describeSource(s ingest.SourceSettings) string {
	what := strings.Join(s.Kafka.Topics, ", ")
	if s.Pulled != nil {
		what = s.Pulled.Summary
	}
	return fmt.Sprintf("%s from %s", what, s.Subscription().Start)
}

func describeUser(user access.Account) string {
	if user.Role == access.Admin {
		return fmt.Sprintf("User %s is an admin.\n", user.Name)
	}
	reads := cmp.Or(strings.Join(user.Tables, ", "), "no table")
	if user.Metrics {
		reads += ", and the metrics"
	}
	return fmt.Sprintf("User %s reads %s.\n", user.Name, reads)
}
