package commit

import (
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/source"
)

// Reset records that an operator moved a table's offsets.
type Reset struct {
	Time time.Time `json:"time"`
	To   string    `json:"to"` // As it was asked for.
	// NewLog is true if the topic had been recreated, or its log truncated.
	NewLog bool   `json:"new_log,omitempty"`
	Moves  []Move `json:"moves"`
}

// Move is what a Reset did to one partition's next offset.
type Move struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

// Move sets the next offset. What it passes over is skipped; what it goes back over will be counted again.
func (p *Partition) Move(to int64) {
	if to == p.Next {
		return
	}
	skips := slices.Clone(p.Skips) // A committed copy shares the old one.
	if to > p.Next {
		p.Skipped += to - p.Next
		skips = append(skips, source.Range{Start: p.Next, End: to})
	}
	for len(skips) > 0 && skips[len(skips)-1].End > to {
		last := &skips[len(skips)-1]
		end := max(last.Start, to)
		p.Skipped -= last.End - end
		if last.End = end; last.Start == end {
			skips = skips[:len(skips)-1]
		}
	}
	p.Start, p.Next, p.Epoch, p.Skips = min(p.Start, to), to, 0, skips
	p.Earlier = p.Total() - (p.Next - p.Start)
}

// Recreate points the ledger at a new topic of the same name. The old one's outcomes stay counted.
func (l *Ledger) Recreate(topicID string, starts []int64) {
	old := l.Partitions
	l.TopicID, l.Partitions = topicID, make([]Partition, len(starts))
	for i, start := range starts {
		if l.Shard.Owns(i) {
			l.Partitions[i].Start, l.Partitions[i].Next = start, start
		}
	}
	for i, p := range old {
		heir := l.Partition(int32(i))
		heir.Add(p.Outcomes)
		heir.Earlier = heir.Total()
	}
}

// Partition returns where a partition's outcomes are counted: in the shard's first, if the topic was recreated without it.
func (l *Ledger) Partition(partition int32) *Partition {
	if int(partition) >= len(l.Partitions) {
		partition = int32(l.Shard.Index)
	}
	return &l.Partitions[partition]
}
