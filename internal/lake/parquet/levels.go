package parquet

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// stepRows is the most rows that a column takes at a time.
const stepRows = 2048

var zeroLevels [stepRows]uint16

// levels is a step of rows on its way down a column's fields, as Parquet describes nesting: an entry for each value,
// and one wherever a null or an empty list leaves none. Its slices belong to the field above, and are only read.
type levels struct {
	defined  []uint16 // How many optional and repeated fields are present.
	repeated []uint16 // How deep the list is that the entry continues; 0 starts a row.
	rows     []int32  // In the field's array, for those entries that have reached it.
}

// node is a field, at any depth.
type node struct {
	field    arrow.Field
	children []*node
	leaf     *chunk
	// An entry has reached the field if it has this many defined. depth counts the lists above.
	reached, depth uint16
	top            []int32
	present, items levels
}

func newNode(f arrow.Field, leaf func(arrow.DataType) *chunk) *node { return newNodeAt(f, 0, 0, leaf) }

func newNodeAt(f arrow.Field, defined, depth uint16, leaf func(arrow.DataType) *chunk) *node {
	n := &node{field: f, reached: defined, depth: depth}
	if f.Nullable {
		defined++
	}
	if arrow.IsListLike(f.Type.ID()) {
		defined, depth = defined+1, depth+1
	}
	for _, child := range record.Children(f.Type) {
		n.children = append(n.children, newNodeAt(child, defined, depth, leaf))
	}
	if n.children == nil {
		n.leaf = leaf(f.Type)
	}
	return n
}

// add takes some rows of a top-level column.
func (n *node) add(a arrow.Array, first, end int) error {
	n.top = extend(n.top[:0], end-first)
	for i := range n.top {
		n.top[i] = int32(first + i)
	}
	return n.shred(a, levels{zeroLevels[:end-first], zeroLevels[:end-first], n.top}, end-first)
}

func (n *node) shred(a arrow.Array, in levels, topRows int) error {
	if n.field.Nullable {
		in = n.define(a, in)
	} else if a.NullN() > 0 && slices.ContainsFunc(in.rows, func(row int32) bool { return a.IsNull(int(row)) }) {
		return fmt.Errorf("field %s is required, but has a null", n.field.Name)
	}
	if n.leaf != nil {
		return n.leaf.add(a, in, topRows)
	}
	if arrow.IsListLike(n.field.Type.ID()) && len(in.rows) > 0 {
		in = n.repeat(record.Offsets(a), in)
	}
	for i, child := range record.ChildArrays(a) {
		if err := n.children[i].shred(child, in, topRows); err != nil {
			return err
		}
	}
	return nil
}

// define raises the entries that are not null, and keeps only their rows.
func (n *node) define(a arrow.Array, in levels) levels {
	if a.NullN() == a.Len() {
		return levels{in.defined, in.repeated, nil}
	}
	n.present.defined = extend(n.present.defined[:0], len(in.defined))
	defined := n.present.defined
	if a.NullN() == 0 && len(in.rows) == len(defined) {
		setAll(defined, n.reached+1)
		return levels{defined, in.repeated, in.rows}
	}
	n.present.rows = extend(n.present.rows[:0], len(in.rows))
	rows, kept, valid, offset := n.present.rows, 0, a.NullBitmapBytes(), uint(a.Data().Offset())
	if len(in.rows) == len(defined) {
		level := n.reached
		for i, row := range in.rows {
			present := bitAt(valid, offset+uint(row))
			rows[kept], defined[i] = row, level+uint16(present)
			kept += int(present)
		}
		return levels{defined, in.repeated, rows[:kept]}
	}
	next := in.rows
	for i, level := range in.defined {
		if level == n.reached {
			if len(valid) == 0 || bitAt(valid, offset+uint(next[0])) == 1 {
				rows[kept], kept, level = next[0], kept+1, level+1
			}
			next = next[1:]
		}
		defined[i] = level
	}
	return levels{defined, in.repeated, rows[:kept]}
}

func bitAt(bits []byte, i uint) byte { return bits[i/8] >> (i % 8) & 1 }

// repeat replaces each list that has elements by an entry for each.
func (n *node) repeat(offsets []int32, in levels) levels {
	out := levels{n.items.defined[:0], n.items.repeated[:0], n.items.rows[:0]}
	inside, lists := n.children[0].reached, in.rows
	for i, level := range in.defined {
		var first, end int32
		if level == inside-1 {
			first, end, lists = offsets[lists[0]], offsets[lists[0]+1], lists[1:]
		}
		repeated := in.repeated[i]
		if first == end {
			out.defined, out.repeated = append(out.defined, level), append(out.repeated, repeated)
		}
		for row := first; row < end; row, repeated = row+1, n.depth+1 {
			out.defined, out.repeated, out.rows = append(out.defined, inside), append(out.repeated, repeated), append(out.rows, row)
		}
	}
	n.items = out
	return out
}

func setAll(s []uint16, v uint16) {
	s[0] = v
	for done := 1; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}

// extend lengthens s by n elements that hold anything.
func extend[T any](s []T, n int) []T { return slices.Grow(s, n)[:len(s)+n] }
