package sink_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink/line"
)

type pair struct {
	Key, Value  *string
	KeyBase64   []byte `json:"key_base64"`
	ValueBase64 []byte `json:"value_base64"`
}

func either(text *string, other []byte) []byte {
	if text == nil {
		return other
	}
	return []byte(*text)
}

func parseLines(t *testing.T, text []byte) (parsed []record.Event) {
	t.Helper()
	for l := range bytes.Lines(text) {
		var got struct {
			pair
			ID, Topic string
			Partition int32
			Offset    int64
			Timestamp *int64
			Headers   []pair
		}
		if err := json.Unmarshal(l, &got); err != nil || !utf8.Valid(l) || l[len(l)-1] != '\n' {
			t.Fatalf("%q is not a line: %v", l, err)
		}
		e := record.Event{Origin: record.Origin{Topic: got.Topic, Partition: got.Partition}}
		e.TopicID, _, _ = strings.Cut(got.ID, "/")
		e.Offset, e.TimestampMs, e.Key, e.Value = got.Offset, -1, either(got.Key, got.KeyBase64), either(got.Value, got.ValueBase64)
		if got.Timestamp != nil {
			e.TimestampMs = *got.Timestamp
		}
		for _, h := range got.Headers {
			e.Headers = append(e.Headers, record.Header{Key: string(either(h.Key, h.KeyBase64)), Value: either(h.Value, h.ValueBase64)})
		}
		parsed = append(parsed, e)
	}
	return parsed
}

func TestTheLine(t *testing.T) {
	const start = `{"id":"id/1/0","topic":"in","partition":1,"offset":0,"timestamp":1800000000000,"key":null,"headers":[],`
	for _, c := range []struct {
		value []byte
		embed bool
		want  string
	}{
		{[]byte(`{"a":1}`), false, `"value":"{\"a\":1}"`},
		{[]byte("{\"a\":\r\n1.50}"), true, `"value":{"a":1.50}`},
		{[]byte(`{"a"`), true, `"value":"{\"a\""`},
		{[]byte("\"\xff\""), true, `"value_base64":"Iv8i"`},
		{nil, true, `"value":null`},
	} {
		batch := events(0, 1)
		batch[0].Value = c.value
		if got := string(line.Append(nil, batch, c.embed)); got != start+c.want+"}\n" {
			t.Errorf("%q gave %s, want %s", c.value, got, c.want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add([]byte("k\xff"), []byte("[\n\"\\u0000\"]"), "h\"")
	f.Fuzz(func(t *testing.T, key, value []byte, name string) {
		want := events(0, 1)
		want[0].Key, want[0].Value, want[0].Headers = key, value, []record.Header{{Key: name, Value: key}}
		if got := parseLines(t, line.Append(nil, want, false)); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if l := line.Append(nil, want, true); !json.Valid(l) || bytes.IndexAny(l, "\n\x00") != len(l)-1 {
			t.Fatalf("%q is not a line", l)
		}
	})
}
