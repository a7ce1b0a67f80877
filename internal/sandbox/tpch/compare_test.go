package tpch

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
)

func TestOnlyFloatsMayDiffer(t *testing.T) {
	for _, c := range []struct {
		got, want any
		same      bool
	}{
		{json.Number("0.30000000000000004"), json.Number("0.3"), true},
		{json.Number("2.9999999999999996"), json.Number("3"), true},
		{json.Number("0.3000001"), json.Number("0.3"), false},
		{json.Number("9007199254740993"), json.Number("9007199254740992"), false},
		{"1.50", "1.5", false},
		{nil, json.Number("0"), false},
		{math.NaN(), math.NaN(), true},
		{1.0, math.Inf(1), false},
	} {
		if err := SameRows([][]any{{c.got}}, [][]any{{c.want}}); (err == nil) != c.same {
			t.Errorf("%v against %v gives %v", c.got, c.want, err)
		}
	}
	if SameRows(nil, [][]any{{nil}}) == nil {
		t.Error("a missing row goes unnoticed")
	}
}

func TestASeedFixesTheQueries(t *testing.T) {
	if !slices.Equal(Generated(1, 50), Generated(1, 50)) || slices.Equal(Generated(1, 50), Generated(2, 50)) {
		t.Error("the queries do not follow from the seed")
	}
}
