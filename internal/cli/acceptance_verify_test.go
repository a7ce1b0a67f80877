package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/sandbox/capture"
	"github.com/tarnstream/tarn/internal/verify"
)

// verified requires tarn verify to pass, and to vouch for every row of every table.
func (s *site) verified(tables ...sandbox.Table) {
	s.t.Helper()
	out, err := s.tarn("verify", "--format", "json")
	if err != nil {
		s.t.Fatalf("%v\n%s", err, out)
	}
	var verdict api.Verdict
	s.must(json.Unmarshal(out, &verdict))
	for _, r := range verdict.Tables {
		if r.Verified != r.Rows || r.Unverifiable > 0 || strings.HasSuffix(r.Table, "_errors") {
			s.t.Errorf("%+v", r)
		}
	}
	for _, table := range tables {
		if !slices.ContainsFunc(verdict.Tables, func(r *verify.Report) bool { return r.Table == table.Name() && r.Verified == int64(len(table.Rows)) }) {
			s.t.Errorf("the %d rows of %s are not verified: %s", len(table.Rows), table.Name(), out)
		}
	}
}

func TestVerifyTheCaptures(t *testing.T) {
	forEachCapture(t, func(s *site, c *capture.Capture) {
		s.must(c.Replay(s.t.Context(), s.broker.Producer))
		s.runOnce()
		s.landed(c)
		s.verified(c.Tables...)
	})
}

func TestVerifyTheShopWhileItTrades(t *testing.T) {
	s := newSite(t, `source: {kafka: {topics: ["shop.public.*", empty]}}, table: {commit: {interval: 20ms}}`)
	shop := s.openShop()
	s.createTopic("empty", 1)
	s.produce(shop.Snapshot(20, 200)...)
	s.runOnce()
	stop := s.start()
	for range 3 {
		trade := shop.Trade(200)
		s.produce(trade...)
		s.produce(trade[len(trade)/2:]...) // The connector restarts.
		s.verified()
	}
	s.send(sandbox.OrdersTopic, 0, "\x00\x00\x00\x30\x39 has no schema")
	stop()
	s.runOnce()
	s.verified(shop.Tables()...)
	out, err := s.tarn("verify", "shop_public_orders")
	s.must(err)
	s.mentions(string(out), "APPLIED", "STALE", "Open dead letters, which the table lacks: 1", "shop_public_orders: OK.")
}

func TestVerifyNamesWhatALostFileHeld(t *testing.T) {
	s := newSite(t, `source: {kafka: {topics: [keyed, appended]}}, overrides: {keyed: {table: {key: [id]}}}`)
	topics := []string{"keyed", "appended"}
	for _, topic := range topics {
		s.createTopic(topic, 1)
		s.send(topic, 0, `{"id":"gone"}`, `{"id":"a\u001b[2J"}`, `{"id":"b"}`)
	}
	s.runOnce()
	for _, topic := range topics {
		files, err := filepath.Glob(filepath.Join(s.dataDir, "warehouse", "tarn", topic, "data", "*.parquet"))
		s.must(err)
		s.must(os.Remove(files[0]))
		s.must(s.broker.Cluster().DeleteRecords(topic, 0, 1))
		out, err := s.tarn("verify", topic, "--max-differences", "1")
		s.mentions(fmt.Sprint(err), "exit status 1", "verification failed for "+topic)
		s.mentions(string(out), files[0], "missing", "0:1", "Differences not shown: 1", "the broker no longer holds offsets 0-0",
			"0 live rows, and tarn last committed 3", topic+": DIFFERS. 0 of 0 rows verified, 2 missing.")
		if strings.Contains(string(out), "\x1b") {
			t.Errorf("a key steers the terminal: %q", out)
		}
		t.Logf("%s", out)
	}
}

func TestVerifyWithoutAVerdict(t *testing.T) {
	s := newSite(t, `source: {kafka: {topics: ["shop.public.*"]}}`)
	s.produce(s.openShop().Snapshot(2, 2)...)
	s.runOnce()
	s.registry.Fail(sandbox.Status(http.StatusServiceUnavailable))
	if out := s.timesOut([]string{"verify", "shop_public_orders", "--timeout", "1s"}, "timeout of 1s passed", "registry"); len(out) > 0 {
		t.Errorf("without a verdict, it printed: %s", out)
	}
	for args, want := range map[string][]string{
		"nowhere":              {"exit status 1", "nowhere"},
		"a b":                  {"exit status 2"},
		"--max-differences -1": {"exit status 2", "--max-differences"},
	} {
		out, err := s.tarn(append([]string{"verify"}, strings.Fields(args)...)...)
		if s.mentions(fmt.Sprint(err), want...); len(out) > 0 {
			t.Errorf("%s: %s", args, out)
		}
	}
}
