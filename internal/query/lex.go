package query

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Nothing that confines a query rests on this lexer: what DuckDB runs is checked on DuckDB's own syntax tree.

type tokenKind uint8

const (
	blankToken  tokenKind = iota // Space or a comment.
	wordToken                    // A keyword, a name or a number.
	stringToken                  // In any of its quotes.
	quotedToken                  // A name in double quotes.
	paramToken                   // $1, ? or ?1.
	symbolToken                  // Any other byte.
	openToken                    // A quote or comment that does not end.
)

type token struct {
	kind  tokenKind
	text  string
	start int
}

func (t token) end() int { return t.start + len(t.text) }

// is compares a keyword or symbol.
func (t token) is(text string) bool { return strings.EqualFold(t.text, text) }

// value returns a token's text without its quotes.
func (t token) value() string {
	switch quote := t.text[:1]; {
	case t.kind != stringToken && t.kind != quotedToken:
		return t.text
	case quote == "$":
		tag := dollarTag(t.text)
		return t.text[len(tag) : len(t.text)-len(tag)]
	case quote == "e" || quote == "E":
		return escapes.Replace(t.text[2 : len(t.text)-1])
	default:
		return strings.ReplaceAll(t.text[1:len(t.text)-1], quote+quote, quote)
	}
}

var escapes = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")

// tokens yields all but space and comments.
func tokens(sql string) iter.Seq[token] {
	return func(yield func(token) bool) {
		for at := 0; at < len(sql); {
			kind, n := scan(sql[at:])
			if kind != blankToken && !yield(token{kind, sql[at : at+n], at}) {
				return
			}
			at += n
		}
	}
}

// firstTokens returns n tokens, of which those past the end are empty.
func firstTokens(sql string, n int) []token {
	first := make([]token, 0, n)
	for t := range tokens(sql) {
		if first = append(first, t); len(first) == n {
			break
		}
	}
	return first[:n]
}

// scan returns the kind and length of the token that s begins with.
func scan(s string) (tokenKind, int) {
	switch r, size := utf8.DecodeRuneInString(s); {
	case isSpace(r):
		return blankToken, size
	case strings.HasPrefix(s, "--"):
		return blankToken, spanOf(s, func(r rune) bool { return r != '\n' && r != '\r' })
	case strings.HasPrefix(s, "/*"):
		return scanComment(s)
	case r == '\'':
		return scanQuoted(s, 0, stringToken)
	case r == '"':
		return scanQuoted(s, 0, quotedToken)
	case (r == 'e' || r == 'E') && strings.HasPrefix(s[1:], "'"):
		return scanQuoted(s, 1, stringToken)
	case r == '?' || r == '$' && len(s) > 1 && isDigit(rune(s[1])):
		return paramToken, 1 + spanOf(s[1:], isDigit)
	case dollarTag(s) != "":
		tag := dollarTag(s)
		if n := strings.Index(s[len(tag):], tag); n >= 0 {
			return stringToken, n + 2*len(tag)
		}
		return openToken, len(s)
	case isDigit(r):
		return wordToken, spanOf(s, isDigit)
	case isLetter(r):
		return wordToken, spanOf(s, func(r rune) bool { return isLetter(r) || isDigit(r) || r == '$' })
	}
	return symbolToken, 1
}

// scanQuoted takes the quote at s[at]. After a prefix, a backslash escapes.
func scanQuoted(s string, at int, kind tokenKind) (tokenKind, int) {
	for i := at + 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && at > 0, s[i] == s[at] && i+1 < len(s) && s[i+1] == s[at]:
			i++
		case s[i] == s[at]:
			return kind, i + 1
		}
	}
	return openToken, len(s)
}

func scanComment(s string) (tokenKind, int) {
	for i, depth := 0, 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			i, depth = i+1, depth+1
		case "*/":
			if i, depth = i+1, depth-1; depth == 0 {
				return blankToken, i + 1
			}
		}
	}
	return openToken, len(s)
}

// dollarTag returns the $$ or $tag$ that s begins with, or "".
func dollarTag(s string) string {
	if s[0] != '$' {
		return ""
	}
	if n := 1 + spanOf(s[1:], func(r rune) bool { return isLetter(r) || isDigit(r) }); strings.HasPrefix(s[n:], "$") {
		return s[:n+1]
	}
	return ""
}

func spanOf(s string, in func(rune) bool) int { return len(s) - len(strings.TrimLeftFunc(s, in)) }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isLetter(r rune) bool {
	return r == '_' || 'a' <= r|0x20 && r|0x20 <= 'z' || (r < ' ' || r > '~') && !isSpace(r)
}

func isSpace(r rune) bool {
	return r == ' ' || '\t' <= r && r <= '\r' || r >= utf8.RuneSelf && (unicode.Is(unicode.Zs, r) && r != 0x1680 || 0x200b <= r && r <= 0x200f || r == 0x2060 || r == 0xfeff)
}

// statementSpans yields where each statement's first token starts and its last one ends.
func statementSpans(sql string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start, end := 0, 0
		for t := range tokens(sql) {
			switch {
			case t.text != ";" && start == end:
				start, end = t.start, t.end()
			case t.text != ";":
				end = t.end()
			case start < end && !yield(start, end):
				return
			default:
				start = end
			}
		}
		if start < end {
			yield(start, end)
		}
	}
}

// Split returns the statements of a text, without their semicolons and the comments around them. None is empty.
func Split(sql string) (statements []string) {
	for start, end := range statementSpans(sql) {
		statements = append(statements, sql[start:end])
	}
	return statements
}

// Complete reports whether a text ends with a semicolon that is outside quotes and comments.
func Complete(sql string) (complete bool) {
	for t := range tokens(sql) {
		complete = t.text == ";"
	}
	return complete
}

// OneLine returns a text with one space wherever it had space or comments. Quotes keep their line breaks.
func OneLine(sql string) string {
	var line strings.Builder
	end := 0
	for t := range tokens(sql) {
		if t.start > end && end > 0 {
			line.WriteByte(' ')
		}
		line.WriteString(t.text)
		end = t.end()
	}
	return line.String()
}
