// Package connect decodes what Kafka Connect's JsonConverter writes with
// schemas enabled, straight into columns.
//
// A payload must match its schema: a field that the schema lacks is an error,
// and is never dropped. A null stays null, whatever the schema's default.
package connect

import (
	"errors"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/decode/schema"
)

const maxKeptBytes = 4096

var errNoField = errors.New("the message's schema has no such field")

// Plan decodes the payloads of one schema into its layout's columns.
type Plan struct {
	root    *value
	isRows  bool
	decoded []byte // Kept between messages, unless it grew large.
}

type value struct {
	*schema.Node
	children []*value
	index    map[string]int // A struct's children, by name.
	objects  uint64         // How many objects a struct has read.
	seenIn   uint64         // The last of its parent's objects that had this field.
}

// Compile returns the plan for a bound layout.
func Compile(l *schema.Layout) *Plan { return &Plan{root: compile(l.Root)} }

// CompileRows returns the plan for the rows of package typed. They are objects that nothing has scanned yet, and their decimals are never base64.
func CompileRows(l *schema.Layout) *Plan { return &Plan{root: compile(l.Root), isRows: true} }

func compile(n *schema.Node) *value {
	v := &value{Node: n}
	if n.Form == schema.AsStruct {
		v.index = make(map[string]int, len(n.Children))
	}
	for i, child := range n.Children {
		if v.children = append(v.children, compile(child)); v.index != nil {
			v.index[child.Name] = i
		}
	}
	return v
}

// Append decodes a payload that Split returned and that is not null. After an error, half a row may be left.
func (p *Plan) Append(payload []byte, t *schema.Tally) error {
	r := reader{Scanner: jsonscan.Scanner{Text: payload}, tally: t, decoded: p.decoded, digitsOnly: p.isRows}
	defer func() {
		if cap(r.decoded) <= maxKeptBytes {
			p.decoded = r.decoded
		}
	}()
	if p.root.Form != schema.AsStruct {
		return r.value(p.root)
	}
	if err := r.object(p.root); err != nil || !p.isRows {
		return err
	}
	return r.End()
}

type reader struct {
	jsonscan.Scanner
	tally      *schema.Tally
	decoded    []byte
	digitsOnly bool
}

func (r *reader) value(v *value) (err error) {
	switch {
	case v.Column == nil:
		_, err = r.Raw()
	case r.Peek() == 'n':
		v.Column.AppendNull()
		err = r.Null()
	case v.Form == schema.AsScalar:
		err = r.scalar(v.Node)
	case v.Form == schema.AsStruct:
		err = r.object(v)
		v.Column.EndStruct()
	case v.Form == schema.AsList:
		err = r.items(v, "[]", func() error { return r.value(v.children[0]) })
		v.Column.EndList()
	case v.Form == schema.AsMap:
		err = r.entries(v)
	case v.Form == schema.AsVariableDecimal:
		err = r.variableDecimal(v.Column)
	case v.Form == schema.AsTimeParts:
		err = r.timeParts(v.Node)
	default:
		var text []byte
		text, err = r.Raw()
		v.Column.AppendBytes(text)
	}
	if err != nil {
		return schema.In(v.Name, err)
	}
	return nil
}

func (r *reader) object(v *value) error {
	if !r.Take('{') {
		return r.Expected("an object")
	}
	v.objects++
	seen := 0
	for next, more := 0, r.Peek() != '}'; more; more = r.Take(',') {
		name, err := r.Key()
		if err != nil {
			return err
		}
		if next >= len(v.children) || v.children[next].Name != string(name) {
			var ok bool
			if next, ok = v.index[string(name)]; !ok {
				return schema.In(string(name), errNoField)
			}
		}
		field := v.children[next]
		if field.seenIn == v.objects {
			return schema.In(field.Name, errors.New("the object has this key twice"))
		}
		if err := r.value(field); err != nil {
			return err
		}
		field.seenIn, next, seen = v.objects, next+1, seen+1
	}
	if seen < len(v.children) {
		for _, field := range v.children {
			if field.seenIn != v.objects && field.Column != nil {
				field.Column.AppendNull()
			}
		}
	}
	return r.Close('}')
}

// items calls item for each member of a list or map between those brackets.
func (r *reader) items(v *value, brackets string, item func() error) error {
	if !r.Take(brackets[0]) {
		return r.Expected(brackets[:1])
	}
	for more := r.Peek() != brackets[1]; more; more = r.Take(',') {
		for _, child := range v.children {
			if err := r.tally.Spend(child.Values); err != nil {
				return err
			}
		}
		if err := item(); err != nil {
			return err
		}
	}
	return r.Close(brackets[1])
}

// entries reads a map, which is an object if its keys are strings and else a list of pairs.
func (r *reader) entries(v *value) error {
	first, brackets, separator := v.children[0].Column.Len(), "[]", byte(',')
	if r.Peek() == '{' {
		brackets, separator = "{}", ':'
	}
	err := r.items(v, brackets, func() error {
		if separator == ',' && !r.Take('[') {
			return r.Expected("a [key, value] pair")
		}
		if err := r.value(v.children[0]); err != nil {
			return err
		}
		if !r.Take(separator) {
			return r.Expected("the key's value")
		}
		if err := r.value(v.children[1]); err != nil {
			return err
		}
		if separator == ',' && !r.Take(']') {
			return r.Expected("the end of a [key, value] pair")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return v.EndMap(first)
}
