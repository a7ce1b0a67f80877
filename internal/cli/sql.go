package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/query"
)

func newSQLCommand(g *globals) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "sql [QUERY]",
		Short: "Run a query, or a shell for queries",
		Long: "Run one read-only SQL statement, after any SETs. Without QUERY, or with -, it is read from standard input.\n" +
			"Without QUERY on a terminal, this is a shell.",
		Example: `  tarn sql
  tarn sql "SELECT count(*) FROM orders"
  tarn sql --format csv < report.sql > report.csv`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			output := sqlOutput{w: cmd.OutOrStdout(), terminal: isTerminal(cmd.OutOrStdout())}
			if err := output.setFormat(format); err != nil {
				return usageError(err)
			}
			sql, interactive := "", len(args) == 0 && isTerminal(cmd.InOrStdin()) && isTerminal(cmd.ErrOrStderr())
			if !interactive {
				if sql, err = readSQL(cmd, args); err != nil {
					return err
				}
			}
			client, disconnect, err := g.connect(cmd)
			if err != nil {
				return err
			}
			defer disconnect()
			if interactive {
				return runShell(cmd, client, output)
			}
			fresh, err := output.run(cmd.Context(), client, sql, "")
			if err != nil {
				return errors.New(escapeLines(err.Error())) // It may quote users' data.
			}
			if stale := describeUnfed(fresh); stale != "" && !client.Local() { // connect has said it of all tables.
				cmd.PrintErrln(stale)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&format, "format", "table", "output `format`: table, json, jsonl, csv or arrow")
	return cmd
}

// runShell talks on standard error, so that standard output has only results.
func runShell(cmd *cobra.Command, client *api.Client, output sqlOutput) error {
	fd := int(cmd.InOrStdin().(*os.File).Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return fmt.Errorf("set up the terminal: %w", err)
	}
	defer func() { _ = term.Restore(fd, state) }()
	s := shell{client: client, output: output, history: &history{path: historyPath()}}
	s.console = newConsole(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr())
	s.console.size = func() (int, int, error) { return term.GetSize(fd) }
	if output.terminal {
		s.output.w = s.console // A raw terminal needs its carriage returns.
	}
	if _, err := s.history.load(); err != nil {
		s.say(fmt.Sprintf("The history will not be kept: %v", err))
		s.history.path = ""
	}
	s.console.SetBracketedPasteMode(true)
	defer s.console.SetBracketedPasteMode(false)
	return s.run(cmd.Context())
}

func readSQL(cmd *cobra.Command, args []string) (string, error) {
	if len(args) > 1 {
		return "", usageError(errors.New(`put the query in quotes: tarn sql "SELECT 1"`))
	}
	var sql string
	if len(args) == 1 && args[0] != "-" {
		sql = args[0]
	} else {
		if isTerminal(cmd.InOrStdin()) {
			cmd.PrintErrln("Type a query, then Ctrl-D on a new line.")
		}
		text, err := readSQLInput(cmd)
		if err != nil {
			return "", fmt.Errorf("read the query: %w", err)
		}
		sql = string(text)
	}
	switch {
	case len(sql) > query.MaxSQLBytes:
		return "", usageError(fmt.Errorf("the query is longer than %d bytes", query.MaxSQLBytes))
	case !utf8.ValidString(sql):
		return "", usageError(errors.New("the query is not valid UTF-8; save it as UTF-8, not UTF-16 or Latin-1"))
	}
	if sql = strings.TrimPrefix(sql, "\uFEFF"); strings.TrimSpace(sql) == "" {
		return "", usageError(errors.New("no query; give one as an argument or on standard input"))
	}
	return sql, nil
}

// readSQLInput gives up on Ctrl-C, which ends the command's context but not a read.
func readSQLInput(cmd *cobra.Command) ([]byte, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), query.MaxSQLBytes+1))
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-cmd.Context().Done():
		return nil, cmd.Context().Err()
	}
}
