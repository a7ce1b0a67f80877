package query

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/table"
)

// shardPlace is where a shard is among those of a query.
type shardPlace struct {
	source *source
	index  int
}

func (at shardPlace) key() shardKey { return shardKey{at.source.name, at.index} }

// gather gives the sources their shards as they are now. It calls each other owner once, and
// reads here the shards that this node holds, and the last commit of those that no owner gives.
func (p *pinned) gather(ctx context.Context, sources []*source) error {
	e := p.engine
	byOwner := map[string][]shardPlace{}
	for _, s := range sources {
		count, err := e.tables.Shards(ctx, s.name)
		if err != nil {
			return fmt.Errorf("table %q: %w", s.shown, err)
		}
		s.shards = make([]*shard, count)
		for i := 0; e.peers != nil && i < count; i++ {
			owner, ok := e.peers.Owner(table.Unit(s.name, i))
			if ok && owner != e.peers.Self() && owner != p.without && (!p.describes || !e.peers.doubts(owner)) {
				byOwner[owner] = append(byOwner[owner], shardPlace{s, i})
			}
		}
	}
	if len(byOwner) > 0 {
		if err := p.pinElsewhere(ctx, byOwner); err != nil {
			return err
		}
	}
	for _, s := range sources {
		err := e.viewRest(ctx, s)
		// A reload can change what counts as a shard, and views from before and after it would not add up to the table.
		if count, countErr := e.tables.Shards(ctx, s.name); countErr == nil && count != len(s.shards) {
			return &setback{cause: fmt.Errorf("the shards of table %q changed as the query began; try again", s.shown)}
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", s.shown, err)
		}
	}
	return nil
}

// viewRest gives a source the shards that no other member has.
func (e *Engine) viewRest(ctx context.Context, s *source) error {
	for i, sh := range s.shards {
		if sh != nil {
			continue
		}
		v, err := e.viewHere(ctx, shardKey{s.name, i})
		if err != nil {
			return err
		}
		s.shards[i] = &shard{index: i, view: v}
	}
	return nil
}

// viewHere takes a table that only other members know for one whose shards have committed nothing.
func (e *Engine) viewHere(ctx context.Context, key shardKey) (*table.View, error) {
	v, err := e.tables.View(ctx, key.table, key.index)
	if err != nil && e.peers != nil {
		if names, listErr := e.tables.Names(ctx); listErr == nil && !slices.Contains(names, key.table) {
			return &table.View{Schema: arrow.NewSchema(nil, nil), Committed: true}, nil
		}
	}
	return v, err
}

func (p *pinned) pinElsewhere(ctx context.Context, byOwner map[string][]shardPlace) error {
	var all errgroup.Group
	for owner, places := range byOwner {
		if !p.describes {
			p.lessors = append(p.lessors, owner) // Even one that seems not to answer may have pinned.
		}
		lease := p.leaseID()
		all.Go(func() error { return p.engine.pinAt(ctx, owner, lease, places) })
	}
	return all.Wait()
}

// leaseID is empty for a query that reads no row.
func (p *pinned) leaseID() string {
	if p.lease == "" && !p.describes {
		p.lease = rand.Text()
	}
	return p.lease
}

// pinAt leaves out the shards that their owner does not give.
func (e *Engine) pinAt(ctx context.Context, owner, lease string, places []shardPlace) error {
	request, have := &wire.PinRequest{Version: wire.Version, Lease: lease, TimeoutMs: e.timeLeft(ctx).Milliseconds() + 1}, make([]*listing, len(places))
	for i, at := range places {
		have[i] = e.listings.get(listingKey{at.key(), owner})
		request.Shards = append(request.Shards, wanted(at.key(), have[i]))
	}
	reply, err := ask(ctx, e.peers, owner, func(ctx context.Context, c wire.ServerClient) (*wire.PinReply, error) {
		return c.Pin(ctx, request, anySize)
	})
	if err == nil {
		err = errorOf(reply.GetFailure())
	}
	if _, down := errors.AsType[*setback](err); down {
		return nil
	} else if err != nil {
		return err
	}
	if len(reply.GetShards()) != len(places) {
		return fmt.Errorf("node %s pinned %d shards, not %d", owner, len(reply.GetShards()), len(places))
	}
	for i, got := range reply.GetShards() {
		at := places[i]
		if of := int(got.GetOf()); of != 0 && of != len(at.source.shards) {
			return errorf(Busy, "table %q has %d shards on node %s, and %d here; try again once their table.shards agree", at.source.shown, of, owner, len(at.source.shards))
		}
		if got.GetRefusal() != "" {
			continue
		}
		l, err := e.listings.receive(listingKey{at.key(), owner}, have[i], got.GetListing())
		if err != nil {
			return err
		}
		if len(got.GetDeletedRows()) != len(l.files) {
			return fmt.Errorf("node %s counted the deleted rows of %d files, not %d", owner, len(got.GetDeletedRows()), len(l.files))
		}
		sh := remoteShard(at.index, owner, l)
		*sh.remote, sh.view.Committed = remoteRows{got.GetDeletedRows(), got.GetHotRows(), got.GetIndexed()}, got.GetCommitted()
		if ns := got.GetFreshAsOfNs(); ns != 0 {
			sh.view.FreshAsOf = time.Unix(0, ns)
		}
		at.source.shards[at.index] = sh
	}
	return nil
}

func remoteShard(index int, owner string, l *listing) *shard {
	return &shard{index: index, owner: owner, listing: l, view: &table.View{Schema: l.schema, Key: l.key}, remote: new(remoteRows)}
}

func (e *Engine) timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return time.Duration(e.options.Timeout)
}

// leaseHere lets the other members ask about the shards that were read on this node.
func (p *pinned) leaseHere(ctx context.Context, sources []*source) error {
	e, shards := p.engine, map[shardKey]*shard{}
	for _, s := range sources {
		for _, sh := range s.shards {
			if key := (shardKey{s.name, sh.index}); sh.remote == nil {
				sh.owner, shards[key] = e.peers.Self(), sh
				sh.listing = e.listings.of(listingKey{key, sh.owner}, sh.view)
			}
		}
	}
	return e.grant(p.leaseID(), shards, e.timeLeft(ctx)+time.Millisecond)
}

// endLease does not wait for the other members. One that misses the call lets go at the deadline.
func (p *pinned) endLease() {
	if p.lease == "" {
		return
	}
	e, request := p.engine, &wire.ReleaseRequest{Lease: p.lease}
	e.leases.release(p.lease)
	for _, member := range p.lessors {
		e.running.Go(func() {
			ctx, cancel := context.WithTimeout(e.closing, e.peers.patience)
			defer cancel()
			if client, err := e.peers.client(member); err == nil {
				_, _ = client.Release(ctx, request)
			}
		})
	}
	p.lease, p.lessors = "", nil
}
