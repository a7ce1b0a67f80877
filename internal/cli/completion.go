package cli

import (
	"context"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/query"
)

// completionPatience is how long a press of Tab waits for a node.
const completionPatience = 2 * time.Second

// flagValues has the words that a flag takes, by its name or by its command's and its own.
var flagValues = map[string][]string{
	"format":     {"table", "json"},
	"sql format": {"table", "json", "jsonl", "csv", "arrow"},
	"start":      {"earliest", "latest"},
	"to":         {"earliest", "latest"},
	"sasl":       {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"},
	"op":         {"UPSERT", "INSERT", "BULK_INSERT"},
}

// addCompletions gives every command and flag its completions, by the words that its usage line has for their values.
func addCompletions(cmd *cobra.Command, g *globals) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.NoOptDefVal == "" {
			_ = cmd.RegisterFlagCompletionFunc(f.Name, flagCompletion(cmd, f)) // It fails for a flag that has its own.
		}
	})
	for _, sub := range cmd.Commands() {
		addCompletions(sub, g)
	}
	if !cmd.HasSubCommands() && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = g.argumentCompletion(cmd.Use)
	}
}

func flagCompletion(cmd *cobra.Command, f *pflag.Flag) cobra.CompletionFunc {
	switch value, _ := pflag.UnquoteUsage(f); value {
	case "file", "glob":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "directory":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	words, ok := flagValues[cmd.Name()+" "+f.Name]
	if !ok {
		words = flagValues[f.Name]
	}
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// shellSafe matches the names that no shell would expand. A catalog may hold any.
var shellSafe = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

func (g *globals) argumentCompletion(use string) cobra.CompletionFunc {
	_, operand, _ := strings.Cut(use, " ")
	if strings.HasPrefix(operand, "FILE") {
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return func(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		var words []string
		switch wantsTable, wantsPipeline := strings.Contains(operand, "TABLE"), strings.Contains(operand, "PIPELINE"); {
		case len(args) > 0 && !strings.Contains(operand, "..."):
		case strings.Contains(operand, "KEY"):
			words = query.LiveKeys()
		case wantsTable || wantsPipeline:
			tables, pipelines := g.names(cmd)
			if wantsTable {
				words = tables
			}
			if wantsPipeline {
				words = append(words, pipelines...)
			}
		}
		slices.Sort(words)
		return slices.DeleteFunc(slices.Compact(words), func(word string) bool {
			return !strings.HasPrefix(word, begun) || slices.Contains(args, word) || !shellSafe.MatchString(word)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// names asks the running node or, if there is none, reads the file and the data directory. Any failure leaves some out.
func (g *globals) names(cmd *cobra.Command) (tables, pipelines []string) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	cmd.SetContext(ctx)
	client, cfg, _ := g.find(cmd)
	if client == nil {
		for _, p := range cfg.Pipelines {
			pipelines = append(pipelines, p.Name)
		}
		return localTables(ctx, cfg), pipelines
	}
	defer client.Close()
	status, _ := client.Status(ctx)
	for _, t := range withTables(status.Tables) {
		tables = append(tables, t.Table)
	}
	for _, p := range status.Pipelines {
		pipelines = append(pipelines, p.Name)
	}
	for _, f := range status.Forwards {
		pipelines = append(pipelines, f.Pipeline)
	}
	return tables, pipelines
}

// localTables asks no server, since a press of Tab should not log in anywhere.
func localTables(ctx context.Context, cfg config.Config) []string {
	if !cfg.Catalog.InDataDir() {
		return nil
	}
	scratchDir, err := os.MkdirTemp("", "tarn-names-")
	if err != nil {
		return nil
	}
	defer func() { _ = os.RemoveAll(scratchDir) }()
	lake, names, err := catalog.Look(ctx, cfg.Catalog, cfg.DataDir, scratchDir, false)
	if err == nil {
		_ = lake.Close()
	}
	return names
}

func newCompletionCommand() *cobra.Command {
	var shells []*cobra.Command
	for _, name := range slices.Sorted(maps.Keys(completionShells)) {
		shell := completionShells[name]
		cmd := &cobra.Command{Use: name, Short: "Print the completion script for " + name, Example: "  " + shell.load, Args: cobra.NoArgs}
		bare := cmd.Flags().Bool("no-descriptions", false, "complete words without saying what they do")
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return shell.write(cmd.Root(), cmd.OutOrStdout(), !*bare) }
		shells = append(shells, cmd)
	}
	return newGroupCommand("completion", "Print the script that lets a shell complete commands, flags and tables", shells...)
}

var completionShells = map[string]struct {
	load  string
	write func(root *cobra.Command, w io.Writer, described bool) error
}{
	"bash": {"source <(tarn completion bash)", (*cobra.Command).GenBashCompletionV2},
	"fish": {"tarn completion fish | source", (*cobra.Command).GenFishCompletion},
	"zsh": {"source <(tarn completion zsh)", func(root *cobra.Command, w io.Writer, described bool) error {
		if described {
			return root.GenZshCompletion(w)
		}
		return root.GenZshCompletionNoDesc(w)
	}},
	"powershell": {"tarn completion powershell | Out-String | Invoke-Expression", func(root *cobra.Command, w io.Writer, described bool) error {
		if described {
			return root.GenPowerShellCompletionWithDesc(w)
		}
		return root.GenPowerShellCompletion(w)
	}},
}
