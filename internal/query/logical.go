package query

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/tarnstream/tarn/internal/duck"
)

// LogicalTables gives names to unions of tables, each a list of names and globs.
type LogicalTables map[string][]string

// Validate refuses what is wrong whatever tables there are.
func (l LogicalTables) Validate() error {
	names := slices.Sorted(maps.Keys(l))
	for i, name := range names {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) }) {
			return fmt.Errorf("%q cannot name a table: use only letters, digits and _", name)
		}
		if j := slices.IndexFunc(names[:i], sameName(name)); j >= 0 {
			return fmt.Errorf("%q and %q differ only in case, which SQL ignores; rename one", names[j], name)
		}
		if len(l[name]) == 0 {
			return fmt.Errorf("%q has no parts; list the tables that it is the union of", name)
		}
		for _, part := range l[name] {
			if _, err := path.Match(part, ""); err != nil || part == "" {
				return fmt.Errorf("%q: the part %q is neither a table's name nor a glob such as orders_*", name, part)
			}
			if slices.ContainsFunc(names, sameName(part)) {
				return fmt.Errorf("%q: the part %q is a logical table too; list the tables that hold the rows", name, part)
			}
		}
	}
	return nil
}

func isNameRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// parts returns the tables that hold the rows of a table that the user sees: itself, unless it is logical.
func (d *directory) parts(name string) (parts []string, _ error) {
	patterns, logical := d.options.LogicalTables[name]
	if d.clashes(name) {
		return nil, errorf(Invalid, "%q names both a table and a logical table; rename the latter under query.logical_tables", name)
	}
	if !logical {
		return []string{name}, nil
	}
	for _, pattern := range patterns {
		matches := d.match(pattern)
		if len(matches) == 0 && !isGlob(pattern) {
			return nil, errorf(Invalid, "logical table %q: %s does not exist; wait for its first record, or correct query.logical_tables", name, d.mention(pattern))
		}
		for _, part := range matches {
			if d.clashes(part) {
				return nil, errorf(Invalid, "logical table %q: %s has the name of a logical table; rename that under query.logical_tables", name, d.mention(part))
			}
			if !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	if len(parts) == 0 {
		return nil, errorf(Invalid, "logical table %q has no parts yet; wait for their first records, or correct query.logical_tables", name)
	}
	return parts, nil
}

func (d *directory) clashes(name string) bool {
	same := sameName(name)
	return slices.ContainsFunc(d.logical, same) && slices.ContainsFunc(d.physical, same)
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, `*?[\`) }

func (d *directory) match(pattern string) (tables []string) {
	if !isGlob(pattern) {
		if i := indexOfName(d.physical, pattern); i >= 0 {
			return d.physical[i : i+1]
		}
		return nil
	}
	for _, name := range d.physical {
		if matched, _ := path.Match(duck.Fold(pattern), duck.Fold(name)); matched && (d.options.Reserved == nil || !d.options.Reserved(name)) {
			tables = append(tables, name)
		}
	}
	return tables
}

// mention names a part only to a user who sees it.
func (d *directory) mention(part string) string {
	if d.user.Sees(part) {
		return fmt.Sprintf("its part %q", part)
	}
	return "one of its parts"
}
