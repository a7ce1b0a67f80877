package query

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// partColumn is the last column of a logical table, which says what table a row is in.
const partColumn = "_table"

// unite gives a logical table its schema, from those of its parts. A field's id is its place, from 1.
func (r *relation) unite(d *directory) error {
	var fields []arrow.Field
	places := map[string]int{}
	origins := make([]map[int]int, len(r.parts))
	for i, part := range r.parts {
		origins[i] = map[int]int{}
		for j, name := range duck.ColumnNames(part.schema) {
			t := part.schema.Field(j).Type
			at, known := places[duck.Fold(name)]
			if !known {
				at, places[duck.Fold(name)] = len(fields), len(fields)
				fields = append(fields, record.WithFieldID(record.Field(name, t), at+1))
			}
			wider := widen(fields[at].Type, t)
			if wider == nil {
				return errorf(Invalid, "logical table %q: column %q is %s in %s, and %s in another; give them one type under table.columns",
					r.name, name, record.TypeName(t), d.mention(part.name), record.TypeName(fields[at].Type))
			}
			fields[at].Type, origins[i][at] = wider, j
		}
	}
	name := partColumn
	for slices.ContainsFunc(fields, func(f arrow.Field) bool { return duck.Fold(f.Name) == name }) {
		name += "_"
	}
	r.schema, r.origins = arrow.NewSchema(append(fields, record.WithFieldID(record.Field(name, record.String), len(fields)+1)), nil), origins
	return nil
}

// widen returns a type for the values of two, or nil. Only a long or a decimal that meets a float can lose digits.
func widen(a, b arrow.DataType) arrow.DataType {
	both := func(ids ...arrow.Type) bool { return slices.Contains(ids, a.ID()) && slices.Contains(ids, b.ID()) }
	switch {
	case duck.AlwaysNull(a):
		return b
	case duck.AlwaysNull(b) || arrow.TypeEqual(a, b):
		return a
	case both(arrow.INT32, arrow.INT64):
		return record.Long
	case both(arrow.INT32, arrow.INT64, arrow.DECIMAL128):
		wholeA, scaleA, _ := digitsOf(a)
		wholeB, scaleB, _ := digitsOf(b)
		if scale := max(scaleA, scaleB); max(wholeA, wholeB)+scale <= record.MaxPrecision {
			return record.Decimal(int32(max(wholeA, wholeB)+scale), int32(scale))
		}
	case both(arrow.INT32, arrow.INT64, arrow.DECIMAL128, arrow.FLOAT32, arrow.FLOAT64):
		return record.Double
	case both(arrow.DATE32, arrow.TIMESTAMP):
		if arrow.TypeEqual(a, record.TimestampTZ) || arrow.TypeEqual(b, record.TimestampTZ) {
			return record.TimestampTZ
		}
		return record.Timestamp
	case both(arrow.STRUCT) || both(arrow.LIST) || both(arrow.MAP):
		return widenNested(a, b)
	}
	return nil
}

func widenNested(a, b arrow.DataType) arrow.DataType {
	children := slices.Clone(record.Children(a))
	for i, f := range record.Children(b) {
		if a.ID() == arrow.STRUCT {
			if i = record.Named(children, f.Name); i < 0 {
				i = slices.IndexFunc(children, func(other arrow.Field) bool { return duck.Fold(other.Name) == duck.Fold(f.Name) })
			}
		}
		if i < 0 {
			children = append(children, f)
		} else if children[i].Type = widen(children[i].Type, f.Type); children[i].Type == nil {
			return nil
		}
	}
	return record.WithChildren(a, children)
}

// within returns what a condition on the relation means for the rows of a part.
func (r *relation) within(part int, c lake.Condition) lake.Condition {
	if !r.logical {
		return c
	}
	if c.Test == lake.All || c.Test == lake.Any {
		c.Of = slices.Clone(c.Of)
		for i := range c.Of {
			c.Of[i] = r.within(part, c.Of[i])
		}
		return c
	}
	at, ok := r.origins[part][record.FieldID(c.Field)-1]
	met := true
	switch f := r.parts[part].schema.Field(at); {
	case ok && sameValues(f.Type, c.Field.Type):
		c.Field = f
		return c
	case record.FieldID(c.Field) == r.schema.NumFields():
		named := c.Value == r.label(r.parts[part])
		met = (c.Test != lake.Equal || named) && (c.Test != lake.NotEqual || !named)
	case !ok:
		met = c.Test == lake.IsNull
	}
	if met {
		return lake.Condition{}
	}
	return lake.Condition{Test: lake.Any}
}

// sameValues reports whether a Condition has the values of a type as it does those of a wider one.
func sameValues(t, wider arrow.DataType) bool {
	if arrow.IsInteger(t.ID()) && arrow.IsInteger(wider.ID()) || arrow.IsFloating(t.ID()) && arrow.IsFloating(wider.ID()) {
		return true
	}
	_, scale, _ := digitsOf(t)
	_, widerScale, _ := digitsOf(wider)
	return t.ID() == wider.ID() && !arrow.IsNested(t.ID()) && scale == widerScale
}

// label is a part's value in partColumn. One that the user does not see goes by the name of this relation, whatever others it is in.
func (r *relation) label(part *source) string {
	if part.shown != part.name {
		return r.name
	}
	return part.name
}

// bindUnion must follow the binding of the parts.
func (r *relation) bindUnion(session *duck.Session) error {
	parts := make([]duck.Part, len(r.parts))
	for i, part := range r.parts {
		parts[i] = duck.Part{Name: part.name, Label: r.label(part), Columns: make([]string, r.schema.NumFields()-1)}
		names := duck.ColumnNames(part.schema)
		for at, j := range r.origins[i] {
			parts[i].Columns[at] = names[j]
		}
	}
	return session.BindUnion(r.name, r.schema, parts)
}
