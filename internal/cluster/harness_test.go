package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	patience   = 30 * time.Second
	testSecret = "0123456789abcdef"
	testTopic  = "_tarn-test.settings"
	testGroup  = "tarn-test.cluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// site is a broker that nodes can be cut off from, and a record of who held what.
type site struct {
	*testing.T
	kafka *kfake.Cluster

	mu       sync.Mutex
	cut      []string // Names of nodes; "*" is everything.
	holders  map[string][]string
	overlaps []string
	ends     map[error]int
}

func newSite(t *testing.T) *site {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second), kfake.GroupMaxSessionTimeout(time.Minute))
	must(t, err)
	t.Cleanup(broker.Close)
	s := &site{T: t, kafka: broker, holders: map[string][]string{}, ends: map[error]int{}}
	broker.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		from := new("")
		switch r := req.(type) {
		case *kmsg.JoinGroupRequest:
			from = r.InstanceID
		case *kmsg.SyncGroupRequest:
			from = r.InstanceID
		case *kmsg.HeartbeatRequest:
			from = r.InstanceID
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if slices.Contains(s.cut, "*") || slices.Contains(s.cut, *from) {
			return nil, errors.New("cut off"), true
		}
		return nil, nil, false
	})
	return s
}

func (s *site) cutOff(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = names
}

// node is a Group and its log.
type node struct {
	*Group
	site *site

	mu   sync.Mutex
	text bytes.Buffer
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.text.Write(p)
}

func (n *node) logged(part string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.text.String(), part)
}

func (n *node) reports(part string) bool {
	return strings.Contains(strings.Join(n.Roster().Problems, "\n"), part)
}

func shortSession(o *Options) { o.Settings.SessionTimeout = unit.Duration(3 * time.Second) }

// prepare makes a node whose session is too long to end by accident, and which still learns of rebalances quickly.
func (s *site) prepare(name string, changes ...func(*Options)) *node {
	s.Helper()
	n := &node{site: s}
	o := Options{
		Settings: Settings{Name: "test", Node: name, Listen: "127.0.0.1:0", Secret: testSecret, SessionTimeout: unit.Duration(time.Minute)},
		Kafka:    kafka.Settings{Brokers: s.kafka.ListenAddrs()},
		Log:      slog.New(slog.NewTextHandler(n, nil)),
	}
	for _, change := range changes {
		change(&o)
	}
	var err error
	n.Group, err = New(o)
	must(s, err)
	n.session.beat = 20 * time.Millisecond
	s.Cleanup(func() {
		n.Close()
		if s.Failed() {
			s.Logf("node %s: %+v\n%s", name, n.Roster(), &n.text)
		}
	})
	return n
}

func (s *site) start(name string, changes ...func(*Options)) *node {
	s.Helper()
	n := s.prepare(name, changes...)
	must(s, n.Start(s.Context()))
	return n
}

func shards(table string, count int) (units []string) {
	for i := range count {
		units = append(units, fmt.Sprintf("%s/%d", table, i))
	}
	return units
}

// work holds units as ingest does, again and again, until the test ends or stop is called.
func (n *node) work(units ...string) (stop func()) {
	s := n.site
	ctx, cancel := context.WithCancel(s.Context())
	var workers sync.WaitGroup
	for _, name := range units {
		workers.Go(func() {
			for {
				held, release, err := n.Hold(ctx, name, "")
				if err != nil {
					return
				}
				s.mu.Lock()
				if s.holders[name] = append(s.holders[name], n.Self()); len(s.holders[name]) > 1 {
					s.overlaps = append(s.overlaps, name)
				}
				s.mu.Unlock()
				<-held.Done()
				s.mu.Lock()
				at := slices.Index(s.holders[name], n.Self())
				s.holders[name] = slices.Delete(s.holders[name], at, at+1)
				s.ends[context.Cause(held)]++
				s.mu.Unlock()
				release()
			}
		})
	}
	stop = func() {
		cancel()
		workers.Wait()
	}
	s.Cleanup(stop)
	return stop
}

// settle waits until those are the members, and each holds what they all say it does, which is its fair share.
func (s *site) settle(units []string, nodes ...*node) map[string]string {
	s.Helper()
	var owners map[string]string
	eventually(s, "the nodes agree", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		owners = map[string]string{}
		loads := map[string]int{}
		for _, name := range units {
			owners[name], _ = nodes[0].Owner(name)
			loads[owners[name]]++
			for _, n := range nodes {
				if owner, _ := n.Owner(name); owner != owners[name] || !slices.Contains(s.holders[name], owner) {
					return false
				}
			}
		}
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			r, extra := n.Roster(), loads[n.Self()]-len(units)/len(nodes)
			return len(r.Members) != len(nodes) || r.Generation != nodes[0].Roster().Generation || r.Generation == 0 || extra < 0 || extra > 1
		})
	})
	return owners
}

// trio starts a, b and c, which share those units.
func (s *site) trio(units []string, changes ...func(*Options)) (a, b, c *node) {
	s.Helper()
	a, b, c = s.start("a", changes...), s.start("b", changes...), s.start("c", changes...)
	for _, n := range []*node{a, b, c} {
		n.work(units...)
	}
	s.settle(units, a, b, c)
	return a, b, c
}

func (s *site) ended(cause error) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ends[cause]
}

func (s *site) wantNoOverlap() {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.overlaps) > 0 {
		s.Errorf("two nodes held %v at once", s.overlaps)
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}
