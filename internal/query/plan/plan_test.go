package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// someSegments are spread over two tables. One owner is no member, as when it is leaving.
func someSegments(count int) []Segment {
	random := rand.New(rand.NewPCG(1, 2))
	segments := make([]Segment, count)
	for i := range segments {
		segments[i] = Segment{
			Table: []string{"orders", "users"}[random.IntN(2)], Logical: []string{"", "all"}[random.IntN(2)],
			Name: fmt.Sprintf("%06d.parquet", i), Owner: []string{"a", "b", "leaving"}[random.IntN(3)], Movable: random.IntN(5) > 0,
		}
	}
	return segments
}

// placed returns each segment's member, and fails unless each is listed once, in its own map, under its table and in order.
func placed(t *testing.T, segments []Segment, members ...string) map[string]string {
	t.Helper()
	type place struct {
		table   string
		logical bool
	}
	memberOf, placeOf := map[string]string{}, map[string]place{}
	for _, w := range Assign(segments, members) {
		for logical, lists := range map[bool]map[string][]string{false: w.TableSegments, true: w.LogicalTableSegments} {
			for table, names := range lists {
				if !slices.IsSorted(names) {
					t.Fatalf("%s's list of %s is out of order", w.Member, table)
				}
				for _, name := range names {
					if other, twice := memberOf[name]; twice {
						t.Fatalf("%s went to %s and to %s", name, other, w.Member)
					}
					memberOf[name], placeOf[name] = w.Member, place{table, logical}
				}
			}
		}
	}
	if len(memberOf) != len(segments) {
		t.Fatalf("%d of %d segments were placed", len(memberOf), len(segments))
	}
	for _, s := range segments {
		if want := (place{s.Table, s.Logical != ""}); placeOf[s.Name] != want {
			t.Fatalf("%+v is under %+v", s, placeOf[s.Name])
		}
	}
	return memberOf
}

func TestEachSegmentGoesToOneWorker(t *testing.T) {
	segments := someSegments(6000)
	for _, members := range [][]string{nil, {"a"}, {"a", "b", "c"}, {"a", "b", "c", "d", "e"}} {
		memberOf, shares, movable := placed(t, segments, members...), map[string]int{}, 0
		for _, s := range segments {
			if s.Movable && members != nil {
				shares[memberOf[s.Name]]++
				movable++
			} else if memberOf[s.Name] != s.Owner {
				t.Fatalf("%+v went to %s", s, memberOf[s.Name])
			}
		}
		for _, member := range members {
			if fair := movable / len(members); len(shares) != len(members) || shares[member] < fair*9/10 || shares[member] > fair*11/10 {
				t.Errorf("the shares of %v are %v", members, shares)
			}
		}
	}
}

func TestAMemberThatComesOrGoesMovesOnlyItsShare(t *testing.T) {
	segments := someSegments(3000)
	three, four := placed(t, segments, "a", "b", "c"), placed(t, segments, "a", "aa", "b", "c")
	for name, member := range four {
		if member != three[name] && member != "aa" {
			t.Fatalf("%s moved from %s to %s", name, three[name], member)
		}
	}
	if !reflect.DeepEqual(three, placed(t, segments, "c", "a", "b")) {
		t.Error("the members' order matters")
	}
}

func TestWorkersAreSortedAndLackWhatTheyDoNotScan(t *testing.T) {
	got := Assign([]Segment{{Table: "t", Name: "1", Owner: "c"}, {Table: "t", Logical: "l", Name: "2", Owner: "a"}}, []string{"a", "b", "c"})
	want := []Worker{
		{Member: "a", LogicalTableSegments: map[string][]string{"t": {"2"}}},
		{Member: "c", TableSegments: map[string][]string{"t": {"1"}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := Assign(nil, []string{"a"}); len(got) != 0 {
		t.Errorf("no segments gave %+v", got)
	}
}
