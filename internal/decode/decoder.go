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

	tally schema.Tally // Of one message; here so that it is not allocated for each.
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
	var err error
	for i := 0; i < len(msgs) && err == nil && !b.full(); i++ {
		err = d.add(ctx, &b, &msgs[i])
	}
	run := b.finish()
	b.buffers.Reclaim()
	spareBuffers.Put(b.buffers)
	if run.Rows == 0 && err != nil {
		return Run{}, fmt.Errorf("%s: %w", d.side, err)
	}
	return run, nil // The next call meets the error again, at its first message.
}

func (d *Decoder) add(ctx context.Context, b *runBuilder, m *record.Message) error {
	p, body, err := d.identify(ctx, m, b.plan != nil)
	var preamble []byte
	if d.side == Key {
		preamble = d.preamble
	}
	switch d.preamble = nil; {
	case err != nil:
		return err
	case p == nil:
		b.addNull()
		return nil
	case b.plan == nil:
		b.begin(p)
		b.run.Preamble = preamble
	case b.plan != p || !bytes.Equal(preamble, b.run.Preamble):
		return errOtherSchema
	}
	d.tally = schema.Tally{}
	if err := p.append(body, &d.tally); err != nil {
		return failure.Poisonf("%s: %w", p, err)
	}
	b.added(len(body), &d.tally)
	return nil
}

type runBuilder struct {
	run       Run
	plan      plan // Nil until a message is not null.
	buffers   *record.Buffers
	sizeBytes int
	values    int64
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

func (b *runBuilder) added(sizeBytes int, t *schema.Tally) {
	b.run.Rows++
	b.sizeBytes += sizeBytes
	b.values += t.Values
	for rule, count := range &t.Adjusted {
		if count > 0 {
			if b.run.Adjusted == nil {
				b.run.Adjusted = map[string]int64{}
			}
			b.run.Adjusted[schema.Rule(rule).String()] += count
		}
	}
}

func (b *runBuilder) finish() Run {
	if b.plan != nil {
		if shape, columns := b.plan.finish(b.run.Rows); b.run.Rows > len(b.run.Null) {
			b.run.Shape, b.run.Columns = shape, columns
		}
	}
	return b.run
}
