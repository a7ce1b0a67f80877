// Package plan decides which member of a cluster scans which segment.
//
// A plan is plain objects. Nothing here encodes: package wire does that, once, when a plan is sent.
package plan

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// Segment is a data file or a run of rows in memory.
type Segment struct {
	// Table is the physical table. Logical is the logical table through which the query reads it, if any.
	Table, Logical string
	Name           string
	// Owner is the member that pinned it.
	Owner string
	// Movable says that any member can scan it: it is a committed file without deletes.
	Movable bool
}

// Worker is what one member scans.
type Worker struct {
	Member string
	// Both maps give segments' names by physical table. A nil map is absent, which is not the same as empty.
	TableSegments, LogicalTableSegments map[string][]string
}

// Assign gives each segment, which the caller lists once, to exactly one worker: a movable one to one of
// members, any other to its owner. It returns the workers that got any, by name. Lists keep the segments' order.
//
// The choice is by rendezvous hash, so every broker sends a file to the member whose cache has it,
// and a member that comes or goes moves only its own share.
func Assign(segments []Segment, members []string) []Worker {
	seeds := make([]uint64, len(members))
	for i, member := range members {
		seeds[i] = xxh3.HashString(member)
	}
	byMember := map[string]*Worker{}
	for _, s := range segments {
		member := s.Owner
		if s.Movable && len(members) > 0 {
			member = members[highest(xxh3.HashString(s.Name), seeds)]
		}
		w := byMember[member]
		if w == nil {
			w = &Worker{Member: member}
			byMember[member] = w
		}
		w.add(s)
	}
	workers := make([]Worker, 0, len(byMember))
	for _, w := range byMember {
		workers = append(workers, *w)
	}
	slices.SortFunc(workers, func(a, b Worker) int { return strings.Compare(a.Member, b.Member) })
	return workers
}

func (w *Worker) add(s Segment) {
	lists := &w.TableSegments
	if s.Logical != "" {
		lists = &w.LogicalTableSegments
	}
	if *lists == nil {
		*lists = map[string][]string{}
	}
	(*lists)[s.Table] = append((*lists)[s.Table], s.Name)
}

// highest returns the index of the seed that scores best with a hash.
func highest(hash uint64, seeds []uint64) (best int) {
	var top uint64
	for i, seed := range seeds {
		// SplitMix64's finalizer. It is a bijection, so different seeds never tie.
		score := hash ^ seed
		score = (score ^ score>>30) * 0xbf58476d1ce4e5b9
		score = (score ^ score>>27) * 0x94d049bb133111eb
		if score ^= score >> 31; score > top {
			best, top = i, score
		}
	}
	return best
}
