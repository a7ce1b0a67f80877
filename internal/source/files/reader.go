package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/files/format"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// reader lists, reads what is ready file by file, and lists again.
type reader struct {
	*Stream
	known *Journal[entry]
	// moved says that known has changed since the last batch with a cursor.
	moved bool
	woken chan struct{}

	round   round
	current *reading // Nil between files.
}

// reading is an open file.
type reading struct {
	file
	*content
	records *Records
	// read counts the records that have been handed out, in any run, and skipped those of earlier ones.
	read, skipped int64
	// final says that the file is not waited for if it is unfinished.
	final bool
	// warning is for the log, once it is sure that the file can be read.
	warning string
}

// Wake implements pull.Waker.
func (r *reader) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// Done leaves the files as they are.
func (r *reader) Done(context.Context, string) error { return nil }

func (r *reader) Close() {
	if r.current != nil {
		r.current.records.Close()
		r.current.close()
		r.current = nil
	}
}

func (r *reader) Next(ctx context.Context) (b pull.Batch, err error) {
	if r.current == nil && len(r.round.ready) == 0 {
		if b, err = r.poll(ctx); err != nil {
			return pull.Batch{}, err
		}
	}
	for len(b.Messages) == 0 && (r.current != nil || len(r.round.ready) > 0) {
		if r.current == nil {
			f := r.round.ready[0]
			r.round.ready = r.round.ready[1:]
			b, err = r.begin(ctx, f)
		} else {
			b, err = r.read(ctx)
		}
		if err != nil {
			return pull.Batch{}, err
		}
	}
	if r.current == nil && len(r.round.ready) == 0 {
		b.Through = r.round.through
	}
	if b.Cursor == nil && r.moved {
		known := r.known.Snapshot()
		b.Cursor = func(int) string { return formatCursor(known()) }
	}
	r.moved = false
	return b, nil
}

// begin opens a file, and finds where in it to go on.
func (r *reader) begin(ctx context.Context, f file) (pull.Batch, error) {
	old := r.known.Now()[f.id()]
	c, prefix, err := r.open(ctx, f, old.sizeBytes)
	switch {
	case errors.Is(err, errChanged) || absent(err):
		r.round.through = time.Time{} // The next listing shows what became of it.
		return pull.Batch{}, nil
	case errors.Is(err, fs.ErrPermission) && !failure.IsClassified(err):
		return r.refuse(f, fmt.Errorf("%w; it is tried again once that is changed", err)), nil
	case err != nil:
		return pull.Batch{}, diskError("read", f.path, err)
	}
	open := &reading{file: f, content: c, read: old.records}
	switch {
	case old.records == 0:
	case c.sizeBytes < old.sizeBytes || prefix != old.digest:
		open.read, open.warning = 0, "a file was replaced, so all of it is read; the rows that it held before stay, unless table.key replaces them"
	case old.partial != "":
	case c.sizeBytes == old.sizeBytes:
		c.close()
		old.stamp = f.stamp
		r.set(f.id(), old)
		return pull.Batch{}, nil
	case c.cutsLine(old.sizeBytes):
		open.read, open.warning = old.records-1, "a file's last line has grown since it was read, so it is read again; raise source.files.settle if its writer pauses"
	}
	open.skipped = open.read
	open.final = InStore(f.path) || r.round.waiting[f.id()].stillFor(f, r.now()) >= time.Duration(r.settings.Patience)
	open.records = OpenRecords(ctx, format.File{Name: f.path, SizeBytes: c.sizeBytes, Data: c.data, Final: open.final}, r.settings.Reading, open.read, r.log)
	r.current = open
	return pull.Batch{}, nil
}

// read returns the open file's next records, and closes it after the last.
func (r *reader) read(ctx context.Context) (pull.Batch, error) {
	c := r.current
	messages, end := c.records.Next(r.now())
	if err := c.check(ctx); errors.Is(err, errChanged) {
		r.Close()
		r.round.through = time.Time{}
		return pull.Batch{}, nil
	} else if err != nil {
		return pull.Batch{}, diskError("read", c.path, err)
	}
	if end != nil {
		r.Close()
	}
	from, count := c.read, len(messages)
	c.read += int64(count)
	switch {
	case Damaged(end) && c.read == c.skipped:
		if errors.Is(end, format.ErrUnfinished) && !c.final {
			r.await(c.file)
			return pull.Batch{}, nil
		}
		return r.refuse(c.file, end), nil
	case Damaged(end):
		messages = append(messages, Letter(c.path, fmt.Errorf("after record %d: %w", c.read, end), r.now()))
	case end != nil && !errors.Is(end, io.EOF):
		return pull.Batch{}, diskError("read", c.path, end)
	}
	if c.warning != "" {
		r.log.Warn(c.warning, "file", c.path)
		c.warning = ""
	}
	whole := entry{stamp: c.stamp, digest: c.digest, sizeBytes: c.sizeBytes}
	path, total := c.path, len(messages)
	return r.batch(c.id(), messages, func(n int) entry {
		e := whole
		if e.records = from + int64(min(n, count)); n < total || end == nil {
			e.partial = path
		}
		return e
	}), nil
}

// refuse makes a dead letter of a file, which is tried again when it changes. What was read of it before stays known.
func (r *reader) refuse(f file, cause error) pull.Batch {
	e := r.known.Now()[f.id()]
	if e.stamp = f.stamp; e.partial != "" {
		e.partial = refusedInPart
	}
	return r.batch(f.id(), []record.Message{Letter(f.path, cause, r.now())}, func(int) entry { return e })
}

// batch hands out one file's messages. after gives its entry after so many of them.
func (r *reader) batch(id uint64, messages []record.Message, after func(n int) entry) pull.Batch {
	before := r.known.Snapshot()
	r.set(id, after(len(messages)))
	if len(messages) == 0 {
		return pull.Batch{}
	}
	return pull.Batch{Messages: messages, Cursor: func(n int) string {
		known := before()
		if n > 0 {
			known[id] = after(n)
		}
		return formatCursor(known)
	}}
}

func (r *reader) set(id uint64, e entry) {
	r.known.Set(id, e)
	r.moved = true
}
