package protobuf

import (
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/decode/avro"
	"github.com/tarnstream/tarn/internal/decode/schema"
)

var ordersSchema = header + `message Envelope {
	Value before = 1; Value after = 2; Source source = 3; Block transaction = 4; string op = 5;
	optional int64 ts_ms = 6; optional int64 ts_us = 7; optional int64 ts_ns = 8;
	message Value {
		int64 id = 1; int64 customer_id = 2; string status = 3; confluent.type.Decimal total = 4 ` + params("precision", "12", "scale", "2") + `;
		int32 quantity = 5; string currency = 6; string city = 7; optional string note = 8;
		string token = 9 ` + params("connect.name", "io.debezium.data.Uuid") + `; bool paid = 10;
		int64 created_at = 11 ` + params("connect.name", "io.debezium.time.MicroTimestamp") + `;
		string updated_at = 12 ` + params("connect.name", "io.debezium.time.ZonedTimestamp") + `; }
	message Source {
		string version = 1; string connector = 2; string name = 3; int64 ts_ms = 4; optional string snapshot = 5; string db = 6;
		optional string sequence = 7; optional int64 ts_us = 8; optional int64 ts_ns = 9; string schema = 10; string table = 11;
		optional int64 txId = 12; optional int64 lsn = 13; optional int64 xmin = 14; }
	message Block { string id = 1; int64 total_order = 2; int64 data_collection_order = 3; } }`

const (
	us       = 1_706_706_245_123_456
	token    = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	updated  = "2024-01-31T13:04:05.123456Z"
	sequence = `["4294967296","4294967504"]`
)

func orderInProtobuf(i int) []byte {
	return []byte(wire(
		2, wire(1, 100_000+i, 2, 7*i, 3, "confirmed", 4, wire(1, "\x01\xe2\x3a", 2, 6, 3, 2), 5, 3, 6, "EUR", 7, "Lower Marsh",
			8, strings.Repeat("n", i%50), 9, token, 11, us, 12, updated),
		3, wire(1, "3.3.1.Final", 2, "postgresql", 3, "shop", 4, us/1000, 5, "false", 6, "shop", 7, sequence, 8, us, 9, us*1000,
			10, "public", 11, "orders", 12, 1000+i, 13, 1<<32+i),
		5, "u", 6, us/1000, 7, us, 8, us*1000))
}

func orderInAvro(i int) (b []byte) {
	for _, v := range []any{
		0, 1, 100_000 + i, 7 * i, "confirmed", "\x01\xe2\x3a", 3, "EUR", "Lower Marsh", 1, strings.Repeat("n", i%50), token, 0, us, updated,
		"3.3.1.Final", "postgresql", "shop", us / 1000, 0, "false", "shop", 1, sequence, 1, us, 1, us * 1000,
		"public", "orders", 1, 1000 + i, 1, 1<<32 + i, 0, 0, "u", 1, us / 1000, 1, us, 1, us * 1000,
	} {
		if text, ok := v.(string); ok {
			b = append(binary.AppendVarint(b, int64(len(text))), text...)
		} else {
			b = binary.AppendVarint(b, int64(v.(int)))
		}
	}
	return b
}

// orders decodes 1,000 change events, without the fields that a table does not need.
type orders struct {
	layout *schema.Layout
	plan   *Plan
	read   func([]byte, *schema.Tally) error
	bodies [1000][]byte
	tally  schema.Tally
}

func newOrders(t testing.TB, format string) *orders {
	skip := [][]string{{"before"}, {"transaction"}, {"ts_ms"}, {"ts_us"}, {"ts_ns"}}
	for name := range strings.FieldsSeq("version connector name db sequence ts_us ts_ns schema table txId xmin") {
		skip = append(skip, []string{"source", name})
	}
	p, l, err := firstPlan(mustCompile(t, ordersSchema), skip...)
	if err != nil {
		t.Fatal(err)
	}
	o, body := &orders{layout: l, plan: p, read: p.Append}, orderInProtobuf
	switch format {
	case "avro":
		text, _ := os.ReadFile("../testdata/orders.avsc")
		root, err := avro.Parse(string(text))
		if err != nil {
			t.Fatal(err)
		}
		o.layout, _ = schema.NewLayout(root, "")
		o.layout.Bind(skip)
		o.read, body = avro.Compile(o.layout).Append, orderInAvro
	case "out-of-order":
		body = func(i int) []byte { return append(orderInProtobuf(i), wire(5, "u")...) }
	}
	for i := range o.bodies {
		o.bodies[i] = body(i)
	}
	return o
}

func (o *orders) decode(t testing.TB) {
	for _, c := range o.layout.Columns {
		c.Truncate(0)
	}
	for _, body := range &o.bodies {
		o.tally = schema.Tally{}
		if err := o.read(body, &o.tally); err != nil {
			t.Fatal(err)
		}
	}
}

func BenchmarkDebezium(b *testing.B) {
	for _, format := range []string{"avro", "protobuf", "out-of-order"} {
		b.Run(format, func(b *testing.B) {
			o := newOrders(b, format)
			for b.Loop() {
				o.decode(b)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(o.bodies)), "ns/row")
		})
	}
}

func TestChangeEventsEqualAvrosAndDoNotAllocate(t *testing.T) {
	want := newOrders(t, "avro")
	want.decode(t)
	for _, format := range []string{"protobuf", "out-of-order"} {
		got := newOrders(t, format)
		if allocations := testing.AllocsPerRun(3, func() { got.decode(t) }); allocations >= 100 && !testing.Short() { // The race detector, which runs with -short, allocates.
			t.Errorf("%s: %v allocations for 1000 rows", format, allocations)
		}
		for i, c := range got.layout.Columns {
			if !array.Equal(c.Borrow(), want.layout.Columns[i].Borrow()) {
				t.Errorf("%s: %s differs from Avro's", format, got.layout.Fields()[i].Name)
			}
		}
	}
}

// FuzzSkipping compares the first reading of a change event, with its shortcuts, to the careful one.
func FuzzSkipping(f *testing.F) {
	whole := orderInProtobuf(1)
	for n := range len(whole) + 1 {
		f.Add(whole[:n])
	}
	f.Add([]byte(wire(3, "\x8a\x00\x01v"+wire(4, 7)))) // A tag in more bytes than it needs.
	quick, careful := newOrders(f, "protobuf"), newOrders(f, "protobuf")
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, c := range slices.Concat(quick.layout.Columns, careful.layout.Columns) {
			c.Truncate(0)
		}
		careful.plan.reader.tally, careful.plan.reader.careful = new(schema.Tally), true
		got, want := quick.read(body, new(schema.Tally)), careful.plan.read(slices.Clip(body))
		if (got == nil) != (want == nil) {
			t.Fatalf("got %v, want %v", got, want)
		}
		for i, c := range quick.layout.Columns {
			if got == nil && !array.Equal(c.Borrow(), careful.layout.Columns[i].Borrow()) {
				t.Errorf("%s differs", quick.layout.Fields()[i].Name)
			}
		}
	})
}
