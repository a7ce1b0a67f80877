package files

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

const pathHeader = "tarn.file"

// labeller makes messages say which file they are from: in a header, and if it has a column, in that.
type labeller struct {
	path   []byte
	column string
	// member is the column as it ends a JSON object.
	member []byte

	// Most messages share their headers, so the last answers are kept.
	lastHeaders, headers []record.Header
	lastColumns, columns []byte
	text                 []byte
	slab                 rows.Slab
}

func newLabeller(path, column string) *labeller {
	member := schema.AppendQuoted(append(schema.AppendQuoted(nil, column), ':'), strings.ToValidUTF8(path, "\uFFFD"))
	return &labeller{path: []byte(path), column: column, member: append(member, '}')}
}

func same[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func (l *labeller) label(m *record.Message) {
	if l.headers == nil || !same(m.Headers, l.lastHeaders) {
		l.lastHeaders, l.headers = m.Headers, slices.Clip(append(slices.Clip(m.Headers), record.Header{Key: pathHeader, Value: l.path}))
		if at := slices.IndexFunc(l.headers, func(h record.Header) bool { return h.Key == typed.ColumnsHeader }); at >= 0 && l.column != "" {
			if given := l.headers[at].Value; !same(given, l.lastColumns) {
				l.lastColumns, l.columns = given, typed.WithText(given, l.column)
			}
			l.headers[at].Value = l.columns
		}
	}
	m.Headers = l.headers
	if l.column == "" || m.Header(typed.RefusedHeader) != nil {
		return
	}
	if open, ok := bytes.CutSuffix(bytes.TrimSpace(m.Value), []byte("}")); ok {
		if l.text = append(l.text[:0], open...); len(bytes.TrimSpace(open)) > len("{") {
			l.text = append(l.text, ',')
		}
		l.text = append(l.text, l.member...)
		m.Value = l.slab.Keep(l.text)
	}
}
