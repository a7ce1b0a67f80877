package decode

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
)

// schemas holds Avro schemas by id; any other id is an outage.
type schemas []string

func (s schemas) Schema(_ context.Context, id int32) (registry.Schema, error) {
	switch {
	case id < 0 || int(id) >= len(s):
		return registry.Schema{}, failure.Retriablef("down")
	case strings.HasPrefix(s[id], "syntax"):
		return registry.Schema{Type: registry.Protobuf, Text: s[id]}, nil
	}
	return registry.Schema{Type: registry.Avro, Text: s[id]}, nil
}

const (
	null  = "<nil>"
	frame = "\x00\x00\x00\x00\x00" // Schema 0.
)

func messages(texts ...string) []record.Message {
	msgs := make([]record.Message, len(texts))
	for i, text := range texts {
		if text != null {
			msgs[i].Key, msgs[i].Value = []byte(text), []byte(text)
		}
	}
	return msgs
}

// transcript decodes all of msgs, and spells each run or error.
func transcript(t testing.TB, d *Decoder, msgs []record.Message) string {
	var lines []string
	for len(msgs) > 0 {
		run, err := d.Decode(context.Background(), msgs)
		if err != nil {
			lines, msgs = append(lines, fmt.Sprintf("%s: %v", failure.ClassOf(err), err)), msgs[1:]
			continue
		}
		var parts []string
		for i, column := range run.Columns {
			f := run.Shape.Fields[i]
			if err := array.ValidateFull(column); err != nil || column.Len() != run.Rows || !arrow.TypeEqual(f.Type, column.DataType()) {
				t.Fatalf("column %s is %v in %d rows: %v", f, column, run.Rows, err)
			}
			values, err := json.Marshal(column)
			if err != nil {
				t.Fatal(err)
			}
			parts = append(parts, fmt.Sprintf("%s %s %s", f.Name, record.TypeName(f.Type), values))
		}
		if run.Null != nil {
			parts = append(parts, fmt.Sprint("null", run.Null))
		}
		if run.Adjusted != nil {
			parts = append(parts, fmt.Sprint(run.Adjusted))
		}
		lines, msgs = append(lines, strings.Join(parts, "; ")), msgs[run.Rows:]
	}
	return strings.Join(lines, " | ")
}

// check compares with want, in which * stands for any text within a run.
func check(t *testing.T, got, want string) {
	t.Helper()
	rest, ok := got, strings.Count(got, " | ") == strings.Count(want, " | ")
	for i, part := range strings.Split(want, "*") {
		before, after, found := strings.Cut(rest, part)
		rest, ok = after, ok && found && (i > 0 || before == "")
	}
	if !ok || rest != "" && !strings.HasSuffix(want, "*") {
		t.Errorf("\n got %.600s\nwant %s", got, want)
	}
}

func TestRuns(t *testing.T) {
	const (
		long, text = frame, "\x00\x00\x00\x00\x01"
		ints       = `{"type":"struct","fields":[{"field":"a","type":"int8","default":7},{"field":"b","type":"int64"}]}`
	)
	envelope := func(payload string) string { return `{"schema":` + ints + `,"payload":` + payload + `}` }
	reg := schemas{`"long"`, `["null","string"]`, `syntax = "proto3";`, `{`, `"bytes"`}
	for _, c := range []struct {
		format Format
		side   Side
		in     []string
		want   string
	}{
		{Auto, Value, []string{null, long + "\x02", null, long + "\x04", text + "\x02\x02a", text + "\x00"}, `value long [null,1,null,2]; null[0 2] | value string ["a",null]; null[1]`},
		{Auto, Value, []string{null, "\x00\x00\x00\x00\x09", long + "\x02"}, `null[0] | retriable: value: down | value long [1]`},
		{Auto, Value, []string{long + "\x02", long + "\x02\x02", long + "\x06"}, `value long [1] | poison*1 bytes are left* | value long [3]`},
		{Auto, Value, []string{"\x00\x00\x00\x00\x02x", "\x00\x00\x00\x00\x03x"}, `poison*Protobuf with schema 2* | fatal*not valid Avro*`},
		{Auto, Value, []string{"\x00\x00\x00\x00\x04abc", "", "\x00\x00"}, `value binary ["YWJj"] | poison*empty* | poison*schema id`},
		{Avro, Value, []string{`{}`}, `poison*magic byte*`},
		{JSON, Value, []string{long + "\x02"}, `poison*decode.format is json`},
		{Auto, Key, []string{"abc", "", `{"id":`, "\xff", `12`, `{"id":1}`}, `key string ["abc","","{\"id\":"] | key binary ["/w=="] | key long [12] | id long [1]`},
		{Auto, Value, []string{envelope(`{"b":2,"a":null}`), envelope("null"), `{"payload":{"a":1},"schema":` + ints + `}`}, `a int [null,null,1]; b long [2,null,null]; null[1]`},
		{Auto, Value, []string{envelope(`{"c":1}`), envelope(`{"a":1,"a":1}`), envelope(`{"a":"1"}`)}, `poison*"c"*no such field | poison*"a"*twice | poison*"a"*expected a number*`},
		{Auto, Value, []string{`{"schema":null,"payload":{"a":1}}`, "\xef\xbb\xbf{\"a\" : 2}\r\n", " null "}, `a long [1,2,null]; null[2]`},
		{Auto, Value, []string{`{"schema":{"v":1},"payload":2}`}, `schema struct<v: long> [{"v":1}]; payload long [2]`},
		{Auto, Value, []string{`{"schema":{"type":"struct","fields":[{"field":"a","type":"INT32"}]},"payload":{"a":1}}`}, `poison*schema is not valid*`},
	} {
		check(t, transcript(t, New(Settings{Format: c.format}, c.side, "t", reg, nil), messages(c.in...)), c.want)
	}
	check(t, transcript(t, New(Settings{}, Value, "t", nil, nil), messages(long+"\x02")), "fatal*registry.url*--registry")
}

func TestPlainJSON(t *testing.T) {
	for in, want := range map[string]string{
		`{"a":1} {"b":"x"} {"b":"\u00e9","a":-9223372036854775808}`: `a long [1,null,-9223372036854775808]; b string [null,"x","é"]`,
		`{"a":1} {"a":1.5} {"a":2} {"a":9007199254740993}`:          `a long [1] | a double [1.5,2] | a long [9007199254740993]`,
		`{"a":1} {"new":1,"a":"x"} {"a":2}`:                         `a long [1] | a string ["x"]; new long [1] | a long [2]`,
		`{"a":null,"b":[],"c":{}}`:                                  `a unknown [null]; b list<unknown> [[]]; c struct<> [{}]`,
		`{"a":null} {"a":{"b":[{"c":1},null,{}]}} {}`:               `a struct<b: list<struct<c: long>>> [null,{"b":[{"c":1},null,{"c":null}]},null]`,
		`{"a":null} {"a":1,"b":2,} {"c":3}`:                         `a unknown [null] | poison* | c long [3]`,
		`[1,null,2.5] [[1]] [1,"x"]`:                                `value list<double> [[1,null,2.5]] | value list<list<long>> [[[1]]] | poison*mixes numbers with strings*`,
		`9223372036854775808 1`:                                     `value decimal(38,0) ["9223372036854775808","1"]`,
		`0.12345678901234567890 1.5`:                                `value decimal(38,20) ["0.1234567890123456789","1.5"]`,
		`[0.5,9007199254740993]`:                                    `value list<decimal(38,1)> [["0.5","9007199254740993"]]`,
		`0.30000000000000004 1E2 1e400 1e-400`:                      `value double [0.30000000000000004,100] | poison*exactly* | poison*exactly*`,
		`{"a":{"b":null,"b":1}} {"a":"\ud800"} {}x 01`:              `poison*"a.b"*twice | poison*surrogate* | poison* | poison*`,
		"{\"a\":\"\xff\"}":                                          `poison*"a"*UTF-8`,
		strings.Repeat("[", 200):                                    `poison*more than 100 deep`,
	} {
		check(t, transcript(t, New(Settings{}, Value, "t", nil, nil), messages(strings.Fields(in)...)), want)
	}
}

func TestEarlierRunsDoNotShapeLaterOnes(t *testing.T) {
	d := New(Settings{}, Value, "t", nil, nil)
	first, _ := d.Decode(t.Context(), messages(`{"a":1}`))
	check(t, transcript(t, d, messages(`{"a":1.5,"odd":true}`)), `a double [1.5]; odd boolean [true]`)
	if again, _ := d.Decode(t.Context(), messages(`{"a":2}`)); again.Shape != first.Shape {
		t.Errorf("shape %v is not the earlier %v", again.Shape, first.Shape)
	}
	check(t, transcript(t, d, messages(`{"a":2}`, `{"a":2.5}`)), `a double [2,2.5]`)
}

func TestEverNewKeysStayLinear(t *testing.T) {
	var keys, texts []string
	for i := range 20_000 {
		keys, texts = append(keys, fmt.Sprintf(`"k%d":1`, i)), append(texts, fmt.Sprintf(`{"k%d":1}`, i))
	}
	d, cells := New(Settings{}, Value, "t", nil, nil), 0
	for msgs := messages(texts...); len(msgs) > 0; {
		run, err := d.Decode(t.Context(), msgs)
		if err != nil {
			t.Fatal(err)
		}
		cells, msgs = cells+run.Rows*len(run.Columns), msgs[run.Rows:]
	}
	if cells > 400*len(texts) {
		t.Errorf("%d cells for %d messages", cells, len(texts))
	}
	check(t, transcript(t, d, messages("{"+strings.Join(keys, ",")+"}")), "poison*more than 10000 columns*")
}

func TestConnectTypes(t *testing.T) {
	named := func(wire, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, wire, name) }
	decimal := func(parameters string) string {
		return `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{` + parameters + `}`
	}
	const precision = `,"connect.decimal.precision":`
	for _, c := range [][3]string{
		{named("int32", "time.Date"), `-1 -2147472692 -2147472691`, `date ["1969-12-31","9999-12-31","0001-01-01"]; map[date_clamped:2]`},
		{named("string", "time.IsoDate"), `"2024-02-29Z" "2023-02-29Z"`, `date ["2024-02-29"] | poison*`},
		{named("int32", "time.Time"), `1 86400000 -1`, `time ["00:00:00.001*","23:59:59.999999",null]; map[time_clamped:1 time_nulled:1]`},
		{named("int64", "time.NanoTime"), `1999 -1`, `time ["00:00:00.000001",null]; map[nanoseconds_floored:1 time_nulled:1]`},
		{named("string", "time.ZonedTime"), `"01:00:00.000001+02:00"`, `time ["23:00:00.000001"]`},
		{named("int64", "time.Timestamp"), `-1 9223372036825200000 -9223372036832400000`, `timestamp ["1969-12-31*23:59:59.999*9999-12-31*23:59:59.999999*0001-01-01*map[timestamp_clamped:2]`},
		{named("int64", "time.NanoTimestamp"), `-1`, `timestamp ["1969-12-31*23:59:59.999999*map[nanoseconds_floored:1]`},
		{named("string", "time.ZonedTimestamp"), `"2024-03-01T00:30:00.1+01:00" "infinity" "x"`, `timestamptz ["2024-02-29*23:30:00.1*9999-12-31* | poison*`},
		{named("string", "data.Uuid"), `"A0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11" "g0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, `uuid ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"] | poison*UUID*`},
		{named("struct", "data.VariableScaleDecimal") + `,"fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]`,
			`{"scale":3,"value":"/w=="} {"value":"MDk=","scale":-2} {"scale":1,"value":"AA=="} {"scale":2000000000,"value":"AQ=="}`, `string ["-0.001","1234500","0"] | poison*digits`},
		{decimal(`"scale":"2"`), `"MDk=" "/w==" 1.5 1.234`, `decimal(38,2) ["123.45","-0.01","1.5"] | poison*`},
		{decimal(`"scale":"3"` + precision + `"2"`), `"AQ==" "A+g="`, `decimal(3,3) ["0.001"] | poison*decimal(3,3)`},
		{decimal(`"scale":"-2"` + precision + `"5"`), `"MDk=" 100`, `decimal(7,0) ["1234500","100"]`},
		{decimal(`"scale":"2"` + precision + `"65"`), `"/wAAAAAAAAAAAAAAAAAAAAA=" 1e1`, `string ["-3402823669209384634633746074317682114.56","10.00"]`},
		{decimal(`"scale":"0"`), `"gAAAAAAAAAAAAAAAAAAAAA==" "AP////////////////////8="`, `poison* | poison*`},
		{`"type":"double"`, `"NaN" 1.5`, `double ["NaN",1.5]`},
		{`"type":"int32"`, `2147483648 1.5`, `poison*32 bits | poison*integer*`},
		{`"type":"map","keys":{"type":"int16"},"values":{"type":"string"}`, `[[1,"a"]] [[1,"a"],[1,"b"]] [[null,"a"]]`, `map<int, string> [[{"key":1,"value":"a"}]] | poison*twice | poison*null key`},
		{`"type":"array","items":{"type":"struct","fields":[]}`, `[{},null]`, `list<string> [["{}",null]]`},
	} {
		var texts []string
		for _, payload := range strings.Fields(c[1]) {
			texts = append(texts, `{"schema":{`+c[0]+`},"payload":`+payload+`}`)
		}
		check(t, strings.TrimPrefix(transcript(t, New(Settings{}, Value, "t", nil, nil), messages(texts...)), "value "), c[2])
	}
}

const linkedList = `{"type":"record","name":"n","fields":[{"name":"v","type":"string"},{"name":"next","type":["null","n"]}]}`

func TestAvroTypes(t *testing.T) {
	for _, c := range [][3]string{
		{`{"type":"int","logicalType":"date"}`, "\x02", `value date ["1970-01-02"]`},
		{`{"type":"long","logicalType":"date"}`, "\x02", `value long [1]`},
		{`{"type":"long","logicalType":"timestamp-millis","connect.name":"io.debezium.time.Timestamp"}`, "\x02", `value timestamp ["1970-01-01*00:00:00.001*`},
		{`{"type":"fixed","name":"f","size":2,"logicalType":"decimal","precision":4,"scale":1}`, "\xff\xfe", `value decimal(4,1) ["-0.2"]`},
		{`["int","null","string"]`, "\x04\x02a", `value struct<int: int, string: string> [{"int":null,"string":"a"}]`},
		{linkedList, "\x02a\x02\x02\"\x00", `v string ["a"]; next string ["{\"v\":\"\\\"\",\"next\":null}"]`},
		{linkedList, strings.Repeat("\x00\x02", 5000), `poison*"next"*deep`},
		{`{"type":"array","items":"int"}`, "\x03\x04\x02\x04\x02\x06\x00", `value list<int> [[1,2,3]]`},
		{`{"type":"array","items":"null"}`, "\xfe\xff\xff\xff\x0f\x00", `poison*expands*`},
		{`"string"`, "\x02\xff", `poison*UTF-8`},
		{`"string"`, "\x01", `poison*length*`},
		{`["bytes"]`, "\x00\x00", `value binary [""]`},
		{`"boolean"`, "\x02", `poison*boolean*`},
	} {
		check(t, transcript(t, New(Settings{}, Value, "t", schemas{c[0]}, nil), messages(frame+c[1])), c[2])
	}
}

func TestSkippedFieldsMustBeWhole(t *testing.T) {
	whole := string(orderMessage(1))
	d := New(Settings{}, Value, "t", schemas{ordersSchema}, skipEnvelope)
	for n := frameBytes; n < len(whole); n++ {
		check(t, transcript(t, d, messages(whole, whole[:n])), `after* | poison*`)
	}
}

func TestRefusedMessageCountsNoAdjustment(t *testing.T) {
	d := New(Settings{}, Value, "t", schemas{`{"type":"long","logicalType":"timestamp-nanos"}`}, nil)
	const odd = frame + "\xd2\x0f" // 1,001.
	check(t, transcript(t, d, messages(odd, odd, odd+"x", odd)), `*map[nanoseconds_floored:2] | poison* | *map[nanoseconds_floored:1]`)
}

func FuzzAvro(f *testing.F) {
	f.Add(linkedList, "\x02a\x02\x02b\x00")
	f.Add(`{"type":"map","values":["null","double",{"type":"bytes","logicalType":"decimal","scale":2}]}`, "\x02\x02k\x04\x02\x01\x00")
	f.Add(ordersSchema, string(orderMessage(1)[frameBytes:]))
	f.Fuzz(func(t *testing.T, text, body string) {
		for _, skip := range []Skip{nil, skipEnvelope} {
			transcript(t, New(Settings{}, Value, "t", schemas{text}, skip), messages(frame+body, null, frame+body))
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":[1,2.5,{"b":null}]}`, `{"a":[],"c":{"d":1e40,"e":0.12345678901234567890}}`)
	f.Add(`{"schema":{"type":"string","name":"io.debezium.time.ZonedTimestamp"},"payload":"2024-01-31T13:04:05.1+01:00"}`,
		`{"schema":{"type":"map","keys":{"type":"string"},"values":{"type":"bytes"}},"payload":{"k":"AQ=="}}`)
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, side := range []Side{Key, Value} {
			transcript(t, New(Settings{Format: JSON}, side, "t", nil, nil), messages(a, b, null, a, b))
		}
	})
}
