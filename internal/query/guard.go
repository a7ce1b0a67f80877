package query

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// DuckDB's memory limit covers neither syntax trees nor single values. These bound what a query's text shows of them.
const (
	// maxTokens bounds a syntax tree, which takes some kilobytes for each. Above largeTokens, one is made at a time.
	maxTokens, largeTokens = 1 << 16, 1 << 12
	// maxNameParts bounds a.b.c, which DuckDB binds in more than linear time and without heeding an interrupt.
	maxNameParts = 128
	// maxCopies bounds how often nested macros, such as nullif, may repeat an argument. Up to shallowCalls, they are not counted.
	maxCopies, shallowCalls = 1 << 12, 4

	maxTextBytes, maxListItems = 1 << 26, 1 << 22
)

// parse returns a statement that is allowed and within bounds, with its parameters' values in its tree.
func (e *Engine) parse(ctx context.Context, session *duck.Session, text *template) (*statement, error) {
	sql, count, parts, afterDot := text.sql(), 0, 0, false
	for t := range tokens(sql) {
		if t.text == "." {
			parts++
		} else if !afterDot {
			parts = 0
		}
		if count, afterDot = count+1, t.text == "."; count > maxTokens {
			return nil, errorf(TooLarge, "the query has more than %d words and signs; send a long list as one parameter, or as text for string_split", maxTokens)
		}
		if parts >= maxNameParts {
			return nil, errorf(TooLarge, "a name in the query has more than %d parts", maxNameParts)
		}
	}
	if count > largeTokens {
		select {
		case e.largeParse <- struct{}{}:
			defer func() { <-e.largeParse }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s, err := check(session, sql)
	if err != nil {
		return nil, err
	}
	text.checked, text.tables = sql, slices.Clone(s.tables)
	text.fill(s)
	for _, node := range s.calls {
		if err := checkSize(node); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(s.selects, repeatsAliases) {
		return nil, errorf(TooLarge, "the query's columns repeat each other's aliases too often; compute the earlier ones in a subquery")
	}
	if len(s.calls) > shallowCalls && copies(s.root, func(string) float64 { return 2 }) > 1<<shallowCalls {
		factors, err := session.MacroCopies()
		if err != nil {
			return nil, err
		}
		if copies(s.root, func(name string) float64 { return max(1, float64(factors[name])) }) > maxCopies {
			return nil, errorf(TooLarge, "the query nests too many functions that repeat their arguments, such as nullif; compute the inner ones in a subquery")
		}
	}
	return s, nil
}

// copies returns the greatest product of the factors of calls that lie within each other.
func copies(tree any, factor func(function string) float64) float64 {
	most := 1.0
	switch node := tree.(type) {
	case []any:
		for _, child := range node {
			most = max(most, copies(child, factor))
		}
	case duck.Node:
		for _, child := range node {
			most = max(most, copies(child, factor))
		}
		if kind(node) == "FUNCTION" && node["is_operator"] != true {
			most *= factor(duck.Fold(duck.Member[string](node, "function_name")))
		}
	}
	return most
}

// repeatsAliases reports whether a SELECT is like a + a AS b, b + b AS c..., of which DuckDB writes each alias out.
func repeatsAliases(node duck.Node) bool {
	sizes := map[string]int{}
	var size func(tree any) int
	size = func(tree any) (n int) {
		switch node := tree.(type) {
		case []any:
			for _, child := range node {
				n += size(child)
			}
		case duck.Node:
			if path := columnPath(node); len(path) == 1 {
				return sizes[path[0]]
			}
			for _, child := range node {
				n += size(child)
			}
		}
		return n
	}
	return slices.ContainsFunc(list(node, "select_list"), func(column any) bool {
		alias := duck.Fold(duck.Member[string](column, "alias"))
		if alias != "" {
			sizes[alias] = max(1, size(column))
		}
		return sizes[alias] > maxCopies
	})
}

var formatWidth = regexp.MustCompile(`(?:%[-+ #0]*(?:\d+\.|\.)?|\{[^{}:]*:[^{}\d]*(?:\d+\.)?)(\d{8,})`)

// checkSize refuses a call whose constants ask for a huge value.
func checkSize(node duck.Node) error {
	name, arguments, _ := call(node)
	if len(arguments) == 0 {
		return nil
	}
	size, limit, units := 0.0, float64(maxTextBytes), "bytes"
	switch name {
	case "repeat":
		size = textBytes(node)
	case "lpad", "rpad", "bitstring":
		size = number(arguments[min(1, len(arguments)-1)])
	case "printf", "format":
		for _, width := range formatWidth.FindAllStringSubmatch(literalText(uncast(arguments[0])), -1) {
			n, _ := strconv.ParseFloat(width[1], 64)
			size += n
		}
	case "list_resize", "array_resize":
		size, limit, units = number(arguments[min(1, len(arguments)-1)]), maxListItems, "elements"
	case "range", "generate_series":
		bounds := []float64{0, 0, 1}
		for i, argument := range arguments[:min(3, len(arguments))] {
			bounds[i] = number(argument)
		}
		size, limit, units = math.Abs((bounds[1]-bounds[0])/bounds[2]), maxListItems, "elements (in FROM, it has no limit)"
	}
	if size > limit && !math.IsInf(size, 0) {
		return errorf(TooLarge, "%s would make one value of more than %.0f %s", name, limit, units)
	}
	return nil
}

func uncast(tree any) any {
	for kind(tree) == "OPERATOR_CAST" {
		tree = duck.Member[duck.Node](tree, "child")
	}
	return tree
}

// textBytes returns the least size of a text.
func textBytes(tree any) float64 {
	if name, arguments, _ := call(uncast(tree)); name == "repeat" && len(arguments) == 2 {
		if n := number(arguments[1]); n > 0 {
			return textBytes(arguments[0]) * n
		}
	}
	return max(1, float64(len(literalText(uncast(tree)))))
}

// number returns the value of plain arithmetic on literals, or NaN.
func number(tree any) float64 {
	tree = uncast(tree)
	if n, err := strconv.ParseFloat(strings.ReplaceAll(literalText(tree), "_", ""), 64); err == nil {
		return n
	}
	if name, arguments, _ := call(tree); len(arguments) == 2 {
		switch a, b := number(arguments[0]), number(arguments[1]); name {
		case "+":
			return a + b
		case "*":
			return a * b
		case "^", "**", "pow", "power":
			return math.Pow(a, b)
		}
	}
	return math.NaN()
}
