// Package protobuf decodes Protocol Buffers straight into columns.
//
// A column cannot take back a value, while on the wire a later field may replace
// an earlier one. So a message is first read as nearly all are written: in order
// of field number, each field once. If that fails the row is dropped and read
// again, this time with each level of the message first put into that form.
package protobuf

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

type opcode uint8

// The opcodes up to opValue start with a varint, which run reads for them. From opSkipBytes on it is a length.
const (
	opSkipVarint opcode = iota
	opLong
	opInt64 // With a meaning, such as a timestamp.
	opInt32
	opBool
	opVarint
	opSkipBytes
	opString
	opBytes
	opDecimal
	opStruct
	opValue
	opOther // Repeated, fixed-width or a group.
)

// op reads one field. A nil column means that it is stepped over.
type op struct {
	tag      uint64
	code     opcode
	zero     bool // An absent field is read as zero, and is not null.
	skips    int  // How many fields from this one on skip can step over.
	column   *record.Column
	node     *schema.Node
	field    *field
	children []op // A struct's fields by number, a list's element, or a map's key and value.
}

// Plan decodes the messages of one type into its layout's columns, for one goroutine at a time.
type Plan struct {
	root    op
	columns []*record.Column
	reader  reader
}

// Plan returns the plan for a bound layout of m.Type().
func (m *Message) Plan(l *schema.Layout) *Plan {
	root := *m
	root.known = ordinary // At the top level, even a well-known type has a column for each field.
	return &Plan{root: compile(&field{kind: protoreflect.MessageKind, message: &root}, l.Root), columns: l.Columns}
}

func compile(f *field, n *schema.Node) op {
	o := op{tag: protowire.EncodeTag(f.number, f.wire), code: opcodeOf(f, n), column: n.Column, node: n, field: f}
	// No bytes are no date, UUID or decimal: the converter leaves a null out.
	o.zero = f.implicit && (f.wire != protowire.BytesType || f.message != nil || n.Scalar.IsVerbatim())
	switch n.Form {
	case schema.AsList:
		element := *f
		element.repeated = false
		o.children = []op{compile(&element, n.Children[0])}
	case schema.AsStruct, schema.AsMap:
		for _, child := range f.message.fields {
			o.children = append(o.children, compile(child, n.Children[child.position]))
		}
		for i, skips := len(o.children)-1, 0; i >= 0; i-- {
			child := &o.children[i]
			if skips++; child.code != opSkipVarint && child.code != opSkipBytes || child.tag >= 0x80 {
				skips = 0
			}
			child.skips = skips
		}
	}
	return o
}

func opcodeOf(f *field, n *schema.Node) opcode {
	isVarint := f.wire == protowire.VarintType
	switch {
	case f.repeated || !isVarint && f.wire != protowire.BytesType:
		return opOther
	case n.Column == nil && isVarint:
		return opSkipVarint
	case n.Column == nil:
		return opSkipBytes
	case f.kind == protoreflect.Int64Kind && n.Scalar.IsVerbatim():
		return opLong
	case f.kind == protoreflect.Int64Kind:
		return opInt64
	case f.kind == protoreflect.Int32Kind && n.Scalar.IsVerbatim():
		return opInt32
	case f.kind == protoreflect.BoolKind:
		return opBool
	case isVarint:
		return opVarint
	case f.kind == protoreflect.StringKind && n.Scalar.IsVerbatim():
		return opString
	case f.message == nil:
		return opBytes
	case n.Form == schema.AsStruct:
		return opStruct
	case f.message.known == knownDecimal && n.Form == schema.AsScalar && f.message.oneofs == 0 && f.message.fields[2].number == 3:
		return opDecimal
	}
	return opValue
}

// Append decodes one message; no bytes are a message with every field absent. After an error, half a row may be left.
func (p *Plan) Append(body []byte, t *schema.Tally) error {
	r, adjusted, values, rows := &p.reader, t.Adjusted, t.Values, 0
	if len(p.columns) > 0 {
		rows = p.columns[0].Len()
	}
	r.tally, r.careful, body = t, false, slices.Clip(body) // varint looks as far as the capacity.
	err := p.read(body)
	if err != nil {
		for _, c := range p.columns {
			c.Truncate(rows)
		}
		t.Adjusted, t.Values, r.careful = adjusted, values, true
		err = p.read(body)
	}
	return err
}

func (p *Plan) read(body []byte) (err error) {
	if p.root.node.Form == schema.AsStruct {
		err = p.reader.run(&p.root, body)
	} else if p.root.column != nil {
		err = p.reader.value(&p.root, 0, body)
	}
	p.reader.reset()
	return err
}
