//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// A reader follows the README from top to bottom, with a shop's changes in Kafka.
type reader struct {
	terminal
	tables []sandbox.Table
	// stopNode ends the tarn run that is left running, as in another terminal.
	stopNode func()
}

// anyPort keeps a node off the default port, which something else on the machine may hold.
const anyPort = " --listen 127.0.0.1:0"

// readmeCommands say how to run a line. The first that matches counts, and a line that none matches fails the test.
var readmeCommands = []struct {
	pattern string
	run     func(r *reader, line string)
}{
	{`^go test \./\.\.\.$`, func(*reader, string) {}}, // It is a step of .ci/run.
	{`^go install \./cmd/tarn$`, func(r *reader, line string) { r.in("..").run(line) }},
	{`^tarn demo\b`, func(r *reader, line string) { r.runDemo(line + anyPort) }},
	{`^tarn run --files people\.csv --once$`, (*reader).loadPeople},
	{`^tarn run\b`, (*reader).startNode},
	{`^tarn sql ['"]`, (*reader).query},
	{`^tarn (init|validate|status|tables|verify|commit|version)\b`, func(r *reader, line string) { r.run(line) }},
}

// startNode returns once the shop's tables have all their rows.
func (r *reader) startNode(line string) {
	r.stopNode()
	node, interrupt := r.start(line + anyPort)
	r.stopNode = func() {
		interrupt()
		r.stopNode = func() {}
	}
	var want int
	for _, table := range r.tables {
		want += len(table.Rows)
	}
	must(r.t, node.await(func() error {
		if _, err := os.Stat(filepath.Join(r.dir, "tarn-data", "node.json")); err != nil {
			return err
		}
		var status struct {
			Tables []struct {
				Rows       int
				Partitions []struct{ Lag int }
			}
		}
		out := r.run("tarn status --format json")
		must(r.t, sandbox.ParseJSON([]byte(out), &status))
		got, lagging := 0, false
		for _, table := range status.Tables {
			got += table.Rows
			lagging = lagging || slices.ContainsFunc(table.Partitions, func(p struct{ Lag int }) bool { return p.Lag != 0 })
		}
		if got < want || lagging {
			return fmt.Errorf("the tables should have %d rows and no lag: %s", want, out)
		}
		return nil
	}))
}

// loadPeople moves to a folder without a tarn.yaml.
func (r *reader) loadPeople(line string) {
	r.stopNode()
	r.dir = r.t.TempDir()
	must(r.t, os.WriteFile(filepath.Join(r.dir, "people.csv"), []byte("id,name,city\n1,a,Lima\n2,b,Osaka\n"), 0o600))
	r.run(line)
}

func (r *reader) query(line string) {
	r.run(line)
	if rows, err := sandbox.ParseRows([]byte(r.run(line + " --format json"))); len(rows) == 0 {
		r.t.Errorf("%s gave no rows: %v", line, err)
	}
}

// readmeSteps returns what a reader would do, or names what this test does not know how to do.
func readmeSteps(readme string) (steps []func(*reader), unknown error) {
	for _, block := range regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```").FindAllStringSubmatch(readme, -1) {
		switch language, text := block[1], block[2]; language {
		case "yaml", "text": // internal/config checks configurations, and text is output.
		case "python":
			steps = append(steps, func(r *reader) {
				r.stopNode() // Which commits.
				r.run(`"$1" -c "$2"`, pythonPath, text)
			})
		case "sh":
		lines:
			for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
				line, _, _ = strings.Cut(" "+line, " # ")
				if line = strings.TrimSpace(line); line == "" {
					continue
				}
				for _, c := range readmeCommands {
					if regexp.MustCompile(c.pattern).MatchString(line) {
						steps = append(steps, func(r *reader) {
							r.t.Log(line)
							c.run(r, line)
						})
						continue lines
					}
				}
				unknown = errors.Join(unknown, fmt.Errorf("README.md has %q; add to readmeCommands how to run it", line))
			}
		default:
			unknown = errors.Join(unknown, fmt.Errorf("README.md has a block marked %q; mark it sh, python, yaml or text", language))
		}
	}
	return steps, unknown
}

func TestReadmeCommands(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../README.md")
	must(t, err)
	s, shop := serveCapture(t)
	steps, err := readmeSteps(strings.NewReplacer("localhost:9092", s.producer.Addr(), "http://localhost:8081", s.registry.URL()).Replace(string(readme)))
	if must(t, err); len(steps) == 0 {
		t.Fatal("README.md has no commands")
	}
	r := &reader{terminal: newTerminal(t, t.TempDir()), tables: shop.Tables, stopNode: func() {}}
	for _, step := range steps {
		step(r)
	}
	r.stopNode()
}

func TestReadmeHasNoCommandThatIsPassedOver(t *testing.T) {
	for _, block := range []string{"```sh\ntarn status\nmake install\n```", "```bash\ntarn status\n```", "```\ntarn status\n```"} {
		if _, err := readmeSteps(block); err == nil {
			t.Errorf("this was taken:\n%s", block)
		}
	}
}
