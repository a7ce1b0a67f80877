package query

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// MaxParams is the most parameters that a statement may have, as in PostgreSQL.
const MaxParams = 1<<16 - 1

// template is a statement and its parameters.
//
// No value ever enters the text: DuckDB is given each apart. Only its type does, as a cast.
type template struct {
	text   string
	places []place
	params []Param
	// By parameter: its number in sql, or 0 if it is not used; and what the syntax tree says of it.
	numbers []int
	uses    []use
	// checked is the spelling that passed the check, and tables are those that it names.
	checked string
	tables  []string
	// hasValues is false in a statement that is only described.
	hasValues bool
}

// place is where a parameter stands.
type place struct {
	start, end, param int
	// list is where the ANY or ALL of ANY($1) starts, or 0.
	list int
	// unnested is true in ANY(SELECT unnest($1)), as DuckDB writes that.
	unnested bool
	afterIn  bool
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
		var before [5]token // Nearest first.
		for tok := range tokens(sql) {
			if tok.kind == paramToken {
				n, err := strconv.Atoi(tok.text[1:])
				if tok.text == "?" {
					n, err = count+1, nil
				}
				if err != nil || n < 1 || n > MaxParams {
					return nil, errorf(Invalid, "parameters go from $1 to $%d", MaxParams)
				}
				p := place{start: tok.start, end: tok.end(), param: n - 1, afterIn: before[0].is("in")}
				p.list, p.unnested = listAround(before, sql[p.end:])
				t.places, count = append(t.places, p), max(count, n)
			}
			if tok.text == "$" {
				return nil, errorf(Invalid, "the query has a named parameter; write parameters as $1, $2 or ?")
			}
			before = [5]token{tok, before[0], before[1], before[2], before[3]}
		}
	}
	if !describes && len(params) < count || len(params) > 0 && count == 0 {
		return nil, errorf(Invalid, "the query has %d parameters (? or $1), and %d values came with it", count, len(params))
	}
	count = max(count, len(params))
	t.params, t.uses = make([]Param, count), make([]use, count)
	copy(t.params, params)
	for i, p := range t.params {
		if p.Type != "" && !typeName.MatchString(p.Type) {
			return nil, errorf(Invalid, "parameter $%d has the type %.80q, which is not the name of one", i+1, p.Type)
		}
	}
	_, t.numbers = t.spell(spelling{})
	return t, nil
}

// listAround returns a place's list and unnested, from the tokens before it and the text after.
func listAround(before [5]token, after string) (list int, unnested bool) {
	if !before[0].is("(") {
		return 0, false
	}
	word, next := before[1], firstTokens(after, 2)
	if unnested = word.is("unnest") && before[2].is("select") && before[3].is("(") && next[1].is(")"); unnested {
		word = before[4]
	}
	if (word.is("any") || word.is("all")) && next[0].is(")") {
		return word.start, unnested
	}
	return 0, false
}

// sql returns the statement with a cast around each parameter that has a type.
func (t *template) sql() string {
	sql, _ := t.spell(spelling{})
	return sql
}

// spelling is a way to write a statement that is only there to learn types from.
type spelling struct {
	elements bool // x = ($1) for x = ANY($1).
	standIn  int  // The first or second stand-in for each parameter that has one.
}

// spell also returns each parameter's number in the text, or 0 if it is not there. DuckDB wants no gaps.
func (t *template) spell(how spelling) (_ string, numbers []int) {
	if len(t.params) == 0 {
		return t.text, nil
	}
	numbers = make([]int, len(t.params))
	values, used := make([]string, len(t.params)), 0
	for _, p := range t.places {
		numbers[p.param] = 1
	}
	for i, p := range t.params {
		if how.standIn > 0 && standIn(p.Type, how.standIn-1) != "" {
			numbers[i], values[i] = 0, "'"+standIn(p.Type, how.standIn-1)+"'"
		} else if numbers[i] > 0 {
			used++
			numbers[i], values[i] = used, fmt.Sprint("$", used)
		}
	}
	var sql strings.Builder
	at := 0
	for _, p := range t.places {
		value := values[p.param]
		switch typ := t.params[p.param].Type; {
		case typ != "" && p.afterIn:
			value = "(SELECT unnest(CAST(" + value + " AS " + typ + ")))"
		case typ != "":
			value = "CAST(" + value + " AS " + typ + ")"
		case how.elements && p.unnested:
			sql.WriteString(t.text[at:p.list] + "((")
			at = p.start
		case how.elements && p.list > 0:
			sql.WriteString(t.text[at:p.list])
			at = p.list + len("any")
		}
		sql.WriteString(t.text[at:p.start] + " " + value + " ")
		at = p.end
	}
	return sql.String() + t.text[at:], numbers
}

func (t *template) arguments() []duck.Argument {
	arguments := make([]duck.Argument, 0, len(t.params))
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
