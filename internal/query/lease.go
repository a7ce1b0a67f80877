package query

import (
	"fmt"
	"sync"
	"time"
)

// leases keep the shards that queries have pinned on this node, until they are released or their time is up.
type leases struct {
	mu   sync.Mutex
	held map[string]*lease
}

type lease struct {
	shards map[shardKey]*shard
	expiry *time.Timer
}

// grant reports false if there is no room.
func (l *leases) grant(id string, shards map[shardKey]*shard, lasts time.Duration, limit int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.held) >= limit || l.held[id] != nil {
		return false
	}
	l.held[id] = &lease{shards, time.AfterFunc(lasts, func() { l.release(id) })}
	return true
}

func (l *leases) release(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.held[id]; held != nil {
		held.expiry.Stop()
		delete(l.held, id)
	}
}

func (l *leases) releaseAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, held := range l.held {
		held.expiry.Stop()
	}
	clear(l.held)
}

func (l *leases) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held)
}

// leased returns a shard as it was pinned.
func (e *Engine) leased(id string, key shardKey) (*shard, error) {
	e.leases.mu.Lock()
	defer e.leases.mu.Unlock()
	if held := e.leases.held[id]; held != nil && held.shards[key] != nil {
		return held.shards[key], nil
	}
	return nil, &setback{cause: fmt.Errorf("node %s has lost the query's lease: it was restarted, or its query.timeout is shorter; try again", e.peers.Self())}
}

// grant leases shards, for no longer than their files are sure to last.
func (e *Engine) grant(id string, shards map[shardKey]*shard, lasts time.Duration) error {
	// Several times what all brokers run at once, since a dead broker's last until they expire.
	limit := leasesPerSlot * e.options.MaxConcurrent * max(len(e.peers.Names()), 1)
	if !e.leases.grant(id, shards, min(lasts, time.Duration(e.options.Timeout)), limit) {
		return errorf(Busy, "node %s holds shards for %d queries; try again later, or raise query.max_concurrent there", e.peers.Self(), limit)
	}
	return nil
}

const leasesPerSlot = 16
