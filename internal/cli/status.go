package cli

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/fanout"
)

func newTablesCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "tables", Short: "List the tables, with their keys, rows and sizes"}
	return showStatus(g, cmd, false, printTables, func(s fanout.Status) any { return withTables(s.Tables) })
}

func newStatusCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the state and lag of each table and forwarding, and what it waits for"}
	return showStatus(g, cmd, true, printStatus, func(s fanout.Status) any { return s })
}

// showStatus makes cmd print one view of the node's status.
func showStatus(g *globals, cmd *cobra.Command, hasMembers bool, asTable func(io.Writer, fanout.Status, time.Time) error, asJSON func(fanout.Status) any) *cobra.Command {
	format := bindFormat(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, disconnect, err := g.connect(cmd)
		if err != nil {
			return err
		}
		defer disconnect()
		status, err := client.Status(cmd.Context())
		if err != nil {
			return err
		}
		for _, m := range status.Unanswered() {
			if !hasMembers {
				cmd.PrintErrln(plainLine("Node " + m.Name + " gave no status, so its uncommitted rows are not counted: " + m.Error))
			}
		}
		return format.print(cmd, asJSON(status), func(w io.Writer) error { return asTable(w, status, time.Now()) })
	}
	return cmd
}
