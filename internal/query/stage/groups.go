package stage

import (
	"fmt"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// grouping splits a query that combines rows. The leaves group by its keys, and also by the
// argument of each DISTINCT aggregate. Merged has a row for each of the query's own groups.
type grouping struct {
	*query
	sent     numbered // The leaves' columns. The keys come first.
	keys     int
	leafKeys map[int]bool
	calls    numbered // The query's aggregates, which are a1, a2 and so on in merged.
	merges   []merge  // Parallel to calls.
}

// merge writes an aggregate as one over the leaves' columns.
type merge func(leaf []duck.Column) string

func (q *query) splitGroups() halves {
	g := &grouping{query: q, leafKeys: map[int]bool{}}
	keys := q.groups
	if !q.hasGroups() { // SELECT DISTINCT.
		for _, o := range q.outputs {
			keys = append(keys, o.value)
		}
	}
	for _, key := range keys {
		if !contains(key, isColumn) {
			key = integerNode(1) // All that a constant does is leave no group where there are no rows.
		}
		g.leafKeys[g.sent.number(key)] = true
	}
	g.keys = len(g.sent.items)
	final := q.final(g.lift)
	if len(g.sent.items) == 0 {
		q.decline()
	}

	leaf := selectNode(g.sent.items, q.from, q.where)
	var ordinals, set []any
	for i := range g.sent.items {
		if g.leafKeys[i+1] {
			ordinals, set = append(ordinals, integerNode(i+1)), append(set, len(set))
		}
	}
	if set != nil {
		leaf["group_expressions"], leaf["group_sets"] = ordinals, []any{set}
	}
	return halves{leaf: leaf, final: final, with: g.mergedSQL}
}

// lift replaces the keys and aggregates in an expression with columns of merged. A constant
// stays even if it is a key, because a literal adapts its type to its place and a column does not.
func (g *grouping) lift(node duck.Node) duck.Node {
	switch n := g.sent.numbers[fingerprint(node)]; {
	case 0 < n && n <= g.keys && contains(node, isColumn):
		return columnNode(merged, columnName(n))
	case isAggregate(node):
		n := g.calls.number(node)
		if n > len(g.merges) {
			g.merges = append(g.merges, g.split(node))
		}
		return columnNode(merged, fmt.Sprint("a", n))
	case isColumn(node):
		return g.decline()
	}
	return mapChildren(node, g.lift)
}

// split has the leaves send what an aggregate needs.
func (g *grouping) split(call duck.Node) merge {
	function := duck.Fold(text(call, "function_name"))
	fixed := func(format string, args ...any) merge {
		return func([]duck.Column) string { return fmt.Sprintf(format, args...) }
	}
	if arguments := list(call, "arguments"); call["distinct"] == true && len(arguments) == 1 {
		value := child(arguments[0], "expression")
		if filter := child(call, "filter"); filter != nil {
			value = whenNode(filter, value)
		}
		n := g.sent.number(value)
		g.leafKeys[n] = true
		return fixed("%s(DISTINCT %s)", function, columnName(n))
	}
	switch function {
	case "count", "count_star":
		return fixed("CAST(coalesce(sum(%s), 0) AS BIGINT)", columnName(g.sent.number(call)))
	case "avg", "mean":
		sum, count := g.sent.number(renamed(call, "sum")), g.sent.number(renamed(call, "count"))
		return func(leaf []duck.Column) string { return average(leaf[sum-1], leaf[count-1]) }
	}
	return fixed("%s(%s)", mergers[function], columnName(g.sent.number(call)))
}

// average divides a decimal's digits, as DuckDB does. The decimal itself would be rounded
// on its way to a double, and then the average of many 0.05 need not equal 0.05.
func average(sum, count duck.Column) string {
	var scale int
	if _, err := fmt.Sscanf(sum.SQLType, "DECIMAL(38,%d)", &scale); err == nil {
		return fmt.Sprintf("CAST(replace(CAST(sum(%s) AS VARCHAR), '.', '') AS DOUBLE) / (CAST(sum(%s) AS DOUBLE) * 1e%d)", sum.Name, count.Name, scale)
	}
	return fmt.Sprintf("CAST(sum(%s) AS DOUBLE) / CAST(sum(%s) AS DOUBLE)", sum.Name, count.Name)
}

func (g *grouping) mergedSQL(leaf []duck.Column) string {
	var items []string
	for _, key := range leaf[:g.keys] {
		items = append(items, key.Name)
	}
	groupBy := ""
	if g.keys > 0 {
		groupBy = " GROUP BY " + strings.Join(items, ", ")
	}
	for i, merge := range g.merges {
		items = append(items, fmt.Sprintf("%s AS a%d", merge(leaf), i+1))
	}
	return fmt.Sprintf("WITH %s AS (SELECT %s FROM %s%s) ", merged, strings.Join(items, ", "), Leaves, groupBy)
}
