package query

import (
	"slices"

	"github.com/tarnstream/tarn/internal/duck"
)

func kind(node any) string { return duck.Member[string](node, "type") }

func list(node any, key string) []any { return duck.Member[[]any](node, key) }

// hasOnly reports whether all other members of a node are empty. So what a later DuckDB adds is not overlooked.
func hasOnly(node duck.Node, keys ...string) bool {
	for key, value := range node {
		items, isList := value.([]any)
		empty := value == nil || value == "" || value == false || isList && len(items) == 0
		if !empty && !slices.Contains(keys, key) && key != "query_location" && key != "query_location_length" {
			return false
		}
	}
	return true
}

// isPlainTable is false for a reference that samples a table, or renames its columns.
func isPlainTable(node duck.Node) bool {
	return hasOnly(node, "type", "alias", "schema_name", "table_name", "qualified_name")
}

// call returns the parts of a function call. It is plain without a schema, DISTINCT, FILTER, ORDER BY or named arguments.
func call(tree any) (name string, arguments []any, plain bool) {
	node, _ := tree.(duck.Node)
	plain = kind(node) == "FUNCTION" && len(list(node["order_bys"], "orders")) == 0 &&
		hasOnly(node, "class", "type", "alias", "function_name", "qualified_name", "is_operator", "order_bys", "arguments")
	for _, argument := range list(node, "arguments") {
		plain = plain && duck.Member[string](argument, "name") == ""
		arguments = append(arguments, duck.Member[duck.Node](argument, "expression"))
	}
	return duck.Fold(duck.Member[string](node, "function_name")), arguments, plain
}

// literalKind is empty for what is not a literal.
func literalKind(node any) string {
	return duck.Member[string](duck.Member[duck.Node](node, "literal"), "kind")
}

func literalText(node any) string {
	return duck.Member[string](duck.Member[duck.Node](node, "literal"), "text")
}

// columnPath returns the folded parts of a column's name, or none for another expression.
func columnPath(node any) (path []string) {
	for _, part := range list(node, "column_names") {
		name, _ := part.(string)
		path = append(path, duck.Fold(name))
	}
	return path
}
