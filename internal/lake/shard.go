package lake

import "errors"

// ShardColumn says which shard a row belongs to. Only a table with several has it, and is partitioned by it.
const ShardColumn = "_shard"

// AllShards is the Index that stands for a whole table.
const AllShards = -1

// Shard is one of a table's Count parts. The zero value is the only shard of a table that has one.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Several reports whether the table has other shards.
func (s Shard) Several() bool { return s.Count > 1 }

// Owns reports whether a partition of the source belongs to the shard.
func (s Shard) Owns(partition int) bool { return !s.Several() || partition%s.Count == s.Index }

// ErrMisplaced refuses a shard's files that were written before another shard created the table somewhere else.
var ErrMisplaced = errors.New("its files are outside the table's location")
