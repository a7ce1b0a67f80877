package schema

import (
	"encoding/binary"
	"errors"

	"github.com/tarnstream/tarn/internal/record"
)

// These repeat a byte through a word.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

var errUUID = errors.New("not a UUID of the form 01234567-89ab-cdef-0123-456789abcdef")

func (s *Scalar) appendUUID(c *record.Column, v []byte) error {
	if s.wire == Fixed {
		c.AppendUUID([16]byte(v))
		return nil
	}
	if len(v) != 36 || v[8] != '-' || v[13] != '-' || v[18] != '-' || v[23] != '-' {
		return errUUID
	}
	le := binary.LittleEndian
	w0, w1 := le.Uint64(v), uint64(le.Uint32(v[9:]))|uint64(le.Uint32(v[14:]))<<32
	w2, w3 := uint64(le.Uint32(v[19:]))|uint64(le.Uint32(v[24:]))<<32, le.Uint64(v[28:])
	if hexDigits(w0)&hexDigits(w1)&hexDigits(w2)&hexDigits(w3)&highs != highs {
		return errUUID
	}
	c.AppendWords(unhex(w0)|unhex(w1)<<32, unhex(w2)|unhex(w3)<<32)
	return nil
}

// hexDigits sets the top bit of all eight bytes only if all are hexadecimal digits.
func hexDigits(w uint64) uint64 {
	lower := w | 0x20*ones
	digits := (w + (0x80-'0')*ones) &^ (w + (0x7f-'9')*ones)
	letters := (lower + (0x80-'a')*ones) &^ (lower + (0x7f-'f')*ones)
	return (digits | letters) &^ w
}

// unhex turns eight hexadecimal digits into four bytes, the first lowest.
func unhex(w uint64) uint64 {
	w = w&(0x0f*ones) + 9*(w>>6&ones) // Bit 6 marks a letter.
	w = (w<<4 | w>>8) & 0x00ff00ff00ff00ff
	w = (w | w>>8) & 0x0000ffff0000ffff
	return (w | w>>16) & 0xffffffff
}
