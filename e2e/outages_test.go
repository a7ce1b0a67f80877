//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox"
)

func TestOutagesAndAWipedDataDir(t *testing.T) {
	l := newPostgresLake(t)
	s, ticks := newStream(l.site, "things", commonColumns), newCounter(t, l.site)
	l.feed(map[string]string{s.name: layout{3, []string{"flag"}}.String() + ", commit: {interval: 200ms}", "ticks": "commit: {interval: 200ms}"})
	must(t, s.change(100, 0, 0))
	must(t, l.producer.Produce(t.Context(), ticks.next(10)...))
	must(t, l.launch("--once").wait())
	stopLoad := steadily(t, func() error {
		if err := s.change(1, 2, 1); err != nil {
			return err
		}
		return l.producer.Produce(t.Context(), ticks.next(2)...)
	})
	n := &neighbour{lake: l, stream: s, node: l.run()}
	n.awaitCommit()

	for _, server := range []interface {
		stop()
		start()
	}{l.store, l.db} {
		server.stop()
		must(t, n.node.await(func() error { return l.statusSays("waiting") }))
		server.start()
		n.awaitCommit()
	}

	for range 2 {
		n.node.kill()
		must(t, os.RemoveAll(l.dataDir))
		n.node = l.run()
		n.awaitCommit()
	}
	must(t, stopLoad())
	tables := []sandbox.Table{s.table(), ticks.table}
	must(t, n.node.await(func() error { return l.compareSQL(tables) }))
	l.terminate(n.node)
	l.agree(true, s)
	must(t, ticks.table.Compare(l.spark("SELECT * FROM $.ticks")))
	l.checkVerified(tables)
}

// statusSays requires every table to be in a state, and the status to give away no secret.
func (l *lake) statusSays(state string) error {
	out := l.tarn("status", "--format", "json")
	if strings.Contains(out, s3Secret) || strings.Contains(out, catalogSecret) {
		l.t.Fatalf("the status has a secret: %s", out)
	}
	var status struct {
		Tables []struct{ State string }
	}
	must(l.t, sandbox.ParseJSON([]byte(out), &status))
	found := 0
	for _, table := range status.Tables {
		if table.State == state {
			found++
		}
	}
	if found < 2 {
		return fmt.Errorf("the tables are not both %s: %s", state, out)
	}
	return nil
}
