package pgwire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/query"
)

// translator turns what only PostgreSQL understands, and drivers write, into DuckDB's SQL.
type translator struct {
	*conn
	// catalog is true in a query of the system tables, which needs more of that.
	catalog bool
	// allSettings returns one text, however many calls it stands in.
	allSettings func() string
}

func (c *conn) translate(tokens []token) string {
	return render(translator{c, readsCatalog(tokens), sync.OnceValue(c.settings.asMap)}.rewrite(tokens))
}

func readsCatalog(tokens []token) bool {
	return slices.ContainsFunc(tokens, func(t token) bool {
		return t.isName() && (query.IsSystemTable(t.value()) || t.value() == "information_schema") || readsCatalog(t.inner)
	})
}

func text(sql string) token { return token{space: " ", text: sql} }

// expand fills %1, %2 and so on. Each stands at most once in a template, so nested calls do not multiply the text.
func expand(template string, arguments ...[]token) token {
	out := token{kind: group, space: " ", text: "(", closer: ")"}
	for i, part := range strings.Split(template, "%") {
		if i > 0 {
			argument := []token{text("NULL")}
			if n := int(part[0] - '1'); n < len(arguments) && len(arguments[n]) > 0 {
				argument = slices.Clone(arguments[n])
			}
			out.inner, part = append(out.inner, token{kind: group, text: "(", inner: argument, closer: ")"}), part[1:]
		}
		out.inner = append(out.inner, token{text: part})
	}
	return out
}

func (r translator) rewrite(in []token) (out []token) {
	in = unqualify(in)
	selecting := false // The tokens are those of a select list.
	for i := 0; i < len(in); i++ {
		t, next, last := in[i], at(in, i+1), at(out, len(out)-1)
		switch {
		case t.kind == group:
			t.inner = r.rewrite(t.inner)
		case t.is("=") && last.kind != symbol && next.is("any") && len(at(in, i+2).inner) == 1 && in[i+2].inner[0].isPlainLiteral():
			if list, ok := inList(in[i+2].inner[0]); ok {
				t, i = list, i+2
			}
		case t.is("pg_settings") && last.is("from"):
			t = expand("SELECT key AS name, value AS setting FROM (SELECT unnest(map_entries(%1), recursive := true))", []token{text(r.allSettings())})
		case t.is("::") && mayRewrite(next, at(in, i+2)):
			start := operandStart(out)
			if whole, length := cast(out[start:], in[i+1:]); length > 0 {
				t, out, i = whole, out[:start], i+length
			}
		case t.is("cast") && next.is("("):
			if as := slices.IndexFunc(next.inner, func(t token) bool { return t.is("as") }); as >= 0 {
				operand, typ := r.rewrite(next.inner[:as]), unqualify(next.inner[as+1:])
				whole, length := cast(operand, typ)
				if length == 0 || length < len(typ) {
					next.inner = slices.Concat(operand, next.inner[as:as+1], typ)
					out, whole = append(out, t), next
				}
				t, i = whole, i+1
			}
		case t.is("operator") && next.is("(") && at(next.inner, 0).is("pg_catalog"):
			t, i = text(render(unqualify(next.inner))), i+1
		case t.is("collate") && (next.is("default") || next.is(`"default"`) || next.is(`"C"`)):
			i++
			continue
		case r.catalog && (t.kind == literal || t.kind == param) && (last.is("like") || last.is("ilike")) && !next.is("escape") && !next.is("::") && !next.is("|"):
			out, t = append(out, t), text(`ESCAPE '\'`) // DuckDB has none by default.
		case r.catalog && t.kind == literal && last.is("=") && !next.is("::"):
			t = arrayLiteral(t, pgtype.TextArrayOID)
		case t.is("select") || t.is("from"):
			selecting = t.is("select")
		case t.kind == word && !last.is(".") && !last.is("as"):
			t, i = r.call(in, i, selecting && (last.is("select") || last.is(",")))
		}
		out = append(out, t)
	}
	return out
}

// unqualify drops "pg_catalog.", where all of PostgreSQL's tables, functions and types are found without it.
func unqualify(in []token) (out []token) {
	for i := 0; i < len(in); i++ {
		t := in[i]
		if next := at(in, i+2); t.isName() && at(in, i+1).is(".") && (t.value() == "pg_catalog" || t.is("information_schema") && next.is("_pg_expandarray")) && next.text != "" {
			next.space = t.space + " "
			t, i = next, i+2
		}
		out = append(out, t)
	}
	return out
}

// call rewrites the function at in[i], if it is PostgreSQL's, and returns the index of its last token.
func (r translator) call(in []token, i int, beginsColumn bool) (token, int) {
	name, end := in[i].value(), i
	var arguments [][]token
	if at(in, i+1).is("(") {
		end++
	} else if !slices.Contains(bareFunctions, name) {
		return in[i], i
	}
	if name == "json_build_object" || name == "jsonb_build_object" {
		return jsonObject(split(r.rewrite(in[end].inner), ",")), end
	}
	template, known := functions[name]
	value, isValue := r.value(name)
	if !known && !isValue {
		return in[i], i
	}
	if end > i {
		arguments = split(r.rewrite(in[end].inner), ",")
	}
	if isValue {
		arguments = append([][]token{{text(value)}}, arguments...)
	}
	if !known {
		template = "%1"
	}
	out := expand(template, arguments...)
	if after := at(in, end+1); beginsColumn && (after.text == "" || after.is(",") || after.is("from")) {
		out.closer += ` AS "` + name + `"`
	}
	return out, end
}

// jsonObject hides parameters in subqueries, or DuckDB could not tell the result's type.
func jsonObject(arguments [][]token) token {
	out := token{kind: group, space: " ", text: "json_object(", closer: ")"}
	for i, argument := range arguments {
		if i > 0 {
			out.inner = append(out.inner, text(","))
		}
		if countParams(argument) > 0 {
			argument = []token{expand("SELECT %1", argument)}
		}
		out.inner = append(out.inner, argument...)
	}
	return out
}

// inList rewrites = ANY('{a,b}'), so that each element takes the type of its place.
func inList(array token) (token, bool) {
	elements, ok := readTextArray([]byte(array.value()))
	if len(elements) == 0 {
		return text("= ANY([])"), ok
	}
	items := make([]string, len(elements))
	for i, element := range elements {
		if items[i] = "NULL"; element != nil {
			items[i] = quoteText(string(element))
		}
	}
	return text("IN (" + strings.Join(items, ", ") + ")"), true
}

// operandStart finds the expression that a :: after these tokens would cast.
func operandStart(tokens []token) int {
	i := max(len(tokens)-1, 0)
	for i > max(0, len(tokens)-maxDepth) {
		switch t, before := tokens[i], tokens[i-1]; {
		case i > 1 && (before.is(".") || before.is("::")):
			i -= 2
		case t.is("[") && (before.kind == group || before.isName() && !isKeyword(before)),
			t.is("(") && t.space == "" && before.isName() && !isKeyword(before):
			i--
		default:
			return i
		}
	}
	return i
}

func isKeyword(t token) bool {
	return slices.ContainsFunc([]string{"select", "where", "and", "or", "not", "when", "then", "else", "on", "by", "in", "as", "distinct"}, t.is)
}

// mayRewrite spares the search for the operand of most casts.
func mayRewrite(typ, after token) bool {
	_, isReference := references[typ.value()]
	return isReference || typeAliases[typ.value()] != "" || typ.is("bytea") || typ.is(`"char"`) || after.is("[")
}

// cast rewrites one to the type that rest begins with, and returns how many tokens that has, or 0 to leave it.
func cast(operand, rest []token) (out token, length int) {
	first, typ := at(operand, 0), at(rest, 0)
	if !typ.isName() || len(operand) == 0 {
		return out, 0
	}
	name, isList := typ.value(), at(rest, 1).is("[")
	if typ.kind == quoted && name == "char" {
		name = "name"
	}
	constant := first.constant || first.kind == literal || first.kind == param
	lookup, isReference := references[name]
	switch {
	case isList:
		list := first
		if oid := uint32(pgtype.TextArrayOID); len(operand) == 1 {
			if name == "bytea" {
				oid = pgtype.ByteaArrayOID
			}
			list = arrayLiteral(first, oid)
		}
		if list.text == first.text && typeAliases[name] == "" {
			return out, 0
		}
		operand = append([]token{list}, operand[1:]...)
		return token{kind: group, space: " ", text: "CAST(", inner: append(operand, text("AS "+cmp.Or(typeAliases[name], typ.text)), rest[1]), closer: ")"}, 2
	case name == "bytea" && len(operand) == 1 && first.isPlainLiteral(): // DuckDB would read \x0102 as three bytes.
		data, ok := readBytea(first.value())
		if !ok {
			return out, 0
		}
		out = expand(fmt.Sprintf("from_hex('%x')", data))
	case isReference && constant:
		out = expand(lookup.oid, operand)
	case isReference:
		out = expand(lookup.name, operand)
	case typeAliases[name] != "":
		out = expand("%1::"+typeAliases[name], operand)
	default:
		return out, 0
	}
	out.constant = constant && !isReference
	return out, 1
}

// arrayLiteral turns '{a,b}' into the literal that DuckDB reads as that list, and leaves anything else.
func arrayLiteral(t token, oid uint32) token {
	if !t.isPlainLiteral() {
		return t
	}
	if p, err := decodeParam(oid, true, false, []byte(t.value()), unpaid); err == nil {
		t.text = quoteText(p.Text)
	}
	return t
}
