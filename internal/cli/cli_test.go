package cli

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
)

func TestExitStatusAndMessage(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"good.yaml": "kafka: {brokers: b}\npipelines: [{name: p, source: {kafka: {topics: t}}}]",
		"bad.yaml":  "\nkafak: {}",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"version", 0, "tarn "},
		{"validate -c good.yaml", 0, "Pipeline p reads t from earliest"},
		{"validate -c bad.yaml", 2, `bad.yaml:2: unknown key "kafak"; did you mean "kafka"?`},
		{"validate", 2, "name the configuration file with -c"},
		{"staus", 2, "status"},
		{"tables extra", 2, "tarn tables --help"},
		{"tables --format xml", 2, "use table or json"},
		{"tables -c absent.yaml", 2, "absent.yaml"},
		{"tables", 1, "holds no tables"},
		{"run", 2, "there are no pipelines"},
		{"run --topic t", 2, "pass --brokers"},
		{"run --topic t -c good.yaml", 2, "has its own"},
		{"run --topic t --start soon", 2, "not a place to start"},
		{"run --registry nowhere", 2, "registry.url"},
		{"pause", 1, "no node is running"},
		{"commit --timeout 0s", 2, "leave it out"},
		{"offsets", 2, "needs a subcommand"},
		{"offsets shw", 2, "shw"},
		{"offsets reset t", 2, "--to"},
		{"offsets reset t --to latest", 1, "holds no tables"},
		{"errors list --since soon", 2, "how long ago"},
		{"errors list --limit 5", 2, "--letters"},
		{"errors replay --from-offset 9 --to-offset 1", 2, "lower one first"},
		{"reingest", 2, "name one table"},
		{"run --timeout 1m", 2, "--once"},
	} {
		var stdout, stderr strings.Builder
		status := Main(t.Context(), strings.Fields(c.args), strings.NewReader(""), &stdout, &stderr)
		said, silent := stdout.String(), stderr.String()
		if c.status != 0 {
			said, silent = silent, said
		}
		if status != c.status || !strings.Contains(said, c.want) || silent != "" {
			t.Errorf("tarn %s: status %d, stdout %q, stderr %q", c.args, status, &stdout, &stderr)
		}
	}
	if entries, _ := os.ReadDir("."); len(entries) != 2 {
		t.Errorf("the commands left files: %v", entries)
	}
}

func TestStatusReportAndProgress(t *testing.T) {
	now := time.Unix(1e9, 0)
	status := ingest.Status{Tables: []ingest.TableStatus{{
		Table: "orders", Pipeline: "shop", State: ingest.Waiting, Rows: 1234567, ReadOffsets: 3000, Lag: 1000, DelaySeconds: 7.5, Outcomes: ingest.Outcomes{DeadLettered: 2},
		LastCommit: now.Add(-200 * time.Second),
		Partitions: []ingest.PartitionStatus{{NextOffset: 3000, EndOffset: 4000}, {EndOffset: -1}},
		Waits:      []ingest.Wait{{For: "commit", Cause: "disk\x1bfull", Since: now.Add(-5 * time.Second)}},
	}}}
	const want = `TABLE   PIPELINE  STATE    ROWS       HOT ROWS  LAG    DELAY  DEAD LETTERS  LAST COMMIT
orders  shop      waiting  1,234,567  0         1,000  7s     2             3m ago

Table orders has waited 5s (since 2001-09-09T01:46:35Z) for commit: disk full
To see why 2 records could not be ingested, run: tarn errors list
`
	var out strings.Builder
	if err := printStatus(&out, fanout.Status{Status: status}, now); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
	if got := progressLine(status, time.Second); got != "[===============     ]  75%  3,000 of 4,000  waiting" {
		t.Errorf("got %q", got)
	}
}
