package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// The causes with which the context of a held unit ends.
var (
	// ErrMoved says that the unit is meant for another node, which waits for its release.
	ErrMoved = errors.New("the cluster is moving it to another node")
	// ErrLost says that another node may have the unit already.
	ErrLost = errors.New("this node lost its place in the cluster, and another may have taken over")
	// ErrClosed says that the group was closed.
	ErrClosed = errors.New("this node has left the cluster")
)

// holds matches this node's calls of Hold with its assignment.
type holds struct {
	self string
	// changed says that claims may now return something else.
	changed chan struct{}

	mu    sync.Mutex
	units map[string]*hold // Those that are waited for, or held.
	// mine are the units that may be granted: assigned to this node, and in every claim made since.
	mine   map[string]bool
	closed bool
	wake   chan struct{} // Is closed and replaced when a waiter may have its turn.
}

type hold struct {
	waiters int
	pinned  bool
	end     context.CancelCauseFunc // Nil unless it is held.
	lost    bool
}

func newHolds(self string) *holds {
	return &holds{self: self, changed: make(chan struct{}, 1), units: map[string]*hold{}, wake: make(chan struct{})}
}

func (h *holds) hold(ctx context.Context, unit, onlyNode string) (context.Context, func(), error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var u *hold // Stays nil for a unit that is pinned elsewhere.
	if onlyNode == "" || onlyNode == h.self {
		if u = h.units[unit]; u == nil {
			u = new(hold)
			h.units[unit] = u
		}
		u.pinned = onlyNode != ""
		u.waiters++
		h.touch(unit, u)
		defer func() {
			u.waiters--
			h.touch(unit, u)
		}()
	}
	for {
		switch {
		case ctx.Err() != nil:
			return nil, nil, context.Cause(ctx)
		case h.closed:
			return nil, nil, ErrClosed
		case u != nil && u.end == nil && h.mine[unit]:
			held, end := context.WithCancelCause(ctx)
			u.end, u.lost = end, false
			return held, sync.OnceFunc(func() { h.release(unit, u) }), nil
		}
		wake := h.wake
		h.mu.Unlock()
		select {
		case <-wake:
		case <-ctx.Done():
		}
		h.mu.Lock()
	}
}

func (h *holds) release(unit string, u *hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	u.end(nil)
	u.end = nil
	if u.waiters > 0 {
		h.wakeAll()
	}
	h.touch(unit, u)
}

// touch follows every change to a unit.
func (h *holds) touch(unit string, u *hold) {
	if u.waiters == 0 && u.end == nil {
		delete(h.units, unit)
	}
	h.signal()
}

func (h *holds) signal() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

func (h *holds) wakeAll() {
	close(h.wake)
	h.wake = make(chan struct{})
}

// declare returns the claims to send to the leader. Whatever they leave out is not granted until it is assigned again.
func (h *holds) declare() claims {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.mine, func(unit string, _ bool) bool { return h.units[unit] == nil })
	var c claims
	for _, unit := range slices.Sorted(maps.Keys(h.units)) {
		u := h.units[unit]
		c.Wants = append(c.Wants, unit)
		if u.pinned {
			c.Pins = append(c.Pins, unit)
		}
		if h.mine[unit] {
			c.Holds = append(c.Holds, unit)
		} else if u.end != nil && !u.lost {
			c.Leaving = append(c.Leaving, unit)
		}
	}
	return c
}

// differ reports whether the leader, which answered those claims with that seat, might now decide otherwise.
// A node that is handing over many units says so as each lot is released.
func (h *holds) differ(sent claims, given *seat) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(sent.Wants) != len(h.units) {
		return true
	}
	for _, unit := range sent.Wants {
		if _, pinned := slices.BinarySearch(sent.Pins, unit); h.units[unit] == nil || h.units[unit].pinned != pinned {
			return true
		}
	}
	for unit := range given.Leaving {
		if u := h.units[unit]; u == nil || u.end == nil {
			return true
		}
	}
	return false
}

// follow grants what the seat has, and ends what it has not. It returns how many held units were lost.
func (h *holds) follow(s *seat) (lost int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mine = make(map[string]bool, len(s.Units))
	for _, unit := range s.Units {
		h.mine[unit] = true
	}
	for unit, u := range h.units {
		_, leaving := s.Leaving[unit]
		switch {
		case u.end == nil || u.lost:
		case s.Stale || !leaving && !h.mine[unit]:
			u.end(ErrLost)
			u.lost = true
			lost++
		case leaving:
			u.end(ErrMoved)
		}
	}
	h.wakeAll()
	return lost
}

func (h *holds) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, u := range h.units {
		if u.end != nil {
			u.end(ErrClosed)
		}
	}
	h.wakeAll()
}
