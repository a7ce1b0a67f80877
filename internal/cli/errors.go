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
	"github.com/tarnstream/tarn/internal/ingest"
)

const noLetters = "No dead letters match."

func newErrorsCommand(g *globals) *cobra.Command {
	return newGroupCommand("errors", "List or replay dead letters", newErrorsListCommand(g), newErrorsReplayCommand(g))
}

// bindFilter adds the flags that choose dead letters, and returns what reads them.
func bindFilter(cmd *cobra.Command) func(args []string) (api.LetterFilter, error) {
	var filter api.LetterFilter
	flags := cmd.Flags()
	flags.StringVar(&filter.Cause, "cause", "", "only letters whose cause contains this `text`")
	flags.StringVar(&filter.Since, "since", "", "only letters that failed since this `time`, date, or how long ago")
	partition := flags.Int32("partition", 0, "only letters of this `partition`")
	from := flags.Int64("from-offset", 0, "only letters at or after this `offset`")
	to := flags.Int64("to-offset", 0, "only letters at or before this `offset`")
	cmd.Args = cobra.MaximumNArgs(1)
	return func(args []string) (api.LetterFilter, error) {
		if len(args) > 0 {
			if filter.Table = args[0]; filter.Table == "" {
				return filter, usageError(errors.New("the table's name is empty; leave it out to mean every table"))
			}
		}
		if flags.Changed("partition") {
			filter.Partition = partition
		}
		if flags.Changed("from-offset") {
			filter.FromOffset = from
		}
		if flags.Changed("to-offset") {
			filter.ToOffset = to
		}
		if err := filter.Validate(); err != nil {
			return filter, usageError(err)
		}
		return filter, nil
	}
}

func newErrorsListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [TABLE]",
		Short: "List open dead letters, grouped by cause",
		Example: `  tarn errors list
  tarn errors list orders --letters --cause 'schema not found' --since 2h`,
	}
	format, readFilter := bindFormat(cmd), bindFilter(cmd)
	all := cmd.Flags().Bool("all", false, "include resolved and superseded letters")
	single := cmd.Flags().Bool("letters", false, "list single letters, not groups")
	limit := cmd.Flags().Int("limit", api.DefaultLetters, "with --letters, list at most this `many`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, err := readFilter(args)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("limit") && !*single || *limit < 1 || *limit > api.MaxLetters {
			return usageError(fmt.Errorf("--limit goes with --letters, and is from 1 to %d; to read more, query the errors table", api.MaxLetters))
		}
		client, disconnect, err := g.connect(cmd)
		if err != nil {
			return err
		}
		defer disconnect()
		if *single {
			result, err := client.Letters(cmd.Context(), filter, *all, *limit)
			if err != nil {
				return err
			}
			return format.print(cmd, result, func(w io.Writer) error { return printLetters(w, result, time.Now()) })
		}
		result, err := client.Errors(cmd.Context(), filter, *all)
		if err != nil {
			return err
		}
		return format.print(cmd, result, func(w io.Writer) error { return printErrorGroups(w, result.Groups, time.Now()) })
	}
	return cmd
}

// printErrorGroups shows a real cause rather than the general one, so that any part of it serves for --cause.
func printErrorGroups(w io.Writer, groups []api.ErrorGroup, now time.Time) error {
	r := report{empty: noLetters}
	r.row("TABLE", "STATUS", "STAGE", "COUNT", "FIRST", "LAST", "EXAMPLE", "CAUSE")
	for _, g := range groups {
		r.row(g.Table, g.Status, g.Stage, grouped(g.Count), ago(g.FirstFailedAt, now), ago(g.LastFailedAt, now),
			fmt.Sprintf("%d:%d", g.Example.Partition, g.Example.Offset), g.Example.Cause)
	}
	if len(groups) > 0 {
		r.notef("An example is PARTITION:OFFSET. --letters lists each one, and tarn errors replay tries them again.")
	}
	return r.print(w)
}

func printLetters(w io.Writer, result api.Letters, now time.Time) error {
	const shownBytes = 32
	r := report{empty: noLetters}
	r.row("TABLE", "PARTITION", "OFFSET", "STATUS", "STAGE", "FAILED", "VALUE", "CAUSE")
	for _, l := range result.Letters {
		value := "null"
		if l.ValuePreview != nil {
			value = strconv.Quote(string(l.ValuePreview[:min(len(l.ValuePreview), shownBytes)]))
		}
		if l.ValueBytes > shownBytes {
			value += "..."
		}
		r.row(l.Table, strconv.Itoa(int(l.Partition)), offsetCell(l.Offset), l.Status, l.Stage, ago(l.FailedAt, now), value, l.Cause)
	}
	if shown := int64(len(result.Letters)); shown < result.Matched {
		r.notef("These are the first %s of %s; raise --limit, or narrow the list.", grouped(shown), grouped(result.Matched))
	}
	return r.print(w)
}

func newErrorsReplayCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [TABLE]",
		Short: "Apply the dead letters that now decode, and mark them resolved",
		Long: `Apply the open dead letters that now decode, and mark them resolved. A letter keeps its place
in the log's order, so it never replaces a newer row. The letters of PIPELINE.forward are sent to
its sinks again, and count as applied. The exit status is 1 if any still fails.`,
		Example: `  tarn errors replay --dry-run
  tarn errors replay orders --cause 'schema not found'`,
	}
	format, timeout, readFilter := bindFormat(cmd), bindTimeout(cmd), bindFilter(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "count the letters that now decode, and change nothing")
	force := cmd.Flags().Bool("force", false, "apply a letter although a later delete of its key may have been forgotten")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, err := readFilter(args)
		if err != nil {
			return err
		}
		return g.change(cmd, timeout, func(ctx context.Context, client *api.Client) error {
			result, err := client.Replay(ctx, api.ReplayRequest{LetterFilter: filter, DryRun: *dryRun, Force: *force, Limit: timeout.limit()})
			if err != nil {
				return err
			}
			err = format.print(cmd, result, func(w io.Writer) error { return printReplay(w, result.Tables, *dryRun) })
			return errors.Join(err, stillFailing(result.Tables))
		})
	}
	return cmd
}

func printReplay(w io.Writer, results []ingest.ReplayResult, dryRun bool) error {
	r := report{empty: noLetters}
	if dryRun {
		r.row("TABLE", "MATCHED", "DECODES", "FAILING")
		r.notef("This was a dry run; nothing is changed.")
	} else {
		r.row("TABLE", "MATCHED", "APPLIED", "STALE", "FILTERED", "CONTROL", "FAILING")
	}
	for _, t := range results {
		switch {
		case t.Matched == 0:
		case dryRun:
			r.row(t.Table, grouped(t.Matched), grouped(t.Decodes), grouped(t.Failing))
		default:
			r.row(t.Table, grouped(t.Matched), grouped(t.Applied), grouped(t.Stale), grouped(t.Filtered), grouped(t.Control), grouped(t.Failing))
		}
	}
	return r.print(w)
}

func stillFailing(results []ingest.ReplayResult) (err error) {
	for _, t := range results {
		owner := plainLine(t.Table)
		if !strings.HasSuffix(owner, ingest.ForwardSuffix) {
			owner = "table " + owner
		}
		if t.Failing > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s still failing, the first because: %s", owner, counted(t.Failing, "dead letter"), plainLine(t.Cause)))
		}
	}
	return err
}
