package duck

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	b "github.com/duckdb/duckdb-go-bindings"
)

// ErrTooLarge says that values would take more memory than the caller allowed.
var ErrTooLarge = errors.New("the result is too large")

// Statement is one prepared statement.
type Statement struct {
	// Columns are nil if they depend on a parameter. The caller may then set them, or leave them to Run.
	Columns []Column

	idleStatement
	session *Session
	sql     string
	// era is the session's when it was prepared, or neverKept.
	era int
}

// Argument is a parameter's value. DuckDB reads its text as it does a quoted literal.
type Argument struct {
	Text       string
	Null, Blob bool
}

const neverKept = -1

// Prepare binds one statement, which has no semicolon. The caller closes it, before it releases the session.
func (s *Session) Prepare(sql string) (*Statement, error) {
	st := &Statement{session: s, sql: sql, era: neverKept}
	if s.mayKeep(sql) {
		st.idleStatement, st.era = s.idle[sql], s.era
		delete(s.idle, sql)
	}
	if st.prepared.Ptr == nil {
		prepared, err := s.prepare(sql)
		if err != nil {
			return nil, err
		}
		st.idleStatement = idleStatement{prepared, describeColumns(prepared), describeParams(prepared)}
	}
	st.Columns = slices.Clone(st.described)
	return st, nil
}

func describeColumns(prepared b.PreparedStatement) (columns []Column) {
	for i := range b.PreparedStatementColumnCount(prepared) {
		if b.PreparedStatementColumnType(prepared, i) == b.TypeInvalid && b.NParams(prepared) > 0 {
			return nil
		}
		columns = append(columns, describe(b.PreparedStatementColumnName(prepared, i), b.PreparedStatementColumnLogicalType(prepared, i)))
	}
	return columns
}

// describeParams must come before the first run, whose values leave their types behind.
func describeParams(prepared b.PreparedStatement) []Column {
	params := make([]Column, b.NParams(prepared))
	for i := range params {
		n := b.IdxT(i + 1)
		if id := b.ParamType(prepared, n); id != b.TypeInvalid && id != b.TypeStringLiteral && id != b.TypeSQLNull && id != b.TypeAny {
			params[i] = describe("", b.ParamLogicalType(prepared, n))
		}
	}
	return params
}

// Param returns the type of $n. Its SQLType is empty if its place does not say.
func (st *Statement) Param(n int) Column {
	if n < 1 || n > len(st.params) {
		return Column{}
	}
	return st.params[n-1]
}

// Type returns the type that DuckDB has for a name. Its SQLType is empty if there is none.
func (s *Session) Type(name string) Column {
	st, err := s.Prepare("SELECT CAST(NULL AS " + name + ")")
	if err != nil {
		return Column{}
	}
	defer st.Close()
	return st.Columns[0]
}

// Close may come before that of the statement's rows, and again.
func (st *Statement) Close() {
	if st.prepared.Ptr != nil {
		st.session.keep(st)
	}
}

// Run starts the statement, once. The rows have its columns, and the caller closes them.
func (st *Statement) Run(arguments []Argument) (*Rows, error) {
	if n := int(b.NParams(st.prepared)); n != len(arguments) {
		return nil, &Error{Class: "Binder", Message: fmt.Sprintf("the query has %d parameters and %d values", n, len(arguments))}
	}
	if !slices.ContainsFunc(st.Columns, func(c Column) bool { return c.needCast }) {
		if rows, err := st.execute(arguments); !errors.Is(err, errUnsettled) {
			return rows, err
		}
	}
	casts := make([]string, len(st.Columns))
	for i, c := range st.Columns {
		casts[i] = fmt.Sprintf("CAST(#%d AS %s)", i+1, c.SQLType)
	}
	st.Close()
	st.era = neverKept
	var err error
	if st.prepared, err = st.session.prepare("SELECT " + strings.Join(casts, ", ") + " FROM (" + st.sql + "\n)"); err != nil {
		return nil, err
	}
	return st.execute(arguments)
}

var errUnsettled = &Error{Class: "Binder", Message: "the result's types depend on the values of its parameters; cast its columns"}

func (st *Statement) execute(arguments []Argument) (*Rows, error) {
	for i, a := range arguments {
		var state b.State
		switch n := b.IdxT(i + 1); {
		case a.Null:
			state = b.BindNull(st.prepared, n)
		case a.Blob:
			state = b.BindBlob(st.prepared, n, []byte(a.Text))
		default:
			state = b.BindVarcharLength(st.prepared, n, a.Text, b.IdxT(len(a.Text)))
		}
		if state == b.StateError {
			return nil, &Error{Class: "Binder", Message: fmt.Sprintf("parameter $%d is not valid UTF-8; send it as bytes", i+1)}
		}
	}
	r := &Rows{reading: st.session.startReading(), dismiss: st.session.summon()}
	if b.ExecutePreparedStreaming(st.prepared, &r.result) == b.StateError {
		defer r.Close()
		return nil, cmp.Or[error](r.reading.failure(), newError(b.ResultError(&r.result)))
	}
	got := make([]Column, b.ColumnCount(&r.result))
	for i := range got {
		got[i] = describe(b.ColumnName(&r.result, b.IdxT(i)), b.ColumnLogicalType(&r.result, b.IdxT(i)))
	}
	if r.Columns = st.Columns; st.Columns == nil {
		r.Columns, st.Columns = got, got
	}
	// Execution may bind again, and reading a vector as another type would crash.
	if !slices.EqualFunc(got, r.Columns, func(got, want Column) bool { return got.SQLType == want.SQLType && !got.needCast }) {
		r.Close()
		return nil, errUnsettled
	}
	return r, nil
}

// Query starts one statement, which has no semicolon. The caller closes the rows.
func (s *Session) Query(sql string, arguments ...Argument) (*Rows, error) {
	st, err := s.Prepare(sql)
	if err != nil {
		return nil, err
	}
	defer st.Close()
	return st.Run(arguments)
}

// Rows is a result that DuckDB computes as it is read.
type Rows struct {
	Columns []Column

	result    b.Result
	reading   *reading
	dismiss   func() // The threads that help.
	stopped   bool
	chunk     b.DataChunk
	schema    *arrow.Schema
	overwrite *int64
	awaited   *int // The rows of a chunk that Await has fetched and nobody has taken.
}

// Overwrite puts n in the place of every value. The columns must all be BIGINT.
func (r *Rows) Overwrite(n int64) { r.overwrite = &n }

// Await returns once the next rows, or the end, are at hand.
func (r *Rows) Await() error {
	n, err := r.fetch()
	if err == nil {
		r.awaited = &n
	}
	return err
}

// fetch replaces r.chunk, and returns its rows: none at the end.
func (r *Rows) fetch() (int, error) {
	if n := r.awaited; n != nil {
		r.awaited = nil
		return *n, nil
	}
	b.DestroyDataChunk(&r.chunk)
	if r.chunk = b.FetchChunk(r.result); r.chunk.Ptr == nil {
		if err := r.reading.failure(); err != nil {
			return 0, err
		}
		if message := b.ResultError(&r.result); message != "" {
			return 0, newError(message)
		}
		return 0, nil
	}
	n := int(b.DataChunkGetSize(r.chunk))
	for i := 0; r.overwrite != nil && i < len(r.Columns); i++ {
		for row := range n {
			values[int64](b.DataChunkGetVector(r.chunk, b.IdxT(i)), n)[row] = *r.overwrite
		}
	}
	return n, nil
}

// NextChunk returns the next rows, or nil at the end.
func (r *Rows) NextChunk() (*Chunk, error) {
	n, err := r.fetch()
	if n == 0 {
		return nil, err
	}
	chunk := &Chunk{Rows: n, Vectors: make([]Vector, len(r.Columns))}
	for i := range r.Columns {
		chunk.Vectors[i] = newVector(&r.Columns[i], b.DataChunkGetVector(r.chunk, b.IdxT(i)))
	}
	return chunk, nil
}

// All returns copies of the remaining rows. It is for results that are known to be small.
func (r *Rows) All() (rows [][]any, _ error) {
	for {
		chunk, err := r.NextChunk()
		if chunk == nil {
			return rows, err
		}
		rows = append(rows, chunk.Values()...)
	}
}

// Stop ends the query, so that its session can be released. The last chunk is DuckDB's copy, and stays valid until Close.
func (r *Rows) Stop() {
	if !r.stopped {
		r.stopped = true
		r.reading.stop() // First, because DuckDB waits for its scans.
		b.DestroyResult(&r.result)
		r.dismiss()
	}
}

// Close ends the query.
func (r *Rows) Close() {
	b.DestroyDataChunk(&r.chunk)
	r.Stop()
}
