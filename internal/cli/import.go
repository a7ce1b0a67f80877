package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/streamer"
)

// Hudi Streamer's options. The help leaves out the others, which are there so that a job's command line can be pasted.
var (
	streamerOptions = []struct{ name, usage string }{
		{"source-class", "the job's source `class` (default: told from its properties)"},
		{"target-table", "the table's `name`"},
		{"target-base-path", "the table's `folder`"},
		{"source-ordering-field", "the `column` that orders a key's changes"},
		{"op", "the `operation`: UPSERT (default), INSERT or BULK_INSERT"},
		{"checkpoint", "`where` the job stopped, such as topic,0:120,1:98"},
		{"min-sync-interval-seconds", "the `seconds` between commits"},
	}
	otherStreamerOptions  = []string{"source-ordering-fields", "table-type", "payload-class", "schemaprovider-class", "transformer-class", "source-limit", "sync-tool-classes", "base-file-format"}
	otherStreamerSwitches = []string{"continuous", "enable-sync", "enable-hive-sync", "filter-dupes", "commit-on-errors", "disable-compaction"}
)

func newImportCommand() *cobra.Command {
	var overrides []string
	options := slices.Concat(otherStreamerOptions, otherStreamerSwitches)
	hudi := &cobra.Command{
		Use:   "hudi-streamer FILE.properties",
		Short: "Print the tarn.yaml for a Hudi Streamer job, and list what it could not map",
		Long: `Print the tarn.yaml for a Hudi Streamer job, and list on standard error what it could not map.
Give the job's own options as flags. Secrets are not copied: each becomes a variable.`,
		Example: `  tarn import hudi-streamer orders.properties --target-base-path s3a://lake/orders \
    --source-class org.apache.hudi.utilities.sources.debezium.PostgresDebeziumSource > tarn.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one properties file, the job's --props")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			properties, err := streamer.ReadFile(args[0])
			if err != nil {
				return usageError(err)
			}
			for _, override := range overrides {
				key, value, ok := strings.Cut(override, "=")
				if !ok {
					return usageError(errors.New("--hoodie-conf takes KEY=VALUE"))
				}
				properties = append(properties, streamer.Property{Key: strings.TrimSpace(key), Value: strings.TrimSpace(value)})
			}
			for _, name := range options {
				if f := cmd.Flag(name); f.Changed {
					properties = append(properties, streamer.Property{Key: "--" + name, Value: f.Value.String()})
				}
			}
			result, err := streamer.Convert(properties)
			if err != nil {
				return usageError(fmt.Errorf("%s: %w", args[0], err))
			}
			return printImport(cmd.OutOrStdout(), cmd.ErrOrStderr(), result)
		},
	}
	flags := hudi.Flags()
	flags.StringArrayVar(&overrides, "hoodie-conf", nil, "`KEY=VALUE` that replaces the file's; may be repeated")
	for _, option := range streamerOptions {
		flags.String(option.name, "", option.usage)
		options = append(options, option.name)
	}
	for _, name := range otherStreamerOptions {
		flags.String(name, "", "")
		flags.Lookup(name).Hidden = true
	}
	for _, name := range otherStreamerSwitches {
		flags.Bool(name, false, "")
		flags.Lookup(name).Hidden = true
	}
	return newGroupCommand("import", "Turn another tool's configuration into tarn's", hudi)
}

// printImport fails, after printing, if the job has a value that tarn validate refuses.
func printImport(stdout, stderr io.Writer, result streamer.Result) error {
	_, printErr := stdout.Write(result.YAML)
	_, reportErr := io.WriteString(stderr, result.Report())
	standIn := func(name string) (string, bool) {
		if strings.HasSuffix(name, "_URL") {
			return "https://unset", true
		}
		return "unset", true
	}
	if err := config.Check(result.YAML, standIn); err != nil {
		return fmt.Errorf("the configuration needs a correction: %w", err)
	}
	return errors.Join(printErr, reportErr)
}
