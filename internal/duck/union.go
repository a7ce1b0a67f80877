package duck

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Part is a bound table within a union.
type Part struct {
	Name  string
	Label string // Its rows' value in the last column.
	// Columns has the part's name for each of the union's columns but the last, or "" if it lacks that.
	Columns []string
}

// BindUnion gives a name to the rows of some bound tables, until Release. The schema's last column is the label of a row's part.
func (s *Session) BindUnion(name string, schema *arrow.Schema, parts []Part) error {
	names, branches := ColumnNames(schema), make([]string, len(parts))
	for i, part := range parts {
		columns := make([]string, len(names))
		for j, f := range schema.Fields() {
			value := "NULL"
			if j == len(part.Columns) {
				value = quoteText(part.Label)
			} else if part.Columns[j] != "" {
				value = "part." + QuoteName(part.Columns[j])
			}
			columns[j] = fmt.Sprintf("CAST(%s AS %s) AS %s", value, typeSQL(f.Type), QuoteName(names[j]))
		}
		branches[i] = fmt.Sprintf("SELECT %s FROM %s AS part", strings.Join(columns, ", "), QuoteName(part.Name))
	}
	return s.define(s.view(name), name, strings.Join(branches, " UNION ALL "))
}

// AlwaysNull reports whether a type holds no values. SQL sees it as text.
func AlwaysNull(t arrow.DataType) bool { return alwaysNull(t) }
