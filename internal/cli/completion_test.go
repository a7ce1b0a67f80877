package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestCompletionsFollowTheCommandTree(t *testing.T) {
	t.Chdir(t.TempDir())
	run := func(args ...string) (int, string) {
		var stdout, stderr strings.Builder
		return Main(t.Context(), args, strings.NewReader(""), &stdout, &stderr), stdout.String()
	}
	complete := func(path []string, more ...string) []string {
		_, out := run(slices.Concat([]string{cobra.ShellCompNoDescRequestCmd}, path, more)...)
		return strings.Fields(out)
	}
	used := map[string]bool{}
	var walk func(cmd *cobra.Command, path []string)
	walk = func(cmd *cobra.Command, path []string) {
		words, flags := complete(path, ""), complete(path, "--")
		for _, sub := range cmd.Commands() {
			if !slices.Contains(words, sub.Name()) {
				t.Errorf("%q does not offer %s", path, sub.Name())
			}
			walk(sub, append(slices.Clone(path), sub.Name()))
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if slices.Contains(flags, "--"+f.Name) == f.Hidden {
				t.Errorf("%q is wrong about --%s", path, f.Name)
			}
			if f.NoOptDefVal != "" {
				return
			}
			used[f.Name], used[cmd.Name()+" "+f.Name] = true, true
			values := complete(path, "--"+f.Name, "")
			if takesPath := strings.Contains(f.Name, "file") && !f.Hidden || f.Name == "config"; takesPath != slices.Contains(values, ":0") {
				t.Errorf("%q --%s offers %q", path, f.Name, values)
			}
			for _, value := range values[:len(values)-1] {
				if !strings.Contains(f.Usage, value) || f.Value.Set(value) != nil {
					t.Errorf("%q --%s offers %s, which it does not take", path, f.Name, value)
				}
			}
		})
	}
	walk(newRootCommand(new(globals)), nil)
	for name := range flagValues {
		if !used[name] {
			t.Errorf("there is no flag %s", name)
		}
	}
	for shell := range completionShells {
		if status, script := run("completion", shell); status != 0 || !strings.Contains(script, cobra.ShellCompRequestCmd) {
			t.Errorf("%s: status %d", shell, status)
		}
	}
	if status, _ := run("completion", "csh"); status != exitUsage {
		t.Errorf("an unknown shell gave status %d", status)
	}
}
