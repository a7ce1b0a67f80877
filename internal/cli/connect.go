package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
)

// connect returns a client of the running node or, if there is none, of the
// committed tables, and a function that closes it. It takes no lock.
func (g *globals) connect(cmd *cobra.Command) (*api.Client, func(), error) {
	client, cfg, err := g.find(cmd)
	if err != nil {
		return nil, nil, err
	}
	if client != nil {
		return client, client.Close, nil
	}
	log := cfg.Log.Quiet().Logger(cmd.ErrOrStderr())
	n, err := node.OpenCommitted(cmd.Context(), cfg, log)
	if err != nil {
		return nil, nil, err
	}
	_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "No node is running in %s, so this shows committed data only.\n", cfg.DataDir)
	return api.NewLocalClient(api.NewHandler(n.Ingester, n.Engine)), func() {
		if err := n.Close(); err != nil {
			log.Warn("could not close the tables", "error", err)
		}
	}, nil
}

// find returns a client of the running node or, if there is none, the configuration to open the tables with.
func (g *globals) find(cmd *cobra.Command) (_ *api.Client, cfg config.Config, err error) {
	url := g.server
	if !cmd.Flags().Changed("server") {
		if url, cfg, err = g.locate(cmd); err != nil {
			return nil, cfg, err
		}
		if url == "" {
			err = g.recall(&cfg)
			return nil, cfg, err
		}
	}
	var owner node.Owner
	if cfg.DataDir != "" {
		owner = node.FindOwner(cfg.DataDir)
	}
	login, err := g.login(cfg.DataDir, owner)
	if err != nil {
		return nil, cfg, usageError(err)
	}
	client, err := api.NewClient(url, login)
	if err != nil {
		return nil, cfg, usageError(err)
	}
	if cfg.DataDir != "" {
		client.Follow(g.renewer(cfg.DataDir, owner))
	}
	if client.ExposesCredentials() {
		cmd.PrintErrln("The credentials cross the network without TLS; give the node a certificate, and write https://.")
	}
	if len(g.brokers)+len(g.registry) > 0 {
		cmd.PrintErrln("The running node uses its own brokers and registry, not those of --brokers and --registry.")
	}
	return client, cfg, nil
}

// locate returns the URL of the node that runs in the data directory, or "". The node's secrets are seldom in the shell of whoever
// asks it, so unset variables matter only if none runs. Nor does a file that a reload has refused keep anyone from looking at the node.
func (g *globals) locate(cmd *cobra.Command) (string, config.Config, error) {
	cfg, loadErr := g.load(cmd)
	if loadErr != nil {
		_, fileErr := config.Load(g.configPath)
		unset, onlyLooks := errors.Is(loadErr, config.ErrUnset), slices.Contains([]string{"status", "tables", "sql"}, cmd.Name())
		if cfg.DataDir = g.dataDir; cfg.DataDir == "" {
			cfg.DataDir = config.DataDirOf(g.configPath)
		}
		if cfg.DataDir == "" || !unset && (fileErr == nil || !onlyLooks) {
			return "", cfg, loadErr
		}
	}
	url, err := node.Find(cmd.Context(), cfg.DataDir)
	if url == "" && err == nil {
		err = loadErr
	} else if url != "" && loadErr != nil && !errors.Is(loadErr, config.ErrUnset) {
		cmd.PrintErrln(plainLine(fmt.Sprintf("Asking the node in %s, although the configuration cannot be read: %v", cfg.DataDir, loadErr)))
	}
	return url, cfg, err
}

// recall fills in what the last run in the data directory was told by flags. Today's flags still win.
func (g *globals) recall(cfg *config.Config) error {
	last, err := node.Recall(cfg.DataDir)
	if err != nil {
		return err
	}
	unset := len(cfg.Pipelines) == 0
	whole := unset && len(last.Topics) > 0
	if len(last.Brokers) > 0 && (whole || len(cfg.Kafka.Brokers) == 0) {
		cfg.Kafka.Brokers = last.Brokers
	}
	if len(last.Registry) > 0 && (whole || len(cfg.Registry.URL) == 0) {
		cfg.Registry.URL = last.Registry
	}
	if whole {
		pipeline, err := mainPipeline(last.Topics, last.Start)
		if err != nil {
			return fmt.Errorf("the flags that tarn run left in %s: %w", cfg.DataDir, err)
		}
		cfg.Pipelines = config.Pipelines{{Settings: pipeline}}
	}
	if unset {
		for _, given := range last.Files {
			cfg.Pipelines = append(cfg.Pipelines, filesPipeline(given, true))
		}
	}
	return g.override(cfg)
}
