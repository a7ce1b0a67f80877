package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
)

// plan is how a relation is read in one transaction.
type plan struct {
	relation
	db   database
	from string
	// by is the columns whose values a place holds: the polled one, a unique key, or none.
	by []int
	// ties says that rows may be equal in those.
	ties bool
	keys []int
}

// plan looks at the relation, which may have changed since the last poll.
func (s *Stream) plan(ctx context.Context, conn session) (*plan, error) {
	rel, err := conn.describe(ctx, s.from, s.table)
	if err != nil {
		return nil, err
	}
	p := &plan{relation: rel, db: s.db, from: s.from, ties: true}
	names := p.names(len(p.columns))
	for i, name := range names {
		if slices.Index(names, name) < i {
			return nil, failure.Fatalf("two columns are named %q; give one of them another name with AS", name)
		}
	}
	if len(s.settings.Key) > 0 {
		p.key, p.unique = s.settings.Key, false
	}
	for _, name := range p.key {
		switch i := p.find(name); {
		case i < 0 && len(s.settings.Key) > 0:
			return nil, failure.Fatalf("there is no column %q among %q; correct source.sql.key", name, names)
		case i >= 0 && !slices.Contains(p.keys, i):
			p.keys = append(p.keys, i)
		case i < 0: // An invisible column, which SELECT * leaves out.
			p.unique = false
		}
	}
	if len(s.settings.Key) == 0 && len(p.keys) < len(p.key) {
		p.keys = nil
	}
	if s.settings.Column == "" {
		return p, p.byKeyIfUnique(ctx, conn)
	}
	return p, p.byColumn(ctx, conn, s.settings)
}

func (p *plan) byKeyIfUnique(ctx context.Context, conn session) error {
	if !p.unique || len(p.keys) == 0 {
		return nil
	}
	for _, i := range p.keys {
		if null, err := p.hasNull(ctx, conn, i); err != nil || null || p.columns[i].order == unordered {
			return err
		}
	}
	p.by, p.ties = p.keys, false
	return nil
}

func (p *plan) byColumn(ctx context.Context, conn session, s Settings) error {
	i := p.find(s.Column)
	switch {
	case i < 0:
		return failure.Fatalf("there is no column %q among %q; correct source.sql.column", s.Column, p.names(len(p.columns)))
	case p.columns[i].order == unordered:
		return failure.Fatalf("the column %q is of a type that cannot be polled on; set source.sql.column to an integer, a decimal, a date, a timestamp or text", s.Column)
	}
	p.by = []int{i}
	if s.SkipNulls {
		return nil
	}
	null, err := p.hasNull(ctx, conn, i)
	if null {
		return failure.Fatalf("the column %q is NULL in some rows, which no poll would find; give them a value, poll a query that does so with COALESCE, "+
			"or set source.sql.skip_nulls to leave them out", s.Column)
	}
	return err
}

func (p *plan) hasNull(ctx context.Context, conn session, i int) (bool, error) {
	found, err := collect(ctx, conn, "SELECT 1 FROM "+p.from+" WHERE "+p.columns[i].ref+" IS NULL LIMIT 1")
	return len(found) > 0, err
}

// top returns the polled column's highest value, or nil if it has none.
func (p *plan) top(ctx context.Context, conn session) (tuple, error) {
	c := p.columns[p.by[0]]
	found, err := collect(ctx, conn, fmt.Sprintf("SELECT %s FROM %s WHERE %s IS NOT NULL ORDER BY %[3]s DESC LIMIT 1", c.selected, p.from, c.ref))
	if len(found) == 0 {
		return nil, err
	}
	return tupleOf([]byte(found[0][0])), err
}

func (p *plan) names(width int) (names []string) {
	for _, c := range p.columns[:min(width, len(p.columns))] {
		names = append(names, c.name)
	}
	return names
}

func (p *plan) layout(width int) layout { return layout{width, digest(p.names(width))} }

// byNames is what a place must have been taken by.
func (p *plan) byNames() (names []string) {
	for _, i := range p.by {
		names = append(names, fmt.Sprintf("%s (%s)", p.columns[i].name, p.columns[i].order))
	}
	return names
}

func (p *plan) polled() bool { return p.ties && len(p.by) == 1 }

// statement selects the rows from a place on, and up to top if that is set.
//
// A poll has one more cell after the columns, since only the database knows which values are equal: it is 0 in the rows
// that tie with the place, and if the column is loose, it changes where the value does.
func (p *plan) statement(at *place, top tuple) (text string, args [][]byte) {
	bind := func(value tuple) string {
		var bound []string
		for n, cell := range value.cells() {
			args = append(args, cell)
			arg := p.db.placeholder(len(args))
			if cast := p.columns[p.by[n]].cast; cast != "" {
				arg = "CAST(" + arg + " AS " + cast + ")"
			}
			bound = append(bound, arg)
		}
		return "(" + strings.Join(bound, ", ") + ")"
	}
	var selected, where, order []string
	for _, c := range p.columns {
		selected = append(selected, c.selected)
	}
	for _, i := range p.by {
		order = append(order, p.columns[i].ref)
	}
	by := "(" + strings.Join(order, ", ") + ")"

	if p.polled() {
		tie := "1"
		if p.columns[p.by[0]].loose {
			tie = "DENSE_RANK() OVER (ORDER BY " + order[0] + ")"
		}
		if at.value != nil {
			tie = "CASE WHEN " + by + " = " + bind(at.value) + " THEN 0 ELSE " + tie + " END"
		}
		selected = append(selected, tie)
	}
	switch {
	case len(p.by) == 0:
	case at.value != nil && at.past:
		where = append(where, by+" > "+bind(at.value))
	case at.value != nil:
		where = append(where, by+" >= "+bind(at.value))
	case p.polled():
		where = append(where, by+" IS NOT NULL")
	}
	if top != nil {
		where = append(where, by+" <= "+bind(top))
	}
	for _, i := range p.keys {
		if !slices.Contains(p.by, i) {
			order = append(order, p.columns[i].ref)
		}
	}
	// A one-time read without a key is left as it lies: sorting it would cost much, and a resume checks the order.
	if p.polled() && len(p.keys) == 0 {
		order = append(order, p.tiebreak)
	}

	text = "SELECT " + strings.Join(selected, ", ") + " FROM " + p.from
	if len(where) > 0 {
		text += " WHERE " + strings.Join(where, " AND ")
	}
	if len(order) > 0 {
		text += " ORDER BY " + strings.Join(order, ", ")
	}
	return text, args
}
