package pinot

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	jodaLetters = map[string]string{
		"y": "%Y", "yyyy": "%Y", "Y": "%Y", "YYYY": "%Y", "yy": "%y", "YY": "%y", "xxxx": "%G", "ww": "%V", "e": "%u",
		"M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%-d", "dd": "%d", "D": "%-j", "DDD": "%j",
		"E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "a": "%p", "aa": "%p",
		"H": "%-H", "HH": "%H", "h": "%-I", "hh": "%I", "m": "%-M", "mm": "%M", "s": "%-S", "ss": "%S", "SSS": "%g", "SSSSSS": "%f",
		"Z": "%z", "ZZ": "%:z",
	}
	jodaQuoted = regexp.MustCompile(`^'((?:[^']|'')+)'`)
)

// joda returns a Joda-Time pattern as pieces of strftime's: fields, and text.
func (c *call) joda(pattern string) (pieces []string) {
	for rest := pattern; rest != ""; {
		n, piece := 1, strings.ReplaceAll(rest[:1], "%", "%%")
		switch letter := rest[0] | 0x20; {
		case strings.HasPrefix(rest, "''"):
			n = 2
		case rest[0] == '\'':
			m := jodaQuoted.FindStringSubmatch(rest)
			if m == nil {
				c.fail("the pattern %q has a quote that is not closed", pattern)
				return nil
			}
			n, piece = len(m[0]), strings.NewReplacer("''", "'", "%", "%%").Replace(m[1])
		case 'a' <= letter && letter <= 'z':
			n = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			if piece = jodaLetters[rest[:n]]; piece == "" {
				c.fail("%q in the pattern %q is not supported; put plain text in quotes, or use strftime or strptime", rest[:n], pattern)
			}
		}
		pieces, rest = append(pieces, piece), rest[n:]
	}
	return pieces
}

func (c *call) format(millis, pattern, zone string) string {
	clock := local(millis, zone)
	var parts []string
	run := ""
	flush := func() {
		if run != "" {
			parts, run = append(parts, fmt.Sprintf("strftime(%s, %s)", clock, quote(run))), ""
		}
	}
	for _, piece := range c.joda(pattern) {
		if piece != "%z" && piece != "%:z" {
			run += piece
			continue
		}
		if flush(); len(parts) > 8 {
			c.fail("the pattern %q has too many offsets", pattern)
			return ""
		}
		// strftime knows no zone but the session's.
		offset := fmt.Sprintf("(epoch_ms(%s) - (%s))", clock, millis)
		parts = append(parts, fmt.Sprintf("CASE WHEN %s < 0 THEN '-' ELSE '+' END || strftime(epoch_ms(abs(%[1]s)), '%%H%s%%M')", offset, strings.Trim(piece, "%z")))
	}
	flush()
	return strings.Join(parts, " || ")
}

// parse reads the first argument, and gives milliseconds.
func (c *call) parse(strptime, pattern, zone string) string {
	text, layout, has := "a0::VARCHAR", "", map[string]bool{}
	for _, piece := range c.joda(pattern) {
		if piece == "%:z" {
			piece = "%z"
		}
		layout, has[piece] = layout+piece, true
	}
	if has["%y"] || (has["%I"] || has["%-I"]) && !has["%p"] {
		c.fail("the pattern %q is ambiguous; write yyyy for yy, and HH for hh without a", pattern)
	}
	if has["%z"] {
		text, zone = "regexp_replace("+text+", 'Z$', '+00')", ""
	}
	if !has["%Y"] && !has["%G"] {
		text, layout = "'1970 ' || "+text, "%Y "+layout
	}
	return instant(fmt.Sprintf("%s(%s, %s)", strptime, text, quote(layout)), zone)
}
