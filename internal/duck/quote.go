package duck

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Fold returns the form in which DuckDB compares names: only ASCII has case.
func Fold(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}

// QuoteName spells the name of a table or a column in SQL.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// QuoteList spells texts as a list in SQL.
func QuoteList(texts []string) string { return quoteList(texts) }

func quoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quoteText(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

var globEscaper = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

// escapeGlob returns the pattern that matches only path. DuckDB takes every path as a pattern.
func escapeGlob(path string) string { return globEscaper.Replace(path) }

// uniqueNames returns names for fields that DuckDB can tell apart. Of names
// that differ only in case, the later ones get a suffix that no field has.
func uniqueNames(fields []arrow.Field) []string {
	names, taken := make([]string, len(fields)), make(map[string]bool, len(fields))
	var clashes []int
	for i, f := range fields {
		names[i] = strings.ReplaceAll(strings.ToValidUTF8(f.Name, "_"), "\x00", "_")
		if names[i] == "" || taken[Fold(names[i])] {
			clashes = append(clashes, i)
		}
		taken[Fold(names[i])] = true
	}
	for _, i := range clashes {
		base := names[i]
		for n := 1; taken[Fold(names[i])]; n++ {
			names[i] = fmt.Sprint(base, "_", n)
		}
		taken[Fold(names[i])] = true
	}
	return names
}
