package ingest_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/transform"
)

var idAndValue = []string{"id", "v"}

func (s *site) addPartitions(n int) {
	s.change(0, func(*logPartition) {
		for range n {
			s.partitions = append(s.partitions, new(logPartition))
		}
	})
}

func TestShardsOfOneNodeFollowAGrowingTopic(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards = 2
		p := s.start(nil)
		s.post(event("c", 1, "big", lsn(1)), event("c", 2, "b", lsn(2)).on(1))
		pass(0)
		s.addPartitions(2)
		s.post(event("u", 1, toast, lsn(3)).on(2), event("u", 2, "c", lsn(4)).on(3))
		pass(3 * time.Second)
		s.expectAll(p.Ingester, idAndValue, "1 big", "2 c")
		status := s.status(p.Ingester)
		if s.expectShards(status, ingest.Running, " running 1/1,  running 1/1"); len(status.Partitions) != 4 || status.Outcomes.Applied != 4 {
			s.t.Errorf("%+v", status)
		}

		s.addPartitions(1)
		s.post(event("u", 2, "astray", lsn(5)).on(4))
		pass(3 * time.Second)
		status = s.status(p.Ingester)
		s.expectShards(status, ingest.Failed, " failed 0/1,  failed 0/1")
		s.mentions(status.Error, "does not divide the 5 partitions", "set table.shards to 1 and run: tarn reingest t")
		s.expectAll(p.Ingester, idAndValue, "1 big", "2 c")
		s.must(p.stop())

		// Until then, queries go by the shards that the table has.
		s.settings.Table.Shards = 1
		p = s.start(nil)
		s.expectAll(p.Ingester, idAndValue, "1 big", "2 c")
		_, err := p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
		s.must(err)
		pass(time.Second)
		s.expectAll(p.Ingester, idAndValue, "1 big", "2 astray")
	})
}

func TestWhatShardsCannotTake(t *testing.T) {
	for want, prepare := range map[string]func(*site){
		"does not divide the 4 partitions": func(s *site) { s.settings.Table.Shards = 3 },
		"truncate":                         func(s *site) { s.post(event("t", 0, "", lsn(2))) },
		`changes the key column "id"`: func(s *site) {
			s.transform(transform.Settings{Columns: map[string]string{"id": "id % 2"}})
		},
	} {
		t.Run(want, func(t *testing.T) {
			atSite(t, 4, func(s *site) {
				s.settings.Table.Shards = 2
				s.post(event("c", 1, "a", lsn(1)).on(1))
				prepare(s)
				err := s.once()
				if err == nil {
					s.t.Fatal("it was taken")
				}
				s.mentions(err.Error(), want)
			})
		})
	}
}

func TestShardSettings(t *testing.T) {
	for _, c := range []struct {
		shards int
		key    []string
		want   string
	}{
		{0, []string{"id"}, ""}, {1, []string{"id"}, ""}, {64, nil, ""},
		{2, []string{"id"}, "remove key or shards"}, {65, nil, "from 1 to 64"}, {-1, nil, "from 1 to 64"},
	} {
		settings := ingest.DefaultSettings().Table
		settings.Shards, settings.Key = c.shards, c.key
		if err := settings.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAKeyChangeIsFilledOnlyWithinItsShard(t *testing.T) {
	atSite(t, 4, func(s *site) {
		s.settings.Table.Shards = 2
		remove, _, create := rekey(1, 2, 20)
		removeAgain, _, createAgain := rekey(2, 3, 30)
		p := s.start(nil)
		s.post(event("c", 1, "big", lsn(10)), remove, create.on(2))
		pass(time.Second)
		s.expectAll(p.Ingester, idAndValue, "2 big")

		s.post(removeAgain.on(2), createAgain.on(1), event("c", 4, "next", lsn(40)).on(1))
		pass(2 * time.Minute)
		s.must(p.stop())
		s.expectAll(s.committed(), idAndValue, "4 next")
		s.mentions(strings.Join(s.rows(s.committed(), "main_errors", "cause"), "\n"), `column "v"`, "another of the table's shards")
	})
}

// keyedAs gives an event's key a schema, as Connect's JSON has it.
func keyedAs(m message, idType string) message {
	m.key = `{"schema":{"type":"struct","fields":[{"type":"` + idType + `","field":"id"}],"name":"t.Key"},"payload":` + m.key + `}`
	return m
}

func TestANewKeySchemaPutsNoKeyInTwoShards(t *testing.T) {
	first, moved := keyedAs(event("c", 1, "old", lsn(1)), "int32"), keyedAs(event("u", 1, "new", lsn(3)), "int64").on(1)
	for name, send := range map[string]func(s *site){
		"a shard with rows": func(s *site) {
			s.post(first, keyedAs(event("c", 2, "b", lsn(2)), "int32").on(1), keyedAs(event("d", 2, "", lsn(3)), "int32").on(1), moved)
		},
		"a shard that loads later": func(s *site) {
			s.post(first)
			s.must(s.once())
			s.post(moved)
		},
		"a shard that has only seen the new one": func(s *site) {
			p := s.start(nil)
			s.post(first)
			pass(0)
			_, err := p.Commit(s.t.Context(), nil)
			s.must(err)
			s.post(moved)
			pass(2 * time.Duration(s.settings.Table.Commit.Interval))
			s.must(p.stop())
		},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 2, func(s *site) {
				s.settings.Table.Shards = 2
				send(s)
				p := s.start(nil)
				pass(2 * time.Duration(s.settings.Table.Commit.Interval))
				s.expectAll(p.Ingester, idAndValue, "1 old")
				s.mentions(s.status(p.Ingester).Error, "shard 1", "another schema or schema id", "set table.shards to 1 and run tarn reingest")
				s.must(p.stop())

				s.settings.Table.Shards = 1
				p = s.start(nil)
				_, err := p.Reingest(s.t.Context(), ingest.ReingestRequest{Table: topic})
				s.must(err)
				pass(time.Second)
				s.expectAll(p.Ingester, idAndValue, "1 new")
			})
		})
	}
}

func TestAHistoryWithShardsTakesANewKeySchema(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.settings.Table.Shards, s.settings.Table.Mode = 2, ingest.History
		s.post(keyedAs(event("c", 1, "old", lsn(1)), "int32"), keyedAs(event("u", 1, "new", lsn(2)), "int64"))
		s.must(s.once())
		s.expectAll(s.committed(), idAndValue, "1 new", "1 old")
	})
}

func TestAShardThatKeepsGainingColumnsStarvesNoOther(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		interval := time.Duration(s.settings.Table.Commit.Interval)
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.give(table.Unit(topic, 0), "a")
		pass(interval / 4)
		d.deal("a", "b")
		s.send(1, "", `{"n":0,"mine":1}`)
		for n := range 6 {
			s.send(0, "", fmt.Sprintf(`{"n":%d,"c%[1]d":1}`, n+1))
			pass(interval)
		}
		if rows := s.allRows(s.committed(), "n"); !slices.Contains(rows, "0") {
			s.t.Fatalf("after six intervals only %q are committed", rows)
		}
		pass(2 * interval)
		s.must(errors.Join(a.stop(), b.stop()))
		s.expectAll(s.committed(), numberColumn, upTo(7)...)
	})
}
