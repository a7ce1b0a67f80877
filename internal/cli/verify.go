package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/verify"
)

func newVerifyCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [TABLE]",
		Short: "Check tables against their topics, row by row",
		Long: `Read a table's topic again up to the committed offsets, work out what the table should hold,
and compare that with its files. Without TABLE, verify every table that a pipeline feeds.
The exit status is 1 if anything differs.`,
		Example: `  tarn verify
  tarn verify orders --format json --timeout 1h`,
		Args: cobra.MaximumNArgs(1),
	}
	format, timeout := bindFormat(cmd), bindTimeout(cmd)
	shown := cmd.Flags().Int("max-differences", api.DefaultDifferences, "name this `many` differences of each table; all are counted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := api.VerifyRequest{Table: strings.Join(args, ""), MaxDifferences: shown, Limit: timeout.limit()}
		switch {
		case *shown < 0 || *shown > api.MaxDifferences:
			return usageError(fmt.Errorf("--max-differences must be from 0 to %d", api.MaxDifferences))
		case len(args) == 1 && request.Table == "":
			return usageError(fmt.Errorf("the table's name is empty; see '%s --help'", cmd.CommandPath()))
		}
		meter := &verifyMeter{bar: &progressBar{out: cmd.ErrOrStderr()}}
		cmd.SetErr(meter.bar)
		client, disconnect, err := g.connect(cmd)
		if err != nil {
			return err
		}
		defer disconnect()
		verdict, err := client.Verify(cmd.Context(), request, meter.show)
		if meter.clear(); err != nil {
			return err
		}
		for _, member := range verdict.Unanswered {
			cmd.PrintErrf("Node %s did not answer. Its shards were verified from the catalog, as all are.\n", plainLine(member))
		}
		return cmp.Or(format.print(cmd, verdict, func(w io.Writer) error { return printVerdict(w, verdict) }), failedTables(verdict))
	}
	return cmd
}

func failedTables(verdict *api.Verdict) error {
	var names []string
	for _, r := range verdict.Tables {
		if !r.OK {
			names = append(names, plainLine(r.Table))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("verification failed for %s", strings.Join(names, ", "))
}

// verifyMeter draws a bar on a terminal. Anywhere, it says what is being waited for.
type verifyMeter struct {
	bar     *progressBar
	drawn   bool
	waiting string
}

func (m *verifyMeter) show(p verify.Progress) {
	if p.Waiting != "" && m.waiting == "" {
		_, _ = fmt.Fprintln(m.bar, "Waiting:", plainLine(p.Waiting))
	}
	m.waiting = p.Waiting
	file, ok := m.bar.out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return
	}
	line := []rune(verifyLine(p))
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)] // A line that wraps could not be erased.
	}
	m.bar.show(string(line))
	m.drawn = true
}

func (m *verifyMeter) clear() {
	if m.drawn {
		m.bar.show("")
	}
}

func verifyLine(p verify.Progress) string {
	const width = 20
	done := min(float64(p.Done)/float64(max(p.Total, 1)), 1)
	stage := map[string]string{verify.ReadingFiles: "1/3 reading files", verify.ReadingSource: "2/3 reading the topic", verify.Comparing: "3/3 comparing"}[p.Stage]
	if p.Waiting != "" {
		stage += ", waiting"
	}
	return fmt.Sprintf("[%-*s] %3d%%  %s  %s  %s of %s", width, strings.Repeat("=", int(done*width)), int(done*100),
		plainLine(p.Table), stage, grouped(p.Done), grouped(p.Total))
}
