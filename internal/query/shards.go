package query

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// wholeTable is the index of a shard that is all of a table's as one, in the past.
const wholeTable = -1

// shard is part of a table, at one instant.
type shard struct {
	index int
	// view has no rows if the shard is remote.
	view *table.View

	// The rest is set only in a cluster.
	owner   string // The member that pinned it.
	listing *listing
	remote  *remoteRows
	// A query asks the key index once, so that all its scans see one instant.
	asked sync.Once
	found *table.Found
}

// remoteRows is what another member says of the rows that it has pinned.
type remoteRows struct {
	deleted []int64 // In each file.
	hot     []int64 // Live in each segment in memory.
	indexed bool
}

func (s *shard) fileCount() int {
	if s.remote != nil {
		return len(s.remote.deleted)
	}
	return len(s.view.Files)
}

func (s *shard) hotCount() int {
	if s.remote != nil {
		return len(s.remote.hot)
	}
	return len(s.view.Hot)
}

// fileRows and hotRows count a segment's live rows.
func (s *shard) fileRows(i int) int64 {
	if s.remote != nil {
		return int64(s.listing.files[i].Rows) - s.remote.deleted[i]
	}
	return int64(s.view.Files[i].Rows - s.view.Files[i].Deleted.Len())
}

func (s *shard) hotRows(i int) int64 {
	if s.remote != nil {
		return s.remote.hot[i]
	}
	return (&table.View{Hot: s.view.Hot[i : i+1]}).Rows()
}

func (s *shard) rows() (rows int64) {
	for i := range s.fileCount() {
		rows += s.fileRows(i)
	}
	for i := range s.hotCount() {
		rows += s.hotRows(i)
	}
	return rows
}

func (s *shard) indexed() bool { return s.view.Index != nil || s.remote != nil && s.remote.indexed }

// keys returns those of all the rows that can meet a condition, or nil if the key index is of no use for it.
func (s *shard) keys(c lake.Condition) []arrow.Array {
	if !s.indexed() {
		return nil
	}
	keys, _ := keysOf(c, s.view.Key)
	return keys
}

// find asks the key index where some keys are, at an instant that may be later than the view's. It returns nil if that cannot say.
func (s *shard) find(ctx context.Context, keys []arrow.Array) *table.Found {
	if keys == nil || s.view.Index == nil {
		return nil
	}
	s.asked.Do(func() {
		if found := s.view.Index.Find(ctx, keys); found != nil && found.View.Schema == s.view.Schema {
			s.found = found
		}
	})
	return s.found
}

// sameFields reports whether the files and batches of one list of fields can be read as the other's.
func sameFields(a, b []arrow.Field) bool {
	return slices.EqualFunc(a, b, func(a, b arrow.Field) bool {
		if a.Name != b.Name || record.FieldID(a) != record.FieldID(b) || a.Type.ID() != b.Type.ID() {
			return false
		}
		if arrow.IsNested(a.Type.ID()) {
			return sameFields(record.Children(a.Type), record.Children(b.Type))
		}
		return arrow.TypeEqual(a.Type, b.Type)
	})
}

// has reports whether a schema is the source's own.
func (s *source) has(schema *arrow.Schema) bool {
	return schema == s.schema || sameFields(schema.Fields(), s.schema.Fields())
}

// unite gives a source the columns of all its shards. Until its next commit, a shard may lack a column that another
// has met, or have given it another id or type. So they are matched by name, and are text if no other type holds them all.
func (s *source) unite() {
	widest := slices.MaxFunc(s.shards, func(a, b *shard) int { return a.view.Schema.NumFields() - b.view.Schema.NumFields() })
	s.schema = widest.view.Schema
	if !slices.ContainsFunc(s.shards, func(sh *shard) bool { return sh.view.Schema.NumFields() > 0 && !s.has(sh.view.Schema) }) {
		return
	}
	var fields []arrow.Field
	places := map[string]int{}
	for _, sh := range slices.Concat([]*shard{widest}, s.shards) {
		for i, name := range duck.ColumnNames(sh.view.Schema) {
			t := sh.view.Schema.Field(i).Type
			if at, known := places[duck.Fold(name)]; !known {
				places[duck.Fold(name)], fields = len(fields), append(fields, record.WithFieldID(record.Field(name, t), len(fields)+1))
			} else if fields[at].Type = widen(fields[at].Type, t); fields[at].Type == nil {
				fields[at].Type = record.String
			}
		}
	}
	s.schema = arrow.NewSchema(fields, nil)
}

// key returns the names of the columns that identify a row.
func (s *source) key() (names []string) {
	if i := slices.IndexFunc(s.shards, func(sh *shard) bool { return len(sh.view.Key) > 0 }); i >= 0 {
		v := s.shards[i].view
		columns := duck.ColumnNames(v.Schema)
		for _, f := range v.Key {
			names = append(names, columns[record.ByID(v.Schema.Fields(), f)])
		}
	}
	return names
}

// conditionIn returns what the source's condition means for the rows of a shard.
func (s *source) conditionIn(sh *shard) lake.Condition {
	if s.has(sh.view.Schema) {
		return s.condition
	}
	columns := columnsByName(sh.view.Schema)
	var within func(c lake.Condition) lake.Condition
	within = func(c lake.Condition) lake.Condition {
		if c.Test == lake.All || c.Test == lake.Any {
			c.Of = slices.Clone(c.Of)
			for i := range c.Of {
				c.Of[i] = within(c.Of[i])
			}
			return c
		}
		switch f, ok := columns[duck.Fold(c.Field.Name)]; {
		case ok && sameValues(f.Type, c.Field.Type):
			c.Field = f
			return c
		case ok || c.Test == lake.IsNull:
			return lake.Condition{}
		}
		return lake.Condition{Test: lake.Any}
	}
	return within(s.condition)
}

// bind makes the source's name stand for the rows of some tables, each with the schema of a shard or of the source.
func (s *source) bind(session *duck.Session, tables []duck.Table) error {
	whole := duck.Table{Schema: s.schema, Label: s.shown}
	var others []duck.Table
	for _, t := range tables {
		switch {
		case len(t.Files)+len(t.Segments)+len(t.Streams) == 0:
		case s.has(t.Schema):
			whole.Files, whole.Segments, whole.Streams = append(whole.Files, t.Files...), append(whole.Segments, t.Segments...), append(whole.Streams, t.Streams...)
		default:
			others = append(others, t)
		}
	}
	if len(others) == 0 {
		return session.Bind(s.name, whole)
	}
	var parts []duck.Part
	for i, t := range append(others, whole) {
		t.Label = s.shown
		part, own := duck.Part{Name: fmt.Sprint(s.name, "/", i)}, duck.ColumnNames(t.Schema)
		for _, name := range duck.ColumnNames(s.schema) {
			if !slices.ContainsFunc(own, sameName(name)) {
				name = ""
			}
			part.Columns = append(part.Columns, name)
		}
		if err := session.Bind(part.Name, t); err != nil {
			return err
		}
		parts = append(parts, part)
	}
	return session.BindUnion(s.name, s.schema, parts)
}
