package duck

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// operator is a node of DuckDB's plan, or of its profile.
type operator struct {
	Name, Type string
	Children   []operator
	Info       map[string]any `json:"extra_info"`
	Rows       *int64         `json:"intermediate_rows"`
	Seconds    float64        `json:"timing"`
}

var (
	// shownDetails leave out the paths of files, and whatever a later DuckDB adds.
	shownDetails = []string{
		"CTE Name", "Join Type", "Conditions", "Groups", "Aggregates", "Projections", "Expression", "Filters", "Order By", "Top", "Limit", "Offset",
	}
	hiddenOperators = []string{"RESULT_COLLECTOR", "EXECUTE", "EXPLAIN_ANALYZE"}
	ownCall         = regexp.MustCompile(`\b` + FunctionPrefix + `\w+\([^()]*\)`)
	// plumbing is a column that is only passed on, or packed.
	plumbing = regexp.MustCompile(`^#\d+$|__internal`)
)

// Explain returns the plan of a statement, an operator on each line. With analyze it runs the statement, and adds rows and times.
func (s *Session) Explain(sql string, arguments []Argument, analyze bool) ([]string, error) {
	rows, err := s.Query(fmt.Sprintf("EXPLAIN (%sFORMAT JSON) %s", map[bool]string{true: "ANALYZE, "}[analyze], sql), arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	chunk, err := rows.NextChunk()
	if chunk == nil {
		return nil, cmp.Or(err, errors.New("DuckDB gave no plan"))
	}
	var profile struct{ Operator []operator }
	if text := chunk.Vectors[1].Bytes(0); analyze {
		err = json.Unmarshal(text, &profile)
	} else {
		err = json.Unmarshal(text, &profile.Operator)
	}
	if err != nil {
		return nil, fmt.Errorf("read DuckDB's plan: %w", err)
	}
	return appendPlan(nil, profile.Operator, ""), nil
}

func appendPlan(lines []string, operators []operator, indent string) []string {
	for _, o := range operators {
		name, details := o.name(), o.details()
		if slices.Contains(hiddenOperators, name) || name == "PROJECTION" && details == "" {
			lines = appendPlan(lines, o.Children, indent)
			continue
		}
		line := indent + name + details
		if o.Rows != nil {
			line += fmt.Sprintf("  (%d rows, %.3f ms)", *o.Rows, o.Seconds*1e3)
		} else if estimate := o.Info["Estimated Cardinality"]; estimate != nil && estimate != "0" {
			line += fmt.Sprintf("  (about %v rows)", estimate)
		}
		lines = appendPlan(append(lines, line), o.Children, indent+"  ")
	}
	return lines
}

func (o *operator) name() string {
	function, _ := o.Info["Function"].(string)
	switch name := cmp.Or(function, o.Name, o.Type); {
	case name == "READ_PARQUET":
		return "SCAN files"
	case Fold(name) == streamFunction:
		return "SCAN workers"
	case strings.HasPrefix(Fold(name), FunctionPrefix):
		return "SCAN memory"
	default:
		return name
	}
}

func (o *operator) details() string {
	var details strings.Builder
	for _, key := range shownDetails {
		items := texts(o.Info, key)
		if text, _ := o.Info[key].(string); text != "" {
			items = []string{text}
		}
		if key == "Projections" {
			items = slices.DeleteFunc(items, plumbing.MatchString)
		}
		if len(items) > 0 {
			fmt.Fprintf(&details, "  %s: %s", Fold(key), ownCall.ReplaceAllString(strings.Join(items, ", "), "not deleted"))
		}
	}
	return strings.ReplaceAll(details.String(), "\n", " ")
}
