// Package pulltest holds the contract suite that every pull.Stream passes, and a Stream in memory.
package pulltest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// Harness is an empty source with one topic. Give it short poll intervals.
type Harness struct {
	// Open returns a new Stream of the source, as a restart does. The suite closes it.
	Open func() pull.Stream
	// Add adds a record for each word, such as "record-000017", and returns when the source has them.
	Add func(words []string)
	// Word returns a message's word. If it is nil, the word is looked for in the value.
	Word func(record.Message) string
	// Break makes the source fail in a way that may pass, until Mend.
	Break, Mend func()
	// Newer returns a cursor as a later version would write it.
	Newer func(cursor string) string
	// Unordered says that a partition's records may come in another order when they are read again.
	Unordered bool
	// NoLatest says that the source has no such place to start at.
	NoLatest bool
	// Shared says that other tests run in this process meanwhile, so that goroutines cannot be counted.
	Shared bool
	// Ignore names goroutines that are the harness's or a library's, and not a leak.
	Ignore []goleak.Option
}

// Run runs the suite. It calls fresh for each case.
func Run(t *testing.T, fresh func(t *testing.T) Harness) {
	for _, c := range []struct {
		name string
		run  func(*trial)
	}{
		{"EachRecordOnce", eachRecordOnce},
		{"ResumeAtEveryCursor", resumeAtEveryCursor},
		{"CrashBeforeDone", crashBeforeDone},
		{"Outage", outage},
		{"NewerCursor", newerCursor},
		{"Latest", latest},
		{"Cancel", cancelled},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := fresh(t)
			if !h.Shared {
				// These belong to HTTP connections that are idle, at either end.
				ignore := append([]goleak.Option{
					goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
					goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"), goleak.IgnoreAnyFunction("net/http.(*conn).serve"),
					goleak.IgnoreAnyFunction("net/http.(*connReader).backgroundRead"),
				}, h.Ignore...)
				defer noLeak(t, ignore)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			tr := &trial{T: t, Harness: h, ctx: ctx}
			defer tr.stop()
			c.run(tr)
		})
	}
}

func noLeak(t *testing.T, ignore []goleak.Option) {
	err := goleak.Find(ignore...)
	for deadline := time.Now().Add(10 * time.Second); err != nil && !t.Failed() && time.Now().Before(deadline); {
		err = goleak.Find(ignore...)
	}
	if err != nil {
		t.Errorf("after Close: %v", err)
	}
}

// eachRecordOnce also shows that AtEnd is true when there is nothing more, and that reading goes on after it.
func eachRecordOnce(t *trial) {
	first := t.add(5)
	t.start(nil, source.Start{})
	t.expect("at first", first)
	t.expect("with nothing new", nil)
	t.expect("after more were added", t.add(4))
}

func resumeAtEveryCursor(t *trial) {
	all := slices.Concat(t.add(3), t.add(1), t.add(2))
	t.start(nil, source.Start{})
	t.expect("at first", all)
	read, ends := t.lanes, t.cursors()
	t.stop() // A cursor may be asked for after its reader is closed.
	for p, l := range read {
		for n, place := range l.places {
			cursors := slices.Clone(ends)
			cursors[p] = t.checked(place())
			t.start(cursors, source.Start{})
			t.expect(fmt.Sprintf("after record %d of partition %d", n, p), l.words[n:])
			if got := t.lanes[p].words; !t.Unordered && !slices.Equal(got, l.words[n:]) {
				t.Fatalf("after record %d of partition %d: read %v, and the first time %v", n, p, got, l.words[n:])
			}
		}
	}
}

func crashBeforeDone(t *trial) {
	committed := t.add(3)
	t.start(nil, source.Start{})
	t.expect("at first", committed)
	cursors := t.cursors()
	lost := t.add(3)
	t.expect("before the crash", lost)

	t.start(cursors, source.Start{})
	t.done(cursors) // Of a cursor that an earlier reader gave.
	t.expect("after a crash before Done", lost)
	t.done(cursors)

	t.start(cursors, source.Start{})
	t.expect("after Done of an earlier cursor", lost)
	cursors = t.cursors()
	t.done(cursors)
	t.done(cursors)

	later := t.add(2)
	t.start(cursors, source.Start{})
	t.expect("after Done of all", later)
}

func outage(t *trial) {
	before := t.add(3)
	t.start(nil, source.Start{})
	t.expect("at first", before)
	cursors := t.cursors()
	during := t.add(3)
	t.Break()
	mend := sync.OnceFunc(t.Mend)
	defer mend()
	var err error
	for err == nil { // What was read ahead may still come.
		for _, l := range t.lanes {
			if _, err = t.next(l); err != nil {
				break
			}
		}
	}
	if t.ctx.Err() != nil || failure.ClassOf(err) != failure.Retriable {
		t.Fatalf("in an outage: got the %s error %q, want a retriable one in good time", failure.ClassOf(err), err)
	}
	t.closeReaders()
	if err := t.try(cursors[0]); t.ctx.Err() != nil || failure.ClassOf(err) != failure.Retriable {
		t.Fatalf("opening in an outage: got %v, want a retriable error in good time", err)
	}
	mend()
	t.open(cursors, source.Start{}) // The same Stream must recover.
	t.expect("after the outage", during)
}

func newerCursor(t *trial) {
	words := t.add(1)
	t.start(nil, source.Start{})
	t.expect("at first", words)
	newer := t.Newer(t.cursors()[0])
	t.closeReaders()
	if err := t.try(newer); err == nil || !failure.IsClassified(err) || failure.ClassOf(err) != failure.Fatal {
		t.Fatalf("the cursor %q: got %v, want a fatal error", newer, err)
	}
}

// latest shows that a cursor pins the start, so that a restart misses nothing.
func latest(t *trial) {
	if t.NoLatest {
		t.Skip("the source cannot start at the latest record")
	}
	var start source.Start
	if err := start.UnmarshalText([]byte("latest")); err != nil {
		t.Fatal(err)
	}
	t.add(2)
	t.start(nil, start)
	t.expect("from latest", nil)
	cursors := t.cursors()
	t.stop()
	later := t.add(2)
	t.start(cursors, start)
	t.expect("after a restart", later)
}

func cancelled(t *trial) {
	words := t.add(1)
	t.start(nil, source.Start{})
	t.expect("at first", words)
	ctx, cancel := context.WithCancel(t.ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	cursors, reader := t.cursors(), t.lanes[0].reader
	reading.Go(func() {
		for ctx.Err() == nil {
			if b, err := reader.Next(ctx); err == nil && len(b.Messages) > 0 || err != nil && ctx.Err() == nil {
				t.Errorf("beside Done: got %d more records and the error %v", len(b.Messages), err)
				return
			}
		}
	})
	t.done(cursors)
}
