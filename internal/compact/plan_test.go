package compact

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tarnstream/tarn/internal/table"
)

// A model is a table's files, with rows of 30 bytes.
type model struct {
	planner
	files             []table.FileState
	lastID            uint32
	sealed, rewritten int
}

func newModel(effort Effort) *model {
	return &model{planner: planner{effort: effort, fileBytes: 128 << 20, forgetMs: -1}}
}

func (m *model) add(partition string, rows int) {
	m.lastID++
	m.files = append(m.files, table.FileState{ID: m.lastID, Partition: partition, Rows: rows, SizeBytes: 2000 + 30*int64(rows), BornMs: m.nowMs, SinceMs: m.nowMs})
}

func (m *model) round(t *testing.T) {
	for _, group := range m.plan(m.files) {
		rows := 0
		for _, f := range group {
			if rows += m.kept(f); f.Partition != group[0].Partition {
				t.Fatalf("a group spans partitions: %+v", group)
			}
			m.files = slices.DeleteFunc(m.files, func(other table.FileState) bool { return other.ID == f.ID })
		}
		if m.rewritten += rows; rows > 0 {
			m.add(group[0].Partition, rows)
		}
	}
}

func TestFilesStayFewForLittleRewriting(t *testing.T) {
	for _, rows := range []int{1, 100, 10_000, 300_000, 2_000_000} {
		t.Run(fmt.Sprint(rows, " rows a commit"), func(t *testing.T) {
			m := newModel(Usual)
			for range 1000 {
				m.add("", rows)
				m.sealed += rows
				m.round(t)
				if small := slices.DeleteFunc(slices.Clone(m.files), func(f table.FileState) bool { return !m.isSmall(f) }); len(small) > 20 {
					t.Fatalf("%d small files after %d rows", len(small), m.sealed)
				}
			}
			// Each rewrite quadruples a file, and a few rows may be rewritten at will.
			steps := max(math.Log(1.2e6/float64(rows))/math.Log(4)+1, 0)
			if bound := steps*float64(m.sealed) + 1000*fewRows/(crowd-1); float64(m.rewritten) > bound {
				t.Errorf("%d rows were rewritten for %d, and %.0f would do", m.rewritten, m.sealed, bound)
			}
			if i := slices.IndexFunc(m.files, func(f table.FileState) bool { return f.SizeBytes > m.fileBytes+2000 }); i >= 0 {
				t.Errorf("%+v is too large", m.files[i])
			}
		})
	}
}

func TestDeadRowsStayFewAndARoundLeavesNothingDue(t *testing.T) {
	random, m := rand.New(rand.NewPCG(1, 2)), newModel(Usual)
	for range 200 {
		m.add(fmt.Sprint(random.IntN(50)), 5000)
	}
	for commit := range 1000 {
		for range 5 {
			f := &m.files[random.IntN(len(m.files))]
			dead := min(f.Rows-f.Dead, 400)
			f.Dead += dead
			m.add(f.Partition, max(dead, 1))
		}
		m.round(t)
		var rows, dead int
		for _, f := range m.files {
			rows, dead = rows+f.Rows, dead+f.Dead
		}
		if float64(dead) > 0.16*float64(rows) {
			t.Fatalf("commit %d: %d of %d rows are dead", commit, dead, rows)
		}
	}
	m.nowMs += quiet.Milliseconds()
	m.round(t)
	if due := m.plan(m.files); len(m.files) != 50 || len(due) > 0 {
		t.Errorf("50 quiet partitions have %d files, and %d groups are due", len(m.files), len(due))
	}
}

func TestTombstonesAreWasteOnlyOnceTheyMayBeForgotten(t *testing.T) {
	m := newModel(Forced)
	m.nowMs = 1000
	m.add("", 100)
	m.files[0].Tombstones = 90
	for forgetMs, due := range map[int64]int{-1: 0, 999: 0, 1000: 1} {
		if m.forgetMs = forgetMs; len(m.plan(m.files)) != due {
			t.Errorf("forgetting up to %d, %d groups are due", forgetMs, len(m.plan(m.files)))
		}
	}
}
