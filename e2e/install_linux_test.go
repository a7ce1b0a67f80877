//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/sandbox/capture"
)

// A terminal runs a user's commands in a directory, with the tarn that is in bin.
type terminal struct {
	t        *testing.T
	dir, bin string
}

// newTerminal starts in an empty directory.
func newTerminal(t *testing.T, bin string) terminal { return terminal{t, t.TempDir(), bin} }

func (term terminal) in(dir string) terminal {
	term.dir = dir
	return term
}

func (term terminal) command(line string, args ...string) *exec.Cmd {
	cmd := command("bash", append([]string{"-eo", "pipefail", "-c", line, "bash"}, args...)...)
	cmd.Dir = term.dir
	cmd.Env = append(cmd.Env, "GOBIN="+term.bin, "PATH="+term.bin+":"+os.Getenv("PATH"))
	return cmd
}

// run requires a line to succeed, and returns its standard output. In the line, args are $1 and on.
func (term terminal) run(line string, args ...string) string {
	term.t.Helper()
	out, err := outputOf(term.command(line, args...))
	must(term.t, err)
	return strings.TrimSpace(string(out))
}

// start runs a line until interrupt, which is Ctrl-C: it reaches the children of go run too.
func (term terminal) start(line string) (p *process, interrupt func()) {
	term.t.Helper()
	cmd := term.command("exec " + line)
	cmd.SysProcAttr.Setpgid = true
	p, err := startCommand(filepath.Join(term.t.TempDir(), "log"), cmd)
	must(term.t, err)
	term.t.Cleanup(func() {
		select {
		case <-p.ended:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It may have ended since.
			<-p.ended
		}
	})
	return p, func() {
		term.t.Helper()
		must(term.t, p.explain(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)))
		err := p.wait()
		if exit := new(exec.ExitError); strings.HasPrefix(line, "go run") && errors.As(err, &exit) {
			return // It fails after any interrupt.
		}
		must(term.t, err)
	}
}

// runDemo runs a line that starts the demo, and then the first query that it suggests, as printed.
func (term terminal) runDemo(line string) {
	term.t.Helper()
	demo, interrupt := term.start(line)
	var query []byte
	must(term.t, demo.await(func() error {
		log, err := os.ReadFile(demo.logPath)
		if query = regexp.MustCompile(`(?m)^.* sql --server .*"$`).Find(log); query == nil {
			return errors.Join(err, errors.New("the demo suggests no query"))
		}
		return nil
	}))
	if rows, err := sandbox.ParseRows([]byte(term.run(string(query) + " --format json"))); len(rows) == 0 {
		term.t.Errorf("%s gave no rows: %v", query, err)
	}
	interrupt()
}

// serveCapture returns a site whose broker and registry hold a shop's changes.
func serveCapture(t *testing.T) (*site, *capture.Capture) {
	c, err := capture.Load("../testdata/captures/postgres-basic", capture.Avro)
	must(t, err)
	s := newEmbeddedSite(t, capturePipeline)
	must(t, errors.Join(c.Prepare(t.Context(), s.producer, s.registry), c.Replay(t.Context(), s.producer)))
	return s, c
}

// It installs what is committed. Without -trimpath in GOFLAGS, each of its two clones compiles tarn's own packages again.
func TestInstalledFromACloneAndFromTheArchive(t *testing.T) {
	t.Parallel()
	const tag = "v0.99.0"
	work := newTerminal(t, t.TempDir())
	work.run(`git clone -q "file://$1" tarn`, work.in("..").run("pwd -P"))
	clone := work.in(filepath.Join(work.dir, "tarn"))
	clone.run("git tag | xargs -r git tag -d")
	commit, flags := clone.run("git rev-parse HEAD")[:12], clone.run("go env GOFLAGS")
	clone.run("go install -buildvcs=auto ./cmd/tarn") // That is Go's default, which GOFLAGS may have changed.

	clone.run(`git tag "$1"`, tag)
	archive := clone.run(`TARN_RELEASE_GOFLAGS=$1 deploy/release.sh "$2"`, flags, work.dir)
	name := fmt.Sprintf("tarn-%s-linux-%s", tag, runtime.GOARCH)
	if archive != filepath.Join(work.dir, name+".tar.gz") {
		t.Fatalf("the archive is %s", archive)
	}
	must(t, os.RemoveAll(clone.dir))
	work.run(`sha256sum -c "$1.tar.gz.sha256" && tar -xzf "$1.tar.gz"`, name)
	unpacked := work.in(filepath.Join(work.dir, name))
	unpacked.run(`ls LICENSE docs/install.md deploy/systemd/tarn.service examples/debezium/postgres.properties licenses/github.com/twmb/franz-go/LICENSE
		grep -q '^ARG SOURCE=archive$' deploy/Dockerfile
		source completions/tarn.bash; complete -p tarn`)

	for how, c := range map[string]struct{ bin, version string }{"clone": {work.bin, "-" + commit + " "}, "archive": {unpacked.dir, " " + tag + " "}} {
		t.Run(how, func(t *testing.T) {
			term := newTerminal(t, c.bin)
			if got := term.run("tarn version"); !strings.Contains(got, c.version) {
				t.Errorf("the version is %q, want %q in it", got, c.version)
			}
			term.runDemo("tarn demo --listen 127.0.0.1:0")

			s, shop := serveCapture(t)
			term.run(`tarn run --brokers "$1" --registry "$2" --topic 'shop.*' --once --timeout "$3"`, s.producer.Addr(), s.registry.URL(), patience.String())
			for _, table := range shop.Tables {
				rows, err := sandbox.ParseRows([]byte(term.run(`tarn sql --format json "SELECT * FROM $1"`, table.Name())))
				must(t, errors.Join(err, table.Compare(rows)))
			}
		})
	}
}
