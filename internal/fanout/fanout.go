// Package fanout runs an operator's commands on every member of a cluster, and makes one answer of theirs.
//
// A member that does not answer is named. A command succeeds only if each shard
// that it is about stayed with one member while that member ran it.
package fanout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/ingest"
)

// How long a member may send nothing, not even a pulse.
const (
	questionPatience = 3 * time.Second
	commandPatience  = 10 * time.Second
)

// Cluster has the operations of an ingester, for all members together.
type Cluster struct {
	local   *ingest.Ingester
	members *cluster.Group

	http     atomic.Pointer[string]
	stopping atomic.Bool
}

// New also lets the other members reach local. The group must not have been started.
func New(local *ingest.Ingester, members *cluster.Group) *Cluster {
	c := &Cluster{local: local, members: members}
	c.http.Store(new(""))
	members.RegisterService(&grpc.ServiceDesc{ServiceName: peerService, HandlerType: (*any)(nil), Streams: []grpc.StreamDesc{
		statusOp.serve(c), brokerOp.serve(c), offsetsOp.serve(c), spoolsOp.serve(c), c.serveSpare(),
		pauseOp.serve(c), resumeOp.serve(c), commitOp.serve(c), compactOp.serve(c), resetOp.serve(c), replayOp.serve(c),
		reingestOp.serve(c), reloadOp.serve(c),
	}}, c)
	return c
}

// answer is what one member made of an operation.
type answer[Result any] struct {
	member string
	result Result
	err    error
}

func (c *Cluster) others() []string {
	return slices.DeleteFunc(c.members.Names(), func(name string) bool { return name == c.members.Self() })
}

// ofIngester makes an operation of an ingester's method.
func ofIngester[Args, Result any](name string, patience time.Duration, run func(*ingest.Ingester, context.Context, Args) (Result, error)) peerOp[Args, Result] {
	return peerOp[Args, Result]{name, patience, func(ctx context.Context, c *Cluster, args Args) (Result, error) { return run(c.local, ctx, args) }}
}

// on runs the operation on one member, which may be this one.
func (op peerOp[Args, Result]) on(ctx context.Context, c *Cluster, member string, args Args) answer[Result] {
	a := answer[Result]{member: member}
	if member == c.members.Self() {
		a.result, a.err = op.run(ctx, c, args)
	} else {
		a.result, a.err = op.call(ctx, c.members, member, args)
	}
	return a
}

// onAll runs the operation on all members at once.
func (op peerOp[Args, Result]) onAll(ctx context.Context, c *Cluster, args Args) []answer[Result] {
	return op.onEach(ctx, c, c.members.Names(), args)
}

func (op peerOp[Args, Result]) onEach(ctx context.Context, c *Cluster, names []string, args Args) []answer[Result] {
	answers := make([]answer[Result], len(names))
	var asking sync.WaitGroup
	for i, member := range names {
		asking.Go(func() { answers[i] = op.on(ctx, c, member, args) })
	}
	asking.Wait()
	return answers
}

// gather returns the results of the members that answered, and an error that names each that failed.
// A name that only some members know is no failure, as the others may have yet to find its topic.
func gather[Result any](answers []answer[Result]) (results []Result, _ error) {
	known := slices.ContainsFunc(answers, func(a answer[Result]) bool { return !isSilence(a.err) && !errors.Is(a.err, ingest.ErrUnknown) })
	var errs []error
	for _, a := range answers {
		switch {
		case isSilence(a.err):
			errs = append(errs, kindedErrorf(ingest.ErrNotRunning, "node %s did not answer: %v", a.member, a.err))
			continue
		case known && errors.Is(a.err, ingest.ErrUnknown):
			continue
		case a.err != nil:
			errs = append(errs, fmt.Errorf("node %s: %w", a.member, a.err))
		}
		results = append(results, a.result)
	}
	if len(errs) == 0 {
		return results, nil
	}
	first := answers[0].err
	differs := func(a answer[Result]) bool { return a.err == nil || isSilence(a.err) || a.err.Error() != first.Error() }
	if first != nil && !slices.ContainsFunc(answers, differs) {
		return results, first // It is about the request.
	}
	return results, errors.Join(errs...)
}
