package duck

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	b "github.com/duckdb/duckdb-go-bindings"
)

// ErrTooLarge says that rows would take more memory than the caller allowed.
var ErrTooLarge = errors.New("the result is too large")

// Rows is a result that DuckDB computes as it is read.
type Rows struct {
	Columns []Column

	statement b.PreparedStatement
	result    b.Result
	chunk     b.DataChunk
}

// Query starts one statement. The caller closes the rows.
func (s *Session) Query(sql string) (*Rows, error) {
	r := &Rows{}
	var err error
	if r.statement, err = s.prepare(sql); err != nil {
		return nil, err
	}
	if b.NParams(r.statement) > 0 {
		r.Close()
		return nil, &Error{Class: "Binder", Message: "the query has parameters (? or $1); write their values into it"}
	}
	for i := range b.PreparedStatementColumnCount(r.statement) {
		r.Columns = append(r.Columns, describe(b.PreparedStatementColumnName(r.statement, i), b.PreparedStatementColumnLogicalType(r.statement, i)))
	}
	if slices.ContainsFunc(r.Columns, func(c Column) bool { return c.needCast }) {
		b.DestroyPrepare(&r.statement)
		if r.statement, err = s.prepare(castSQL(sql, r.Columns)); err != nil {
			return nil, err
		}
	}
	if b.ExecutePreparedStreaming(r.statement, &r.result) == b.StateError {
		defer r.Close()
		return nil, newError(b.ResultError(&r.result))
	}
	// Execution may bind again, and reading a vector as another type would crash.
	for i, c := range r.Columns {
		if got := describe(c.Name, b.ColumnLogicalType(&r.result, b.IdxT(i))); got.SQLType != c.SQLType || got.needCast {
			r.Close()
			return nil, &Error{Message: fmt.Sprintf("column %q has no settled type; cast it", c.Name)}
		}
	}
	return r, nil
}

// castSQL passes sql as a string, so that its comments and semicolon do no harm.
func castSQL(sql string, columns []Column) string {
	casts := make([]string, len(columns))
	for i, c := range columns {
		casts[i] = fmt.Sprintf("CAST(#%d AS %s)", i+1, c.SQLType)
	}
	return "SELECT " + strings.Join(casts, ", ") + " FROM query(" + quoteText(sql) + ")"
}

// Next returns the next rows, or none at the end. They are copies, in the Go
// types that Kind lists. Their size is taken from budgetBytes; if that runs
// out, the error is ErrTooLarge.
func (r *Rows) Next(budgetBytes *int64) ([][]any, error) {
	chunk := b.FetchChunk(r.result)
	if chunk.Ptr == nil {
		if message := b.ResultError(&r.result); message != "" {
			return nil, newError(message)
		}
		return nil, nil
	}
	defer b.DestroyDataChunk(&chunk)
	readers := make([]vectorReader, len(r.Columns))
	for i := range readers {
		readers[i] = newVectorReader(&r.Columns[i], b.DataChunkGetVector(chunk, b.IdxT(i)))
	}
	rows := make([][]any, b.DataChunkGetSize(chunk))
	for i := range rows {
		if rows[i] = readRow(readers, i, budgetBytes); *budgetBytes < 0 {
			return nil, ErrTooLarge
		}
	}
	return rows, nil
}

// Close ends the query.
func (r *Rows) Close() {
	b.DestroyDataChunk(&r.chunk)
	b.DestroyResult(&r.result)
	b.DestroyPrepare(&r.statement)
}
