package query

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/pinot"
)

// translate puts Pinot's functions into DuckDB's terms, first in the
// tree, from which bind picks files, and then in s.sql.
func (s *statement) translate(session *duck.Session, relations []*relation, bind func() error) error {
	t := &pinot.Translator{Session: session, Column: s.columnKinds(relations)}
	translate := func() error {
		err := t.Translate(s.root)
		if _, ok := errors.AsType[*pinot.Error](err); ok {
			return errorf(Invalid, "%v", err)
		}
		return err
	}
	if err := translate(); err != nil {
		return err
	}
	if err := bind(); err != nil {
		return err
	}
	if t.Changed {
		if err := s.rewrite(session); err != nil {
			return err
		}
	}
	if !t.Doubtful || session.Binds(s.sql) {
		return nil
	}
	t.Guess = true
	if err := translate(); err != nil {
		return err
	}
	return s.rewrite(session)
}

// columnKinds returns a pinot.Translator's Column. A qualifier counts only if it means a table wherever it is defined.
func (s *statement) columnKinds(relations []*relation) func(qualifier, name string) (integer, time bool) {
	var columns []map[string]arrow.Field
	var qualified map[string][]int // The relations that each qualifier may mean.
	return func(qualifier, name string) (integer, time bool) {
		if qualified == nil {
			qualified = map[string][]int{}
			for i, relation := range relations {
				columns = append(columns, columnsByName(relation.schema))
				same := sameName(relation.name)
				for j, reference := range s.references {
					if same(s.tables[j]) {
						qualified[rangeName(reference)] = append(qualified[rangeName(reference)], i)
					}
				}
			}
			for _, other := range s.derived {
				delete(qualified, other)
			}
		}
		only := qualified[qualifier]
		for i, byName := range columns {
			if f, ok := byName[name]; ok && (only == nil || slices.Contains(only, i)) {
				integer, time = integer || arrow.IsInteger(f.Type.ID()), time || f.Type.ID() == arrow.TIMESTAMP || f.Type.ID() == arrow.DATE32
			}
		}
		return integer, time
	}
}

// rewrite makes the text say what the tree does. It is the text that runs, so that is checked too.
func (s *statement) rewrite(session *duck.Session) error {
	sql, err := session.Deparse(s.root)
	if err != nil {
		return err
	}
	again, err := check(session, sql)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(again.tables, func(name string) bool { return !slices.Contains(s.tables, name) && !slices.Contains(s.system, name) }) {
		return errorf(NotAllowed, "the query reads other tables once Pinot's functions are translated; use DuckDB's functions")
	}
	s.sql = sql
	return nil
}

// follow takes over a statement's text if that was translated. Its parameters then have DuckDB's numbers.
func (t *template) follow(s *statement) error {
	if s.sql == t.sql() {
		return nil
	}
	translated, err := newTemplate(s.sql, nil, true)
	if err != nil {
		return err
	}
	t.text, t.checked, t.places = s.sql, s.sql, translated.places
	for i, p := range t.places {
		t.places[i].param = slices.Index(t.numbers, p.param+1)
	}
	_, t.numbers = t.spell(spelling{})
	return nil
}
