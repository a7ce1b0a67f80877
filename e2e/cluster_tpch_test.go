//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox/tpch"
)

const (
	protoKey = "query.proto_segment_list"

	protoLists, jsonLists = `tarn_query_segment_lists_total{encoding="proto"}`, `tarn_query_segment_lists_total{encoding="json"}`
	staged, fallback      = `tarn_queries_spread_total{execution="staged"}`, `tarn_queries_spread_total{execution="fallback"}`
)

func TestTPCHOnThreeNodes(t *testing.T) {
	t.Parallel()
	t.Logf("-seed %d", *seed)
	s := newEmbeddedSite(t, tpch.Pipeline)
	reference, err := tpch.Generate(t.TempDir(), 0.02)
	must(t, err)
	defer reference.Close()
	stream, err := reference.NewStream(t.Context(), s.producer, s.registry)
	must(t, err)
	single := newMember(s, "single", "")
	pipeline := strings.Replace(tpch.Pipeline, "table: {", "table: {shards: 3, ", 1)
	single.start(pipeline)
	catalog := catalogLine("sql", "postgres"+startPostgres(t).withPassword(), "landed", startMinio(t))
	c := startCluster(s, catalog, pipeline, 8*3)
	single.awaitReady()

	for part := range tpch.Parts {
		must(t, stream.Send(t.Context(), part))
		m := c.members[part]
		m.awaitLatest(stream)
		if part < tpch.Parts-1 {
			m.tarn("commit")
		}
	}
	var status clusterStatus
	c.members[0].await(func() (err error) { // A member that is slow to answer is left out of it.
		status, err = c.members[0].status()
		for _, m := range status.Cluster.Members {
			if m.Error != "" {
				return fmt.Errorf("%s: %s", m.Name, m.Error)
			}
		}
		return err
	})
	for _, table := range status.Tables {
		for _, shard := range table.Shards {
			if stream.Records[table.Table] > 1000 && (shard.HotRows == 0 || shard.Files < 2 || shard.DeleteFiles == 0) {
				t.Errorf("a shard of %s should have hot rows, two commits and position deletes: %+v", table.Table, shard)
			}
		}
	}

	single.awaitLatest(stream)
	generated := tpch.Generated(*seed, 40)
	want := make([][][]any, len(generated))
	for i, sql := range generated {
		want[i], err = single.node().Query(t.Context(), sql)
		must(t, err)
	}
	single.process.kill()

	round, numbered := 0, len(reference.Queries)
	// compare asks each query of another member than the last time, and requires just the wanted encodings to be used.
	compare := func(when string, wantProto, wantJSON bool) {
		rises := map[string]bool{protoLists: wantProto, jsonLists: wantJSON, staged: true, fallback: true}
		before := map[string]float64{}
		for series := range rises {
			before[series] = c.total(series)
		}
		round++
		for q := 1; q <= numbered; q++ {
			if err := reference.Check(t.Context(), c.members[(round+q)%3].node(), q); err != nil {
				t.Errorf("%s: %v", when, err)
			}
		}
		for i, sql := range generated {
			got, err := c.members[(round+i)%3].node().Query(t.Context(), sql)
			if err == nil {
				err = tpch.SameRows(got, want[i])
			}
			if err != nil {
				t.Errorf("%s: %s: %v", when, sql, err)
			}
		}
		for series, should := range rises {
			rise := c.total(series) - before[series]
			t.Logf("%s: %s: %s rose by %v", clock(), when, series, rise)
			if rise > 0 != should {
				t.Errorf("%s: %s should rise: %t", when, series, should)
			}
		}
	}
	compare("by default", true, false)
	c.set(c.members[0], protoKey, "false")
	compare("with JSON", false, true)

	flips := 0
	stopFlipping := steadily(t, func() error {
		time.Sleep(queryPause)
		flips++
		_, err := c.members[flips%3].call(t.Context(), http.MethodPost, "/cluster/configs", fmt.Sprintf(`{%q: "%t"}`, protoKey, flips%2 == 1))
		return err
	})
	compare("while the setting flips", true, true)
	must(t, stopFlipping())

	// Only files without deletes are scanned by other nodes than their shard's. The generated queries, which cost less, cover that.
	numbered = 0
	c.set(c.members[1], protoKey, "true")
	c.members[2].tarn("compact")
	compare("after compaction", true, false)
}

func (m *member) node() tpch.Node { return tpch.Node(*m.url.Load()) }

func (m *member) awaitLatest(stream *tpch.Stream) {
	m.t.Helper()
	for table := range stream.Records {
		_, err := m.query(m.t.Context(), "SET waitForLatest = true; SELECT count(*) FROM "+table)
		must(m.t, err)
	}
}

// total adds up a series over the members.
func (c *cluster) total(series string) (sum float64) {
	c.t.Helper()
	for _, m := range c.members {
		sum += m.metric(series)
	}
	return sum
}
