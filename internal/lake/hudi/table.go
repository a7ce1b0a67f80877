package hudi

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

// table is one version of a table; it implements lake.Table and lake.Copier.
type table struct {
	folder
	lake   *Lake
	layout lake.Layout
	shard  lake.Shard
	model  *shape // Of the table that this one is to replace.

	last    *entry
	pending *entry // The next, if it had been claimed but not published.
	groups  []*file
	state   lake.State
	attempt *attempt // Nil if the table is from Past.
}

func (l *Lake) blank(name string) *table {
	return &table{folder: l.folder(name), lake: l, last: new(entry), attempt: newAttempt(0)}
}

func (t *table) State() *lake.State { return &t.state }

// With implements lake.Table.
func (t *table) With(layout lake.Layout) lake.Table {
	next := *t
	next.layout = layout
	return &next
}

// Of implements lake.Table. One of several shards can be read as the whole, but refuses to write.
func (t *table) Of(shard lake.Shard) lake.Table {
	next := *t
	next.shard = shard
	return &next
}

// Turn implements lake.Table.
func (t *table) Turn(ctx context.Context) (func(), error) { return t.lake.turns.Take(ctx, t.name) }

// fieldIDGap is the room left for a table to gain columns while another is built beside it.
const fieldIDGap = 10_000

// Beside implements lake.Table. The other has a folder of its own, and a commit that takes its files copies them.
func (t *table) Beside(ctx context.Context, name string) (lake.Table, error) {
	other := t.lake.blank(name)
	other.layout, other.model = t.layout, &t.last.Shape
	other.state.LastFieldID = t.state.LastFieldID + fieldIDGap
	return other.Reload(ctx)
}

// Reload implements lake.Table.
func (t *table) Reload(ctx context.Context) (lake.Table, error) { return asTable(t.reload(ctx)) }

// asTable keeps a nil pointer from becoming a Table that is not nil.
func asTable(t *table, err error) (lake.Table, error) {
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *table) reload(ctx context.Context) (*table, error) {
	seen, err := t.look(ctx)
	if err != nil {
		return nil, err
	}
	now, err := t.follow(ctx, seen)
	if errors.Is(err, fs.ErrNotExist) {
		if head, headErr := t.head(ctx); headErr != nil || head != seen.head {
			return nil, failure.Retriablef("table %s moved on while it was being loaded", t.name)
		}
	}
	return now, err
}

// follow returns the table at the last entry that had been published.
func (t *table) follow(ctx context.Context, seen sight) (_ *table, err error) {
	last := t.last
	if seen.head == 0 {
		last = new(entry)
	} else if seen.head != last.Number || !seen.shows(last) {
		last, err = t.readEntry(ctx, seen.head)
	}
	if err == nil {
		err = t.checkOwn(seen, last)
	}
	if err != nil {
		return nil, err
	}
	var pending *entry
	if !seen.shows(last) {
		switch pending = last; pending.Parent {
		case t.last.ID:
			last = t.last
		case "":
			last = new(entry)
		default:
			if last, err = t.readEntry(ctx, pending.Number-1); err != nil {
				return nil, err
			}
		}
	}
	next, err := t.after(ctx, last)
	if err == nil {
		next.pending = pending
	}
	return next, err
}

// after returns the table as an entry left it.
func (t *table) after(ctx context.Context, e *entry) (_ *table, err error) {
	next := *t
	if next.pending = nil; e.ID == t.last.ID {
		return &next, nil
	}
	if next.last = e; e.Commit != t.last.Commit {
		next.attempt = newAttempt(e.Number)
	}
	if !e.exists() {
		next.groups, next.state = nil, lake.State{}
		if t.model != nil {
			next.state.LastFieldID = t.model.LastFieldID + fieldIDGap
		}
		return &next, nil
	}
	if next.groups, err = t.filesAt(ctx, e, t.last, t.groups); err != nil {
		return nil, err
	}
	fields, err := decodeFields(e.Shape.Fields)
	if err != nil {
		return nil, failure.Fatalf("table %s: %w; upgrade tarn", t.name, err)
	}
	next.state = lake.State{
		Version: t.at(entryPath(e.Number)) + "#" + e.ID, Schema: arrow.NewSchema(fields, nil), LastFieldID: e.Shape.LastFieldID,
		Ledger: e.Ledger, LedgerCopy: e.Ledger, CommittedAt: time.UnixMilli(e.newest().TimeMs), Snapshots: len(e.History),
	}
	for _, f := range next.groups {
		if f.Rows > 0 {
			next.state.Data = append(next.state.Data, t.describe(f, f))
		}
	}
	return &next, nil
}

// described is the Entry of a lake.File: a file, or a draft.
type described interface{ statistics() []byte }

func (f *file) statistics() []byte { return f.Statistics }

func (t *table) describe(f *file, entry described) lake.File {
	out := lake.File{Location: t.at(f.Path), Rows: f.Rows, SizeBytes: f.SizeBytes, Hidden: f.hidden(), Entry: entry}
	if !out.Hidden {
		out.Partition.Key = f.name().partition
	}
	return out
}

// Read implements lake.Table.
func (t *table) Read(ctx context.Context, file lake.File, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return parquet.ReadFile(ctx, t.files, file.Location, fields, visit)
}

// Lookup implements lake.Table.
func (t *table) Lookup(ctx context.Context, file lake.File, field arrow.Field, rows []int) (arrow.Array, error) {
	return parquet.LookupFile(ctx, t.files, file.Location, field, rows)
}

// Fetch implements lake.Files.
func (t *table) Fetch(ctx context.Context, files []lake.File) ([]string, func(), error) {
	return store.Fetch(ctx, t.files, files)
}

// ReadDeletes implements lake.Table.
func (t *table) ReadDeletes(context.Context) (map[string]record.RowSet, error) {
	deletes := map[string]record.RowSet{}
	for _, f := range t.state.Data {
		if f.Hidden {
			var all record.RowSetBuilder
			for row := range f.Rows {
				all.Add(row)
			}
			deletes[f.Location] = all.Snapshot()
		}
	}
	return deletes, nil
}
