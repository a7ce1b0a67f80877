package stage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// query is a SELECT on one table. Its expressions are resolved: they have no stars, aliases or ordinals.
type query struct {
	session *duck.Session
	whole   Statement
	// declined is set by whatever meets something doubtful, which then goes on with any value.
	declined bool
	resolver

	from          duck.Node
	outputs       []output
	where, having duck.Node // Or nil.
	grouped       bool      // It has GROUP BY, though perhaps by nothing.
	groups        []duck.Node
	distinct      bool
	orders        []order
	limit         duck.Node // The modifier, or nil.
}

type output struct {
	value duck.Node
	name  string // Folded. It is empty for an expression without an alias.
	alias bool
}

type order struct {
	value duck.Node
	how   duck.Node // Has the direction, and the place of NULL.
}

// read returns nil for a statement that is not known to be such a query.
func read(session *duck.Session, whole Statement) *query {
	statements, err := session.Parse(whole.SQL)
	if err != nil || len(statements) != 1 {
		return nil
	}
	root := child(statements[0], "node")
	q := &query{session: session, whole: whole, from: child(root, "from_table")}
	if !isPlainSelect(root) || !isPlainTable(q.from) || !contains(root, reduces) || !q.learnNames(root) {
		return nil
	}
	for _, item := range children(root, "select_list") {
		q.readOutput(item)
	}
	if q.declined || len(q.outputs) != len(whole.Columns) {
		return nil
	}
	if where := child(root, "where_clause"); where != nil {
		q.where = q.resolve(where, place{condition: true})
	}
	if having := child(root, "having"); having != nil {
		q.having = q.resolve(having, place{condition: true, afterSelect: true})
	}
	q.readGroups(root)
	for _, modifier := range children(root, "modifiers") {
		q.readModifier(modifier)
	}
	if q.declined {
		return nil
	}
	return q
}

func isPlainSelect(node duck.Node) bool {
	return node["type"] == "SELECT_NODE" && len(list(node["cte_map"], "map")) == 0 && len(list(node, "group_sets")) <= 1 &&
		hasOnly(node, "type", "cte_map", "select_list", "from_table", "where_clause", "group_expressions", "group_sets", "aggregate_handling", "having", "modifiers")
}

// isPlainTable is false for one that is sampled, has its columns renamed, or might have a stage's name.
func isPlainTable(node duck.Node) bool {
	return node["type"] == "BASE_TABLE" && hasOnly(node, "type", "alias", "schema_name", "table_name", "qualified_name") &&
		!strings.HasPrefix(duck.Fold(text(node, "table_name")), duck.FunctionPrefix)
}

// reduces is true of some part of every query that is worth splitting. It spares the others the binding of names.
func reduces(node duck.Node) bool {
	return isAggregate(node) || node["type"] == "LIMIT_MODIFIER" || node["type"] == "DISTINCT_MODIFIER" ||
		len(list(node, "group_sets")) > 0 || node["aggregate_handling"] == "FORCE_AGGREGATES"
}

func (q *query) decline() duck.Node {
	q.declined = true
	return duck.Node{}
}

func (q *query) readOutput(item duck.Node) {
	if item["class"] != "STAR" {
		o := output{value: q.resolve(item, place{}), name: duck.Fold(text(item, "alias"))}
		if path := list(item, "column_names"); o.name != "" {
			o.alias = true
		} else if len(path) > 0 {
			o.name = foldPart(path[len(path)-1])
		}
		q.outputs = append(q.outputs, o)
		return
	}
	if of := text(item, "relation_name"); !hasOnly(item, "class", "type", "relation_name", "exclude_list") || of != "" && duck.Fold(of) != duck.Fold(q.table) {
		q.decline()
	}
	for _, c := range q.columns {
		name := duck.Fold(c.Name)
		if !slices.ContainsFunc(list(item, "exclude_list"), func(part any) bool { return foldPart(part) == name }) {
			q.outputs = append(q.outputs, output{value: columnNode(q.table, c.Name), name: name})
		}
	}
}

func (q *query) ordinal(n int) duck.Node {
	if n < 1 || n > len(q.outputs) {
		return q.decline()
	}
	return q.outputs[n-1].value
}

func (q *query) readGroups(root duck.Node) {
	switch root["aggregate_handling"] {
	case "STANDARD_HANDLING":
		q.grouped = len(list(root, "group_sets")) > 0
		for _, group := range children(root, "group_expressions") {
			if n, ok := integer(group); ok {
				q.groups = append(q.groups, q.ordinal(n))
			} else {
				q.groups = append(q.groups, q.resolve(group, place{}))
			}
		}
	case "FORCE_AGGREGATES": // GROUP BY ALL.
		q.grouped = true
		for _, o := range q.outputs {
			if contains(o.value, isColumn) && !contains(o.value, isAggregate) {
				q.groups = append(q.groups, o.value)
			}
		}
		if q.having != nil {
			q.needGrouped(q.having)
		}
	default:
		q.decline()
	}
}

// needGrouped declines a column outside an aggregate that is no group by itself. In HAVING, DuckDB
// adds it to GROUP BY ALL, even if it is only part of an expression that is a group already.
func (q *query) needGrouped(node duck.Node) duck.Node {
	if isColumn(node) && !slices.ContainsFunc(q.groups, func(group duck.Node) bool { return fingerprint(group) == fingerprint(node) }) {
		return q.decline()
	}
	if isAggregate(node) {
		return node
	}
	return mapChildren(node, q.needGrouped)
}

func (q *query) readModifier(modifier duck.Node) {
	switch kind := modifier["type"]; {
	case kind == "DISTINCT_MODIFIER" && hasOnly(modifier, "type"):
		q.distinct = true
	case kind == "ORDER_MODIFIER" && hasOnly(modifier, "type", "orders") && q.orders == nil && q.limit == nil:
		for _, how := range children(modifier, "orders") {
			for _, value := range q.sortedBy(child(how, "expression")) {
				if contains(value, isColumn) || contains(value, isAggregate) { // A constant would be taken for an ordinal.
					q.orders = append(q.orders, order{value, how})
				}
			}
		}
	case kind == "LIMIT_MODIFIER" && modifier["limit_type"] == "ROW_COUNT" && hasOnly(modifier, "type", "limit_type", "limit", "offset") && q.limit == nil:
		q.limit = mapChildren(modifier, func(count duck.Node) duck.Node { return integerNode(q.count(count)) })
	default:
		q.decline()
	}
}

// sortedBy returns what an item of ORDER BY stands for. There a name alone means an output before a column.
func (q *query) sortedBy(item duck.Node) (values []duck.Node) {
	if n, ok := integer(item); ok {
		return []duck.Node{q.ordinal(n)}
	}
	all, path := item["class"] == "STAR" && item["columns"] == true && hasOnly(item, "class", "type", "columns"), list(item, "column_names")
	isAlias := false
	for _, o := range q.outputs {
		if all || len(path) == 1 && o.name == foldPart(path[0]) {
			values, isAlias = append(values, o.value), isAlias || o.alias
		}
	}
	if all {
		return values
	}
	if !isAlias {
		values = append(values, q.resolve(item, place{afterSelect: true}))
	}
	if slices.ContainsFunc(values[1:], func(other duck.Node) bool { return fingerprint(other) != fingerprint(values[0]) }) {
		q.decline()
	}
	return values[:1]
}

// count returns the value of LIMIT or OFFSET, which is a whole number or a parameter.
func (q *query) count(node duck.Node) int {
	if name := text(node["type_expr"], "type_name"); node["class"] == "CAST" && (name == "INTEGER" || name == "BIGINT") {
		node = child(node, "child")
	}
	value := ""
	if n := q.parameter(node); n >= 0 && !q.whole.Arguments[n].Null && !q.whole.Arguments[n].Blob {
		value = q.whole.Arguments[n].Text
	} else if n, ok := integer(node); ok {
		value = strconv.Itoa(n)
	}
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		q.decline()
	}
	return int(n)
}

// parameter returns the index of a parameter's argument, or -1.
func (q *query) parameter(node duck.Node) int {
	n, err := strconv.Atoi(text(node, "identifier"))
	if err != nil || node["class"] != "PARAMETER" || n > len(q.whole.Arguments) {
		return -1
	}
	return n - 1
}

// aggregates reports whether rows are combined, by an aggregate or by DISTINCT.
func (q *query) aggregates() bool { return q.distinct || q.hasGroups() }

func (q *query) hasGroups() bool {
	return q.grouped || q.having != nil ||
		slices.ContainsFunc(q.outputs, func(o output) bool { return contains(o.value, isAggregate) }) ||
		slices.ContainsFunc(q.orders, func(o order) bool { return contains(o.value, isAggregate) })
}

// final returns the query as it reads merged. Lift gives an expression in the terms of that.
func (q *query) final(lift func(duck.Node) duck.Node) duck.Node {
	var items, modifiers []any
	for i, o := range q.outputs {
		items = append(items, with(lift(o.value), "alias", q.whole.Columns[i].Name))
	}
	var where duck.Node
	if q.having != nil {
		where = lift(q.having)
	}
	if q.distinct {
		modifiers = append(modifiers, duck.Node{"type": "DISTINCT_MODIFIER"})
	}
	modifiers = append(modifiers, q.orderBy(lift)...)
	if q.limit != nil {
		modifiers = append(modifiers, q.limit)
	}
	return selectNode(items, tableNode(merged), where, modifiers...)
}

// orderBy returns the modifier, if there is an order, with f of each expression.
func (q *query) orderBy(f func(duck.Node) duck.Node) []any {
	var orders []any
	for _, o := range q.orders {
		orders = append(orders, with(o.how, "expression", f(o.value)))
	}
	if orders == nil {
		return nil
	}
	return []any{duck.Node{"type": "ORDER_MODIFIER", "orders": orders}}
}
