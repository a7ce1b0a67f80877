package duck

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Constant is an expression that reads no row.
type Constant struct {
	Tree any
	// As, if not nil, is a type to cast it to.
	As arrow.DataType

	// Type is DuckDB's name for the type of Value, which is nil or as Kind says.
	Type  string
	Value any
}

// Settle fills in the types and values of constants. If one fails, all stay nil. With stopClock,
// now() has one value from here until Release, so that a query sees the constants as they are here.
func (s *Session) Settle(constants []*Constant, stopClock bool) error {
	if stopClock {
		// DuckDB's present is the start of the transaction.
		if err := exec(s.conn, "BEGIN"); err != nil {
			return err
		}
		s.stopped = true
	}
	row, err := s.selectConstants(constants)
	if err != nil {
		return s.startClock() // The transaction is spoiled. If the error matters, the query will meet it.
	}
	for i, c := range constants {
		c.Type, c.Value = row[2*i].(string), row[2*i+1]
	}
	return nil
}

func (s *Session) selectConstants(constants []*Constant) ([]any, error) {
	trees, names, columns := make([]any, len(constants)), make([]string, len(constants)), make([]string, len(constants))
	for i, c := range constants {
		trees[i], names[i] = unplaced(c.Tree, false), fmt.Sprint("c", i)
		value := names[i]
		if c.As != nil {
			value = fmt.Sprintf("TRY_CAST(%s AS %s)", value, typeSQL(c.As))
		}
		columns[i] = fmt.Sprintf("typeof(%s), %[1]s", value)
	}
	tree, err := json.Marshal(Node{"error": false, "statements": []any{Node{"node": selectNode(trees)}}})
	if err != nil {
		return nil, err
	}
	return s.queryRow(fmt.Sprintf("SELECT %s FROM query(json_deserialize_sql(%s)) AS t(%s)",
		strings.Join(columns, ", "), quoteText(string(tree)), strings.Join(names, ", ")))
}

// unplaced copies a tree without its notes and its places in the text. The place for "nowhere" does not survive as a float64.
func unplaced(tree any, substitute bool) any {
	switch tree := tree.(type) {
	case []any:
		items := make([]any, len(tree))
		for i, item := range tree {
			items[i] = unplaced(item, substitute)
		}
		return items
	case Node:
		if instead := tree[InsteadNote]; substitute && instead != nil {
			return unplaced(instead, true)
		}
		node := Node{}
		for key, value := range tree {
			if !strings.HasPrefix(key, "query_location") && !strings.HasPrefix(key, FunctionPrefix) {
				node[key] = unplaced(value, substitute)
			}
		}
		// DuckDB wants these with a point, which JSON drops from a whole number.
		for _, key := range []string{"sample_rate", "value"} {
			if f, ok := node[key].(float64); ok && (key == "sample_rate" || Member[string](node["type"], "id") == "DOUBLE") {
				node[key] = json.Number(fmt.Sprintf("%.17e", f))
			}
		}
		return node
	}
	return tree
}

func (s *Session) queryRow(sql string) ([]any, error) {
	rows, err := s.Query(sql)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	chunk, err := rows.All()
	if len(chunk) != 1 {
		return nil, errors.Join(err, errors.New("not one row"))
	}
	return chunk[0], nil
}

// startClock ends the transaction that Settle began, and with it the views that were made since.
func (s *Session) startClock() error {
	if !s.stopped {
		return nil
	}
	for _, v := range s.views {
		v.sql = ""
	}
	err := s.alter("ROLLBACK")
	s.stopped = err != nil
	return err
}

// ColumnNames returns the names by which SQL knows a table's columns.
func ColumnNames(schema *arrow.Schema) []string { return uniqueNames(schema.Fields()) }
