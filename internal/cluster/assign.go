package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// assign makes the next assignment from the members' applications, which have distinct names, and from the last
// assignment that the leader knows. Those of its seats that are in awaited stay as they are.
//
// A unit stays with its holder unless moving it improves the balance. Even then it is only marked as leaving:
// it goes to another member in a later assignment, once the holder no longer claims it.
func assign(members []application, last assignment, awaited []seat) assignment {
	members = slices.SortedFunc(slices.Values(members), func(a, b application) int { return strings.Compare(a.Name, b.Name) })
	newest := newestGeneration(members)
	next := assignment{Generation: newest + 1}
	for _, m := range members {
		before := last.seatOf(m.identity)
		unbroken := last.Generation == newest && before != nil && !before.Stale
		next.Seats = append(next.Seats, seat{identity: m.identity, Stale: m.Expelled && m.Generation < newest && !unbroken})
	}

	units := gather(members, next.Seats)
	for _, s := range last.Seats {
		for name, to := range s.Leaving {
			if u := units[name]; u != nil {
				u.meantFor = slices.IndexFunc(members, func(m application) bool { return m.Name == to })
			}
		}
	}
	for _, s := range awaited {
		for _, name := range slices.AppendSeq(slices.Clone(s.Units), maps.Keys(s.Leaving)) {
			delete(units, name)
		}
		s.Awaited = true
		next.Seats = append(next.Seats, s)
	}
	sorted := slices.SortedFunc(maps.Values(units), func(a, b *placement) int { return strings.Compare(a.name, b.name) })
	// While members are awaited, the loads say little about how they will end up.
	balance(sorted, len(members), len(awaited) == 0)

	for _, u := range sorted {
		switch {
		case u.holder != nobody && (u.leaving || u.target != u.holder):
			s := &next.Seats[u.holder]
			if s.Leaving == nil {
				s.Leaving = map[string]string{}
			}
			s.Leaving[u.name] = ""
			if u.target != nobody {
				s.Leaving[u.name] = members[u.target].Name
			}
		case u.target != nobody:
			next.Seats[u.target].Units = append(next.Seats[u.target].Units, u.name)
		}
	}
	slices.SortFunc(next.Seats, func(a, b seat) int { return strings.Compare(a.Name, b.Name) })
	return next
}

func newestGeneration(members []application) (newest int64) {
	for _, m := range members {
		newest = max(newest, m.Generation)
	}
	return newest
}

const nobody = -1

// placement is a unit on its way to a member. Members are indexes.
type placement struct {
	name     string
	takers   []int
	holder   int
	leaving  bool
	meantFor int
	target   int
	// siblings counts, for each member, the units of the same table that it is the target of.
	siblings []int
}

// settled reports whether giving the unit another target would cost a hand-over.
func (u *placement) settled() bool { return u.holder != nobody && !u.leaving && u.target == u.holder }

// gather finds who may have each unit, and who has it. Of two claims, that of the newer generation counts.
func gather(members []application, seats []seat) map[string]*placement {
	units, pinned := map[string]*placement{}, map[string][]int{}
	find := func(name string) *placement {
		if units[name] == nil {
			units[name] = &placement{name: name, holder: nobody, meantFor: nobody, target: nobody}
		}
		return units[name]
	}
	for i, m := range members {
		for _, name := range m.Wants {
			u := find(name)
			u.takers = append(u.takers, i)
		}
		for _, name := range m.Pins {
			pinned[name] = append(pinned[name], i)
		}
		if seats[i].Stale {
			continue
		}
		for n, name := range slices.Concat(m.Holds, m.Leaving) {
			if u := find(name); u.holder == nobody || members[u.holder].Generation < m.Generation {
				u.holder, u.leaving = i, n >= len(m.Holds)
			}
		}
	}
	for name, takers := range pinned {
		find(name).takers = takers
	}
	return units
}

// tableOf returns what a unit's name has in common with those of its table's other shards.
func tableOf(unit string) string {
	if slash := strings.LastIndexByte(unit, '/'); slash >= 0 {
		return unit[:slash]
	}
	return unit
}

// loads counts, for each member, the units that it is the target of.
type loads []int

func (l loads) aim(u *placement, member int) {
	if u.target != nobody {
		l[u.target]--
		u.siblings[u.target]--
	}
	u.target = member
	l[member]++
	u.siblings[member]++
}

// best returns the taker with the least of the unit's table, and then with the least in all.
func (l loads) best(u *placement) int {
	return slices.MinFunc(u.takers, func(a, b int) int { return cmp.Or(u.siblings[a]-u.siblings[b], l[a]-l[b]) })
}

// worth ranks moving a unit to its best taker, and is 0 unless that spreads its table better, or as well and the totals better.
// Moves that cost no hand-over rank above all that do.
func (l loads) worth(u *placement) int {
	to := l.best(u)
	spread := u.siblings[u.target] - u.siblings[to]
	switch {
	case spread < 1, spread == 1 && l[u.target]-l[to] < 2:
		return 0
	case !u.settled():
		return math.MaxInt
	}
	return spread
}

// improve makes the moves of the highest worth, from the busiest member first, and reports whether there were any.
func (l loads) improve(units []*placement, moveSettled bool) bool {
	highest, queues := 1, make([][]*placement, len(l))
	for _, u := range units {
		if u.target == nobody || u.settled() && !moveSettled {
			continue
		}
		worth := l.worth(u)
		if worth > highest {
			highest = worth
			clear(queues)
		}
		if worth == highest {
			queues[u.target] = append(queues[u.target], u)
		}
	}
	for moved := false; ; {
		from := nobody
		for member, queue := range queues {
			if len(queue) > 0 && (from == nobody || l[member] > l[from]) {
				from = member
			}
		}
		if from == nobody {
			return moved
		}
		u := queues[from][0]
		queues[from] = queues[from][1:]
		if l.worth(u) >= highest {
			l.aim(u, l.best(u))
			moved = true
		}
	}
}

// balance sets each unit's target. Where all members take all units, their shares of each table then differ
// by at most one, and so do their totals.
func balance(units []*placement, members int, moveSettled bool) {
	l := make(loads, members)
	tables, shards := map[string][]int{}, map[string]int{}
	var free []*placement
	for _, u := range units {
		table := tableOf(u.name)
		if tables[table] == nil {
			tables[table] = make([]int, members)
		}
		u.siblings = tables[table]
		shards[table]++
		switch {
		case !u.leaving && slices.Contains(u.takers, u.holder):
			l.aim(u, u.holder)
		case slices.Contains(u.takers, u.meantFor):
			l.aim(u, u.meantFor)
		case len(u.takers) > 0:
			free = append(free, u)
		}
	}
	// Those with the least choice go first, and the others fill in around them.
	slices.SortStableFunc(free, func(a, b *placement) int {
		return cmp.Or(len(a.takers)-len(b.takers), shards[tableOf(b.name)]-shards[tableOf(a.name)])
	})
	for _, u := range free {
		l.aim(u, l.best(u))
	}
	for more := true; more; { // No move can undo another's gain, so this ends.
		more = l.improve(units, moveSettled)
	}
}
