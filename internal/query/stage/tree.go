package stage

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

func text(node any, key string) string { return duck.Member[string](node, key) }

func child(node any, key string) duck.Node { return duck.Member[duck.Node](node, key) }

func list(node any, key string) []any { return duck.Member[[]any](node, key) }

func children(node any, key string) []duck.Node {
	var nodes []duck.Node
	for _, item := range list(node, key) {
		n, _ := item.(duck.Node)
		nodes = append(nodes, n)
	}
	return nodes
}

func isPosition(key string) bool { return strings.HasPrefix(key, "query_location") }

// hasOnly reports whether all other members of a node are empty. So what a later DuckDB adds is not overlooked.
func hasOnly(node duck.Node, keys ...string) bool {
	for key, value := range node {
		items, isList := value.([]any)
		empty := value == nil || value == "" || value == false || isList && len(items) == 0
		if !empty && !slices.Contains(keys, key) && !isPosition(key) {
			return false
		}
	}
	return true
}

// mapChildren returns a copy of a node, with f of each expression directly below it and without its place in the text.
func mapChildren(node duck.Node, f func(duck.Node) duck.Node) duck.Node {
	var visit func(any) any
	visit = func(value any) any {
		switch value := value.(type) {
		case []any:
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = visit(item)
			}
			return items
		case duck.Node:
			if value["class"] != nil {
				return f(value)
			}
			return mapChildren(value, f)
		}
		return value
	}
	mapped := make(duck.Node, len(node))
	for _, key := range slices.Sorted(maps.Keys(node)) { // In order, so that a statement always splits alike.
		if !isPosition(key) {
			mapped[key] = visit(node[key])
		}
	}
	return mapped
}

func unplaced(node duck.Node) duck.Node { return mapChildren(node, unplaced) }

// contains reports whether a test is true of an expression, or of one within it.
func contains(tree any, test func(duck.Node) bool) bool {
	switch tree := tree.(type) {
	case []any:
		return slices.ContainsFunc(tree, func(item any) bool { return contains(item, test) })
	case duck.Node:
		for _, value := range tree {
			if contains(value, test) {
				return true
			}
		}
		return test(tree)
	}
	return false
}

func isColumn(node duck.Node) bool { return node["class"] == "COLUMN_REF" }

// fingerprint is the same for resolved expressions that are the same.
func fingerprint(node duck.Node) string {
	data, _ := json.Marshal(node) // It came from JSON.
	return string(data)
}

// integer returns the value of a literal that is a whole number.
func integer(node duck.Node) (int, bool) {
	literal := child(node, "literal")
	n, err := strconv.Atoi(text(literal, "text"))
	return n, err == nil && literal["kind"] == "INTEGER"
}

func with(node duck.Node, key string, value any) duck.Node {
	node = maps.Clone(node)
	node[key] = value
	return node
}

func integerNode(n int) duck.Node {
	return duck.Node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": duck.Node{"kind": "INTEGER", "text": strconv.Itoa(n)}}
}

func columnNode(path ...any) duck.Node {
	return duck.Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": path}
}

// whenNode is the value if the condition is true, and else NULL.
func whenNode(condition, value duck.Node) duck.Node {
	null := duck.Node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": duck.Node{"kind": "NULL_LITERAL", "text": ""}}
	return duck.Node{"class": "CASE", "type": "CASE_EXPR", "case_checks": []any{duck.Node{"when_expr": condition, "then_expr": value}}, "else_expr": null}
}

// renamed returns a call of another function with the same arguments.
func renamed(call duck.Node, function string) duck.Node {
	return with(with(call, "function_name", function), "qualified_name", duck.Node{"path": []any{function}})
}

func tableNode(name string) duck.Node {
	return duck.Node{"type": "BASE_TABLE", "table_name": name, "qualified_name": duck.Node{"path": []any{name}}}
}

// selectNode takes nil for no WHERE.
func selectNode(items []any, from, where duck.Node, modifiers ...any) duck.Node {
	node := duck.Node{
		"type": "SELECT_NODE", "select_list": items, "from_table": from, "modifiers": modifiers,
		"cte_map": duck.Node{"map": []any{}}, "aggregate_handling": "STANDARD_HANDLING",
	}
	if where != nil {
		node["where_clause"] = where
	}
	return node
}
