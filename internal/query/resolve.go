package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// maxListedTables is how many tables an error names.
const maxListedTables = 20

// relation is a table that a query names.
type relation struct {
	name    string
	logical bool
	parts   []*source // One, unless it is logical.

	schema *arrow.Schema
	// origins has, for each part of a logical table, which of its columns each of the schema's is.
	origins []map[int]int
}

// source is a table that holds rows. A query has it once, however many relations it is part of.
type source struct {
	name   string
	shown  string // Its name for this user, who may know only the logical table.
	shards []*shard
	schema *arrow.Schema // The union of theirs.
	// condition is met by every row that can bear on the answer.
	condition lake.Condition
}

// directory is the tables as one user finds them. One that they may not see does not exist.
type directory struct {
	options *Options
	user    *access.User
	// All are sorted.
	physical, logical, visible []string
}

// directory has all tables or, if some are named, at least those.
func (e *Engine) directory(ctx context.Context, user *access.User, named ...string) (*directory, error) {
	names, err := e.tables.Names(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	// Until its first commit, only the members that feed a table know it.
	if e.peers != nil && (len(named) == 0 || slices.ContainsFunc(named, func(name string) bool { return indexOfName(names, name) < 0 })) {
		names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, e.peers.tableNames(ctx)))))
	}
	d := &directory{
		options: &e.options, user: user, visible: []string{},
		physical: slices.Sorted(slices.Values(names)), logical: slices.Sorted(maps.Keys(e.options.LogicalTables)),
	}
	for _, name := range slices.Concat(d.physical, d.logical) {
		if user.Sees(name) {
			d.visible = append(d.visible, name)
		}
	}
	slices.Sort(d.visible)
	d.visible = slices.Compact(d.visible)
	return d, nil
}

func sameName(name string) func(string) bool {
	name = duck.Fold(name)
	return func(other string) bool { return len(other) == len(name) && duck.Fold(other) == name }
}

// indexOfName prefers a name in the same case.
func indexOfName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, sameName(name))
}

// resolve returns the tables that the names in a query stand for, and those that hold their rows, each once.
func (d *directory) resolve(named []string) (relations []*relation, sources []*source, _ error) {
	byName := map[string]*source{}
	for _, name := range named {
		i := indexOfName(d.visible, name)
		if i < 0 {
			return nil, nil, unknownTable(name, d.visible)
		}
		r := &relation{name: d.visible[i], logical: slices.Contains(d.logical, d.visible[i])}
		if slices.ContainsFunc(relations, func(other *relation) bool { return other.name == r.name }) {
			continue
		}
		parts, err := d.parts(r.name)
		if err != nil {
			return nil, nil, err
		}
		for _, part := range parts {
			s, shown := byName[duck.Fold(part)], r.name
			if d.user.Sees(part) {
				shown = part
			}
			if s == nil {
				s = &source{name: part, shown: shown, condition: lake.Condition{Test: lake.Any}}
				byName[duck.Fold(part)], sources = s, append(sources, s)
			} else if s.name != part {
				return nil, nil, errorf(Invalid, "tables %q and %q differ only in case, so one query cannot read both", s.shown, shown)
			}
			r.parts = append(r.parts, s)
		}
		relations = append(relations, r)
	}
	return relations, sources, nil
}

// describe gives a relation its schema, once its parts are open.
func (r *relation) describe(d *directory) error {
	if r.logical {
		return r.unite(d)
	}
	r.schema = r.parts[0].schema
	return nil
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
