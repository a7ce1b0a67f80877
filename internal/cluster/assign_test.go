package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// model is members that do as they are told, each in its own time.
type model struct {
	*testing.T
	random  *rand.Rand
	members []application
	last    assignment
	moves   int
}

func newModel(t *testing.T, seed uint64) (*model, []string) {
	m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0))}
	var units []string
	for table := range 1 + m.random.IntN(8) {
		units = append(units, shards(fmt.Sprint("t", table), 1+m.random.IntN(3)*m.random.IntN(5))...)
	}
	return m, units
}

func eachSeed(t *testing.T, check func(m *model, units []string)) {
	seeds := uint64(100)
	if testing.Short() {
		seeds = 10
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { check(newModel(t, seed)) })
	}
}

func (m *model) join(wants []string) *application {
	m.members = append(m.members, application{identity: identity{Name: fmt.Sprint("n", m.random.Uint32())}, claims: claims{Wants: wants}})
	return &m.members[len(m.members)-1]
}

// round rebalances once, and reports whether any unit is on its way.
func (m *model) round() (moving bool) {
	m.last = assign(m.members, m.last, nil)
	holders := map[string]string{}
	for _, member := range m.members {
		for _, name := range slices.Concat(member.Holds, member.Leaving) {
			holders[name] = member.Name
		}
	}
	for i := range m.members {
		member := &m.members[i]
		given := m.last.seatOf(member.identity)
		for _, name := range given.Units {
			if holder, held := holders[name]; held && holder != member.Name || !slices.Contains(member.Wants, name) {
				m.Fatalf("%s got %s, which %q has; it wants %v", member.Name, name, holder, member.Wants)
			}
			holders[name] = member.Name
		}
		for _, name := range member.Holds {
			if _, leaving := given.Leaving[name]; leaving {
				m.moves++
			} else if !slices.Contains(given.Units, name) {
				m.Fatalf("%s lost %s without a hand-over", member.Name, name)
			}
		}
		member.Generation, member.Holds, member.Leaving = m.last.Generation, given.Units, slices.Sorted(maps.Keys(given.Leaving))
		moving = moving || len(member.Leaving) > 0
	}
	return moving
}

func (m *model) release(chance float64) {
	for i := range m.members {
		m.members[i].Leaving = slices.DeleteFunc(m.members[i].Leaving, func(string) bool { return m.random.Float64() < chance })
	}
}

// converge returns each unit's holder, which two rounds must suffice to find.
func (m *model) converge() map[string]string {
	m.release(1)
	m.round()
	m.release(1)
	if m.round() {
		m.Fatalf("units move in the second round too: %+v", m.last)
	}
	settled := m.last.Seats
	if m.round(); !reflect.DeepEqual(m.last.Seats, settled) {
		m.Fatalf("with nothing changed, %+v became %+v", settled, m.last.Seats)
	}
	holders := map[string]string{}
	for _, member := range m.members {
		for _, name := range member.Holds {
			holders[name] = member.Name
		}
	}
	return holders
}

func (m *model) wantBalance(units []string) {
	for _, table := range append([]string{"/total"}, units...) {
		var counts []int
		for _, member := range m.members {
			counts = append(counts, len(slices.DeleteFunc(slices.Clone(member.Holds), func(name string) bool {
				return table != "/total" && tableOf(name) != tableOf(table)
			})))
		}
		if slices.Max(counts)-slices.Min(counts) > 1 {
			m.Fatalf("the shares of %s are %v", table, counts)
		}
	}
}

func TestAssignmentIsBalancedAndSticky(t *testing.T) {
	eachSeed(t, func(m *model, units []string) {
		for range 8 {
			m.moves = 0
			needed := 0
			if len(m.members) < 2 || m.random.IntN(3) > 0 {
				m.join(units)
				needed = (len(units) + len(m.members) - 1) / len(m.members)
			} else {
				gone := m.random.IntN(len(m.members))
				m.members = slices.Delete(m.members, gone, gone+1)
			}
			if holders := m.converge(); len(holders) != len(units) {
				m.Fatalf("%d of %d units are held", len(holders), len(units))
			}
			m.wantBalance(units)
			// Keeping both kinds of balance can cost a little more than the newcomer's share.
			if m.moves > needed+2 {
				m.Fatalf("%d units were handed over where %d had to be", m.moves, needed)
			}
		}
	})
}

func TestAssignmentSurvivesChurn(t *testing.T) {
	eachSeed(t, func(m *model, units []string) {
		for range 20 {
			switch event := m.random.IntN(4); {
			case len(m.members) == 0 || event == 0:
				joined := m.join(slices.DeleteFunc(slices.Clone(units), func(string) bool { return m.random.IntN(3) == 0 }))
				joined.Pins = slices.DeleteFunc(slices.Clone(joined.Wants), func(string) bool { return m.random.IntN(10) > 0 })
			case event == 1:
				m.members = m.members[1:]
			case event == 2:
				m.last = assignment{} // A new leader.
			}
			m.round()
			m.release(0.5)
		}
		holders := m.converge()
		for _, member := range m.members {
			for _, name := range member.Wants {
				at := slices.IndexFunc(m.members, func(o application) bool { return o.Name == holders[name] })
				if at < 0 || slices.Contains(member.Pins, name) && !slices.Contains(m.members[at].Pins, name) {
					m.Fatalf("%s, which %s wants and pins %v, is with %q", name, member.Name, member.Pins, holders[name])
				}
			}
		}
	})
}

func TestOldClaimsYield(t *testing.T) {
	both := []string{"t/0", "t/1"}
	member := func(name string, generation int64, expelled bool, holds ...string) application {
		return application{identity: identity{Name: name}, Generation: generation, Expelled: expelled, claims: claims{Wants: both, Holds: holds}}
	}
	a, b := identity{Name: "a"}, identity{Name: "b"}
	for name, c := range map[string]struct {
		members []application
		last    assignment
		want    []seat
	}{
		"to the newest generation": {
			members: []application{member("a", 3, false, "t/0"), member("b", 5, false, "t/0")},
			want:    []seat{{identity: a, Units: []string{"t/1"}}, {identity: b, Units: []string{"t/0"}}},
		},
		"even where nobody else claims the unit now": {
			members: []application{member("a", 3, true, "t/0"), member("b", 5, false, "t/1")},
			last:    assignment{Generation: 5, Seats: []seat{{identity: b}}},
			want:    []seat{{identity: a, Units: []string{"t/0"}, Stale: true}, {identity: b, Units: []string{"t/1"}}},
		},
		"but not if the member was awaited all along": {
			members: []application{member("a", 3, true, "t/0"), member("b", 5, false, "t/1")},
			last:    assignment{Generation: 5, Seats: []seat{{identity: a, Awaited: true}, {identity: b}}},
			want:    []seat{{identity: a, Units: []string{"t/0"}}, {identity: b, Units: []string{"t/1"}}},
		},
	} {
		if got := assign(c.members, c.last, nil); !reflect.DeepEqual(got.Seats, c.want) || got.Generation != 6 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
