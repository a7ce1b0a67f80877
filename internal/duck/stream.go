package duck

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Stream is rows that come from elsewhere while a query runs. See Table.Streams and Session.BindResult.
type Stream struct {
	// Rows estimates how many there are, for the order of joins.
	Rows int
	// Read gives emit all the rows, and returns nil only if none is missing. Its error becomes
	// the query's, as it is.
	//
	// Each scan calls it anew, in a goroutine of its own, once the scan wants its first row: so it
	// may run never, or several times at once. It must return soon after ctx ends or emit fails,
	// which they do once the rows are no longer wanted. Rows.Stop and Rows.Close wait for that.
	//
	// A batch has the given columns of the table, at least one, in that order. Their types are
	// the table's, or those that Rows.NextArrow gives for them. Emit returns when DuckDB has
	// copied the batch, and does not keep it.
	Read func(ctx context.Context, columns []int, emit func(arrow.RecordBatch) error) error
}

func (t *binding) streamedRows() (rows int) {
	for _, stream := range t.streams {
		rows += max(stream.Rows, 0)
	}
	return rows
}

// BindResult gives a name, until Release, to the rows of statements that run elsewhere and
// have these columns. Each stream is asked for all of them, as Rows.NextArrow gives them.
func (s *Session) BindResult(name string, columns []Column, streams []Stream) error {
	fields, ok := streamedFields(columns)
	if !ok {
		return &Error{Message: "a column of " + name + " has a type that cannot be sent between nodes"}
	}
	v, bound := s.view(name), &binding{name: name, fields: fields, streams: streams, unprojected: true}
	bound.rows = bound.streamedRows()
	s.fill(v, bound)
	casts := make([]string, len(fields))
	for i, column := range uniqueNames(fields) {
		casts[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", QuoteName(bound.innerName(i, column)), columns[i].SQLType, QuoteName(column))
	}
	return s.define(v, name, fmt.Sprintf("SELECT %s FROM %s(%d)", strings.Join(casts, ", "), streamFunction, v.slot))
}
