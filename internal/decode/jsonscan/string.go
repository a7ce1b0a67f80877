package jsonscan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

var errUTF8 = errors.New("the text is not valid UTF-8")

// String reads a string. The result is valid UTF-8, and lasts until the next string is read.
func (s *Scanner) String() ([]byte, error) {
	if !s.Take('"') {
		return nil, s.Expected("a string")
	}
	text, start := s.Text, s.Pos
	limit := min(start+longString, len(text))
	end, ascii := plainEnd(text[:limit], start)
	if end == limit {
		var restASCII bool
		end, restASCII = longEnd(text, end)
		ascii = ascii && restASCII
	}
	if end == len(text) || text[end] != '"' {
		return s.unescape()
	}
	s.Pos = end + 1
	if !ascii && !utf8.Valid(text[start:end]) {
		return nil, errUTF8
	}
	return text[start:end], nil
}

// From longString bytes on, three quick passes over a string cost less than plainEnd's one.
const longString = 64

// longEnd is plainEnd for the rest of a long string.
func longEnd(text []byte, i int) (end int, ascii bool) {
	n := bytes.IndexByte(text[i:], '"')
	if n < 0 || bytes.IndexByte(text[i:i+n], '\\') >= 0 {
		return plainEnd(text, i)
	}
	rest := text[i : i+n]
	for ; len(rest) > 32; rest = rest[32:] {
		le := binary.LittleEndian
		a, b, c, d := le.Uint64(rest), le.Uint64(rest[8:]), le.Uint64(rest[16:]), le.Uint64(rest[24:])
		// A top bit is set for a byte that is not ASCII, and by the subtraction for a control character.
		if (a|b|c|d|(a-' '*ones)|(b-' '*ones)|(c-' '*ones)|(d-' '*ones))&highs != 0 {
			break
		}
	}
	return plainEnd(text, i+n-len(rest))
}

// plainEnd finds the next quote, backslash or control character, eight bytes at
// a time. It may deny that the bytes before it are ASCII when they are.
func plainEnd(text []byte, i int) (end int, ascii bool) {
	var seen uint64
	for ; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64(text[i : i+8 : i+8])
		seen |= w
		// Flipping bit 1 moves the quote to 0x20, next to the control characters. A subtraction
		// sets the high bit of a byte that is too small; borrows only spoil later bytes.
		if found := (((w ^ 2*ones) - 0x21*ones) | ((w ^ '\\'*ones) - ones)) &^ w & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8, seen&highs == 0
		}
	}
	for ; i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' '; i++ {
		seen |= uint64(text[i])
	}
	return i, seen&highs == 0
}

func (s *Scanner) unescape() ([]byte, error) {
	out := s.unescaped[:0]
	for {
		end, _ := plainEnd(s.Text, s.Pos)
		out, s.Pos = append(out, s.Text[s.Pos:end]...), end
		switch {
		case s.Match(`"`):
			if s.unescaped = out; !utf8.Valid(out) {
				return nil, errUTF8
			}
			return out, nil
		case s.Match(`\`):
			r, err := s.escape()
			if err != nil {
				return nil, err
			}
			out = utf8.AppendRune(out, r)
		default:
			return nil, s.Expected("a closing quote")
		}
	}
}

// escape reads what follows a backslash.
func (s *Scanner) escape() (rune, error) {
	if s.Pos < len(s.Text) {
		if i := strings.IndexByte(`"\/bfnrt`, s.Text[s.Pos]); i >= 0 {
			s.Pos++
			return rune("\"\\/\b\f\n\r\t"[i]), nil
		}
	}
	r, ok := s.codeUnit()
	if !ok {
		return 0, s.Expected("an escape sequence")
	}
	if !utf16.IsSurrogate(r) {
		return r, nil
	}
	if s.Match(`\`) {
		low, _ := s.codeUnit()
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			return r, nil
		}
	}
	return 0, errors.New("the text has half of a UTF-16 surrogate pair")
}

func (s *Scanner) codeUnit() (rune, bool) {
	if s.Pos+5 > len(s.Text) || s.Text[s.Pos] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(s.Text[s.Pos+1:s.Pos+5]), 16, 16)
	if err != nil {
		return 0, false
	}
	s.Pos += 5
	return rune(unit), true
}
