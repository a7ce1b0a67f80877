package query

import "slices"

// onlyCounts reports whether each column of the answer is the number of rows in one table.
func (s *statement) onlyCounts() bool {
	if len(s.references) != 1 || len(s.selects) != 1 || kind(s.root) != "SELECT_NODE" || kind(s.root["from_table"]) != "BASE_TABLE" ||
		!hasOnly(s.root, "type", "select_list", "from_table", "modifiers", "aggregate_handling", "cte_map") || !isPlainTable(s.references[0]) {
		return false
	}
	return !slices.ContainsFunc(list(s.root, "select_list"), func(column any) bool {
		name, arguments, plain := call(column)
		return !plain || name != "count_star" && (name != "count" || len(arguments) != 1 || literalKind(arguments[0]) != "INTEGER")
	})
}
