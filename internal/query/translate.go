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
	var columns []map[string]arrow.Field
	t := &pinot.Translator{Session: session, Column: func(name string) (integer, time bool) {
		for _, relation := range relations[len(columns):] {
			columns = append(columns, columnsByName(relation.schema))
		}
		for _, byName := range columns {
			if f, ok := byName[name]; ok {
				integer, time = integer || arrow.IsInteger(f.Type.ID()), time || f.Type.ID() == arrow.TIMESTAMP || f.Type.ID() == arrow.DATE32
			}
		}
		return integer, time
	}}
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
	if slices.ContainsFunc(again.tables, func(name string) bool { return !slices.Contains(s.tables, name) }) {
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
