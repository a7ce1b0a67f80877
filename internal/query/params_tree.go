package query

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

var wholeTypes = []string{"SMALLINT", "INTEGER", "BIGINT"}

// paramNode is a parameter in a syntax tree, and the expressions above it, nearest first.
type paramNode struct {
	node  duck.Node
	above [3]duck.Node
}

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
	nodes := map[int][]paramNode{}
	findParams(s.root, [3]duck.Node{}, func(m paramNode) {
		if i, ok := byNumber[duck.Member[string](m.node, "identifier")]; ok {
			nodes[i] = append(nodes[i], m)
			if kind(m.above[0]) != "OPERATOR_CAST" && !comparesColumn(m.above[0]) {
				t.uses[i].loose, t.uses[i].guesses = true, guesses(m.above[0])
			}
		}
	})
	onlyInAny := map[int]bool{}
	for _, p := range t.places {
		only, seen := onlyInAny[p.param]
		onlyInAny[p.param] = p.list > 0 && (only || !seen)
	}
	for i, all := range nodes {
		for _, m := range all {
			switch p := t.params[i]; {
			case !t.hasValues || p.Null || t.uses[i].loose:
			case onlyInAny[i] && m.becomeIn(p):
			default:
				m.become(p)
			}
		}
	}
}

func findParams(tree any, above [3]duck.Node, found func(paramNode)) {
	switch node := tree.(type) {
	case []any:
		for _, child := range node {
			findParams(child, above, found)
		}
	case duck.Node:
		switch {
		case node["class"] == "PARAMETER":
			found(paramNode{node, above})
		case node["class"] != nil:
			above = [3]duck.Node{node, above[0], above[1]}
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			findParams(node[key], above, found)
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

func (m paramNode) become(p Param) {
	node, literal, text := m.node, "STRING", p.Text
	// The commonest types lose their cast, which would take a statement to work out.
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case isBlob(p.Type):
		var escaped strings.Builder
		for _, c := range []byte(text) {
			fmt.Fprintf(&escaped, `\x%02X`, c)
		}
		text = escaped.String()
	case kind(m.above[0]) != "OPERATOR_CAST" || !comparesColumn(m.above[1]):
	case err == nil && slices.Contains(wholeTypes, p.Type):
		node, literal, text = m.above[0], "INTEGER", strconv.FormatInt(n, 10)
	case p.Type == "VARCHAR" && kind(m.above[1]) == "COMPARE_EQUAL":
		node = m.above[0]
	}
	replace(node, literalNode(literal, text))
}

// replace keeps the original for a tree that is written back as SQL.
func replace(node, with duck.Node) {
	with[duck.InsteadNote] = maps.Clone(node)
	clear(node)
	maps.Copy(node, with)
}

func literalNode(literal, text string) duck.Node {
	return duck.Node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": duck.Node{"kind": literal, "text": text}}
}

// plainElement is an element of a list's text that needs no unescaping.
var plainElement = regexp.MustCompile(`^ *(?:([\w-]+)|'([^'"\\]*)'|"([^'"\\]*)") *$`)

// becomeIn turns x = ANY($1) into x IN (...), if the list is a plain one of whole numbers or texts.
func (m paramNode) becomeIn(p Param) bool {
	node, element := m.above[2], strings.TrimSuffix(p.Type, "[]")
	if node["subquery_type"] != "ANY" || node["comparison_type"] != "COMPARE_EQUAL" || kind(node["child"]) != "COLUMN_REF" ||
		element != "VARCHAR" && !slices.Contains(wholeTypes, element) ||
		!strings.HasPrefix(p.Text, "[") || !strings.HasSuffix(p.Text, "]") || strings.Count(p.Text, ",") >= maxConstants {
		return false
	}
	children := []any{node["child"]}
	for item := range strings.SplitSeq(p.Text[1:len(p.Text)-1], ",") {
		parts := plainElement.FindStringSubmatch(item)
		if parts == nil || strings.EqualFold(parts[1], "null") {
			return false
		}
		text := parts[1] + parts[2] + parts[3]
		if element == "VARCHAR" {
			children = append(children, literalNode("STRING", text))
		} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			children = append(children, literalNode("INTEGER", strconv.FormatInt(n, 10)))
		} else {
			return false
		}
	}
	replace(node, duck.Node{"class": "OPERATOR", "type": "COMPARE_IN", "children": children})
	return true
}
