package query

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// mention is a parameter in a syntax tree, and the two expressions above it.
type mention struct{ node, parent, grandparent duck.Node }

// fill writes the parameters' values into the syntax tree as literals, so that they skip files and find keys as
// literals do. DuckDB never runs that tree. A value whose type may yet be guessed stays out of it.
func (t *template) fill(s *statement) {
	if len(t.places) == 0 {
		return
	}
	byNumber := map[string]int{}
	for i, n := range t.numbers {
		if n > 0 {
			byNumber[strconv.Itoa(n)] = i
		}
	}
	mentions := map[int][]mention{}
	findParams(s.root, nil, nil, func(m mention) {
		if i, ok := byNumber[duck.Member[string](m.node, "identifier")]; ok {
			mentions[i] = append(mentions[i], m)
			if kind(m.parent) != "OPERATOR_CAST" && !comparesColumn(m.parent) {
				t.uses[i].loose, t.uses[i].guesses = true, guesses(m.parent)
			}
		}
	})
	for i, all := range mentions {
		if p := t.params[i]; t.hasValues && !p.Null && !t.uses[i].loose {
			for _, m := range all {
				m.become(p)
			}
		}
	}
}

func findParams(tree any, parent, grandparent duck.Node, found func(mention)) {
	switch node := tree.(type) {
	case []any:
		for _, child := range node {
			findParams(child, parent, grandparent, found)
		}
	case duck.Node:
		switch {
		case node["class"] == "PARAMETER":
			found(mention{node, parent, grandparent})
		case node["class"] != nil:
			parent, grandparent = node, parent
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			findParams(node[key], parent, grandparent, found)
		}
	}
}

// comparesColumn reports whether an expression compares something with a column, or a cast of one.
func comparesColumn(node duck.Node) bool {
	var subjects []any
	switch children := list(node, "children"); {
	case node["class"] == "COMPARISON":
		subjects = []any{node["left"], node["right"]}
	case kind(node) == "COMPARE_BETWEEN":
		subjects = []any{node["input"]}
	case (kind(node) == "COMPARE_IN" || kind(node) == "COMPARE_NOT_IN") && len(children) > 0:
		subjects = children[:1]
	}
	return slices.ContainsFunc(subjects, func(subject any) bool {
		return kind(subject) == "COLUMN_REF" || kind(subject) == "OPERATOR_CAST" && kind(duck.Member[duck.Node](subject, "child")) == "COLUMN_REF"
	})
}

// guesses returns the likely types of a parameter in an expression. A guess must not round the value unless its place says so.
func guesses(parent duck.Node) []string {
	name, arguments, _ := call(parent)
	switch {
	case !slices.Contains([]string{"+", "-", "*", "/", "//", "%"}, name):
		return nil
	case slices.ContainsFunc(arguments, func(a any) bool { return literalKind(a) == "INTEGER" }):
		return []string{"BIGINT"}
	}
	return []string{"DOUBLE", "INTERVAL"}
}

func (m mention) become(p Param) {
	node, literal, text := m.node, "STRING", p.Text
	// The commonest types lose their cast, which would take a statement to work out.
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case isBlob(p.Type):
		var escaped strings.Builder
		for _, c := range []byte(text) {
			fmt.Fprintf(&escaped, `\x%02X`, c)
		}
		text = escaped.String()
	case kind(m.parent) != "OPERATOR_CAST" || !comparesColumn(m.grandparent):
	case err == nil && slices.Contains([]string{"SMALLINT", "INTEGER", "BIGINT"}, p.Type):
		node, literal, text = m.parent, "INTEGER", strconv.FormatInt(n, 10)
	case p.Type == "VARCHAR" && kind(m.grandparent) == "COMPARE_EQUAL":
		node = m.parent
	}
	original := maps.Clone(node)
	clear(node)
	node[duck.InsteadNote] = original
	node["class"], node["type"], node["literal"] = "CONSTANT", "VALUE_CONSTANT", duck.Node{"kind": literal, "text": text}
}
