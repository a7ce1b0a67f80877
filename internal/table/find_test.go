package table

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

func TestPeekReadsWhatIsOnDiskAndLeavesItThere(t *testing.T) {
	pool, r := NewIndexPool(t.TempDir(), 1), rand.New(rand.NewPCG(5, 0))
	x, keys := newIndex(t, pool), randomKeys(r, 30_000)
	for i := range 30 {
		keys[i][0] = keys[0][0] // Keys that slots cannot tell apart.
	}
	for batch := range slices.Chunk(keys, 2000) {
		addKeys(x, batch)
	}
	if x.rest(); len(x.entries.tail) == 0 || !slices.ContainsFunc(x.slots.parts, func(p part) bool { return p.bytes == nil }) {
		t.Fatal("no entries wait to be written, or no slots are on disk")
	}
	held := pool.HeldBytes()
	for n, key := range keys {
		if e, err := x.peek(key); err != nil || e.state != live || e.offset != int64(n) {
			t.Fatalf("key %d: %+v, %v", n, e, err)
		}
	}
	if e, err := x.peek(keyHash{keys[0][0], 1}); err != nil || e.state != absent || pool.HeldBytes() != held {
		t.Errorf("an unknown key: %+v, %v; memory went from %d to %d", e, err, held, pool.HeldBytes())
	}
}

func TestFindGivesUpOnAnIndexThatIsBusyOrClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Shard{turn: make(turn, 1), segments: map[uint32]*segment{}, schema: arrow.NewSchema(nil, nil), memo: Memo{Key: []string{"id"}}}
		key := record.NewColumn(record.Long)
		key.AppendInt64(7)
		keys := []arrow.Array{key.Finish()}
		s.hot = s.newSegment()
		s.hot.rows = 3
		s.index.set(s.index.find(hashKeys(keys))[0], live, s.hot, 2, &cdc.Order{})
		find := func() *Found { return s.Find(t.Context(), keys, new(sync.Mutex), func() lake.Files { return nil }) }

		if s.turn.take(); find() != nil {
			t.Error("it read an index that was in use")
		}
		s.turn.give()
		if found := find(); found == nil || !slices.Equal(found.Hot[0], []int{2}) {
			t.Errorf("it found %+v", found)
		}
		if s.Close(); find() != nil {
			t.Error("it took a closed index for an empty one")
		}
	})
}
