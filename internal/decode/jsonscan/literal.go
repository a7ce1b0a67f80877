package jsonscan

import "encoding/binary"

// Literal is text that is looked for often. Up to 16 bytes are compared as two words, without a call.
type Literal struct {
	words, masks [2]uint64
	text         string
}

// NewLiteral returns the literal for a copy of text.
func NewLiteral(text []byte) Literal {
	l := Literal{text: string(text)}
	for i, b := range text[:min(len(text), 16)] {
		l.words[i/8] |= uint64(b) << (i % 8 * 8)
		l.masks[i/8] |= 0xff << (i % 8 * 8)
	}
	return l
}

// MatchLiteral is Match for a literal.
func (s *Scanner) MatchLiteral(l *Literal) bool {
	if len(l.text) > 16 || s.Pos+16 > len(s.Text) {
		return s.Match(l.text)
	}
	next := (*[16]byte)(s.Text[s.Pos : s.Pos+16 : s.Pos+16])
	if binary.LittleEndian.Uint64(next[:])&l.masks[0] != l.words[0] || binary.LittleEndian.Uint64(next[8:])&l.masks[1] != l.words[1] {
		return false
	}
	s.Pos += len(l.text)
	return true
}
