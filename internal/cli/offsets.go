package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/ingest"
)

func newOffsetsCommand(g *globals) *cobra.Command {
	return newGroupCommand("offsets", "Show or move the tables' places in their topics", newOffsetsShowCommand(g), newOffsetsResetCommand(g))
}

func newOffsetsShowCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "show [TABLE_OR_PIPELINE...]", Short: "Show each partition's offsets and lag, and past resets"}
	format := bindFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		client, disconnect, err := g.connect(cmd)
		if err != nil {
			return err
		}
		defer disconnect()
		result, err := client.Offsets(cmd.Context(), names)
		if err != nil {
			return err
		}
		return format.print(cmd, result, func(w io.Writer) error { return printOffsets(w, result.Tables) })
	}
	return cmd
}

func printOffsets(w io.Writer, tables []ingest.TableOffsets) error {
	var r report
	r.row("TABLE", "TOPIC", "PARTITION", "COMMITTED", "NEXT", "LOG START", "LOG END", "LAG")
	for _, t := range tables {
		for _, p := range t.Partitions {
			r.row(t.Table, t.Topic, strconv.Itoa(int(p.Partition)), offsetCell(p.CommittedOffset), offsetCell(p.NextOffset),
				offsetCell(p.StartOffset), offsetCell(p.EndOffset), countCell(p.Lag))
			if p.Cursor != "" {
				r.notef("Partition %d of table %s is committed in source.%s up to: %s", p.Partition, t.Table, t.Source, p.Cursor)
			}
		}
		if t.Error != "" {
			r.notef("The lag of table %s is unknown: %s", t.Table, t.Error)
		}
		for _, reset := range t.Resets {
			moves := make([]string, len(reset.Moves))
			for i, m := range reset.Moves {
				moves[i] = fmt.Sprintf("partition %d from %d to %d", m.Partition, m.From, m.To)
			}
			if reset.NewLog {
				moves = append(moves, "on a new log")
			}
			r.notef("Table %s was reset to %s at %s: %s.", t.Table, reset.To, reset.Time.UTC().Format(time.RFC3339), strings.Join(moves, ", "))
		}
	}
	return r.print(w)
}

// offsetCell has no commas, so that it can be pasted into --to.
func offsetCell(offset int64) string {
	if offset < 0 {
		return absentCell
	}
	return strconv.FormatInt(offset, 10)
}

func newOffsetsResetCommand(g *globals) *cobra.Command {
	var request api.ResetRequest
	cmd := &cobra.Command{
		Use:   "reset TABLE --to WHERE",
		Short: "Move a table's offsets, once, and record it in the table's ledger",
		Long: `Move a table's offsets, once, and record it in the table's ledger. A failed table starts again.
Moving forward skips records. Moving back reads them again, and no row is doubled.`,
		Example: `  tarn offsets reset orders --to earliest --dry-run
  tarn offsets reset orders --to 2026-01-31T09:00:00Z
  tarn offsets reset orders --to 0:200,1:17`,
		Args: oneTable,
	}
	format, timeout := bindFormat(cmd), bindTimeout(cmd)
	cmd.Flags().StringVar(&request.To, "to", "", "`where` to go on from: earliest, latest, a time, how long ago, or PARTITION:OFFSET,...")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "show the moves, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if request.To == "" {
			return usageError(fmt.Errorf("say where table %s goes on from, with --to earliest, latest, a time, how long ago, or PARTITION:OFFSET pairs", args[0]))
		}
		request.Table, request.Limit = args[0], timeout.limit()
		return g.change(cmd, timeout, func(ctx context.Context, client *api.Client) error {
			result, err := client.Reset(ctx, request)
			if err != nil {
				return err
			}
			return format.print(cmd, result, func(w io.Writer) error { return printReset(w, result) })
		})
	}
	return cmd
}

func oneTable(_ *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return errors.New("name one table; tarn tables lists them")
	}
	return nil
}

func printReset(w io.Writer, result api.ResetReply) error {
	r := report{empty: "No offset moves."}
	r.row("PARTITION", "FROM", "TO", "EFFECT")
	for _, m := range result.Moves {
		r.row(strconv.Itoa(int(m.Partition)), offsetCell(m.From), offsetCell(m.To), effectOf(m, result.NewLog))
	}
	if result.DryRun {
		r.notef("This was a dry run; table %s is unchanged.", result.Table)
	} else {
		r.notef("Table %s is reset.", result.Table)
	}
	return r.print(w)
}

func effectOf(m commit.Move, newLog bool) string {
	switch {
	case newLog:
		return "reads the new log from there"
	case m.To == m.From: // Only a source with cursors has such a move.
		return "reads from the new place, and numbers on"
	case m.To > m.From:
		return fmt.Sprintf("skips %s (%d-%d)", counted(m.To-m.From, "offset"), m.From, m.To-1)
	}
	return fmt.Sprintf("reads %s again (%d-%d)", counted(m.From-m.To, "offset"), m.To, m.From-1)
}
