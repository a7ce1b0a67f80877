package query

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tarnstream/tarn/internal/query/wire"
)

const (
	// defaultPatience is how long a member may stay silent before a query does without it.
	defaultPatience = 3 * time.Second
	// doubtTime is how long a member that failed gets no work that another can do, unless it is heard from.
	doubtTime = 15 * time.Second
)

// anySize is for replies that list a table's files.
var anySize = grpc.MaxCallRecvMsgSize(math.MaxInt32)

// Members are the nodes of a cluster, as this one sees them now.
type Members interface {
	Self() string
	// Names lists the live members, this one too.
	Names() []string
	// Owner returns the member that holds a table.Unit.
	Owner(unit string) (member string, ok bool)
	// AllRead reports whether every member says that it reads something, such as wire.ReadsProto.
	AllRead(word string) bool
	Conn(member string) (grpc.ClientConnInterface, error)
}

// setback is a failure that a query may get past by starting over.
type setback struct {
	without string // The member to leave out then, if any.
	cause   error
}

func (s *setback) Error() string { return s.cause.Error() }

// peers is how an engine calls the other members.
type peers struct {
	Members
	patience time.Duration

	mu      sync.Mutex
	doubted map[string]time.Time // When each last failed.
}

func (p *peers) client(member string) (wire.ServerClient, error) {
	conn, err := p.Conn(member)
	if err != nil {
		return nil, err
	}
	return wire.NewServerClient(conn), nil
}

func (p *peers) doubts(member string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	since, ok := p.doubted[member]
	return ok && time.Since(since) < doubtTime
}

// trusted returns the members that have not failed of late.
func (p *peers) trusted() []string { return slices.DeleteFunc(slices.Clone(p.Names()), p.doubts) }

// judge notes how a call went, and returns its error in a query's terms. ctx is the query's.
func (p *peers) judge(ctx context.Context, member string, err error) error {
	if deadline, ok := ctx.Deadline(); ok && status.Code(err) == codes.DeadlineExceeded && time.Until(deadline) < p.patience/10 {
		<-ctx.Done() // The member's clock was first to say so.
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		delete(p.doubted, member)
		return nil
	}
	for other, since := range p.doubted {
		if time.Since(since) > doubtTime {
			delete(p.doubted, other)
		}
	}
	p.doubted[member] = time.Now()
	return &setback{member, fmt.Errorf("node %s does not answer: %s; try again, and see tarn status", member, status.Convert(err).Message())}
}

// ask makes a short call. It waits for at most half of the query's time, so that the query can do without the answer.
func ask[T any](ctx context.Context, p *peers, member string, call func(context.Context, wire.ServerClient) (T, error)) (reply T, _ error) {
	patience := p.patience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	short, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := p.client(member)
	if err == nil {
		reply, err = call(short, client)
	}
	if err != nil && short.Err() != nil {
		err = fmt.Errorf("it was silent for %v", patience.Round(time.Millisecond))
	}
	return reply, p.judge(ctx, member, err)
}

// tableNames returns the names that the other members know, as far as they answer.
func (p *peers) tableNames(ctx context.Context) []string {
	members := p.trusted()
	names := make([][]string, len(members))
	var all sync.WaitGroup
	for i, member := range members {
		if member != p.Self() {
			all.Go(func() {
				reply, _ := ask(ctx, p, member, func(ctx context.Context, c wire.ServerClient) (*wire.TablesReply, error) {
					return c.Tables(ctx, &wire.TablesRequest{}, anySize)
				})
				names[i] = reply.GetNames()
			})
		}
	}
	all.Wait()
	return slices.Concat(names...)
}

// told is an error of another member that has other words for a reader.
type told struct {
	cause     *Error
	forReader string
}

func (t told) Error() string     { return t.cause.Message }
func (t told) Unwrap() error     { return t.cause }
func (t told) ForReader() string { return t.forReader }

func errorOf(f *wire.Failure) error {
	switch {
	case f == nil:
		return nil
	case f.GetAgain():
		return &setback{f.GetWithout(), errors.New(f.GetMessage())}
	}
	known := &Error{Execution, f.GetMessage()}
	if f.GetReason() <= uint32(Busy) {
		known.Reason = Reason(f.GetReason())
	}
	if f.GetForReader() != "" {
		return told{known, f.GetForReader()}
	}
	return known
}
