package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/sink/line"
)

const maxWriteBytes = 4 << 20

// disk appends to one open file, and renames it when it is finished.
type disk struct {
	dir       string
	json      bool
	sizeBytes int64
	interval  time.Duration

	// turn guards what follows. It is a channel, so that a Send need not wait for a disk that hangs.
	turn  chan struct{}
	names namer
	lines []byte
	open  *openFile   // Nil between files.
	timer *time.Timer // Finishes the open file.
	// untidy is true while the folder may hold an open file that nobody writes to.
	untidy bool
}

func newDisk(dir string, names namer, json bool, sizeBytes int64, interval time.Duration) *disk {
	d := &disk{dir: dir, names: names, json: json, sizeBytes: sizeBytes, interval: interval, turn: make(chan struct{}, 1), untidy: true}
	_ = d.tidy() // What a crash left must not wait for an event. The next file tries again.
	return d
}

func (d *disk) Appetite() sink.Appetite {
	return sink.Appetite{Events: math.MaxInt32, SizeBytes: int(min(d.sizeBytes, maxWriteBytes))}
}

func (d *disk) Send(ctx context.Context, events []record.Event, done []bool) error {
	about := "write to " + d.dir
	if ctx.Err() != nil {
		return sink.Interrupted(ctx, about)
	}
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return sink.Interrupted(ctx, about)
	}
	d.lines = line.Append(d.lines[:0], events, d.json)
	// No call on a file can be cancelled. One that is given up on keeps the turn, so nothing overtakes it.
	written := make(chan error, 1)
	go func() {
		written <- d.write()
		<-d.turn
	}()
	select {
	case <-ctx.Done():
		return sink.Interrupted(ctx, about)
	case err := <-written:
		if errors.Is(err, fs.ErrPermission) {
			return failure.Fatalf("%s: %w; let tarn write there, or change file.dir", about, err)
		} else if err != nil {
			return failure.Retriablef("%s: %w", about, err)
		}
	}
	sink.SetAll(done)
	return nil
}

func (d *disk) write() error {
	if d.open == nil {
		_ = d.tidy() // An old file's trouble is no reason to refuse new events, and Close reports it.
		f, err := create(d.dir, d.names.next(time.Now()))
		if err != nil {
			return err
		}
		d.open, d.timer = f, time.AfterFunc(d.interval, func() {
			d.turn <- struct{}{}
			defer func() { <-d.turn }()
			if d.open == f {
				d.roll()
			}
		})
	}
	err := d.open.append(d.lines)
	if cap(d.lines) > 4*maxWriteBytes {
		d.lines = nil // One huge event must not keep its memory for good.
	}
	// After a failed sync, a later one may succeed without the data, so a file takes no second try.
	if err != nil || d.open.sizeBytes >= d.sizeBytes {
		d.roll()
	}
	return err
}

// roll finishes the open file. Its events are durable already, so a failure only leaves it to tidy.
func (d *disk) roll() {
	d.timer.Stop()
	if d.open.finish() != nil {
		d.untidy = true
	}
	d.open = nil
}

func (d *disk) tidy() error {
	if !d.untidy {
		return nil
	}
	err := finishAbandoned(d.dir, d.names.prefix)
	d.untidy = err != nil
	return err
}

const closePatience = 5 * time.Second

// Close finishes the open file.
func (d *disk) Close() error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-time.After(closePatience):
		return fmt.Errorf("a write to %s is stuck; the next start finishes its file", d.dir)
	}
	if d.open != nil {
		d.roll()
	}
	return d.tidy()
}
