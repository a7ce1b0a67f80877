package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/failure"
)

// maxListedTables is how many tables an error names.
const maxListedTables = 20

// resolve returns the tables that the names in a query stand for, each once.
func (e *Engine) resolve(ctx context.Context, named []string) ([]string, error) {
	if len(named) == 0 {
		return nil, nil
	}
	names, err := e.tables.Names(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	var tables []string
	for _, name := range named {
		same := func(other string) bool { return duck.Fold(other) == duck.Fold(name) }
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(names, same)
		}
		if i < 0 {
			return nil, unknownTable(name, names)
		}
		if j := slices.IndexFunc(tables, same); j < 0 {
			tables = append(tables, names[i])
		} else if tables[j] != names[i] {
			return nil, errorf(Invalid, "tables %q and %q differ only in case, so one query cannot read both", tables[j], names[i])
		}
	}
	return tables, nil
}

func unknownTable(name string, names []string) *Error {
	if len(names) == 0 {
		return errorf(UnknownTable, "table %q does not exist: there are no tables yet", name)
	}
	names = slices.Sorted(slices.Values(names))
	if near := nearest(name, names); near != "" {
		return errorf(UnknownTable, "table %q does not exist; did you mean %q?", name, near)
	}
	list := strings.Join(names[:min(len(names), maxListedTables)], ", ")
	if more := len(names) - maxListedTables; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return errorf(UnknownTable, "table %q does not exist; the tables are %s", name, list)
}

// nearest returns the table that name misspells or is the last part of, or "".
func nearest(name string, names []string) string {
	name = duck.Fold(name)
	best, limit := "", min(3, len(name)/3+1)
	for _, candidate := range names {
		folded := duck.Fold(candidate)
		if strings.HasSuffix(folded, "_"+name) {
			return candidate
		}
		if len(name) > len(folded)+limit {
			continue
		}
		if d := failure.EditDistance(name, folded); d <= limit {
			best, limit = candidate, d-1
		}
	}
	return best
}
