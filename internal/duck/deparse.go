package duck

import (
	"encoding/json"
	"strings"

	b "github.com/duckdb/duckdb-go-bindings"
)

// InsteadNote is the member of a node that holds another one, which Deparse
// writes in its place. DuckDB is shown no member whose name has FunctionPrefix.
const InsteadNote = FunctionPrefix + "instead"

// Deparse returns the SQL of a query's tree.
func (s *Session) Deparse(query Node) (string, error) {
	tree, err := json.Marshal(Node{"error": false, "statements": []any{Node{"node": unplaced(query, true)}}})
	if err != nil {
		return "", err
	}
	if s.deparse.Ptr == nil {
		if s.deparse, err = s.prepare("SELECT json_deserialize_sql($1::VARCHAR::JSON)"); err != nil {
			return "", err
		}
	}
	return convert(s.deparse, string(tree))
}

// DeparseExpression returns the SQL of an expression's tree.
func (s *Session) DeparseExpression(tree Node) (string, error) {
	sql, err := s.Deparse(selectNode([]any{tree}))
	return strings.TrimPrefix(sql, "SELECT "), err
}

func selectNode(trees []any) Node {
	return Node{
		"type": "SELECT_NODE", "select_list": trees, "from_table": Node{"type": "EMPTY"},
		"cte_map": Node{"map": []any{}}, "aggregate_handling": "STANDARD_HANDLING",
	}
}

// Binds reports whether DuckDB can make a plan for sql.
func (s *Session) Binds(sql string) bool {
	statement, err := s.prepare(sql)
	b.DestroyPrepare(&statement)
	return err == nil
}
