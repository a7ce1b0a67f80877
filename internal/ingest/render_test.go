package ingest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/transform"
)

func TestRender(t *testing.T) {
	const toast = `"__debezium_unavailable_value"`
	change := func(key, op, before, after string) record.Message {
		m := record.Message{Value: fmt.Appendf(nil, `{"op":%q,"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":5,"lsn":7}}`, op, before, after)}
		if key != "" {
			m.Key = []byte(key)
		}
		return m
	}
	plain := func(value string) record.Message { return record.Message{Value: []byte(value)} }
	body := func(columns, op string) string {
		return `{` + columns + `"_change_operation_type":"` + op + `","_event_origin_ts_ms":5,"_event_lsn":7}`
	}
	masked := transform.Settings{Where: "id < 9", Columns: map[string]string{"card": "left(card, 1)"}, Exclude: []string{"pin"}}
	engine := transform.NewEngine(32 << 20)
	defer engine.Close()
	for name, c := range map[string]struct {
		transform transform.Settings
		types     map[string]string
		msgs      []record.Message
		want      []string
	}{
		"changes": {transform: masked, msgs: []record.Message{
			change(`{"id":1}`, "c", "null", `{"id":1,"card":"4111","pin":1,"note":null}`),
			change(`{"id":1}`, "u", "null", `{"id":1,"card":`+toast+`,"pin":1,"note":`+toast+`}`),
			change(`{"id":9}`, "c", "null", `{"id":9,"card":"4111","pin":1,"note":"x"}`),
			change(`{"id":1}`, "d", `{"id":1,"card":"4111","pin":1,"note":"x"}`, "null"),
			{Key: []byte(`{"id":1}`)},
			{Key: []byte(`{"id":2}`)},
			change("", "t", "null", "null"),
		}, want: []string{
			body(`"card":"4","id":1,"note":null,`, "c"), body(`"id":1,`, "u"), "", body(`"id":1,`, "d"), "", `{"id":2,"_change_operation_type":"d"}`, body("", "t"),
		}},
		"a null value first": {msgs: []record.Message{{Key: []byte("no JSON")}, {Key: []byte(`{"id":2}`)}}, want: []string{
			`{"key":"no JSON","_change_operation_type":"d"}`, `{"id":2,"_change_operation_type":"d"}`,
		}},
		"a delete without a key": {transform: masked, msgs: []record.Message{
			change("", "d", `{"id":1,"card":"4111","pin":1,"note":`+toast+`}`, "null"),
		}, want: []string{body(`"card":"4","id":1,`, "d")}},
		"a flattened delete": {transform: masked, msgs: []record.Message{
			{Key: []byte(`{"id":1}`), Value: []byte(`{"id":1,"card":"4111","note":"x","__deleted":"true"}`)},
		}, want: []string{`{"id":1,"_change_operation_type":"d"}`}},
		"a clash": {msgs: []record.Message{change(`{"id":1}`, "r", "null", `{"id":1,"_event_lsn":2}`)}, want: []string{body(`"_event_lsn_":2,"id":1,`, "r")}},
		"types": {
			types: map[string]string{"day": "date", "at": "timestamptz(ms)", "price": "decimal(12,2)", "raw": "binary", "doc": "json"},
			msgs:  []record.Message{plain(`{"day":"2026-01-31","at":1500,"price":1.1,"raw":"AP8=","doc":{"a": [1]}}`), plain(`{}`), {}},
			want:  []string{`{"at":"1970-01-01T00:00:01.5Z","day":"2026-01-31","doc":{"a":[1]},"price":1.10,"raw":"AP8="}`, `{}`, ""},
		},
		"neighbours": {
			msgs: []record.Message{plain(`{"a":1}`), plain(`{"a":1.25,"b":{"c":1}}`), plain(`{"a":"x","b":{"d":"\n"}}`), plain(`{"a":9007199254740993}`), plain(`{"a":1e300}`), plain(`{"a":true}`)},
			want: []string{`{"a":1}`, `{"a":1.25,"b":{"c":1}}`, `{"a":"x","b":{"d":"\n"}}`, `{"a":9007199254740993}`, `{"a":1e+300}`, `{"a":true}`},
		},
	} {
		settings := DefaultSettings().TopicSettings
		settings.Transform, settings.Table.Columns = c.transform, transform.Types{}
		for column, text := range c.types {
			var declared transform.Type
			if err := declared.UnmarshalText([]byte(text)); err != nil {
				t.Fatal(err)
			}
			settings.Table.Columns[column] = declared
		}
		for i := range c.msgs {
			c.msgs[i].Offset = int64(i)
		}
		// A body must not depend on the messages that share its batch.
		for _, most := range []int{1, len(c.msgs)} {
			r := renderer{reader: settings.NewReader("t", 0, nil, engine)}
			var got []string
			for len(got) < len(c.msgs) {
				bodies, err := r.render(t.Context(), c.msgs[len(got):min(len(got)+most, len(c.msgs))])
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				for _, b := range bodies {
					got = append(got, string(b))
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s, %d at a time: got\n%s\nwant\n%s", name, most, strings.Join(got, "\n"), strings.Join(c.want, "\n"))
			}
		}
	}
}
