package sandbox

import (
	_ "embed" // For the envelope's schema.
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// envelopeSchema is what Debezium 3.7 registers for a PostgreSQL table, less its name and columns.
//
//go:embed envelope.avsc.tmpl
var envelopeSchema string

// A relation is a table of the shop's database. Its first keyColumns columns are its key.
type relation struct {
	name           string
	columns        []column
	keyColumns     int
	keyID, valueID int
}

type row []cell

func (r *relation) topic() string { return "shop.public." + r.name }

func (r *relation) register(registry *Registry) {
	fields := make([]string, len(r.columns))
	for i, c := range r.columns {
		fields[i] = c.avroField()
	}
	r.keyID = registry.Register(fmt.Sprintf(
		`{"type":"record","name":"Key","namespace":"%s","fields":[%s],"connect.name":"%[1]s.Key"}`,
		r.topic(), strings.Join(fields[:r.keyColumns], ",")))
	r.valueID = registry.Register(
		strings.NewReplacer("$TOPIC", r.topic(), "$FIELDS", strings.Join(fields, ",")).Replace(envelopeSchema))
}

func (r *relation) encode(a avro, values row) avro {
	for i, v := range values {
		a = r.columns[i].encode(a, v)
	}
	return a
}

// keyOnly is a deleted row as the default replica identity shows it.
func (r *relation) keyOnly(values row) row {
	before := make(row, len(values))
	for i, c := range r.columns {
		before[i].null = c.nullable
	}
	copy(before, values[:r.keyColumns])
	return before
}

func (r *relation) table(rows []row) Table {
	t := Table{Topic: r.topic(), Columns: map[string]Kind{}, Rows: make([]Row, len(rows))}
	for i, c := range r.columns {
		t.Columns[c.name] = c.kind
		if i < r.keyColumns {
			t.Key = append(t.Key, c.name)
		}
	}
	for i, values := range rows {
		t.Rows[i] = make(Row, len(values))
		for j, c := range r.columns {
			t.Rows[i][c.name] = c.expected(values[j])
		}
	}
	return t
}

// A connector turns changes of rows into the records that Debezium would write.
type connector struct {
	snapshot           bool
	at                 time.Time // When the current transaction committed.
	txID, lsn, lastLSN int64
	records            []*kgo.Record
}

func (c *connector) begin() {
	c.at, c.lastLSN = time.Now(), c.lsn
	c.txID++
}

func (c *connector) insert(r *relation, values row) {
	op := "c"
	if c.snapshot {
		op = "r"
	}
	c.emit(r, values, c.envelope(r, op, nil, values))
}

func (c *connector) update(r *relation, values row) {
	c.emit(r, values, c.envelope(r, "u", nil, values))
}

func (c *connector) delete(r *relation, values row) {
	c.emit(r, values, c.envelope(r, "d", r.keyOnly(values), nil))
	c.emit(r, values, nil)
}

// take returns the records written since the last call.
func (c *connector) take() []*kgo.Record {
	records := c.records
	c.records = nil
	return records
}

func (c *connector) emit(r *relation, values row, value []byte) {
	record := &kgo.Record{Topic: r.topic(), Key: r.encode(frame(r.keyID), values[:r.keyColumns]), Value: value}
	record.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic(record.Topic).Partition(record, ShopPartitions))
	c.records = append(c.records, record)
}

// envelope follows envelope.avsc.tmpl field by field.
func (c *connector) envelope(r *relation, op string, before, after row) []byte {
	if !c.snapshot { // A snapshot reads every row at one position.
		c.lsn += 184
	}
	a := append(make(avro, 0, 384), frame(r.valueID)...)
	for _, values := range []row{before, after} {
		if values == nil {
			a = a.null()
		} else {
			a = r.encode(a.some(), values)
		}
	}
	return a.str("3.7.1.Final").str("postgresql").str("shop").long(c.at.UnixMilli()).
		long(0).str(fmt.Sprint(c.snapshot)).str("shop"). // snapshot has null as its second branch.
		some().str(fmt.Sprintf(`["%d","%d"]`, c.lastLSN, c.lsn)).
		some().long(c.at.UnixMicro()).some().long(c.at.UnixNano()).
		str("public").str(r.name).some().long(c.txID).some().long(c.lsn).null().null().null().
		null().str(op).
		some().long(c.at.UnixMilli()).some().long(c.at.UnixMicro()).some().long(c.at.UnixNano())
}
