package format

import (
	"bytes"
	"strconv"
	"time"

	"github.com/tarnstream/tarn/internal/decode/schema"
)

// mark is the character that starts a fraction. The other one, or a space, may group thousands.
type mark uint8

const (
	point mark = iota
	comma
)

// number is a cell that reads as one.
type number struct {
	json              []byte
	whole, places     int // Counts of digits.
	grouped, exponent bool
}

var groupSpaces = [...]string{"\u00a0", "\u202f", " ", "'"}

func digitsEnd(text []byte, at int) int {
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	return at
}

// parse refuses what is more likely a code: 007, +4912345 and 1E5.
func (n *number) parse(cell []byte, m mark) bool {
	*n = number{json: n.json[:0]}
	for _, minus := range [...]string{"-", "\u2212"} {
		if len(cell) > len(minus) && string(cell[:len(minus)]) == minus {
			n.json, cell = append(n.json, '-'), cell[len(minus):]
			break
		}
	}
	n.whole = digitsEnd(cell, 0)
	if n.whole > 1 && cell[0] == '0' {
		return false
	}
	n.json = append(n.json, cell[:n.whole]...)
	rest := cell[n.whole:]
	if len(rest) > 3 && n.whole > 0 && n.whole <= 3 && cell[0] != '0' {
		rest = n.groups(rest, m)
	}
	if len(rest) > 1 && rest[0] == ".,"[m] {
		if n.places = digitsEnd(rest, 1) - 1; n.places == 0 {
			return false
		}
		if n.whole == 0 {
			n.json = append(n.json, '0')
		}
		n.json, rest = append(append(n.json, '.'), rest[1:1+n.places]...), rest[1+n.places:]
	}
	if len(rest) > 1 && rest[0]|0x20 == 'e' {
		digits := 1
		if rest[1] == '+' || rest[1] == '-' {
			digits++
		}
		n.exponent = (digits == 2 || n.places > 0) && len(rest) > digits && len(rest) <= digits+3 && digitsEnd(rest, digits) == len(rest)
		n.json = append(n.json, rest...)
	}
	return n.whole+n.places > 0 && (len(rest) == 0 || n.exponent)
}

func (n *number) groups(rest []byte, m mark) []byte {
	separator := ",."[m : m+1]
	for _, space := range groupSpaces {
		if bytes.HasPrefix(rest, []byte(space)) {
			separator = space
		}
	}
	for size := len(separator); bytes.HasPrefix(rest, []byte(separator)) && digitsEnd(rest, size) == size+3; rest = rest[size+3:] {
		n.json, n.whole, n.grouped = append(n.json, rest[size:size+3]...), n.whole+3, true
	}
	return rest
}

func (n *number) isInteger() bool { return n.places == 0 && !n.exponent }

func (n *number) fitsLong() bool {
	if n.whole < 19 {
		return true
	}
	_, err := strconv.ParseInt(string(n.json), 10, 64)
	return err == nil
}

// double returns the nearest one, and whether that gives every digit back.
func (n *number) double() (float64, bool) {
	f, err := strconv.ParseFloat(string(n.json), 64)
	if n.whole+n.places <= 15 && !n.exponent {
		return f, true
	}
	if err != nil {
		return 0, false
	}
	var text, writtenBuffer, shortestBuffer [48]byte
	written := schema.ParseDigits(n.json, writtenBuffer[:0]).Trim()
	shortest := schema.ParseDigits(strconv.AppendFloat(text[:0], f, 'e', -1, 64), shortestBuffer[:0]).Trim()
	return f, written.Scale == shortest.Scale && bytes.Equal(written.Text, shortest.Text)
}

// notFinite returns how a row spells NaN or an infinity, or "".
func notFinite(cell []byte) string {
	switch string(cell) {
	case "NaN", "nan":
		return "NaN"
	case "Infinity", "Inf", "inf":
		return "Infinity"
	case "-Infinity", "-Inf", "-inf":
		return "-Infinity"
	}
	return ""
}

// isMissing knows what programs write for no value. In a column of text it is text: NA is Namibia.
func isMissing(cell []byte) bool {
	switch string(cell) {
	case "NULL", "null", `\N`, "NA", "N/A", "n/a", "#N/A":
		return true
	}
	return false
}

// kinds is a set of what cells, other than numbers, can be.
type kinds uint8

const (
	kindBool kinds = 1 << iota
	kindDate
	kindTime
	kindTimestamp
	kindTimestampTZ
	kindOther
)

func isTrue(cell []byte) bool {
	return string(cell) == "true" || string(cell) == "TRUE" || string(cell) == "True"
}

func kindOf(cell []byte) kinds {
	if isTrue(cell) || string(cell) == "false" || string(cell) == "FALSE" || string(cell) == "False" {
		return kindBool
	}
	if rest, ok := cutClock(cell); ok && len(rest) == 0 && len(cell) > len("10:30") { // Without seconds it may be a score or a length.
		return kindTime
	}
	if len(cell) < len(time.DateOnly) || !isDate(cell) {
		return kindOther
	}
	rest := cell[len(time.DateOnly):]
	if len(rest) == 0 {
		return kindDate
	}
	switch zone, ok := cutClock(rest[1:]); {
	case !ok || rest[0] != 'T' && rest[0] != ' ':
	case len(zone) == 0:
		return kindTimestamp
	case isZone(zone):
		return kindTimestampTZ
	}
	return kindOther
}

// pair reads two digits at a place, or returns a number that no field accepts.
func pair(text []byte, at int) int {
	if at+2 > len(text) || text[at]-'0' > 9 || text[at+1]-'0' > 9 {
		return 100
	}
	return int(text[at]-'0')*10 + int(text[at+1]-'0')
}

func isDate(cell []byte) bool {
	if cell[4] != '-' || cell[7] != '-' || digitsEnd(cell, 0) != 4 {
		return false
	}
	year, month, day := 100*pair(cell, 0)+pair(cell, 2), pair(cell, 5), pair(cell, 8)
	return year > 0 && month >= 1 && month <= 12 && day >= 1 && (day <= 28 || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day && day <= 31)
}

// cutClock reads HH:MM[:SS[.fraction]], unless the fraction is finer than a column's microseconds.
func cutClock(text []byte) (rest []byte, ok bool) {
	if pair(text, 0) > 23 || pair(text, 3) > 59 || text[2] != ':' {
		return nil, false
	}
	if rest = text[5:]; pair(rest, 1) > 59 || rest[0] != ':' {
		return rest, true
	}
	if rest = rest[3:]; len(rest) == 0 || rest[0] != '.' {
		return rest, true
	}
	end := digitsEnd(rest, 1)
	return rest[end:], end > 1 && end <= 10 && len(bytes.TrimRight(rest[:end], "0")) <= 7
}

func isZone(zone []byte) bool {
	if zone[0] != '+' && zone[0] != '-' || pair(zone, 1) > 23 {
		return string(zone) == "Z"
	}
	minutes := bytes.TrimPrefix(zone[3:], []byte(":"))
	return len(zone) == 3 || len(minutes) == 2 && pair(minutes, 0) < 60
}

func isNumber(cell []byte) bool {
	var n number
	return n.parse(cell, point) || n.parse(cell, comma)
}

// isValue reports whether a cell is unlike a column's name.
func isValue(cell []byte) bool {
	return len(cell) > 0 && (digitsEnd(cell, 0) == len(cell) || isNumber(cell) || kindOf(cell) != kindOther)
}
