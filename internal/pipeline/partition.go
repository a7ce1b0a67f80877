package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// A batch is large enough to hide its fixed costs, and small enough to stay in the cache.
const (
	maxBatch      = 8192
	maxBatchBytes = 2 << 20
)

type partition struct {
	id        int32
	next, end int64
	chunk     source.Chunk // What is left of the one in hand.
	decoding  bool
	// limit shrinks to find a poison message, and grows back, so that
	// finding one costs about as much as decoding up to it.
	limit    int
	streak   failure.Streak
	fetchErr error
	takenAt  time.Time
	yield    yield
}

type decoded[B any] struct {
	p     *partition
	msgs  []record.Message // As offered.
	batch B
	n     int
	err   error
}

func (p *partition) cause() error { return cmp.Or(p.streak.Err, p.fetchErr, p.yield.reported) }

func (p *partition) waitKey() string { return fmt.Sprintf("partition %d", p.id) }

func (p *partition) release() {
	if p.chunk.Release != nil {
		p.chunk.Release()
	}
	p.chunk = source.Chunk{}
}

// refill takes chunks until p has messages in hand, is at its end, or the feed has no more.
// For a full stage it only lets go of a finished one: records wait best as the feed has them, packed.
func (l *Loop[B]) refill(p *partition, full bool) error {
	for len(p.chunk.Messages) == 0 {
		l.advance(p, min(p.chunk.NextOffset, p.end), 0)
		if p.release(); p.next >= p.end || full {
			return nil
		}
		chunk, ok, err := l.feed.Take(p.id)
		if err != nil && failure.ClassOf(err) != failure.Retriable {
			return &Error{Partition: p.id, Offset: p.next, place: l.place(p, p.next), err: err}
		}
		if err != nil || p.fetchErr != nil {
			p.fetchErr = err
			l.report(p)
		}
		if !ok {
			return nil
		}
		if chunk.Last {
			p.end = chunk.NextOffset
		}
		if chunk.CursorAt != nil && len(chunk.Messages) == 0 {
			l.stage.Advance(p.id, source.Position{Offset: p.next, Cursor: chunk.CursorAt(p.next)}, 0, 0)
		}
		before, _ := slices.BinarySearchFunc(chunk.Messages, p.end, func(m record.Message, end int64) int { return cmp.Compare(m.Offset, end) })
		p.chunk, p.chunk.Messages, p.takenAt = chunk, chunk.Messages[:before], time.Now()
	}
	return nil
}

// advance moves p up to an offset, of which the stage has taken so many messages.
func (l *Loop[B]) advance(p *partition, to int64, taken int) {
	if to <= p.next {
		return
	}
	markers, _ := slices.BinarySearch(p.chunk.Markers, to)
	p.chunk.Markers = p.chunk.Markers[markers:]
	at := source.Position{Offset: to, Epoch: p.chunk.Epoch}
	if p.chunk.CursorAt != nil {
		at.Cursor = p.chunk.CursorAt(to)
	}
	l.stage.Advance(p.id, at, int64(markers), to-p.next-int64(markers+taken))
	p.next = to
}

func (l *Loop[B]) decode(ctx context.Context, p *partition) {
	msgs, sizeBytes := p.chunk.Messages[:min(p.limit, len(p.chunk.Messages))], 0
	for i := range msgs {
		if sizeBytes += len(msgs[i].Value); sizeBytes >= maxBatchBytes {
			msgs = msgs[:i+1]
			break
		}
	}
	p.decoding = true
	decode := l.stage.Decoder(p.id)
	l.workers.Go(func() {
		d := decoded[B]{p: p, msgs: msgs}
		d.batch, d.n, d.err = decode(ctx, msgs)
		select {
		case l.decoded <- d:
		case <-ctx.Done():
		}
	})
}

// apply acts on a decoder's answer. Its error stops the loop.
func (l *Loop[B]) apply(ctx context.Context, d decoded[B]) error {
	p, msgs, err := d.p, d.msgs, d.err
	if err == nil {
		msgs = msgs[:d.n]
		err = l.stage.Apply(ctx, p.id, d.batch, Peers{l.feed, l.partitions, p})
	}
	if n, cut := errors.AsType[failure.Cut](err); cut {
		p.limit = int(n)
		return nil
	}
	if why, yields := errors.AsType[failure.Yield](err); yields {
		l.yield(p, why)
		return nil
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil
	case err == nil:
		if p.limit = min(2*p.limit, maxBatch); len(msgs) < len(d.msgs) {
			p.limit = min(2*len(msgs), maxBatch) // A decoder that cuts a batch short may have decoded all of it.
		}
		// Null values decode under any mistake, and so do not end a run of failures.
		if l.rejected > 0 && slices.ContainsFunc(msgs, func(m record.Message) bool { return m.Value != nil }) {
			l.rejected = 0
		}
		l.consume(p, len(msgs))
		return nil
	case len(msgs) > 1 && failure.ClassOf(err) != failure.Retriable:
		p.limit = len(msgs) / 2
		return nil
	}
	return l.fail(p, err, d.err == nil)
}

// fail acts on the failure of p's first message.
func (l *Loop[B]) fail(p *partition, err error, decoded bool) error {
	msg := &p.chunk.Messages[0]
	offset := msg.Offset
	l.advance(p, offset, 0)
	action, err := l.decide(err, &p.streak, time.Now())
	switch action {
	case Retry:
		l.stage.Retrying()
		l.report(p)
		return nil
	case Continue:
		l.stage.Reject(p.id, msg, decoded, err)
		l.consume(p, 1)
		if l.rejected++; l.rejected != l.OnError.MaxConsecutive {
			return nil
		}
		err = failure.Fatalf("%d records in a row have failed (on_error.max_consecutive), which points to a wrong decode.format or registry rather than to bad records; the last: %w. "+
			"They are kept: correct the cause and run tarn errors replay, or run tarn resume to go on", l.rejected, err)
	case Fail:
	}
	return &Error{Partition: p.id, Offset: offset, place: l.place(p, offset), err: err}
}

// consume moves p past its first n messages, which the stage has taken.
func (l *Loop[B]) consume(p *partition, n int) {
	l.advance(p, p.chunk.Messages[n-1].Offset+1, n)
	p.chunk.Messages = p.chunk.Messages[n:]
	waited := p.cause() != nil
	p.streak = failure.Streak{}
	if l.progressed(p); waited {
		l.report(p)
	}
}

func (l *Loop[B]) report(p *partition) {
	if err := p.cause(); err != nil {
		l.waits.set(p.waitKey(), fmt.Sprintf("partition %d at offset %d", p.id, p.next), err)
	} else {
		l.waits.resolve(p.waitKey())
	}
}

// Error is what stopped a loop at an offset. Everything before it in its partition is committed.
type Error struct {
	Partition int32
	Offset    int64
	place     string
	err       error
}

func (e *Error) Error() string { return e.place + ": " + e.err.Error() }

func (e *Error) Unwrap() error { return e.err }
