package query

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

const (
	// MaxParams is the most parameters that a statement may have, as in PostgreSQL.
	MaxParams = 1<<16 - 1
	// maxGuesses bounds the parameters whose types are tried one by one.
	maxGuesses = 32
)

// template is a statement and its parameters.
//
// No value ever enters the text: DuckDB is given each apart. Only its type does, as a cast.
type template struct {
	text   string
	places []place
	params []Param
	// By parameter: its number for DuckDB, which wants no gaps, or 0 if it is not used; and what the syntax tree says of it.
	numbers []int
	uses    []use
	used    int
	// hasValues is false in a statement that is only described.
	hasValues bool
}

// place is where a parameter stands.
type place struct {
	start, end, param int
	// list is where the ANY or ALL of ANY($1) starts, or 0.
	list    int
	afterIn bool
}

type use struct {
	// loose is true if the parameter stands anywhere but in a cast or a comparison with a column.
	loose   bool
	guesses []string
}

// typeName admits nothing that could close the cast that it stands in.
var typeName = regexp.MustCompile(`^\w[\w ]*(\(([\w ,\[\]]|"[^"]*"|\([\d, ]*\))*\))?(\[\d*\])*$`)

func newTemplate(sql string, params []Param, describes bool) (*template, error) {
	t := &template{text: sql, hasValues: !describes}
	count := 0
	if strings.ContainsAny(sql, "$?") {
		var beforeLast, last token
		for tok := range tokens(sql) {
			if tok.kind == paramToken {
				n, err := strconv.Atoi(tok.text[1:])
				if tok.text == "?" {
					n, err = count+1, nil
				}
				if err != nil || n < 1 || n > MaxParams {
					return nil, errorf(Invalid, "parameters go from $1 to $%d", MaxParams)
				}
				p := place{start: tok.start, end: tok.end(), param: n - 1, afterIn: last.is("in")}
				if last.is("(") && (beforeLast.is("any") || beforeLast.is("all")) && firstTokens(sql[p.end:], 1)[0].is(")") {
					p.list = beforeLast.start
				}
				t.places, count = append(t.places, p), max(count, n)
			}
			beforeLast, last = last, tok
		}
	}
	if !describes && len(params) < count || len(params) > 0 && count == 0 {
		return nil, errorf(Invalid, "the query has %d parameters (? or $1), and %d values came with it", count, len(params))
	}
	count = max(count, len(params))
	t.params, t.numbers, t.uses = make([]Param, count), make([]int, count), make([]use, count)
	copy(t.params, params)
	for _, p := range t.places {
		t.numbers[p.param] = 1
	}
	for i, p := range t.params {
		if p.Type != "" && !typeName.MatchString(p.Type) {
			return nil, errorf(Invalid, "parameter $%d has the type %.80q, which is not the name of one", i+1, p.Type)
		}
		if t.numbers[i] > 0 {
			t.used++
			t.numbers[i] = t.used
		}
	}
	return t, nil
}

// sql returns the statement with a cast around each parameter that has a type.
func (t *template) sql() string { return t.spell(false) }

// spell with probe writes x = ($1) for x = ANY($1), to learn the type of the list's elements.
func (t *template) spell(probe bool) string {
	if len(t.places) == 0 {
		return t.text
	}
	var sql strings.Builder
	at := 0
	for _, p := range t.places {
		typ, format := t.params[p.param].Type, "CAST($%d AS %s)"
		switch {
		case typ == "" && probe && p.list > 0:
			sql.WriteString(t.text[at:p.list])
			at, format = p.list+len("any"), "$%d%s"
		case typ == "":
			format = "$%d%s"
		case p.afterIn:
			format = "(SELECT unnest(CAST($%d AS %s)))"
		}
		fmt.Fprintf(&sql, "%s "+format+" ", t.text[at:p.start], t.numbers[p.param], typ)
		at = p.end
	}
	return sql.String() + t.text[at:]
}

func (t *template) arguments() []duck.Argument {
	arguments := make([]duck.Argument, 0, t.used)
	for i, p := range t.params {
		if t.numbers[i] > 0 {
			arguments = append(arguments, duck.Argument{Text: p.Text, Null: p.Null, Blob: isBlob(p.Type)})
		}
	}
	return arguments
}

func isBlob(typ string) bool {
	return strings.EqualFold(typ, "BLOB") || strings.EqualFold(typ, "BYTEA")
}

// prepare settles the types that the caller left open, and returns those of all parameters.
func (t *template) prepare(session *duck.Session) (*duck.Statement, []duck.Column, error) {
	t.typeLists(session)
	statement, err := session.Prepare(t.sql())
	for tries := 0; err == nil && statement.Columns == nil; tries++ {
		open := t.open(statement)
		statement.Close()
		if len(open) == 0 {
			return nil, nil, errorf(Invalid, "the type of a parameter is not clear from its place; cast it, as in $1::BIGINT")
		}
		if tries < maxGuesses {
			open = open[:1]
		}
		statement, err = t.guess(session, open)
	}
	if err != nil {
		return nil, nil, err
	}
	params := make([]duck.Column, len(t.params))
	for i, n := range t.numbers {
		if n > 0 {
			params[i] = statement.Param(n)
		}
		if params[i].SQLType == "" && t.params[i].Type != "" {
			params[i] = session.Type(t.params[i].Type)
		}
		params[i].Name = fmt.Sprint("$", i+1)
	}
	return statement, params, nil
}

// typeLists makes the parameter of x = ANY($1) a list of what x is.
func (t *template) typeLists(session *duck.Session) {
	isOpen := func(p place) bool { return p.list > 0 && t.params[p.param].Type == "" }
	if !slices.ContainsFunc(t.places, isOpen) {
		return
	}
	probe, err := session.Prepare(t.spell(true))
	if err != nil {
		return // The statement itself will show why.
	}
	defer probe.Close()
	for _, p := range t.places {
		if element := probe.Param(t.numbers[p.param]).SQLType; isOpen(p) && element != "" {
			t.params[p.param].Type = element + "[]"
		}
	}
}

// open returns the parameters that may be what keeps DuckDB from binding a statement.
func (t *template) open(statement *duck.Statement) (open []int) {
	for i, u := range t.uses {
		if u.loose && t.params[i].Type == "" && statement.Param(t.numbers[i]).SQLType == "" {
			open = append(open, i)
		}
	}
	return open
}

// guess gives parameters the first type with which the statement binds.
func (t *template) guess(session *duck.Session, open []int) (_ *duck.Statement, first error) {
	for _, typ := range slices.Concat(t.uses[open[0]].guesses, []string{"VARCHAR", "BIGINT", "DOUBLE", "TIMESTAMPTZ", "INTERVAL", "VARCHAR[]"}) {
		for _, i := range open {
			t.params[i].Type = typ
		}
		statement, err := session.Prepare(t.sql())
		if err == nil {
			return statement, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}
