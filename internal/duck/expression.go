package duck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
)

// maxExpressionBytes is the length of the longest expression.
const maxExpressionBytes = 1 << 20

// Expression is a user's SQL that gives one value for a row, and reads nothing but that row.
type Expression struct {
	// Paths are what it reads: a column's name, then the names of nested fields, or Element.
	Paths [][]string

	sql string
}

// Element is the step of a path that enters a list.
const Element = ""

var (
	// What a later DuckDB adds is refused until it is listed.
	allowedClasses = []string{
		"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION",
		"CONSTANT", "FUNCTION", "LAMBDA", "OPERATOR", "TYPE",
	}
	refusedClasses = map[string]string{
		"SUBQUERY": "a subquery (for ANY, use list_contains)", "WINDOW": "a window function", "STAR": "* or COLUMNS",
		"PARAMETER": "a parameter", "POSITIONAL_REFERENCE": "a column's number",
	}
	// clockWords parse as columns.
	clockWords = []string{"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
	// unmarkedVolatile are the functions that DuckDB calls consistent, which they are not from run to run.
	unmarkedVolatile = []string{"current_localtime", "current_localtimestamp", "version"}
	functionSchemas  = []string{"main", "pg_catalog", "system"}

	errNotOneExpression = errors.New("it must be one expression, without SELECT, FROM, AS or a semicolon")
)

// Expression checks a user's text, as far as that can be done without rows.
func (s *Session) Expression(text string) (*Expression, error) {
	if len(text) > maxExpressionBytes {
		return nil, fmt.Errorf("it is %d bytes long; the limit is %d", len(text), maxExpressionBytes)
	}
	tree, err := s.parseExpression(text)
	if err != nil {
		return nil, err
	}
	c := expressionChecker{session: s}
	if c.functions, err = s.functions(); err != nil {
		return nil, err
	}
	if err := c.walk(tree, nil); err != nil {
		return nil, err
	}
	e := &Expression{Paths: c.paths, sql: "(" + text + "\n)"}
	columns := []string{"NULL"}
	for _, path := range e.Paths {
		columns = append(columns, "NULL AS "+QuoteName(path[0]))
	}
	// A type or collation that does not exist. Other errors may be the nulls' doing.
	if err := s.try("SELECT " + e.sql + " FROM (SELECT " + strings.Join(columns, ", ") + ")"); err != nil && (err.Class == "Catalog" || len(e.Paths) == 0) {
		return nil, err
	}
	return e, nil
}

// parseExpression parses text both bare and in parentheses. The first refuses
// what would close a parenthesis that it did not open, and the second any clause.
func (s *Session) parseExpression(text string) (tree any, err error) {
	for i, around := range [][2]string{{"SELECT ", ""}, {"SELECT (", "\n)"}} {
		statements, err := s.parseAround(around[0], text, around[1])
		if err != nil && i == 0 && !errors.Is(err, ErrNotSelect) {
			return nil, err
		}
		if len(statements) != 1 {
			return nil, errNotOneExpression
		}
		list := Member[[]any](Member[Node](statements[0], "node"), "select_list")
		if len(list) != 1 {
			return nil, errNotOneExpression
		}
		tree = list[0]
	}
	return tree, nil
}

// try returns the error of a statement that is only prepared.
func (s *Session) try(sql string) *Error {
	_, err := s.resultColumn(sql)
	cause, _ := errors.AsType[*Error](err)
	return cause
}

// function is what DuckDB's catalog says of all the functions of one name.
type function struct {
	scalar, volatile bool
	macros           []string
}

// builtIn is the same for every DB, and takes a tenth of a second to list.
var builtIn atomic.Pointer[map[string]function]

func (s *Session) functions() (map[string]function, error) {
	if known := builtIn.Load(); known != nil {
		return *known, nil
	}
	rows, err := s.Query(`SELECT DISTINCT lower(function_name), function_type IN ('scalar', 'macro'),
		coalesce(stability <> 'CONSISTENT', false), if(function_type = 'macro', macro_definition, NULL) FROM duckdb_functions()`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all, err := rows.All()
	if err != nil {
		return nil, err
	}
	functions := map[string]function{}
	for _, row := range all {
		f := functions[row[0].(string)]
		f.scalar, f.volatile = f.scalar || row[1].(bool), f.volatile || row[2].(bool)
		if body, ok := row[3].(string); ok {
			f.macros = append(f.macros, body)
		}
		functions[row[0].(string)] = f
	}
	builtIn.Store(&functions)
	return functions, nil
}

type expressionChecker struct {
	session   *Session
	functions map[string]function
	macros    []string // Those whose bodies are being checked.
	paths     [][]string
}

// walk visits every member of every node. parameters are those of the enclosing lambdas.
func (c *expressionChecker) walk(tree any, parameters []string) error {
	children, _ := tree.([]any)
	if node, ok := tree.(Node); ok {
		if err := c.check(node, parameters); err != nil {
			return err
		}
		if node["syntax_type"] == "LAMBDA_KEYWORD" {
			parameters = append(lambdaParameters(node["lhs"]), parameters...)
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			children = append(children, node[key])
		}
	}
	for _, child := range children {
		if err := c.walk(child, parameters); err != nil {
			return err
		}
	}
	return nil
}

// lambdaParameters reads one name, or a row of names.
func lambdaParameters(node any) (names []string) {
	for _, name := range pathOf(node) {
		names = append(names, Fold(name))
	}
	for _, argument := range Member[[]any](node, "arguments") {
		names = append(names, lambdaParameters(Member[Node](argument, "expression"))...)
	}
	return names
}

func (c *expressionChecker) check(node Node, parameters []string) error {
	switch class := Member[string](node, "class"); {
	case class == "":
		return nil
	case refusedClasses[class] != "":
		return fmt.Errorf("%s is not allowed: an expression reads the named columns of one row", refusedClasses[class])
	case !slices.Contains(allowedClasses, class):
		return fmt.Errorf("%s is not allowed", class)
	case class == "FUNCTION":
		c.read(receiver(node), parameters)
		return c.checkCall(node)
	}
	path := pathOf(node)
	// In quotes, which make it longer, a clock word is a column's name.
	if len(path) == 1 && slices.Contains(clockWords, Fold(path[0])) && Member[float64](node, "query_location_length") != float64(len(path[0])+2) {
		return volatileError(path[0])
	}
	c.read(path, parameters)
	return nil
}

func (c *expressionChecker) read(path, parameters []string) {
	if len(path) > 0 && !slices.Contains(parameters, Fold(path[0])) &&
		!slices.ContainsFunc(c.paths, func(known []string) bool { return slices.Equal(known, path) }) {
		c.paths = append(c.paths, path)
	}
}

// pathOf returns the path of a column or a part of one, such as a.b[1]['c'], and nil for any other node.
func pathOf(node any) []string {
	kind, children := Member[string](node, "type"), Member[[]any](node, "children")
	if kind != "STRUCT_EXTRACT" && kind != "ARRAY_EXTRACT" || len(children) != 2 {
		return texts(node, "column_names")
	}
	path, step := pathOf(children[0]), Element
	if path == nil {
		return nil
	}
	if literal := Member[Node](children[1], "literal"); literal["kind"] == "STRING" {
		step = Member[string](literal, "text")
	}
	return append(path, step)
}

// receiver returns the path before the dot in column.function(), or nil.
func receiver(call Node) []string {
	if name := QualifiedName(call); len(name) > 1 && !slices.Contains(functionSchemas, Fold(name[0])) {
		return name[:len(name)-1]
	}
	return nil
}

func volatileError(name string) error {
	return fmt.Errorf("%s is not allowed: a replay must give the same table (for a record's time, use _source_timestamp)", name)
}

func (c *expressionChecker) checkCall(call Node) error {
	name, arguments := Fold(Member[string](call, "function_name")), Member[[]any](call, "arguments")
	count := len(arguments)
	if receiver(call) != nil {
		count++
	}
	f, known := c.functions[name]
	switch {
	case Denied(name):
		return fmt.Errorf("the function %s is not allowed", name)
	case known && !f.scalar || name == "unlist":
		return fmt.Errorf("the function %s is not allowed: an expression gives one value for one row", name)
	case f.volatile && name != "error", slices.Contains(unmarkedVolatile, name), name == "age" && count == 1:
		return volatileError("the function " + name)
	}
	if err := c.checkMacro(name, f.macros); err != nil {
		return err
	}
	positional := !slices.ContainsFunc(arguments, func(argument any) bool {
		return Member[string](argument, "name") != "" || Member[Node](argument, "expression")["class"] == "LAMBDA"
	})
	if len(c.macros) > 0 || known && (!positional || call["is_operator"] == true) {
		return nil
	}
	// A null suits any parameter, so only the name or the number of arguments can be at fault.
	err := c.session.try("SELECT " + QuoteName(name) + "(" + strings.TrimSuffix(strings.Repeat("NULL,", count), ",") + ")")
	switch {
	case err != nil && err.Class == "Catalog":
		return err
	case err != nil && (strings.HasPrefix(err.Message, "No function matches") && len(f.macros) == 0 || strings.HasPrefix(err.Message, "Macro ")):
		return fmt.Errorf("the function %s does not take %d arguments", name, count)
	}
	return nil
}

// checkMacro holds a macro's bodies to the same rules: some read the clock, or aggregate.
func (c *expressionChecker) checkMacro(name string, bodies []string) error {
	if slices.Contains(c.macros, name) {
		return nil
	}
	inner := expressionChecker{session: c.session, functions: c.functions, macros: append(slices.Clip(c.macros), name)}
	for _, body := range bodies {
		tree, err := c.session.parseExpression(body)
		if err == nil {
			err = inner.walk(tree, nil)
		}
		if err != nil {
			return fmt.Errorf("in the function %s: %w", name, err)
		}
	}
	return nil
}
