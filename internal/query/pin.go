package query

import (
	"context"
	"fmt"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// pinned is the tables of one query, each at one instant.
type pinned struct {
	stats    Stats
	releases []func()
}

// release must follow that of the session.
func (p *pinned) release() {
	for _, release := range p.releases {
		release()
	}
}

// pin binds, in a session, the tables that a statement reads.
func (e *Engine) pin(ctx context.Context, p *pinned, session *duck.Session, s *statement, r Request) (err error) {
	if p.stats.Tables, err = e.resolve(ctx, r.User, s.tables); err != nil {
		return err
	}
	views := make([]*table.View, len(p.stats.Tables))
	for i, name := range p.stats.Tables {
		if views[i], err = e.tables.View(ctx, name); err != nil {
			return fmt.Errorf("table %q: %w", name, err)
		}
		p.stats.TableRows += views[i].Rows()
		p.stats.Segments += len(views[i].Files)
	}
	if s.onlyCounts() {
		views[0] = &table.View{Schema: views[0].Schema}
	}
	conditions, err := s.conditions(session, p.stats.Tables, views)
	if err != nil {
		return err
	}
	for i, name := range p.stats.Tables {
		t, release, err := fetch(ctx, views[i], conditions[i])
		if err == nil {
			p.releases = append(p.releases, release)
			err = session.Bind(name, t)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", name, err)
		}
		p.stats.SegmentsRead += len(t.Files)
	}
	return nil
}

// fetch returns a view without the files in which no row meets a condition. The rest are local until release is called.
func fetch(ctx context.Context, v *table.View, condition lake.Condition) (t duck.Table, release func(), _ error) {
	t.Schema = v.Schema
	for _, h := range v.Hot {
		t.Segments = append(t.Segments, duck.Segment{Batches: h.Batches, Deleted: h.Deleted})
	}
	if len(v.Files) == 0 {
		return t, func() {}, nil
	}
	var files []lake.File
	matches := v.Lake.Matcher([]lake.Condition{condition})
	for _, f := range v.Files {
		if f.Deleted.Len() < f.Rows && matches(f.File) {
			files, t.Files = append(files, f.File), append(t.Files, duck.File{Rows: f.Rows, Deleted: f.Deleted})
		}
	}
	paths, release, err := v.Lake.Fetch(ctx, files)
	for i, path := range paths {
		t.Files[i].Path = path
	}
	return t, release, err
}
