// All sinks are tested from here, so that their dependencies are linked once.
package sink_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
)

const (
	secret   = "hunter2"
	patience = 20 * time.Second
	// limitBytes is the most that a system with a limit takes at once.
	limitBytes = 20_000
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull} {
		_ = os.Setenv(name, value)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// system is a sink and what it sends to.
type system struct {
	sink.Sink
	// arrived returns all that the system has, in its order.
	arrived func() []record.Event
	fail    func() (restore func())
	// hang takes the next request, calls reached, and does not answer. It is nil if the system cannot.
	hang func(reached func()) (restore func())
	// limited is true if it refuses more than limitBytes.
	limited bool
}

func forEachSystem(t *testing.T, test func(*testing.T, system)) {
	for name, start := range map[string]func(*testing.T) system{"kafka": kafkaSystem, "http": httpSystem, "disk": diskSystem, "s3": s3System} {
		t.Run(name, func(t *testing.T) { test(t, start(t)) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closing(t testing.TB, s sink.Sink, err error) sink.Sink {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func wantError(t *testing.T, err error, class failure.Class, name string) {
	t.Helper()
	var got string
	if named, ok := errors.AsType[*sink.Error](err); ok {
		got = named.Name
	}
	if !failure.IsClassified(err) || failure.ClassOf(err) != class || got != name || strings.Contains(err.Error(), secret) {
		t.Fatalf("got %v (%v, %q), want a %v error named %q, and no secret", err, failure.ClassOf(err), got, class, name)
	}
}

// events returns those from one offset up to another. Every fifth has no key.
func events(from, to int) (made []record.Event) {
	for i := from; i < to; i++ {
		e := record.Event{Origin: record.Origin{Topic: "in", TopicID: "id", Partition: 1}}
		e.Offset, e.TimestampMs, e.Value = int64(i), 1_800_000_000_000+int64(i%7*1000), fmt.Appendf(nil, "%0100d", i)
		if i%5 > 0 {
			e.Key = fmt.Appendf(nil, "key %d", i%11)
		}
		made = append(made, e)
	}
	return made
}

// send overwrites what it gave the sink as soon as Send returns.
func send(ctx context.Context, s sink.Sink, batch []record.Event) (done []bool, _ error) {
	lent, done := slices.Clone(batch), make([]bool, len(batch))
	for i, e := range lent {
		lent[i].Key, lent[i].Value, lent[i].Headers = bytes.Clone(e.Key), bytes.Clone(e.Value), slices.Clone(e.Headers)
	}
	err := s.Send(ctx, lent, done)
	for _, e := range lent {
		clear(e.Key)
		clear(e.Value)
		clear(e.Headers)
	}
	clear(lent)
	return done, err
}

func mustSend(t *testing.T, s sink.Sink, batch []record.Event) {
	t.Helper()
	done, err := send(t.Context(), s, batch)
	if must(t, err); slices.Contains(done, false) {
		t.Fatal("a Send succeeded and left an event not done")
	}
}

func byKey(all []record.Event) map[string][]record.Event {
	keyed := map[string][]record.Event{}
	for _, e := range all {
		key := fmt.Sprintf("%t %s", e.Key == nil, e.Key)
		keyed[key] = append(keyed[key], e)
	}
	return keyed
}

// wantEvents compares all the fields, and each key's order.
func wantEvents(t *testing.T, got, want []record.Event) {
	t.Helper()
	if !reflect.DeepEqual(byKey(got), byKey(want)) {
		t.Fatalf("got %d events, want %d:\n%.2000s\n%.2000s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func firstDeliveries(all []record.Event) []record.Event {
	seen := map[int64]bool{}
	return slices.DeleteFunc(all, func(e record.Event) (again bool) {
		again, seen[e.Offset] = seen[e.Offset], true
		return again
	})
}

func TestEventsArriveOnceAndInOrder(t *testing.T) {
	forEachSystem(t, func(t *testing.T, s system) {
		if a := s.Appetite(); a.Events < 1 || a.SizeBytes < 1 {
			t.Fatalf("its appetite is %+v", a)
		}
		want := events(0, 301)
		for batch := range slices.Chunk(want, 60) {
			mustSend(t, s, batch)
		}
		wantEvents(t, s.arrived(), want)
	})
}

func TestEveryByteIsKept(t *testing.T) {
	forEachSystem(t, func(t *testing.T, s system) {
		var want []record.Event
		for i, b := range [][]byte{nil, {}, []byte("null"), []byte("\"é\\\n\r\x00\u2028\ufffd"), {0xff, 0, '\n'}, bytes.Repeat([]byte("x"), 200)} {
			e := events(i, i+1)[0]
			e.Key, e.Value, e.TimestampMs = b, b, []int64{5, -1, 0, 1 << 42, 1, 2}[i]
			e.Headers = []record.Header{{Key: "twice", Value: b}, {Key: string(b), Value: []byte("v")}, {Key: "twice"}}
			want = append(want, e)
		}
		mustSend(t, s, want)
		wantEvents(t, s.arrived(), want)
	})
}

func TestAnOutagePasses(t *testing.T) {
	forEachSystem(t, func(t *testing.T, s system) {
		want := events(0, 60)
		mustSend(t, s, want[:20])
		restore := s.fail()
		done, err := send(t.Context(), s, want[20:40])
		if wantError(t, err, failure.Retriable, ""); slices.Contains(done, true) {
			t.Fatal("an event is done that never arrived")
		}
		restore()
		mustSend(t, s, want[20:])
		wantEvents(t, s.arrived(), want)
	})
}

func TestASendEndsWithItsContext(t *testing.T) {
	forEachSystem(t, func(t *testing.T, s system) {
		want := events(0, 60)
		mustSend(t, s, want[:20])
		expired, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		_, err := send(expired, s, want[20:40])
		wantError(t, err, failure.Retriable, sink.Timeout)
		mustSend(t, s, want[20:30])
		if s.hang != nil {
			ctx, cancel := context.WithCancel(t.Context())
			restore, ended := s.hang(cancel), make(chan error, 1)
			go func() {
				_, err := send(ctx, s, want[30:40])
				ended <- err
			}()
			select {
			case err = <-ended:
				restore()
			case <-time.After(patience):
				restore()
				t.Fatal("Send outlived its context")
			}
			wantError(t, err, failure.Retriable, "")
		}
		mustSend(t, s, want[30:])
		wantEvents(t, firstDeliveries(s.arrived()), want)
	})
}

func TestNothingOvertakesPoison(t *testing.T) {
	forEachSystem(t, func(t *testing.T, s system) {
		const guilty = 21
		batch := events(0, 60)
		batch[guilty].Value = make([]byte, 2*limitBytes)
		if !s.limited {
			mustSend(t, s, batch)
			wantEvents(t, s.arrived(), batch)
			return
		}
		done, err := send(t.Context(), s, batch)
		wantError(t, err, failure.Poison, sink.TooLarge)
		var said, rest []record.Event
		for i, e := range batch {
			switch {
			case done[i] && i >= guilty && bytes.Equal(e.Key, batch[guilty].Key):
				t.Fatalf("event %d is done", i)
			case done[i]:
				said = append(said, e)
			case i != guilty:
				rest = append(rest, e)
			}
		}
		wantEvents(t, s.arrived(), said)
		_, err = send(t.Context(), s, batch[guilty:guilty+1])
		wantError(t, err, failure.Poison, sink.TooLarge)
		mustSend(t, s, rest)
		wantEvents(t, s.arrived(), slices.Delete(batch, guilty, guilty+1))
	})
}
