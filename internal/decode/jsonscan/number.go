package jsonscan

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// Number is a JSON number.
type Number struct {
	Text    []byte
	Integer bool // It is written without a fraction or an exponent.

	mantissa uint64 // Wraps past 19 digits.
	digits   int
	places   int
	exponent bool
}

// Number reads a number into n.
func (s *Scanner) Number(n *Number) error {
	negative := s.Peek() == '-'
	text, start, first := s.Text, s.Pos, s.Pos
	if negative {
		first++
	}
	end, mantissa := digits(text, first, 0)
	if end == first || text[first] == '0' && end > first+1 {
		return s.Expected("a value")
	}
	whole, places, exponent := end-first, 0, false
	if end < len(text) && text[end] == '.' {
		first = end + 1
		if end, mantissa = digits(text, first, mantissa); end == first {
			s.Pos = end
			return s.Expected("a digit")
		}
		places = end - first
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		if first = end + 1; first < len(text) && (text[first] == '+' || text[first] == '-') {
			first++
		}
		if end, _ = digits(text, first, 0); end == first {
			s.Pos = end
			return s.Expected("a digit")
		}
		exponent = true
	}
	s.Pos = end
	n.Text, n.Integer = text[start:end], places == 0 && !exponent
	n.mantissa, n.digits, n.places, n.exponent = mantissa, whole+places, places, exponent
	return nil
}

var placeValues = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// digits appends the digits at i to v. The first eight take no branch, whose outcome would vary with each number.
func digits(text []byte, i int, v uint64) (int, uint64) {
	if i+8 <= len(text) {
		w := binary.LittleEndian.Uint64(text[i:i+8:i+8]) ^ '0'*ones
		n := bits.TrailingZeros64((w|(w+0x76*ones))&highs) / 8 // A byte of 10 or more carries into its top bit.
		// Put zeros before the n digits, then join neighbours into twos, fours and eight.
		w <<= 64 - 8*uint(n)
		w = (10*w + w>>8) & 0x00ff00ff00ff00ff
		w = (100*w + w>>16) & 0x0000ffff0000ffff
		w = (10000*w + w>>32) & 0xffffffff
		if i, v = i+n, v*placeValues[n]+w; n < 8 {
			return i, v
		}
	}
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		v = v*10 + uint64(text[i]-'0')
	}
	return i, v
}

// Int64 returns the number if it is an Integer that fits.
func (n *Number) Int64() (int64, bool) {
	if !n.Integer || n.digits > 19 {
		return 0, false
	}
	if n.Text[0] == '-' {
		return -int64(n.mantissa), n.mantissa <= 1<<63
	}
	return int64(n.mantissa), n.mantissa <= math.MaxInt64
}

// Short reports whether the number has at most 15 digits and no exponent, so that a float64 keeps it.
func (n *Number) Short() bool { return n.digits <= 15 && !n.exponent }

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14}

// Float returns the nearest float of 32 or 64 bits, unless the number is too large for one.
func (n *Number) Float(bitSize int) (float64, bool) {
	if bitSize != 64 || !n.Short() {
		f, err := strconv.ParseFloat(string(n.Text), bitSize)
		return f, err == nil
	}
	f := float64(int64(n.mantissa)) / powersOfTen[n.places] // Both are exact, so this rounds once.
	if n.Text[0] == '-' {
		f = -f
	}
	return f, true
}
