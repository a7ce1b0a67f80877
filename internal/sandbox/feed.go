package sandbox

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Field is a NOT NULL column of a Feed's table.
type Field struct {
	Name string
	Type string // INTEGER, BIGINT, VARCHAR, DATE or DECIMAL(15,2).
}

var fieldTypes = map[string]pgType{
	"INTEGER": pgInteger, "BIGINT": pgBigint, "VARCHAR": pgText, "DATE": pgDate,
	"DECIMAL(15,2)": {Decimal, strings.ReplaceAll(pgMoney.avro, "12", "15")},
}

// A Feed writes Debezium's records for a table whose changes the caller makes up.
type Feed struct {
	relation  relation
	connector connector
	row       row
}

// NewFeed creates the topic shop.public.NAME and registers its schemas. The first keyFields fields are the key.
func (p *Producer) NewFeed(ctx context.Context, registry *Registry, name string, fields []Field, keyFields int) (*Feed, error) {
	f := &Feed{relation: relation{name: name, keyColumns: keyFields}, row: make(row, len(fields))}
	for _, field := range fields {
		t, known := fieldTypes[field.Type]
		if !known {
			return nil, fmt.Errorf("column %s.%s: a feed has no type %s", name, field.Name, field.Type)
		}
		f.relation.columns = append(f.relation.columns, column{name: field.Name, pgType: t})
	}
	f.relation.register(registry)
	f.connector.begin()
	return f, p.CreateTopic(ctx, f.relation.topic(), ShopPartitions, nil)
}

// SetNumber sets a field of the next row to an integer, days or cents.
func (f *Feed) SetNumber(field int, v int64) { f.row[field] = number(v) }

// SetText sets a field of the next row.
func (f *Feed) SetText(field int, v string) { f.row[field] = text(v) }

// Write records a change of the row, by Debezium's letter for it: r, c, u or d.
func (f *Feed) Write(op byte) {
	switch f.connector.snapshot = op == 'r'; op {
	case 'u':
		f.connector.update(&f.relation, f.row)
	case 'd':
		f.connector.delete(&f.relation, f.row)
	default:
		f.connector.insert(&f.relation, f.row)
	}
}

// Take ends a transaction and returns its records.
func (f *Feed) Take() []*kgo.Record {
	f.connector.begin()
	return f.connector.take()
}
