package deadletter

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// WriteOutbox writes a table's letters as an outbox file.
func WriteOutbox(ctx context.Context, c lake.Catalog, of lake.Table, letters []Letter) (location string, _ error) {
	fields := outboxFields()
	return c.WriteAside(ctx, of, arrow.NewSchema(fields, nil), func(add func([]arrow.Array) error) error { return encode(letters, fields, add) })
}

func readOutbox(ctx context.Context, c lake.Catalog, location string) (letters []Letter, _ error) {
	err := c.ReadAside(ctx, location, outboxFields(), func(arrays []arrow.Array) error {
		for row := range arrays[0].Len() {
			letters = append(letters, decode(arrays, row))
		}
		return nil
	})
	return letters, err
}

// Each calls visit with every letter of a table or shard, delivered or not, as of its ledger.
func Each(ctx context.Context, c lake.Catalog, table string, box commit.Letters, visit func(*Letter) error) error {
	if box.Table == "" {
		return nil
	}
	boxes := box.ByShard()
	var outbox []string
	for _, b := range boxes {
		outbox = append(outbox, b.Outbox...)
	}
	// The outbox comes first: a file that is gone by now is in the table that is loaded next.
	var pending []Letter
	newest := map[string]int{}
	for _, location := range outbox {
		letters, err := readOutbox(ctx, c, location)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, l := range letters {
			newest[l.ID], pending = len(pending), append(pending, l)
		}
	}
	stored, err := c.Load(ctx, box.Table)
	if err != nil {
		return err
	}
	err = scan(ctx, stored, table, func(l *Letter) error {
		at := slices.IndexFunc(boxes, func(b commit.Letters) bool { return b.Shard.Owns(int(l.Partition)) })
		if _, replaced := newest[l.ID]; replaced || at < 0 {
			return nil
		}
		l.asOf(boxes[at].Mark)
		return visit(l)
	})
	for i := 0; err == nil && i < len(pending); i++ {
		if newest[pending[i].ID] == i {
			err = visit(&pending[i])
		}
	}
	return err
}

// scan visits one table's letters in a table of dead letters.
func scan(ctx context.Context, stored lake.Table, table string, visit func(*Letter) error) error {
	state := stored.State()
	if len(state.Data) == 0 {
		return nil
	}
	fields, have := plainFields(), state.Schema.Fields()
	for i, f := range fields {
		at := record.Named(have, f.Name)
		if at < 0 || record.TypeName(have[at].Type) != record.TypeName(f.Type) {
			return failure.Fatalf("the table of dead letters has no column %s of type %s; undo the change to it, or drop that table", f.Name, record.TypeName(f.Type))
		}
		fields[i] = have[at]
	}
	deletes, err := stored.ReadDeletes(ctx)
	for i := 0; err == nil && i < len(state.Data); i++ {
		first, deleted := 0, deletes[state.Data[i].Location]
		err = stored.Read(ctx, state.Data[i], fields, func(arrays []arrow.Array) error {
			for row := range arrays[0].Len() {
				if deleted.Has(first + row) {
					continue
				}
				if l := decode(arrays, row); l.Table == table {
					if err := visit(&l); err != nil {
						return err
					}
				}
			}
			first += arrays[0].Len()
			return nil
		})
	}
	return err
}
