package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// tally counts what a query reads.
type tally struct {
	segments, files int
	rows            int64
}

func (t *tally) add(more tally) {
	t.segments, t.files, t.rows = t.segments+more.segments, t.files+more.files, t.rows+more.rows
}

// readAll returns tables that have at least those rows of a source which meet its condition. Its shards are all here.
func (p *pinned) readAll(ctx context.Context, s *statement, source *source) ([]duck.Table, error) {
	tables := make([]duck.Table, len(source.shards))
	for i, sh := range source.shards {
		var err error
		condition := source.conditionIn(sh)
		if found := sh.find(ctx, sh.keys(condition)); found != nil {
			sh.view = found.View
			tables[i], err = p.pick(ctx, found, s.wanted(found.View.Schema))
		} else {
			v := *sh.view
			if len(v.Files) > 0 {
				matches := v.Lake.Matcher([]lake.Condition{condition})
				v.Files = slices.DeleteFunc(slices.Clone(v.Files), func(f table.FileView) bool { return f.Deleted.Len() == f.Rows || !matches(f.File) })
			}
			tables[i], err = p.readView(ctx, &v, condition)
		}
		if err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// wanted returns the columns that a statement may read.
func (s *statement) wanted(schema *arrow.Schema) (fields []arrow.Field) {
	mentions := s.mentions()
	for i, name := range duck.ColumnNames(schema) {
		if mentions.has(name) {
			fields = append(fields, schema.Field(i))
		}
	}
	return fields
}

// segment is a file of a shard or, if hot, a run of its rows in memory.
type segment struct {
	shard *shard
	index int
	hot   bool
}

func (s *source) segment(name string) (segment, bool) {
	for _, sh := range s.shards {
		if i, ok := sh.listing.byName[name]; ok {
			return segment{sh, i, false}, true
		}
	}
	for _, sh := range s.shards {
		for i := range sh.hotCount() {
			if hotName(sh.index, i) == name {
				return segment{sh, i, true}, true
			}
		}
	}
	return segment{}, false
}

// take returns tables of exactly the named segments. For a shard that has keys, what its key index finds may stand in for them.
func (p *pinned) take(ctx context.Context, s *statement, source *source, names []string, keys map[*shard][]arrow.Array) (tables []duck.Table, _ error) {
	views, taken := map[*shard]*table.View{}, make(map[segment]bool, len(names))
	for _, name := range names {
		g, known := source.segment(name)
		sh := g.shard
		switch {
		case !known || sh.remote != nil && (g.hot || !sh.listing.files[g.index].committed):
			return nil, fmt.Errorf("node %s knows no segment %.80q of it", p.engine.peers.Self(), name)
		case taken[g]:
			return nil, fmt.Errorf("its segment %s is listed twice", name)
		case views[sh] == nil:
			views[sh] = &table.View{Schema: sh.view.Schema, Lake: sh.view.Lake}
		}
		switch v := views[sh]; {
		case g.hot:
			v.Hot = append(v.Hot, sh.view.Hot[g.index])
		case sh.remote != nil:
			v.Files = append(v.Files, table.FileView{File: sh.listing.files[g.index].File})
		default:
			v.Files = append(v.Files, sh.view.Files[g.index])
		}
		taken[g] = true
	}
	for _, sh := range source.shards {
		v := views[sh]
		if v == nil {
			continue
		}
		var t duck.Table
		var err error
		if sh.remote != nil {
			if v.Lake, err = p.engine.lakeOf(ctx, shardKey{source.name, sh.index}); err != nil {
				return nil, &setback{cause: err}
			}
		}
		before := p.read
		if found := sh.find(ctx, keys[sh]); found != nil {
			t, err = p.pick(ctx, found, s.wanted(v.Schema))
		} else {
			t, err = p.readView(ctx, v, lake.Condition{})
		}
		if err != nil && sh.remote != nil && ctx.Err() == nil { // The owner may yet read its files.
			p.engine.listings.ageLake(source.name)
			return nil, &setback{cause: err}
		} else if err != nil {
			return nil, err
		}
		if tables = append(tables, t); keys[sh] != nil {
			p.lookedUp.add(tally{p.read.segments - before.segments, p.read.files - before.files, p.read.rows - before.rows})
		}
	}
	return tables, nil
}

// readView returns a table of a view's files, and of at least those of its rows in memory that meet a condition.
func (p *pinned) readView(ctx context.Context, v *table.View, condition lake.Condition) (duck.Table, error) {
	t, err := p.scan(ctx, v, v.Files)
	t.Segments = hotSegments(v, condition)
	p.read.add(tally{segments: len(v.Hot), rows: (&table.View{Hot: v.Hot}).Rows()})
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
		p.read.rows += int64(f.Rows - f.Deleted.Len())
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
	p.read.add(tally{segments: len(files), files: len(files)})
	return paths, nil
}
