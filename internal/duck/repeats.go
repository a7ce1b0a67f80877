package duck

import (
	"strings"
	"sync"

	b "github.com/duckdb/duckdb-go-bindings"
)

// Dashboards and drivers send the same text again and again, and for a short query, parsing and
// preparing it are half of the work. What is kept for that is small, and is forgotten at once when it is full.
const (
	maxKeptSQLBytes   = 4 << 10
	maxKeptTreeBytes  = 4 << 20
	maxKeptStatements = 16 // In each session.
)

// trees has syntax trees as JSON, by their SQL.
type trees struct {
	mu        sync.Mutex
	bySQL     map[string]string
	sizeBytes int
}

func (s *Session) tree(sql string) (string, error) {
	t := &s.db.trees
	t.mu.Lock()
	tree, known := t.bySQL[sql]
	t.mu.Unlock()
	if known {
		return tree, nil
	}
	tree, err := convert(s.parse, sql)
	if err != nil || len(sql) > maxKeptSQLBytes {
		return tree, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sizeBytes += len(sql) + len(tree); t.bySQL == nil || t.sizeBytes > maxKeptTreeBytes {
		t.bySQL, t.sizeBytes = map[string]string{}, len(sql)+len(tree)
	}
	t.bySQL[strings.Clone(sql)] = tree
	return tree, nil
}

// idleStatement is what a closed Statement leaves for the next of its text. DuckDB plans it anew for each run.
type idleStatement struct {
	prepared          b.PreparedStatement
	described, params []Column
}

// mayKeep is false over files, which a statement would hold open, and over streams.
func (s *Session) mayKeep(sql string) bool { return !s.external && len(sql) <= maxKeptSQLBytes }

// keep takes over a statement, unless a view has changed since it was prepared.
func (s *Session) keep(st *Statement) {
	if _, twice := s.idle[st.sql]; twice || st.era != s.era {
		b.DestroyPrepare(&st.prepared)
		return
	}
	if len(s.idle) == maxKeptStatements {
		s.dropIdle()
	}
	b.ClearBindings(st.prepared)
	s.idle[strings.Clone(st.sql)], st.prepared = st.idleStatement, b.PreparedStatement{}
}

// forgetStatements must follow any change to a view, or to the columns behind it.
func (s *Session) forgetStatements() {
	s.dropIdle()
	s.era++
}

func (s *Session) dropIdle() {
	for _, st := range s.idle {
		b.DestroyPrepare(&st.prepared)
	}
	clear(s.idle)
}
