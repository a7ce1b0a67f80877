//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestABackfillOverThousandsOfPartitionsKeepsToTheLimit(t *testing.T) {
	const rows, days, limitKiB = 100_000, 5000, 512 << 10
	s := newLogSite(t)
	s.configure("memory: {limit: 512MiB}", `source: {kafka: {topics: [log]}}, table: {columns: {created: date}, partition_by: ["day(created)"]}`)
	var records []*kgo.Record
	for n := range rows {
		created := time.Date(2010, 1, 1+n%days, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
		records = append(records, &kgo.Record{Topic: "log", Value: fmt.Appendf(nil, `{"n":%d,"created":%q}`, n, created)})
	}
	must(t, s.producer.Produce(t.Context(), records...))

	// A child's peak starts from its parent's, so this process gives back what it can and forgets its own.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // If that fails, the check is only stricter.
	node := s.launch("--once")
	must(t, node.wait())
	if peak := node.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; peak > limitKiB {
		t.Errorf("the process took %d MiB", peak>>10)
	}
	s.requireLog(rows, rows*(rows-1)/2, rows)
	if listed := s.tarn("tables", "--format", "json"); !strings.Contains(listed, fmt.Sprintf(`"files": %d,`, days)) {
		t.Errorf("there should be a file for each day: %s", listed)
	}
}
