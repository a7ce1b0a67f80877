package verify

import (
	"cmp"
	"slices"

	"github.com/tarnstream/tarn/internal/cdc"
)

// This file restates "Which change wins" in docs/debezium.md and docs/tables.md. It must not call ingest's version of those rules.

// scale says what a position is measured on. The databases' numbers are those that ledgers store.
type scale uint8

const (
	noPosition   scale = 0
	postgresLSN  scale = 1
	mysqlBinlog  scale = 2
	sqlServerLSN scale = 3
	oracleSCN    scale = 4
	orderColumn  scale = 255
)

// position is a change's place in its database's log, or its value in the order column.
type position struct {
	scale scale
	// parts are compared in turn: an LSN; a binlog's file, position and row; two SCNs; or the pieces of a longer value.
	parts [3]int64
	// server stands for a GTID's server, and is zero without one.
	server, transaction int64
	// commitMs is zero if it is unknown, or not to be used.
	commitMs int64
}

// change is a record of the source, or a row of the files, as far as order goes.
type change struct {
	Place
	timestampMs int64
	op          cdc.Op
	position    position
	// streamed is true if position is the change's own, and not kept from the one before.
	streamed bool
	// doubtful marks a null value that may be the echo of a delete that can no longer be read.
	doubtful bool
	// logged marks a change that is a row of its own, in a table where a delete is a row like any other.
	logged bool
}

func (c *change) deletes() bool { return c.op.IsFiltered() || !c.logged && isDelete(c.op) }

func isDelete(op cdc.Op) bool { return op == cdc.Delete || op == cdc.Rekey || op == cdc.Tombstone }

// rules is a table.order.
type rules struct {
	order string
	// restarts has, for each log that was replaced, its latest timestamp.
	restarts []int64
}

func newRules(order string, restarts []int64) rules { return rules{cmp.Or(order, "source"), restarts} }

func (r rules) bySource() bool   { return r.order == "source" }
func (r rules) byPosition() bool { return r.order == "position" }
func (r rules) byColumn() bool   { return !r.bySource() && !r.byPosition() && r.order != "log" }

// era counts the logs that had been replaced by a time.
func (r rules) era(timestampMs int64) (n int) {
	for _, restart := range r.restarts {
		if timestampMs > restart {
			n++
		}
	}
	return n
}

// old reports whether a record of that time may belong to a log that has been replaced.
func (r rules) old(timestampMs int64) bool { return r.era(timestampMs) < len(r.restarts) }

// laterInLog gives a tie between partitions to c, which arrives last.
func (r rules) laterInLog(c, other *change) bool {
	if c.Partition == other.Partition && r.era(c.timestampMs) == r.era(other.timestampMs) {
		return c.Offset > other.Offset
	}
	return c.timestampMs >= other.timestampMs
}

// comparePositions returns 0 where positions do not decide: one is missing, they are equal, or commit times contradict them.
func comparePositions(a, b *position) int {
	if contradict(a, b) {
		return 0
	}
	return a.compare(b)
}

func (p *position) compare(other *position) int {
	switch {
	case p.scale == noPosition || p.scale != other.scale:
		return 0
	case p.server != 0 && p.server == other.server && p.transaction != other.transaction:
		return cmp.Compare(p.transaction, other.transaction)
	}
	return slices.Compare(p.parts[:], other.parts[:])
}

// same reports whether two positions are one place, whatever their commit times.
func (p *position) same(other *position) bool {
	return p.scale == other.scale && p.parts == other.parts && p.server == other.server && p.transaction == other.transaction
}

// coincides reports whether two changes of a key share a position that only one event can have.
func (c *change) coincides(other *change) bool {
	return c.streamed && c.position.same(&other.position) && c.position.scale != oracleSCN && c.position.scale != orderColumn
}

// contradict reports whether the higher of two positions was committed over a second before the lower.
func contradict(a, b *position) bool {
	const second = 1000
	sign := a.compare(b)
	return a.commitMs != 0 && b.commitMs != 0 && (sign > 0 && a.commitMs < b.commitMs-second || sign < 0 && a.commitMs > b.commitMs+second)
}

// restartMs is how far apart two events may be stamped without a restart of the connector between them.
const restartMs = 5000

// waited reports whether c is, or before the filter may have been, an insert that took effect after the current change.
func (r rules) waited(c, current *change) bool {
	tied := c.position.commitMs == current.position.commitMs
	return r.follows(c, current) && (c.op == cdc.Create && (!tied || !current.op.HasRow()) || c.op == cdc.Filtered && !tied)
}

// follows reports whether PostgreSQL logged c before another change, and yet it seems to have been committed after that.
func (r rules) follows(c, before *change) bool {
	own, other := &c.position, &before.position
	switch {
	case other.commitMs == 0 || own.scale != postgresLSN || own.compare(other) >= 0 || !r.laterInLog(c, before):
		return false
	case own.commitMs == other.commitMs:
		return c.Partition == before.Partition && c.timestampMs <= before.timestampMs+restartMs
	}
	return own.commitMs > other.commitMs
}

// wins reports whether c, on arriving, replaces its key's current change.
func (r rules) wins(c, current *change) bool {
	// Under a table.key, both halves of a primary key's change may have one key. The create is the later.
	if isDelete(c.op) && current.op.HasRow() && current.streamed && c.Partition != current.Partition && c.coincides(current) {
		return false
	}
	if c.streamed {
		switch sign := comparePositions(&c.position, &current.position); {
		case sign < 0:
			return r.waited(c, current)
		case sign > 0 && current.streamed:
			return !r.follows(current, c)
		}
	}
	return r.laterInLog(c, current)
}

// survives reports whether a truncate, which may be nil, spares c.
func (r rules) survives(c, truncate *change) bool {
	if truncate == nil {
		return true
	}
	switch sign := comparePositions(&c.position, &truncate.position); {
	case sign > 0:
		return true
	case sign < 0 && c.streamed:
		return false
	}
	return r.laterInLog(c, truncate)
}

// replacesTruncate is wins, except that a connector's repeat of a truncate is not a new one.
func (r rules) replacesTruncate(c, current *change) bool {
	repeat := c.streamed && c.position.same(&current.position)
	return !repeat && r.wins(c, current)
}
