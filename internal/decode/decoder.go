package decode

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
)

// These keep a column far below the 2 GiB that its offsets can address.
const (
	maxMessageBytes = 128 << 20
	maxRunBytes     = 128 << 20
)

// spareBuffers makes memory follow the number of decoders at work, and not the number of partitions.
var spareBuffers = sync.Pool{New: func() any { return new(record.Buffers) }}

// Decoder decodes one side of one partition, for one goroutine at a time.
type Decoder struct {
	format   Format
	side     Side
	topic    string
	context  string
	file     SchemaFile
	registry Registry
	finder   Finder // The registry, if it is one.
	skip     Skip

	prefixBytes int // Of a zero and an id.
	prefixKind  registry.Kind

	framed     memo[schemaID, *compiled] // A decoder has one context, so those of others never meet here.
	lastID     schemaID
	last       *compiled // The schema of lastID, or the file's.
	raw        *rawPlan
	rows       rowPlans
	connect    memo[string, *declared] // Nil for what is not a Connect schema.
	lastSchema string                  // The key in connect that was used last,
	lastPlan   *declared               // and its value.
	inferred   *inferred
	text       *declared
	binary     *declared

	preamble []byte // Of the message that was identified last.
	frame    []byte // And its first bytes, if any other that starts with them and has no headers has the same plan.

	tally schema.Tally // Adjusted is of a run, and Values of its last message. It is here so that it is not allocated.
}

// New returns a decoder for valid settings. Without a registry or a schema file, a framed message is fatal. skip may be nil.
func New(s Settings, side Side, topic string, reg Registry, skip Skip) *Decoder {
	if side == Key { // Keys often have a serializer of their own.
		s.Format, s.Schema = Auto, s.KeySchema
	}
	finder, _ := reg.(Finder)
	return &Decoder{
		format: cmp.Or(s.Format, Auto), side: side, topic: topic, context: s.Context, file: s.Schema,
		registry: reg, finder: finder, skip: skip,
		prefixBytes: max(frameBytes, 1+s.Apicurio.IDBytes), prefixKind: idKinds[s.Apicurio.ID],
	}
}

// Decode decodes a prefix of msgs, which is not empty: the longest that shares
// one schema and has no error, within a bound on its memory. A null never ends
// a run. Decode returns at least one row, or a classified error about msgs[0].
// It asks the registry about the first message that is not null, and no other.
func (d *Decoder) Decode(ctx context.Context, msgs []record.Message) (Run, error) {
	b := runBuilder{buffers: spareBuffers.Get().(*record.Buffers)}
	d.tally = schema.Tally{}
	var err error
	for i := 0; i < len(msgs) && err == nil && !b.full(); i++ {
		m := &msgs[i]
		data, p := d.side.of(m), b.plan
		body, known := b.cutFrame(data)
		if !known || len(m.Headers) > 0 {
			if p, body, err = d.admit(ctx, &b, m); p == nil {
				continue
			}
		}
		adjusted := d.tally.Adjusted
		d.tally.Values = 0
		if err = p.append(body, &d.tally); err != nil {
			d.tally.Adjusted, err = adjusted, failure.Poisonf("%s: %w", p, err)
			break
		}
		b.run.Rows++
		b.sizeBytes += len(body)
		b.values += d.tally.Values
	}
	run := b.finish(&d.tally)
	b.buffers.Reclaim()
	spareBuffers.Put(b.buffers)
	if run.Rows == 0 && err != nil {
		return Run{}, fmt.Errorf("%s: %w", d.side, err)
	}
	return run, nil // The next call meets the error again, at its first message.
}

// admit returns the run's plan and the bytes that it is to read, if m belongs in the run. It adds a null itself.
func (d *Decoder) admit(ctx context.Context, b *runBuilder, m *record.Message) (plan, []byte, error) {
	p, body, err := d.identify(ctx, m, b.plan != nil)
	var preamble []byte
	if d.side == Key {
		preamble = d.preamble
	}
	frame := d.frame
	switch d.preamble, d.frame = nil, nil; {
	case err != nil:
		return nil, nil, err
	case p == nil:
		b.addNull()
		return nil, nil, nil
	case b.plan == nil:
		b.begin(p)
		b.run.Preamble = preamble
	case b.plan != p || !bytes.Equal(preamble, b.run.Preamble):
		return nil, nil, errOtherSchema
	}
	b.frame = frame
	return p, body, nil
}

type runBuilder struct {
	run       Run
	plan      plan   // Nil until a message is not null.
	frame     []byte // Decoder.frame of the last message that was admitted.
	buffers   *record.Buffers
	sizeBytes int
	values    int64
}

// cutFrame spares most messages their identification. A body of one byte may be Avro's null.
func (b *runBuilder) cutFrame(data []byte) (body []byte, ok bool) {
	n := len(b.frame)
	if n == 0 || len(data) <= n+1 || len(data) > maxMessageBytes {
		return nil, false
	}
	return data[n:], bytes.Equal(data[:n], b.frame)
}

func (b *runBuilder) full() bool { return b.sizeBytes >= maxRunBytes || b.values >= schema.MaxValues }

func (b *runBuilder) begin(p plan) {
	b.plan = p
	p.begin(b.buffers)
	for range b.run.Rows {
		p.appendNull()
	}
}

func (b *runBuilder) addNull() {
	b.run.Null = append(b.run.Null, int32(b.run.Rows))
	if b.run.Rows++; b.plan != nil {
		b.plan.appendNull()
	}
}

func (b *runBuilder) finish(t *schema.Tally) Run {
	for rule, count := range &t.Adjusted {
		if count > 0 {
			if b.run.Adjusted == nil {
				b.run.Adjusted = map[string]int64{}
			}
			b.run.Adjusted[schema.Rule(rule).String()] = count
		}
	}
	if b.plan != nil {
		if shape, columns := b.plan.finish(b.run.Rows); b.run.Rows > len(b.run.Null) {
			b.run.Shape, b.run.Columns = shape, columns
		}
	}
	return b.run
}
