package duck

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Node is a node of DuckDB's syntax tree.
type Node = map[string]any

// ErrNotSelect says that a statement has no syntax tree, because it is not a SELECT.
var ErrNotSelect = errors.New("it is not a SELECT statement")

// DeniedFunctions read DuckDB's own state, leave some behind, or take SQL as a string.
var DeniedFunctions = []string{
	"current_query", "current_setting", "currval", "format_type", "get_block_size", "getenv", "getvariable",
	"json_deserialize_sql", "json_serialize_plan", "json_serialize_sql", "nextval", "pg_get_constraintdef",
	"pg_get_viewdef", "pg_sleep", "setseed", "setval", "sleep_ms", "stats", "write_log",
}

// Denied reports whether users' SQL must not call a function.
func Denied(function string) bool {
	function = Fold(function)
	return strings.HasPrefix(function, FunctionPrefix) || strings.HasPrefix(function, "__internal") || slices.Contains(DeniedFunctions, function)
}

// Parse returns the syntax tree of each statement in sql.
func (s *Session) Parse(sql string) ([]any, error) { return s.parseAround("", sql, "") }

// CheckText refuses SQL that DuckDB would read only a part of.
func CheckText(sql string) error {
	if !utf8.ValidString(sql) || strings.ContainsRune(sql, 0) {
		return &Error{"Parser", "the SQL holds a NUL or is not valid UTF-8; save it as UTF-8"}
	}
	return nil
}

// parseAround parses the three texts together, and places a syntax error within the user's.
func (s *Session) parseAround(before, sql, after string) ([]any, error) {
	if err := CheckText(sql); err != nil {
		return nil, err
	}
	text, err := s.tree(before + sql + after)
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Error      bool
		Message    string `json:"error_message"`
		Position   string
		Statements []any
	}
	switch err := json.Unmarshal([]byte(text), &parsed); {
	case err != nil && strings.Contains(err.Error(), "max depth"), strings.HasPrefix(parsed.Message, "Max expression depth"):
		return nil, &Error{"Parser", "the SQL is nested too deeply, or chains too many operators or joins"}
	case err != nil:
		return nil, &Error{"Parser", fmt.Sprint("the SQL cannot be checked: ", err)}
	case parsed.Error && strings.HasPrefix(parsed.Message, "Only SELECT"):
		return nil, ErrNotSelect
	case parsed.Error:
		if offset, err := strconv.Atoi(parsed.Position); err == nil {
			parsed.Message += describePosition(sql, offset-len(before))
		}
		return nil, &Error{"Parser", parsed.Message}
	}
	return parsed.Statements, nil
}

func describePosition(sql string, offset int) string {
	if offset < 0 || offset > len(sql) {
		return ""
	}
	before := sql[:offset]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf(" (line %d, column %d)", 1+strings.Count(before, "\n"), 1+utf8.RuneCountInString(line))
}

// Member returns node[key], or zero if node is no Node or has no such T.
func Member[T any](node any, key string) T {
	n, _ := node.(Node)
	value, _ := n[key].(T)
	return value
}

// QualifiedName returns the dotted parts of a table's or function's name.
func QualifiedName(node any) []string { return texts(Member[Node](node, "qualified_name"), "path") }

func texts(node any, key string) []string {
	var list []string
	for _, item := range Member[[]any](node, key) {
		text, _ := item.(string)
		list = append(list, text)
	}
	return list
}
