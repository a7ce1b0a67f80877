package format

import (
	"bytes"
	"math"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// numbers is what a column's cells are, if one mark starts their fractions.
type numbers struct {
	failed                                     bool // Some cell is no number.
	count, whole, places                       int
	fraction, grouped, exponent, long, inexact bool // Each is true of some cell; long means too long for a long.
	notFinite                                  bool
	sum                                        float64
}

// column gathers what all of a column's cells could be.
type column struct {
	numbers [2]numbers // By mark.
	kinds   kinds
	cells   int // That are not null.
	missing int
	// bare says that some value has no quotes, so that "" is empty text, as PostgreSQL writes it, and not a habit.
	bare bool
	// first and odd are the first cell, and the first after which no type but text was left.
	first, odd []byte
	oddLine    int64
	later      int // Counts the cells after odd, among the first, that would have had a type.

	// These are set once every cell was seen.
	dataType arrow.DataType
	mark     mark
}

func (c *column) isText() bool {
	return c.kinds&kindOther != 0 && c.numbers[point].failed && c.numbers[comma].failed
}

func (c *column) see(cell []byte, line int64, n *number) {
	if c.cells++; c.isText() {
		if c.cells <= sampleRows && (n.parse(cell, point) || kindOf(cell) != kindOther) {
			c.later++
		}
		return
	}
	if c.first == nil {
		c.first = bytes.Clone(cell[:min(len(cell), 40)])
	}
	if c.kinds&kindOther == 0 {
		if c.kinds |= kindOf(cell); kindTypes[c.kinds] == nil {
			c.kinds |= kindOther
		}
	}
	for m := range c.numbers {
		c.numbers[m].see(cell, mark(m), n)
	}
	if c.isText() {
		c.odd, c.oddLine = bytes.Clone(cell[:min(len(cell), 40)]), line
	}
}

func (s *numbers) see(cell []byte, m mark, n *number) {
	switch {
	case s.failed:
	case n.parse(cell, m):
		f, exact := n.double()
		s.count, s.sum, s.whole, s.places = s.count+1, s.sum+f, max(s.whole, n.whole), max(s.places, n.places)
		s.fraction, s.grouped, s.exponent = s.fraction || !n.isInteger(), s.grouped || n.grouped, s.exponent || n.exponent
		s.long, s.inexact = s.long || n.isInteger() && !n.fitsLong(), s.inexact || !exact
	case notFinite(cell) != "":
		s.notFinite = true
	default:
		s.failed = true
	}
}

// dataType returns nil if no type holds every number exactly.
func (s *numbers) dataType() arrow.DataType {
	switch {
	case s.failed || s.count == 0 || s.long && !s.fraction:
		return nil
	case !s.fraction && !s.notFinite:
		return record.Long
	case !s.inexact:
		return record.Double
	case !s.exponent && !s.notFinite && s.whole+s.places <= record.MaxPrecision:
		return record.Decimal(record.MaxPrecision, int32(s.places))
	}
	return nil
}

var kindTypes = map[kinds]arrow.DataType{
	kindBool: record.Bool, kindDate: record.Date, kindTime: record.Time, kindTimestampTZ: record.TimestampTZ,
	kindTimestamp: record.Timestamp, kindDate | kindTimestamp: record.Timestamp,
}

// proves reports whether the column has fractions that read only with one mark.
func (c *column) proves(m mark) bool {
	return !c.numbers[m].failed && c.numbers[m].fraction && c.numbers[1-m].failed
}

// decideTypes types the columns of a file, which share its evidence of what 1.234 and 1,234 mean.
func decideTypes(columns []column, delimiter byte, configured string) {
	var proven [2]bool
	for i := range columns {
		proven[point] = proven[point] || columns[i].proves(point)
		proven[comma] = proven[comma] || columns[i].proves(comma) && delimiter != ','
	}
	usual := [2]bool{point: !proven[comma] && (proven[point] || delimiter != ';'), comma: proven[comma] && !proven[point]}
	for i := range columns {
		c := &columns[i]
		c.dataType = kindTypes[c.kinds]
		for _, m := range []mark{point, comma} {
			s := &c.numbers[m]
			// Groups without a fraction may be a phone number, and between commas, "1,2" may be a list.
			accepted := !s.fraction && !s.grouped || s.places == 0 && s.exponent ||
				s.fraction && (usual[m] || c.proves(m) && (m == point || delimiter != ','))
			if configured != "" {
				accepted = (configured == "comma") == (m == comma)
			}
			if c.dataType == nil && accepted {
				c.dataType, c.mark = s.dataType(), m
			}
		}
		if c.dataType == nil && c.cells+c.missing == 0 {
			c.dataType = record.Unknown
		} else if c.dataType == nil {
			c.dataType = record.String
		}
	}
}

var (
	localDate = regexp.MustCompile(`^(\d{1,2}[./-]\d{1,2}[./-]\d{4}|\d{1,2}/\d{1,2}/\d\d|\d{4}[./]\d{1,2}[./]\d{1,2}|\d{1,2}[ -][A-Z][a-z]{2}[ -]\d{4})\b`)
	dateName  = regexp.MustCompile(`(?i)(^|[^a-z])date$`)
	amount    = regexp.MustCompile(`^[$€£¥] ?-?[\d.,]+$|^-?[\d.,]+ ?[%$€£]$|^-?[\d.,]+ [a-zA-Z]{1,3}$`)
)

// explain tells why a column has its type, where its owner may have expected another.
func (c *column) explain(in *input, name string) {
	parses := func(m mark) bool { s := c.numbers[m]; return !s.failed && s.dataType() != nil }
	switch s := c.numbers[point]; {
	case c.dataType == record.Long && s.whole == 5 && s.sum > 20_000*float64(s.count) && dateName.MatchString(name):
		in.note("column %q holds numbers such as %s, which may be a spreadsheet's dates; a transform converts them: date '1899-12-30' + days::int", name, c.first)
	case c.dataType != record.String:
	case parses(point) || parses(comma):
		in.note("column %q stays text, as the points, commas or spaces in its numbers can be read in two ways; set csv.decimal to point or comma", name)
	case localDate.Match(c.first):
		in.note("column %q stays text, as %q is not a date in ISO 8601; convert it in a transform, with strptime", name, c.first)
	case amount.Match(c.first):
		in.note("column %q stays text, as %q has a unit; convert it in a transform", name, c.first)
	case c.odd == nil || digitsEnd(c.odd, 0) == len(c.odd):
	case !bytes.Equal(c.odd, c.first):
		in.note("column %q stays text, as it has %q, and on line %d %q; declare its type in table.columns to make dead letters of the rows that do not fit", name, c.first, c.oddLine, c.odd)
	case 2*c.later >= min(c.cells, sampleRows):
		in.note("column %q stays text, as it has %q on line %d; declare its type in table.columns to make dead letters of the rows that do not fit", name, c.odd, c.oddLine)
	}
}

var totalLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum|summe|gesamt|totale|totaal|合计|合計):?$`)

// isTotal reports whether a row is labelled as a total, and has the sum of the rows before it.
func isTotal(cells [][]byte, columns []column, n *number) bool {
	label := cells[0]
	if len(label) < 3 || len(label) > 12 || strings.IndexByte("GSTgst\xe5", label[0]) < 0 || !totalLabel.Match(label) {
		return false
	}
	for i, cell := range cells[:min(len(cells), len(columns))] {
		for m, s := range columns[i].numbers {
			if !s.failed && s.count > 1 && s.sum != 0 && n.parse(cell, mark(m)) {
				if f, _ := n.double(); math.Abs(f-s.sum) <= 1e-9*math.Abs(f) {
					return true
				}
			}
		}
	}
	return false
}
