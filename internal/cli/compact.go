package cli

import (
	"context"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

func newCompactCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact [TABLE_OR_PIPELINE...]",
		Short: "Merge small files and remove deleted rows now",
		Long: `Commit, and then do a whole round of upkeep while ingest goes on: merge small files, rewrite those
with deleted rows, expire old snapshots and delete old files. A node does this by itself when it is due.
Without a name, it acts on every table.`,
	}
	format, timeout := bindFormat(cmd), bindTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return g.change(cmd, timeout, func(ctx context.Context, client *api.Client) error {
			result, err := client.Compact(ctx, api.ActionRequest{Names: names, Limit: timeout.limit()})
			if err != nil {
				return err
			}
			return format.print(cmd, result, func(w io.Writer) error { return printCompacted(w, result.Tables) })
		})
	}
	return cmd
}

func printCompacted(w io.Writer, results []ingest.CompactResult) error {
	r := report{empty: "There are no tables."}
	r.row("TABLE", "FILES BEFORE", "FILES", "WRITTEN", "ROWS LAPSED", "SNAPSHOTS EXPIRED", "FILES DELETED")
	for _, t := range results {
		r.row(t.Table, strconv.Itoa(t.FilesBefore), strconv.Itoa(t.Files), unit.Bytes(t.BytesWritten).Rounded(),
			grouped(t.RowsLapsed), grouped(t.SnapshotsExpired), grouped(t.FilesDeleted))
	}
	return r.print(w)
}
