package query

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/tarnstream/tarn/internal/query/plan"
	"github.com/tarnstream/tarn/internal/query/wire"
)

// server is an engine as the other members' queries see it. It knows no users: each broker checks its own.
type server struct {
	wire.UnimplementedServerServer
	*Engine
	decode func(*wire.WorkerMetadata) (plan.Worker, error)
}

// Serve lets the other members use this one for their queries. It needs Options.Members, and a server that admits only them.
func (e *Engine) Serve(r grpc.ServiceRegistrar) { wire.RegisterServerServer(r, e.server) }

// accept refuses a request that this node cannot serve.
func (s *server) accept(version uint32) error {
	if version > wire.Version {
		return errorf(Execution, "node %s reads version %d of the requests between nodes, not %d; upgrade it", s.peers.Self(), wire.Version, version)
	}
	return s.closing.Err()
}

// failure puts an error in the terms of the broker's errorOf.
func (s *server) failure(ctx context.Context, err error) *wire.Failure {
	if s.closing.Err() != nil {
		return &wire.Failure{Message: fmt.Sprintf("node %s is shutting down; try again", s.peers.Self()), Again: true, Without: s.peers.Self()}
	}
	if again, ok := errors.AsType[*setback](err); ok {
		return &wire.Failure{Message: validText(err.Error()), Again: true, Without: again.without}
	}
	if lag, ok := errors.AsType[tellable](err); ok {
		return &wire.Failure{Message: validText(err.Error()), ForReader: validText(lag.ForReader())}
	}
	known := s.classify(ctx, err)
	return &wire.Failure{Reason: uint32(known.Reason), Message: validText(known.Message)}
}

// validText is for protobuf, which would refuse the whole message.
func validText(text string) string { return strings.ToValidUTF8(text, "?") }

// last returns the piece that ends a long reply.
func (s *server) last(ctx context.Context, began time.Time, err error) *wire.Piece {
	if err != nil {
		return &wire.Piece{Content: &wire.Piece_Failure{Failure: s.failure(ctx, err)}}
	}
	return &wire.Piece{Content: &wire.Piece_End{End: &wire.End{BeganNs: began.UnixNano()}}}
}

func (s *server) Tables(ctx context.Context, _ *wire.TablesRequest) (*wire.TablesReply, error) {
	names, _ := s.tables.Names(ctx) // The broker asks the catalog too, and reports it if that is down.
	return &wire.TablesReply{Names: names}, nil
}

func (s *server) CatchUp(r *wire.CatchUpRequest, stream grpc.ServerStreamingServer[wire.Piece]) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(stream.Context(), time.Duration(r.GetTimeoutMs())*time.Millisecond)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	return s.reply(stream, func(*pieceWriter) *wire.Piece {
		last := s.last(ctx, began, s.tables.CatchUp(ctx, r.GetTables()))
		if failure := last.GetFailure(); failure != nil && ctx.Err() != nil {
			failure.Reason = uint32(Timeout)
		}
		return last
	})
}

func (s *server) Pin(ctx context.Context, r *wire.PinRequest) (*wire.PinReply, error) {
	if err := s.accept(r.GetVersion()); err != nil {
		return &wire.PinReply{Failure: s.failure(ctx, err)}, nil
	}
	reply, shards := &wire.PinReply{}, map[shardKey]*shard{}
	for _, want := range r.GetShards() {
		got, key := &wire.PinnedShard{}, shardKey{want.GetTable(), int(want.GetShard())}
		if sh, err := s.pinShard(ctx, key, listingIDOf(want.GetHave()), got); err != nil {
			got.Refusal = validText(err.Error())
		} else {
			shards[key] = sh
		}
		reply.Shards = append(reply.Shards, got)
	}
	if r.GetLease() == "" {
		return reply, nil
	}
	if err := s.grant(r.GetLease(), shards, time.Duration(r.GetTimeoutMs())*time.Millisecond); err != nil {
		return &wire.PinReply{Failure: s.failure(ctx, err)}, nil
	}
	if ctx.Err() != nil { // The broker has given up, and its Release may have come already.
		s.leases.release(r.GetLease())
	}
	return reply, ctx.Err()
}

func (s *server) pinShard(ctx context.Context, key shardKey, have listingID, got *wire.PinnedShard) (*shard, error) {
	count, err := s.tables.Shards(ctx, key.table)
	if err != nil {
		return nil, err
	}
	if got.Of = int32(count); key.index < 0 || key.index >= count {
		return nil, fmt.Errorf("it has no shard %d", key.index)
	}
	v, err := s.tables.View(ctx, key.table, key.index)
	if err != nil {
		return nil, err
	}
	sh := &shard{index: key.index, view: v, owner: s.peers.Self()}
	sh.listing = s.listings.of(listingKey{key, sh.owner}, v)
	got.Listing, got.Committed, got.Indexed = sh.listing.encode(have, v.Lake), v.Committed, sh.indexed()
	got.DeletedRows = make([]int64, len(v.Files))
	for i, f := range v.Files {
		got.DeletedRows[i] = int64(f.Deleted.Len())
	}
	for i := range v.Hot {
		got.HotRows = append(got.HotRows, sh.hotRows(i))
	}
	if !v.FreshAsOf.IsZero() {
		got.FreshAsOfNs = v.FreshAsOf.UnixNano()
	}
	return sh, nil
}

func (s *server) List(ctx context.Context, r *wire.ListRequest) (*wire.ListReply, error) {
	want := r.GetShard()
	sh, err := s.leased(r.GetLease(), shardKey{want.GetTable(), int(want.GetShard())})
	if err != nil {
		return &wire.ListReply{Failure: s.failure(ctx, err)}, nil
	}
	return &wire.ListReply{Listing: sh.listing.encode(listingIDOf(want.GetHave()), sh.view.Lake)}, nil
}

func (s *server) Release(_ context.Context, r *wire.ReleaseRequest) (*wire.ReleaseReply, error) {
	s.leases.release(r.GetLease())
	return &wire.ReleaseReply{}, nil
}

func (s *server) Stage(r *wire.StageRequest, stream grpc.ServerStreamingServer[wire.Piece]) error {
	began, ctx := time.Now(), stream.Context()
	return s.reply(stream, func(w *pieceWriter) *wire.Piece {
		return s.last(ctx, began, s.work(ctx, r, func(j *job) error { return j.send(w) }))
	})
}
