package pgwire

import (
	"slices"

	"github.com/tarnstream/tarn/internal/query"
)

const (
	// maxHeldBytes bounds a connection's statements and portals, each of which counts overheadBytes more than its text.
	maxHeldBytes  = 32 << 20
	overheadBytes = 1 << 10
	// maxSharedBytes bounds those, and large messages and rows, of all connections together.
	maxSharedBytes = 256 << 20
	// ownBytes of each connection do not count, so that small queries work on a full server.
	ownBytes = 128 << 10
)

// take charges the server for memory that the connection is about to use, or gives some back.
func (c *conn) take(sizeBytes int) error {
	more := int64(max(c.usedBytes+sizeBytes, ownBytes) - max(c.usedBytes, ownBytes))
	if more != 0 && c.server.sharedBytes.Add(more) > maxSharedBytes && more > 0 {
		c.server.sharedBytes.Add(-more)
		return errorf(outOfMemory, "the statements, parameters and rows of the node's PostgreSQL connections pass %d MiB; close some, or try again later", maxSharedBytes>>20)
	}
	c.usedBytes += sizeBytes
	return nil
}

func (c *conn) give(sizeBytes int) { _ = c.take(-sizeBytes) }

// hold takes memory that outlasts a message, until drop.
func (c *conn) hold(sizeBytes int) error {
	if c.heldBytes+sizeBytes > maxHeldBytes {
		return errorf(programLimitExceeded, "the connection's statements, parameters, cursors and savepoints pass %d MiB; close some, or send less", maxHeldBytes>>20)
	}
	err := c.take(sizeBytes)
	if err == nil {
		c.heldBytes += sizeBytes
	}
	return err
}

func (c *conn) drop(sizeBytes int) {
	c.heldBytes -= sizeBytes
	c.give(sizeBytes)
}

// park lets a cursor keep its slot in the engine while nobody reads it. Half of the slots can be kept so.
func (s *Server) park(cursor *query.Cursor) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parked = slices.DeleteFunc(s.parked, (*query.Cursor).Stopped); cursor.Stopped() || slices.Contains(s.parked, cursor) {
		return nil
	}
	if limit := s.Engine.Settings().MaxConcurrent / 2; len(s.parked) >= limit {
		return errorf(insufficientResources, "the node has %d unfinished cursors, which is the limit: half of query.max_concurrent; "+
			"close some, fetch all rows at once, or raise that setting", limit)
	}
	s.parked = append(s.parked, cursor)
	return nil
}

// parkPortals precedes a wait for the client or for a slot. A portal that finds no place fails only
// if it is used again: drivers leave one behind whenever they want just the first row.
func (c *conn) parkPortals() {
	for _, p := range c.portals {
		if p.cursor != nil {
			if p.failure = c.server.park(p.cursor); p.failure != nil {
				p.release()
			}
		}
	}
}
