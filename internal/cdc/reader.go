package cdc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"weak"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// Settings says how a Reader reads.
type Settings struct {
	Topic    string
	Decode   decode.Settings
	Registry decode.Registry
	// Key names the key columns. Without it, change streams take the message key's.
	Key []string
	// Placeholder is the connector's unavailable.value.placeholder; empty means its default.
	Placeholder string
	// Hudi adds the rest of the columns that Hudi Streamer gives a change.
	Hudi bool
}

// Reader turns the messages of one partition into batches, for one goroutine at a time.
type Reader struct {
	Settings
	partition int32
	// lean steps over the envelope's before, which only a table without a message key needs.
	lean, full, keys *decode.Decoder
	placeholders     placeholders
	topics           weak.Pointer[array.String] // The topic's name, repeated; batches share its buffers.
}

// NewReader returns the reader of a partition.
func NewReader(s Settings, partition int32) *Reader {
	return &Reader{
		Settings: s, partition: partition, placeholders: newPlaceholders(cmp.Or(s.Placeholder, defaultPlaceholder)),
		lean: decode.New(s.Decode, decode.Value, s.Topic, s.Registry, skipUnused(false, s.Hudi)),
		full: decode.New(s.Decode, decode.Value, s.Topic, s.Registry, skipUnused(true, s.Hudi)),
		keys: decode.New(s.Decode, decode.Key, s.Topic, s.Registry, nil),
	}
}

// Read turns a prefix of msgs, one message at least, into a batch. stream is
// what the table is known to carry. A poison error is about one of msgs, and
// reading fewer finds which; any other error is about the first.
func (r *Reader) Read(ctx context.Context, msgs []record.Message, stream Kind) (*Batch, error) {
	for {
		b, err := r.read(ctx, msgs, stream)
		if n, ok := errors.AsType[failure.Cut](err); ok {
			msgs = msgs[:n]
			continue
		}
		if err != nil {
			return nil, err
		}
		b.Messages = msgs[:len(b.Ops)]
		if b.Meta = r.withSourceColumns(b.Messages, b.Meta); b.Kind == Changes || b.Kind == Plain && len(b.Key) > 0 {
			// Flattened rows without a schema look like any other.
			b.markKeyChanges()
			r.placeholders.mark(b)
		}
		return b, nil
	}
}

func (r *Reader) read(ctx context.Context, msgs []record.Message, stream Kind) (*Batch, error) {
	values := r.lean
	if msgs[0].Key == nil || len(r.Key) > 0 {
		values = r.full
	}
	run, err := values.Decode(ctx, msgs)
	if err != nil {
		return nil, err
	}
	msgs = msgs[:run.Rows]
	b := &Batch{Ops: slices.Repeat([]Op{Create}, run.Rows), Adjusted: run.Adjusted}
	for _, row := range run.Null {
		b.Ops[row] = Tombstone
	}
	if len(run.Null) == run.Rows {
		return b, r.readNulls(ctx, b, msgs, stream)
	}
	value := Columns{run.Shape.Fields, run.Columns}
	b.Declared, b.Spelling = run.Shape.Declared, decode.SpellingOf(run, msgs)
	if isEnvelope(value.Fields) {
		return b, r.readEnvelopes(ctx, b, msgs, value)
	}
	if flat, err := r.readFlattened(ctx, b, msgs, run.Shape, value, stream); flat || err != nil {
		return b, err
	}
	b.Kind, b.Row, b.Bookkeeping = Plain, value, isBookkeeping(r.Topic, run.Shape)
	return b, r.keyByColumns(ctx, b, msgs)
}

func (r *Reader) readEnvelopes(ctx context.Context, b *Batch, msgs []record.Message, envelope Columns) error {
	b.Kind, b.Row = Changes, parts(envelope.Get("after"))
	if err := readOps(envelope, b.Ops); err != nil {
		return err
	}
	keyed := msgs[0].Key != nil
	for i, op := range b.Ops[1:] {
		if op == Truncate || b.Ops[0] == Truncate || (msgs[i+1].Key != nil) != keyed {
			return failure.Cut(i + 1)
		}
	}
	err := b.addChangeColumns(parts(envelope.Get("source")))
	if err == nil && r.Hudi {
		err = b.addHudiColumns(inEnvelope(envelope))
	}
	if err != nil || b.Ops[0] == Truncate {
		return err
	}
	if keyed {
		if done, err := r.keyByMessage(ctx, b, msgs); done || err != nil {
			return err
		}
	}

	// Without a message key, only before says what a delete deletes, and a null value says nothing.
	b.ignoreTombstones()
	deletes := slices.Index(b.Ops, Delete)
	rows := slices.IndexFunc(b.Ops, func(op Op) bool { return op != Delete && op != Control })
	if deletes >= 0 && rows >= 0 {
		return failure.Cut(max(deletes, rows))
	}
	if deletes >= 0 {
		b.Row = parts(envelope.Get("before"))
	}
	return r.keyByColumns(ctx, b, msgs)
}

// readNulls reads a run without values, which do not show what kind of stream they are in.
func (r *Reader) readNulls(ctx context.Context, b *Batch, msgs []record.Message, stream Kind) error {
	if stream == Plain || stream == Unknown && len(r.Key) > 0 {
		return r.keyByColumns(ctx, b, msgs)
	}
	if len(msgs) > 1 {
		return failure.Cut(1)
	}
	done := false
	if msgs[0].Key != nil {
		var err error
		done, err = r.keyByMessage(ctx, b, msgs)
		// An appended topic's keys may be anything.
		if err != nil && (stream == Changes || failure.ClassOf(err) == failure.Retriable) {
			return err
		}
	}
	if !done || stream != Changes && b.Kind != Changes {
		*b = Batch{Ops: []Op{Control}}
		return nil
	}
	return b.addChangeColumns(Columns{})
}

func (b *Batch) ignoreTombstones() {
	for i, op := range b.Ops {
		if op == Tombstone {
			b.Ops[i] = Control
		}
	}
}

func (r *Reader) withSourceColumns(msgs []record.Message, more Columns) Columns {
	topics := r.topics.Value()
	if topics == nil || topics.Len() < len(msgs) {
		names := record.NewColumn(record.String)
		for range len(msgs) + len(msgs)/4 {
			names.AppendString(r.Topic)
		}
		topics = names.Finish().(*array.String)
		r.topics = weak.Make(topics)
	}
	partitions, offsets, timestamps := make([]int32, len(msgs)), make([]int64, len(msgs)), make([]int64, len(msgs))
	for i := range msgs {
		partitions[i], offsets[i], timestamps[i] = r.partition, msgs[i].Offset, msgs[i].TimestampMs*1000
	}
	var c Columns
	c.Add(TopicColumn, record.Prefix(topics, len(msgs)))
	c.Add(PartitionColumn, record.FromValues(record.Int, partitions))
	c.Add(OffsetColumn, record.FromValues(record.Long, offsets))
	c.Add(TimestampColumn, record.FromValues(record.TimestampTZ, timestamps))
	return Columns{append(c.Fields, more.Fields...), append(c.Arrays, more.Arrays...)}
}
