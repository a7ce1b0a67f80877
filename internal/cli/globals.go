package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
)

// globals holds the flags that every command takes.
type globals struct {
	configPath string
	dataDir    string
	server     string
	caFile     string
	brokers    []string
	registry   []string
}

func (g *globals) bind(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&g.configPath, "config", "c", "tarn.yaml", "configuration `file`")
	flags.StringVar(&g.dataDir, "data-dir", "", "data `directory` (default: data_dir in the file, or ./tarn-data)")
	flags.StringVar(&g.server, "server", "", "`URL` of the node to ask (default: the one in the data directory)")
	flags.StringVar(&g.caFile, "ca-file", "", "`file` of the authority that signed the certificate of --server (default: $TARN_CA_FILE)")
	flags.StringSliceVar(&g.brokers, "brokers", nil, "Kafka brokers, as `HOST:PORT`,...")
	flags.StringSliceVar(&g.registry, "registry", nil, "schema registry `URL`")
}

// load reads the configuration. Only a file that was asked for has to exist.
func (g *globals) load(cmd *cobra.Command) (config.Config, error) {
	cfg, err := config.Load(g.configPath)
	if errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("config") {
		cfg, err = config.Default(), nil
	}
	if err != nil {
		return cfg, usageError(err)
	}
	if cmd.Flags().Changed("data-dir") {
		if g.dataDir == "" {
			return cfg, usageError(errors.New("--data-dir is empty; name a directory"))
		}
		cfg.DataDir = g.dataDir
	}
	err = g.override(&cfg)
	return cfg, err
}

// override lays --brokers and --registry over the configuration.
func (g *globals) override(cfg *config.Config) error {
	if len(g.brokers) > 0 {
		cfg.Kafka.Brokers = g.brokers
	}
	if len(g.registry) > 0 {
		cfg.Registry.URL = g.registry
	}
	if err := errors.Join(cfg.Kafka.Validate(), cfg.Registry.Validate()); err != nil {
		return usageError(err)
	}
	return nil
}
