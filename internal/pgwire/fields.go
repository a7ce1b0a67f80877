package pgwire

import (
	"hash/fnv"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

const maxFields = 1<<15 - 1

// field is a column, as PostgreSQL types it.
type field struct {
	name     string
	oid      uint32
	modifier int32
}

// signature stands for the names and types of fields.
func signature(fields []field) uint64 {
	sum := fnv.New64a()
	for _, f := range fields {
		_, _ = sum.Write(be.AppendUint32([]byte(f.name), f.oid))
	}
	return sum.Sum64()
}

var callName = regexp.MustCompile(`^"?(\w+?)(_star)?"?\(`)

// fieldsOf names a call without an alias as PostgreSQL does: count, not count_star().
func (c *conn) fieldsOf(columns []duck.Column, sql string) (fields []field, _ error) {
	if len(columns) > maxFields {
		return nil, errorf(programLimitExceeded, "the result has %d columns; the limit is %d", len(columns), maxFields)
	}
	var calls map[string]bool
	for i, column := range columns {
		f := field{name: cString(column.Name)}
		f.oid, f.modifier = query.PostgresType(&columns[i])
		if m := callName.FindStringSubmatch(f.name); m != nil {
			if calls == nil {
				done := c.server.takeTurn(sql)
				tokens, _ := lex(sql) // It has been lexed before.
				calls = map[string]bool{}
				noteCalls(tokens, calls)
				done()
			}
			if name := strings.ToLower(m[1]); calls[name] && !calls[f.name] {
				f.name = name
			}
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// noteCalls notes the functions that are called, and the quoted names, which may look like calls.
func noteCalls(tokens []token, calls map[string]bool) {
	for i, t := range tokens {
		if t.kind == quoted || t.kind == word && at(tokens, i+1).is("(") {
			calls[t.value()] = true
		}
		noteCalls(t.inner, calls)
	}
}

func (c *conn) sendFields(fields []field, f formats) {
	if fields == nil {
		c.send(&pgproto3.NoData{})
		return
	}
	description := &pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, len(fields))}
	for i, field := range fields {
		d := &description.Fields[i]
		d.Name, d.DataTypeOID, d.TypeModifier, d.DataTypeSize = []byte(field.name), field.oid, field.modifier, query.PostgresTypes[field.oid].Size
		if f.binary(i) {
			d.Format = pgtype.BinaryFormatCode
		}
	}
	c.send(description)
}
