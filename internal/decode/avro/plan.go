// Package avro decodes Avro's binary encoding straight into columns.
//
// No length in a message is trusted: each is checked against the bytes that
// remain, and items that take no bytes against schema.MaxValues.
package avro

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

type opcode uint8

// The opcodes up to opSkipBytes start with a varint, which run reads for them.
const (
	opLong opcode = iota
	opInteger
	opSkipVarint
	opString
	opBytes
	opSkipBytes
	opBool
	opRecord
	opSkips // Adjacent fields of a record, all stepped over.
	opOther // Rare enough to be told apart by its node.
)

// op reads one value. A nil column means that it is stepped over.
type op struct {
	code opcode
	// In an optional value, the byte that selects each branch; else noBranch.
	present, absent int16
	column          *record.Column
	node            *schema.Node
	children        []op
}

const noBranch = -1

// Plan decodes the messages of one schema into its layout's columns.
type Plan struct {
	root   []op // One op.
	fields []op // The same, or if that is a bare record its children, which saves a call for each message.
}

// Compile returns the plan for a bound layout.
func Compile(l *schema.Layout) *Plan {
	root := []op{compile(l.Root)}
	if root[0].code == opRecord && root[0].present == noBranch {
		return &Plan{root, root[0].children}
	}
	return &Plan{root, root}
}

func compile(n *schema.Node) op {
	o := op{code: opcodeOf(n), present: noBranch, absent: noBranch, column: n.Column, node: n}
	if n.Declared != n.Wire {
		i := slices.Index(n.Declared.Branches, n.Wire)
		if o.present = int16(2 * i); len(n.Declared.Branches) == 2 {
			o.absent = 2 - o.present
		}
	}
	for _, child := range n.Children {
		o.children = append(o.children, compile(child))
	}
	if o.code == opRecord {
		o.children = joinSkips(o.children)
	}
	return o
}

func joinSkips(fields []op) (joined []op) {
	for i, o := range fields {
		switch {
		case o.column != nil:
			joined = append(joined, o)
		case i > 0 && fields[i-1].column == nil:
			last := &joined[len(joined)-1]
			last.children = append(last.children, o)
		default:
			joined = append(joined, op{code: opSkips, present: noBranch, absent: noBranch, node: &schema.Node{}, children: []op{o}})
		}
	}
	return joined
}

func opcodeOf(n *schema.Node) opcode {
	kind, skipped := n.Wire.Kind, n.Column == nil
	isInteger, isBytes := kind == schema.Int32 || kind == schema.Int64, kind == schema.String || kind == schema.Bytes
	switch {
	case n.Form == schema.AsStruct:
		return opRecord
	case isInteger && skipped:
		return opSkipVarint
	case isBytes && skipped:
		return opSkipBytes
	case kind == schema.Int64 && n.Scalar.IsVerbatim():
		return opLong
	case kind == schema.String && n.Scalar.IsVerbatim():
		return opString
	case isInteger:
		return opInteger
	case isBytes:
		return opBytes
	case kind == schema.Bool:
		return opBool
	}
	return opOther
}

// IsNull reports whether the whole of body is a null.
func (p *Plan) IsNull(body []byte) bool {
	return len(body) == 1 && int16(body[0]) == p.root[0].absent
}

// Append decodes one message that is not null. After an error, half a row may be left.
func (p *Plan) Append(body []byte, t *schema.Tally) error {
	if root := p.root[0].node; root.Declared.Kind == schema.Bytes {
		// Confluent's serializer writes a lone bytes value without its length.
		if root.Column == nil {
			return nil
		}
		return root.Scalar.AppendBytes(root.Column, body, t)
	}
	r := reader{body, t}
	end, err := r.run(p.fields, 0)
	if err == nil && end < len(body) {
		return fmt.Errorf("%d bytes are left after the last field; the message was not written with this schema", len(body)-end)
	}
	return err
}

// ErrNull is AppendFirst's error for a record that is null as a whole, and takes one byte.
var ErrNull = errors.New("the record is null")

// AppendFirst decodes the first record of a container's block, and returns its size. After an error, half a row may be left.
func (p *Plan) AppendFirst(block []byte, t *schema.Tally) (int, error) {
	if len(block) > 0 && p.IsNull(block[:1]) {
		return 0, ErrNull
	}
	r := reader{block, t}
	return r.run(p.fields, 0)
}
