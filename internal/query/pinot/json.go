package pinot

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

func addJSONFunctions(all map[string]*function) {
	all["jsonextractscalar"] = scalar("json, 'PATH', 'TYPE'[, default]", func(c *call) string { return c.extract(c.text(2, ""), c.optional(3, "")) })
	all["jsonextractindex"] = all["jsonextractscalar"]
	all["jsonpathstring"] = scalar("json, 'PATH'[, default]", func(c *call) string { return c.extract("STRING", c.optional(2, "")) })
	all["jsonpathlong"] = scalar("json, 'PATH'[, default]", func(c *call) string { return c.extract("LONG", c.optional(2, "NULL")) })
	all["jsonpathdouble"] = scalar("json, 'PATH'[, default]", func(c *call) string { return c.extract("DOUBLE", c.optional(2, "NULL")) })
	all["jsonpath"] = scalar("json, 'PATH'", func(c *call) string {
		path, _ := c.path(c.text(1, ""))
		return "to_json(json_extract(a0::JSON, " + quote(path) + "))"
	})
	all["jsonpatharray"] = scalar("json, 'PATH'", func(c *call) string { return c.extract("JSON_ARRAY", "") })
	all["jsonpatharraydefaultempty"] = scalar("json, 'PATH'", func(c *call) string { return c.extract("JSON_ARRAY", "[]") })
	all["jsonformat"] = scalar("value", fixed("to_json(a0)::VARCHAR"))
	all["jsonmatch"] = scalar("json, 'FILTER'", jsonMatch)
}

var pathStep = regexp.MustCompile(`^(?:\.([^.\[\]*"\\()\s]+)|\['([^'"\\*]+)'\]|\["([^"\\*]+)"\]|\[(-?\d{1,9})\]|(\[\*\]|\.\*))`)

// path returns a JSONPath in DuckDB's form, and whether it may lead to many values.
func (c *call) path(text string) (path string, many bool) {
	rest, rooted := strings.CutPrefix(text, "$")
	if !rooted {
		rest = "." + rest
	}
	for path = "$"; rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		switch {
		case m == nil:
			c.fail("the path %q is not supported at %q; a step is .name, ['name'], [N], [*] or .*", text, rest)
			return path, many
		case m[5] != "":
			path, many = path+m[5], true
		case m[4] != "":
			path += "[" + strings.Replace(m[4], "-", "#-", 1) + "]"
		default:
			path += `."` + m[1] + m[2] + m[3] + `"`
		}
		rest = rest[len(m[0]):]
	}
	return path, many
}

// extract returns what the second argument leads to. A fallback stands for what is absent or cannot be read.
func (c *call) extract(pinotType, fallback string) string {
	element, array := strings.CutSuffix(strings.ToUpper(pinotType), "_ARRAY")
	sqlType, cast, get := c.sqlType(element), "CAST", "json_extract_string"
	if fallback != "" {
		cast = "TRY_CAST"
	}
	typed := func(text string) string {
		switch sqlType {
		case "INTEGER", "BIGINT": // Pinot cuts a fraction off, where a cast would round.
			text = `regexp_replace(` + text + `, '\.\d*$', '')`
		case "TIMESTAMP":
			return fmt.Sprintf("CASE WHEN TRY_CAST(%s AS BIGINT) IS NULL THEN %s(%[1]s AS TIMESTAMP) ELSE epoch_ms(%[1]s::BIGINT) END", text, cast)
		}
		return fmt.Sprintf("%s(%s AS %s)", cast, text, sqlType)
	}
	path, many := c.path(c.text(1, ""))
	switch {
	case many && !array:
		c.fail("the path %q leads to many values; use jsonExtractScalar with a type such as 'STRING_ARRAY'", c.text(1, ""))
	case array && !many:
		path += "[*]"
	}
	if sqlType == "JSON" {
		get = "json_extract"
	}
	value := fmt.Sprintf("%s(%s(a0 AS JSON), %s)", get, cast, quote(path))
	switch {
	case array && fallback != "":
		return fmt.Sprintf("coalesce(list_transform(%s, lambda item: %s), [])", value, typed("item"))
	case array:
		return fmt.Sprintf("list_transform(%s, lambda item: %s)", value, typed("item"))
	case fallback == "":
		return typed(value)
	}
	return fmt.Sprintf("coalesce(%s, %s)", typed(value), typed(fallback+"::VARCHAR"))
}

func jsonMatch(c *call) string {
	filter := c.text(1, "")
	statements, err := c.translator.Session.Parse("SELECT (" + filter + "\n)")
	if err != nil || len(statements) != 1 {
		c.fail(`%q is not a filter such as '"$.name" = ''adam'''`, filter)
		return ""
	}
	node := duck.Member[duck.Node](statements[0], "node")
	items := duck.Member[[]any](node, "select_list")
	if len(items) != 1 || duck.Member[string](node["from_table"], "type") != "EMPTY" || node["where_clause"] != nil {
		c.fail("%q is more than a filter", filter)
		return ""
	}
	sql, _ := c.match(items[0])
	return sql
}

// match translates json_match's filter, and says whether it looks into every element of an array.
func (c *call) match(tree any) (sql string, many bool) {
	node, _ := tree.(duck.Node)
	kind, operands := duck.Member[string](node, "type"), duck.Member[[]any](node, "children")
	if word, ok := strings.CutPrefix(kind, "CONJUNCTION_"); ok {
		var parts []string
		for _, operand := range operands {
			part, wide := c.match(operand)
			if many && wide && word == "AND" { // Pinot would want one element to meet both.
				c.fail("AND between two paths with [*] is not supported; use json_each, or two calls if different elements may match")
			}
			parts, many = append(parts, part), many || wide
		}
		return "(" + strings.Join(parts, " "+word+" ") + ")", many
	}
	switch node["class"] {
	case "COMPARISON":
		operands = []any{node["left"], node["right"]}
	case "BETWEEN":
		operands = []any{node["input"], node["lower"], node["upper"]}
	}
	const supported = `a filter compares a "path" with literals by =, <>, <, <=, >, >=, BETWEEN, IN or IS [NOT] NULL, and joins those with AND and OR`
	if len(operands) == 0 || len(duck.Member[[]any](operands[0], "column_names")) != 1 {
		c.fail(supported)
		return "", false
	}
	name, _ := duck.Member[[]any](operands[0], "column_names")[0].(string)
	path, many := c.path(name)
	sides, texts := []any{"item"}, []string(nil)
	for _, operand := range operands[1:] {
		number := literal(operand, "INTEGER") + literal(operand, "NUMERIC")
		text := number + literal(operand, "STRING") + literal(operand, "BOOLEAN")
		if text == "" && duck.Member[duck.Node](operand, "literal")["kind"] != "STRING" {
			c.fail(supported)
		}
		// Pinot's index holds text, which only a range reads as a number.
		if texts = append(texts, quote(text)); number != "" && kind != "COMPARE_EQUAL" && kind != "COMPARE_NOTEQUAL" {
			sides[0] = "TRY_CAST(item AS DOUBLE)"
		}
		sides = append(sides, quote(text))
	}
	test, found := "item IS NOT NULL", "> 0"
	switch {
	case operators[kind] != "":
		test = fmt.Sprintf(operators[kind], sides...)
	case kind == "COMPARE_IN":
		test = "item IN (" + strings.Join(texts, ", ") + ")"
	case kind == "OPERATOR_IS_NULL":
		found = "= 0"
	case kind != "OPERATOR_IS_NOT_NULL":
		c.fail(supported)
	}
	values := "json_extract_string(a0::JSON, " + quote(path) + ")"
	if !many {
		values = "[" + values + "]"
	}
	return fmt.Sprintf("coalesce(len(list_filter(%s, lambda item: %s)), 0) %s", values, test, found), many
}
