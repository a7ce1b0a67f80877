package plain

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/record"
)

type kind uint8

const (
	kindUnknown kind = iota
	kindBool
	kindString
	kindObject
	kindList
	kindLong // The numbers come last.
	kindDouble
	kindDecimal
)

func (k kind) String() string {
	return [...]string{"nulls", "booleans", "strings", "objects", "lists", "numbers"}[min(k, kindLong)]
}

const (
	never = math.MaxInt
	// maxIdleRuns is how long the guess keeps a field that no message has.
	maxIdleRuns = 16
	maxKeyBytes = 4096
)

var errLongKey = fmt.Errorf("an object has a key of more than %d bytes, which is too long for a column's name", maxKeyBytes)

// grid is the nodes that share row numbers: the top level, or a list's elements, with the objects in them.
type grid struct{ rows, columns int }

// node is a place in the messages: a field, the elements of a list, or the top.
type node struct {
	// Of this run. The rows of messages are noted so that a failed one can be left out.
	active    kind // Unknown until there is a value, and then kind.
	rows      int  // In column, which lags behind where the values are null.
	lastRow   int  // The last row that had this key.
	seenAt    int  // The first message that had this key,
	typedAt   int  // a value for it,
	neededAt  int  // and a number that needs a double or a decimal.
	firstRead []numberAt

	// The guess.
	kind  kind
	scale int
	// column holds the values; for an object only its nulls, and for a list its lengths.
	column     *record.Column
	spelling   jsonscan.Literal // The key as it was written, from its quote to its colon.
	nextField  *node            // The field that last followed this one.
	firstField *node
	fields     []*node
	index      map[string]*node
	element    *node
	idleRuns   int

	name string
	grid *grid
}

func newNode(name string, g *grid) *node {
	n := &node{name: name, grid: g}
	n.reset()
	return n
}

func (n *node) reset() {
	n.active, n.rows, n.firstRead = kindUnknown, 0, nil
	n.lastRow, n.seenAt, n.typedAt, n.neededAt = never, never, never, never
}

// become changes the guess.
func (n *node) become(k kind, scale int) {
	n.kind, n.scale, n.firstField, n.fields, n.index, n.element = k, scale, nil, nil, nil, nil
	var t arrow.DataType
	switch k {
	case kindBool:
		t = record.Bool
	case kindString:
		t = record.String
	case kindObject:
		t, n.index = record.Bool, map[string]*node{}
	case kindList:
		t, n.element = record.Int, newNode("", &grid{})
	case kindLong:
		t = record.Long
	case kindDouble:
		t = record.Double
	default:
		t = record.Decimal(record.MaxPrecision, int32(scale))
	}
	n.column = record.NewColumn(t)
}

// field reads a key that was not predicted.
func (n *node) field(s *jsonscan.Scanner) (*node, error) {
	start := s.Pos
	name, err := s.Key()
	if err != nil {
		return nil, err
	}
	field := n.index[string(name)]
	if field == nil {
		if len(name) > maxKeyBytes {
			return nil, errLongKey
		}
		field = newNode(string(name), n.grid)
		field.spelling = jsonscan.NewLiteral(s.Text[start:s.Pos])
		n.index[field.name], n.fields = field, append(n.fields, field)
	}
	return field, nil
}

// sweep forgets the run, and the part of the guess that has gone unused.
func (n *node) sweep() {
	if n.idleRuns++; n.seenAt != never {
		n.idleRuns = 0
	}
	if n.active == kindDecimal && n.neededAt == never {
		n.kind = kindUnknown
	}
	n.reset()
	if n.element != nil {
		n.element.sweep()
	}
	for _, field := range n.fields {
		field.sweep()
	}
	isIdle := func(field *node) bool { return field.idleRuns > maxIdleRuns }
	if !slices.ContainsFunc(n.fields, isIdle) {
		return
	}
	n.fields = slices.Clone(slices.DeleteFunc(n.fields, isIdle))
	n.firstField, n.index = nil, make(map[string]*node, len(n.fields))
	for _, field := range n.fields {
		n.index[field.name], field.nextField = field, nil
	}
}
