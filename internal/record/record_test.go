package record

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Arrow's own builders make both the source and the expected rows.
func TestColumnsAgreeWithArrow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var buffers Buffers
	for dataType, text := range map[arrow.DataType]string{
		Unknown: `null`, Bool: `true false`, Int: `1 -2`, Double: `1.5 2`, String: `"" "abc"`, Decimal(20, 2): `"1.50" "-3"`,
		UUID:                        `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`,
		ListOf(ListOf(Bool)):        `[] [[true,null],null,[false]]`,
		MapOf(String, ListOf(Long)): `[] [{"key":"a","value":[1]},{"key":"b","value":null}]`,
		StructOf(Field("a", ListOf(String)), Field("b", Long)): `{"a":["x"],"b":1} {"a":null,"b":2}`,
	} {
		build := func(values []string) arrow.Array {
			a, _, err := array.FromJSON(memory.DefaultAllocator, dataType, strings.NewReader("["+strings.Join(values, ",")+"]"))
			if err != nil {
				t.Fatal(err)
			}
			return a
		}
		choices, c := strings.Fields(text+" null"), NewColumn(dataType)
		for range 50 {
			var values, want []string
			var rows []int32
			for range 20 {
				values = append(values, choices[random.IntN(len(choices))])
			}
			first := random.IntN(10)
			source := array.NewSlice(build(values), int64(first), 20)
			for range random.IntN(30) {
				row := random.IntN(source.Len())
				rows, want = append(rows, int32(row)), append(want, values[first+row])
			}
			if joined := Concat([]arrow.Array{source, build(values), source}); array.ValidateFull(joined) != nil ||
				!array.Equal(joined, build(slices.Concat(values[first:], values, values[first:]))) {
				t.Fatalf("%s: joined %v from row %d as %v", TypeName(dataType), values, first, joined)
			}
			buffers.Lend(c)
			c.AppendNull()
			c.AppendRows(Take(source, rows), Span(0, len(rows)))
			c.AppendRows(source, rows)
			c.Truncate(1 + len(rows))
			got := c.Finish()
			buffers.Reclaim()
			if err := array.ValidateFull(got); err != nil || !array.Equal(got, build(append([]string{"null"}, want...))) {
				shown, _ := json.Marshal(got)
				t.Fatalf("%s: got %s, want null and %v: %v", TypeName(dataType), shown, want, err)
			}
		}
	}
}

func TestRowSetSnapshotsNeverChange(t *testing.T) {
	random, model := rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	var b RowSetBuilder
	var snapshots []RowSet
	var wants [][]int
	for round := range 20 {
		for range 200 {
			row := random.IntN(3)*2*pageRows + random.IntN(2000)
			if b.Has(row) != model[row] {
				t.Fatalf("Has(%d) = %t", row, b.Has(row))
			}
			b.Add(row)
			model[row] = true
		}
		snapshots, wants = append(snapshots, b.Snapshot()), append(wants, slices.Sorted(maps.Keys(model)))
		if round%3 == 0 {
			b = snapshots[round].Extend()
		}
	}
	for i, s := range snapshots {
		if s.Len() != len(wants[i]) || !slices.Equal(slices.Collect(s.All()), wants[i]) {
			t.Errorf("snapshot %d changed", i)
		}
	}
}

func TestAppendTextChecksOnlyItsOwnBytes(t *testing.T) {
	c := NewColumn(String)
	for bad := range 24 {
		text := []byte("abcdefghijklmnopqrstuvwx")
		text[bad] = 0xff
		for n := range len(text) {
			if ok := c.AppendText(text, n); ok != (n <= bad) || ok && string(c.ValueBytes(c.Len()-1)) != string(text[:n]) {
				t.Fatalf("%q: %t", text[:n], ok)
			}
		}
	}
}
