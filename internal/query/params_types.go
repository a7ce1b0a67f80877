package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// maxGuesses bounds the parameters whose types are tried one by one.
const maxGuesses = 16

// standIns are two values of a type. Some places need a constant before DuckDB can tell a statement's
// columns: range($1), round(x, $1), date_part($1, t). If both give the same columns, those are taken.
var standIns = map[string][2]string{
	"TINYINT": {"1", "2"}, "SMALLINT": {"1", "2"}, "INTEGER": {"1", "2"}, "BIGINT": {"1", "2"}, "HUGEINT": {"1", "2"},
	"FLOAT": {"0.25", "1"}, "DOUBLE": {"0.25", "1"}, "DECIMAL": {"0.25", "1"}, "BOOLEAN": {"true", "false"},
	"VARCHAR": {"year", "epoch"}, "INTERVAL": {"1 day", "1 hour"},
	"DATE": {"2000-01-01", "2000-01-02"}, "TIMESTAMP": {"2000-01-01", "2000-01-02"}, "TIMESTAMPTZ": {"2000-01-01", "2000-01-02"},
	"UTINYINT": {"1", "2"}, "USMALLINT": {"1", "2"}, "UINTEGER": {"1", "2"}, "UBIGINT": {"1", "2"}, "UHUGEINT": {"1", "2"},
	"JSON": {"1", "2"}, "BLOB": {"1", "2"}, "TIME": {"01:00:00", "02:00:00"}, "TIMETZ": {"01:00:00", "02:00:00"},
	"UUID": {"00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"},
}

// standIn returns the first or second value of a type, or "".
func standIn(typ string, which int) string {
	element, isList := strings.CutSuffix(typ, "[]")
	element, _, _ = strings.Cut(element, "(")
	if value := standIns[element][which]; !isList || value == "" {
		return value
	}
	return "[" + standIns[element][which] + "]"
}

// prepare settles the types that the caller left open, and returns those of all parameters.
// No value has a say, so a statement that is described gets the columns that it will run with.
func (t *template) prepare(session *duck.Session, wrap func(string) string) (*duck.Statement, []duck.Column, error) {
	t.typeLists(session)
	statement, err := t.bind(session, t.sql(), wrap)
	if err != nil {
		return nil, nil, err
	}
	params := make([]duck.Column, len(t.params))
	for i, n := range t.numbers {
		if n > 0 {
			params[i] = statement.Param(n)
		}
	}
	if statement.Columns == nil {
		statement.Close()
		if err := t.guessTypes(session, params); err != nil {
			return nil, nil, err
		}
		if statement, err = t.bind(session, t.sql(), wrap); err != nil {
			return nil, nil, err
		}
		if statement.Columns == nil {
			statement.Columns = t.likelyColumns(session, wrap)
		}
	}
	for i, p := range t.params {
		if params[i].SQLType == "" && p.Type != "" {
			params[i] = session.Type(p.Type)
		}
		params[i].Name = fmt.Sprint("$", i+1)
	}
	return statement, params, nil
}

// bind prepares a spelling of the statement. One that differs from what was checked is checked too, so that nothing rests on the lexer.
func (t *template) bind(session *duck.Session, sql string, wrap func(string) string) (*duck.Statement, error) {
	if sql != t.checked {
		s, err := check(session, sql)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(s.tables, func(name string) bool { return !slices.Contains(t.tables, name) }) {
			return nil, errorf(NotAllowed, "the query reads other tables once its parameters have types; cast them")
		}
	}
	return session.Prepare(wrap(sql))
}

func unwrapped(sql string) string { return sql }

// typeLists makes the parameter of x = ANY($1) a list of what x is.
func (t *template) typeLists(session *duck.Session) {
	isOpen := func(p place) bool { return p.list > 0 && t.params[p.param].Type == "" }
	if !slices.ContainsFunc(t.places, isOpen) {
		return
	}
	sql, numbers := t.spell(spelling{elements: true})
	probe, err := t.bind(session, sql, unwrapped)
	if err != nil {
		return // The statement itself will show why.
	}
	defer probe.Close()
	for _, p := range t.places {
		if element := probe.Param(numbers[p.param]).SQLType; isOpen(p) && element != "" {
			t.params[p.param].Type = element + "[]"
		}
	}
}

// guessTypes types the parameters that keep DuckDB from binding the statement, and fills in those that it then can tell.
func (t *template) guessTypes(session *duck.Session, params []duck.Column) error {
	for tries := 0; ; tries++ {
		sql, numbers := t.spell(spelling{standIn: 1})
		statement, err := t.bind(session, sql, unwrapped)
		if err != nil {
			return nil // A stand-in may be at fault. If not, the statement itself will show why.
		}
		var open []int
		for i, n := range numbers {
			if n == 0 || t.params[i].Type != "" {
				continue
			}
			if params[i] = statement.Param(n); statement.Columns != nil {
				continue
			}
			if t.params[i].Type = params[i].SQLType; t.params[i].Type == "" && t.uses[i].loose {
				open = append(open, i)
			}
		}
		statement.Close()
		if tries < maxGuesses && len(open) > 0 {
			open = open[:1]
		}
		if next, _ := t.spell(spelling{standIn: 1}); next != sql {
			continue
		}
		if len(open) == 0 {
			return nil
		}
		if err := t.guess(session, open); err != nil {
			return err
		}
	}
}

// guess gives parameters the first type with which the statement binds.
func (t *template) guess(session *duck.Session, open []int) (first error) {
	for _, typ := range slices.Concat(t.uses[open[0]].guesses, []string{"VARCHAR", "DOUBLE", "BIGINT", "INTEGER", "TIMESTAMPTZ", "INTERVAL", "VARCHAR[]"}) {
		for _, i := range open {
			t.params[i].Type = typ
		}
		sql, _ := t.spell(spelling{standIn: 1})
		statement, err := t.bind(session, sql, unwrapped)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		statement.Close()
		for _, i := range open { // The cast would round it.
			p := t.params[i]
			if _, err := strconv.ParseInt(strings.TrimSpace(p.Text), 10, 64); err != nil && t.hasValues && !p.Null && (typ == "BIGINT" || typ == "INTEGER") {
				return errorf(Invalid, "parameter $%d is %.80q where a whole number seems meant; cast it, as in $%[1]d::DOUBLE", i+1, p.Text)
			}
		}
		return nil
	}
	return first
}

// likelyColumns returns the columns that both stand-ins give, or nil.
func (t *template) likelyColumns(session *duck.Session, wrap func(string) string) []duck.Column {
	var columns [2][]duck.Column
	for i := range columns {
		sql, _ := t.spell(spelling{standIn: i + 1})
		statement, err := t.bind(session, sql, wrap)
		if err != nil {
			return nil
		}
		columns[i] = statement.Columns
		statement.Close()
	}
	if !slices.EqualFunc(columns[0], columns[1], func(a, b duck.Column) bool { return a.SQLType == b.SQLType }) {
		return nil
	}
	for i, c := range columns[1] {
		if c.Name != columns[0][i].Name {
			columns[0][i].Name = "?column?"
		}
	}
	return columns[0]
}
