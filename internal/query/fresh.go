package query

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/table"
)

// retryPause is how often a query that waits for the latest looks whether a shard has an owner again.
const retryPause = 200 * time.Millisecond

// awaitLatest returns once the named tables hold all that their sources did, if the request asks for that.
// The query's slot is another's meanwhile.
func (p *pinned) awaitLatest(ctx context.Context, r Request, names []string) error {
	switch {
	case !r.Variables.WaitForLatest:
		return nil
	case !r.Variables.AsOf.IsZero():
		return errorf(Invalid, "asOf reads the past and waitForLatest the present; set only one of them")
	case len(names) == 0:
		return nil
	}
	var waits []wait
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		tables := []string{name}
		for logical, parts := range p.engine.options.LogicalTables {
			if sameName(name)(logical) {
				tables = parts
			}
		}
		if r.User.Sees(name) && !isGlob(name) { // Any other does not exist.
			waits = append(waits, wait{name, tables})
		}
	}
	return p.await(ctx, r, waits, 0)
}

// wait is for the tables behind a name.
type wait struct {
	name   string
	tables []string
}

// feeders returns whether this node is to catch up with some tables, and which others are. If each shard has an owner, those
// are all: another member may lack the pipeline, and would refuse. Otherwise any may be about to find the topic.
func (p *pinned) feeders(ctx context.Context, tables []string) (here bool, others []string) {
	peers := p.engine.peers
	if peers == nil {
		return true, nil
	}
	owners := p.engine.owners(ctx, tables)
	feeds := func(member string) bool { return owners == nil || slices.Contains(owners, member) }
	return feeds(peers.Self()), slices.DeleteFunc(peers.trusted(), func(member string) bool {
		return member == peers.Self() || member == p.without || !feeds(member)
	})
}

// owners returns nil unless it knows the owner of every shard.
func (e *Engine) owners(ctx context.Context, tables []string) (owners []string) {
	for _, name := range tables {
		if isGlob(name) {
			return nil
		}
		count, err := e.tables.Shards(ctx, name)
		if err != nil {
			return nil
		}
		for i := range count {
			owner, ok := e.peers.Owner(table.Unit(name, i))
			if !ok {
				return nil
			}
			owners = append(owners, owner)
		}
	}
	return owners
}

// await has the members that feed some tables catch up, after a pause.
func (p *pinned) await(ctx context.Context, r Request, waits []wait, pause time.Duration) error {
	e := p.engine
	if err := e.stepAside(p.ticket); err != nil {
		return err
	}
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var mu sync.Mutex
	latest := map[string]time.Time{}
	all, each := errgroup.WithContext(ctx)
	for _, w := range waits {
		here, others := p.feeders(ctx, w.tables)
		if here {
			all.Go(func() error { return lagError(each, r, w, e.tables.CatchUp(each, w.tables)) })
		}
		for _, member := range others {
			all.Go(func() error {
				began, err := e.catchUpAt(each, member, w.tables)
				if _, down := errors.AsType[*setback](err); down {
					return nil // If it owns a shard, that will be found stale.
				}
				mu.Lock()
				defer mu.Unlock()
				if first, ok := latest[member]; err == nil && (!ok || began.Before(first)) {
					latest[member] = began
				}
				return lagError(each, r, w, err)
			})
		}
	}
	if err := all.Wait(); err != nil {
		return err
	}
	maps.Copy(latest, p.caughtUp)
	p.caughtUp = latest
	return e.takeSlot(ctx, p.ticket)
}

// catchUpAt returns when, by its own clock, another member began to catch up.
func (e *Engine) catchUpAt(ctx context.Context, member string, tables []string) (time.Time, error) {
	left := e.timeLeft(ctx)
	left -= min(left/10, retryPause) // So that its word on what is in the way comes in time.
	pieces, err := e.peers.follow(ctx, member, func(ctx context.Context, c wire.ServerClient) (pieceStream, error) {
		return c.CatchUp(ctx, &wire.CatchUpRequest{Tables: tables, TimeoutMs: left.Milliseconds()})
	}, nil)
	if err != nil {
		return time.Time{}, err
	}
	return time.Unix(0, pieces.end.GetBeganNs()), nil
}

// stepAside moves a query from its slot to the queue, so that however many wait for their tables, the slots stay free for others.
func (e *Engine) stepAside(t *ticket) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	waiting := 0
	for other := range e.tickets {
		if other.awaitsTables {
			waiting++
		}
	}
	if waiting >= max(e.options.MaxQueued, 1) {
		return errorf(Busy, "%d queries are waiting for their tables to catch up; try again later, or raise query.max_queued", waiting)
	}
	t.Queued, t.awaitsTables = true, true
	<-e.slots
	return nil
}

// lagError puts the error of a wait, if it has one, in words that the user may read.
func lagError(ctx context.Context, r Request, w wait, err error) error {
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	message := err.Error()
	if !r.User.IsAdmin() {
		// A cause may quote a record, a path or another table.
		message = fmt.Sprintf("table %s has not caught up; an admin can see the cause", w.name)
		if told, ok := errors.AsType[tellable](err); ok && len(w.tables) == 1 && w.tables[0] == w.name {
			message = told.ForReader()
		}
	}
	if remote, ok := errors.AsType[*Error](err); ctx.Err() != nil || ok && remote.Reason == Timeout {
		return errorf(Timeout, "waitForLatest ran out of time: %s", message)
	}
	return errorf(Execution, "waitForLatest: %s", message)
}

// tellable is an error that has words for a user who sees its table and nothing else.
type tellable interface {
	error
	ForReader() string
}

// openPresent gives sources their shards as they are now and, if the request waits for the latest, no staler than that.
//
// While the query waited for its slot, a shard may have dropped what it had not committed, to read it again, or
// have lost its owner. In a cluster it then waits for the next owner, for as long as its time lasts.
func (p *pinned) openPresent(ctx context.Context, r Request, sources []*source) error {
	for round := 0; ; round++ {
		if err := p.gather(ctx, sources); err != nil || !r.Variables.WaitForLatest {
			return err
		}
		var waits []wait
		var stale *shard
		for _, s := range sources {
			if i := slices.IndexFunc(s.shards, func(sh *shard) bool { return p.lags(s, sh) }); i >= 0 {
				waits, stale = append(waits, wait{s.shown, []string{s.name}}), s.shards[i]
			}
		}
		if stale == nil {
			return nil
		}
		shown := waits[len(waits)-1].name
		if round > 0 && p.engine.peers == nil {
			return errorf(Busy, "waitForLatest: table %q is being loaded again; try again", shown)
		}
		p.endLease()
		p.without = "" // It may be back.
		pause := time.Duration(min(round, 1)) * retryPause
		if round > 0 && p.engine.timeLeft(ctx) < 2*pause {
			return errorf(Timeout, "waitForLatest ran out of time: no node that answers has caught up with shard %s; see tarn status", table.Unit(shown, stale.index))
		}
		if err := p.await(ctx, r, waits, pause); err != nil {
			return err
		}
	}
}

// lags reports whether a shard may lack a row that its source had when the query came. It compares no two nodes' clocks for a live shard.
func (p *pinned) lags(s *source, sh *shard) bool {
	if e := p.engine; e.peers != nil && !sh.view.Committed && e.options.Reserved != nil && e.options.Reserved(s.name) {
		// Dead letters have no owner, and no one node knows how fresh they are: each commits those of its own shards.
		if _, owned := e.peers.Owner(table.Unit(s.name, sh.index)); !owned {
			return slices.ContainsFunc(e.peers.Names(), func(member string) bool {
				_, asked := p.caughtUp[member]
				return !asked && member != e.peers.Self()
			})
		}
	}
	if sh.remote == nil {
		return sh.view.FreshAsOf.Before(p.since)
	}
	since, asked := p.caughtUp[sh.owner]
	return !asked || sh.view.FreshAsOf.Before(since)
}

// noteFreshness says in the stats how fresh the sources are, and fails if that is not enough for the request.
func (p *pinned) noteFreshness(r Request, sources []*source) error {
	first := true
	for _, s := range sources {
		for _, sh := range s.shards {
			if first || sh.view.FreshAsOf.Before(p.stats.FreshAsOf) {
				p.stats.FreshAsOf, first = sh.view.FreshAsOf, false
			}
			if !sh.view.Committed {
				continue
			}
			if !slices.Contains(p.stats.Committed, s.shown) {
				p.stats.Committed = append(p.stats.Committed, s.shown)
			}
			name := table.Unit(s.shown, sh.index)
			if sh.index != wholeTable && (p.engine.peers != nil || len(s.shards) > 1) && !slices.Contains(p.stats.CommittedShards, name) {
				p.stats.CommittedShards = append(p.stats.CommittedShards, name)
			}
		}
	}
	switch {
	case !r.Variables.RequireFresh || p.describes || p.stats.Committed == nil:
		return nil
	case !r.Variables.AsOf.IsZero():
		return errorf(Invalid, "asOf reads the past and requireFresh the present; set only one of them")
	}
	what := "table " + strings.Join(p.stats.Committed, ", ")
	if p.stats.CommittedShards != nil {
		what = "shard " + strings.Join(p.stats.CommittedShards, ", ")
	}
	return errorf(Execution, "requireFresh: no node that answers is feeding %s; see tarn status and try again, or leave requireFresh out to read the last commit", what)
}
