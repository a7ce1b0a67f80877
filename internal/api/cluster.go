package api

import (
	"context"

	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
)

// Cluster is an Ingester that acts on every member of a cluster. Health and metrics are about this node alone.
type Cluster interface {
	Ingester
	Local() *ingest.Ingester
	Survey(ctx context.Context) (fanout.Status, error)
	Roster() fanout.Roster
	Serving() error
	OtherBrokers(ctx context.Context) []string
	Spare(ctx context.Context, table string) (release func(), unanswered []string)
}

// survey returns the status, with the members if there are any.
func survey(ctx context.Context, in Ingester) (fanout.Status, error) {
	if members, ok := in.(Cluster); ok {
		return members.Survey(ctx)
	}
	status, err := in.Status(ctx)
	return fanout.Status{Status: status}, err
}

var (
	clusterMembers    = newMetric("tarn_cluster_members", "Members that this node knows of, itself included.")
	clusterShards     = newMetric("tarn_cluster_shards_held", "Shards that are assigned to this node.")
	clusterRebalances = newMetric("tarn_cluster_rebalances_total", "Rebalances since the cluster was formed, as far as this node has heard.")
	clusterKafka      = newMetric("tarn_cluster_kafka_reached", "1 if the group's coordinator answered this node's last request.")
	clusterDiffering  = newMetric("tarn_cluster_members_differing", "Members whose pipelines differ from this node's.")
)

func (s sampler) roster(r fanout.Roster) {
	differing := 0.0
	for _, m := range r.Members {
		differing += oneIf(len(m.PipelinesDiffer) > 0)
	}
	s.send(clusterMembers, float64(len(r.Members)))
	s.send(clusterShards, float64(r.Self().Shards))
	s.send(clusterRebalances, float64(r.Generation))
	s.send(clusterKafka, oneIf(r.Self().KafkaReached))
	s.send(clusterDiffering, differing)
}
