// Package cli is the command line.
//
// Results go to standard output; logs and progress go to standard error. The
// exit status is 0 for done, 1 for failed, and 2 for wrong usage or configuration.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// Main runs one command and returns its exit status. Cancelling ctx asks it to commit and stop.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	g := new(globals)
	root := newRootCommand(g)
	// Only when a shell asks, since cobra keeps them for the life of the process.
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		addCompletions(root, g)
	}
	// Whatever fails before a command begins is cobra's complaint about the arguments.
	begun := false
	root.PersistentPreRun = func(*cobra.Command, []string) { begun = true }
	root.SetArgs(append([]string{}, args...))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "tarn:", err)
	if !begun {
		_, _ = fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	if _, misused := errors.AsType[misuse](err); misused {
		return exitUsage
	}
	return exitFailed
}

func newRootCommand(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:   "tarn",
		Short: "Land Kafka topics in Iceberg tables exactly once, and query them live",
		Example: `  tarn demo
  tarn init --brokers localhost:9092 --registry http://localhost:8081
  tarn run --brokers localhost:9092 --registry http://localhost:8081 --topic 'shop.public.*'
  tarn sql 'SELECT count(*) FROM shop_public_orders'`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("tarn {{.Version}}\n")
	g.bind(root)
	root.AddCommand(
		newDemoCommand(g),
		newInitCommand(g),
		newRunCommand(g),
		newSQLCommand(g),
		newTablesCommand(g),
		newStatusCommand(g),
		newPauseCommand(g),
		newResumeCommand(g),
		newCommitCommand(g),
		newCompactCommand(g),
		newOffsetsCommand(g),
		newErrorsCommand(g),
		newSpoolCommand(g),
		newReingestCommand(g),
		newSettingsCommand(g),
		newVerifyCommand(g),
		newValidateCommand(g),
		newSchemaCommand(),
		newCompletionCommand(),
		newImportCommand(),
		newPasswordCommand(),
		newVersionCommand(),
	)
	return root
}

type misuse struct{ error }

func (m misuse) Unwrap() error { return m.error }

// usageError marks err as wrong usage or configuration.
func usageError(err error) error { return misuse{err} }
