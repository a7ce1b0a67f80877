package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
)

// pinned is the tables of one query, each at one instant.
type pinned struct {
	engine    *Engine
	stats     Stats
	releases  []func()
	since     time.Time // When the query came.
	ticket    *ticket
	describes bool
	// lookedUp is the part of read that is of shards which were asked by key.
	read, lookedUp tally

	// The rest is for a cluster.
	lease    string
	lessors  []string             // The other members that may hold the lease.
	caughtUp map[string]time.Time // When each other member was first asked to catch up, by its own clock.
	again    bool                 // The query has started over,
	without  string               // leaving out this member, if any.
	dispatch *dispatch
}

// release must follow that of the session.
func (p *pinned) release() {
	for _, release := range p.releases {
		release()
	}
	p.endLease()
}

// pin binds, in a session, the tables that a statement reads.
func (e *Engine) pin(ctx context.Context, p *pinned, session *duck.Session, s *statement, r Request) error {
	if len(s.tables) == 0 {
		return s.translate(session, nil, func() error { return nil })
	}
	d, err := e.directory(ctx, r.User, s.tables...)
	if err != nil {
		return err
	}
	relations, sources, err := d.resolve(s.tables)
	if err != nil {
		return err
	}
	if sources, err = p.openSources(ctx, r, relations, sources); err != nil {
		return err
	}
	for _, relation := range relations {
		p.stats.Tables = append(p.stats.Tables, relation.name)
		if err := relation.describe(d); err != nil {
			return err
		}
	}
	return s.translate(session, relations, func() error { return p.bind(ctx, session, s, r, relations, sources) })
}

// openSources gives sources their shards, at the instant that a request asks for, and returns those that existed then.
func (p *pinned) openSources(ctx context.Context, r Request, relations []*relation, sources []*source) (_ []*source, err error) {
	if r.Variables.AsOf.IsZero() {
		err = p.openPresent(ctx, r, sources)
	} else {
		sources, err = p.openPast(ctx, r, relations, sources)
	}
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		source.unite()
	}
	return sources, p.noteFreshness(r, sources)
}

// openPast takes out the sources that did not exist at the request's time, unless a relation has no others.
func (p *pinned) openPast(ctx context.Context, r Request, relations []*relation, sources []*source) ([]*source, error) {
	unborn := map[*source]lake.TooEarly{}
	for _, source := range sources {
		v, err := p.engine.tables.ViewAt(ctx, source.name, r.Variables.AsOf)
		if early, ok := errors.AsType[lake.TooEarly](err); ok && early.Expired {
			return nil, tooEarly(source.shown, r, early)
		} else if ok {
			unborn[source] = early
		} else if err != nil {
			return nil, fmt.Errorf("table %q: %w", source.shown, err)
		} else {
			source.shards = []*shard{{index: wholeTable, view: v}}
		}
	}
	absent := func(s *source) bool { return s.shards == nil }
	for _, relation := range relations {
		var first lake.TooEarly
		for _, part := range relation.parts {
			if at := unborn[part].Earliest; !at.IsZero() && (first.Earliest.IsZero() || at.Before(first.Earliest)) {
				first.Earliest = at
			}
		}
		if relation.parts = slices.DeleteFunc(relation.parts, absent); len(relation.parts) == 0 {
			return nil, tooEarly(relation.name, r, first)
		}
	}
	return slices.DeleteFunc(sources, absent), nil
}

func tooEarly(name string, r Request, cause lake.TooEarly) error {
	return errorf(Invalid, "table %q cannot be read as of %s: %v", name, r.Variables.AsOf.UTC().Format(time.RFC3339Nano), cause)
}

func (p *pinned) bind(ctx context.Context, session *duck.Session, s *statement, r Request, relations []*relation, sources []*source) (err error) {
	reads := !s.describes && !s.onlyCounts()
	if reads {
		if err := s.narrow(session, relations); err != nil {
			return err
		}
	}
	var spread map[*source][]duck.Table
	if peers := p.engine.peers; reads && peers != nil && (len(peers.Names()) > 1 || len(p.lessors) > 0) {
		if spread, err = p.spread(ctx, s, r, relations, sources); err != nil {
			return err
		}
	}
	for _, source := range sources {
		tables := spread[source]
		if reads && spread == nil {
			tables, err = p.readAll(ctx, s, source)
		}
		if err == nil {
			err = source.bind(session, tables)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", source.shown, err)
		}
		for _, sh := range source.shards {
			p.stats.TableRows += sh.rows()
			p.stats.Segments += sh.fileCount() + sh.hotCount()
			p.stats.HotSegments += sh.hotCount()
		}
	}
	for _, relation := range relations {
		if relation.logical {
			if err := relation.bindUnion(session); err != nil {
				return fmt.Errorf("logical table %q: %w", relation.name, err)
			}
		}
	}
	p.stats.addRead(p.read)
	p.stats.Servers += p.otherServers(sources)
	return nil
}

// otherServers counts the other members that have pinned a shard or are to scan a segment.
func (p *pinned) otherServers(sources []*source) int {
	if p.engine.peers == nil {
		return 0
	}
	members := map[string]bool{p.engine.peers.Self(): true}
	for _, source := range sources {
		for _, sh := range source.shards {
			if sh.remote != nil {
				members[sh.owner] = true
			}
		}
	}
	if p.dispatch != nil {
		for _, w := range p.dispatch.workers {
			members[w.Member] = true
		}
	}
	return len(members) - 1
}
