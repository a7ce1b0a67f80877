package cli

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/ingest"
)

func newReingestCommand(g *globals) *cobra.Command {
	var request api.ReingestRequest
	cmd := &cobra.Command{
		Use:   "reingest TABLE",
		Short: "Rebuild a table from its topic, and swap it in",
		Long: `Rebuild a table from its topic, beside the live one, and swap it in with one commit.
Queries see the old table until then. If it is stopped, the same command goes on where it was.`,
		Example: `  tarn reingest orders
  tarn reingest orders --start 7d --timeout 1h`,
		Args: oneTable,
	}
	format, timeout := bindFormat(cmd), bindTimeout(cmd)
	flags := cmd.Flags()
	flags.StringVar(&request.Start, "start", "", "`where` to begin: earliest, latest, a time, or how long ago (default: where the table began)")
	flags.BoolVar(&request.Force, "force", false, "go ahead although the topic has lost records that the table read")
	flags.BoolVar(&request.Restart, "restart", false, "discard an unfinished attempt")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Table, request.Limit = args[0], timeout.limit()
		bar := &progressBar{out: cmd.ErrOrStderr()}
		cmd.SetErr(bar)
		return g.change(cmd, timeout, func(ctx context.Context, client *api.Client) error {
			stopBar := bar.follow(ctx, func(ctx context.Context) (ingest.Status, error) {
				status, err := client.Status(ctx)
				status.Tables = slices.DeleteFunc(status.Tables, func(t ingest.TableStatus) bool {
					return !strings.EqualFold(t.Table, request.Table+ingest.ReingestSuffix)
				})
				return status.Status, err
			})
			result, err := client.Reingest(ctx, request)
			stopBar()
			if err != nil {
				return err
			}
			return format.print(cmd, result, func(w io.Writer) error { return printReingest(w, result) })
		})
	}
	return cmd
}

func printReingest(w io.Writer, result ingest.ReingestResult) error {
	var r report
	r.row(append([]string{"TABLE", "ROWS BEFORE", "ROWS"}, outcomeHeadings...)...)
	r.row(append([]string{result.Table, grouped(result.RowsBefore), grouped(result.Rows)}, outcomeCells(result.Outcomes)...)...)
	r.notef("Table %s is rebuilt and swapped in.", result.Table)
	r.noteLetters(result.Outcomes.DeadLettered)
	return r.print(w)
}
