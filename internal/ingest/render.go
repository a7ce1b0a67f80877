package ingest

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/go-faster/jx"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// renderer makes a JSON object of each row of one partition.
type renderer struct {
	reader *Reader
	stream cdc.Kind
	// deletedKey is the key of the last message if that was a delete, which a null value then only echoes.
	deletedKey []byte
	deletedAt  int64
}

// render is a forward.Renderer.
func (r *renderer) render(ctx context.Context, msgs []record.Message) ([][]byte, error) {
	b, err := r.reader.Read(ctx, msgs, r.stream)
	if err != nil {
		return nil, err
	}
	bodies := make([][]byte, len(b.Ops))
	if r.reader.leavesOut(b, r.stream) {
		return bodies, nil
	}
	if r.stream == cdc.Unknown {
		r.stream = b.Kind
	}
	// A process that begins at a null value cannot know its stream yet, and must not lose a delete for that.
	if r.stream == cdc.Unknown && b.Ops[0] == cdc.Control && msgs[0].Value == nil {
		if deleted, err := r.reader.Read(ctx, msgs[:1], cdc.Changes); err == nil {
			b, bodies = deleted, bodies[:1]
		} else if failure.ClassOf(err) == failure.Retriable {
			return nil, err
		}
	}
	columns, meta := rowMembers(b), changeMembers(b)
	var out []byte
	ends := make([]int, len(b.Ops))
	for row, op := range b.Ops {
		if op = r.outcome(op, &msgs[row]); op != cdc.Control {
			out = appendObject(out, b, columns, meta, row, op)
		}
		ends[row] = len(out)
	}
	start := 0
	for row, end := range ends {
		if end > start {
			bodies[row], start = out[start:end:end], end
		}
	}
	return bodies, nil
}

// outcome returns one of Debezium's own operations, or Control for a message that has no body.
func (r *renderer) outcome(op cdc.Op, msg *record.Message) cdc.Op {
	echo := len(r.deletedKey) > 0 && r.deletedAt < msg.Offset && bytes.Equal(r.deletedKey, msg.Key)
	r.deletedKey = r.deletedKey[:0]
	switch {
	case op == cdc.Delete || op == cdc.Rekey:
		r.deletedKey, r.deletedAt = append(r.deletedKey, msg.Key...), msg.Offset
		return cdc.Delete
	case op == cdc.Tombstone && !echo:
		return cdc.Delete
	case op == cdc.Tombstone || op.IsFiltered():
		return cdc.Control
	}
	return op
}

func appendObject(out []byte, b *cdc.Batch, columns, meta []member, row int, op cdc.Op) []byte {
	out = append(out, '{')
	for i := range columns {
		m := &columns[i]
		_, unavailable := slices.BinarySearch(m.unavailable, int32(row))
		switch {
		case unavailable || op == cdc.Truncate:
		// No transform has masked the other columns of a delete that has a key.
		case op == cdc.Delete && len(b.Key) > 0 && !m.key:
		// A delete's null may be a value that the database did not log. That of a plain record without a schema may be another row's field.
		case m.isNull(row) && (op == cdc.Delete || !b.Declared && b.Kind != cdc.Changes):
		default:
			out = m.append(out, row)
		}
	}
	if b.Kind == cdc.Changes || op == cdc.Delete {
		out = append(append(out, `"`+cdc.OpColumn+`":"`...), byte(op), '"', ',')
	}
	for i := range meta {
		if !meta[i].isNull(row) {
			out = meta[i].append(out, row)
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// member is a column as a part of objects.
type member struct {
	name        string
	label       []byte // Its name in JSON, and a colon.
	values      arrow.Array
	encode      func(out []byte, row int) []byte
	key         bool
	unavailable []int32
}

func newMember(name string, values arrow.Array, inferred bool) member {
	var label jx.Writer
	label.FieldStart(name)
	return member{name: name, label: label.Buf, values: values, encode: (&record.Converter{Inferred: inferred}).JSON(values)}
}

func (m *member) isNull(row int) bool {
	return m.values.DataType().ID() == arrow.NULL || m.values.IsNull(row)
}

func (m *member) append(out []byte, row int) []byte {
	return append(m.encode(append(out, m.label...), row), ',')
}

func rowMembers(b *cdc.Batch) []member {
	members := make([]member, len(b.Row.Fields))
	for i, f := range b.Row.Fields {
		name, declared := f.Name, b.Pinned[f.Name]
		for b.Kind == cdc.Changes && cdc.IsMeta(name) && name != cdc.ShardColumn || name != f.Name && b.Row.Get(name) != nil {
			name += "_" // As in a table.
		}
		m := newMember(name, b.Row.Arrays[i], !b.Declared && declared.Type == nil)
		if texts, ok := m.values.(*array.String); ok && declared.JSON {
			m.encode = embed(texts)
		}
		m.key, m.unavailable = slices.Contains(b.Key, f.Name), b.Unavailable[f.Name]
		members[i] = m
	}
	if !b.Declared { // The order of inferred columns depends on the batch.
		slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	}
	return members
}

// embed writes JSON text as the value that it spells, on one line.
func embed(texts *array.String) func([]byte, int) []byte {
	quoted := new(record.Converter).JSON(texts)
	return func(out []byte, row int) []byte {
		buffer := bytes.NewBuffer(out)
		if texts.IsNull(row) || json.Compact(buffer, []byte(texts.Value(row))) != nil {
			return quoted(out, row)
		}
		return buffer.Bytes()
	}
}

// changeMembers returns the time and position of changes. Where a message came from is its event's to say.
func changeMembers(b *cdc.Batch) (members []member) {
	source := cdc.SourceFields()
	for i, f := range b.Meta.Fields {
		if f.Name != cdc.OpColumn && record.Named(source, f.Name) < 0 {
			members = append(members, newMember(f.Name, b.Meta.Arrays[i], false))
		}
	}
	return members
}
