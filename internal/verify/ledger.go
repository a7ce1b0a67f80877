package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
)

// checkShards reports whether all the table's shards are in one log, as the comparison takes them to be.
func (v *verifier) checkShards() bool {
	ledgers, _ := commit.ReadLedgers(v.Table.State()) // They have been read before.
	for _, l := range ledgers {
		if l.CommitID != "" && l.TopicID != v.Ledger.TopicID {
			v.report.problemf("no row was compared: the topic was created again, and only some of the table's shards have been reset to it; run tarn offsets reset again")
			return false
		}
	}
	return true
}

// readLetters notes the offsets that the table is known to lack.
func (v *verifier) readLetters(ctx context.Context) error {
	return v.retry(ctx, func() error {
		v.report.OpenLetters = 0
		return v.OpenLetters(ctx, func(l *deadletter.Letter) error {
			if v.report.OpenLetters++; l.TopicID == v.Ledger.TopicID {
				v.lettered.add(v.letterPlace(Place{l.Partition, l.Offset}, l.TimestampMs))
			}
			return nil
		})
	})
}

// letterPlace keeps a letter from a replaced log apart from the record that has its offset now.
func (v *verifier) letterPlace(at Place, timestampMs int64) Place {
	if v.rules.old(timestampMs) {
		at.Partition = -1 - at.Partition
	}
	return at
}

// finishGaps adds the gaps that show only once a partition has been read.
func (v *verifier) finishGaps(p *partition) {
	// Holes that ingest met too, such as aborted transactions, hide nothing. Without its whole count there is no telling them apart.
	if p.holes.Count > p.Absent || p.holes.Count > 0 && !p.whole() {
		p.gaps = append(p.gaps, p.holes)
	}
	furthest := p.Next
	for _, reset := range v.Ledger.Resets {
		for _, move := range reset.Moves {
			switch {
			case move.Partition != p.id:
			case reset.NewLog:
				furthest = p.Next
			default:
				furthest = max(furthest, move.From)
			}
		}
	}
	// An appended table loses the rows that it will read again.
	if furthest > p.Next && p.Earlier > 0 && v.layout.keyed() {
		p.addGap(p.Next, furthest, Rewound)
	}
	slices.SortStableFunc(p.gaps, func(a, b Gap) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
}

// whole reports whether the offsets that were read again are those that the ledger's counts are about.
func (p *partition) whole() bool {
	return p.Earlier == 0 && !slices.ContainsFunc(p.gaps, func(g Gap) bool { return g.Reason != Skipped })
}

// inGap reports whether the record that a stored row names may have existed, and was not read again.
func (v *verifier) inGap(c *change) bool {
	if c.Partition < 0 || c.Offset < 0 {
		return false
	}
	if v.rules.old(c.timestampMs) {
		return true
	}
	if int(c.Partition) >= len(v.partitions) {
		return false
	}
	p := v.partitions[c.Partition]
	for _, g := range p.gaps {
		if g.Reason != Compacted && g.FirstOffset <= c.Offset && c.Offset <= g.LastOffset {
			return true
		}
	}
	// What is left between the gaps was compacted away, or does not decode.
	vanished := v.report.Totals.Undecodable > 0 || slices.Contains(p.gaps, p.holes) || p.Earlier > 0
	return vanished && p.Start <= c.Offset && c.Offset < p.Next && !v.seen.has(c.Place)
}

// checkLedger sets the ledger's counts against each other, the dead letters and the log.
func (v *verifier) checkLedger() {
	r := v.report
	if r.Outcomes.DeadLettered != r.OpenLetters {
		r.problemf("the ledger counts %d dead letters, and %d are open", r.Outcomes.DeadLettered, r.OpenLetters)
	}
	for _, p := range v.partitions {
		if offsets := p.Next - p.Start + p.Earlier; p.Total() != offsets {
			r.problemf("partition %d: the ledger has %d outcomes for %d offsets", p.id, p.Total(), offsets)
		}
		if !p.whole() {
			continue
		}
		var skipped int64
		for _, g := range p.gaps {
			skipped += g.Count
		}
		if p.Skipped != skipped {
			r.problemf("partition %d: the ledger counts %d skipped offsets, and names %d", p.id, p.Skipped, skipped)
		}
		if p.Absent != p.holes.Count {
			r.problemf("partition %d: the ledger counts %d absent offsets, and the log lacks %d", p.id, p.Absent, p.holes.Count)
		}
		if p.Filtered != p.filtered {
			r.problemf("partition %d: the ledger counts %d filtered records, and the filter leaves out %d", p.id, p.Filtered, p.filtered)
		}
		if least := p.markers + p.control; p.Control < least || p.Control > least+p.tombstones {
			r.problemf("partition %d: the ledger counts %d control offsets, and the log has %d markers and %d null values", p.id, p.Control, p.markers, p.control+p.tombstones)
		}
	}
}
