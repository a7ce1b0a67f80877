package pinot

import (
	"fmt"
	"slices"

	"github.com/tarnstream/tarn/internal/duck"
)

var operators = map[any]string{
	"COMPARE_EQUAL": "%s = %s", "COMPARE_NOTEQUAL": "%s <> %s", "COMPARE_BETWEEN": "%s BETWEEN %s AND %s",
	"COMPARE_LESSTHAN": "%s < %s", "COMPARE_LESSTHANOREQUALTO": "%s <= %s",
	"COMPARE_GREATERTHAN": "%s > %s", "COMPARE_GREATERTHANOREQUALTO": "%s >= %s",
}

// compare lets epoch milliseconds be compared with a time of any type. DuckDB
// drops the cases that do not apply, so what is left can skip row groups.
func (t *Translator) compare(node duck.Node, keys ...string) error {
	var args []any
	for _, key := range keys {
		args = append(args, node[key])
	}
	if operators[node["type"]] == "" || node[insteadNote] != nil {
		return nil
	}
	if i := slices.IndexFunc(args, isNow); i >= 0 && (slices.ContainsFunc(args, isMillis) || slices.ContainsFunc(args, t.looksNumeric) && t.guess()) {
		now, _ := args[i].(duck.Node)
		if err := t.replace(now, "epoch_ms(now())", &call{givesMillis: true, readsClock: true}, false); err != nil {
			return err
		}
	}
	other := slices.IndexFunc(args, func(arg any) bool { return !isNumber(arg) })
	if other < 0 || duck.Member[string](args[other], "class") == "PARAMETER" {
		return nil
	}
	if !slices.ContainsFunc(args, isMillis) {
		large := slices.ContainsFunc(args, func(arg any) bool { return integer(arg) >= SmallestMillis })
		if !large || !t.looksLikeTime(args[other]) || !t.guess() {
			return nil
		}
	}
	branch := func(as, number string) string {
		var sides []any
		for i, arg := range args {
			if side := fmt.Sprint("a", i); isNumber(arg) {
				sides = append(sides, fmt.Sprintf(number, side))
			} else {
				sides = append(sides, side+"::"+as)
			}
		}
		return fmt.Sprintf(operators[node["type"]], sides...)
	}
	instead, err := t.fill(byType(other,
		branch("TIMESTAMPTZ", "epoch_ms(%s)::TIMESTAMPTZ"), branch("TIMESTAMP", "epoch_ms(%s)"), branch("DOUBLE", "%s"), branch("BIGINT", "%s")), args, nil)
	if err == nil {
		instead["alias"], node[insteadNote] = duck.Member[string](node, "alias"), instead
	}
	return err
}

// cast returns the SQL for a cast between epoch milliseconds and a timestamp, which DuckDB
// lacks, or "" for another node. If the operand has another type than it seems, the cast stays as it is.
func (t *Translator) cast(node duck.Node) string {
	if node["class"] != "CAST" || node["try_cast"] == true || node[ownNote] == true {
		return ""
	}
	switch to := castType(node); {
	case to == "timestamp" && len(duck.Member[[]any](node["type_expr"], "children")) == 0 && t.mayBeNumeric(node["child"]):
		return "CASE WHEN typeof(a0) IN ('INTEGER', 'BIGINT') THEN epoch_ms(a0::BIGINT) ELSE a0::TIMESTAMP END"
	case (to == "long" || to == "bigint") && t.looksLikeTime(node["child"]):
		return byType(0, "epoch_ms(a0::TIMESTAMPTZ)", "epoch_ms(a0::TIMESTAMP)", "a0::BIGINT", "a0::BIGINT")
	}
	return ""
}

func castType(node duck.Node) string {
	return duck.Fold(duck.Member[string](node["type_expr"], "type_name"))
}

// byType chooses an expression by the type of an argument.
func byType(i int, zoned, time, fraction, other string) string {
	return fmt.Sprintf(`CASE WHEN typeof(a%d) = 'TIMESTAMP WITH TIME ZONE' THEN %s WHEN regexp_matches(typeof(a%[1]d), '^(TIMESTAMP|DATE)') THEN %[3]s
		WHEN regexp_matches(typeof(a%[1]d), '^(DOUBLE|FLOAT|DECIMAL)') THEN %[4]s ELSE %[5]s END`, i, zoned, time, fraction, other)
}

func (t *Translator) looksLikeTime(node any) bool {
	_, time := t.column(node)
	return time
}

func (t *Translator) guess() bool {
	t.Doubtful = true
	return t.Guess
}

// isMillis is true for epoch milliseconds that one of Pinot's functions gave.
func isMillis(node any) bool {
	n, _ := node.(duck.Node)
	args, _ := arguments(n)
	name := n["function_name"]
	return n[millisNote] == true || (name == "+" || name == "-") && len(args) == 2 && isMillis(args[0]) && isInteger(args[1])
}

// isInteger is true for arithmetic on integer literals.
func isInteger(node any) bool {
	n, _ := node.(duck.Node)
	args, _ := arguments(n)
	name := n["function_name"]
	return literal(n, "INTEGER") != "" ||
		(name == "+" || name == "-" || name == "*") && !slices.ContainsFunc(args, func(arg any) bool { return !isInteger(arg) })
}

func isNumber(node any) bool { return isMillis(node) || isInteger(node) }
