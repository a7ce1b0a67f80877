//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func (p *process) awaitLog(text string, count int) error {
	return p.await(func() error {
		log, err := os.ReadFile(p.logPath)
		if found := strings.Count(string(log), text); err == nil && found < count {
			return fmt.Errorf("the log has %q %d times, not %d", text, found, count)
		}
		return err
	})
}

func TestSIGHUPReloadsARealProcess(t *testing.T) {
	t.Parallel()
	const reloads, batch = 5, 200
	s := newEmbeddedSite(t, `source: {kafka: {topics: [log]}}`)
	must(t, s.producer.CreateTopic(t.Context(), "log", 1, nil))
	s.configure("", `source: {kafka: {topics: [log]}}`)
	node := s.launch()
	s.awaitServing(node)
	hangUp := func() { must(t, node.cmd.Process.Signal(syscall.SIGHUP)) }
	for i := range reloads {
		s.sendNumbered(i*batch, (i+1)*batch)
		s.configure("", fmt.Sprintf(`source: {kafka: {topics: [log]}}, table: {commit: {interval: %dh}}`, i+1))
		hangUp()
		must(t, node.awaitLog("restarted=[main]", i+1))
	}
	must(t, os.WriteFile(s.configPath, []byte("pipelines: ["), 0o600))
	hangUp()
	must(t, node.awaitLog("not reloaded", 1))
	s.configure("", `source: {kafka: {topics: [log]}}`)
	s.inProcess("sql", "SET waitForLatest = true; SELECT 1 FROM log LIMIT 1")

	// Signals that meet a stop must not cut its commit short.
	hangUp()
	must(t, node.cmd.Process.Signal(syscall.SIGTERM))
	_ = node.cmd.Process.Signal(syscall.SIGHUP) // It may have ended already.
	must(t, node.wait())
	s.requireLog(reloads*batch, reloads*batch*(reloads*batch-1)/2, reloads*batch)
	s.inProcess("verify")
}
