package duck

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	b "github.com/duckdb/duckdb-go-bindings"

	"github.com/tarnstream/tarn/internal/record"
)

// maxPlans bounds a session's prepared expressions, as schemaless data can have any number of shapes.
const maxPlans = 256

// Input is a column that an expression reads.
type Input struct {
	Name  string
	Array arrow.Array
}

// BindError says that an expression does not suit its inputs' types, whatever their values.
type BindError struct{ error }

func (e BindError) Unwrap() error { return e.error }

// plan is an expression prepared for inputs of certain types. Preparing costs
// more than running it over a thousand rows.
type plan struct {
	slot      int64
	statement b.PreparedStatement
	result    arrow.DataType
	err       error // Why it has no statement; kept, because bad rows come in runs.
}

// standIns are tried in turn as the type of the inputs that have none. SQL's
// own null suits most functions, but leaves one such as year() ambiguous.
var standIns = []string{`"NULL"`, "VARCHAR", "BIGINT", "TIMESTAMP"}

// Evaluate returns e's value for each of so many rows, in one of package
// record's types. With no rows, it only finds that type.
func (s *Session) Evaluate(e *Expression, inputs []Input, rows int) (arrow.Array, error) {
	if len(inputs) == 0 { // The scan needs a column to count.
		inputs = []Input{{FunctionPrefix + "row", record.Nulls(record.Bool, rows)}}
	}
	fields, arrays := make([]arrow.Field, len(inputs)), make([]arrow.Array, len(inputs))
	signature := e.sql
	for i, input := range inputs {
		fields[i], arrays[i] = record.WithFieldID(record.Field(input.Name, input.Array.DataType()), i+1), input.Array
		signature += QuoteName(input.Name) + spellType(fields[i].Type, standIns[0])
	}
	p, planned := s.plans[signature]
	if !planned {
		p = &plan{slot: s.db.lastID.Add(1)}
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows))
	bound := &binding{fields: fields, segments: []Segment{{Batches: []arrow.RecordBatch{batch}}}}
	s.db.bindings.Store(p.slot, bound)
	defer bound.pinner.Unpin()
	defer s.db.bindings.Delete(p.slot)

	if !planned {
		if err := s.plan(p, e, fields); Interrupted(err) || OutOfMemory(err) {
			return nil, err
		} else if err != nil {
			p.err = BindError{err}
		}
		if s.plans == nil || len(s.plans) >= maxPlans {
			s.dropPlans()
		}
		s.plans[signature] = p
	}
	if p.err != nil {
		return nil, p.err
	}
	return p.run(rows)
}

func (s *Session) dropPlans() {
	for _, p := range s.plans {
		b.DestroyPrepare(&p.statement)
	}
	s.plans = map[string]*plan{}
}

func (s *Session) plan(p *plan, e *Expression, fields []arrow.Field) (firstErr error) {
	var tried []string
	for _, null := range standIns {
		columns := make([]string, len(fields))
		for i, f := range fields {
			value := innerName(f)
			if alwaysNull(f.Type) {
				value = "NULL"
			}
			columns[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", value, spellType(f.Type, null), QuoteName(f.Name))
		}
		from := fmt.Sprintf(" FROM (SELECT %s FROM %s(%d))", strings.Join(columns, ", "), hotFunction, p.slot)
		if slices.Contains(tried, from) {
			break
		}
		tried = append(tried, from)
		column, err := s.resultColumn("SELECT " + e.sql + from)
		if err == nil {
			p.result = storedType(column)
			p.statement, err = s.prepare("SELECT CAST(" + e.sql + " AS " + typeSQL(p.result) + ")" + from)
		}
		if err == nil || Interrupted(err) || OutOfMemory(err) {
			return err
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}

// resultColumn describes the first column of a statement, without running it.
func (s *Session) resultColumn(sql string) (Column, error) {
	statement, err := s.prepare(sql)
	if err != nil {
		return Column{}, err
	}
	defer b.DestroyPrepare(&statement)
	return describe("", b.PreparedStatementColumnLogicalType(statement, 0)), nil
}

func (p *plan) run(rows int) (arrow.Array, error) {
	out := record.NewColumn(p.result)
	if rows == 0 {
		return out.Borrow(), nil
	}
	var result b.Result
	defer b.DestroyResult(&result)
	if b.ExecutePreparedStreaming(p.statement, &result) == b.StateError {
		return nil, newError(b.ResultError(&result))
	}
	for budgetBytes := maxResultBytes; ; {
		chunk := b.FetchChunk(result)
		if chunk.Ptr == nil {
			break
		}
		err := appendChunk(out, chunk, &budgetBytes)
		b.DestroyDataChunk(&chunk)
		if err != nil {
			return nil, err
		}
	}
	if message := b.ResultError(&result); message != "" {
		return nil, newError(message)
	}
	if out.Len() != rows {
		return nil, BindError{fmt.Errorf("it gave %d values for %d rows", out.Len(), rows)}
	}
	return out.Borrow(), nil
}

// Interrupted reports whether err only says that a session's context ended.
func Interrupted(err error) bool { return hasClass(err, "interrupt") }

// OutOfMemory reports whether DuckDB reached its memory limit.
func OutOfMemory(err error) bool { return hasClass(err, "out of memory") }

func hasClass(err error, class string) bool {
	cause, ok := errors.AsType[*Error](err)
	return ok && Fold(cause.Class) == class
}
