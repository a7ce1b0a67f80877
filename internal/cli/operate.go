package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/unit"
)

// kafkaPatience is how long a command without a node or a --timeout waits for the brokers.
const kafkaPatience = 30 * time.Second

// outputFormat is the value of a --format flag that chooses between a table and JSON.
type outputFormat struct{ json bool }

func bindFormat(cmd *cobra.Command) *outputFormat {
	f := new(outputFormat)
	cmd.Flags().Var(f, "format", "output `format`: table or json")
	return f
}

func (f *outputFormat) Set(text string) error {
	if text != "table" && text != "json" {
		return errors.New("use table or json")
	}
	f.json = text == "json"
	return nil
}

func (f *outputFormat) String() string {
	if f.json {
		return "json"
	}
	return "table"
}

func (*outputFormat) Type() string { return "format" }

// print writes result as JSON, or calls asTable.
func (f *outputFormat) print(cmd *cobra.Command, result any, asTable func(io.Writer) error) error {
	if !f.json {
		return asTable(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// timeoutFlag is the value of --timeout. Zero means none.
type timeoutFlag struct {
	unit.Duration
	zero string // The refusal of zero, if not the usual one.
}

func bindTimeout(cmd *cobra.Command) *timeoutFlag {
	t := new(timeoutFlag)
	cmd.Flags().Var(t, "timeout", "fail after this `duration` (default: no limit)")
	return t
}

func (t *timeoutFlag) Set(text string) error {
	if err := t.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if t.Duration == 0 {
		return errors.New(cmp.Or(t.zero, "it is zero; leave it out to wait without limit"))
	}
	return nil
}

func (t *timeoutFlag) String() string {
	if t.Duration == 0 {
		return ""
	}
	return t.Duration.String()
}

func (*timeoutFlag) Type() string { return "duration" }

func (t *timeoutFlag) limit() api.Limit { return api.Limit{Timeout: t.String()} }

func (t *timeoutFlag) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if t.Duration == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, time.Duration(t.Duration), fmt.Errorf("--timeout of %s passed", t))
}

// newGroupCommand returns a command that only holds others.
func newGroupCommand(name, short string, commands ...*cobra.Command) *cobra.Command {
	// Without RunE, cobra would answer a misspelt subcommand with help and status 0.
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return usageError(fmt.Errorf("%s needs a subcommand; see '%s --help'", name, cmd.CommandPath()))
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// change runs work against the running node. If there is none it takes the data
// directory's lock and becomes one that ingests nothing, so that other commands can still read.
func (g *globals) change(cmd *cobra.Command, timeout *timeoutFlag, work func(context.Context, *api.Client) error) error {
	client, cfg, err := g.find(cmd)
	if err != nil {
		return err
	}
	if client != nil {
		defer client.Close()
		return work(cmd.Context(), client)
	}
	if err := node.CheckTables(cfg); err != nil {
		return err
	}
	if len(cfg.Pipelines) == 0 {
		return usageError(fmt.Errorf("no node is running in %s, and there are no pipelines to say where its tables come from; name the configuration file with -c", cfg.DataDir))
	}
	if err := cfg.CheckRunnable(); err != nil {
		return usageError(err)
	}
	ctx, cancel := timeout.bound(cmd.Context())
	defer cancel()
	log := cfg.Log.Quiet().Logger(cmd.ErrOrStderr())
	if cfg, err = node.Alone(ctx, cfg, log); err != nil {
		return err
	}
	// The configured address would make it look like a node that ingests.
	cfg.HTTP.Listen, cfg.Postgres = anyLoopbackPort, config.Port{}
	return withNode(ctx, cfg, log, func(n *node.Node) error {
		holdCtx, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		patience := time.AfterFunc(kafkaPatience, func() {
			if timeout.Duration == 0 {
				giveUp(fmt.Errorf("the brokers did not answer in %s (--timeout waits longer)", kafkaPatience))
			}
		})
		release, err := n.Ingester.Hold(holdCtx)
		patience.Stop()
		if err != nil {
			return err
		}
		err = work(ctx, api.NewLocalClient(api.NewHandler(n.Ingester, n.Engine)))
		return errors.Join(err, release())
	})
}
