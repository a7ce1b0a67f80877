package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// pinned is the tables of one query, each at one instant.
type pinned struct {
	stats    Stats
	releases []func()
	since    time.Time // When the query came.
	ticket   *ticket
	views    int
}

// release must follow that of the session.
func (p *pinned) release() {
	for _, release := range p.releases {
		release()
	}
}

// pin binds, in a session, the tables that a statement reads.
func (e *Engine) pin(ctx context.Context, p *pinned, session *duck.Session, s *statement, r Request) error {
	if len(s.tables) == 0 {
		return s.translate(session, nil, func() error { return nil })
	}
	d, err := e.directory(ctx, r.User)
	if err != nil {
		return err
	}
	relations, sources, err := d.resolve(s.tables)
	if err != nil {
		return err
	}
	if sources, err = e.openSources(ctx, p, r, relations, sources); err != nil {
		return err
	}
	for _, relation := range relations {
		p.stats.Tables = append(p.stats.Tables, relation.name)
		if err := relation.describe(d); err != nil {
			return err
		}
	}
	return s.translate(session, relations, func() error { return p.bind(ctx, session, s, relations, sources) })
}

// openSources gives sources their views. It takes out those that did not exist at the request's time, unless a relation has no others.
func (e *Engine) openSources(ctx context.Context, p *pinned, r Request, relations []*relation, sources []*source) (_ []*source, err error) {
	unborn := map[*source]lake.TooEarly{}
	for _, source := range sources {
		source.view, err = e.view(ctx, p, r, source.name, source.shown)
		if early, ok := errors.AsType[lake.TooEarly](err); ok && early.Expired {
			return nil, tooEarly(source.shown, r, early)
		} else if ok {
			unborn[source] = early
		} else if err != nil {
			return nil, err
		}
	}
	absent := func(s *source) bool { return s.view == nil }
	for _, relation := range relations {
		var first lake.TooEarly
		for _, part := range relation.parts {
			if at := unborn[part].Earliest; !at.IsZero() && (first.Earliest.IsZero() || at.Before(first.Earliest)) {
				first.Earliest = at
			}
		}
		if relation.parts = slices.DeleteFunc(relation.parts, absent); len(relation.parts) == 0 {
			return nil, tooEarly(relation.name, r, first)
		}
	}
	return slices.DeleteFunc(sources, absent), nil
}

func tooEarly(name string, r Request, cause lake.TooEarly) error {
	return errorf(Invalid, "table %q cannot be read as of %s: %v", name, r.Variables.AsOf.UTC().Format(time.RFC3339Nano), cause)
}

func (p *pinned) bind(ctx context.Context, session *duck.Session, s *statement, relations []*relation, sources []*source) (err error) {
	reads := !s.describes && !s.onlyCounts()
	if reads {
		if err := s.narrow(session, relations); err != nil {
			return err
		}
	}
	for _, source := range sources {
		t := duck.Table{Schema: source.view.Schema}
		if reads {
			t, err = p.read(ctx, s, source)
		}
		if err == nil {
			t.Label = source.shown
			err = session.Bind(source.name, t)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", source.shown, err)
		}
		p.stats.TableRows += source.view.Rows()
		p.stats.Segments += len(source.view.Files) + len(source.view.Hot)
		p.stats.HotSegments += len(source.view.Hot)
	}
	for _, relation := range relations {
		if relation.logical {
			if err := relation.bindUnion(session); err != nil {
				return fmt.Errorf("logical table %q: %w", relation.name, err)
			}
		}
	}
	return nil
}

// read returns a table that has at least those rows of a source which meet its condition.
func (p *pinned) read(ctx context.Context, s *statement, source *source) (duck.Table, error) {
	if found := source.find(ctx); found != nil {
		mentions, names, fields := s.mentions(), duck.ColumnNames(source.view.Schema), source.view.Schema.Fields()
		var wanted []arrow.Field
		for i, f := range fields {
			if mentions.has(names[i]) {
				wanted = append(wanted, f)
			}
		}
		return p.pick(ctx, found, wanted)
	}
	v := source.view
	var files []table.FileView
	if len(v.Files) > 0 {
		matches := v.Lake.Matcher([]lake.Condition{source.condition})
		files = slices.DeleteFunc(slices.Clone(v.Files), func(f table.FileView) bool { return f.Deleted.Len() == f.Rows || !matches(f.File) })
	}
	t, err := p.scan(ctx, v, files)
	for _, h := range v.Hot {
		t.Segments = append(t.Segments, duck.Segment{Batches: h.Batches, Deleted: h.Deleted})
	}
	p.stats.SegmentsRead += len(v.Hot)
	p.stats.RowsRead += (&table.View{Hot: v.Hot}).Rows()
	return t, err
}

// scan returns a table of some of a view's files.
func (p *pinned) scan(ctx context.Context, v *table.View, files []table.FileView) (duck.Table, error) {
	t := duck.Table{Schema: v.Schema}
	paths, err := p.fetch(ctx, v, files)
	if err != nil {
		return t, err
	}
	for i, f := range files {
		t.Files = append(t.Files, duck.File{Path: paths[i], Rows: f.Rows, Deleted: f.Deleted})
		p.stats.RowsRead += int64(f.Rows - f.Deleted.Len())
	}
	return t, nil
}

// fetch returns the paths of files, which are local until release.
func (p *pinned) fetch(ctx context.Context, v *table.View, views []table.FileView) ([]string, error) {
	if len(views) == 0 {
		return nil, nil
	}
	files := make([]lake.File, len(views))
	for i, f := range views {
		files[i] = f.File
	}
	paths, release, err := v.Lake.Fetch(ctx, files)
	if err != nil {
		return nil, err
	}
	p.releases = append(p.releases, release)
	p.stats.SegmentsRead += len(files)
	p.stats.filesRead += len(files)
	return paths, nil
}
