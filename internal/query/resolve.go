package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/failure"
)

// maxListedTables is how many tables an error names.
const maxListedTables = 20

// directory is the tables as one user finds them. One that they may not see does not exist.
type directory struct {
	visible []string // Sorted.
}

func (e *Engine) directory(ctx context.Context, user *access.User) (*directory, error) {
	names, err := e.tables.Names(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	d := &directory{visible: []string{}}
	for _, name := range names {
		if user.Sees(name) {
			d.visible = append(d.visible, name)
		}
	}
	slices.Sort(d.visible)
	return d, nil
}

func sameName(name string) func(string) bool {
	name = duck.Fold(name)
	return func(other string) bool { return len(other) == len(name) && duck.Fold(other) == name }
}

// find returns the table that a name stands for.
func (d *directory) find(name string) (string, error) {
	i := slices.Index(d.visible, name)
	if i < 0 {
		i = slices.IndexFunc(d.visible, sameName(name))
	}
	if i < 0 {
		return "", unknownTable(name, d.visible)
	}
	return d.visible[i], nil
}

// resolve returns the tables that the names in a query stand for, each once.
func (e *Engine) resolve(ctx context.Context, user *access.User, named []string) ([]string, error) {
	if len(named) == 0 {
		return nil, nil
	}
	d, err := e.directory(ctx, user)
	if err != nil {
		return nil, err
	}
	var tables []string
	for _, name := range named {
		if name, err = d.find(name); err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(tables, sameName(name)); j < 0 {
			tables = append(tables, name)
		} else if tables[j] != name {
			return nil, errorf(Invalid, "tables %q and %q differ only in case, so one query cannot read both", tables[j], name)
		}
	}
	return tables, nil
}

func unknownTable(name string, names []string) *Error {
	if len(names) == 0 {
		return errorf(UnknownTable, "table %q does not exist: there are no tables yet", name)
	}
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
