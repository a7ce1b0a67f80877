package table

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
)

func randomKeys(r *rand.Rand, n int) []keyHash {
	keys := make([]keyHash, n)
	for i := range keys {
		keys[i] = keyHash{r.Uint64(), r.Uint64()}
	}
	return keys
}

func newIndex(t *testing.T, pool *IndexPool) *index {
	x := new(index)
	x.share.join(pool)
	t.Cleanup(x.close)
	return x
}

// addKeys gives each key a row, and its number as the offset.
func addKeys(x *index, keys []keyHash) {
	for _, n := range x.find(keys) {
		x.set(n, live, &segment{id: 1}, 0, &cdc.Order{Offset: int64(n)})
	}
}

func TestIndexAgreesWithAMap(t *testing.T) {
	for name, limitBytes := range map[string]int64{"in memory": 0, "entries paged": 512 << 10, "slots paged too": 1} {
		t.Run(name, func(t *testing.T) {
			var pool *IndexPool
			dir := t.TempDir()
			if limitBytes > 0 {
				pool = NewIndexPool(dir, limitBytes)
			}
			r, x := rand.New(rand.NewPCG(1, 0)), newIndex(t, pool)
			keys := randomKeys(r, 12_000)
			for i := range 300 {
				keys[i][0] = keys[i%3][0] // Keys that slots cannot tell apart.
			}
			type known struct {
				n     uint32
				order cdc.Order
			}
			model, most := map[keyHash]known{}, 0
			for round := range 200 {
				if err := x.check(); err != nil {
					t.Fatal(err)
				}
				batch := make([]keyHash, 1+r.IntN(200))
				for i := range batch {
					batch[i] = keys[r.IntN(len(keys))]
				}
				numbers := x.find(batch)
				for i, n := range numbers {
					want, exists := model[batch[i]]
					var got cdc.Order
					x.order(n, &got)
					if e := x.entry(n); e.key != batch[i] || (e.state == live) != exists || exists && want.n != n || got != want.order {
						t.Fatalf("round %d: entry %d is %+v with %+v, want %+v", round, n, *e, got, want)
					}
					order := cdc.Order{Offset: r.Int64(), Position: cdc.Position{Major: r.Uint64(), Detail: cdc.Detail{Minor: r.Uint64N(3)}}}
					x.set(n, live, &segment{}, i, &order)
					model[batch[i]] = known{n, order}
				}
				most = max(most, len(model))
				for _, i := range r.Perm(len(batch))[:len(batch)/4] {
					x.forget(numbers[i])
					delete(model, batch[i])
					if e := x.entry(numbers[i]); e.state != absent {
						t.Fatalf("a forgotten entry is %+v", *e)
					}
				}
				if held := pool.HeldBytes(); held > max(limitBytes, 150<<10)+16<<10 {
					t.Fatalf("round %d: %d bytes are held under a limit of %d", round, held, limitBytes)
				}
			}
			if int(x.size) != most {
				t.Errorf("%d entries for at most %d keys", x.size, most)
			}
			entries, details, slots := x.entries.file.backing != nil, x.details.file.backing != nil, x.slots.file.backing != nil
			if entries != (limitBytes > 0) || details != entries || limitBytes == 1 && !slots {
				t.Errorf("paged: entries %t, details %t, slots %t", entries, details, slots)
			}
			if names, err := os.ReadDir(dir); err != nil || len(names) > 0 {
				t.Errorf("a crash would leave %v (%v)", names, err)
			}
			if x.close(); pool.HeldBytes() != 0 {
				t.Errorf("%d bytes are held after close", pool.HeldBytes())
			}
		})
	}
}

// faultyDisk fails a pool's reads or writes.
type faultyDisk struct{ full, unreadable bool }

type faultyFile struct {
	backing
	disk *faultyDisk
}

func (d *faultyDisk) pool(t *testing.T, limitBytes int64) *IndexPool {
	pool := NewIndexPool(t.TempDir(), limitBytes)
	create := pool.create
	pool.create = func() (backing, error) {
		file, err := create()
		return faultyFile{file, d}, err
	}
	return pool
}

func (f faultyFile) WriteAt(p []byte, at int64) (int, error) {
	if f.disk.full {
		n, err := f.backing.WriteAt(p[:len(p)/2], at)
		return n, errors.Join(err, syscall.ENOSPC)
	}
	return f.backing.WriteAt(p, at)
}

func (f faultyFile) ReadAt(p []byte, at int64) (int, error) {
	if f.disk.unreadable {
		return 0, syscall.EIO
	}
	return f.backing.ReadAt(p, at)
}

func TestIndexWaitsOutAFullDisk(t *testing.T) {
	var disk faultyDisk
	pool, keys := disk.pool(t, 1), randomKeys(rand.New(rand.NewPCG(2, 0)), 10_000)
	x := newIndex(t, pool)
	addKeys(x, keys[:5000])
	disk.full = true
	addKeys(x, keys[5000:])
	if err := x.check(); !errors.Is(err, syscall.ENOSPC) || failure.ClassOf(err) != failure.Retriable || !strings.Contains(err.Error(), "free space in data_dir") {
		t.Fatalf("on a full disk: %v", err)
	}
	disk.full = false
	if err := x.check(); err != nil || pool.HeldBytes() > 128<<10 {
		t.Fatalf("with room again: %v, and %d bytes held", err, pool.HeldBytes())
	}
	for i, n := range x.find(keys) {
		if e := x.entry(n); e.state != live || e.offset != int64(i) {
			t.Fatalf("key %d has %+v", i, *e)
		}
	}
}

func TestIdleIndexGivesUpMemory(t *testing.T) {
	const limitBytes = 2 << 20
	r, pool := rand.New(rand.NewPCG(3, 0)), NewIndexPool(t.TempDir(), limitBytes)
	idle, busy := &Shard{turn: make(turn, 1)}, newIndex(t, pool)
	idle.index.share.join(pool)
	defer idle.Close()
	keys := randomKeys(r, 26_000)
	addKeys(&idle.index, keys)
	addKeys(&idle.index, keys) // Every page is in recent use.
	for range 100 {
		if err := busy.check(); err != nil {
			t.Fatal(err)
		}
		select {
		case <-idle.Crowded():
			idle.Trim()
		default:
		}
		if addKeys(busy, randomKeys(r, 300)); pool.HeldBytes() > limitBytes+16<<10 {
			t.Fatalf("%d bytes are held", pool.HeldBytes())
		}
	}
	if a, b := idle.index.share.pageBytes.Load(), busy.share.pageBytes.Load(); 4*b < 3*a {
		t.Errorf("the idle index has %d bytes of entries, and the busy one %d", a, b)
	}
}

func BenchmarkIndex(b *testing.B) {
	keys := randomKeys(rand.New(rand.NewPCG(1, 0)), 3<<20)
	for b.Loop() {
		var x index
		for range 3 {
			for at := 0; at < len(keys); at += 8192 {
				addKeys(&x, keys[at:at+8192])
			}
			rand.New(rand.NewPCG(1, 0)).Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		}
	}
}

func TestUnreadableIndexCommitsNothing(t *testing.T) {
	var disk faultyDisk
	s, keys := &Shard{turn: make(turn, 1), segments: map[uint32]*segment{}, schema: arrow.NewSchema(nil, nil)}, randomKeys(rand.New(rand.NewPCG(4, 0)), 5000)
	s.index.share.join(disk.pool(t, 1))
	defer s.Close()
	s.hot = s.newSegment()
	addKeys(&s.index, keys)
	disk.unreadable = true
	s.index.find(keys)
	disk.unreadable = false
	_, unwritten := s.Freeze().Write(t.Context(), nil)
	for _, err := range []error{s.index.check(), unwritten} {
		if !errors.Is(err, syscall.EIO) || failure.ClassOf(err) != failure.Fatal {
			t.Errorf("after a failed read: %v", err)
		}
	}
}

func TestBackfillLeavesMemoryToRows(t *testing.T) {
	const limitBytes = 2 << 20
	pool, keys := NewIndexPool(t.TempDir(), limitBytes), randomKeys(rand.New(rand.NewPCG(5, 0)), 40*1024)
	x := newIndex(t, pool)
	for pass, want := range []func(int64) bool{
		func(held int64) bool { return held < limitBytes/2 },
		func(held int64) bool { return held > limitBytes/2 }, // The same keys again are updates.
	} {
		for batch := range slices.Chunk(keys, 1024) {
			addKeys(x, batch)
		}
		if held := x.share.pageBytes.Load(); !want(held) {
			t.Errorf("pass %d leaves %d bytes of entries in memory", pass, held)
		}
		for i, n := range x.find(keys) { // Some come from the pages that wait to be written together.
			if e := x.entry(n); e.key != keys[i] || e.state != live {
				t.Fatalf("pass %d: key %d has %+v", pass, i, *e)
			}
		}
	}
}
