// Package cluster makes nodes a cluster: who belongs to it, who holds which unit of work, how they call
// each other, and the settings that change while they run.
//
// It has no consensus or failure detector of its own: membership and assignment ride Kafka's group protocol.
// Among the members that Kafka counts, a unit has at most one holder. A node that is cut off cannot know that it
// is no longer counted, and keeps what it holds until it hears otherwise, so whatever a holder writes needs a fence of its own.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/tarnstream/tarn/internal/source/kafka"
)

// startTimeout allows for the three seconds that Kafka waits before a new group's first rebalance.
const startTimeout = 5 * time.Second

// Options is what a Group needs.
type Options struct {
	Settings Settings
	Kafka    kafka.Settings
	// Insecure allows listening beyond loopback without a secret and TLS.
	Insecure bool
	// Version is tarn's.
	Version string
	// Digest stands for the pipelines, as NAME=HASH,NAME=HASH.
	Digest string
	// Reads are words for what this node understands; see AllRead.
	Reads []string
	Log   *slog.Logger
}

// Group is this node's membership of a cluster. It is safe for concurrent use.
type Group struct {
	settings Settings
	name     string
	log      *slog.Logger
	link     *kafka.Link
	server   *grpc.Server
	peers    *peers
	holds    *holds
	session  *session
	topic    *topic
	view     atomic.Pointer[view]

	stop    context.CancelFunc
	loops   sync.WaitGroup
	serving sync.WaitGroup
	closed  sync.Once
}

// New checks the options. Nothing listens or connects before Start.
func New(o Options) (*Group, error) {
	s := o.Settings
	if !s.On() {
		return nil, errors.New("cluster.name is missing; give every node of the cluster the same one")
	}
	if err := s.Validate(); err != nil {
		return nil, err
	}
	err := s.ValidatePort(o.Insecure)
	if err != nil {
		return nil, err
	}
	g := &Group{settings: s, name: s.NodeName(), log: o.Log, holds: newHolds(s.NodeName()), stop: func() {}}
	if g.log == nil {
		g.log = slog.New(slog.DiscardHandler)
	}
	if g.peers, err = newPeers(s); err != nil {
		return nil, err
	}
	if g.server, err = newServer(s, g.log); err != nil {
		return nil, err
	}
	if g.link, err = kafka.NewLink(o.Kafka, g.log); err != nil {
		return nil, fmt.Errorf("a cluster needs Kafka: %w", err)
	}
	g.topic = newTopic(g.link, s.topic(), g.log)
	g.session = &session{
		link: g.link, group: s.groupID(), timeout: s.sessionTimeout(), holds: g.holds, log: g.log, publish: g.publish,
		beat:   min(s.sessionTimeout()/beatsPerSession, time.Second),
		self:   identity{Name: g.name, Process: rand.Text(), Version: o.Version, Digest: o.Digest, Reads: slices.Clone(o.Reads)},
		health: newHealth(g.log, "this node is out of touch with its cluster, and keeps trying", "this node is in touch with its cluster again"),
	}
	g.session.digest.Store(&o.Digest)
	g.view.Store(newView(assignment{}, g.session.self))
	return g, nil
}

// RegisterService offers a service to the other members. Call it before Start.
func (g *Group) RegisterService(desc *grpc.ServiceDesc, impl any) {
	g.server.RegisterService(desc, impl)
}

// Start opens the port, and waits a few seconds at most to read the live settings and to join. It fails if Kafka refuses;
// if Kafka is away, the node starts alone and keeps trying. The group outlives ctx: call Close, also after an error.
func (g *Group) Start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", g.settings.listen())
	if err != nil {
		return fmt.Errorf("cluster.listen: %w; choose another address", err)
	}
	if g.session.self.Address, err = g.settings.advertised(listener.Addr().(*net.TCPAddr).Port, os.Hostname); err != nil {
		return errors.Join(err, listener.Close())
	}
	g.publish(assignment{})
	g.serving.Go(func() {
		if err := g.server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			g.log.Error("the cluster's port has closed; restart this node", "error", err)
		}
	})
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	g.stop = stop
	g.loops.Go(func() { g.session.run(running) })
	g.loops.Go(func() { g.topic.run(running) })

	bounded, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := g.topic.health.await(bounded); err != nil {
		return err
	}
	if err := g.session.health.await(bounded); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// Close leaves the group at once, and ends all calls. Release the units first, or others take them over uncommitted.
func (g *Group) Close() {
	g.closed.Do(func() {
		g.holds.close()
		g.stop()
		g.loops.Wait()
		g.link.Close()
		g.peers.keep(nil)
		g.server.Stop()
		g.serving.Wait()
	})
}

// publish is called by one goroutine at a time.
func (g *Group) publish(a assignment) {
	self := g.session.self
	reachable := []identity{self}
	for _, s := range a.Seats {
		if s.Name != self.Name {
			reachable = append(reachable, s.identity)
		}
	}
	g.peers.keep(reachable)
	names := g.Names()
	next := newView(a, self)
	before := g.view.Swap(next)
	if now := g.Names(); !slices.Equal(names, now) || before.generation == 0 && next.generation > 0 {
		g.log.Info("the cluster's members have changed", "members", now, "generation", next.generation)
	}
	for _, problem := range next.problems {
		if !slices.Contains(before.problems, problem) {
			g.log.Warn(problem)
		}
	}
}

// SetDigest tells the others that this node's pipelines have changed. That takes a rebalance, which moves no unit by itself.
func (g *Group) SetDigest(digest string) {
	g.session.digest.Store(&digest)
	g.holds.signal()
}

// Self returns this node's name.
func (g *Group) Self() string { return g.name }

// Names returns the members' names, sorted. This node is always among them.
func (g *Group) Names() []string {
	members := g.view.Load().members
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}

// Owner returns the member that a unit is assigned to, or that is still handing it over.
func (g *Group) Owner(unit string) (member string, ok bool) {
	member, ok = g.view.Load().owners[unit]
	return member, ok
}

// AllRead reports whether every member has that word among its Options.Reads.
func (g *Group) AllRead(word string) bool {
	return !slices.ContainsFunc(g.view.Load().members, func(m Member) bool { return !slices.Contains(m.Reads, word) })
}

// Roster describes the cluster.
func (g *Group) Roster() Roster {
	v := g.view.Load()
	r := Roster{Cluster: g.settings.Name, Self: g.name, Generation: v.generation, Changed: v.made, Members: slices.Clone(v.members)}
	reached, err := g.session.health.state()
	if err == nil { // Otherwise the topic's error is likely to be the same.
		_, err = g.topic.health.state()
	}
	if err != nil {
		r.Problems = []string{err.Error()}
	} else if v.generation == 0 {
		r.Problems = []string{"this node has not joined its cluster yet"}
	}
	r.KafkaReached, r.Problems = reached, append(r.Problems, v.problems...)
	return r
}

// Hold asks for a unit, and returns once this node has it. If onlyNode is set, no other node is given it.
// held ends with ctx, or with the cause ErrMoved, ErrLost or ErrClosed. The unit goes to another node only after release,
// which must be called in every case. To stay a candidate for it, call Hold again at once.
func (g *Group) Hold(ctx context.Context, unit, onlyNode string) (held context.Context, release func(), err error) {
	return g.holds.hold(ctx, unit, onlyNode)
}

// Conn returns the connection to a member, which may be this node. Ask for it anew for each call: it ends with
// the member's process. A member that is gone, silent or out of reach gives the code Unavailable.
func (g *Group) Conn(member string) (grpc.ClientConnInterface, error) {
	known, err := g.peers.find(member)
	if err != nil {
		return nil, err
	}
	return known, nil
}

// Live returns the cluster's live settings.
func (g *Group) Live() *Live { return g.topic.live }
