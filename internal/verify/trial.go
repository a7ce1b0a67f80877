package verify

import "slices"

// clockSlackMs is how far the timestamps in a gap may run ahead of the first one after it.
const clockSlackMs = 60_000

// evidence is what is known of the whole table.
type evidence struct {
	// truncates has those that took effect, in turn, and lastTruncate is the last of them or nil.
	truncates    []change
	lastTruncate *change
	// whole is true if every change was read.
	whole bool
	// patchy is true if more is missing than the start of each partition.
	patchy bool
	// horizonMs is the time up to which a gap may hide a change that came after one that was read.
	horizonMs int64
}

// A trial tests the files' claim about one key: its live row or, without one, its latest delete.
//
// The fold alone cannot convict. It misses the changes in gaps, and it takes
// partitions in one of the many orders in which they may have arrived. So a
// claim that the fold does not bear out stands, unless a change must have beaten it.
type trial struct {
	fold
	*evidence

	claim slot
	// rows counts the key's live rows. second is where the second came from.
	rows   int
	second Place

	// record is the change that the claim says it came from, if that was read.
	record slot
	// overtaken is true if a later change in the claim's own partition beats it.
	overtaken bool
	// endings has, for each partition in which the key may end without a row, the change that would do it.
	endings []change

	changes   int
	partition int32 // Of the first change.
	scattered bool  // The changes are in several partitions.
	doubtful  bool  // One of them is.
	truncated bool  // The last truncate deletes one of them.
	// positioned and unpositioned say whether one of them has a position of its own, and whether one lacks it.
	positioned, unpositioned bool
	// jumbled is true if their timestamps step back, or their positions do: by commit times, or as an insert has waited.
	jumbled  bool
	latestMs int64
}

// reset readies the trial for another key, and keeps its buffers.
func (t *trial) reset() {
	*t = trial{
		fold: fold{rules: t.rules, ahead: t.truncates, winner: t.winner.emptied()}, evidence: t.evidence,
		claim: t.claim.emptied(), record: t.record.emptied(), endings: t.endings[:0],
	}
}

// take takes a key's entries: live rows first, then deleted ones, then changes.
func (t *trial) take(e *entry) {
	switch e.origin {
	case liveRow:
		if t.rows++; t.rows == 1 {
			t.claim.set(e)
		} else if t.rows == 2 {
			t.second = e.Place
		}
	case deletedRow:
		if t.rows == 0 && (!t.claim.filled || t.rules.laterInLog(&e.change, &t.claim.change)) {
			t.claim.set(e)
		}
	case sourceRecord:
		t.observe(e)
		t.apply(e)
		if t.claim.filled && e.Partition == t.claim.Partition {
			t.weigh(e)
		}
	}
}

// observe notes what makes the key's outcome depend on the order of arrival.
func (t *trial) observe(e *entry) {
	if t.changes++; t.changes == 1 {
		t.partition, t.latestMs = e.Partition, e.timestampMs
	}
	spared := t.rules.survives(&e.change, t.lastTruncate)
	t.scattered = t.scattered || e.Partition != t.partition
	t.doubtful, t.truncated = t.doubtful || e.doubtful, t.truncated || !spared
	t.positioned, t.unpositioned = t.positioned || e.streamed, t.unpositioned || !e.streamed
	t.jumbled = t.jumbled || e.timestampMs < t.latestMs ||
		t.winner.filled && (contradict(&e.position, &t.winner.position) || t.rules.waited(&e.change, &t.winner.change))
	t.latestMs = max(t.latestMs, e.timestampMs)

	at := slices.IndexFunc(t.endings, func(c change) bool { return c.Partition == e.Partition })
	if at >= 0 {
		if !t.rules.wins(&e.change, &t.endings[at]) {
			return
		}
		t.endings = slices.Delete(t.endings, at, at+1)
	}
	if e.deletes() || !spared {
		ending := e.change
		if !e.streamed && t.rules.bySource() && t.winner.filled {
			ending.position = t.winner.position
		}
		t.endings = append(t.endings, ending)
	}
}

// weigh sets a change against the claim, which is of its partition.
func (t *trial) weigh(e *entry) {
	switch claim := &t.claim.change; {
	case t.isClaimed(&e.change):
		t.record.set(e)
	case !t.rules.laterInLog(&e.change, claim):
	case !e.doubtful && t.spared(&e.change) && t.rules.wins(&e.change, claim):
		t.overtaken = true
	}
}

// spared reports whether c survives whichever truncate was the latest when it arrived. Across a failover, surviving the last does not show that.
func (t *trial) spared(c *change) bool {
	return !slices.ContainsFunc(t.truncates, func(truncate change) bool { return !t.rules.survives(c, &truncate) })
}

// isClaimed reports whether c is the record that the claim names. A replaced log had other records at the same offsets.
func (t *trial) isClaimed(c *change) bool {
	return c.Place == t.claim.Place && (c.timestampMs == t.claim.timestampMs || !t.rules.old(t.claim.timestampMs))
}

// raced reports whether the outcome may depend on how the partitions interleaved.
func (t *trial) raced() bool {
	return t.scattered || t.truncated && t.lastTruncate.Partition != t.partition
}

// certain reports whether the fold is the last word: it had every change, and only one order to take them in.
func (t *trial) certain() bool {
	return t.whole && !t.scattered && !t.doubtful && !slices.ContainsFunc(t.truncates, func(c change) bool { return c.Partition != t.partition })
}

// beaten reports whether the claim must have lost, whatever is in the gaps and however the partitions interleaved.
func (t *trial) beaten() bool {
	claim := t.claim.change
	if t.overtaken || t.rows > 0 && !t.rules.survives(&claim, t.lastTruncate) {
		return true
	}
	// A change with no position of its own is stored with the one that it kept.
	claim.streamed = claim.streamed && (!t.record.filled || t.record.streamed)
	return !t.isClaimed(&t.winner.change) && t.losesToWinner(&claim)
}

// mayEndWithoutRow reports whether another order of arrival would leave the key deleted.
func (t *trial) mayEndWithoutRow() bool {
	// A winner that outlives the truncate only because the database failed over may have been stale before it arrived.
	kept := t.truncated && contradict(&t.winner.position, &t.lastTruncate.position)
	return !t.certain() && !t.spared(&t.winner.change) || t.raced() && (kept || slices.ContainsFunc(t.endings, func(c change) bool { return !t.losesToWinner(&c) }))
}

// mayHaveBeenKeptOut reports whether a higher value from a gap may have made the winner
// stale, and then have fallen to a truncate that arrived late from another partition.
func (t *trial) mayHaveBeenKeptOut() bool {
	return t.rules.byColumn() && !t.whole && t.lastTruncate != nil && t.lastTruncate.Partition != t.winner.Partition
}

// circular reports whether "beats" may go round in a circle among the key's changes, so that beating one proves nothing.
// What follows a change without a position has to beat whatever came before it, or nothing; likewise a truncate among values.
func (t *trial) circular() bool {
	return t.jumbled || t.positioned && t.unpositioned || t.truncated && t.rules.byColumn()
}

// murky reports whether ingest may have had another previous row than the fold, even where the fold has one.
// A gap at the start of the key's only partition does not do that: a connector that repeats a change repeats all that followed.
func (t *trial) murky() bool {
	return t.patchy || t.scattered && (!t.whole || t.circular()) || t.raced() && t.jumbled
}

// losesToWinner reports whether the fold's winner beats c whichever of them arrives first.
func (t *trial) losesToWinner(c *change) bool {
	winner, later := &t.winner.change, t.rules.laterInLog(c, &t.winner.change)
	switch {
	case !t.winner.filled || winner.doubtful || !t.spared(winner):
		return false
	case t.raced() && t.circular() || t.mayHaveBeenKeptOut():
		return false
	case later && winner.timestampMs < t.horizonMs && !t.rules.bySource():
		return false // A delete in a gap may lie between the two.
	case c.Partition == winner.Partition:
		return later && !t.rules.wins(c, winner) // An earlier change is overtaken if it loses.
	case winner.timestampMs-clockSlackMs < t.horizonMs:
		return false // c may have followed a change in a gap that was stamped after the winner.
	}
	return t.rules.wins(winner, c) && !t.rules.wins(c, winner)
}
