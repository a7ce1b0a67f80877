package cli

import (
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
)

// shardStatus adds a section about the shards, if any table has several or there is a cluster.
func (r *report) shardStatus(tables []ingest.TableStatus) {
	begun := false
	for _, t := range withTables(tables) {
		for _, s := range t.Shards {
			if !begun {
				begun = true
				r.section("SHARD", "NODE", "STATE", "ROWS", "HOT ROWS", "LAG")
			}
			r.row(t.Table+"/"+strconv.Itoa(s.Shard), s.Node, string(s.State), grouped(s.Rows), grouped(s.HotRows), countCell(s.Lag))
		}
	}
}

// memberStatus adds a section about a cluster's members.
func (r *report) memberStatus(status fanout.Status) {
	if status.Cluster == nil {
		return
	}
	r.section("NODE", "ADDRESS", "HTTP", "VERSION", "SHARDS", "FORWARDS", "PIPELINES", "KAFKA")
	for _, m := range status.Cluster.Members {
		pipelines, kafka := "same", "reached"
		if len(m.PipelinesDiffer) > 0 {
			pipelines = "differ"
		}
		if m.Error != "" {
			kafka = "unknown"
			r.notef("Node %s gave no status, so its shards show as unheld: %s", m.Name, m.Error)
		} else if !m.KafkaReached {
			kafka = "not reached"
		}
		var forwards []string
		for _, f := range status.Forwards {
			if f.Node == m.Name {
				forwards = append(forwards, f.Pipeline)
			}
		}
		r.row(m.Name, m.Address, m.HTTP, m.Version, strconv.Itoa(m.Shards), strings.Join(forwards, ","), pipelines, kafka)
	}
	for _, problem := range status.Cluster.Problems {
		r.notef("Cluster %s: %s", status.Cluster.Name, problem)
	}
}
