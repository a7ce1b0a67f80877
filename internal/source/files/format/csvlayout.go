package format

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	sampleRows   = 200
	sampleBytes  = 1 << 20
	maxTitleRows = 20
)

// layout is where the table is in a file, as its first rows show.
type layout struct {
	dialect
	skipLines int
	firstLine int64    // Of the header, or else of the first row; any above it are titles or comments.
	header    [][]byte // Nil if there is none.
	unitsLine int64    // Of a row of units under the header, or 0.
	// A row has from minWidth to width cells, or padded, of which those past width are empty.
	minWidth, width, padded int
	fitting, sampled        int // Counts of rows.
}

// findLayout tries each delimiter, and takes the one under which most rows are as wide as the first.
func findLayout(t *text, s CSV) (best layout, _ error) {
	w, err := t.window()
	if err != nil {
		return best, err
	}
	base := layout{dialect: dialect{quote: s.quote(), escape: s.escape(), keepSpaces: s.KeepSpaces}, skipLines: s.SkipLines}
	// In a tie the rarer character wins, since commas are in numbers and in text too.
	candidates, alone := "\t;,|", byte(',')
	if ext := extension(t.Name); ext == ".tsv" || ext == ".tab" {
		alone = '\t'
	}
	if hint := bytes.Trim(w.rest[:lineEnd(w.rest)], `"`); len(hint) == len("sep=;") && bytes.EqualFold(hint[:4], []byte("sep=")) {
		candidates, base.skipLines = string(hint[4:]), max(s.SkipLines, 1)
	}
	if s.Delimiter != "" {
		candidates = s.delimiter()
	}
	for i := range len(candidates) {
		l := base
		l.delimiter = candidates[i]
		sample, err := l.sample(t)
		if err != nil {
			return best, err
		}
		l.fit(sample, s)
		if len(candidates) == 1 || l.width > 1 && (best.width <= 1 || l.fitting*best.sampled > best.fitting*l.sampled) || best.width <= 1 && l.delimiter == alone {
			best = l
		}
	}
	return best, nil
}

func (l *layout) scanner(t *text) (*csvScanner, error) {
	w, err := t.window()
	for i := 0; i < l.skipLines && err == nil && len(w.rest) > 0; i++ {
		if _, err = w.dropLine(); err == nil && len(w.rest) == 0 {
			err = w.more()
		}
	}
	return &csvScanner{dialect: l.dialect, w: w}, err
}

// sampleRow is a row that is not blank.
type sampleRow struct {
	row
	beforeBlank bool
}

func (l *layout) sample(t *text) (sample []sampleRow, _ error) {
	s, err := l.scanner(t)
	for sizeBytes := 0; err == nil && len(sample) < sampleRows && (sizeBytes < sampleBytes || len(sample) < 2); {
		var r *row
		switch r, err = s.next(); {
		case err != nil:
		case !r.isBlank():
			kept := row{piece: piece{line: r.line, cause: r.cause}}
			for _, cell := range r.cells {
				kept.cells = append(kept.cells, bytes.Clone(cell))
			}
			sample, sizeBytes = append(sample, sampleRow{row: kept}), sizeBytes+len(r.raw)
		case len(sample) > 0:
			sample[len(sample)-1].beforeBlank = true
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return sample, err
}

func (l *layout) fit(sample []sampleRow, s CSV) {
	l.sampled = len(sample)
	sample = sample[commentRows(sample):]
	if s.Header == nil && s.SkipLines == 0 {
		sample = sample[titleRows(sample):]
	}
	if len(sample) == 0 || sample[0].cause != nil {
		return
	}
	first := sample[0]
	l.firstLine, l.width, l.minWidth = first.line, len(first.cells), len(first.cells)
	if s.Header == nil && isHeader(first.cells, sample[1:]) || s.Header != nil && *s.Header {
		l.header, l.minWidth = first.cells, first.span()
		if len(sample) > 3 && s.Header == nil && isUnits(sample[1].cells, sample[2:]) {
			l.unitsLine = sample[1].line
		}
	}
	// One row with a delimiter too many may have it anywhere, but if most have, it is at their end.
	if usual := usualWidth(sample[1:]); usual > l.width {
		l.padded = usual
	}
	for i := range sample {
		if sample[i].cause == nil && l.fits(&sample[i].row) {
			l.fitting++
		}
	}
}

func (l *layout) fits(r *row) bool {
	return len(r.cells) >= l.minWidth && len(r.cells) <= l.width || len(r.cells) == l.padded && r.span() <= l.width
}

func (r *row) isComment() bool { return len(r.cells) > 0 && bytes.HasPrefix(r.cells[0], []byte("#")) }

// span counts the cells up to the last that is not empty.
func (r *row) span() int {
	n := len(r.cells)
	for n > 0 && len(r.cells[n-1]) == 0 {
		n--
	}
	return n
}

func usualWidth(sample []sampleRow) (usual int) {
	counts := map[int]int{}
	for _, r := range sample {
		if n := len(r.cells); r.cause == nil && (!r.isComment() || n > 1) {
			if counts[n]++; counts[n] > counts[usual] {
				usual = n
			}
		}
	}
	return usual
}

// commentRows counts the first rows that start with #, unless they look like the header or like data.
func commentRows(sample []sampleRow) (n int) {
	first := slices.IndexFunc(sample, func(r sampleRow) bool { return !r.isComment() })
	if first > 0 && namesValues(sample[first].cells, sample[first+1:]) {
		return first
	}
	for usual := usualWidth(sample); n < len(sample)-1 && sample[n].isComment(); n++ {
		r := &sample[n]
		if len(r.cells) == max(usual, 1) && (r.filled() > 1 || !bytes.HasPrefix(r.cells[0], []byte("# "))) {
			break
		}
	}
	return n
}

// titleRows counts the rows with few cells that are above one that has a name for every column.
func titleRows(sample []sampleRow) int {
	widest := 0
	for i, r := range sample[:min(len(sample), maxTitleRows)] {
		if i > 0 && r.filled() > widest && 2*widest <= r.filled()+1 {
			below := sample[i+1:]
			named := r.filled() >= r.span()-1 && len(r.cells) == usualWidth(below) && !slices.ContainsFunc(r.cells, isValue)
			if named && (sample[i-1].beforeBlank || namesValues(r.cells, below)) {
				return i
			}
			return 0
		}
		if slices.ContainsFunc(r.cells[:min(1, len(r.cells))], isValue) {
			return 0
		}
		widest = max(widest, r.filled())
	}
	return 0
}

// mostly reports whether a column has cells, and most of them pass a test.
func mostly(sample []sampleRow, column int, test func([]byte) bool) bool {
	balance := 0
	for _, r := range sample {
		switch {
		case column >= len(r.cells) || len(r.cells[column]) == 0 || isMissing(r.cells[column]):
		case test(r.cells[column]):
			balance++
		default:
			balance--
		}
	}
	return balance > 0
}

// namesValues reports whether a row has a word, or a year, above a column of other values.
func namesValues(cells [][]byte, below []sampleRow) bool {
	for i, cell := range cells {
		isName := len(cell) > 0 && !isMissing(cell) && !isValue(cell) || isYear(cell) && !mostly(below, i, isYear)
		if isName && mostly(below, i, isValue) {
			return true
		}
	}
	return false
}

func isYear(cell []byte) bool {
	return len(cell) == 4 && digitsEnd(cell, 0) == 4 && string(cell) >= "1900" && string(cell) < "2100"
}

// isHeader takes the first row for names unless it has values as the rows below do.
func isHeader(cells [][]byte, below []sampleRow) bool {
	for i, cell := range cells {
		if isValue(cell) && (len(below) == 0 || mostly(below, i, isValue)) {
			return namesValues(cells, below)
		}
	}
	return true
}

// isUnits reports whether a row has nothing but words, and only above numbers.
func isUnits(cells [][]byte, below []sampleRow) bool {
	for i, cell := range cells {
		if len(cell) > 0 && (len(cells) == 1 || isValue(cell) || isMissing(cell) || !mostly(below, i, isNumber)) {
			return false
		}
	}
	return true
}
