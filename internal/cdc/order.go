package cdc

import "cmp"

// Position is a change's place in its database's log, or the value of an order column.
type Position struct {
	// Dialect says what the rest means. Zero means that there is no position.
	Dialect uint8  `json:"dialect,omitempty"`
	Major   uint64 `json:"major,omitempty"`
	Detail
}

// Detail is the part of a Position that PostgreSQL does not need.
type Detail struct {
	Minor uint64 `json:"minor,omitempty"`
	Row   uint64 `json:"row,omitempty"`
	// Transaction is a GTID's number. Server and File stand for the rest of it and for the binlog's name.
	Transaction uint64 `json:"transaction,omitempty"`
	Server      uint64 `json:"server,omitempty"`
	File        uint64 `json:"file,omitempty"`
}

func (p *Position) compare(other *Position) int {
	if p.Server != 0 && p.Server == other.Server && p.Transaction != other.Transaction {
		return cmp.Compare(p.Transaction, other.Transaction)
	}
	if p.Major != other.Major {
		return cmp.Compare(p.Major, other.Major)
	}
	return cmp.Or(cmp.Compare(p.Minor, other.Minor), cmp.Compare(p.Row, other.Row))
}

// Order is all that decides whether a change wins.
type Order struct {
	Position
	// CommitMs is when the database committed Position; zero if that is not to be compared.
	CommitMs    int64 `json:"commit_ms,omitempty"`
	Offset      int64 `json:"offset"`
	TimestampMs int64 `json:"timestamp_ms"`
	Partition   int32 `json:"partition"`
	// Streamed is true if Position is the change's own, and not kept from the row before it.
	Streamed bool `json:"streamed,omitempty"`
	// Log counts the times that the topic's log was replaced before this change. Offsets compare within one log only.
	Log uint16 `json:"log,omitempty"`
}

// clockSlackMs is how far commit times may contradict positions before the positions are doubted.
const clockSlackMs = 1000

// Against compares positions. It returns 0 where they cannot decide: one is
// missing, they are equal, or the commit times contradict them, which is what
// a failover or a restore looks like.
func (o *Order) Against(old *Order) (sign int, failover bool) {
	if o.Dialect == 0 || o.Dialect != old.Dialect {
		return 0, false
	}
	sign = o.compare(&old.Position)
	if o.CommitMs != 0 && old.CommitMs != 0 && int64(sign)*(o.CommitMs-old.CommitMs) < -clockSlackMs {
		return 0, true
	}
	return sign, false
}

// Wins reports whether o replaces old, the latest change to its key.
func (o *Order) Wins(old *Order) (wins, failover bool) {
	if !o.Streamed {
		return o.laterInLog(old), false
	}
	sign, failover := o.Against(old)
	if sign < 0 || sign > 0 && old.Streamed {
		return sign > 0, false
	}
	return o.laterInLog(old), failover
}

// RestartMs is less than a connector takes to restart: two events that are stamped no further apart are not one sent twice.
const RestartMs = 5000

// Waited reports whether a create may have come after old although its position is lower. PostgreSQL logs an insert
// before it checks the key, and the check waits for any transaction that has changed the key's row and may yet delete it.
// The insert then commits later. Within one millisecond only the stamps tell that from a repeat.
func (o *Order) Waited(old *Order) bool {
	if o.Major >= old.Major || o.CommitMs < old.CommitMs || old.CommitMs == 0 || o.Dialect != postgresDialect || old.Dialect != postgresDialect || !o.laterInLog(old) {
		return false
	}
	return o.CommitMs > old.CommitMs || o.Partition == old.Partition && o.TimestampMs-old.TimestampMs <= RestartMs
}

// SurelyWaited is Waited without trust in the stamps, which count only for a create that follows a delete.
func (o *Order) SurelyWaited(old *Order) bool { return o.CommitMs > old.CommitMs && o.Waited(old) }

// Survives reports whether a truncate spares o, whichever of them arrives first.
func (o *Order) Survives(truncate *Order) bool {
	if sign, _ := o.Against(truncate); sign > 0 || sign < 0 && o.Streamed {
		return sign > 0
	}
	return o.laterInLog(truncate)
}

// laterInLog gives a tie between partitions to o, the one that arrived last.
func (o *Order) laterInLog(old *Order) bool {
	if o.Partition == old.Partition && o.Log == old.Log {
		return o.Offset > old.Offset
	}
	return o.TimestampMs >= old.TimestampMs
}

const (
	postgresDialect = 1
	// oracleDialect's positions do not tell apart the changes of one statement or block.
	oracleDialect = 4
)

// Unique reports whether two changes to a key at this position must be the same change.
func (p *Position) Unique() bool { return p.Dialect != oracleDialect && p.Dialect != columnDialect }

// Supersedes reports which of two stored changes to a key was applied last,
// whichever is read first. Each won in its turn, so positions never fall
// unless commit times show a failover, or a create has waited.
func (o *Order) Supersedes(other *Order) bool {
	if sign, _ := o.Against(other); sign != 0 && o.Dialect != columnDialect && !o.Waited(other) && !other.Waited(o) {
		return sign > 0
	}
	return o.laterInLog(other)
}
