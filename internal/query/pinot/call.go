package pinot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// call is one call while it is translated. Its SQL names the arguments a0, a1 and so on.
type call struct {
	translator              *Translator
	args                    []any
	problem                 string // The first. With one, the SQL is not used.
	givesMillis, readsClock bool
}

func (c *call) fail(format string, args ...any) {
	if c.problem == "" {
		c.problem = fmt.Sprintf(format, args...)
	}
}

// text returns an argument that must be a quoted literal, or fallback if the call has none.
func (c *call) text(i int, fallback string) string {
	if i >= len(c.args) {
		return fallback
	}
	text := literal(c.args[i], "STRING")
	if text == "" {
		c.fail("argument %d must be a literal in single quotes, and not empty", i+1)
	}
	return text
}

// optional returns an argument, or fallback if the call has none.
func (c *call) optional(i int, fallback string) string {
	if i >= len(c.args) {
		return fallback
	}
	return fmt.Sprint("a", i)
}

// numeric reports whether an argument is taken for a number, where DuckDB would want a time.
func (c *call) numeric(i int) bool {
	return isNumber(c.args[i]) || c.translator.looksNumeric(c.args[i]) && c.translator.guess()
}

// looksNumeric is false for a name that may be a time too.
func (t *Translator) looksNumeric(tree any) bool { return t.isNumeric(tree, false) }

// mayBeNumeric is for a translation that goes on to test the type.
func (t *Translator) mayBeNumeric(tree any) bool { return t.isNumeric(tree, true) }

func (t *Translator) isNumeric(tree any, orTime bool) bool {
	node, _ := tree.(duck.Node)
	switch node["function_name"] {
	case "+", "-", "*", "/", "//", "min", "max":
		args, _ := arguments(node)
		return !slices.ContainsFunc(args, func(arg any) bool { return !t.isNumeric(arg, orTime) })
	}
	whole, time := t.column(node)
	castTo := castType(node)
	return whole && (orTime || !time) || isNumber(node) || castTo == "long" || castTo == "bigint"
}

var sqlTypes = map[string]string{
	"BOOLEAN": "BOOLEAN", "INT": "INTEGER", "LONG": "BIGINT", "FLOAT": "FLOAT", "DOUBLE": "DOUBLE", "STRING": "VARCHAR",
	"TIMESTAMP": "TIMESTAMP", "JSON": "JSON",
}

func (c *call) sqlType(name string) string {
	sqlType := sqlTypes[strings.ToUpper(name)]
	if sqlType == "" {
		c.fail("the type %q is not supported; use BOOLEAN, INT, LONG, FLOAT, DOUBLE, STRING, TIMESTAMP or JSON", name)
	}
	return sqlType
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func isNow(tree any) bool {
	return duck.Fold(duck.Member[string](tree, "function_name")) == "now" && len(duck.Member[[]any](tree, "arguments")) == 0
}
