// Package plain decodes JSON that has no schema, straight into columns.
//
// The fields of a run are those of its own messages. What earlier runs leave
// behind is a guess, which predicts the order of keys and the type of numbers,
// and never adds a field. So one odd message cannot spoil the runs after it.
package plain

import (
	"errors"
	"fmt"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

// A run ends when it is mostly nulls: with a new key in every message, it would grow as a square.
const (
	cellsPerByte = 8
	freeCells    = 1 << 16
)

var errEndOfRun = errors.New("the message needs a run of its own")

// Reader decodes runs of messages: Begin, Append or AppendNull for each, Finish.
type Reader struct {
	scan     jsonscan.Scanner
	buffers  *record.Buffers
	loneName string
	root     node
	grid     grid

	row       int  // The number of complete rows.
	first     bool // No message of the run is complete yet, so a conflict is within this one.
	columns   int
	cells     int64
	cellLimit int64
	sizeBytes int64
}

// NewReader returns a reader that calls a value which is not an object loneName.
func NewReader(loneName string) *Reader {
	r := &Reader{loneName: loneName}
	r.root.grid = &r.grid
	r.root.reset()
	return r
}

// Begin starts a run, whose columns borrow from buffers.
func (r *Reader) Begin(buffers *record.Buffers) {
	r.buffers, r.grid = buffers, grid{}
	r.row, r.first, r.columns, r.cells, r.sizeBytes = 0, true, 0, 0, 0
}

// AppendNull adds a row that is null in every column.
func (r *Reader) AppendNull() { r.row++ }

// Append adds a message. An error ends the run without it. Unless the message
// is the run's first, it may do well at the start of another.
func (r *Reader) Append(text []byte, t *schema.Tally) error {
	r.scan.Reset(text)
	r.sizeBytes += int64(len(text))
	before := r.cells
	if r.cellLimit = schema.MaxValues; !r.first {
		r.cellLimit = min(before+schema.MaxValues, freeCells+cellsPerByte*r.sizeBytes)
	}
	err := r.grow(&r.grid, r.row+1)
	if err == nil {
		err = r.value(&r.root, r.row, 0)
	}
	if err == nil {
		err = r.scan.End()
	}
	if err == nil {
		r.row, r.first, t.Values = r.row+1, false, r.cells-before
	}
	return err
}

// grow accounts for a grid's new rows, each of which has a cell in every column.
func (r *Reader) grow(g *grid, rows int) error {
	r.cells += int64(rows-g.rows) * int64(g.columns)
	if g.rows = rows; r.cells > r.cellLimit {
		return schema.ErrValues
	}
	return nil
}

// admit makes n a column of this run.
func (r *Reader) admit(n *node) error {
	n.seenAt = r.row
	n.grid.columns++
	if r.columns++; r.columns > schema.MaxColumns {
		return schema.ErrColumns
	}
	if r.cells += int64(n.grid.rows); r.cells > r.cellLimit {
		return schema.ErrValues
	}
	return nil
}

// value reads the value of n in a row of its grid.
func (r *Reader) value(n *node, row, depth int) error {
	switch r.scan.Peek() {
	case '"':
		text, err := r.scan.String()
		if err == nil {
			err = r.prepare(n, kindString, row)
		}
		if err == nil {
			n.column.AppendBytes(text)
		}
		return err
	case 't', 'f':
		v, err := r.scan.Bool()
		if err == nil {
			err = r.prepare(n, kindBool, row)
		}
		if err == nil {
			n.column.AppendBool(v)
		}
		return err
	case 'n':
		return r.scan.Null()
	case '{':
		return r.object(n, row, depth+1)
	case '[':
		return r.list(n, row, depth+1)
	default:
		return r.number(n, row)
	}
}

// prepare readies n's column for a value in that row.
func (r *Reader) prepare(n *node, k kind, row int) error {
	if n.active == k && n.rows == row {
		n.rows++
		return nil
	}
	return r.adapt(n, k, row)
}

func (r *Reader) adapt(n *node, k kind, row int) error {
	switch {
	case n.active == kindUnknown:
		r.activate(n, k, n.scale)
	case n.active != k:
		return fmt.Errorf("a list mixes %s with %s, and no column holds both", n.active, k)
	}
	n.column.AppendNulls(row - n.rows) // Nulls and missing fields are filled in only now.
	n.rows = row + 1
	return nil
}

// activate gives n an empty column for this run.
func (r *Reader) activate(n *node, k kind, scale int) {
	if n.kind != k || n.scale != scale || n.active != kindUnknown {
		n.become(k, scale)
	}
	n.active, n.typedAt, n.rows = k, r.row, 0
	r.buffers.Lend(n.column)
}

func (r *Reader) object(n *node, row, depth int) error {
	if depth > schema.MaxDepth {
		return schema.ErrDepth
	}
	if err := r.prepare(n, kindObject, row); err != nil {
		return err
	}
	n.column.AppendBool(true)
	s := &r.scan
	s.Pos++
	guess := &n.firstField
	for more := s.Peek() != '}'; more; more = s.Take(',') {
		field := *guess
		if s.Peek(); field == nil || !s.MatchLiteral(&field.spelling) {
			var err error
			if field, err = n.field(s); err != nil {
				return err
			}
			*guess = field
		}
		var err error
		if field.seenAt == never {
			err = r.admit(field)
		} else if field.lastRow == row {
			err = errors.New("the object has this key twice")
		}
		if field.lastRow = row; err == nil {
			err = r.value(field, row, depth)
		}
		if err != nil {
			return schema.In(field.name, err)
		}
		guess = &field.nextField
	}
	return s.Close('}')
}

func (r *Reader) list(n *node, row, depth int) error {
	if depth > schema.MaxDepth {
		return schema.ErrDepth
	}
	if err := r.prepare(n, kindList, row); err != nil {
		return err
	}
	element, s := n.element, &r.scan
	if element.seenAt == never {
		*element.grid = grid{}
		if err := r.admit(element); err != nil {
			return err
		}
	}
	first := element.grid.rows
	s.Pos++
	for more := s.Peek() != ']'; more; more = s.Take(',') {
		at := element.grid.rows
		if err := r.grow(element.grid, at+1); err != nil {
			return err
		}
		if err := r.value(element, at, depth); err != nil {
			return err
		}
	}
	n.column.AppendInt32(int32(element.grid.rows - first))
	return s.Close(']')
}
