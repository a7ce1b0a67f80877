package verify

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/cdc"
)

// This file restates "Tables without a key, and histories" in docs/debezium.md.

// duty says whether a history should have a change's row.
type duty uint8

const (
	required duty = iota
	repeated
	// undecided is a change that may repeat one from a gap, or from another partition.
	undecided
	// optional is a null value with nothing to delete, which is ignored before a table's first row.
	optional
)

// noteStored takes a row of a history, once the gaps are known.
func (v *verifier) noteStored(e *entry) {
	v.stored.add(v.letterPlace(e.Place, e.timestampMs))
	if v.inGap(&e.change) && (v.gapEnd.scale == noPosition || e.position.compare(&v.gapEnd) > 0) {
		v.gapEnd = e.position
	}
}

// firstDuty is the duty of a change that repeats none that was read.
func (v *verifier) firstDuty(c *change) duty {
	if c.doubtful || c.streamed && v.gapEnd.scale != noPosition && c.position.compare(&v.gapEnd) <= 0 {
		return undecided
	}
	return required
}

// dutyOf takes the next change of a key.
func (t *tracer) dutyOf(e *entry) duty {
	own := e.change
	if at := slices.IndexFunc(t.latest, func(c change) bool { return c.Partition == e.Partition }); at < 0 {
		t.latest = append(t.latest, own)
	} else if t.repeats(&own, &t.latest[at]) {
		return repeated
	} else {
		if !own.streamed && t.rules.bySource() {
			own.position = t.latest[at].position
		}
		t.latest[at] = own
	}
	switch {
	case e.op.IsFiltered():
		return required
	case e.op == cdc.Tombstone && !t.key.winner.filled:
		return optional
	case t.key.scattered && t.repeats(&e.change, &t.key.winner.change):
		return undecided
	}
	return t.firstDuty(&e.change)
}

// repeats allows a key to be deleted and created at one position.
func (t *tracer) repeats(c, latest *change) bool {
	if c.coincides(latest) {
		return !latest.streamed || c.deletes() == latest.deletes()
	}
	return c.streamed && !t.rules.wins(c, latest)
}

// events gives a batch's changes the hashes by which a history traces them: that of the key or, without one, of the whole event.
type events struct {
	values  encoder // Nil if the table has a key.
	scratch []byte
}

func (l *layout) eventsOf(b *cdc.Batch) *events {
	if !l.history || l.keyed() {
		return &events{}
	}
	cells, _ := encoding{}.match(b.Row.Fields, b.Row.Arrays, l.user)
	return &events{values: inTurn(cells)}
}

func (s *events) hash(e *entry, row int) keyHash {
	if len(e.key) > 0 {
		return xxh3.Hash128(e.key).Bytes()
	}
	b := append(s.scratch[:0], nullCell, byte(e.op)) // No key starts with a null.
	for _, part := range e.position.parts {
		b = binary.AppendVarint(b, part)
	}
	if s.values != nil {
		b = s.values(b, row)
	}
	s.scratch = b
	return xxh3.Hash128(b).Bytes()
}

// copies follows equal events that have no key. They may be in any partitions, so the table may have met any of them first.
type copies struct {
	// kept is the first that the table has, and passed the first before it.
	kept, passed slot
}

func (t *tracer) takeCopy(e *entry) error {
	c := &t.copies
	t.fill(e)
	switch {
	case !t.layout.history || e.op.IsFiltered() || !e.streamed:
	case c.kept.filled:
		e.duty = t.dutyBeside(e, &c.kept.entry)
	case t.stored.has(t.letterPlace(e.Place, e.timestampMs)):
		c.kept.set(e)
	case !c.passed.filled:
		c.passed.set(e)
		return nil
	default:
		e.duty = repeated
	}
	return t.emit(e)
}

// dutyBeside tells the equal rows of one statement from a connector's repeats.
func (t *tracer) dutyBeside(e, kept *entry) duty {
	apart := max(e.timestampMs-kept.timestampMs, kept.timestampMs-e.timestampMs)
	if t.layout.keyed() || apart > restartMs || e.Partition == kept.Partition && e.run != kept.run {
		return repeated
	}
	return t.firstDuty(&e.change)
}

func (t *tracer) finishCopies() error {
	c := t.copies
	t.copies = copies{c.kept.emptied(), c.passed.emptied()}
	if !c.passed.filled {
		return nil
	}
	if c.passed.duty = t.firstDuty(&c.passed.change); c.kept.filled {
		c.passed.duty = t.dutyBeside(&c.passed.entry, &c.kept.entry)
	}
	return t.emit(&c.passed.entry)
}
