package query

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// withFixedClock returns a statement on one relation with the session's present written into its WHERE clause, so that
// other nodes filter by the clock that files were skipped by. If the clause reads no clock, it returns sql as it is.
func withFixedClock(session *duck.Session, sql string, r *relation) (string, error) {
	folded := duck.Fold(sql)
	if !slices.ContainsFunc(slices.Concat(clockFunctions, clockWords), func(word string) bool { return strings.Contains(folded, word) }) {
		return sql, nil
	}
	s, err := check(session, sql)
	if err != nil {
		return "", err
	}
	columns := columnsByName(r.schema)
	isName := func(word string) bool {
		_, isColumn := columns[word]
		return isColumn || slices.ContainsFunc(s.references, func(table duck.Node) bool { return rangeName(table) == word }) ||
			slices.ContainsFunc(list(s.root, "select_list"), func(c any) bool { return duck.Fold(duck.Member[string](c, "alias")) == word })
	}
	readings := map[string][]duck.Node{}
	visit(s.root["where_clause"], func(node duck.Node) {
		name, arguments, plain := call(node)
		if path := columnPath(node); len(path) == 1 && slices.Contains(clockWords, path[0]) && !isName(path[0]) {
			readings[path[0]] = append(readings[path[0]], node)
		} else if plain && len(arguments) == 0 && slices.Contains(clockFunctions, name) {
			readings[name] = append(readings[name], node)
		}
	})
	if len(readings) == 0 {
		return sql, nil
	}
	instant, day, err := present(session)
	if err != nil {
		return "", err
	}
	for name, nodes := range readings {
		literal := instant
		if name == "today" || name == "current_date" {
			literal = day
		}
		for _, node := range nodes {
			clear(node)
			maps.Copy(node, literal)
		}
	}
	return session.Deparse(s.root)
}

// present returns the trees of two literals: now, and today.
func present(session *duck.Session) (instant, day duck.Node, _ error) {
	rows, err := session.Query("SELECT now(), today()")
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	values, err := rows.All()
	if len(values) == 0 { // An interrupt may look like the end.
		return nil, nil, cmp.Or(err, errors.New("DuckDB did not tell the time"))
	}
	s, err := check(session, fmt.Sprintf("SELECT '%s'::TIMESTAMPTZ, '%s'::DATE", values[0]...))
	if err != nil {
		return nil, nil, err
	}
	literals := list(s.root, "select_list")
	return literals[0].(duck.Node), literals[1].(duck.Node), nil
}

// visit calls found with each node of a tree.
func visit(tree any, found func(duck.Node)) {
	switch node := tree.(type) {
	case []any:
		for _, child := range node {
			visit(child, found)
		}
	case duck.Node:
		found(node)
		for _, child := range node {
			visit(child, found)
		}
	}
}
