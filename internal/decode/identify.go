package decode

import (
	"bytes"
	"context"
	"errors"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/decode/connect"
	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// maxSchemaValues bounds a schema within a message. It leaves room for the most columns, with their parameters.
const maxSchemaValues = 20 * schema.MaxColumns

var (
	errOtherSchema = errors.New("the message has another schema than its run")
	byteOrderMark  = []byte("\xef\xbb\xbf")
)

func errTooLarge(sizeBytes int) error {
	return failure.Poisonf("%d bytes is more than the limit of %d MiB", sizeBytes, maxMessageBytes>>20)
}

// identify returns the plan for a message and the bytes that it reads, or no
// plan for a null. begun says that the run has a plan already.
func (d *Decoder) identify(ctx context.Context, m *record.Message, begun bool) (plan, []byte, error) {
	data := d.side.of(m)
	switch {
	case d.format == Raw:
		return d.identifyRaw(m)
	case data == nil:
		return nil, nil, nil
	case len(data) > maxMessageBytes:
		return nil, nil, errTooLarge(len(data))
	case len(m.Headers) > 0 && d.side == Value:
		if p, err := d.identifyRow(m); p != nil || err != nil {
			return p, data, err
		}
	}
	switch {
	case d.file.File != "":
		return d.identifyByFile(m, data)
	case d.format == JSON:
		return d.identifyUnframed(data)
	}
	var f framing
	switch framed, err := d.readFrame(&f, m, data); {
	case err != nil:
		return nil, nil, err
	case !framed:
		return d.identifyUnframed(data)
	}
	c, err := d.registered(ctx, &f.id, begun)
	if err != nil {
		return nil, nil, err
	}
	p, body, err := d.planFor(c, &f)
	if !f.inHeader && c.format != JSONSchema {
		d.frame = data[:len(data)-len(body)]
	}
	return p, body, err
}

func (d *Decoder) identifyUnframed(data []byte) (plan, []byte, error) {
	switch {
	case d.side == Key:
	case len(data) == 0:
		return nil, nil, failure.Poisonf("it is empty; to delete a row, send a null value")
	case data[0] == magicID && d.format == JSON:
		return nil, nil, failure.Poisonf("it starts with a zero byte, as a registry's frame does, but decode.format is json")
	case data[0] == magicID:
		return nil, nil, failure.Poisonf("it ends inside its schema id")
	case d.format != Auto && d.format != JSON:
		return nil, nil, failure.Poisonf("its magic byte is %#02x, not the 0x00 of registry-framed %s; check decode.format", data[0], formatTitles[d.format])
	}
	return d.identifyJSON(data)
}

func isJSONNull(text []byte) bool {
	s := jsonscan.Scanner{Text: text}
	return s.Peek() == 'n' && s.Null() == nil && s.End() == nil
}

// checkValues refuses JSON with too many values before any of them takes memory.
func checkValues(text []byte) error {
	if jsonscan.HasMoreValues(text, schema.MaxValues) {
		return failure.Poisonf("JSON: %w", schema.ErrValues)
	}
	return nil
}

func (d *Decoder) identifyJSON(data []byte) (plan, []byte, error) {
	body := bytes.TrimPrefix(data, byteOrderMark)
	if d.side == Key && !isJSONKey(body, d.lastSchema) {
		return d.loneKeyPlan(utf8.Valid(data)), data, nil
	}
	var p *declared
	if schemaText, payload, ok := connect.Split(body, d.lastSchema); ok {
		if p = d.connectPlan(schemaText); p != nil || string(schemaText) == "null" {
			body, d.preamble = payload, schemaText
		}
	}
	if isJSONNull(body) {
		return nil, nil, nil
	}
	if err := checkValues(body); err != nil {
		return nil, nil, err
	}
	if p != nil {
		return p, body, p.err
	}
	if d.inferred == nil {
		d.inferred = newInferred(d.side)
	}
	return d.inferred, body, nil
}

// isJSONKey tries the envelope first, which spares a scan of its schema.
func isJSONKey(key []byte, knownSchema string) bool {
	_, _, ok := connect.Split(key, knownSchema)
	return ok || jsonscan.Valid(key)
}

// connectPlan returns nil if text is not a Connect schema.
func (d *Decoder) connectPlan(text []byte) *declared {
	if string(text) == d.lastSchema {
		return d.lastPlan
	}
	if jsonscan.HasMoreValues(text, maxSchemaValues) {
		return &declared{err: failure.Poisonf("Connect JSON: its schema has more than %d values", maxSchemaValues)}
	}
	key := string(text)
	p, ok := d.connect.get(key)
	if !ok {
		if t := connect.Parse(text); t != nil {
			if p = d.declare("Connect JSON", t); p.err == nil {
				p.read = connect.Compile(p.layout).Append
			}
		} else if connect.IsStruct(text) {
			p = &declared{err: failure.Poisonf("Connect JSON: its schema is not valid; give each field a name of its own and one of Connect's " +
				"types in lower case, with the items, keys and values, fields or scale that the type needs")}
		}
		d.connect.put(key, p, len(key))
	}
	d.lastSchema, d.lastPlan = key, p
	return p
}

// loneKeyPlan takes a key as it is.
func (d *Decoder) loneKeyPlan(isText bool) *declared {
	slot, kind := &d.binary, schema.Bytes
	if isText {
		slot, kind = &d.text, schema.String
	}
	if *slot == nil {
		*slot = newLone(d.side, kind)
	}
	return *slot
}
