package query

import (
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// filter is a WHERE or ON clause, on its way down a FROM clause to the tables.
//
// A table's row that cannot make it true may be left out: that changes only
// such rows of the joins above as the clause then rejects.
type filter struct {
	clause any
	// padded is true below an outer join that may put nulls in the place of a row that is left out.
	padded bool
	// merged is true in a FROM clause that has a join with USING or NATURAL, where a bare name may mean another table's column.
	merged bool
}

// filters are by the identity of a table's node.
type filters map[uintptr][]filter

func identity(node duck.Node) uintptr { return reflect.ValueOf(node).Pointer() }

func (all filters) descend(from duck.Node, above []filter, merged bool) {
	if kind(from) == "BASE_TABLE" && isPlainTable(from) {
		all[identity(from)] = above
	}
	// Joins by position or nearness pair a row with another one if its partner is left out.
	how := duck.Member[string](from, "ref_type")
	if kind(from) != "JOIN" || from["sample"] != nil || duck.Member[string](from, "alias") != "" || how != "REGULAR" && how != "CROSS" && how != "NATURAL" {
		return
	}
	join := duck.Member[string](from, "join_type")
	if !slices.Contains([]string{"INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"}, join) {
		return
	}
	for _, side := range []struct {
		key                    string
		visible, padded, joins bool // joins: a row without a partner has no effect.
	}{
		{"left", true, join == "RIGHT" || join == "FULL", join == "INNER" || join == "RIGHT" || join == "SEMI"},
		{"right", join != "SEMI" && join != "ANTI", join == "LEFT" || join == "FULL", join != "RIGHT" && join != "FULL"},
	} {
		var below []filter
		if side.visible {
			for _, f := range above {
				below = append(below, filter{f.clause, f.padded || side.padded, merged})
			}
		}
		if side.joins && from["condition"] != nil {
			below = append(below, filter{clause: from["condition"], merged: merged})
		}
		all.descend(duck.Member[duck.Node](from, side.key), below, merged)
	}
}

func merges(from duck.Node) bool {
	return kind(from) == "JOIN" && (duck.Member[string](from, "ref_type") == "NATURAL" || len(list(from, "using_columns")) > 0 ||
		merges(duck.Member[duck.Node](from, "left")) || merges(duck.Member[duck.Node](from, "right")))
}

// narrow gives each source its condition.
func (s *statement) narrow(session *duck.Session, relations []*relation) error {
	all := filters{}
	for _, node := range s.selects {
		var where []filter
		if node["where_clause"] != nil {
			where = []filter{{clause: node["where_clause"]}}
		}
		if node["sample"] == nil { // Which is taken before WHERE.
			from := duck.Member[duck.Node](node, "from_table")
			all.descend(from, where, merges(from))
		}
	}
	constants, drafts := newConstants(), make([]draft, len(relations))
	for i, relation := range relations {
		if drafts[i] = anyRow; !slices.ContainsFunc(relation.parts, (*source).worthNarrowing) {
			continue
		}
		var references []draft
		columns := columnsByName(relation.schema)
		for j, node := range s.references {
			if duck.Fold(s.tables[j]) != duck.Fold(relation.name) {
				continue
			}
			r := reference{name: duck.Fold(s.tables[j]), columns: columns, constants: constants}
			if alias := duck.Member[string](node, "alias"); alias != "" {
				r.name = duck.Fold(alias)
			}
			var parts []draft
			for _, r.filter = range all[identity(node)] {
				parts = append(parts, r.read(r.clause, false))
			}
			references = append(references, combine(lake.All, parts))
		}
		drafts[i] = combine(lake.Any, references)
	}
	if err := constants.settle(session, s.sql, relations); err != nil {
		return err
	}
	for i, relation := range relations {
		condition := drafts[i]()
		for j, part := range relation.parts {
			part.condition.Of = append(part.condition.Of, relation.within(j, condition))
		}
	}
	return nil
}

// manyBatches in memory take about as long to scan as a condition's constants may take to work out.
const manyBatches = 16

func (s *source) worthNarrowing() bool {
	return slices.ContainsFunc(s.shards, func(sh *shard) bool {
		return sh.remote != nil || sh.fileCount() > 0 || sh.indexed() ||
			slices.ContainsFunc(sh.view.Hot, func(h table.HotView) bool { return len(h.Batches) >= manyBatches })
	})
}

func columnsByName(schema *arrow.Schema) map[string]arrow.Field {
	columns := make(map[string]arrow.Field, schema.NumFields())
	for i, name := range duck.ColumnNames(schema) {
		columns[duck.Fold(name)] = schema.Field(i)
	}
	return columns
}

// draft is a condition that waits for its constants to be settled.
type draft func() lake.Condition

func anyRow() lake.Condition { return lake.Condition{} }

func combine(test lake.Test, parts []draft) draft {
	return func() lake.Condition {
		c := lake.Condition{Test: test}
		for _, part := range parts {
			if p := part(); p.Test != lake.All || len(p.Of) > 0 {
				c.Of = append(c.Of, p)
			} else if test == lake.Any {
				return p
			}
		}
		return c
	}
}

// reference reads one filter as it bears on one mention of a table.
type reference struct {
	filter
	name      string
	columns   map[string]arrow.Field
	constants *constants
}

var (
	comparisons = map[string]lake.Test{
		"COMPARE_EQUAL": lake.Equal, "COMPARE_NOTEQUAL": lake.NotEqual,
		"COMPARE_LESSTHAN": lake.Less, "COMPARE_LESSTHANOREQUALTO": lake.AtMost,
		"COMPARE_GREATERTHAN": lake.Greater, "COMPARE_GREATERTHANOREQUALTO": lake.AtLeast,
	}
	opposites = map[lake.Test]lake.Test{
		lake.All: lake.Any, lake.Any: lake.All, lake.IsNull: lake.NotNull, lake.NotNull: lake.IsNull,
		lake.Equal: lake.NotEqual, lake.NotEqual: lake.Equal,
		lake.Less: lake.AtLeast, lake.AtLeast: lake.Less, lake.Greater: lake.AtMost, lake.AtMost: lake.Greater,
	}
	mirrored = map[lake.Test]lake.Test{
		lake.Equal: lake.Equal, lake.NotEqual: lake.NotEqual,
		lake.Less: lake.Greater, lake.Greater: lake.Less, lake.AtMost: lake.AtLeast, lake.AtLeast: lake.AtMost,
	}
)

// read returns a condition that holds wherever an expression is true or, if negated, false.
func (r reference) read(tree any, negated bool) draft {
	node, _ := tree.(duck.Node)
	children := list(node, "children")
	signed := func(test lake.Test) lake.Test {
		if negated {
			return opposites[test]
		}
		return test
	}
	switch k := kind(node); {
	case k == "CONJUNCTION_AND" || k == "CONJUNCTION_OR":
		parts := make([]draft, len(children))
		for i, child := range children {
			parts[i] = r.read(child, negated)
		}
		if k == "CONJUNCTION_OR" {
			return combine(signed(lake.Any), parts)
		}
		return combine(signed(lake.All), parts)
	case k == "OPERATOR_NOT" && len(children) == 1:
		return r.read(children[0], !negated)
	case (k == "OPERATOR_IS_NULL" || k == "OPERATOR_IS_NOT_NULL") && len(children) == 1:
		test := signed(lake.NotNull)
		if k == "OPERATOR_IS_NULL" {
			test = opposites[test]
		}
		if field, ok := r.column(children[0]); ok && (test == lake.NotNull || !r.padded) {
			return func() lake.Condition { return lake.Condition{Test: test, Field: field} }
		}
	case k == "COLUMN_REF":
		if field, ok := r.column(node); ok && field.Type.ID() == arrow.BOOL {
			return func() lake.Condition {
				return lake.Condition{Test: signed(lake.NotEqual), Field: field, Value: int64(0)}
			}
		}
	case k == "COMPARE_BETWEEN":
		return r.compare(node["input"], signed(lake.All), []any{node["lower"], node["upper"]}, signed(lake.AtLeast), signed(lake.AtMost))
	case k == "COMPARE_EQUAL" && !negated && rowOf(node["left"]) != nil:
		return r.compareRows(node["left"], []any{node["right"]})
	case k == "COMPARE_IN" && !negated && len(children) > 1 && rowOf(children[0]) != nil:
		return r.compareRows(children[0], children[1:])
	case k == "COMPARE_IN" && len(children) > 1:
		return r.compare(children[0], signed(lake.Any), children[1:], signed(lake.Equal))
	case node["class"] == "COMPARISON" && comparisons[k] != lake.All:
		if _, ok := r.operand(node["left"]); !ok {
			return r.compare(node["right"], lake.All, []any{node["left"]}, mirrored[signed(comparisons[k])])
		}
		return r.compare(node["left"], lake.All, []any{node["right"]}, signed(comparisons[k]))
	}
	return anyRow
}

// column finds the scalar column that an expression is. DuckDB takes a name
// that a table in FROM has for that table's, or refuses it as ambiguous.
func (r reference) column(node any) (arrow.Field, bool) {
	path := columnPath(node)
	if bare := len(path) == 1 && !r.merged; !bare && (len(path) != 2 || path[0] != r.name) {
		return arrow.Field{}, false
	}
	field, ok := r.columns[path[len(path)-1]]
	return field, ok && len(record.Children(field.Type)) == 0
}

func (r reference) operand(tree any) (operand, bool) {
	node, _ := tree.(duck.Node)
	if kind(node) == "OPERATOR_CAST" && duck.Fold(duck.Member[string](node["type_expr"], "type_name")) == "date" {
		field, ok := r.column(node["child"])
		return operand{field, record.Date}, ok && field.Type.ID() == arrow.TIMESTAMP
	}
	field, ok := r.column(node)
	return operand{field, field.Type}, ok
}

// compare tests a column against some constants, which take the tests in turn.
func (r reference) compare(subject any, joined lake.Test, trees []any, tests ...lake.Test) draft {
	o, ok := r.operand(subject)
	if !ok {
		return anyRow
	}
	values, ok := r.constants.add(trees, o.seenAs)
	if !ok {
		return anyRow
	}
	return func() lake.Condition {
		spans, ok := o.spans(values)
		if !ok {
			return anyRow()
		}
		c := lake.Condition{Test: joined}
		for i, s := range spans {
			c.Of = append(c.Of, o.condition(tests[i%len(tests)], s))
		}
		return c
	}
}

// rowOf returns the members of (a, b), or none for another expression.
func rowOf(tree any) []any {
	if name, members, plain := call(tree); plain && name == "row" {
		return members
	}
	return nil
}

// compareRows tests whether a row of columns is one of some rows of constants.
func (r reference) compareRows(subject any, rows []any) draft {
	members := rowOf(subject)
	byMember := make([][]any, len(members))
	for _, row := range rows {
		values := rowOf(row)
		if len(values) != len(members) {
			return anyRow
		}
		for i, value := range values {
			byMember[i] = append(byMember[i], value)
		}
	}
	drafts := make([]draft, len(members))
	for i, member := range members {
		drafts[i] = r.compare(member, lake.Any, byMember[i], lake.Equal)
	}
	return func() lake.Condition {
		c := lake.Condition{Test: lake.Any, Of: make([]lake.Condition, len(rows))}
		for _, d := range drafts {
			for i, test := range d().Of {
				c.Of[i].Of = append(c.Of[i].Of, test)
			}
		}
		return c
	}
}
