package pgwire

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

const maxDepth = 1000

type tokenKind uint8

const (
	symbol tokenKind = iota // An operator, punctuation, or what cannot be read.
	word
	quoted // A name in double quotes.
	literal
	number
	param
	group // Brackets and what is in them, or a rewritten expression.
)

// token is a piece of SQL. Rendering tokens gives their text back, less the space at its end.
type token struct {
	kind        tokenKind
	space, text string // The space has the comments before it.
	inner       []token
	closer      string
	// constant is set on a rewritten cast of a literal or parameter.
	constant bool
}

// at returns an empty symbol beyond either end.
func at(tokens []token, i int) token {
	if i < 0 || i >= len(tokens) {
		return token{}
	}
	return tokens[i]
}

// is compares a word, a symbol or a group's opening bracket.
func (t token) is(text string) bool { return strings.EqualFold(t.text, text) }

func (t token) isName() bool { return t.kind == word || t.kind == quoted }

// isPlainLiteral is true of a string in single quotes, without escapes.
func (t token) isPlainLiteral() bool { return t.kind == literal && t.text[0] == '\'' }

// value folds a word, and takes the quotes off a name or a plain literal.
func (t token) value() string {
	if t.kind == quoted || t.isPlainLiteral() {
		quote := t.text[:1]
		return strings.ReplaceAll(t.text[1:len(t.text)-1], quote+quote, quote)
	}
	return duck.Fold(t.text)
}

// lex leaves faults of syntax for the engine to report.
func lex(sql string) ([]token, error) {
	if !utf8.ValidString(sql) {
		return nil, errorf(characterNotInEncoding, "the query is not valid UTF-8; set the client's encoding to UTF8")
	}
	open := []token{{}}
	closeGroup := func(closer string) {
		last := open[len(open)-1]
		last.closer, open = closer, open[:len(open)-1]
		open[len(open)-1].inner = append(open[len(open)-1].inner, last)
	}
	for {
		start := spaceLength(sql)
		if start == len(sql) {
			break
		}
		kind, length := scan(sql[start:])
		t := token{kind: kind, space: sql[:start], text: sql[start : start+length]}
		switch sql = sql[start+length:]; {
		case t.text == "(" || t.text == "[" || t.text == "{":
			t.kind = group
			if open = append(open, t); len(open) > maxDepth {
				return nil, errorf(programLimitExceeded, "the query has brackets more than %d deep", maxDepth)
			}
		case len(open) > 1 && (t.text == ")" || t.text == "]" || t.text == "}"):
			closeGroup(t.space + t.text)
		default:
			open[len(open)-1].inner = append(open[len(open)-1].inner, t)
		}
	}
	for len(open) > 1 {
		closeGroup("")
	}
	return open[0].inner, nil
}

// spaceLength counts white space and comments, but not a comment without an end.
func spaceLength(sql string) int {
	for i := 0; ; {
		switch rest := sql[i:]; {
		case rest != "" && strings.IndexByte(" \t\r\n\f\v", rest[0]) >= 0:
			i++
		case strings.HasPrefix(rest, "--"):
			end := strings.IndexAny(rest, "\r\n")
			if end < 0 {
				return len(sql)
			}
			i += end
		case strings.HasPrefix(rest, "/*"):
			end := 2
			for depth := 1; depth > 0; end++ {
				switch {
				case end >= len(rest):
					return i
				case strings.HasPrefix(rest[end:], "/*"):
					depth, end = depth+1, end+1
				case strings.HasPrefix(rest[end:], "*/"):
					depth, end = depth-1, end+1
				}
			}
			i += end
		default:
			return i
		}
	}
}

var dollarTag = regexp.MustCompile(`^\$([A-Za-z_\x{80}-\x{10ffff}][\w\x{80}-\x{10ffff}]*)?\$`)

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }

// scan measures the token that sql begins with. One without an end takes all the rest.
func scan(sql string) (tokenKind, int) {
	while := func(belongs func(byte) bool) int {
		i := 1
		for i < len(sql) && belongs(sql[i]) {
			i++
		}
		return i
	}
	switch first, second := sql[0], sql[min(1, len(sql)-1)]; {
	case first == '\'':
		return scanQuoted(sql, 0, literal)
	case first == '"':
		return scanQuoted(sql, 0, quoted)
	case first|0x20 == 'e' && second == '\'':
		return scanQuoted(sql, 1, literal)
	case isLetter(first):
		return word, while(func(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' })
	case isDigit(first):
		return number, while(func(c byte) bool { return isDigit(c) || c == '.' })
	case first == '$' && isDigit(second):
		return param, while(isDigit)
	case first == '$':
		if tag := dollarTag.FindString(sql); tag != "" {
			if end := strings.Index(sql[len(tag):], tag); end >= 0 {
				return literal, end + 2*len(tag)
			}
			return symbol, len(sql)
		}
	case strings.HasPrefix(sql, "/*"):
		return symbol, len(sql)
	case strings.HasPrefix(sql, "::"):
		return symbol, 2
	}
	return symbol, 1
}

// scanQuoted takes backslashes as escapes if there is a prefix before the quote.
func scanQuoted(sql string, prefix int, kind tokenKind) (tokenKind, int) {
	for quote, i := sql[prefix], prefix+1; i < len(sql); i++ {
		switch {
		case sql[i] == '\\' && prefix > 0, sql[i] == quote && i+1 < len(sql) && sql[i+1] == quote:
			i++
		case sql[i] == quote:
			return kind, i + 1
		}
	}
	return symbol, len(sql)
}

// render gives up on a text that is too long for the engine, which then says so.
func render(tokens []token) string { return string(appendTokens(nil, tokens)) }

func appendTokens(dst []byte, tokens []token) []byte {
	for _, t := range tokens {
		if len(dst) > query.MaxSQLBytes {
			break
		}
		dst = append(appendTokens(append(append(dst, t.space...), t.text...), t.inner), t.closer...)
	}
	return dst
}

// split returns at least one part.
func split(tokens []token, separator string) (parts [][]token) {
	start := 0
	for i, t := range tokens {
		if t.is(separator) {
			parts, start = append(parts, tokens[start:i:i]), i+1
		}
	}
	return append(parts, tokens[start:])
}

// countParams returns the highest n of any $n that a client can bind.
func countParams(tokens []token) (count int) {
	for _, t := range tokens {
		if t.kind == param {
			if n, err := strconv.Atoi(t.text[1:]); err == nil && n <= query.MaxParams {
				count = max(count, n)
			}
		}
		count = max(count, countParams(t.inner))
	}
	return count
}

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
