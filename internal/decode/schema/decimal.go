package schema

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarnstream/tarn/internal/record"
)

// maxDigits bounds a decimal kept as text. PostgreSQL's longest has 147,455.
const maxDigits = 150_000

var errDigits = fmt.Errorf("the decimal has more than %d digits", maxDigits)

func decimalOf(precision, scale int) Scalar {
	switch {
	case precision <= 0:
		precision = record.MaxPrecision
	case scale < 0:
		precision -= scale
	}
	if precision = max(precision, scale); precision > record.MaxPrecision || scale < -record.MaxPrecision {
		return Scalar{Type: record.String, meaning: decimalText, scale: scale}
	}
	return Scalar{Type: record.Decimal(int32(precision), int32(max(scale, 0))), meaning: decimal, precision: precision, scale: scale}
}

func (s *Scalar) errPrecision() error {
	return fmt.Errorf("the number does not fit its declared type, %s", record.TypeName(s.Type))
}

var errNoBytes = errors.New("the decimal has no bytes")

// appendDecimal takes the unscaled value in big-endian two's complement.
func (s *Scalar) appendDecimal(c *record.Column, v []byte) error {
	if len(v) == 0 {
		return errNoBytes
	}
	if len(v) <= 8 && s.scale >= 0 {
		if n, limit := smallInteger(v), int64(decimal128.GetScaleMultiplier(min(s.precision, 18)).LowBits()); -limit < n && n < limit {
			c.AppendWords(uint64(n), uint64(n>>63))
			return nil
		}
	}
	sign := int64(int8(v[0]) >> 7)
	for len(v) > 16 && v[0] == byte(sign) {
		v = v[1:]
	}
	high, low := sign, uint64(sign)
	for _, b := range v {
		high, low = high<<8|int64(low>>56), low<<8|uint64(b)
	}
	n := decimal128.New(high, low)
	limit := decimal128.GetScaleMultiplier(s.precision + min(s.scale, 0))
	if len(v) > 16 || high>>63 != sign || !n.Less(limit) || !limit.Negate().Less(n) {
		return s.errPrecision()
	}
	if s.scale < 0 {
		n = n.Mul(decimal128.GetScaleMultiplier(-s.scale))
	}
	c.AppendDecimal(n)
	return nil
}

// smallInteger reads one to eight bytes of big-endian two's complement.
func smallInteger(v []byte) int64 {
	n := int64(int8(v[0]))
	for _, b := range v[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// AppendVariableDecimal appends, in plain digits, an unscaled value in big-endian two's complement.
// Zeros at the end of the fraction are dropped: as keys, 1.5 and 1.50 must be the same text.
func AppendVariableDecimal(c *record.Column, v []byte, scale int64, t *Tally) error {
	var buffer [48]byte
	d, err := digitsOf(v, scale, buffer[:0])
	if err != nil {
		return err
	}
	d = d.Trim()
	return d.appendText(c, max(d.Scale, 0), t)
}

// AppendScaled appends a decimal that brings its own scale, which need not be the declared one.
func (s *Scalar) AppendScaled(c *record.Column, v []byte, scale int64, t *Tally) error {
	if s.meaning == decimal && scale == int64(s.scale) {
		return s.appendDecimal(c, v)
	}
	var buffer [48]byte
	d, err := digitsOf(v, scale, buffer[:0])
	if err != nil {
		return err
	}
	return s.appendDigits(c, d, t)
}

func digitsOf(v []byte, scale int64, buffer []byte) (Digits, error) {
	var digits []byte
	switch {
	case len(v) == 0:
		return Digits{}, errNoBytes
	case len(v) > maxDigits*5/12, scale > maxDigits, scale < -maxDigits: // A byte holds 2.4 digits.
		return Digits{}, errDigits
	case len(v) <= 8:
		digits = strconv.AppendInt(buffer, smallInteger(v), 10)
	default:
		n := new(big.Int).SetBytes(v)
		if v[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
		}
		digits = append(buffer, n.String()...)
	}
	digits, negative := bytes.CutPrefix(digits, []byte("-"))
	return Digits{negative, bytes.TrimLeft(digits, "0"), scale}, nil
}

// AppendNumber appends a decimal that is written as a valid JSON number.
func (s *Scalar) AppendNumber(c *record.Column, text []byte, t *Tally) error {
	var buffer [48]byte
	return s.appendDigits(c, ParseDigits(text, buffer[:0]), t)
}

func (s *Scalar) appendDigits(c *record.Column, d Digits, t *Tally) error {
	if s.meaning == decimalText {
		d = d.Trim()
		return d.appendText(c, max(int64(s.scale), d.Scale, 0), t)
	}
	n, ok := d.Unscaled(s.precision, max(s.scale, 0))
	if !ok {
		return s.errPrecision()
	}
	c.AppendDecimal(n)
	return nil
}

// Digits is an exact number: Text divided by ten to the power of Scale.
type Digits struct {
	Negative bool
	Text     []byte // Without leading zeros, so empty for zero.
	Scale    int64
}

// ParseDigits reads a valid JSON number, and appends its digits to buffer.
func ParseDigits(text, buffer []byte) Digits {
	var scale, step int64
	for i, b := range text {
		if b|0x20 == 'e' {
			exponent, _ := strconv.ParseInt(string(text[i+1:]), 10, 32) // Saturates.
			scale -= exponent
			break
		}
		switch {
		case b == '.':
			step = 1
		case b == '-':
		case b == '0' && len(buffer) == 0:
			scale += step
		default:
			buffer, scale = append(buffer, b), scale+step
		}
	}
	return Digits{text[0] == '-', buffer, scale}
}

// Trim drops trailing zeros, so that equal numbers have equal Text and Scale.
func (d Digits) Trim() Digits {
	text := bytes.TrimRight(d.Text, "0")
	if len(text) == 0 {
		return Digits{}
	}
	return Digits{d.Negative, text, d.Scale - int64(len(d.Text)-len(text))}
}

// Unscaled returns the number as a decimal column stores it, if it fits exactly.
func (d Digits) Unscaled(precision, scale int) (decimal128.Num, bool) {
	var n decimal128.Num
	if d = d.Trim(); len(d.Text) == 0 {
		return n, true
	}
	zeros := int64(scale) - d.Scale
	if zeros < 0 || int64(len(d.Text))+zeros > int64(precision) {
		return n, false
	}
	for _, b := range d.Text {
		n = n.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(b - '0')))
	}
	if n = n.Mul(decimal128.GetScaleMultiplier(int(zeros))); d.Negative {
		n = n.Negate()
	}
	return n, true
}

// appendText writes that many places, which is at least d.Scale, after the point.
func (d Digits) appendText(c *record.Column, places int64, t *Tally) error {
	trailing := places - d.Scale
	if len(d.Text) == 0 {
		trailing = 0
	}
	length := max(int64(len(d.Text))+trailing, places+1)
	if length > maxDigits {
		return errDigits
	}
	if err := t.Spend(length / BytesPerValue); err != nil {
		return err
	}
	text := make([]byte, 0, 64)
	if d.Negative && len(d.Text) > 0 {
		text = append(text, '-')
	}
	leading := length - trailing - int64(len(d.Text))
	for i := range length {
		if i == length-places {
			text = append(text, '.')
		}
		digit := byte('0')
		if i >= leading && i < length-trailing {
			digit = d.Text[i-leading]
		}
		text = append(text, digit)
	}
	c.AppendBytes(text)
	return nil
}
