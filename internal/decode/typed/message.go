package typed

import (
	"bytes"
	"slices"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// Refusal returns, as poison, why a source could not read what a message keeps. For any other message it returns nil.
func Refusal(m *record.Message) error {
	if cause := m.Header(RefusedHeader); cause != nil {
		return failure.Poisonf("%.1000s", bytes.ToValidUTF8(cause, []byte("\uFFFD")))
	}
	return nil
}

// DropHeaders removes, in place, the headers that describe a row's value. They are wrong for a value that was
// rendered anew, and its spelling would show what a transform has masked.
func DropHeaders(headers []record.Header) []record.Header {
	return slices.DeleteFunc(headers, func(h record.Header) bool { return h.Key == ColumnsHeader || h.Key == SpellingHeader })
}
