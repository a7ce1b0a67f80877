package query

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/pinot"
)

// maxConstants bounds the work of pruning. Conditions beyond it skip no file.
const maxConstants = 2000

var (
	// pureFunctions give the same value whenever they are given the same arguments.
	pureFunctions = strings.Fields(`+ - * / // % || abs ceil floor round trunc least greatest concat lower upper
		to_years to_quarters to_months to_weeks to_days to_hours to_minutes to_seconds to_milliseconds to_microseconds
		date_add date_trunc datetrunc time_bucket last_day timezone strptime strftime to_timestamp epoch_ms epoch_us
		make_date make_time make_timestamp make_timestamptz`)
	clockFunctions = []string{"now", "today", "current_date", "get_current_timestamp", "transaction_timestamp"}
	// clockWords parse as columns, and mean the clock only if there is no such column.
	clockWords = []string{"current_date", "current_timestamp"}
	plainUUID  = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
)

// constants gathers the expressions that columns are compared with, for DuckDB to work out at one go.
type constants struct {
	count   int
	pending []*duck.Constant
	clock   bool
	words   map[float64]string // The clock words among them, by their place in the query.
}

func newConstants() *constants { return &constants{words: map[float64]string{}} }

// add takes expressions that are compared with a column of a type, if all are constant.
func (c *constants) add(trees []any, column arrow.DataType) ([]*duck.Constant, bool) {
	if c.count+len(trees) > maxConstants || !c.allConstant(trees) {
		return nil, false
	}
	c.count += len(trees)
	values := make([]*duck.Constant, len(trees))
	for i, tree := range trees {
		v := &duck.Constant{Tree: tree}
		values[i] = v
		// The commonest need no statement.
		n, err := strconv.ParseInt(literalText(tree), 10, 64)
		switch literal := literalKind(tree); {
		case literal == "INTEGER" && err == nil:
			v.Type, v.Value = "BIGINT", n
			continue
		case literal == "STRING" && column.ID() == arrow.STRING:
			v.Type, v.Value = "VARCHAR", literalText(tree)
			continue
		case literal == "STRING" && column.ID() == arrow.EXTENSION && plainUUID.MatchString(literalText(tree)):
			v.Type, v.Value = "UUID", literalText(tree)
			continue
		case literal == "STRING": // It takes the type of what it is compared with.
			v.As = column
		}
		c.pending = append(c.pending, v)
	}
	return values, true
}

func (c *constants) allConstant(trees []any) bool {
	return !slices.ContainsFunc(trees, func(tree any) bool { return !c.isConstant(tree) })
}

func (c *constants) isConstant(tree any) bool {
	node, _ := tree.(duck.Node)
	if inputs, translated := pinot.Inputs(node); translated {
		return c.allConstant(inputs)
	}
	switch kind(node) {
	case "VALUE_CONSTANT":
		return literalKind(node) != ""
	case "OPERATOR_CAST": // A type's parameters may name a collation.
		return c.isConstant(node["child"]) &&
			!slices.ContainsFunc(list(node["type_expr"], "children"), func(p any) bool { return literalKind(p) != "INTEGER" })
	case "COLUMN_REF":
		path := columnPath(node)
		if len(path) != 1 || !slices.Contains(clockWords, path[0]) {
			return false
		}
		c.clock, c.words[duck.Member[float64](node, "query_location")] = true, path[0]
		return true
	}
	name, arguments, plain := call(node)
	clock := slices.Contains(clockFunctions, name)
	c.clock = c.clock || clock
	return plain && (clock || slices.Contains(pureFunctions, name)) && c.allConstant(arguments)
}

// settle gives the constants their values. One that stays nil skips no file.
func (c *constants) settle(session *duck.Session, sql string, relations []*relation) error {
	if len(c.pending) == 0 || c.mayBeColumns(sql, relations) {
		return nil
	}
	return session.Settle(c.pending, c.clock)
}

// mayBeColumns reports whether a clock word occurs anywhere else, in the query or its tables.
func (c *constants) mayBeColumns(sql string, relations []*relation) bool {
	uses := map[string]int{}
	for _, word := range c.words {
		uses[word]++
	}
	for word, n := range uses {
		if strings.Count(duck.Fold(sql), word) != n ||
			slices.ContainsFunc(relations, func(r *relation) bool { return strings.Contains(duck.Fold(r.schema.String()), word) }) {
			return true
		}
	}
	return false
}
