//go:build e2e

package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kindsColumns follow the key, `id` INTEGER, in the table kinds. Each has its value in rows 1 and 2, which are
// committed, and in row 3, which is in memory. So is row 4, which is all NULL. Row 5 was committed, and then
// replaced in memory with row 1's values.
var kindsColumns = []struct {
	name, avroType string
	values         [3]any
}{
	{"c_bool", `"boolean"`, [3]any{true, false, true}},
	{"c_int", `"int"`, [3]any{42, math.MinInt32, math.MaxInt32}},
	{"c_long", `"long"`, [3]any{int64(9007199254740993), int64(math.MinInt64), int64(math.MaxInt64)}},
	{"c_float", `"float"`, [3]any{float32(1.5), float32(math.Inf(-1)), float32(0.1)}},
	{"c_double", `"double"`, [3]any{2.25, math.NaN(), math.MaxFloat64}},
	{"c_decimal", `{"type":"bytes","logicalType":"decimal","precision":38,"scale":2}`, [3]any{"12.50", "-0.01", strings.Repeat("9", 36) + ".99"}},
	{"c_string", `"string"`, [3]any{"plain", "", "=é😀 'a' \"b\",\\\n"}},
	{"c_bytes", `"bytes"`, [3]any{[]byte("abc"), []byte{}, []byte{0, 0xff}}},
	{"c_uuid", `{"type":"string","logicalType":"uuid"}`, [3]any{
		"123e4567-e89b-12d3-a456-426614174000", "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"}},
	{"c_date", `{"type":"int","logicalType":"date"}`, kindsInstants},
	{"c_time", `{"type":"long","logicalType":"time-micros"}`, [3]any{
		3*time.Hour + 4*time.Minute + 5120*time.Millisecond, time.Duration(0), 24*time.Hour - time.Microsecond}},
	{"c_timestamp", `{"type":"long","logicalType":"local-timestamp-micros"}`, kindsInstants},
	{"c_timestamptz", `{"type":"long","logicalType":"timestamp-micros"}`, kindsInstants},
	{"c_longs", `{"type":"array","items":["null","long"]}`, [3]any{[]any{1, 2}, []any{}, []any{nil, -3}}},
	{"c_strings", `{"type":"array","items":["null","string"]}`, [3]any{[]any{"a", "b"}, []any{}, []any{nil, "NULL", `{"x",y}`}}},
	{"c_struct", `{"type":"record","name":"point","fields":[{"name":"x","type":["null","long"]},{"name":"label","type":["null","string"]}]}`, [3]any{
		map[string]any{"x": 1, "label": "a"}, map[string]any{"x": nil, "label": nil}, map[string]any{"x": -1, "label": `"`}}},
	{"c_map", `{"type":"map","values":["null","long"]}`, [3]any{map[string]any{"k": 1}, map[string]any{}, map[string]any{"é": nil}}},
}

var kindsInstants = [3]any{
	time.Date(2024, 1, 2, 3, 4, 5, 120_000_000, time.UTC),
	time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC),
	time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC),
}

// A clientNode is a running node for clients to query. It has the table kinds, and the table secrets, with one row: {"n": 1}.
type clientNode struct {
	*site
	node *process
	url  string // Of its HTTP port.
}

// startClientNode takes further top-level lines of configuration, such as users.
func startClientNode(t *testing.T, lines string) *clientNode {
	const pipeline = `source: {kafka: {topics: [kinds, secrets]}}, table: {commit: {interval: 1h}}, overrides: {kinds: {table: {key: [id]}}}`
	n := &clientNode{site: newEmbeddedSite(t, pipeline)}
	n.configure(lines, pipeline)
	must(t, n.producer.CreateTopic(t.Context(), "kinds", 1, nil))
	must(t, n.producer.CreateTopic(t.Context(), "secrets", 1, nil))
	secret := &kgo.Record{Topic: "secrets", Value: []byte(`{"n": 1}`)}
	must(t, n.producer.Produce(t.Context(), secret, n.kindsRow(1, 0), n.kindsRow(2, 1), n.kindsRow(5, 1)))
	must(t, n.launch("--once").wait())

	must(t, n.producer.Produce(t.Context(), n.kindsRow(5, 0), n.kindsRow(3, 2), n.kindsRow(4, -1)))
	n.node = n.launch()
	n.awaitServing(n.node)
	must(t, n.node.await(func() error {
		rows, err := n.sql("SELECT id FROM kinds")
		if err == nil && len(rows) != 5 {
			return fmt.Errorf("kinds has the rows %v", rows)
		}
		return err
	}))
	var announced struct{ URL string }
	data, err := os.ReadFile(filepath.Join(n.dataDir, "node.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &announced))
	n.url = announced.URL
	return n
}

// kindsRow has each column's value of that index, or nulls for -1.
func (n *clientNode) kindsRow(id, index int) *kgo.Record {
	text, row := `{"type":"record","name":"kinds","fields":[{"name":"id","type":"int"}`, map[string]any{"id": id}
	for _, c := range kindsColumns {
		text += fmt.Sprintf(`,{"name":%q,"type":["null",%s]}`, c.name, c.avroType)
		if row[c.name] = nil; index >= 0 {
			row[c.name] = c.values[index]
		}
	}
	text += "]}"
	schema, err := avro.Parse(text)
	must(n.t, err)
	value, err := schema.AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(n.registry.Register(text))), row)
	must(n.t, err)
	return &kgo.Record{Topic: "kinds", Value: value}
}
