package verify

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tarnstream/tarn/internal/cdc"
)

// compare holds a trial for each key, as the sorted entries come by.
func (v *verifier) compare(ctx context.Context, known *evidence) error {
	v.begin(Comparing, v.entries.count)
	t := &trial{fold: fold{rules: v.rules}, evidence: known}
	t.reset()
	take := func(e *entry) error {
		t.take(e)
		return nil
	}
	return v.eachKey(ctx, v.entries, take, func() error {
		v.judge(t)
		t.reset()
		return cmp.Or(v.seen.err, v.handovers.err)
	})
}

func (v *verifier) gatherEvidence() *evidence {
	e := &evidence{horizonMs: math.MinInt64}
	if v.layout.upserted() {
		if e.truncates = v.effectiveTruncates(); len(e.truncates) > 0 {
			e.lastTruncate = &e.truncates[len(e.truncates)-1]
		}
	}
	if len(v.Ledger.Restarts) > 0 || v.report.Totals.Undecodable > 0 {
		e.horizonMs, e.patchy = math.MaxInt64, true
	}
	for _, g := range v.report.Gaps {
		if g.Reason == AgedOut {
			e.horizonMs = max(e.horizonMs, v.partitions[g.Partition].firstMs)
		} else {
			e.horizonMs, e.patchy = math.MaxInt64, true
		}
	}
	e.whole = e.horizonMs == math.MinInt64
	return e
}

// effectiveTruncates returns the truncates that were not stale, in turn. The ledger's is the last unless one that was read
// must have replaced it: it may lie in a gap, and which of several repeats came first depends on how partitions arrived.
func (v *verifier) effectiveTruncates() (effective []change) {
	slices.SortFunc(v.truncates, func(a, b change) int { return cmp.Or(cmp.Compare(a.timestampMs, b.timestampMs), a.compare(b.Place)) })
	recorded := v.recordedTruncate()
	for _, c := range v.truncates {
		if recorded != nil && v.rules.replacesTruncate(&c, recorded) && !v.rules.wins(recorded, &c) {
			recorded = nil
		}
	}
	for _, c := range v.truncates {
		if recorded != nil && (c.Place == recorded.Place || v.rules.laterInLog(&c, recorded)) {
			continue
		}
		if len(effective) == 0 || v.rules.replacesTruncate(&c, &effective[len(effective)-1]) {
			effective = append(effective, c)
		}
	}
	if recorded != nil {
		effective = append(effective, *recorded)
	}
	return effective
}

// recordedTruncate returns the truncate that the ledger names, or nil if the log shows that there was no such record.
func (v *verifier) recordedTruncate() *change {
	o := v.Ledger.Truncate
	if o == nil {
		return nil
	}
	c := &change{Place: Place{o.Partition, o.Offset}, timestampMs: o.TimestampMs, op: cdc.Truncate, streamed: o.Streamed}
	c.position = position{scale(o.Dialect), partsOf(scale(o.Dialect), o.Major, o.Minor, o.Row), int64(o.Server), int64(o.Transaction), o.CommitMs}
	if i := slices.IndexFunc(v.truncates, func(read change) bool { return read.Place == c.Place && read.timestampMs == c.timestampMs }); i >= 0 {
		return &v.truncates[i]
	}
	if v.inGap(c) {
		return c
	}
	return nil
}

// judge gives the verdict on a key.
func (v *verifier) judge(t *trial) {
	t.finish()
	switch {
	case t.rows > 1:
		d := v.difference(Duplicate, t)
		d.Detail = fmt.Sprintf("%d rows; another is from %s", t.rows, t.second)
		v.report.differ(d)
	case t.rows == 1 && t.record.duty == repeated:
		d := v.difference(Duplicate, t)
		d.Detail = "the record repeats an earlier change"
		v.report.differ(d)
	case t.rows == 1:
		v.judgeRow(t)
	case t.winner.duty == undecided:
		v.report.Unverifiable++
	case t.winner.duty != required:
	case t.winner.timestampMs < v.Ledger.LapsedMs && v.Ledger.LapsedMs != 0: // It has outlived the table's retention.
	case t.wantsRow() && !v.precedesFirstRow(&t.winner.change):
		v.judgeAbsence(t)
	}
}

// precedesFirstRow reports whether c is a truncate that came before anyone knew
// that the table would be a log of changes. The ledger has it instead of a row.
func (v *verifier) precedesFirstRow(c *change) bool {
	early := v.Ledger.Truncate
	return !v.layout.history && c.op == cdc.Truncate && early != nil && (c.Partition != early.Partition || c.Offset <= early.Offset)
}

func (v *verifier) judgeRow(t *trial) {
	genuine := t.record.filled && !t.record.deletes()
	stands := t.wantsRow() && t.isClaimed(&t.winner.change) || !t.certain() && !t.beaten()
	switch {
	case genuine && stands:
		sure := v.settle(t, &t.record.entry)
		if d, altered := v.alteration(t, &t.record.entry); altered {
			v.report.differ(d)
		} else if !sure {
			v.report.Unverifiable++
		} else {
			v.report.Verified++
		}
	case !t.record.filled && v.inGap(&t.claim.change) && !t.beaten():
		v.report.Unverifiable++
	case t.wantsRow():
		v.settle(t, &t.winner.entry)
		d, _ := v.alteration(t, &t.winner.entry)
		v.report.differ(d)
	default:
		d := v.difference(Unexpected, t)
		switch {
		case t.winner.filled && t.winner.op.IsFiltered():
			d.Detail = "the filter leaves it out"
		case t.winner.filled:
			d.Detail = "the key was deleted"
		case t.lastTruncate != nil && (t.record.filled || !v.rules.survives(&t.claim.change, t.lastTruncate)):
			d.Source, d.Detail = new(t.lastTruncate.Place), "the table was truncated"
		default:
			d.Detail = "no record gives this row"
		}
		v.report.differ(d)
	}
}

// judgeAbsence judges a key that has no row, although the fold gives it one.
func (v *verifier) judgeAbsence(t *trial) {
	deleted := !t.certain() && t.claim.filled && !t.beaten()
	switch {
	case deleted && t.record.filled && t.record.deletes(), t.mayEndWithoutRow():
	case deleted && !t.record.filled && v.inGap(&t.claim.change), t.mayHaveBeenKeptOut():
		v.report.Unverifiable++
	case !t.certain() && !t.claim.filled && t.winner.timestampMs <= v.Ledger.ForgottenMs && v.Ledger.ForgottenMs != 0:
		v.report.Unverifiable++ // A delete in a gap may have left no tombstone.
	default:
		v.report.differ(v.difference(Missing, t))
	}
}

// alteration compares the key's row with the record that should have given it.
func (v *verifier) alteration(t *trial, want *entry) (Difference, bool) {
	row := &t.claim.entry
	m := mismatchIn(v.layout.values, want.values, row.values)
	switch {
	case m != nil:
	case want.Place != row.Place:
		m = &mismatch{"_source_offset", want.String(), row.String()}
	case want.streamed && want.position != row.position:
		m = &mismatch{"the position", want.position.String(), row.position.String()}
	default:
		return Difference{}, false
	}
	d := v.difference(Altered, t)
	d.Source, d.Column, d.Expected, d.Found = new(want.Place), m.column, m.expected, m.found
	return d, true
}

func (v *verifier) difference(kind Kind, t *trial) Difference {
	d, key := Difference{Kind: kind}, t.claim.key
	if t.winner.filled {
		d.Source, key = new(t.winner.Place), t.winner.key
	}
	if t.rows > 0 {
		d.Row = new(t.claim.Place)
	}
	if len(key) > 0 {
		d.Key = spellKey(v.layout.key, key)
	}
	return d
}
