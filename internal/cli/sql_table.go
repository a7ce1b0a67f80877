package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/tarnstream/tarn/internal/api"
)

// maxSQLColumnWidth keeps one huge value from padding every row. A longer one is printed whole, out of line.
const maxSQLColumnWidth = 120

func writeSQLTable(to io.Writer, t *api.QueryResultTable) error {
	names := t.DataSchema.ColumnNames
	lines, numeric := make([][]string, 1, 1+len(t.Rows)), make([]bool, len(names))
	for i, name := range names {
		lines[0] = append(lines[0], escapeForTerminal(name))
		numeric[i] = slices.Contains([]string{"INT", "LONG", "FLOAT", "DOUBLE", "BIG_DECIMAL"}, t.DataSchema.ColumnDataTypes[i])
	}
	for row := range t.Rows {
		line := make([]string, len(names))
		for i := range line {
			cell, err := t.PlainCell(row, i)
			if err != nil {
				return err
			}
			line[i] = escapeForTerminal(sqlCellText(cell))
		}
		lines = append(lines, line)
	}
	w := bufio.NewWriter(to) // It reports the first error at Flush.
	widths, rule := make([]int, len(names)), make([]string, len(names))
	for i := range widths {
		for _, line := range lines {
			widths[i] = max(widths[i], min(terminalCells(line[i]), maxSQLColumnWidth))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	writeSQLLine(w, lines[0], widths, numeric)
	writeSQLLine(w, rule, widths, numeric)
	for _, line := range lines[1:] {
		writeSQLLine(w, line, widths, numeric)
	}
	if len(t.Rows) == 1 {
		_, _ = w.WriteString("(1 row)\n")
	} else {
		_, _ = fmt.Fprintf(w, "(%d rows)\n", len(t.Rows))
	}
	return w.Flush()
}

// sqlCellText returns a string's own text, and any other value's JSON.
func sqlCellText(cell json.RawMessage) (text string) {
	if string(cell) == "null" {
		return "NULL"
	}
	if cell[0] != '"' || json.Unmarshal(cell, &text) != nil {
		return string(cell)
	}
	return text
}

func writeSQLLine(w *bufio.Writer, texts []string, widths []int, alignRight []bool) {
	for i, text := range texts {
		padding := strings.Repeat(" ", max(0, widths[i]-terminalCells(text)))
		switch {
		case alignRight[i]:
			text = padding + text
		case i < len(texts)-1:
			text += padding
		}
		if i > 0 {
			_, _ = w.WriteString("  ")
		}
		_, _ = w.WriteString(text)
	}
	_ = w.WriteByte('\n')
}

// escapeForTerminal spells out the characters that would move the cursor or reorder the line.
func escapeForTerminal(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if movesCursor(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// escapeLines is escapeForTerminal for a message of several lines.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = escapeForTerminal(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

func movesCursor(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// terminalCells returns how wide text is on a terminal.
func terminalCells(text string) int {
	cells := 0
	for _, r := range text {
		switch {
		case r <= unicode.MaxLatin1:
			cells++
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case width.LookupRune(r).Kind() == width.EastAsianWide, width.LookupRune(r).Kind() == width.EastAsianFullwidth:
			cells += 2
		default:
			cells++
		}
	}
	return cells
}
