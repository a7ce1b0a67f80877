package sql

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

// encoder makes messages of a plan's rows.
type encoder struct {
	columns    []column
	all, keys  []int
	value, key *rows.Builder   // Nil until a row needs them.
	headers    []record.Header // Shared by the messages.
}

func newEncoder(p *plan) *encoder {
	e := &encoder{columns: p.columns, keys: p.keys}
	for i := range p.columns {
		e.all = append(e.all, i)
	}
	return e
}

func (e *encoder) message(cells [][]byte) (m record.Message, err error) {
	for i := range e.columns {
		if c := &e.columns[i]; c.retype != nil && cells[i] != nil {
			if typ := c.retype(c.typ, cells[i]); typ != c.typ {
				c.typ, e.value = typ, nil
			}
		}
	}
	if e.value == nil {
		if e.value, err = e.builder(e.all); err != nil {
			return m, err
		}
		e.key, e.headers = nil, nil
	}
	if m = e.write(e.value, e.all, cells); len(e.keys) == 0 {
		return m, nil
	}
	if e.key == nil {
		if e.key, err = e.builder(e.keys); err != nil {
			return m, err
		}
		var names []string
		for _, i := range e.keys {
			names = append(names, e.columns[i].name)
		}
		list, _ := json.Marshal(names) // Strings cannot fail.
		e.headers = append(e.headers, m.Headers...)
		e.headers = append(e.headers, record.Header{Key: typed.KeyHeader, Value: list})
	}
	m.Key, m.Headers = e.write(e.key, e.keys, cells).Value, e.headers[:len(e.headers):len(e.headers)]
	return m, nil
}

func (e *encoder) builder(columns []int) (*rows.Builder, error) {
	fields := make([]arrow.Field, len(columns))
	for n, i := range columns {
		fields[n] = record.Field(e.columns[i].name, e.columns[i].typ)
	}
	b, err := rows.NewBuilder(fields)
	if err != nil {
		return nil, failure.Fatalf("%w; use a query that renames the column or leaves it out", err)
	}
	return b, nil
}

func (e *encoder) write(b *rows.Builder, columns []int, cells [][]byte) record.Message {
	for _, i := range columns {
		if c := &e.columns[i]; cells[i] == nil {
			b.Null()
		} else {
			c.write(b, c.typ, cells[i])
		}
	}
	return b.Message()
}
