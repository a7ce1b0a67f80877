package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parseYAML returns the file's one document, or nil if it has none.
func parseYAML(data []byte) (*yaml.Node, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, place{line: 1}.errorf("the file is not text: %w", err)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, place{line: i + 1}.errorf("the file is not UTF-8; save it as UTF-8")
		}
		if pastedSpace.MatchString(line) {
			return nil, place{line: i + 1}.errorf("the line holds a no-break or zero-width space, as text copied from a page may; retype its spaces")
		}
	}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, explainSyntax(err, lines)
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, place{line: document.Line}.errorf("a second YAML document begins here; remove the --- and join the two")
		}
		root = document.Content[0]
	}
}

var (
	pastedSpace  = regexp.MustCompile(`^[^#"']*[\x{a0}\x{202f}\x{200b}\x{feff}]`)
	unknownAlias = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	syntaxError  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

	// syntaxCauses are mistakes that the parser reports obscurely, or on another line.
	syntaxCauses = []struct {
		pattern *regexp.Regexp
		advice  string
	}{
		{regexp.MustCompile("^```"), "the line is a Markdown fence; remove it, and its twin"},
		{regexp.MustCompile(`^ *\t\s*[^\s#]`), "the line is indented with a tab; YAML needs spaces"},
		{regexp.MustCompile(`^[^#"']*[“”‘’]`), curlyQuotes},
		{regexp.MustCompile(`^[^#"']*[\[{][^#"']*\$\{`), `inside [ ] or { }, a variable needs quotes: "${NAME}"`},
		{regexp.MustCompile(`^[^#"']*[\s\[,]\*([^\w]|$)`), `a glob that starts with * needs quotes: "*.orders"`},
		{regexp.MustCompile(`^[^#"']*: +\{\w+\}[^\s,}\]]`), `a value that starts with { needs quotes: "{topic}_raw"`},
	}
)

const curlyQuotes = `curly quotes are not quotes in YAML; retype them as "`

func explainSyntax(err error, lines []string) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(parts[1])
	for i := max(reported-1, 0); i < len(lines); i++ {
		for _, cause := range syntaxCauses {
			if cause.pattern.MatchString(lines[i]) {
				return place{line: i + 1}.errorf("%s", cause.advice)
			}
		}
	}
	if alias := unknownAlias.FindStringSubmatch(parts[2]); alias != nil { // Its name may be a password.
		at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "*"+alias[1]) })
		return place{line: max(at+1, 1)}.errorf("the alias has no anchor before it; a value that starts with * needs quotes")
	}
	return place{line: max(reported, 1)}.errorf("not valid YAML: %s", parts[2])
}

// ErrUnset marks a file that names an environment variable which is not set.
var ErrUnset = errors.New("is not set")

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// expand replaces ${NAME}, ${NAME:-default} and $$. What it puts in is not expanded again.
func expand(text string, lookupEnv func(string) (string, bool)) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if !strings.HasPrefix(after, "{") {
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
			continue
		}
		reference, rest, closed := strings.Cut(after[1:], "}")
		name, fallback, hasFallback := strings.Cut(reference, ":-")
		if !closed || !variableName.MatchString(name) || strings.Contains(fallback, "${") {
			return "", errors.New("a variable is written ${NAME} or ${NAME:-default}; write $$ for a plain $")
		}
		value, set := lookupEnv(name)
		if value == "" && hasFallback {
			value = fallback
		} else if !set {
			return "", fmt.Errorf("the environment variable %s %w; set it, or write ${%s:-default}", name, ErrUnset, name)
		}
		out.WriteString(value)
		text = rest
	}
}
