package decode

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode/connect"
	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// rowPlans holds a plan for each header of typed rows.
type rowPlans struct {
	byHeader   memo[string, *declared]
	lastHeader []byte
	last       *declared
}

// identifyRow returns neither a plan nor an error unless one of tarn's own sources made the message.
func (d *Decoder) identifyRow(m *record.Message) (*declared, error) {
	for _, h := range m.Headers {
		switch h.Key {
		case typed.RefusedHeader:
			return nil, typed.Refusal(m)
		case typed.ColumnsHeader:
			if d.rows.last == nil || !bytes.Equal(h.Value, d.rows.lastHeader) {
				d.rows.last, d.rows.lastHeader = d.rowPlan(h.Value), append(d.rows.lastHeader[:0], h.Value...)
			}
			return d.rows.last, d.rows.last.err
		}
	}
	return nil, nil
}

func (d *Decoder) rowPlan(header []byte) *declared {
	p, ok := d.rows.byHeader.get(string(header))
	if ok {
		return p
	}
	t, guessed, err := typed.Parse(header)
	if err != nil {
		return &declared{err: failure.Poisonf("its header %s: %w", typed.ColumnsHeader, err)}
	}
	if p = d.declare("row", t); p.err == nil {
		p.shape.Guessed, p.read = guessed, connect.CompileRows(p.layout).Append
	}
	d.rows.byHeader.put(string(header), p, 16*len(header)) // A plan outweighs its header.
	return p
}

// Spelling gives the columns of a run whose types were guessed as the text that their file had. Its zero value knows none.
type Spelling struct {
	run  Run
	msgs []record.Message
}

// SpellingOf takes a run and the messages that it was decoded from, which must outlast the result.
func SpellingOf(run Run, msgs []record.Message) Spelling {
	if run.Shape == nil || !run.Shape.Guessed {
		return Spelling{}
	}
	run.Columns = slices.Clone(run.Columns)
	return Spelling{run, msgs[:run.Rows]}
}

// Guessed reports whether the run's types were guessed.
func (s Spelling) Guessed() bool { return s.run.Shape != nil }

// Of returns the text behind a, if a is one of the run's columns, and otherwise a.
func (s Spelling) Of(a arrow.Array) arrow.Array {
	i := slices.Index(s.run.Columns, a)
	if i < 0 || a.DataType().ID() == arrow.STRING {
		return a
	}
	return typed.Spelling(s.msgs, s.run.Shape.Fields[i].Name)
}
