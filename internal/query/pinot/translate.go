// Package pinot puts calls of Apache Pinot's functions into DuckDB's SQL, on the syntax tree.
//
// They are not macros, because a macro cannot take its result's type from an
// argument such as 'LONG', and one with overloads by type fails on aggregates
// and aliases. A query that DuckDB can run as it stands is never changed.
package pinot

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tarnstream/tarn/internal/duck"
)

const (
	// maxNodes bounds the work, since a translation repeats its arguments.
	maxNodes = 200_000
	// maxParsedBytes bounds the templates whose trees are kept.
	maxParsedBytes = 32 << 10
	// SmallestMillis is the least literal that is taken for a time: one in March 1973.
	SmallestMillis = 100_000_000_000

	// Notes on nodes. DuckDB is not shown them.
	inputsNote  = duck.FunctionPrefix + "inputs"
	millisNote  = duck.FunctionPrefix + "millis"
	ownNote     = duck.FunctionPrefix + "own" // On a cast that a translation wrote.
	insteadNote = duck.InsteadNote
)

// Error is a call that cannot be translated.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

// Inputs returns what a translated call of a scalar function depends on.
func Inputs(node duck.Node) (trees []any, translated bool) {
	trees, translated = node[inputsNote].([]any)
	return trees, translated
}

// Translator changes the tree of one statement in place. Its tables and comparisons keep their nodes.
type Translator struct {
	Session *duck.Session
	// Column says whether any table that a qualifier may mean has an integer of a folded name, and whether any has a date or timestamp.
	Column func(qualifier, name string) (integer, time bool)
	// Guess trusts Column, although an alias may hide the column. Set it only for a query that does not bind otherwise.
	Guess bool

	// Changed says that the tree has changed, and Doubtful that Guess would change it.
	Changed, Doubtful bool

	nodes int
}

// Translate translates all that is in tree.
func (t *Translator) Translate(tree any) error {
	switch node := tree.(type) {
	case []any:
		for _, child := range node {
			if err := t.Translate(child); err != nil {
				return err
			}
		}
	case duck.Node:
		if err := t.nameColumns(node); err != nil {
			return err
		}
		for key, child := range node {
			if strings.HasPrefix(key, duck.FunctionPrefix) {
				continue
			}
			if err := t.Translate(child); err != nil {
				return err
			}
		}
		switch node["class"] {
		case "FUNCTION", "WINDOW":
			return t.call(node)
		case "CAST":
			if sql := t.cast(node); sql != "" {
				return t.replace(node, sql, &call{args: []any{node["child"]}}, false)
			}
		case "COMPARISON":
			return t.compare(node, "left", "right")
		case "BETWEEN":
			return t.compare(node, "input", "lower", "upper")
		}
	}
	return nil
}

// nameColumns keeps translations out of the names of a result's columns.
func (t *Translator) nameColumns(node duck.Node) error {
	for _, item := range duck.Member[[]any](node, "select_list") {
		item, _ := item.(duck.Node)
		if duck.Member[string](item, "alias") != "" || item["class"] == "STAR" || !t.changes(item) {
			continue
		}
		name, err := t.Session.DeparseExpression(item)
		if err != nil {
			return err
		}
		item["alias"] = name
	}
	return nil
}

func (t *Translator) changes(tree any) (found bool) {
	visit(tree, func(node duck.Node) bool {
		f, _ := t.function(node)
		found = found || f != nil || t.cast(node) != ""
		return !found
	})
	return found
}

// visit goes down from each node for which f is true.
func visit(tree any, f func(duck.Node) bool) {
	switch node := tree.(type) {
	case []any:
		for _, child := range node {
			visit(child, f)
		}
	case duck.Node:
		if f(node) {
			for _, child := range node {
				visit(child, f)
			}
		}
	}
}

func arguments(node duck.Node) (trees []any, named bool) {
	for _, argument := range duck.Member[[]any](node, "arguments") {
		named = named || duck.Member[string](argument, "name") != ""
		trees = append(trees, duck.Member[duck.Node](argument, "expression"))
	}
	return trees, named
}

// function returns the function of Pinot's that a node calls, or nil.
func (t *Translator) function(node duck.Node) (*function, *call) {
	name := duck.Fold(duck.Member[string](node, "function_name"))
	if name == "" || len(duck.QualifiedName(node)) > 1 {
		return nil, nil
	}
	f := lookUp(name)
	if f == nil {
		return nil, nil
	}
	args, named := arguments(node)
	c := &call{translator: t, args: args}
	if named || f.standard != nil && f.standard(c) {
		return nil, nil
	}
	return f, c
}

func (t *Translator) call(node duck.Node) error {
	f, c := t.function(node)
	if f == nil {
		return nil
	}
	sql := ""
	switch n := len(c.args); {
	case n < f.least || n > f.most:
		c.fail("it takes (%s), and was given %d arguments", f.usage, n)
	case !f.aggregate && (node["class"] == "WINDOW" || node["filter"] != nil || node["distinct"] == true):
		c.fail("it is not an aggregate function")
	default:
		sql = f.sql(c)
	}
	if c.problem != "" {
		return &Error{fmt.Sprintf("%s: %s", node["function_name"], c.problem)}
	}
	return t.replace(node, sql, c, f.aggregate)
}

func (t *Translator) replace(node duck.Node, sql string, c *call, aggregate bool) error {
	result, err := t.fill(sql, c.args, node)
	if err != nil {
		return err
	}
	if result[millisNote] = c.givesMillis; !aggregate {
		result[inputsNote] = c.args
	}
	if c.readsClock {
		result[inputsNote] = []any{duck.Node{"type": "FUNCTION", "function_name": "now"}}
	}
	result["alias"] = duck.Member[string](node, "alias")
	clear(node)
	maps.Copy(node, result)
	return nil
}

// fill parses an expression, and puts args in the place of a0, a1 and so on.
// Its aggregate functions get the FILTER, OVER and DISTINCT of the call.
func (t *Translator) fill(sql string, args []any, call duck.Node) (duck.Node, error) {
	template, err := t.parse(sql)
	if err != nil {
		return nil, err
	}
	var substitute func(tree any) any
	substitute = func(tree any) any {
		switch node := tree.(type) {
		case []any:
			node = slices.Clone(node)
			for i, child := range node {
				node[i] = substitute(child)
			}
			return node
		case duck.Node:
			if i, err := strconv.Atoi(strings.TrimPrefix(columnName(node), "a")); err == nil {
				return args[i]
			}
			node = maps.Clone(node)
			for key, child := range node {
				node[key] = substitute(child)
			}
			if node["class"] == "CAST" {
				node[ownNote] = true
			}
			if slices.Contains(aggregates, duck.Member[string](node, "function_name")) {
				own := maps.Clone(call)
				own["function_name"], own["qualified_name"], own["arguments"] = node["function_name"], node["qualified_name"], node["arguments"]
				own["alias"], own["distinct"] = "", call["distinct"] == true || node["distinct"] == true
				return own
			}
			return node
		}
		return tree
	}
	result, _ := substitute(template).(duck.Node)
	visit(result, func(duck.Node) bool { t.nodes++; return t.nodes <= maxNodes })
	if t.Changed = true; t.nodes > maxNodes {
		return nil, &Error{"the query has too many calls of Pinot's functions, or nests them too deeply; move some into a WITH query"}
	}
	return result, nil
}

// parsed has the trees of recent templates, which nothing changes: a dashboard asks for the same ones again and again.
var parsed = struct {
	sync.Mutex
	trees     map[string]any
	sizeBytes int // Of their texts.
}{trees: map[string]any{}}

func (t *Translator) parse(sql string) (any, error) {
	parsed.Lock()
	tree := parsed.trees[sql]
	parsed.Unlock()
	if tree != nil {
		return tree, nil
	}
	statements, err := t.Session.Parse("SELECT " + sql)
	if err != nil {
		return nil, err
	}
	tree = duck.Member[[]any](duck.Member[duck.Node](statements[0], "node"), "select_list")[0]
	parsed.Lock()
	defer parsed.Unlock()
	if parsed.sizeBytes += len(sql); parsed.sizeBytes <= maxParsedBytes {
		parsed.trees[sql] = tree
	} else {
		parsed.trees, parsed.sizeBytes = map[string]any{}, 0
	}
	return tree, nil
}

// columnName returns the last part of a column's name, folded, or "" for another expression.
func columnName(node any) string {
	path := duck.Member[[]any](node, "column_names")
	if len(path) == 0 {
		return ""
	}
	name, _ := path[len(path)-1].(string)
	return duck.Fold(name)
}

// column is Column, for a node.
func (t *Translator) column(node any) (integer, time bool) {
	qualifier := ""
	if path := duck.Member[[]any](node, "column_names"); len(path) > 1 {
		qualifier, _ = path[len(path)-2].(string)
	}
	return t.Column(duck.Fold(qualifier), columnName(node))
}

// literal returns the text of a literal of a kind, or "".
func literal(node any, kind string) string {
	value := duck.Member[duck.Node](node, "literal")
	if value["kind"] != kind {
		return ""
	}
	return duck.Member[string](value, "text")
}

func integer(node any) int64 {
	n, _ := strconv.ParseInt(literal(node, "INTEGER"), 10, 64)
	return n
}
