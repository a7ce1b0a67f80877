package spool_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/spool/spooltest"
)

// work appends and drains, and tries a failed call again unless it is told to stop.
type work struct {
	acked int   // Events before this offset were acknowledged.
	seen  []int // What Next returned.
}

func (w *work) run(t *testing.T, disk spool.Disk, stop bool) {
	try := func(f func() error) bool {
		for range 4 {
			err := f()
			if err == nil || stop {
				return err == nil
			}
			if failure.ClassOf(err) != failure.Retriable {
				t.Fatal(err)
			}
		}
		t.Fatal("it does not recover")
		return false
	}
	var s *spool.Spool
	if !try(func() (err error) { s, err = spool.Open(disk, small); return err }) {
		return
	}
	for _, op := range "aaaaaaannnnnnnaaannnnnnnnnnnnnnnnaaaa" {
		if op == 'a' {
			if !try(func() error { return s.Append(events(w.acked, w.acked+3)) }) {
				return
			}
			w.acked += 3
		} else if !try(func() error {
			got, damage, err := s.Next()
			if damage != nil {
				t.Fatal(damage)
			}
			for _, e := range got {
				w.seen = append(w.seen, int(e.Offset))
			}
			return err
		}) || !try(s.Release) {
			return
		}
	}
}

// failing fails count steps from the one numbered first, and counts the steps.
func failing(steps *int, first, count int, err error) func(_, _ string) error {
	return func(_, _ string) error {
		if *steps++; *steps > first && *steps <= first+count {
			return err
		}
		return nil
	}
}

func countSteps(t *testing.T) (steps int) {
	new(work).run(t, spooltest.NewDisk().Mount(failing(&steps, 0, 0, nil)), true)
	return steps
}

// keepsAll checks that after a restart nothing acknowledged is missing, and returns the damage.
func (w *work) keepsAll(t *testing.T, disk *spooltest.Disk, when string) []string {
	got, damage := drain(t, open(t, disk.Mount(nil), small))
	if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) {
		t.Fatalf("%s: out of order: %v", when, got)
	}
	for offset := len(w.seen); offset < w.acked; offset++ {
		if !slices.Contains(got, offset) {
			t.Fatalf("%s: %d is lost; got %v", when, offset, got)
		}
	}
	return damage
}

func TestACrashAtEveryStepLosesNothing(t *testing.T) {
	for step := range countSteps(t) {
		for seed := range 6 {
			disk, w := spooltest.NewDisk(), new(work)
			w.run(t, disk.Mount(failing(new(int), step, 1<<30, spooltest.ErrDead)), true)
			when := fmt.Sprintf("step %d, seed %d", step, seed)
			if seed < 2 { // The process dies first, and the next one goes on with what was never synced.
				disk.Kill()
				must(t, open(t, disk.Mount(nil), small).Append(events(1000, 1001)))
			}
			disk.PowerCut(rand.New(rand.NewPCG(uint64(step), uint64(seed))))
			if seed < 2 {
				got, damage := drain(t, open(t, disk.Mount(nil), small))
				missing := slices.ContainsFunc(append(span(len(w.seen), w.acked), 1000), func(o int) bool { return !slices.Contains(got, o) })
				if missing || damage != nil || !slices.IsSorted(got) {
					t.Fatalf("%s: got %v and %q, acknowledged %d", when, got, damage, w.acked)
				}
			} else {
				w.keepsAll(t, disk, when)
			}
		}
	}
}

func TestAFailureAtEveryStepLeavesNoTrace(t *testing.T) {
	for step := range countSteps(t) {
		for count := 1; count <= 3; count++ {
			disk, w := spooltest.NewDisk(), new(work)
			w.run(t, disk.Mount(failing(new(int), step, count, []error{syscall.EIO, syscall.ENOSPC}[(step+count)%2])), false)
			when := fmt.Sprintf("%d failures from step %d", count, step)
			if !slices.Equal(w.seen, span(0, 30)) {
				t.Fatalf("%s: got %v", when, w.seen)
			}
			disk.PowerCut(rand.New(rand.NewPCG(uint64(step), 0)))
			if damage := w.keepsAll(t, disk, when); damage != nil {
				t.Fatalf("%s: %q", when, damage)
			}
		}
	}
}

const (
	older = "/data/spool/20260101T000000.000000Z.avro"
	newer = "/data/spool/20260102T000000.000000Z.avro"
)

// sample returns a file of the events 0 to 5, and where its header and its three blocks end.
func sample(t testing.TB) (content []byte, ends []int) {
	disk := spooltest.NewDisk()
	must(t, open(t, disk.Mount(nil), small).Append(events(0, 6)))
	content = disk.Content(disk.Files()[0])
	for at := range content {
		if bytes.HasSuffix(content[:at+1], content[len(content)-16:]) {
			ends = append(ends, at+1)
		}
	}
	return content, ends
}

// diskWith returns a spool's disk with these files, as older and newer.
func diskWith(t testing.TB, contents ...[]byte) *spooltest.Disk {
	disk := spooltest.NewDisk()
	must(t, disk.Mount(nil).MkdirAll(string(small.Dir)))
	for i, content := range contents {
		disk.Put([]string{older, newer}[i], content)
	}
	return disk
}

func TestAFlipAtEveryByteCostsOneBlockAtMost(t *testing.T) {
	content, ends := sample(t)
	for at := range content {
		part, _ := slices.BinarySearch(ends, at+1)
		want, from := span(0, 6), 0
		if part > 0 {
			want, from = slices.Delete(want, 2*part-2, 2*part), ends[part-1]
		}
		for _, mask := range []byte{0xff, 0x80, 0x02, 0x01} {
			flipped := slices.Clone(content)
			flipped[at] ^= mask
			disk := diskWith(t, flipped)
			got, damage := drain(t, open(t, disk.Mount(nil), small))
			if part > 0 && at > from+2 && at < ends[part]-20 && damage == nil && slices.Equal(got, span(0, 6)) {
				continue // Snappy has several ways to say the same.
			}
			if !slices.Equal(got, want) || !slices.Equal(damage, []string{fmt.Sprintf("%s: bytes %d to %d are damaged", older, from, ends[part])}) {
				t.Fatalf("byte %d ^ %#x: got %v and %q", at, mask, got, damage)
			}
			if !bytes.Equal(disk.Content(older+".damaged"), flipped) || len(disk.Files()) != 1 {
				t.Fatalf("byte %d ^ %#x: files %v", at, mask, disk.Files())
			}
		}
	}
}

func TestACutAtEveryLength(t *testing.T) {
	content, ends := sample(t)
	for size := range content {
		parts, _ := slices.BinarySearch(ends, size+1)
		want := span(0, 2*parts-2)

		disk := diskWith(t, content[:size])
		must(t, open(t, disk.Mount(nil), small).Append(events(6, 7)))
		disk.Kill()
		drainsTo(t, open(t, disk.Mount(nil), small), append(want, 6))

		// Only the newest file can be torn. A cut between blocks leaves a sound file, and shows in the events' From.
		got, damage := drain(t, open(t, diskWith(t, content[:size], content).Mount(nil), small))
		if !slices.Equal(got, slices.Concat(want, span(0, 6))) || (len(damage) == 1) == slices.Contains(ends, size) {
			t.Fatalf("an older file of %d bytes: got %v and %q", size, got, damage)
		}
	}
}

func TestLongDamageAndLongTornTails(t *testing.T) {
	content, ends := sample(t)
	for extra := 64<<10 - 40; extra < 64<<10+20; extra++ { // Around the size of one read.
		drainsTo(t, open(t, diskWith(t, slices.Concat(content, make([]byte, extra))).Mount(nil), small), span(0, 6))
		holed := slices.Concat(content[:ends[1]], make([]byte, extra), content[ends[2]-16:])
		if got, damage := drain(t, open(t, diskWith(t, holed).Mount(nil), small)); !slices.Equal(got, []int{0, 1, 4, 5}) || len(damage) != 1 {
			t.Fatalf("a hole of %d bytes: got %v and %q", extra, got, damage)
		}
	}
}

func TestFilesVanishWhileRunning(t *testing.T) {
	for name, harm := range map[string]func(dir, file string) error{
		"removed":        func(_, file string) error { return os.Remove(file) },
		"emptied":        func(_, file string) error { return os.Truncate(file, 0) },
		"folder removed": func(dir, _ string) error { return os.RemoveAll(dir) },
	} {
		settings := onOS(t)
		s, dir := open(t, spool.OS, settings), string(settings.Dir)
		must(t, s.Append(events(0, 2)))
		files, err := spool.List(dir)
		must(t, err)
		must(t, harm(dir, dir+"/"+files[0].Name))
		must(t, s.Append(events(2, 4)))
		if got, damage := drain(t, s); !slices.Equal(got, span(2, 4)) || len(damage) != 1 || !strings.Contains(damage[0], files[0].Name) {
			t.Errorf("%s: got %v and %q", name, got, damage)
		}
		if files, _ = spool.List(dir); (len(files) == 1 && files[0].Damaged) != (name == "emptied") {
			t.Errorf("%s: listed %+v", name, files)
		}
		if _, err := spool.Open(spool.OS, settings); !errors.Is(err, spool.ErrLocked) {
			t.Errorf("%s: a second Open: %v", name, err)
		}
	}
}

func TestAFullDisk(t *testing.T) {
	for capacity := int64(0); capacity < 2500; capacity += 13 {
		disk, n := spooltest.NewDisk(), 0
		disk.SetCapacity(capacity)
		s := open(t, disk.Mount(nil), small)
		err := s.Append(events(0, 1))
		for ; err == nil; err = s.Append(events(n, n+1)) {
			n++
		}
		if !errors.Is(err, syscall.ENOSPC) || failure.ClassOf(err) != failure.Retriable {
			t.Fatalf("capacity %d: %v", capacity, err)
		}
		disk.SetCapacity(0)
		if capacity%2 == 1 {
			disk.PowerCut(rand.New(rand.NewPCG(uint64(capacity), 0)))
			s = open(t, disk.Mount(nil), small)
		}
		drainsTo(t, s, span(0, n))
		if files := disk.Files(); len(files) > 0 {
			t.Fatalf("capacity %d: left %v", capacity, files)
		}
		disk.SetCapacity(-1)
		must(t, s.Append(events(0, 2)))
		drainsTo(t, s, span(0, 2))
	}
}

func TestADamagedFileIsSetAsideOnceThereIsSpace(t *testing.T) {
	content, ends := sample(t)
	disk := diskWith(t, content, content[:ends[3]-1])
	disk.Flip(older, ends[0])
	disk.SetCapacity(0)
	s := open(t, disk.Mount(nil), small)
	if got, damage := drain(t, s); !slices.Equal(got, []int{2, 3, 4, 5, 0, 1, 2, 3}) || len(damage) != 1 {
		t.Fatalf("got %v and %q", got, damage)
	}
	disk.SetCapacity(-1)
	must(t, errors.Join(s.Release(), s.Close()))
	drainsTo(t, open(t, disk.Mount(nil), small), nil)
	if files := disk.Files(); !slices.Equal(files, []string{older + ".damaged"}) {
		t.Errorf("files: %v", files)
	}
}

func TestANewerVersionIsRefusedAndLeftAlone(t *testing.T) {
	var future bytes.Buffer
	w, err := ocf.NewWriter(&future, avro.MustParse(`"long"`), ocf.WithMetadata(map[string][]byte{"tarn.spool.version": []byte("2")}))
	must(t, err)
	must(t, errors.Join(w.Encode(int64(1)), w.Close()))
	content, _ := sample(t)
	for _, disk := range []*spooltest.Disk{diskWith(t, future.Bytes()), diskWith(t, future.Bytes(), content)} {
		s, err := spool.Open(disk.Mount(nil), small)
		if err == nil {
			_, _, err = s.Next()
			must(t, errors.Join(s.Release(), s.Close()))
		}
		if failure.ClassOf(err) != failure.Fatal || !strings.Contains(fmt.Sprint(err), older+" has format version 2") {
			t.Errorf("got %v", err)
		}
		if !bytes.Equal(disk.Content(older), future.Bytes()) {
			t.Error("the file was changed")
		}
	}
}

// Whatever a file holds, it yields only events that were appended, and hides no later file.
func FuzzFile(f *testing.F) {
	content, ends := sample(f)
	f.Add(content)
	f.Add(content[:ends[2]-3])
	f.Add(content[1:])
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := spool.Open(diskWith(t, file).Mount(nil), small); err != nil {
			if !strings.Contains(err.Error(), "format version") {
				t.Fatal(err)
			}
			return
		}
		if got, _ := drain(t, open(t, diskWith(t, file, content).Mount(nil), small)); !slices.Equal(got[max(0, len(got)-6):], span(0, 6)) {
			t.Fatalf("got %v", got)
		}
	})
}
