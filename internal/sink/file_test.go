package sink_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/sink/file"
	"github.com/tarnstream/tarn/internal/sink/line"
	"github.com/tarnstream/tarn/internal/unit"
)

func newDisk(t *testing.T, dir string, roll file.Roll) sink.Sink {
	s, err := file.New(file.Settings{Dir: unit.Path(dir), Roll: roll}, "a/b", false, nil)
	return closing(t, s, err)
}

// readFiles reads those that match, in the order of their names.
func readFiles(t *testing.T, dir, pattern string) (all []record.Event, files int) {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		all = append(all, parseLines(t, text)...)
	}
	return all, len(paths)
}

func wantFiles(t *testing.T, dir, pattern string, files int, want []record.Event) {
	t.Helper()
	got, found := readFiles(t, dir, pattern)
	if wantEvents(t, got, want); found != files {
		t.Fatalf("%d files are called %s, want %d", found, pattern, files)
	}
}

func diskSystem(t *testing.T) system {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	return system{
		Sink: newDisk(t, dir, file.Roll{Size: limitBytes}),
		arrived: func() []record.Event {
			all, _ := readFiles(t, dir, "*")
			return all
		},
		fail: func() func() {
			must(t, os.Rename(dir, dir+".away"))
			return func() { must(t, os.Rename(dir+".away", dir)) }
		},
	}
}

func s3System(t *testing.T) (s system) {
	objects := s3mem.New()
	must(t, objects.CreateBucket("bucket"))
	url := serveFlaky(t, &s, gofakes3.New(objects).Server().ServeHTTP)
	cache, err := cloud.OpenCache(t.TempDir(), "", cloud.CacheSettings{Size: 1 << 20})
	must(t, err)
	var settings cloud.Settings
	settings.S3.Endpoint, settings.S3.Region, settings.S3.AccessKeyID, settings.S3.SecretAccessKey = cloud.Endpoint(url), "us-east-1", "id", secret
	files, err := cloud.New(settings, patience, cache, nil)
	must(t, err)
	t.Cleanup(files.Close)
	made, err := file.New(file.Settings{Dir: "s3://bucket/events/"}, "a", false, files)
	s.Sink, s.arrived = closing(t, made, err), func() (all []record.Event) {
		for o, err := range files.List(t.Context(), "s3://bucket/events") {
			must(t, err)
			text, err := store.ReadFile(store.Direct(t.Context()), files, o.Location)
			must(t, err)
			all = append(all, parseLines(t, text)...)
		}
		return all
	}
	if a := s.Appetite(); a.SizeBytes != 8<<20 || a.Linger != time.Minute {
		t.Fatalf("its appetite is %+v, want a whole file", a)
	}
	return s
}

func TestFilesRollBySizeTimeAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, want := t.TempDir(), events(0, 42)
		s := newDisk(t, dir, file.Roll{Size: 1000})
		// The clock stands still, so it is not what orders these.
		for i := 0; i < 40; i += 10 {
			mustSend(t, s, want[i:i+10])
		}
		mustSend(t, s, want[40:41])
		time.Sleep(time.Minute - 1)
		synctest.Wait()
		wantFiles(t, dir, "a_b-*.jsonl", 4, want[:40])
		wantFiles(t, dir, "*.open", 1, want[40:41])
		time.Sleep(time.Nanosecond)
		synctest.Wait()
		wantFiles(t, dir, "*.jsonl", 5, want[:41])
		mustSend(t, s, want[41:])
		must(t, s.Close())
		wantFiles(t, dir, "*.jsonl", 6, want)
	})
}

func TestACrashLeavesNoTornLine(t *testing.T) {
	whole, next := string(line.Append(nil, events(0, 400), false)), string(line.Append(nil, events(400, 402), false))
	for _, tail := range []string{"", next[:50], "\x00\x00", next[:10] + "\x00\x00" + next[12:]} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "a_b-1.jsonl.open"), []byte(whole+tail), 0o644))
		must(t, os.WriteFile(filepath.Join(dir, "a_b-2.jsonl.open"), []byte(tail), 0o644))
		newDisk(t, dir, file.Roll{})
		wantFiles(t, dir, "*.jsonl", 1, events(0, 400))
		wantFiles(t, dir, "*.open", 0, nil)
	}
}

func TestAnotherWritersFileIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	mustSend(t, newDisk(t, dir, file.Roll{}), events(0, 1))
	mustSend(t, newDisk(t, dir, file.Roll{}), events(1, 2))
	wantFiles(t, dir, "*.open", 2, events(0, 2))
}

func TestADeletedFileAcknowledgesNothing(t *testing.T) {
	dir := t.TempDir()
	s := newDisk(t, dir, file.Roll{})
	mustSend(t, s, events(0, 1))
	must(t, os.RemoveAll(dir))
	_, err := send(t.Context(), s, events(1, 2))
	wantError(t, err, failure.Retriable, "")
	mustSend(t, s, events(1, 2))
	wantFiles(t, dir, "*", 1, events(1, 2))
}

func TestAFailedWriteLeavesNoTornLine(t *testing.T) {
	dir, want := t.TempDir(), events(0, 3)
	s := newDisk(t, dir, file.Roll{})
	mustSend(t, s, want[:1])
	want[2].Value = make([]byte, 200_000) // Six times that, once escaped.
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	_, err := send(t.Context(), s, want[1:])
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	wantError(t, err, failure.Retriable, "")
	wantFiles(t, dir, "*.jsonl", 1, want[:1])
	mustSend(t, s, want[1:])
	wantFiles(t, dir, "*", 2, want)
}
