package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
)

func newPauseCommand(g *globals) *cobra.Command {
	return newActionCommand(g, api.Pause, "Paused", "Stop reading and commit, until resume or a restart")
}

func newResumeCommand(g *globals) *cobra.Command {
	return newActionCommand(g, api.Resume, "Resumed", "Go on reading after a pause, or try a failed table or forwarding again")
}

func newCommitCommand(g *globals) *cobra.Command {
	return newActionCommand(g, api.Commit, "Committed", "Commit what has been read, and wait until it is in the tables")
}

func newActionCommand(g *globals, action api.Action, done, short string) *cobra.Command {
	long := short + ".\nWithout a name, it acts on every table."
	if action != api.Commit {
		long = short + ".\nWithout a name, it acts on every table and forwarding. PIPELINE.forward is a pipeline's forwarding alone."
	}
	cmd := &cobra.Command{Use: string(action) + " [TABLE_OR_PIPELINE...]", Short: short, Long: long}
	format, timeout := bindFormat(cmd), bindTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		client, cfg, err := g.find(cmd)
		if err != nil {
			return err
		}
		if client == nil {
			return fmt.Errorf("no node is running in %s, so there is nothing to %s; start tarn run, or name a node with --server", cfg.DataDir, action)
		}
		defer client.Close()
		result, err := client.Act(cmd.Context(), action, api.ActionRequest{Names: names, Limit: timeout.limit()})
		if err != nil {
			return err
		}
		return format.print(cmd, result, func(w io.Writer) error {
			tables := "no tables"
			if len(result.Tables) > 0 {
				tables = plainLine(strings.Join(result.Tables, ", "))
			}
			_, err := fmt.Fprintf(w, "%s %s.\n", done, tables)
			return err
		})
	}
	return cmd
}
