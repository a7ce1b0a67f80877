package sql

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestSketchesGiveTheirDifferenceOrNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, differing := range []int{0, 1, 500, 2000} {
		var a, b sketch
		for range 3000 {
			hash := random.Uint64N(prime)
			a.add(hash, 1)
			b.add(hash, 1)
		}
		want := map[uint64]int64{}
		for i := range differing {
			hash, n := random.Uint64N(prime), 1+random.Int64N(4)
			if want[hash] = n; i%2 == 0 {
				a.add(hash, n)
			} else {
				b.add(hash, n)
				want[hash] = -n
			}
		}
		if got, exact := a.minus(&b); exact != (differing <= 500) || exact && !maps.Equal(got, want) {
			t.Errorf("of %d differences %d were found, exact=%t", differing, len(got), exact)
		}
	}
}

func TestReaderForgetsTheHashesOfAHugeTie(t *testing.T) {
	var read tally
	for hash := range uint64(maxRemembered + 2) {
		read.add(hash)
	}
	if read.listed() || cap(read.hashes) > 0 || read.sketch == nil {
		t.Errorf("%d hashes are kept of %d", len(read.hashes), read.count)
	}
}

// Tables hold such cursors, so neither the format nor a row's hash may change.
func TestCursorFormat(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at TEXT, v); INSERT INTO t VALUES ('a b', 1)")
	s.expect("1")
	if want := `{"sql":1,"table":"\"t\"","column":"at","by":["at (value)"],"value":["ta%20b"],"width":2,"names":"1328b97c4386859f","count":1,"hashes":"bPqIoIMJsQA="}`; s.cursor != want {
		t.Errorf("got %s, want %s", s.cursor, want)
	}
}

func FuzzCursor(f *testing.F) {
	o := origin{Table: "t", Column: "at"}
	f.Add((&place{by: []string{"at"}, value: tupleOf([]byte("\xff %")), read: tally{count: 1, hashes: []uint64{5}}}).cursor(o))
	f.Add((&place{value: tupleOf(), read: tally{count: maxListed + 1, sketch: new(sketch)}}).cursor(o))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parseCursor(text, o)
		if err != nil {
			return
		}
		if again, err := parseCursor(p.cursor(o), o); err != nil || again.cursor(o) != p.cursor(o) {
			t.Errorf("%s does not read back: %v", p.cursor(o), err)
		}
	})
}
