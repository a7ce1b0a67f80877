package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tarnstream/tarn/internal/decode/schema"
)

var (
	errOpenQuote  = errors.New("a quote is never closed; set csv.quote to none if the file uses no quotes")
	errAfterQuote = errors.New(`text follows a closing quote; write a quote between quotes as "", or set csv.escape or csv.quote`)
	errCells      = fmt.Errorf("the row has more than %d fields", schema.MaxColumns)
)

// dialect is how a file marks its cells.
type dialect struct {
	delimiter     byte
	quote, escape int
	keepSpaces    bool
}

// row is a record of CSV. Its bytes last until the next is read.
type row struct {
	piece
	cells  [][]byte
	quoted []bool // Parallel to cells.
	// cut says that the file ends in the row, with no line end.
	cut bool
}

func (r *row) filled() (n int) {
	for _, cell := range r.cells {
		if len(cell) > 0 {
			n++
		}
	}
	return n
}

func (r *row) isBlank() bool { return r.cause == nil && r.filled() == 0 }

// csvScanner splits text into rows. Unlike encoding/csv it takes a lone CR for a line end, bounds a row,
// keeps its raw text, and after a stray quote loses one line and not all up to the next quote.
type csvScanner struct {
	dialect
	w         *window
	row       row
	unescaped []byte
}

// next returns a row, which may be blank, or io.EOF.
func (s *csvScanner) next() (*row, error) {
	r, w := &s.row, s.w
	for r.line = w.line; ; {
		if len(w.rest) == 0 && w.atEnd {
			return nil, io.EOF
		}
		end, err := s.split(w.rest)
		r.cause, r.cut = err, end == len(w.rest)
		if err != nil {
			end = lineEnd(w.rest)
		}
		switch more := !w.atEnd && (r.cut || end >= len(w.rest)-1); {
		case more && w.full():
			if r.cut = false; end >= len(w.rest)-1 {
				r.cause = errTooLong
			}
			r.raw, err = w.dropLine()
			return r, err
		case more:
			if err := w.more(); err != nil {
				return nil, err
			}
		default:
			r.raw = w.take(afterLine(w.rest, end))[:end]
			return r, nil
		}
	}
}

// split reads the cells of text's first row, and returns where it stopped.
func (s *csvScanner) split(text []byte) (at int, err error) {
	s.row.cells, s.row.quoted, s.unescaped = s.row.cells[:0], s.row.quoted[:0], s.unescaped[:0]
	if bytes.HasPrefix(text, []byte(byteOrderMark)) { // Files were joined.
		at = len(byteOrderMark)
	}
	for ; ; at++ {
		var cell []byte
		start, quoted := at, false
		if first := s.skipSpaces(text, at); first < len(text) && int(text[first]) == s.quote {
			cell, at, err = s.quoted(text, first+1)
			// Most files with tabs know no quoting, so there a quote that encloses nothing is text.
			if quoted = err == nil; !quoted && (s.delimiter != '\t' || at == len(text) && !s.w.atEnd) {
				return at, err
			}
		}
		if !quoted {
			for at = start; at < len(text) && !s.ends(text[at]); {
				at++
			}
			cell = s.trim(text[start:at])
		}
		s.row.quoted = append(s.row.quoted, quoted)
		if s.row.cells = append(s.row.cells, cell); at == len(text) || text[at] != s.delimiter {
			return at, nil
		}
		if len(s.row.cells) == schema.MaxColumns {
			return at, errCells
		}
	}
}

func (s *csvScanner) ends(b byte) bool { return b == s.delimiter || b == '\n' || b == '\r' }

func (s *csvScanner) isSpace(b byte) bool { return (b == ' ' || b == '\t') && b != s.delimiter }

func (s *csvScanner) skipSpaces(text []byte, at int) int {
	for at < len(text) && s.isSpace(text[at]) {
		at++
	}
	return at
}

func (s *csvScanner) trim(cell []byte) []byte {
	if s.keepSpaces {
		return cell
	}
	cell = cell[s.skipSpaces(cell, 0):]
	for len(cell) > 0 && s.isSpace(cell[len(cell)-1]) {
		cell = cell[:len(cell)-1]
	}
	return cell
}

// quoted reads a cell from after its opening quote.
func (s *csvScanner) quoted(text []byte, from int) (cell []byte, at int, _ error) {
	first := len(s.unescaped)
	for at = from; at < len(text); at++ {
		b := int(text[at])
		if b != s.quote && b != s.escape {
			continue
		}
		if at+1 < len(text) && (int(text[at+1]) == s.quote || int(text[at+1]) == b) {
			s.unescaped = append(append(s.unescaped, text[from:at]...), text[at+1])
			at++
			from = at + 1
		} else if b == s.quote {
			if cell = text[from:at]; len(s.unescaped) > first {
				s.unescaped = append(s.unescaped, cell...)
				cell = s.unescaped[first:]
			}
			if at = s.skipSpaces(text, at+1); at < len(text) && !s.ends(text[at]) {
				if bytes.ContainsAny(cell, "\r\n") {
					return nil, at, errOpenQuote
				}
				return nil, at, errAfterQuote
			}
			return cell, at, nil
		}
	}
	return nil, len(text), errOpenQuote
}
