package tpch

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
)

// SameRows returns the first difference between two answers, or nil. Only floats may differ, in
// their last digits. They are float64, or a json.Number with a point or an exponent, as Node.Query gives.
func SameRows(got, want [][]any) error {
	if len(got) != len(want) {
		return fmt.Errorf("there are %d rows, and should be %d", len(got), len(want))
	}
	for i := range got {
		if !slices.EqualFunc(got[i], want[i], sameCell) {
			return fmt.Errorf("row %d:\n got %v\nwant %v", i+1, got[i], want[i])
		}
	}
	return nil
}

func sameCell(got, want any) bool {
	g, gotNumber := got.(json.Number)
	w, wantNumber := want.(json.Number)
	if gotNumber && wantNumber && strings.ContainsAny(string(g+w), ".eE") {
		got, _ = g.Float64() // The decoder has checked them.
		want, _ = w.Float64()
	}
	a, gotFloat := got.(float64)
	b, wantFloat := want.(float64)
	if gotFloat && wantFloat && !math.IsInf(b, 0) {
		return math.Abs(a-b) <= 1e-12*math.Abs(b) || math.IsNaN(a) && math.IsNaN(b)
	}
	return reflect.DeepEqual(got, want)
}
