package cdc

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// keyByMessage takes the key columns from the message keys, which deletes and
// tombstones have too. It reports false if they lack a configured key column.
func (r *Reader) keyByMessage(ctx context.Context, b *Batch, msgs []record.Message) (bool, error) {
	run, err := r.keys.Decode(ctx, msgs)
	switch {
	case err != nil:
		return false, err
	case run.Rows < len(msgs):
		return false, failure.Cut(run.Rows)
	case len(run.Null) > 0 || len(run.Shape.Fields) == 0:
		return false, failure.Poisonf("the message key is empty")
	case !has(run.Shape.Fields, r.Key...):
		return false, nil
	}
	if b.Kind == Unknown && run.Shape.Declared && strings.HasSuffix(run.Shape.Name, ".Key") {
		b.Kind, b.Declared = Changes, true // Debezium names its keys so.
	}
	b.KeyForm = xxh3.Hash(run.Preamble)
	b.Key, b.Row = r.Key, Columns{slices.Clone(b.Row.Fields), slices.Clone(b.Row.Arrays)}
	for i, f := range run.Shape.Fields {
		if len(r.Key) == 0 {
			b.Key = append(b.Key, f.Name)
		}
		if at := record.Named(b.Row.Fields, f.Name); at >= 0 {
			b.Row.Fields[at], b.Row.Arrays[at] = f, run.Columns[i]
		} else {
			b.Row.Add(f.Name, run.Columns[i])
		}
	}
	return true, nil
}

// keyByHeader keys rows by the columns that their source names, if it does.
func (b *Batch) keyByHeader(msgs []record.Message) error {
	list := msgs[0].Header(typed.KeyHeader)
	if list == nil || !b.Declared {
		return nil
	}
	if n := slices.IndexFunc(msgs, func(m record.Message) bool { return !bytes.Equal(m.Header(typed.KeyHeader), list) }); n > 0 {
		return failure.Cut(n)
	}
	if json.Unmarshal(list, &b.Key) != nil || !has(b.Row.Fields, b.Key...) {
		return failure.Poisonf("its header %s is not a list of its columns", typed.KeyHeader)
	}
	return nil
}

// keyByColumns keys rows by the configured columns, if there are any. A
// tombstone has no columns, so its message key supplies them.
func (r *Reader) keyByColumns(ctx context.Context, b *Batch, msgs []record.Message) error {
	if b.Key = r.Key; len(r.Key) == 0 {
		b.ignoreTombstones()
		return b.keyByHeader(msgs)
	}
	for _, name := range r.Key {
		if b.Kind != Unknown && b.Row.Get(name) == nil {
			if b.Declared && len(b.Row.Fields) > 0 {
				return failure.Fatalf("table.key names %q, but the records' columns are %s; correct table.key", name, names(b.Row))
			}
			return failure.Poisonf("the record has no key column %q", name)
		}
	}
	var rows []int32
	var tombstones []record.Message
	for i, op := range b.Ops {
		if op == Tombstone {
			rows, tombstones = append(rows, int32(i)), append(tombstones, msgs[i])
		}
	}
	if len(rows) == 0 {
		return nil
	}
	run, err := r.keys.Decode(ctx, tombstones)
	switch {
	case err != nil && rows[0] > 0:
		return failure.Cut(rows[0])
	case err != nil:
		return err
	case run.Rows < len(rows):
		return failure.Cut(rows[run.Rows])
	case len(run.Null) > 0:
		return failure.Poisonf("the record has neither a key nor a value")
	}
	return b.overlayKeys(rows, Columns{run.Shape.Fields, run.Columns})
}

func (b *Batch) overlayKeys(rows []int32, keys Columns) error {
	b.Row.Arrays = slices.Clone(b.Row.Arrays)
	for _, name := range b.Key {
		key := keys.Get(name)
		if key == nil && len(b.Key) == 1 && len(keys.Arrays) == 1 {
			key = keys.Arrays[0]
		}
		if key == nil {
			return failure.Poisonf("the null value's message key has %s, and not the key column %q", names(keys), name)
		}
		at := record.Named(b.Row.Fields, name)
		if at < 0 {
			b.Row.Add(name, key)
			continue
		}
		key, err := record.Cast(key, b.Row.Fields[at].Type, record.BySourceName)
		if err != nil {
			return failure.Poisonf("the null value's message key, as column %q: %w", name, err)
		}
		b.Row.Arrays[at] = record.Overlay(b.Row.Arrays[at], rows, key)
	}
	return nil
}

func names(c Columns) string {
	list := make([]string, len(c.Fields))
	for i, f := range c.Fields {
		list[i] = f.Name
	}
	return strings.Join(list, ", ")
}
