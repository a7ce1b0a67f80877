package cli_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox"
)

func TestCountIsSteadyThroughCommits(t *testing.T) {
	const query, want = "SELECT count(*) AS n, count(DISTINCT id) AS keys FROM shop_public_orders", `[{"n":20000,"keys":20000}]`
	s := newSite(t, `source: {kafka: {topics: [shop.public.orders]}}, table: {commit: {interval: 50ms, rows: 3000}}`)
	shop := s.openShop()
	s.produce(slices.DeleteFunc(shop.Snapshot(100, 20_000), func(r *kgo.Record) bool { return r.Topic != sandbox.OrdersTopic })...)
	stop := s.start()
	s.awaitAnswer(query, want)

	commits, enough := map[time.Time]bool{}, 20
	if testing.Short() {
		enough = 5
	}
	for deadline := time.Now().Add(patience); len(commits) < enough; {
		if time.Now().After(deadline) {
			t.Fatalf("saw only %d commits", len(commits))
		}
		// The node applies, seals and commits these while the queries run.
		for range 3 {
			s.produce(shop.UpdateOrders(300)...)
			s.must(s.answers("SELECT count(*) AS n FROM shop_public_orders", `[{"n":20000}]`))
			s.must(s.answers(query, want))
		}
		status := s.awaitStatus("shop_public_orders", func(status ingest.TableStatus) bool { return !status.LastCommit.IsZero() })
		if at := status.LastCommit.UTC(); !commits[at] {
			commits[at], deadline = true, time.Now().Add(patience)
		}
	}
	stop()
	s.runOnce()
	s.must(s.holds(shop.Tables()[1]))
}

func TestStopCommitsHotRows(t *testing.T) {
	s := newSite(t, `source: {kafka: {topics: ["shop.public.*"]}}, table: {commit: {interval: 1h}}`)
	shop := s.openShop()
	s.produce(shop.Snapshot(10, 50)...)
	for range 2 {
		stop := s.start()
		s.produce(shop.Trade(300)...)
		s.awaitTables(shop.Tables()...)
		s.awaitStatus("shop_public_orders", func(status ingest.TableStatus) bool { return status.HotRows > 0 })
		stop()
		s.must(s.holds(shop.Tables()...))
	}
}
