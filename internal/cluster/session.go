package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source/kafka"
)

const (
	protocol = "tarn"
	// beatsPerSession is high because a heartbeat is also how a member learns of a rebalance.
	beatsPerSession = 20
	// Changes to the claims go out once there has been none for settleTime, or after maxSettleTime.
	settleTime    = 50 * time.Millisecond
	maxSettleTime = time.Second
	// successorWait is how long a restarted node keeps its units from the others while it has asked for none.
	successorWait = 2 * time.Second
	leaveTimeout  = 2 * time.Second
)

// session keeps this node in Kafka's group. One goroutine runs it.
//
// It sends the group's requests itself. franz-go's consumer joins only for a topic that exists, hides why a session
// ended, and cannot leave during a join or as a static member. Members are static, under their nodes' names,
// so that a node that restarts replaces its dead self without waiting for that session to end.
type session struct {
	link    *kafka.Link
	group   string
	timeout time.Duration
	beat    time.Duration
	self    identity
	holds   *holds
	health  *health
	log     *slog.Logger
	publish func(assignment)
	// digest is what self is to have from the next join. Any goroutine may set it.
	digest atomic.Pointer[string]

	memberID   string
	generation int32 // Kafka's.
	attempts   int64
	last       assignment
	sent       claims
	// joined says that Kafka may count this process as a member.
	joined   bool
	expelled bool
	// awaitUntil is when the leader stops keeping the units of awaited members.
	awaitUntil time.Time
	leads      bool
	// unusable says why this member can do nothing with the group's present assignment.
	unusable error
}

func (s *session) run(ctx context.Context) {
	defer s.leave(context.WithoutCancel(ctx))
	for ctx.Err() == nil {
		err := s.join(ctx)
		if err == nil {
			err = s.stay(ctx)
		}
		switch {
		case err == nil, ctx.Err() != nil, errors.Is(err, kerr.RebalanceInProgress), errors.Is(err, kerr.IllegalGeneration):
		case errors.Is(err, kerr.UnknownMemberID):
			s.memberID, s.expelled = "", true
			s.catchUp(ctx)
		case errors.Is(err, kerr.FencedInstanceID):
			s.standAside(ctx)
		default:
			s.health.report(s.explain(err))
			sleep(ctx, s.beat)
		}
	}
}

// join takes part in one rebalance, and acts on its outcome.
func (s *session) join(ctx context.Context) error {
	s.attempts++
	s.sent, s.self.Digest = s.holds.declare(), *s.digest.Load()
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.ProtocolType = s.group, s.memberID, &s.self.Name, protocol
	// No member has work to finish before it rejoins, so a rebalance waits no longer for one than its session lasts.
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = int32(s.timeout.Milliseconds()), int32(s.timeout.Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocol, Metadata: encode(application{
		identity: s.self, claims: s.sent, Generation: s.last.Generation, Expelled: s.expelled, Attempt: s.attempts,
	})}}
	joined, err := req.RequestWith(ctx, s.link)
	s.joined = s.joined || ctx.Err() != nil
	if err != nil {
		return err
	}
	if joined.ErrorCode == kerr.MemberIDRequired.Code {
		s.memberID = joined.MemberID
		return kerr.RebalanceInProgress
	}
	if err := kerr.ErrorForCode(joined.ErrorCode); err != nil {
		return err
	}
	s.joined, s.memberID, s.generation, s.leads = true, joined.MemberID, joined.Generation, joined.LeaderID == joined.MemberID

	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group, sync.MemberID, sync.InstanceID, sync.Generation = s.group, s.memberID, &s.self.Name, s.generation
	sync.ProtocolType, sync.Protocol = new(protocol), new(protocol)
	if s.leads && !joined.SkipAssignment {
		next := encode(s.lead(joined.Members))
		for _, m := range joined.Members {
			sync.GroupAssignment = append(sync.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: next})
		}
	}
	synced, err := sync.RequestWith(ctx, s.link)
	if err == nil {
		err = kerr.ErrorForCode(synced.ErrorCode)
	}
	if err != nil {
		return err
	}
	return s.accept(synced.MemberAssignment)
}

// lead makes the assignment for the members of a rebalance.
func (s *session) lead(joined []kmsg.JoinGroupResponseMember) assignment {
	var members []application
	refused := map[string]string{}
	present := func(name string) bool {
		return slices.ContainsFunc(members, func(m application) bool { return m.Name == name })
	}
	for _, j := range joined {
		switch m, err := decode[application](j.ProtocolMetadata); {
		case err != nil:
			refused[j.MemberID] = fmt.Sprintf("node %s cannot read its request to join: %v", s.self.Name, err)
		case present(m.Name): // Only where the broker ignores static membership.
			refused[j.MemberID] = fmt.Sprintf("two running nodes are named %s; give each its own cluster.node", m.Name)
		default:
			members = append(members, m)
		}
	}
	// If even the leader was expelled and nothing has happened since, it was Kafka that was away, and the others are on their way back.
	var awaited []seat
	if s.last.Generation == newestGeneration(members) {
		for _, before := range s.last.Seats {
			if !present(before.Name) && (s.expelled || before.Awaited && time.Now().Before(s.awaitUntil)) {
				awaited = append(awaited, before)
			}
		}
	}
	next := assign(members, s.last, awaited)
	next.Generation, next.Refused = max(next.Generation, int64(s.generation)), refused
	return next
}

// accept acts on what the leader sent.
func (s *session) accept(data []byte) error {
	if len(data) == 0 { // This member took another's place in the middle of a rebalance.
		return kerr.RebalanceInProgress
	}
	next, err := decode[assignment](data)
	switch reason := next.Refused[s.memberID]; {
	case err != nil:
		next, s.unusable = assignment{Generation: s.last.Generation}, failure.Fatalf("cannot read the assignment of group %s: %w", s.group, err)
	case reason != "":
		s.unusable = failure.Fatalf("this node is left out of group %s: %s", s.group, reason)
	case next.seatOf(s.self) == nil:
		// Kafka gave this process the place of an earlier one, and with it that one's assignment.
		i := slices.IndexFunc(next.Seats, func(o seat) bool { return o.Name == s.self.Name })
		if i < 0 {
			return kerr.RebalanceInProgress
		}
		s.log.Warn("this node replaces a process of the same name that did not leave the cluster; if that one still runs, give each its own cluster.node",
			"node", s.self.Name, "its_address", next.Seats[i].Address)
		s.unusable = nil
	default:
		s.unusable = nil
	}
	s.adopt(next)
	s.expelled = false
	s.health.report(s.unusable)
	return nil
}

func (s *session) adopt(next assignment) {
	if !slices.ContainsFunc(next.Seats, func(o seat) bool { return o.Awaited }) {
		s.awaitUntil = time.Time{}
	} else if s.awaitUntil.IsZero() || s.expelled {
		s.awaitUntil = time.Now().Add(s.timeout)
	}
	s.last = next
	s.publish(next)
	if lost := s.holds.follow(s.seat()); lost > 0 {
		s.log.Warn("the cluster went on without this node, which gives up what it held", "units", lost)
	}
}

func (s *session) seat() *seat {
	if own := s.last.seatOf(s.self); own != nil {
		return own
	}
	return new(seat)
}

// stay sends heartbeats until there is a reason to join again. Not reaching Kafka is none.
func (s *session) stay(ctx context.Context) error {
	beats := time.NewTicker(s.beat)
	defer beats.Stop()
	// A successor has to join again for a seat of its own. If it first asks for its units, they need not go to others and back.
	successor := s.unusable == nil && s.last.seatOf(s.self) == nil
	settled := time.After(settleTime)
	if successor && len(s.sent.Wants) == 0 {
		settled = time.After(successorWait)
	}
	var firstChange time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.holds.changed:
			if firstChange.IsZero() {
				firstChange = time.Now()
			}
			settled = time.After(min(settleTime, maxSettleTime-time.Since(firstChange)))
		case <-settled:
			firstChange = time.Time{}
			if successor || s.holds.differ(s.sent, s.seat()) || s.self.Digest != *s.digest.Load() {
				return nil
			}
		case now := <-beats.C:
			if s.leads && !s.awaitUntil.IsZero() && now.After(s.awaitUntil) {
				return nil
			}
			err := s.heartbeat(ctx)
			if code, answered := errors.AsType[*kerr.Error](err); ctx.Err() != nil || answered && !code.Retriable {
				return err
			}
			if err != nil {
				s.health.report(s.explain(err))
			} else {
				s.health.report(s.unusable)
			}
		}
	}
}

func (s *session) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout/2)
	defer cancel()
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = s.group, s.memberID, &s.self.Name, s.generation
	resp, err := req.RequestWith(ctx, s.link)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// catchUp yields to an assignment that was made without this node, sooner than a rebalance would tell of it.
func (s *session) catchUp(ctx context.Context) {
	members, _ := s.describe(ctx) // The join that follows meets the same error.
	for _, m := range members {
		if next, err := decode[assignment](m.MemberAssignment); err == nil && next.Generation > s.last.Generation && next.seatOf(s.self) == nil {
			s.adopt(next)
			return
		}
	}
}

// standAside gives way to another process of this node's name for as long as that is a member. Joining would
// throw it out in turn, and so on for ever.
func (s *session) standAside(ctx context.Context) {
	s.memberID, s.joined = "", false
	s.health.report(failure.Fatalf("another running node is named %s and has taken this one's place (%w); stop one of them, or give each its own cluster.node",
		s.self.Name, kerr.FencedInstanceID))
	s.adopt(assignment{Generation: s.last.Generation})
	for ctx.Err() == nil {
		sleep(ctx, s.beat)
		members, err := s.describe(ctx)
		if err == nil && !slices.ContainsFunc(members, func(m kmsg.DescribeGroupsResponseGroupMember) bool {
			return m.InstanceID != nil && *m.InstanceID == s.self.Name
		}) {
			return
		}
	}
}

func (s *session) describe(ctx context.Context) ([]kmsg.DescribeGroupsResponseGroupMember, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout/2)
	defer cancel()
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{s.group}
	resp, err := req.RequestWith(ctx, s.link)
	if err != nil || len(resp.Groups) == 0 || resp.Groups[0].ErrorCode == kerr.GroupIDNotFound.Code {
		return nil, err
	}
	return resp.Groups[0].Members, kerr.ErrorForCode(resp.Groups[0].ErrorCode)
}

func (s *session) leave(ctx context.Context) {
	if !s.joined {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = s.group, s.memberID
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: s.memberID, InstanceID: &s.self.Name}}
	resp, err := req.RequestWith(ctx, s.link)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.UnknownMemberID) {
		s.log.Warn("cannot tell Kafka that this node leaves, so the others take over when its session ends", "error", err)
	}
}

func (s *session) explain(err error) error {
	action := "join group " + s.group
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return failure.Fatalf("%s: Kafka denied access (%w); grant Read and Describe on that group", action, err)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return failure.Fatalf("%s: Kafka refuses a session of %s (%w); set cluster.session_timeout between the brokers' "+
			"group.min.session.timeout.ms and group.max.session.timeout.ms", action, s.timeout, err)
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return failure.Fatalf("%s: something other than tarn uses that group (%w); choose another cluster.name", action, err)
	}
	return s.link.Classify(action, err)
}
