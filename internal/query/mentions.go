package query

import (
	"slices"

	"github.com/tarnstream/tarn/internal/duck"
)

// mentions says which columns a statement may read. It errs towards more: any text in the tree may be a name.
type mentions struct {
	all   bool
	names map[string]bool
	// values are the names that are more than a column's qualifier. A table's there stands for its whole row.
	values map[string]bool
}

func (s *statement) mentions() *mentions {
	m := &mentions{names: map[string]bool{}, values: map[string]bool{}}
	m.walk(s.root)
	for i, node := range s.references {
		m.all = m.all || m.values[duck.Fold(s.tables[i])] || m.values[duck.Fold(duck.Member[string](node, "alias"))]
	}
	return m
}

func (m *mentions) has(column string) bool { return m.all || m.names[duck.Fold(column)] }

func (m *mentions) walk(tree any) {
	switch node := tree.(type) {
	case string:
		if node != "" {
			m.names[duck.Fold(node)], m.values[duck.Fold(node)] = true, true
		}
	case []any:
		for _, child := range node {
			m.walk(child)
		}
	case duck.Node:
		if path := columnPath(node); kind(node) == "COLUMN_REF" && len(path) > 0 {
			for _, name := range path {
				m.names[name] = true
			}
			m.values[path[len(path)-1]] = true
			return
		}
		m.all = m.all || node["class"] == "STAR" || node["class"] == "POSITIONAL_REFERENCE" || node["ref_type"] == "NATURAL" ||
			slices.Contains([]string{"PIVOT", "SHOW_REF"}, kind(node))
		if kind(node) != "BASE_TABLE" || !isPlainTable(node) {
			for _, child := range node {
				m.walk(child)
			}
		}
	}
}
