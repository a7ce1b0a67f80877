package stage

import (
	"fmt"

	"github.com/tarnstream/tarn/internal/duck"
)

// merged is what the final stage makes of the leaves' rows, before it computes the statement's own.
const merged = duck.FunctionPrefix + "merged"

// numbered is a list of different expressions, which are the columns c1, c2 and so on of a stage.
type numbered struct {
	items   []any
	numbers map[string]int // By fingerprint.
}

func columnName(number int) string { return fmt.Sprint("c", number) }

// number returns that of an expression, which it adds if it is new.
func (n *numbered) number(value duck.Node) int {
	key := fingerprint(value)
	if n.numbers[key] == 0 {
		if n.numbers == nil {
			n.numbers = map[string]int{}
		}
		n.items = append(n.items, with(value, "alias", columnName(len(n.items)+1)))
		n.numbers[key] = len(n.items)
	}
	return n.numbers[key]
}

// splitRows has each leaf send as many of its first rows as LIMIT and OFFSET reach.
func (q *query) splitRows() halves {
	limit, limited := integer(child(q.limit, "limit"))
	offset, _ := integer(child(q.limit, "offset"))
	if !limited {
		q.decline()
	}
	var sent numbered
	final := q.final(func(value duck.Node) duck.Node {
		if !contains(value, isColumn) {
			return value
		}
		return columnNode(merged, columnName(sent.number(value)))
	})
	if len(sent.items) == 0 {
		sent.number(integerNode(1))
	}
	modifiers := append(q.orderBy(func(value duck.Node) duck.Node { return integerNode(sent.number(value)) }),
		duck.Node{"type": "LIMIT_MODIFIER", "limit_type": "ROW_COUNT", "limit": integerNode(limit + offset)})
	return halves{
		leaf: selectNode(sent.items, q.from, q.where, modifiers...), final: final,
		with: func([]duck.Column) string { return fmt.Sprintf("WITH %s AS (FROM %s) ", merged, Leaves) },
	}
}
