package query

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// MaxSQLBytes is the length of the longest query.
const MaxSQLBytes = 1 << 20

var (
	// allowedParts are the parts of a syntax tree, other than expressions, that
	// need no further check. What a later DuckDB adds is refused until it is listed.
	allowedParts = []string{
		"SET_OPERATION_NODE", "RECURSIVE_CTE_NODE",
		"EMPTY", "EXPRESSION_LIST", "JOIN", "PIVOT", "SUBQUERY",
		"DISTINCT_MODIFIER", "LIMIT_MODIFIER", "LIMIT_PERCENT_MODIFIER", "ORDER_MODIFIER",
		"ASCENDING", "DESCENDING", "ORDER_DEFAULT",
	}
	allowedTableFunctions = []string{"generate_series", "json_each", "json_tree", "range", "unnest"}
)

// check refuses all but one read-only statement, and returns what it reads.
func check(session *duck.Session, sql string) (*statement, error) {
	statements, err := session.Parse(sql)
	switch {
	case errors.Is(err, duck.ErrNotSelect):
		return nil, errorf(NotAllowed, "only a SELECT statement is allowed (and a PIVOT only with an IN list)")
	case err != nil:
		return nil, err
	case len(statements) == 0:
		return nil, errorf(Parse, "the query is empty")
	case len(statements) > 1:
		return nil, errorf(NotAllowed, "the query holds %d statements; send one at a time", len(statements))
	}
	c := checker{statement: statement{sql: sql, root: duck.Member[duck.Node](statements[0], "node")}}
	return &c.statement, c.walk(statements[0], nil)
}

// placeError returns a syntax error as it is in the user's own text, of which before was taken out.
func placeError(session *duck.Session, err error, before, sql string) error {
	if cause, ok := errors.AsType[*duck.Error](err); !ok || cause.Class != "Parser" {
		return err
	}
	blank := strings.Map(func(r rune) rune {
		if r == '\n' {
			return r
		}
		return ' '
	}, before)
	_, placed := session.Parse(blank + sql)
	return cmp.Or(placed, err)
}

// statement is a query that has passed the check.
type statement struct {
	sql     string
	root    duck.Node
	selects []duck.Node
	calls   []duck.Node // Of functions, other than in FROM.
	// references are all the places where it may read a table, and tables the name at each.
	references []duck.Node
	tables     []string
	// system has the names that bindSystem took out of tables.
	system []string
	// derived has the folded names that stand for anything but a table with its own columns: subqueries, WITH queries and the like.
	derived []string
	// describes is true if only its columns are wanted.
	describes bool
}

// scope lists the WITH names that are visible at some point, innermost first.
//
// It must never hold a name that DuckDB would not find there: DuckDB would go
// on to look for a system table or a file of that name.
type scope struct {
	name  string
	outer *scope
}

func (s *scope) has(name string) bool {
	for name = duck.Fold(name); s != nil; s = s.outer {
		if s.name == name {
			return true
		}
	}
	return false
}

func (s *scope) with(name string) *scope { return &scope{duck.Fold(name), s} }

type checker struct {
	statement
	tableFunction uintptr // The call of the last one that was met.
}

// walk visits every member of every node, known or not.
func (c *checker) walk(node any, visible *scope) error {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			if err := c.walk(child, visible); err != nil {
				return err
			}
		}
	case duck.Node:
		return c.walkObject(node, visible)
	}
	return nil
}

func (c *checker) walkObject(node duck.Node, visible *scope) error {
	if err := c.checkNode(node, visible); err != nil {
		return err
	}
	// Each WITH query sees those before it, and not itself.
	for _, entry := range duck.Member[[]any](node["cte_map"], "map") {
		if err := c.walk(entry, visible); err != nil {
			return err
		}
		visible = visible.with(duck.Member[string](entry, "key"))
	}
	for _, key := range slices.Sorted(maps.Keys(node)) {
		inner := visible
		switch {
		case key == "cte_map":
			continue
		case key == "right" && node["type"] == "RECURSIVE_CTE_NODE":
			inner = visible.with(duck.Member[string](node, "cte_name"))
		}
		if err := c.walk(node[key], inner); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkNode(node duck.Node, visible *scope) error {
	if name := duck.Fold(duck.Member[string](node, "function_name")); duck.Denied(name) {
		return errorf(NotAllowed, "the function %s is not allowed", name)
	}
	kind := duck.Member[string](node, "type")
	if name := rangeName(node); name != "" && node["class"] == nil && (kind != "BASE_TABLE" || len(list(node, "column_name_alias")) > 0) {
		c.derived = append(c.derived, name)
	}
	switch {
	case kind == "FUNCTION":
		if identity(node) != c.tableFunction {
			c.calls = append(c.calls, node)
		}
		return nil
	case kind == "" || node["class"] != nil: // A plain container, or an expression.
		return nil
	case kind == "SELECT_NODE":
		c.selects = append(c.selects, node)
		return nil
	case slices.Contains(allowedParts, kind) || strings.HasSuffix(kind, "_TYPE_INFO"):
		return nil
	case kind == "BASE_TABLE":
		return c.checkTable(node, visible)
	case kind == "TABLE_FUNCTION":
		name := strings.Join(duck.QualifiedName(node["function"]), ".")
		if slices.Contains(allowedTableFunctions, duck.Fold(name)) {
			c.tableFunction = identity(duck.Member[duck.Node](node, "function"))
			return nil
		}
		return errorf(NotAllowed, "the table function %s is not allowed; a query reads tarn's tables and %s", name, strings.Join(allowedTableFunctions, ", "))
	case kind == "SHOW_REF": // DESCRIBE and SUMMARIZE hold a query, which the walk checks.
		if node["query"] != nil && node["table_name"] == "" {
			return nil
		}
		return errorf(NotAllowed, "this SHOW is not allowed; there are SHOW TABLES and DESCRIBE")
	}
	return errorf(NotAllowed, "%s is not allowed; a query can only read", strings.TrimSuffix(kind, "_QUERY_NODE"))
}

// rangeName returns the folded name that qualifies the columns of something in FROM, or "".
func rangeName(node duck.Node) string {
	name := duck.Member[string](node, "alias")
	if path := duck.QualifiedName(node); name == "" && len(path) > 0 {
		name = path[len(path)-1]
	}
	return duck.Fold(name)
}

func (c *checker) checkTable(node duck.Node, visible *scope) error {
	switch path := duck.QualifiedName(node); {
	case len(path) == 1 && visible.has(path[0]):
		c.derived = append(c.derived, rangeName(node))
	case len(path) == 1 || len(path) == 2 && duck.Fold(path[0]) == Namespace || isSystemPath(path):
		c.references, c.tables = append(c.references, node), append(c.tables, path[len(path)-1])
	default: // A system table or a file, but most often a topic.
		return errorf(UnknownTable, "table %q does not exist: the only namespace is %s; if that is a topic, try %q",
			strings.Join(path, "."), Namespace, strings.Join(path, "_"))
	}
	return nil
}
