package cli_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/sandbox/capture"
)

// forEachCapture runs test on every capture in both formats, with its topics still empty.
func forEachCapture(t *testing.T, test func(*site, *capture.Capture)) {
	forCaptures(t, "*", []capture.Format{capture.Avro, capture.JSON}, test)
}

func forCaptures(t *testing.T, glob string, formats []capture.Format, test func(*site, *capture.Capture)) {
	t.Parallel()
	found, err := filepath.Glob("../../testdata/captures/" + glob + "/expected.json")
	if err != nil || len(found) == 0 {
		t.Fatalf("no captures: %v", err)
	}
	if testing.Short() {
		found, formats = found[len(found)-1:], formats[:1]
	}
	for _, expected := range found {
		dir := filepath.Dir(expected)
		for _, format := range formats {
			t.Run(filepath.Base(dir)+"/"+string(format), func(t *testing.T) {
				s := newSite(t, `source: {kafka: {topics: ["shop*"]}}, table: {commit: {interval: 1h}}`)
				c, err := capture.Load(dir, format)
				s.must(err)
				s.must(c.Prepare(t.Context(), s.broker.Producer, s.registry))
				test(s, c)
			})
		}
	}
}

// landed requires a stopped site to hold the capture's rows, to have accounted for every record without
// a dead letter, and to have no table of the connector's own topics.
func (s *site) landed(c *capture.Capture) {
	s.t.Helper()
	tables := printed[ingest.Status](s, "status").Tables
	for _, table := range tables {
		if capture.ConnectorsOwn(table.Topic) {
			s.t.Errorf("%s should not exist", table.Table)
		} else if got := table.Outcomes; got.DeadLettered > 0 || got.Total() != c.Count(table.Topic) {
			s.t.Errorf("%s has %+v of %d records\n%s", table.Table, got, c.Count(table.Topic), s.succeeds("errors", "list"))
		}
	}
	if want := slices.DeleteFunc(c.Topics(), capture.ConnectorsOwn); len(tables) != len(want) {
		s.t.Errorf("got %d tables, want those of %q", len(tables), want)
	}
	s.must(s.holds(c.Tables...))
	if slices.Contains(c.Topics(), "shop.public.samples") {
		// The expected rows leave these columns uncompared. Debezium itself sends NULL for weights and prices.
		s.must(s.answers(`SELECT count(*) AS n FROM shop_public_samples
			WHERE len(ids) = 160 AND ids[160] = md5('u' || id || ':160')::UUID AND length(pairs ->> 'k') > 3000
			AND list_min(days) < DATE '2000-01-01' AND len(days) > 100 AND weights IS NULL AND prices IS NULL`, `[{"n":3}]`))
	}
}

// awaitRead waits until the node has applied the whole capture.
func (s *site) awaitRead(c *capture.Capture) {
	s.t.Helper()
	s.await(func() error {
		tables := printed[ingest.Status](s, "status").Tables
		for _, topic := range c.Topics() {
			done := func(t ingest.TableStatus) bool {
				if capture.ConnectorsOwn(topic) {
					return t.Topic == topic && t.State == ingest.Ignored
				}
				return t.Topic == topic && t.Outcomes.Total() == c.Count(topic)
			}
			if strings.HasPrefix(topic, "shop") && !slices.ContainsFunc(tables, done) {
				return fmt.Errorf("%s is not read:\n%s", topic, s.succeeds("status"))
			}
		}
		return nil
	})
}

func TestCapturesHotThenCommitted(t *testing.T) {
	forEachCapture(t, func(s *site, c *capture.Capture) {
		stop := s.start()
		s.must(c.Replay(s.t.Context(), s.broker.Producer))
		s.awaitRead(c)
		s.must(s.holds(c.Tables...))
		for _, table := range printed[ingest.Status](s, "status").Tables {
			if table.HotRows != table.Rows {
				s.t.Errorf("%s has %d rows, and %d are hot", table.Table, table.Rows, table.HotRows)
			}
		}
		stop()
		s.landed(c)
	})
}

// The end-to-end tests restart more often.
func TestCapturesWithRestarts(t *testing.T) {
	forEachCapture(t, func(s *site, c *capture.Capture) {
		for round, n := 0, len(c.Records)/12; c.Remaining() > 0; round++ {
			s.must(c.ReplayNext(s.t.Context(), s.broker.Producer, n))
			if round%3 == 2 {
				s.start()() // Stopped wherever it has got to.
			} else {
				s.runOnce()
			}
		}
		s.runOnce()
		s.landed(c)
	})
}

// A node reads all that it can of one partition before the next has a record.
func TestCapturesOnePartitionAtATime(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]int32{"avro": {0, 1, 2}, "json": {2, 1, 0}} {
		if testing.Short() && name == "json" {
			continue
		}
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			forCaptures(t, "*-[lt][io]*", []capture.Format{capture.Format(name)}, func(s *site, c *capture.Capture) {
				stop := s.start()
				for _, partition := range order {
					s.must(c.ReplayPartition(s.t.Context(), s.broker.Producer, partition))
					s.awaitPartition(c, partition)
					s.succeeds("commit")
				}
				s.awaitRead(c)
				stop()
				s.landed(c)
			})
		})
	}
}

// awaitPartition waits until every table has read a partition to its end, or is waiting in it.
func (s *site) awaitPartition(c *capture.Capture, partition int32) {
	s.t.Helper()
	for _, table := range c.Tables {
		var end int64
		for _, r := range c.Records {
			if r.Topic == table.Topic && r.Partition == partition {
				end++
			}
		}
		s.awaitStatus(table.Name(), func(status ingest.TableStatus) bool {
			return len(status.Partitions) > int(partition) && status.Partitions[partition].NextOffset == end ||
				strings.Contains(fmt.Sprint(status.Waits), fmt.Sprint("partition ", partition))
		})
	}
}

// The expected rows leave out the edges tables, whose values follow tarn's own rules. Rows 1 to 3 come from the snapshot, and 101 to 103 are streamed.
func TestValuesThatIcebergCannotHold(t *testing.T) {
	forCaptures(t, "*-types", []capture.Format{capture.Avro, capture.JSON}, func(s *site, c *capture.Capture) {
		s.must(c.Replay(s.t.Context(), s.broker.Producer))
		s.start()
		table, columns, want := "shop_shop_edges", "t, n_65_30", `[
			{"t":null,"n_65_30":"1.500000000000000000000000000000"},
			{"t":null,"n_65_30":"12345678901234567890123456789012345.123456789012345678901234567890"},
			{"t":"23:59:59.999999","n_65_30":"-1.000000000000000000000000000000"}]`
		rules := []string{"time_clamped", "time_nulled"}
		if slices.Contains(c.Topics(), "shop.public.edges") {
			table, columns, want = "shop_public_edges", "d, ts, ts3, tz, n_free", `[
				{"d":"9999-12-31","ts":"9999-12-31T23:59:59.999999","ts3":"9999-12-31T23:59:59.999999","tz":"9999-12-31T23:59:59.999999Z","n_free":null},
				{"d":"0001-01-01","ts":"0001-01-01T00:00:00","ts3":"0001-01-01T00:00:00","tz":"0001-01-01T00:00:00Z","n_free":null},
				{"d":"-0043-03-15","ts":"-0043-03-15T12:00:00","ts3":"-0043-03-15T12:00:00","tz":"-0043-03-15T12:00:00Z",
				 "n_free":"12345678901234567890123456789012345678901234567890"}]`
			rules = []string{"date_clamped", "time_clamped", "timestamp_clamped"}
		}
		s.awaitRead(c)
		for _, ids := range []string{"1 AND 3", "101 AND 103"} {
			s.must(s.answers(fmt.Sprintf("SELECT %s FROM %s WHERE id BETWEEN %s ORDER BY id", columns, table, ids), want))
		}
		s.awaitStatus(table, func(status ingest.TableStatus) bool {
			return !slices.ContainsFunc(rules, func(rule string) bool { return status.Counters.Adjusted[rule] == 0 })
		})
	})
}
