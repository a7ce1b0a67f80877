package stage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// These bound the work on one statement, whose aliases may double it at every step.
const (
	maxNodes = 20_000
	maxDepth = 64
)

// resolver knows what the names in a query mean.
type resolver struct {
	table   string // What qualifies its columns.
	columns []duck.Column
	spelled map[string]string      // Each column's name, by its folded one.
	aliases map[string][]duck.Node // The outputs that have each folded alias, as they were written.
	nodes   int
}

// place is where an expression stands.
type place struct {
	// condition is true where a parameter needs no cast, because its type reaches no column of a stage.
	condition bool
	// afterSelect is true where an alias may hide a column.
	afterSelect bool
	depth       int
}

func foldPart(part any) string {
	name, _ := part.(string)
	return duck.Fold(name)
}

func (q *query) learnNames(root duck.Node) bool {
	sql, err := q.session.Deparse(selectNode([]any{duck.Node{"class": "STAR", "type": "STAR"}}, q.from, nil))
	if err != nil {
		return false
	}
	q.table, q.columns = cmp.Or(text(q.from, "alias"), text(q.from, "table_name")), q.columnsOf(sql)
	q.spelled, q.aliases = map[string]string{}, map[string][]duck.Node{}
	for _, c := range q.columns {
		q.spelled[duck.Fold(c.Name)] = c.Name
	}
	for _, item := range children(root, "select_list") {
		if alias := duck.Fold(text(item, "alias")); alias != "" {
			q.aliases[alias] = append(q.aliases[alias], item)
		}
	}
	return q.columns != nil
}

// resolve returns an expression with each alias replaced by what it names, and each column
// spelled in one way. It declines one that might have another value on another node.
func (q *query) resolve(node duck.Node, at place) duck.Node {
	q.nodes += 1 + len(text(node["literal"], "text"))/64
	if at.depth++; q.declined || q.nodes > maxNodes || at.depth > maxDepth {
		return q.decline()
	}
	switch node["class"] {
	case "COLUMN_REF":
		return q.resolveName(list(node, "column_names"), at)
	case "TYPE": // Its aliases are the names of fields.
		if node = unplaced(node); strings.Contains(duck.Fold(fingerprint(node)), "collat") {
			return q.decline()
		}
		return node
	case "PARAMETER":
		if !at.condition || q.parameter(node) < 0 {
			return q.decline()
		}
	case "CAST":
		at.condition = at.condition || child(node, "child")["class"] == "PARAMETER"
	case "FUNCTION":
		if isAggregate(node) {
			return q.resolveAggregate(node, at)
		} else if !isScalar(node) {
			return q.decline()
		}
	case "OPERATOR":
		if !slices.Contains(operators, text(node, "type")) {
			return q.decline()
		}
	case "LAMBDA": // No allowed function takes one, so this is JSON's arrow.
		if node["syntax_type"] != "SINGLE_ARROW" {
			return q.decline()
		}
	case "CONSTANT", "COMPARISON", "CONJUNCTION", "BETWEEN", "CASE":
	default:
		return q.decline()
	}
	resolved := mapChildren(node, func(part duck.Node) duck.Node { return q.resolve(part, at) })
	delete(resolved, "alias")
	return resolved
}

func (q *query) resolveAggregate(call duck.Node, at place) duck.Node {
	resolved := mapChildren(with(call, "filter", nil), func(part duck.Node) duck.Node { return q.resolve(part, place{depth: at.depth}) })
	delete(resolved, "alias")
	delete(resolved, "filter")
	if filter := child(call, "filter"); filter != nil {
		resolved["filter"] = q.resolve(filter, place{condition: true, depth: at.depth})
	}
	return resolved
}

// resolveName takes a column before an alias, as DuckDB does, and declines where that is not its rule.
func (q *query) resolveName(path []any, at place) duck.Node {
	table, first := duck.Fold(q.table), foldPart(path[0])
	aliased := q.aliases[first]
	switch {
	case len(path) > 2 && foldPart(path[1]) == table: // The first part may be a schema.
	case len(path) > 1 && first == table && q.spelled[foldPart(path[1])] != "":
		return q.column(path[1:])
	case q.spelled[first] != "":
		column := q.column(path)
		hides := func(item duck.Node) bool {
			return fingerprint(q.resolve(item, place{depth: at.depth})) != fingerprint(q.column(path[:1]))
		}
		if !at.afterSelect || !slices.ContainsFunc(aliased, hides) {
			return column
		}
	case len(path) == 1 && len(aliased) == 1 && first != table && !isBuiltIn(first):
		return q.resolve(aliased[0], place{depth: at.depth})
	}
	return q.decline()
}

// column takes a column's name, and then those of fields within it.
func (q *query) column(path []any) duck.Node {
	return columnNode(slices.Concat([]any{q.table, q.spelled[foldPart(path[0])]}, path[1:])...)
}

// isBuiltIn reports whether a name may mean something that is neither a column nor an alias.
func isBuiltIn(name string) bool {
	return strings.HasPrefix(name, "current_") || slices.Contains([]string{"localtime", "localtimestamp", "rowid", "session_user", "user"}, name)
}
