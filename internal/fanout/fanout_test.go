package fanout

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

func TestGatherNamesWhoFailed(t *testing.T) {
	unknown, refused, silent := kindedErrorf(ingest.ErrUnknown, "no such"), kindedErrorf(ingest.ErrRefused, "unsafe"), silence{errors.New("gone")}
	for _, c := range []struct {
		errs    []error
		results []int
		text    string
		kind    error
	}{
		{[]error{nil, nil}, []int{0, 1}, "<nil>", nil},
		{[]error{unknown, nil}, []int{1}, "<nil>", nil},
		{[]error{unknown, unknown}, []int{0, 1}, "no such", ingest.ErrUnknown},
		{[]error{nil, refused}, []int{0, 1}, "node n1: unsafe", ingest.ErrRefused},
		{[]error{nil, silent}, []int{0}, "node n1 did not answer: gone", ingest.ErrNotRunning},
		{[]error{silent}, nil, "node n0 did not answer: gone", ingest.ErrNotRunning},
		{[]error{unknown, silent}, []int{0}, "node n0: no such\nnode n1 did not answer: gone", ingest.ErrUnknown},
	} {
		var answers []answer[int]
		for i, err := range c.errs {
			answers = append(answers, answer[int]{fmt.Sprint("n", i), i, err})
		}
		if results, err := gather(answers); !slices.Equal(results, c.results) || fmt.Sprint(err) != c.text || !errors.Is(err, c.kind) {
			t.Errorf("%v: got %v, %v", c.errs, results, err)
		}
	}
}

func TestUnheldPartsOfAScope(t *testing.T) {
	node := func(held int) ingest.Status {
		shards := []ingest.ShardStatus{{Shard: 0, State: ingest.Unheld}, {Shard: 1, State: ingest.Unheld}, {Shard: 2, State: ingest.Unheld}}
		shards[held].State = ingest.Running
		return ingest.Status{
			Tables:   []ingest.TableStatus{{Table: "orders", Pipeline: "shop", Shards: shards}, {Table: "stored"}},
			Forwards: []forward.Status{{Pipeline: "shop", State: ingest.ForwardOffline}},
		}
	}
	for _, c := range []struct {
		scope
		want string
	}{
		{scope{nil, true}, "shard 1 of table orders, shop.forward"},
		{scope{nil, false}, "shard 1 of table orders"},
		{scope{[]string{"shop"}, true}, "shard 1 of table orders, shop.forward"},
		{scope{[]string{ingest.OnlyTable("ORDERS")}, true}, "shard 1 of table orders"},
		{scope{[]string{ingest.OnlyTable("shop"), "stored"}, true}, ""},
		{scope{[]string{"shop.forward"}, true}, "shop.forward"},
	} {
		if got := strings.Join(unheld(append(c.partsIn(node(0)), c.partsIn(node(2))...)), ", "); got != c.want {
			t.Errorf("%v: got %q, want %q", c.scope, got, c.want)
		}
	}
}
