package spool_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro/ocf"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/spool/spooltest"
	"github.com/tarnstream/tarn/internal/unit"
)

var small = spool.Settings{Dir: "/data/spool", BatchSize: 2, FileSize: 1200, MaxSize: 1 << 30}

func onOS(t testing.TB) spool.Settings {
	s := spool.DefaultSettings()
	s.Dir = unit.Path(filepath.Join(t.TempDir(), "a", "spool"))
	return s
}

// event differs with its offset in all that can differ.
func event(offset int) record.Event {
	e := record.Event{Origin: record.Origin{Topic: "audit", TopicID: "id", Partition: int32(offset % 3)}, From: int64(offset - 2)}
	e.Offset, e.TimestampMs = int64(offset), int64(offset)*1e9-1
	e.Value = [][]byte{fmt.Appendf(nil, `{"n":%d}`, offset), nil, {}, {0xff, 0}}[offset%4]
	e.Key = [][]byte{nil, {}, []byte("key")}[offset%3]
	if offset%2 == 0 {
		e.Headers = []record.Header{{Key: "h", Value: []byte{0xfe}}, {Key: "h"}, {Key: "\xff", Value: []byte{}}}
	}
	return e
}

func events(from, to int) (all []record.Event) {
	for _, offset := range span(from, to) {
		all = append(all, event(offset))
	}
	return all
}

func span(from, to int) (offsets []int) {
	for ; from < to; from++ {
		offsets = append(offsets, from)
	}
	return offsets
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, disk spool.Disk, settings spool.Settings) *spool.Spool {
	t.Helper()
	s, err := spool.Open(disk, settings)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// drain reads and releases everything, and fails on an event that is not as it was appended.
func drain(t testing.TB, s *spool.Spool) (offsets []int, damage []string) {
	t.Helper()
	for {
		got, told, err := s.Next()
		must(t, err)
		damage = append(damage, told...)
		for _, e := range got {
			if want := event(int(e.Offset)); !reflect.DeepEqual(e, want) {
				t.Fatalf("got %+v, want %+v", e, want)
			}
			offsets = append(offsets, int(e.Offset))
		}
		must(t, s.Release())
		if len(got) == 0 {
			if files, size, oldest := s.Size(); files != 0 || size != 0 || !oldest.IsZero() {
				t.Fatalf("drained, it has %d files, %d bytes, oldest %v", files, size, oldest)
			}
			return offsets, damage
		}
	}
}

func drainsTo(t testing.TB, s *spool.Spool, want []int) {
	t.Helper()
	if got, damage := drain(t, s); !slices.Equal(got, want) || damage != nil {
		t.Fatalf("got %v and damage %q, want %v", got, damage, want)
	}
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestEventsComeBackAfterARestart(t *testing.T) {
	settings := onOS(t)
	settings.BatchSize, settings.FileSize = 2, 1200
	dir, before := string(settings.Dir), time.Now().Add(-time.Millisecond)
	s := open(t, spool.OS, settings)
	for i := 0; i < 30; i += 3 {
		must(t, s.Append(events(i, i+3)))
	}
	if _, err := spool.Open(spool.OS, settings); !errors.Is(err, spool.ErrLocked) || failure.ClassOf(err) != failure.Fatal {
		t.Errorf("a second Open: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "notes.avro"), nil, 0o600))
	listed, err := spool.List(dir)
	must(t, err)
	var total int64
	for _, f := range listed {
		if total += f.SizeBytes; f.SizeBytes > 1200 || f.Damaged || f.Time.Before(before) || f.Time.After(time.Now()) {
			t.Errorf("listed %+v", f)
		}
	}
	must(t, s.Close())

	s = open(t, spool.OS, settings)
	if files, size, oldest := s.Size(); files < 3 || files != len(listed) || size != total || !oldest.Equal(listed[0].Time) {
		t.Errorf("%d files, %d bytes, oldest %v; listed %+v", files, size, oldest, listed)
	}
	must(t, s.Append(events(30, 31)))
	drainsTo(t, s, span(0, 31))
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "notes.avro" {
		t.Errorf("left: %v", left)
	}
}

func TestAnotherReaderReadsTheFiles(t *testing.T) {
	disk := spooltest.NewDisk()
	want := events(0, 12)
	want[5].Value = bytes.Repeat(noise(70_000), 3)
	must(t, open(t, disk.Mount(nil), small).Append(want))
	r, err := ocf.NewReader(bytes.NewReader(disk.Content(disk.Files()[0])))
	must(t, err)
	if v := string(r.Metadata()["tarn.spool.version"]); v != "1" {
		t.Errorf("version %q", v)
	}
	nullable := func(b []byte) any {
		if b == nil {
			return nil
		}
		return b
	}
	for _, e := range want {
		var got map[string]any
		must(t, r.Decode(&got))
		if at, _ := got["spooled_at"].(time.Time); time.Since(at).Abs() > time.Hour {
			t.Errorf("spooled_at is %v", got["spooled_at"])
		}
		headers := []any{}
		for _, h := range e.Headers {
			var key any = h.Key
			if h.Key == "\xff" {
				key = []byte(h.Key)
			}
			headers = append(headers, map[string]any{"key": key, "value": nullable(h.Value)})
		}
		if want := (map[string]any{
			"body": nullable(e.Value), "key": nullable(e.Key), "headers": headers, "timestamp": e.TimestampMs, "spooled_at": got["spooled_at"],
			"origin": map[string]any{"topic": e.Topic, "topic_id": e.TopicID, "partition": e.Partition, "offset": e.Offset, "from": e.From},
		}); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	}
	if err := r.Decode(new(any)); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
}

func TestAFileIsFinishedByTheNextCallAfterItsLastEvent(t *testing.T) {
	disk, settings := spooltest.NewDisk(), small
	settings.FileSize = 1
	s := open(t, disk.Mount(nil), settings)
	must(t, s.Append(events(0, 2)))
	must(t, s.Append(events(2, 4)))
	names := disk.Files()
	for i, want := range []struct {
		events   int
		finished bool
	}{{2, false}, {2, true}, {0, true}} {
		got, _, err := s.Next()
		must(t, err)
		finished := s.Finished()
		must(t, s.Release())
		if len(got) != want.events || finished != want.finished || s.Finished() || !slices.Equal(disk.Files(), names[i:]) {
			t.Fatalf("call %d: %d events, finished %t, files %v", i, len(got), finished, disk.Files())
		}
	}
	must(t, s.Append(events(4, 5)))
	if disk.Files()[0] <= names[1] {
		t.Errorf("%s comes after %s", disk.Files()[0], names[1])
	}
}

func TestNamesAscendWhenTheClockGoesBack(t *testing.T) {
	disk := spooltest.NewDisk()
	must(t, open(t, disk.Mount(nil), small).Append(events(0, 2)))
	name := disk.Files()[0]
	disk.Put("/data/spool/29990101T000000.000000Z.avro", disk.Content(name))
	disk.Delete(name)
	disk.Kill()
	must(t, open(t, disk.Mount(nil), small).Append(events(2, 4)))
	disk.Kill()
	drainsTo(t, open(t, disk.Mount(nil), small), span(0, 4))
}

func TestAnAppendIsBoundedBlocksAndOneSync(t *testing.T) {
	var steps []string
	settings := spool.DefaultSettings()
	settings.Dir = small.Dir
	s := open(t, spooltest.NewDisk().Mount(func(step, _ string) error { steps = append(steps, step); return nil }), settings)
	must(t, s.Append(events(0, 1)))
	all := events(0, 1504)
	for i, size := range []int{600 << 10, 600 << 10, 3 << 20, 1} {
		all[1500+i].Value = noise(size)
	}
	steps = nil
	must(t, s.Append(all))
	if got := strings.Join(steps, " "); got != "stat write sync" {
		t.Errorf("steps: %s", got)
	}
	for _, want := range [][]record.Event{all[:1], all[:1000], all[1000:1501], all[1501:1502], all[1502:1503], all[1503:], nil} {
		if got, _, err := s.Next(); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %d events and %v, want %d", len(got), err, len(want))
		}
	}
}

func TestMaxSize(t *testing.T) {
	disk, settings := spooltest.NewDisk(), small
	settings.MaxSize = 3000
	s := open(t, disk.Mount(nil), settings)
	n := 0
	err := s.Append(events(0, 1))
	for ; err == nil; err = s.Append(events(n, n+1)) {
		n++
	}
	if _, size, _ := s.Size(); !errors.Is(err, spool.ErrFull) || failure.ClassOf(err) != failure.Retriable || size > 3000 || size < 2000 {
		t.Fatalf("at %d bytes: %v", size, err)
	}
	large := events(0, 1)
	large[0].Value = noise(10_000)
	if err := s.Append(large); !errors.Is(err, spool.ErrFull) {
		t.Errorf("a large event in a full spool: %v", err)
	}
	drainsTo(t, s, span(0, n))
	must(t, s.Append(large))
	if got, _, err := s.Next(); err != nil || !reflect.DeepEqual(got, large) {
		t.Errorf("a large event in an empty spool: %d events, %v", len(got), err)
	}
}

func TestOpenReadsOnlyTheNewestFile(t *testing.T) {
	disk := spooltest.NewDisk()
	s := open(t, disk.Mount(nil), small)
	for i := range 30 {
		must(t, s.Append(events(i, i+1)))
	}
	must(t, s.Append(events(30, 5000)))
	disk.Kill()
	newest, reads := slices.Max(disk.Files()), 0
	open(t, disk.Mount(func(step, path string) error {
		if step == "read" {
			if reads++; path != newest || reads > 3 {
				t.Errorf("read %d is of %s", reads, path)
			}
		}
		return nil
	}), small)
	if reads == 0 {
		t.Error("it read nothing")
	}
}

func TestNoAllocationPerEvent(t *testing.T) {
	settings := spool.DefaultSettings()
	settings.Dir = small.Dir
	s, batch := open(t, spooltest.NewDisk().Mount(nil), settings), events(0, 1000)
	if n := testing.AllocsPerRun(5, func() {
		must(t, s.Append(batch))
		if got, _, _ := s.Next(); len(got) != len(batch) {
			t.Fatalf("got %d events", len(got))
		}
	}); n > 10 {
		t.Errorf("%v allocations for %d events", n, len(batch))
	}
}

func BenchmarkSpool(b *testing.B) {
	batch, r := events(0, 10_000), rand.New(rand.NewPCG(1, 1))
	for i := range batch {
		batch[i].Value = fmt.Appendf(nil, `{"id":%d,"user":"%x","action":"login","amount":%.2f,"trace":"%x%x","note":"%0100d"}`,
			i, r.Uint64(), r.Float64()*1000, r.Uint64(), r.Uint64(), r.Uint64())
	}
	s := open(b, spool.OS, onOS(b))
	var appending, reading time.Duration
	for b.Loop() {
		start := time.Now()
		must(b, s.Append(batch))
		appended := time.Now()
		for n := 0; n < len(batch); {
			got, _, err := s.Next()
			must(b, errors.Join(err, s.Release()))
			n += len(got)
		}
		appending, reading = appending+appended.Sub(start), reading+time.Since(appended)
	}
	b.ReportMetric(float64(b.N*len(batch))/appending.Seconds(), "appended/s")
	b.ReportMetric(float64(b.N*len(batch))/reading.Seconds(), "read/s")
}
