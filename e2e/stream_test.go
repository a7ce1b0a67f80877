//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// A stream's rows come in a few shapes, each with one value for every column, and the last all null.
// So a table has few partitions however it is partitioned, and one filter on a shape tests all the values of one.
const shapes = 5

type column struct {
	name    string
	kind    sandbox.Kind
	connect string // Its Kafka Connect schema, less the name.
	values  [shapes - 1]string
}

// The values lie on the edges of transforms: below zero, before 1970, at the end of a year, and of several bytes.
var commonColumns = []column{
	{"n", sandbox.Int, `"type":"int32"`, [...]string{"34", "-1", "0", "2147483647"}},
	{"big", sandbox.Int, `"type":"int64"`, [...]string{"34", "-11", "10", "9007199254740993"}},
	{"amount", sandbox.Decimal, `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"12"}`,
		[...]string{"14.20", "-0.05", "1.28", "9999999999.99"}},
	{"label", sandbox.Text, `"type":"string"`, [...]string{"iceberg", "a/b=c %2F+?#", "", "é🌊ß水"}},
	{"raw", sandbox.Bytes, `"type":"bytes"`, [...]string{"AAECAw==", "//79", "fw==", "Ly4uLw=="}},
	{"ref", sandbox.UUID, `"type":"string","name":"io.debezium.data.Uuid"`, [...]string{"f79c3e09-677c-4bbd-a479-3f349cb785e7",
		"00000000-0000-0000-0000-000000000001", "7fffffff-ffff-4fff-bfff-ffffffffffff", "80000000-0000-4000-8000-000000000000"}},
	{"due", sandbox.Date, `"type":"int32","name":"io.debezium.time.Date"`, [...]string{"2017-11-16", "1969-12-31", "1970-01-01", "2024-02-29"}},
	{"created_at", sandbox.Timestamp, `"type":"int64","name":"io.debezium.time.MicroTimestamp"`,
		[...]string{"2017-11-16T22:31:08", "1969-12-31T23:59:59.999999", "1970-01-01T00:00:00", "2024-12-31T23:59:59.999999"}},
	{"seen_at", sandbox.Timestamptz, `"type":"string","name":"io.debezium.time.ZonedTimestamp"`,
		[...]string{"2017-11-16T14:31:08-08:00", "1968-06-30T23:00:00.5+00:00", "1970-01-01T00:30:00+01:00", "2025-01-01T00:00:00+00:00"}},
	{"flag", sandbox.Bool, `"type":"boolean"`, [...]string{"true", "false", "true", "false"}},
	{"weight", sandbox.Float, `"type":"float"`, [...]string{"1.5", "-0.25", "3", "1024"}},
	{"ratio", sandbox.Float, `"type":"double"`, [...]string{"0.1", "-2.5", "3", "1e100"}},
}

// Spark cannot read a table that has this.
var timeColumn = column{"opens", sandbox.Time, `"type":"int64","name":"io.debezium.time.MicroTime"`,
	[...]string{"22:31:08", "00:00:00", "00:00:00.000001", "23:59:59.999999"}}

// expected returns a shape's value as readers spell it.
func (c column) expected(shape int) any {
	if shape == shapes-1 {
		return nil
	}
	switch text := c.values[shape]; c.kind {
	case sandbox.Int, sandbox.Float:
		return json.Number(text)
	case sandbox.Bool:
		return text == "true"
	default:
		return text
	}
}

// sent returns a shape's value as Debezium spells it.
func (c column) sent(shape int) any {
	text, isText := c.expected(shape).(string)
	if !isText {
		return c.expected(shape)
	}
	micros := func(text string) int64 {
		t, err := time.Parse(time.RFC3339Nano, text+"Z")
		if err != nil {
			panic(err)
		}
		return t.UnixMicro()
	}
	switch c.kind {
	case sandbox.Date:
		return micros(text+"T00:00:00") / (24 * time.Hour).Microseconds()
	case sandbox.Time:
		return micros("1970-01-01T" + text)
	case sandbox.Timestamp:
		return micros(text)
	case sandbox.Decimal:
		cents, _ := new(big.Int).SetString(strings.Replace(text, ".", "", 1), 10)
		return cents.Mod(cents, big.NewInt(1<<48)).FillBytes(make([]byte, 6)) // Two's complement.
	default:
		return text
	}
}

// sparkTest returns SQL that holds where the column has a shape's value.
func (c column) sparkTest(shape int) string {
	if shape == shapes-1 {
		return c.name + " IS NULL"
	}
	text := c.values[shape]
	switch c.kind {
	case sandbox.Text, sandbox.UUID:
		text = "'" + text + "'"
	case sandbox.Bytes:
		data, _ := base64.StdEncoding.DecodeString(text)
		text = fmt.Sprintf("X'%x'", data)
	case sandbox.Date:
		text = "DATE '" + text + "'"
	case sandbox.Timestamp:
		text = "TIMESTAMP_NTZ '" + text + "'"
	case sandbox.Timestamptz:
		text = "TIMESTAMP '" + text + "'"
	default:
	}
	return c.name + " = " + text
}

// A stream is a made-up source table, whose changes go to a topic as Debezium's JSON with schemas.
type stream struct {
	site    *site
	name    string
	columns []column
	schema  json.RawMessage
	// The table is partitioned by a UUID and a double themselves, which readers prune wrongly whoever wrote the table:
	// Iceberg's Java library compares UUIDs as signed numbers, and pyiceberg matches no UUID, nor a double that is not a float.
	hardToPrune bool

	mu          sync.Mutex
	random      *rand.Rand
	live        []thing
	lastID, lsn int
}

type thing struct{ id, shape, version int }

func newStream(s *site, name string, columns []column) *stream {
	must(s.t, s.producer.CreateTopic(s.t.Context(), name, 2, nil))
	fields := `{"field":"id","type":"int64"},{"field":"version","type":"int64"}`
	for _, c := range columns {
		fields += fmt.Sprintf(`,{"field":%q,"optional":true,%s}`, c.name, c.connect)
	}
	schema := fmt.Appendf(nil, `{"type":"struct","name":"%s.Envelope","fields":[
		{"field":"before","type":"struct","optional":true,"fields":[%s]},{"field":"after","type":"struct","optional":true,"fields":[%[2]s]},
		{"field":"source","type":"struct","name":"io.debezium.connector.postgresql.Source","fields":[{"field":"connector","type":"string"},
			{"field":"ts_ms","type":"int64"},{"field":"lsn","type":"int64"}]},
		{"field":"op","type":"string"}]}`, name, fields)
	return &stream{site: s, name: name, columns: columns, schema: schema, random: rand.New(rand.NewPCG(*seed, 2))}
}

// change inserts, updates and deletes so many rows. Most updates give their row another shape.
func (s *stream) change(inserts, updates, deletes int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var records []*kgo.Record
	for range inserts {
		s.lastID++
		s.live = append(s.live, thing{id: s.lastID, shape: s.lastID % shapes})
		records = append(records, s.event("c", s.live[len(s.live)-1]))
	}
	for range updates {
		row := &s.live[s.random.IntN(len(s.live))]
		row.shape = s.random.IntN(shapes)
		row.version++
		records = append(records, s.event("u", *row))
	}
	for range deletes {
		i := s.random.IntN(len(s.live))
		// With the default replica identity a delete has only the key, so it does not tell the row's partition.
		record := s.event("d", thing{id: s.live[i].id, shape: shapes - 1})
		records = append(records, record, &kgo.Record{Topic: s.name, Partition: record.Partition, Key: record.Key})
		s.live = slices.Delete(s.live, i, i+1)
	}
	return s.site.producer.Produce(s.site.t.Context(), records...)
}

func (s *stream) event(op string, row thing) *kgo.Record {
	values := map[string]any{"id": row.id, "version": row.version}
	for _, c := range s.columns {
		values[c.name] = c.sent(row.shape)
	}
	s.lsn++
	image := "after"
	if op == "d" {
		image = "before"
	}
	value, err := json.Marshal(map[string]any{"schema": s.schema, "payload": map[string]any{
		"op": op, image: values, "source": map[string]any{"connector": "postgresql", "ts_ms": time.Now().UnixMilli(), "lsn": s.lsn},
	}})
	if err != nil {
		panic(err)
	}
	key := fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"field":"id","type":"int64"}]},"payload":{"id":%d}}`, row.id)
	return &kgo.Record{Topic: s.name, Partition: int32(row.id % 2), Key: key, Value: value}
}

// values returns what the rows of a shape have in common.
func (s *stream) values(shape int) sandbox.Row {
	values := sandbox.Row{}
	for _, c := range s.columns {
		values[c.name] = c.expected(shape)
	}
	return values
}

// table returns the rows that the source holds now: those of some shapes, or else all.
func (s *stream) table(only ...int) sandbox.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	table := sandbox.Table{Topic: s.name, Key: []string{"id"}, Columns: map[string]sandbox.Kind{"id": sandbox.Int, "version": sandbox.Int}}
	for _, c := range s.columns {
		table.Columns[c.name] = c.kind
	}
	for _, row := range s.live {
		if len(only) == 0 || slices.Contains(only, row.shape) {
			values := sandbox.Row{"id": json.Number(strconv.Itoa(row.id)), "version": json.Number(strconv.Itoa(row.version))}
			maps.Copy(values, s.values(row.shape))
			table.Rows = append(table.Rows, values)
		}
	}
	return table
}
