package node

import "github.com/tarnstream/tarn/internal/config"

// Shares is how memory.limit is divided, in bytes. What is left over is the garbage collector's room.
type Shares struct {
	ReadAhead int64 // For each pipeline's tables, and for its forwarding.
	Queue     int64 // For each pipeline that forwards.
	Query     int64
	Transform int64
	// Ingest is for key indexes, which may take Indexes of it, and uncommitted rows, which get the rest.
	Ingest, Indexes int64
	// GoHeap leaves out most of the queries' share, which Go's runtime does not see, and which is seldom all in use.
	GoHeap int64
	// Garbage is how much of that a small heap may gather between collections.
	Garbage int64
}

// Split divides the configured limit.
func Split(cfg config.Config) Shares {
	limit := int64(cfg.Memory.Limit)
	// The smaller the limit, the more of it goes to what does not shrink with it: read-ahead, decoders, writers and tables' metadata.
	ingest := max(min(limit/2, limit*3/4-176<<20), limit/4)
	groups := len(cfg.Pipelines.WithForward())
	return Shares{
		ReadAhead: min(max(limit/16, 16<<20), 64<<20) / int64(max(len(cfg.Pipelines.WithTables())+groups, 1)),
		Queue:     min(max(limit/32/int64(max(groups, 1)), 4<<20), 32<<20),
		Query:     limit / 4,
		Transform: max(limit/16, 32<<20),
		Ingest:    ingest,
		Indexes:   ingest - ingest/6,
		GoHeap:    limit - limit*3/16,
		Garbage:   min(limit/3, 384<<20),
	}
}
