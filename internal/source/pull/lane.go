package pull

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// minPoll keeps a reader that does not wait at its end from spinning.
const minPoll = 20 * time.Millisecond

// lane is one partition of a feed. One goroutine reads it ahead, and another tells its reader what is durable.
type lane struct {
	*feed
	partition int32

	stopReading, stopReleasing context.CancelFunc
	running                    sync.WaitGroup
	room, woken, owing         source.Signal

	// using is held to call Done and to close the reader, which must not overlap.
	using sync.Mutex

	mu     sync.Mutex
	reader Reader // Nil between attempts. Only the reading goroutine changes it.
	// at is the place after all that has been read. Only the reading goroutine changes it.
	at               source.Position
	queue            []queued
	queuedBytes      int64
	atEnd            bool
	through, wanted  time.Time // How far it has read, and how far somebody waits for it to.
	durable, told    string
	readErr, doneErr error
}

type queued struct {
	source.Chunk
	sizeBytes int64
}

func newLane(f *feed, partition int32, at source.Position) *lane {
	return &lane{feed: f, partition: partition, at: at, durable: at.Cursor.Text(), room: source.NewSignal(), woken: source.NewSignal(), owing: source.NewSignal()}
}

func (l *lane) start() {
	var reading, releasing context.Context
	reading, l.stopReading = context.WithCancel(context.Background())
	releasing, l.stopReleasing = context.WithCancel(context.Background())
	l.running.Go(func() { l.keepReading(reading) })
	l.running.Go(func() { l.keepReleasing(releasing) })
}

func (l *lane) close(ctx context.Context) {
	// A Done on its way may finish, since a reader need not survive one that is cut short.
	stop := context.AfterFunc(ctx, l.stopReleasing)
	defer stop()
	l.using.Lock()
	l.stopReleasing()
	l.using.Unlock()
	l.running.Wait()
	if err := l.tell(ctx); err != nil {
		l.source.log.Warn("the source was not told of the last commit; the next start tells it", "topic", l.topic.Name, "partition", l.partition, "error", err)
	}
	l.setReader(nil)
}

func (l *lane) keepReading(ctx context.Context) {
	for streak := (failure.Streak{}); ; {
		err := l.read(ctx, &streak)
		if err == nil || ctx.Err() != nil {
			return
		}
		l.mu.Lock()
		l.readErr, l.atEnd = err, false
		l.mu.Unlock()
		// After a fatal error the reader stays for Done, since what came before it is still committed.
		if l.ready.Raise(); failure.ClassOf(err) != failure.Retriable {
			return
		}
		l.setReader(nil)
		if streak.Fail(err, time.Now(), failure.DefaultMaxBackoff); !source.Signal(nil).Await(ctx, streak.RetryAt) {
			return
		}
	}
}

// read opens a reader, and reads until it fails or the feed ends.
func (l *lane) read(ctx context.Context, streak *failure.Streak) error {
	reader, err := l.source.stream.Open(ctx, l.topic, l.partition, l.at.Cursor.Text(), source.Start{})
	if err != nil {
		return err
	}
	l.setReader(reader)
	for l.awaitRoom(ctx) {
		calledAt := time.Now()
		l.hurry()
		b, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		if *streak = (failure.Streak{}); l.put(b, calledAt) {
			break
		}
		if b.AtEnd && len(b.Messages) == 0 {
			l.woken.Await(ctx, calledAt.Add(minPoll))
		}
	}
	return nil
}

func (l *lane) setReader(reader Reader) {
	l.using.Lock()
	defer l.using.Unlock()
	l.mu.Lock()
	old := l.reader
	l.reader = reader
	l.mu.Unlock()
	if old != nil {
		old.Close()
	}
	l.owing.Raise()
}

func (l *lane) awaitRoom(ctx context.Context) bool {
	for ctx.Err() == nil {
		share := l.source.shareBytes()
		l.mu.Lock()
		room := l.queuedBytes < share
		l.mu.Unlock()
		if room {
			return true
		}
		l.room.Await(ctx, time.Time{})
	}
	return false
}

// put numbers a batch and queues it. It reports whether that was the last.
func (l *lane) put(b Batch, calledAt time.Time) (last bool) {
	const messageBytes = 100
	first, sizeBytes := l.at.Offset, int64(0)
	for i := range b.Messages {
		m := &b.Messages[i]
		m.Offset, sizeBytes = first+int64(i), sizeBytes+int64(messageBytes+len(m.Key)+len(m.Value))
	}
	through, cursor, count := b.Through, b.Cursor, len(b.Messages)
	if b.AtEnd && calledAt.After(through) {
		through = calledAt
	}
	after := l.at.Cursor
	if cursor != nil {
		after = source.NewCursor(func() string { return cursor(count) })
	}
	after = after.Seen(through)
	chunk := source.Chunk{Messages: b.Messages, NextOffset: first + int64(count), Last: !l.until.IsZero() && !through.Before(l.until)}
	chunk.CursorAt = func(offset int64) *source.Cursor {
		if n := int(offset - first); n < count {
			return source.NewCursor(func() string { return cursor(n) })
		}
		return after
	}

	defer l.ready.Raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.queue) - 1; count == 0 && n >= 0 && len(l.queue[n].Messages) == 0 {
		l.queue = l.queue[:n] // Empty batches must not pile up while nothing is taken.
	}
	l.queue, l.queuedBytes = append(l.queue, queued{chunk, sizeBytes}), l.queuedBytes+sizeBytes
	l.at, l.atEnd, l.through, l.readErr = source.Position{Offset: chunk.NextOffset, Cursor: after}, b.AtEnd || chunk.Last, through, nil
	if l.through.Before(l.wanted) {
		l.woken.Raise()
	}
	return chunk.Last
}

func (l *lane) take() (source.Chunk, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.doneErr != nil && failure.ClassOf(l.doneErr) != failure.Retriable {
		return source.Chunk{}, false, l.doneErr
	}
	if len(l.queue) == 0 {
		return source.Chunk{}, false, cmp.Or(l.readErr, l.doneErr)
	}
	first := l.queue[0]
	l.queue[0], l.queue, l.queuedBytes = queued{}, l.queue[1:], l.queuedBytes-first.sizeBytes
	l.room.Raise()
	return first.Chunk, true, nil
}

func (l *lane) end() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.atEnd {
		return -1
	}
	return l.at.Offset
}

func (l *lane) wake() {
	l.mu.Lock()
	l.wanted = time.Now()
	l.mu.Unlock()
	l.woken.Raise()
	l.hurry()
}

// hurry wakes the reader if somebody waits. The Next that is woken may have been called too early to answer them, so the one after it is woken too.
func (l *lane) hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w, ok := l.reader.(Waker); ok && l.atEnd && l.through.Before(l.wanted) {
		w.Wake()
	}
}

func (l *lane) release(cursor string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = cursor
	l.owing.Raise()
}

func (l *lane) keepReleasing(ctx context.Context) {
	var streak failure.Streak
	for l.owing.Await(ctx, streak.RetryAt) {
		err := l.tell(ctx)
		if ctx.Err() != nil {
			return
		}
		l.mu.Lock()
		l.doneErr = err
		l.mu.Unlock()
		if err != nil || streak.Err != nil {
			l.ready.Raise()
		}
		switch {
		case err == nil:
			streak = failure.Streak{}
		case failure.ClassOf(err) == failure.Retriable:
			streak.Fail(err, time.Now(), failure.DefaultMaxBackoff)
		default:
			return
		}
	}
}

// tell calls Done, if there is a reader and it has yet to hear of the last durable cursor.
func (l *lane) tell(ctx context.Context) error {
	l.using.Lock()
	defer l.using.Unlock()
	l.mu.Lock()
	reader, cursor, told := l.reader, l.durable, l.told
	l.mu.Unlock()
	if l.source.looks || reader == nil || cursor == "" || cursor == told || ctx.Err() != nil {
		return nil
	}
	if err := reader.Done(ctx, cursor); err != nil {
		return fmt.Errorf("tell the source what is committed: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told = cursor
	return nil
}
