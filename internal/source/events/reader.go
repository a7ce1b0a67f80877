package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/source/files/format"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/rows"
)

// A message ends either wait at once. The first is how long it takes to learn that the queue is empty.
const busyWaitSeconds, idleWaitSeconds = 1, 5

// reader receives messages, and reads their objects one by one.
type reader struct {
	*Stream
	// landed has the minute of each object's last notification.
	landed *files.Journal[uint32]
	place  place
	// moved says that the cursor has changed since the last batch with one.
	moved, idle bool

	// lastMinute is the latest of those in the cursor that it was opened at.
	lastMinute uint32

	openedAt, sweptAt time.Time
	todo              []task
	// copied and records are those of place.Object, once it is open.
	copied  *os.File
	records *files.Records
}

func (r *reader) Close() {
	if r.copied != nil {
		_ = r.copied.Close()
	}
	if r.records != nil {
		r.records.Close()
	}
	r.copied, r.records = nil, nil
}

// Done deletes the messages all of whose objects the cursor has.
func (r *reader) Done(ctx context.Context, cursor string) error {
	_, landed, err := parseCursor(cursor)
	if err != nil {
		return err
	}
	finished := slices.DeleteFunc(r.held.all(), func(m message) bool {
		return slices.ContainsFunc(m.tasks, func(t task) bool {
			_, done := t.doneAs(landed)
			return !done
		})
	})
	for some := range slices.Chunk(finished, batchMessages) {
		if err := r.queue.remove(ctx, some); err != nil {
			return err
		}
		r.held.drop(some)
	}
	return nil
}

func (r *reader) Next(ctx context.Context) (b pull.Batch, err error) {
	if r.records == nil && len(r.todo) == 0 {
		if b.AtEnd, err = r.receive(ctx); err != nil {
			return pull.Batch{}, err
		}
	}
	for len(b.Messages) == 0 && (r.records != nil || len(r.todo) > 0) {
		if r.records == nil {
			t := r.todo[0]
			r.todo = r.todo[1:]
			b, err = r.begin(ctx, t)
		} else {
			b, err = r.read()
		}
		if err != nil {
			return pull.Batch{}, err
		}
	}
	if b.Cursor == nil && r.moved {
		p, landed := r.place, r.landed.Snapshot()
		b.Cursor = func(int) string { return formatCursor(p, landed()) }
	}
	r.moved = false
	return b, nil
}

// receive reports whether the queue had nothing new.
func (r *reader) receive(ctx context.Context) (atEnd bool, _ error) {
	wait := int32(busyWaitSeconds)
	if r.idle {
		wait = idleWaitSeconds
	}
	messages, err := r.queue.receive(ctx, wait)
	if err != nil {
		return false, err
	}
	for _, m := range messages {
		m.tasks, m.body, m.receivedAt = r.tasksOf(m), "", r.now()
		r.held.add(m)
		r.todo = append(r.todo, m.tasks...)
		r.place.Received++
		r.moved = true
	}
	r.idle = len(messages) == 0
	r.sweep()
	return r.idle, nil
}

func (r *reader) tasksOf(m message) (tasks []task) {
	objects, err := parseNotification(m.body)
	if err != nil {
		return []task{{id: xxh3.HashString(m.id), body: m.body, refusal: fmt.Errorf("the message %s of %s: %w", m.id, r.settings.Queue, err)}}
	}
	for _, o := range objects {
		if r.settings.wants(o) {
			tasks = append(tasks, task{id: o.id(), writeID: xxh3.HashStringSeed(cmp.Or(o.sequencer, m.id), o.id()), object: o})
		} else {
			r.log.Debug("an object is passed over, by its name", "object", o.location())
		}
	}
	return tasks
}

// sweep forgets old objects. After a long stop the queue may still hold their messages, so it waits until those have had time to come.
func (r *reader) sweep() {
	now, remember := r.now(), time.Duration(r.settings.Remember)
	if !r.idle && now.Sub(r.openedAt) < remember || now.Sub(r.sweptAt) < remember/8 {
		return
	}
	r.sweptAt = now
	horizon := now.Add(-remember)
	if now.Sub(r.openedAt) <= time.Duration(r.settings.Visibility) {
		// A run that crashed may have hidden them, so the stop does not count yet.
		horizon = time.Unix(int64(min(r.lastMinute, minute(now)))*60, 0).Add(-remember)
	}
	needed := map[uint64]bool{}
	for _, m := range r.held.all() {
		for _, t := range m.tasks {
			needed[t.id], needed[t.writeID] = true, true
		}
	}
	for id, at := range r.landed.Now() {
		if int64(at) < horizon.Unix()/60 && !needed[id] {
			r.landed.Delete(id)
			r.moved = true
		}
	}
}

func minute(t time.Time) uint32 { return uint32(t.Unix() / 60) }

// begin downloads an object, unless it has landed.
func (r *reader) begin(ctx context.Context, t task) (_ pull.Batch, err error) {
	if id, done := t.doneAs(r.landed.Now()); done {
		r.landed.Set(id, minute(r.now()))
		return pull.Batch{}, nil
	}
	if t.refusal != nil {
		letter := rows.Refused([]byte(t.body), t.refusal)
		letter.TimestampMs = r.now().UnixMilli()
		return r.batch(t.id, []record.Message{letter}, true), nil
	}
	if r.copied, err = files.Scratch(r.dataDir); err != nil {
		return pull.Batch{}, err
	}
	o := t.object
	var sizeBytes int64
	var etag string
	for _, o.Key = range t.object.keys() {
		if sizeBytes, etag, err = r.inbox.DownloadS3(ctx, o.Bucket, o.Key, o.Version, r.copied); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	switch etag = strings.Trim(etag, `"`); {
	case errors.Is(err, fs.ErrNotExist):
		return r.lost(t.writeID, o, "deleted"), nil
	case err != nil:
		return pull.Batch{}, err
	case o.ETag != "" && o.Version == "" && etag != o.ETag: // What is there now has a notification of its own.
		return r.lost(t.writeID, o, "overwritten"), nil
	}
	o.ETag, o.Decoded = etag, ""
	r.place.Object, r.place.ID, r.place.WriteID = &o, t.id, t.writeID
	r.records = files.OpenRecords(ctx, format.File{Name: o.location(), SizeBytes: sizeBytes, Data: r.copied, Final: true}, r.settings.Reading, r.place.Records, r.log)
	return r.read()
}

func (r *reader) lost(id uint64, o object, how string) pull.Batch {
	cause := fmt.Errorf("%s was %s before it was read", o.location(), how)
	if r.place.Records > 0 {
		cause = fmt.Errorf("%s was %s, and only its first %d records were read", o.location(), how, r.place.Records)
	}
	return r.batch(id, []record.Message{files.Letter(o.location(), cause, r.now())}, true)
}

func (r *reader) read() (pull.Batch, error) {
	messages, end := r.records.Next(r.now())
	switch location := r.place.Object.location(); {
	case files.Damaged(end):
		messages = append(messages, files.Letter(location, end, r.now()))
	case end != nil && !errors.Is(end, io.EOF):
		return pull.Batch{}, failure.Retriablef("read the copy of %s: %w", location, end)
	}
	return r.batch(r.place.ID, messages, end != nil), nil
}

// batch hands out one task's messages.
func (r *reader) batch(id uint64, messages []record.Message, last bool) pull.Batch {
	from, before, at := r.place, r.landed.Snapshot(), minute(r.now())
	r.place.Records += int64(len(messages))
	r.moved = true
	if last {
		r.Close()
		r.place = place{Received: from.Received}
		r.landed.Set(id, at)
	}
	total := len(messages)
	if total == 0 {
		return pull.Batch{}
	}
	return pull.Batch{Messages: messages, Cursor: func(n int) string {
		p, landed := from, before()
		if p.Records += int64(n); last && n == total {
			p, landed[id] = place{Received: p.Received}, at
		}
		return formatCursor(p, landed)
	}}
}
