package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// maxFields bounds a table's columns, nested ones included.
const maxFields = 10_000

// isReserved reports whether a name is tarn's or Iceberg's. Spark refuses a table with one of Iceberg's.
func isReserved(name string) bool {
	name = strings.ToLower(name)
	return cdc.IsMeta(name) || slices.Contains([]string{
		"_file", "_pos", "_partition", "_deleted", "_spec_id", "_row_id", "_last_updated_sequence_number",
		"_change_type", "_change_ordinal", "_commit_snapshot_id",
	}, name)
}

// evolution works out the schema that holds both a table's rows and a batch. Columns are never dropped.
type evolution struct {
	declared bool
	// guessed marks the columns of a text file. Text holds any of them, and they exist before they have a value.
	guessed bool
	// keysOnly marks tombstones, whose keys are cast to the table's types and never change them.
	keysOnly bool
	// pinned names the columns that take the batch's type, whatever they had.
	pinned      map[string]record.Declared
	lastFieldID int
	changed     bool
	// migrates is true if a type changes in a way that Iceberg cannot follow in place.
	migrates bool
	reason   string
}

// refuse blames a schema, which every later record will share, or else the one schemaless record.
func (e *evolution) refuse(format string, args ...any) error {
	if e.declared {
		return failure.Fatalf(format+"; declare a type that holds both, such as json, under table.columns, or run tarn reingest with a --start after the change", args...)
	}
	return failure.Poisonf(format, args...)
}

func (e *evolution) identify(f arrow.Field) arrow.Field {
	e.lastFieldID++
	e.changed = true
	return record.WithFieldID(f, e.lastFieldID)
}

func (e *evolution) addMeta(have, incoming []arrow.Field) []arrow.Field {
	for _, f := range incoming {
		if record.Named(have, f.Name) < 0 {
			have = append(have, e.identify(f))
		}
	}
	return have
}

// mergeFields returns have, which it may change, with what the incoming columns need.
func (e *evolution) mergeFields(have []arrow.Field, incoming cdc.Columns, prefix string, reserved func(string) bool) ([]arrow.Field, error) {
	places := make(map[string]int, len(have))
	for i, f := range have {
		places[record.SourceName(f)] = i
	}
	var taken map[string]bool // In lower case, as DuckDB and Spark compare names.
	for i, in := range incoming.Fields {
		at, known := places[in.Name]
		f := record.Field(in.Name, record.Unknown)
		if known {
			f = have[at]
		}
		var err error
		if prefix == "" && e.pinned[in.Name].Type != nil {
			f = e.pin(f, in.Type, in.Name)
		} else {
			f, err = e.mergeField(f, incoming.Arrays[i], prefix+in.Name)
		}
		switch {
		case err != nil:
			return nil, err
		case known:
			have[at] = f
		case f.Type.ID() != arrow.NULL:
			if taken == nil {
				taken = map[string]bool{"": true}
				for _, other := range have {
					taken[strings.ToLower(other.Name)] = true
				}
			}
			for taken[strings.ToLower(f.Name)] || reserved != nil && reserved(f.Name) {
				f.Name += "_"
			}
			taken[strings.ToLower(f.Name)] = true
			have = append(have, record.WithSourceName(f, in.Name))
		}
	}
	return have, nil
}

// mergeField returns f with a type that also holds a. A new field arrives as Unknown, and stays so until a value shows its type.
func (e *evolution) mergeField(f arrow.Field, a arrow.Array, path string) (arrow.Field, error) {
	in, isNew := a.DataType(), f.Type.ID() == arrow.NULL
	switch {
	case e.guessed && isNew && !arrow.IsNested(in.ID()):
		if f.Type = in; in.ID() == arrow.NULL {
			f.Type = record.String
		}
		return e.identify(f), nil
	case in.ID() == arrow.NULL, !e.declared && a.NullN() == a.Len(), e.keysOnly && !isNew:
		return f, nil
	case arrow.IsNested(in.ID()) && (isNew || f.Type.ID() == in.ID()):
		return e.mergeNested(f, a, path)
	case isNew:
		f.Type = in
		return e.identify(f), nil
	case arrow.TypeEqual(f.Type, in):
		return f, nil
	}
	t := commonType(f.Type, a, e.declared)
	if t == nil && e.guessed {
		t = commonGuess(f.Type, in)
	}
	switch {
	case t == nil:
		return f, e.refuse("column %q is a %s in the table and a %s in the record, and no type holds both", path, record.TypeName(f.Type), record.TypeName(in))
	case arrow.TypeEqual(t, f.Type):
		return f, nil
	}
	return e.pin(f, t, path), nil
}

// pin returns f with exactly the type t.
func (e *evolution) pin(f arrow.Field, t arrow.DataType, path string) arrow.Field {
	switch from, to := record.TypeName(f.Type), record.TypeName(t); {
	case from == to:
		return f
	case widensInPlace(f.Type, t):
		f.Type, e.changed = t, true
		return f
	case f.Type.ID() != arrow.NULL:
		e.migrates, e.reason = true, fmt.Sprintf("column %q changes from %s to %s", path, from, to)
	}
	if f.Type = t; arrow.IsNested(t.ID()) {
		children := record.Children(t)
		for i, child := range children {
			children[i].Type = record.Unknown
			children[i] = e.pin(children[i], child.Type, path)
		}
		f.Type = record.WithChildren(t, children)
	}
	return e.identify(f)
}

func (e *evolution) mergeNested(f arrow.Field, a arrow.Array, path string) (_ arrow.Field, err error) {
	children, incoming := record.Children(f.Type), cdc.Columns{Fields: record.Children(a.DataType()), Arrays: record.ChildArrays(a)}
	isNew := f.Type.ID() == arrow.NULL
	if a.DataType().ID() == arrow.STRUCT {
		if children, err = e.mergeFields(children, incoming, path+".", nil); err != nil || len(children) == 0 {
			return f, err
		}
	} else {
		for i, in := range incoming.Fields {
			if isNew {
				children = append(children, arrow.Field{Name: in.Name, Type: record.Unknown, Nullable: in.Nullable})
			}
			if children[i], err = e.mergeField(children[i], incoming.Arrays[i], path+"."+in.Name); err != nil || children[i].Type.ID() == arrow.NULL {
				return f, err
			}
		}
	}
	if isNew {
		f = e.identify(f)
	}
	if e.changed {
		f.Type = record.WithChildren(a.DataType(), children)
	}
	return f, nil
}

func countFields(fields []arrow.Field) int {
	n := len(fields)
	for _, f := range fields {
		n += countFields(record.Children(f.Type))
	}
	return n
}
