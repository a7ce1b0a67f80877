package transform

import (
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// flooredRule is the name under which the decoders count the same loss.
const flooredRule = "nanoseconds_floored"

// declare gives the source's columns their declared types.
func (p *pass) declare() error {
	for _, configured := range p.typed {
		to, names := p.types[configured].declared, p.matches(configured)
		if _, computed := p.settings.Columns[configured]; len(names) == 0 && !computed {
			p.set(configured, record.Nulls(to.Type, len(p.Ops)))
			p.pin(configured, to)
		}
		for _, name := range names {
			if _, own := p.types[name]; own && name != configured {
				continue
			}
			needed := p.hasValues
			if p.isKey(name) {
				needed = hasKey
			}
			a := p.Row.Get(name)
			if to.Type.ID() == arrow.STRING && !to.JSON {
				a = p.Spelling.Of(a)
			}
			a, err := p.convert(name, a, to, record.Converter{
				Inferred:       !p.Declared,
				Base64Decimals: !p.Declared && p.Kind == cdc.Changes,
				// A flattened delete fills the columns outside its key with anything.
				Optional: func(row int) bool { return !needed(p.Ops[row]) },
			})
			if err != nil {
				return err
			}
			p.set(name, a)
			p.pin(name, to)
		}
	}
	return nil
}

// declareResult gives a computed column its declared type, if it has one.
func (p *pass) declareResult(name string, a arrow.Array) (_ arrow.Array, declared record.Declared, err error) {
	at := slices.Index(p.typed, name)
	if at < 0 {
		at = slices.IndexFunc(p.typed, func(typed string) bool { return sameName(typed, name) })
	}
	if at < 0 {
		return a, declared, nil
	}
	to := p.types[p.typed[at]].declared
	// What SQL's JSON functions return is JSON text already, and must not be quoted again.
	if texts, ok := a.(*array.String); ok && to.JSON {
		for row := range texts.Len() {
			if texts.IsValid(row) && !json.Valid([]byte(texts.Value(row))) {
				return nil, to, failure.Poisonf("column %q is declared json, but its expression gave %.40q; wrap that in to_json()", name, texts.Value(row))
			}
		}
		return a, to, nil
	}
	a, err = p.convert(name, a, to, record.Converter{Inferred: !p.Declared})
	return a, to, err
}

func (p *pass) convert(name string, a arrow.Array, to record.Declared, c record.Converter) (arrow.Array, error) {
	a, err := c.Convert(a, to)
	if err != nil {
		return nil, failure.Poisonf("column %q, whose type is declared in table.columns: %w", name, err)
	}
	if c.Floored > 0 {
		if p.Adjusted == nil {
			p.Adjusted = map[string]int64{}
		}
		p.Adjusted[flooredRule] += c.Floored
	}
	return a, nil
}

func (p *pass) pin(name string, to record.Declared) {
	if p.Pinned == nil {
		p.Pinned = map[string]record.Declared{}
	}
	p.Pinned[name] = to
}
