//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// awaitAddress returns the first group of a pattern, once a process has logged it.
func awaitAddress(t *testing.T, p *process, pattern string) (url string) {
	must(t, p.await(func() error {
		log, err := os.ReadFile(p.logPath)
		found := regexp.MustCompile(pattern).FindSubmatch(log)
		if found == nil {
			return errors.Join(err, errors.New("it has printed no address"))
		}
		url = string(found[1])
		return nil
	}))
	return url
}

// The tour of a cluster has every step of a single node's, and one more.
func TestConsoleTour(t *testing.T) {
	t.Parallel()
	const nodes = "3"
	cmd := command(tarnPath, "demo", "--nodes", nodes, "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
	demo, err := startCommand(filepath.Join(t.TempDir(), "demo.log"), cmd)
	must(t, err)
	t.Cleanup(demo.kill)
	_, err = output(pythonPath, "console_tour.py", awaitAddress(t, demo, `Open the console.* (http://\S+)/console/\n`), nodes)
	must(t, demo.explain(err))
	must(t, demo.cmd.Process.Signal(syscall.SIGTERM))
	must(t, demo.wait())
}

func TestConsoleFollowsAccessAndShowsDataAsText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)></td><script>alert(2)</script>&amp;`
	s := newEmbeddedSite(t, "")
	s.configure(`users:
  - {name: ops, role: admin, password: "pässword: 1"}
  - {name: dashboards, tables: [notes], token: reader-token-0123456789}`,
		`source: {kafka: {topics: [notes, wages]}}, decode: {format: json}, table: {commit: {interval: 1h}}`)
	for _, topic := range []string{"notes", "wages"} {
		must(t, s.producer.CreateTopic(t.Context(), topic, 1, nil))
	}
	must(t, s.producer.Produce(t.Context(),
		&kgo.Record{Topic: "notes", Value: fmt.Appendf(nil, `{"id": 9007199254740993, "text": %q}`, markup)},
		&kgo.Record{Topic: "notes", Key: []byte(markup), Value: []byte("{" + markup)},
		&kgo.Record{Topic: "notes", Value: []byte(`{"id": 2, "text": "=1+1"}`)},
		&kgo.Record{Topic: "wages", Value: []byte(`{"id": 1}`)}))
	node := s.launch()
	s.awaitServing(node)
	must(t, node.await(func() error {
		rows, err := s.sql("SELECT 1 FROM notes, wages")
		if err == nil && len(rows) != 2 {
			return errors.New("the records have not all been read")
		}
		return err
	}))
	url := awaitAddress(t, node, `listening.* url=(\S+)`)
	_, err := output(pythonPath, "console_users.py", url, markup, strconv.Itoa(node.cmd.Process.Pid), s.configPath)
	must(t, node.explain(err))
}
