package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Roster is the cluster as this node last heard of it.
type Roster struct {
	Cluster string `json:"cluster"`
	Self    string `json:"self"`
	// Generation rises with each rebalance. It is 0 until this node has joined.
	Generation int64 `json:"generation"`
	// Changed is when this node last learnt who holds what.
	Changed time.Time `json:"-"`
	// Members are sorted by name, and include this node.
	Members []Member `json:"members"`
	// KafkaReached says that the group's coordinator answered the last request.
	KafkaReached bool `json:"kafka_reached"`
	// Problems are what an operator should know, each as a sentence.
	Problems []string `json:"problems,omitempty"`
}

// Member is one node. Its lists are shared: do not change them.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Version string `json:"version"`
	Digest  string `json:"digest"`
	// Reads are the words for what it understands.
	Reads []string `json:"reads"`
	// Units are sorted, and include those that it is handing over.
	Units []string `json:"units"`
	// Leaving are those that it is handing over.
	Leaving []string `json:"leaving,omitempty"`
	// Differs names the pipelines that it and this node do not have alike.
	Differs []string `json:"differs,omitempty"`
}

// view is an assignment as this node looks things up in it. It is not changed once made.
type view struct {
	generation int64
	made       time.Time
	members    []Member
	owners     map[string]string
	problems   []string
}

// newView lists self even where the assignment does not, and then in place of any other process of that name.
func newView(a assignment, self identity) *view {
	seats := slices.Clone(a.Seats)
	if a.seatOf(self) == nil {
		seats = append(slices.DeleteFunc(seats, func(s seat) bool { return s.Name == self.Name }), seat{identity: self})
	}
	slices.SortFunc(seats, func(a, b seat) int { return strings.Compare(a.Name, b.Name) })
	v := &view{generation: a.Generation, made: time.Now(), owners: map[string]string{}}
	for _, s := range seats {
		m := Member{
			Name: s.Name, Address: s.Address, Version: s.Version, Digest: s.Digest, Reads: s.Reads,
			Leaving: slices.Sorted(maps.Keys(s.Leaving)), Differs: differingPipelines(self.Digest, s.Digest),
		}
		m.Units = slices.Concat(s.Units, m.Leaving)
		slices.Sort(m.Units)
		for _, unit := range m.Units {
			v.owners[unit] = s.Name
		}
		if len(m.Differs) > 0 {
			v.problems = append(v.problems, fmt.Sprintf("the pipelines of nodes %s and %s differ: %s; give every node the same pipelines",
				min(self.Name, s.Name), max(self.Name, s.Name), strings.Join(m.Differs, ", ")))
		}
		v.members = append(v.members, m)
	}
	for _, id := range slices.Sorted(maps.Keys(a.Refused)) {
		v.problems = append(v.problems, fmt.Sprintf("member %s is left out of the cluster: %s", id, a.Refused[id]))
	}
	return v
}

// differingPipelines compares two digests of the form NAME=HASH,NAME=HASH.
func differingPipelines(ours, theirs string) []string {
	a, b := strings.Split(ours, ","), strings.Split(theirs, ",")
	var names []string
	for _, entry := range slices.Concat(a, b) {
		if entry != "" && slices.Contains(a, entry) != slices.Contains(b, entry) {
			name, _, _ := strings.Cut(entry, "=")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
