package fanout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/ingest"
)

// catalogPatience is how long a member's status waits for the catalog.
const catalogPatience = 2 * time.Second

// Status is ingest's, and in a cluster its members too.
type Status struct {
	ingest.Status
	Cluster *Roster `json:"cluster,omitempty"`
}

// Unanswered returns the members that gave no status.
func (s Status) Unanswered() []Member {
	if s.Cluster == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Cluster.Members), func(m Member) bool { return m.Error == "" })
}

// Roster is the cluster as one node knows it.
type Roster struct {
	Name string `json:"name"`
	// Node is the one that was asked.
	Node string `json:"node"`
	// Generation rises with each rebalance, and is 0 until that node has joined.
	Generation int64    `json:"generation"`
	Members    []Member `json:"members"`
	Problems   []string `json:"problems"`
}

// Member is one node.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// HTTP is where clients reach it, if they can.
	HTTP    string `json:"http,omitempty"`
	Version string `json:"version"`
	// Shards counts those that are assigned to it.
	Shards int `json:"shards"`
	// PipelinesDiffer names the pipelines that it does not have as the asked node does.
	PipelinesDiffer []string `json:"pipelines_differ"`
	KafkaReached    bool     `json:"kafka_reached"`
	// Error says why its own status is missing. HTTP and KafkaReached are then unknown.
	Error string `json:"error,omitempty"`
}

// memberStatus is what a member says of itself.
type memberStatus struct {
	ingest.Status
	HTTP         string `json:"http"`
	KafkaReached bool   `json:"kafka_reached"`
}

var (
	statusOp = peerOp[struct{}, memberStatus]{"Status", questionPatience, func(ctx context.Context, c *Cluster, _ struct{}) (memberStatus, error) {
		status, err := c.localStatus(ctx)
		return memberStatus{status, *c.http.Load(), c.members.Roster().KafkaReached}, err
	}}
	brokerOp = peerOp[struct{}, string]{"Broker", questionPatience, func(_ context.Context, c *Cluster, _ struct{}) (string, error) {
		return *c.http.Load(), c.Serving()
	}}
)

func (c *Cluster) localStatus(ctx context.Context) (ingest.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogPatience)
	defer cancel()
	return c.local.Status(ctx)
}

// Status merges the statuses of the members that answer. Survey also names the others.
func (c *Cluster) Status(ctx context.Context) (ingest.Status, error) {
	status, err := c.Survey(ctx)
	return status.Status, err
}

// Survey describes the tables and the members. It fails only if no member can say anything.
func (c *Cluster) Survey(ctx context.Context) (Status, error) {
	roster, changed, asked := c.Roster(), c.members.Roster().Changed, time.Now()
	names := make([]string, len(roster.Members))
	for i, m := range roster.Members {
		names[i] = m.Name
	}
	answers := statusOp.onEach(ctx, c, names, struct{}{})
	var statuses []ingest.Status
	for i, a := range answers {
		if m := &roster.Members[i]; a.err != nil {
			m.Error, changed = a.err.Error(), asked // It may have held its shards until now.
		} else {
			m.HTTP, m.KafkaReached, statuses = a.result.HTTP, a.result.KafkaReached, append(statuses, a.result.Status)
		}
	}
	if len(statuses) == 0 {
		_, err := gather(answers)
		return Status{}, err
	}
	return Status{ingest.MergeStatus(statuses, changed), &roster}, nil
}

// Roster asks no other member, so only this one has its KafkaReached.
func (c *Cluster) Roster() Roster {
	known := c.members.Roster()
	roster := Roster{Name: known.Cluster, Node: known.Self, Generation: known.Generation, Problems: append([]string{}, known.Problems...)}
	for _, m := range known.Members {
		roster.Members = append(roster.Members, Member{
			Name: m.Name, Address: m.Address, Version: m.Version, Shards: countShards(m),
			PipelinesDiffer: append([]string{}, m.Differs...), KafkaReached: m.Name == known.Self && known.KafkaReached,
		})
	}
	return roster
}

func countShards(m cluster.Member) int {
	return len(slices.DeleteFunc(slices.Clone(m.Units), func(unit string) bool { return strings.HasPrefix(unit, "forward:") }))
}

// Self returns this node's entry.
func (r Roster) Self() Member {
	return r.Members[slices.IndexFunc(r.Members, func(m Member) bool { return m.Name == r.Node })]
}

// Local returns this node's own part.
func (c *Cluster) Local() *ingest.Ingester { return c.local }

// Advertise sets the HOST:PORT at which clients reach this node.
func (c *Cluster) Advertise(address string) { c.http.Store(&address) }

// Stopping has this node turn clients to the others.
func (c *Cluster) Stopping() { c.stopping.Store(true) }

// Serving says why clients should not come to this node, or returns nil.
func (c *Cluster) Serving() error {
	if c.stopping.Load() {
		return errors.New("the node is stopping")
	}
	if r := c.members.Roster(); r.Generation == 0 {
		return fmt.Errorf("the node has not joined cluster %s yet. %s", r.Cluster, strings.Join(r.Problems, "; "))
	}
	return nil
}

// OtherBrokers returns the HTTP addresses of the other members that take queries now.
func (c *Cluster) OtherBrokers(ctx context.Context) (addresses []string) {
	for _, a := range brokerOp.onEach(ctx, c, c.others(), struct{}{}) {
		if a.err == nil && a.result != "" {
			addresses = append(addresses, a.result)
		}
	}
	return addresses
}
