package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func wantMovedOnly(t *testing.T, before, after map[string]string, member string) {
	t.Helper()
	for name := range before {
		if before[name] != after[name] && before[name] != member && after[name] != member {
			t.Errorf("%s moved from %s to %s", name, before[name], after[name])
		}
	}
}

func TestJoinAndLeaveMoveOnlyWhatTheyMust(t *testing.T) {
	s := newSite(t)
	units := append(shards("orders", 6), shards("items", 3)...)
	a, b := s.start("a"), s.start("b")
	a.work(units...)
	b.work(units...)
	two := s.settle(units, a, b)

	c := s.start("c")
	stop := c.work(units...)
	three := s.settle(units, a, b, c)
	wantMovedOnly(t, two, three, "c")
	if got := b.Names(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("the names are %v", got)
	}

	stop()
	c.Close() // Its session would outlast the test's patience.
	wantMovedOnly(t, three, s.settle(units, a, b), "c")
	s.wantNoOverlap()
	if _, _, err := c.Hold(t.Context(), "orders/0", ""); !errors.Is(err, ErrClosed) {
		t.Errorf("Hold after Close: %v", err)
	}
}

func TestAUnitIsAssignedOnlyAfterItsRelease(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	held, release, err := a.Hold(t.Context(), "forward:audit", "")
	must(t, err)
	granted := make(chan error, 1)
	go func() {
		_, _, err := b.Hold(t.Context(), "forward:audit", "b")
		granted <- err
	}()
	eventually(t, "a is told to hand over", func() bool { return held.Err() != nil })
	if cause := context.Cause(held); !errors.Is(cause, ErrMoved) {
		t.Fatalf("it ended with %v", cause)
	}

	// The hand-over outlasts other rebalances.
	c := s.start("c")
	_, _, err = c.Hold(t.Context(), "other/0", "")
	must(t, err)
	eventually(t, "b has heard of that", func() bool { _, ok := b.Owner("other/0"); return ok })
	if first := b.Roster().Members[0]; len(granted) > 0 || !slices.Equal(first.Leaving, []string{"forward:audit"}) {
		t.Fatalf("before the release, b was granted %d units and a is %+v", len(granted), first)
	}
	release()
	eventually(t, "b has it", func() bool { return len(granted) > 0 })
	must(t, <-granted)
}

func TestAUnitPinnedElsewhereIsNotAskedFor(t *testing.T) {
	s := newSite(t)
	a := s.start("a")
	ctx, cancel := context.WithCancel(t.Context())
	waited := make(chan error)
	go func() {
		_, _, err := a.Hold(ctx, "forward:audit", "b")
		waited <- err
	}()
	_, _, err := a.Hold(t.Context(), "forward:mine", "a")
	must(t, err)
	if owner, ok := a.Owner("forward:audit"); ok {
		t.Errorf("%s owns it", owner)
	}
	cancel()
	if err := <-waited; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestManyHoldsCostFewRebalances(t *testing.T) {
	s := newSite(t)
	var units []string
	for i := range 500 {
		units = append(units, "table"+strconv.Itoa(i)+"/0")
	}
	a, _, _ := s.trio(units)
	if generation := a.Roster().Generation; generation > 20 {
		t.Errorf("it took %d rebalances", generation)
	}
	s.wantNoOverlap()
}

func TestASilentNodeLosesItsUnitsAndYieldsOnItsReturn(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a session to end")
	}
	s := newSite(t)
	units := shards("orders", 6)
	a, b, c := s.start("a", shortSession), s.start("b"), s.start("c") // The leader is the one to go.
	for _, n := range []*node{a, b, c} {
		n.work(units...)
	}
	before := s.settle(units, a, b, c)
	lost := s.ended(ErrLost)

	s.cutOff("a")
	wantMovedOnly(t, before, s.settle(units, b, c), "a")
	if r := a.Roster(); r.KafkaReached || len(r.Members) != 3 || s.ended(ErrLost) != lost {
		t.Fatalf("a node that is cut off should keep what it knows; it has %+v", r)
	}

	// While b is silent no rebalance can end, so a has to find out without one.
	s.cutOff("b")
	eventually(t, "a has given up its units", func() bool { return s.ended(ErrLost) == lost+2 })
	s.cutOff()
	s.settle(units, a, b, c)
}

func TestAnOutageOfKafkaMovesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for sessions to end")
	}
	s := newSite(t)
	units := shards("orders", 6)
	a, b, c := s.trio(units, shortSession)
	before := s.settle(units, a, b, c)
	ends := s.ended(ErrLost) + s.ended(ErrMoved)

	s.cutOff("*")
	eventually(t, "every session has ended", func() bool { return len(s.kafka.GroupInfo(testGroup).Members) == 0 })
	if r := b.Roster(); r.KafkaReached || !b.reports("no answer from Kafka") || len(r.Members) != 3 {
		t.Fatalf("during the outage, b has %+v", r)
	}

	// They return one at a time, and c not at all.
	generation := a.Roster().Generation
	s.cutOff("a", "c")
	eventually(t, "b is back", func() bool { return b.Roster().Generation > generation })
	s.cutOff("c")
	eventually(t, "a is back", func() bool { return a.Roster().Generation > generation })
	wantMovedOnly(t, before, s.settle(units, a, b), "c")
	if now := s.ended(ErrLost) + s.ended(ErrMoved); now != ends {
		t.Errorf("%d units were given up", now-ends)
	}
}

func TestANodeStartsWithoutKafka(t *testing.T) {
	s := newSite(t)
	s.cutOff("*")
	a := s.start("a")
	if r := a.Roster(); r.KafkaReached || r.Generation != 0 || !slices.Equal(a.Names(), []string{"a"}) {
		t.Fatalf("it has %+v", r)
	}
	a.work("orders/0")
	s.cutOff()
	s.settle([]string{"orders/0"}, a)
	must(t, a.Live().Set(t.Context(), "k", "v"))
	eventually(t, "it has no problem", func() bool { return len(a.Roster().Problems) == 0 && a.Roster().KafkaReached })
}

// To Kafka a second process of one name is a restart, so this shows too that a restart waits for no session to end.
func TestTheLaterOfTwoNodesWithOneNameTakesItsPlace(t *testing.T) {
	for _, name := range []string{"a", "b"} { // The leader, and a follower.
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			units := shards("orders", 4)
			nodes := map[string]*node{"a": s.start("a"), "b": s.start("b")}
			nodes["a"].work(units...)
			nodes["b"].work(units...)
			s.settle(units, nodes["a"], nodes["b"])

			earlier, later := nodes[name], s.start(name)
			stop := later.work(units...)
			eventually(t, "the earlier one stands aside", func() bool { return s.ended(ErrLost) == 2 })
			if !earlier.reports("another running node is named "+name) || !earlier.logged("give each its own cluster.node") {
				t.Errorf("it reports %q", earlier.Roster().Problems)
			}
			nodes[name] = later
			s.settle(units, nodes["a"], nodes["b"])

			stop()
			later.Close()
			nodes[name] = earlier
			s.settle(units, nodes["a"], nodes["b"])
		})
	}
}

// Apache Kafka, unlike kfake, answers a restarted member with its old assignment and starts no rebalance.
func TestARestartedNodeAsksForItsUnitsBeforeItRebalances(t *testing.T) {
	s := newSite(t)
	s.kafka.ControlKey(int16(kmsg.SyncGroup), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.SyncGroupResponse)
		resp.MemberAssignment = encode(assignment{Generation: 40, Seats: []seat{{identity: identity{Name: "a", Process: "dead"}, Units: []string{"t/0"}}}})
		return resp, nil, true
	})
	a := s.start("a")
	if owner, ok := a.Owner("t/0"); ok || a.Roster().Generation != 40 || !a.logged("replaces a process of the same name") {
		t.Fatalf("the owner is %q, and it has %+v", owner, a.Roster())
	}
	_, _, err := a.Hold(t.Context(), "t/0", "")
	must(t, err)
	if generation := a.Roster().Generation; generation != 41 {
		t.Errorf("it got the unit in generation %d", generation)
	}
}

func TestMembersCompareWhatTheyRunAndRead(t *testing.T) {
	s := newSite(t)
	a := s.start("a", func(o *Options) {
		o.Version, o.Digest, o.Reads = "2", "shop=1,audit=2,same=3", []string{"json", "proto"}
	})
	if !a.AllRead("proto") {
		t.Error("alone, it reads what it reads")
	}
	b := s.start("b", func(o *Options) { o.Version, o.Digest, o.Reads = "1", "same=3,shop=9", []string{"json"} })
	s.settle(nil, a, b)
	const warning = "the pipelines of nodes a and b differ: audit, shop;"
	for _, n := range []*node{a, b} {
		eventually(t, "it warns", func() bool { return n.logged(warning) && n.reports(warning) })
		if !n.AllRead("json") || n.AllRead("proto") {
			t.Errorf("%s: json %t, proto %t", n.Self(), n.AllRead("json"), n.AllRead("proto"))
		}
	}
	if other := a.Roster().Members[1]; other.Version != "1" || !slices.Equal(other.Differs, []string{"audit", "shop"}) {
		t.Errorf("b is %+v", other)
	}
	b.Close()
	eventually(t, "b no longer counts", func() bool { return a.AllRead("proto") && len(a.Roster().Problems) == 0 })
}

func TestStartSaysWhatKafkaRefuses(t *testing.T) {
	for _, c := range []struct {
		key  kmsg.Key
		code *kerr.Error
		want string
	}{
		{kmsg.FindCoordinator, kerr.GroupAuthorizationFailed, "grant Read and Describe on that group"},
		{kmsg.JoinGroup, kerr.GroupAuthorizationFailed, "join group " + testGroup + ": Kafka denied access"},
		{kmsg.JoinGroup, kerr.InvalidSessionTimeout, "set cluster.session_timeout"},
		{kmsg.Metadata, kerr.TopicAuthorizationFailed, "grant Describe, Read and Write on that topic"},
		{kmsg.Fetch, kerr.TopicAuthorizationFailed, "read topic " + testTopic + ": Kafka denied access"},
		{kmsg.CreateTopics, kerr.TopicAuthorizationFailed, "--create --topic " + testTopic + " --partitions 1 --config cleanup.policy=compact"},
	} {
		t.Run(c.key.Name()+" "+c.code.Message, func(t *testing.T) {
			s := newSite(t)
			s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{c.key}, Err: c.code, Count: -1})
			wantError(t, s.prepare("a").Start(t.Context()), c.want)
		})
	}
}

func TestAFailureThatShouldHavePassedIsLogged(t *testing.T) {
	s := newSite(t)
	s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	a := s.prepare("a")
	ctx, giveUp := context.WithCancel(t.Context())
	started := make(chan error)
	go func() { started <- a.Start(ctx) }()
	eventually(t, "it has tried", func() bool { return a.reports("COORDINATOR_LOAD_IN_PROGRESS") })
	giveUp()
	if err := <-started; !errors.Is(err, context.Canceled) || !a.logged("COORDINATOR_LOAD_IN_PROGRESS") {
		t.Errorf("Start returned %v, or logged nothing", err)
	}
}

func TestNewerMessagesAreRefused(t *testing.T) {
	s := newSite(t)
	a := s.prepare("a").session
	a.memberID = "a-1"
	newer := encode(application{identity: identity{Name: "b"}})
	newer[0]++
	next := a.lead([]kmsg.JoinGroupResponseMember{
		{MemberID: "a-1", ProtocolMetadata: encode(application{identity: a.self, claims: claims{Wants: []string{"t/0"}}})},
		{MemberID: "b-1", ProtocolMetadata: newer},
	})
	if len(next.Seats) != 1 || !slices.Equal(slices.Collect(maps.Keys(next.Refused)), []string{"b-1"}) {
		t.Fatalf("the leader made %+v", next)
	}
	wantError(t, errors.New(next.Refused["b-1"]), "node a cannot read", "version 2", "upgrade tarn")

	data := encode(next)
	must(t, a.accept(data))
	held, _, err := a.holds.hold(t.Context(), "t/0", "")
	must(t, err)
	data[0]++
	must(t, a.accept(data))
	wantError(t, a.unusable, "cannot read the assignment", "version 2", "upgrade tarn")
	if cause := context.Cause(held); !errors.Is(cause, ErrLost) {
		t.Errorf("with no assignment that it can read, its unit ended with %v", cause)
	}
}
