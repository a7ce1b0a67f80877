package transform

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// input is a column as a formula reads it.
type input struct {
	duck.Input
	source string // Its name in the batch's Row; empty for one of tarn's columns, or a missing one.
	// settled says that every row like these gives it this type, so that a type error is no row's fault.
	settled bool
}

// hasSchema is false for a connector's own records, which a transform meant for tables must not stop,
// and for a file's guessed types, which the next file need not share.
func (p *pass) hasSchema() bool { return p.Declared && !p.Bookkeeping && !p.Spelling.Guessed() }

func (p *pass) inputs(f formula) ([]input, error) {
	var inputs []input
	for _, path := range f.Paths {
		in, err := p.resolve(f, path[0])
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(inputs, func(other input) bool { return sameName(other.Name, in.Name) })
		if at < 0 {
			at, inputs = len(inputs), append(inputs, in)
		} else if inputs[at].source != in.source {
			return nil, mistake(f, p.hasSchema(), "one expression cannot read both %q and %q, as SQL ignores case", inputs[at].Name, in.Name)
		}
		if a := inputs[at].Array; !in.settled && len(path) > 1 {
			if inputs[at].Array, err = record.Cast(a, withPath(a.DataType(), path[1:]), record.BySourceName); err != nil {
				return nil, mistake(f, false, "%w", err)
			}
		}
	}
	return inputs, nil
}

func (p *pass) resolve(f formula, name string) (input, error) {
	names := p.matches(name)
	if len(names) > 1 && !p.Declared { // Perhaps these rows use only one spelling.
		names = slices.DeleteFunc(names, func(n string) bool { return allNull(p.Row.Get(n)) && len(p.Unavailable[n]) == 0 })
		if slices.Contains(names, name) && p.Row.Get(name).NullN() == 0 {
			names = []string{name}
		}
	}
	in := input{Input: duck.Input{Name: name, Array: p.Meta.Get(duck.Fold(name))}, settled: true}
	switch {
	case len(names) > 1:
		return in, mistake(f, p.hasSchema(), "%q could mean any of %q; spell it as one of them", name, names)
	case len(names) == 1:
		in.source, in.Array = names[0], p.Row.Get(names[0])
		in.settled = p.hasSchema() || p.Pinned[in.source].Type != nil
	case in.Array != nil:
	case name == decode.ExtraColumn: // Only a batch with such properties has it.
		in.Array = record.Nulls(record.String, len(p.Ops))
	case p.hasSchema():
		return in, mistake(f, true, "there is no column %q; the records have %s (text goes in single quotes)", name, p.columnNames())
	default:
		in.Array, in.settled = record.Nulls(record.Unknown, len(p.Ops)), false
	}
	return in, nil
}

func allNull(a arrow.Array) bool { return a.NullN() == a.Len() }

func (p *pass) columnNames() string {
	var names []string
	for _, f := range slices.Concat(p.Row.Fields, p.Meta.Fields) {
		names = append(names, f.Name)
	}
	return strings.Join(names, ", ")
}

// withPath returns t with the nested fields that a path names, so that a missing one reads as null.
func withPath(t arrow.DataType, path []string) arrow.DataType {
	if len(path) == 0 {
		return t
	}
	children := record.Children(t)
	switch id := t.ID(); {
	case path[0] == duck.Element && id == arrow.LIST:
		return record.ListOf(withPath(children[0].Type, path[1:]))
	case path[0] == duck.Element && id == arrow.NULL:
		return record.ListOf(withPath(t, path[1:]))
	case path[0] == duck.Element || id != arrow.STRUCT && id != arrow.NULL:
		return t
	}
	at := slices.IndexFunc(children, func(f arrow.Field) bool { return sameName(f.Name, path[0]) })
	if at < 0 {
		at, children = len(children), append(children, record.Field(path[0], record.Unknown))
	}
	children[at].Type = withPath(children[at].Type, path[1:])
	return record.StructOf(children...)
}

// mistake is the error of a formula: fatal if no row can pass it, else poison.
func mistake(f formula, everyRow bool, format string, args ...any) error {
	errorf := failure.Poisonf
	if everyRow {
		errorf = failure.Fatalf
	}
	return errorf("transform.%s: "+format, append([]any{f.key()}, args...)...)
}

// available splits rows into those that have all of a formula's inputs, and those that have none.
func (p *pass) available(f formula, inputs []input, rows []int32) (whole, none []int32, err error) {
	if !slices.ContainsFunc(inputs, func(in input) bool { return in.source != "" && len(p.Unavailable[in.source]) > 0 }) {
		return rows, nil, nil
	}
	for _, row := range rows {
		missing, name := 0, ""
		for _, in := range inputs {
			if _, found := slices.BinarySearch(p.Unavailable[in.source], row); found && in.source != "" {
				missing, name = missing+1, in.source
			}
		}
		switch {
		case missing == 0:
			whole = append(whole, row)
		case missing == len(inputs) && f.column != "":
			none = append(none, row)
		default:
			return nil, nil, mistake(f, false, "it reads column %q, whose large, unchanged value the database left out of this update; "+
				"set REPLICA IDENTITY FULL on the source table", name)
		}
	}
	return whole, none, nil
}
