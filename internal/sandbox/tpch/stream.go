package tpch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// Parts is the number of pieces in which a Stream is sent.
const Parts = 3

// A Stream is the history of the eight tables.
//
// Part 0 is a snapshot of the first 70% of each table, part 1 creates the next
// 25%, and part 2 the rest. One row in twelve starts with other values, and is
// updated in part 1 or 2. One in fifty has a twin under an unused key, which is
// deleted in part 1 or 2. So the last part changes rows of all three.
type Stream struct {
	// Records counts, by table, what has been sent.
	Records map[string]int64

	reference *Reference
	producer  *sandbox.Producer
	tables    []*history
}

type history struct {
	name   string
	fields []sandbox.Field // The key's come first.
	keys   int
	feed   *sandbox.Feed
}

// NewStream creates the topics, which have sandbox.ShopPartitions partitions, and registers their schemas.
func (r *Reference) NewStream(ctx context.Context, producer *sandbox.Producer, registry *sandbox.Registry) (*Stream, error) {
	s := &Stream{Records: map[string]int64{}, reference: r, producer: producer}
	for _, t := range tables {
		columns, err := r.Texts("DESCRIBE " + t.name)
		if err != nil {
			return nil, err
		}
		h := &history{name: t.name, keys: len(t.key)}
		for _, c := range columns {
			at := len(h.fields)
			if k := slices.Index(t.key, c[0]); k >= 0 {
				at = k
			}
			h.fields = slices.Insert(h.fields, at, sandbox.Field{Name: c[0], Type: c[1]})
		}
		if h.feed, err = producer.NewFeed(ctx, registry, t.name, h.fields, h.keys); err != nil {
			return nil, err
		}
		s.tables = append(s.tables, h)
	}
	return s, nil
}

// Send produces one part. Call it for each, in order.
func (s *Stream) Send(ctx context.Context, part int) error {
	create := "rcc"[part]
	for _, h := range s.tables {
		for _, step := range []struct {
			op    byte
			where string
			twin  bool
		}{
			{create, "born = %d", false},
			{create, "born = %d AND twinned", true},
			{'u', "changed = %d AND updated", false},
			{'d', "changed = %d AND twinned", true},
		} {
			sql := h.selectSQL(s.reference.file(h.name), step.twin, step.op == create) + " WHERE " + fmt.Sprintf(step.where, part)
			if err := s.reference.scan(sql, func(c chunk) error { return s.send(ctx, h, step.op, c) }); err != nil {
				return fmt.Errorf("part %d of %s: %w", part, h.name, err)
			}
		}
	}
	return nil
}

func (s *Stream) send(ctx context.Context, h *history, op byte, c chunk) error {
	for row := range c.rows {
		for i, f := range h.fields {
			if f.Type == "VARCHAR" {
				h.feed.SetText(i, c.text(i, row))
			} else {
				h.feed.SetNumber(i, c.number(i, row))
			}
		}
		h.feed.Write(op)
	}
	records := h.feed.Take()
	s.Records[h.name] += int64(len(records))
	return s.producer.Produce(ctx, records...)
}

// selectSQL reads the rows or their twins, in their first or final version, with every value as text or a BIGINT.
func (h *history) selectSQL(file string, twin, first bool) string {
	values := make([]string, len(h.fields))
	for i, f := range h.fields {
		v := f.Name
		switch top := fmt.Sprintf("(SELECT max(%s) FROM %s)", v, h.name); {
		case twin && i == 0 && h.keys == 1:
			v = top + " + 1 + n // 50"
		case twin && i == h.keys-1:
			v = top + " + " + v // It still joins, so a twin that lives on changes the answers.
		case first && i >= h.keys:
			other := map[string]string{"VARCHAR": "reverse(%s)", "DATE": "%s - 40"}[f.Type]
			v = fmt.Sprintf("if(updated, "+cmp.Or(other, "%s + 1")+", %[1]s)", v)
		}
		form := map[string]string{"VARCHAR": "%s", "DATE": "(%s) - DATE '1970-01-01'", "DECIMAL(15,2)": "((%s) * 100)::BIGINT"}[f.Type]
		values[i] = fmt.Sprintf(cmp.Or(form, "(%s)::BIGINT"), v)
	}
	// Row 2 is named so that the smallest tables have an update too.
	return fmt.Sprintf(`SELECT %s FROM (
		SELECT *, file_row_number AS n, n / total AS place, (place >= 0.7)::INT + (place >= 0.95)::INT AS born,
			hash(n) %% 12 = 0 OR n = 2 AS updated, n %% 50 = 1 AS twinned, greatest(born, 1 + (hash(n) // 12 %% 2)::INT) AS changed
		FROM read_parquet(%s), (SELECT count(*) AS total FROM %s))`, strings.Join(values, ", "), file, h.name)
}
