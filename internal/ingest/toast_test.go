package ingest_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/transform"
)

const toast = "__debezium_unavailable_value"

// rekey is the three messages of a key change, with the delete on partition 0 and the create on 1.
func rekey(from, to, at int) (remove, tombstone, create message) {
	remove, create = event("d", from, "", lsn(at)), event("c", to, toast, lsn(at)).on(1)
	remove.header, create.header = "__debezium.newkey", "__debezium.oldkey"
	return remove, message{key: remove.key}, create
}

func TestUnavailableValuesAreFilled(t *testing.T) {
	remove, tombstone, create := rekey(1, 2, 20)
	removeAgain, _, createAgain := rekey(2, 3, 30)
	big := event("c", 1, "big", lsn(10))
	for _, c := range []struct {
		name     string
		messages []message
		want     []string
	}{
		{"updates in a row", []message{big, event("u", 1, toast, lsn(11)), event("u", 1, toast, lsn(12))}, []string{"1 big"}},
		{"after a change", []message{big, event("u", 1, "new", lsn(11)), event("u", 1, toast, lsn(12))}, []string{"1 new"}},
		{"a stale one needs nothing", []message{big, event("d", 1, "", lsn(12)), event("u", 1, toast, lsn(11))}, nil},
		{"a snapshot's is text", []message{event("r", 1, toast, lsn(1))}, []string{"1 " + toast}},
		{"the key moved", []message{big.on(2), event("u", 1, "new", lsn(11)).on(2), event("u", 1, toast, lsn(12))}, []string{"1 new"}},
		{"key change", []message{big, remove, tombstone, create}, []string{"2 big"}},
		{"key change, the create first", []message{big, create, remove, tombstone}, []string{"2 big"}},
		{"key change in one partition", []message{big, remove, tombstone, create.on(0)}, []string{"2 big"}},
		{"a chain", []message{big, remove, create, removeAgain.on(1), createAgain.on(0)}, []string{"3 big"}},
		{"the old key comes back first", []message{big, remove, tombstone, event("c", 1, "other", lsn(21)), create}, []string{"1 other", "2 big"}},
		{"after an insert that waited", []message{big, event("u", 1, "old", lsn(25)), event("d", 1, "", lsn(30)),
			event("c", 1, "new", committed(20, 5031)), event("u", 1, toast, lsn(40))}, []string{"1 new"}},
		{"a repeated key change", []message{big, remove, tombstone, create, remove, tombstone, create}, []string{"2 big"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			everyWay(t, nil, c.messages, func(s *site, in *ingest.Ingester) {
				s.expect(in, "id v", c.want...)
				if got := s.status(in).Outcomes; got.Total() != int64(len(c.messages)) || got.DeadLettered != 0 {
					s.t.Errorf("%+v", got)
				}
			})
		})
	}
}

func TestEveryTypeOfPlaceholder(t *testing.T) {
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(toast)), " ", ",")
	encoded := `"` + base64.StdEncoding.EncodeToString([]byte(toast)) + `"`
	list := func(items string) string { return `"type":"array","items":{` + items + `}` }
	for _, c := range []struct{ schema, value, placeholder, want string }{
		{`"type":"bytes"`, `"AQI="`, encoded, "AQI="},
		{`"type":"string"`, `"AQI="`, encoded, "AQI="},
		{`"type":"string"`, `"{}"`, fmt.Sprintf("%q", `{"`+toast+`":"`+toast+`"}`), "{}"},
		{list(`"type":"string"`), `["a"]`, `["` + toast + `"]`, `["a"]`},
		{list(`"type":"bytes"`), `["AQI="]`, `[` + encoded + `]`, `["AQI="]`},
		{list(`"type":"int32"`), `[1]`, numbers, `[1]`},
		{list(`"type":"int64"`), `[1]`, numbers, `[1]`},
		{list(`"type":"int32","name":"io.debezium.time.Date"`), `[1]`, numbers, `["1970-01-02"]`},
		{list(`"type":"string","name":"io.debezium.data.Uuid"`), `["00000000-0000-0000-0000-000000000001"]`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`, `["00000000-0000-0000-0000-000000000001"]`},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`, `{"k":"v"}`, `{"` + toast + `":"` + toast + `"}`, `[{"key":"k","value":"v"}]`},
	} {
		change := func(op, v string, at int) message {
			return message{key: `{"id":1}`, value: fmt.Sprintf(`{"schema":{"type":"struct","fields":[
				{"field":"after","type":"struct","fields":[{"field":"id","type":"int64"},{"field":"v",%s}]},
				{"field":"source","type":"struct","fields":[{"field":"connector","type":"string"},{"field":"lsn","type":"int64"}]},
				{"field":"op","type":"string"}]},"payload":{"after":{"id":1,"v":%s},"source":{"connector":"postgresql","lsn":%d},"op":%q}}`, c.schema, v, at, op)}
		}
		t.Run(c.schema, func(t *testing.T) {
			everyWay(t, nil, []message{change("c", c.value, 1), change("u", c.placeholder, 2)}, func(s *site, in *ingest.Ingester) {
				s.expect(in, "_event_lsn v", "2 "+c.want)
			})
		})
	}
}

func TestWhatCannotBeFilledIsDeadLettered(t *testing.T) {
	remove, _, create := rekey(1, 2, 20)
	for cause, messages := range map[string][]message{
		"no previous row":    {event("u", 1, toast, lsn(11))},
		"does not say which": {event("c", 1, toast, lsn(11))},
		"has not arrived":    {create},
		"previous row lacks": {remove, create},
		"open dead letter":   {event("c", 1, "big", lsn(10)), {key: `{"id":1}`, value: "torn"}, event("u", 1, toast, lsn(12))},
	} {
		t.Run(cause, func(t *testing.T) {
			atSite(t, 2, func(s *site) {
				s.post(event("c", 9, "x", lsn(1)))
				for _, m := range messages {
					s.post(m)
					s.must(s.once())
				}
				s.mentions(strings.Join(s.rows(s.committed(), "main_errors", "cause"), "\n"), cause, `column "v"`)
				for _, row := range s.rows(s.committed(), topic, "v") {
					if row == toast || row == "NULL" {
						s.t.Errorf("a reader sees %s", row)
					}
				}
			})
		})
	}
}

func TestAKeyChangeWaitsAMinuteForItsDelete(t *testing.T) {
	atSite(t, 2, func(s *site) {
		remove, _, create := rekey(1, 2, 20)
		s.post(event("c", 1, "big", lsn(10)), create)
		p := s.start(nil)
		pass(50 * time.Second)
		s.mentions(fmt.Sprint(s.status(p.Ingester).Waits), "partition 1 at offset 0", "the delete of its old key")
		s.post(remove)
		pass(time.Second)
		s.expect(p.Ingester, "id v", "2 big")
		s.expectOutcomes(p, ingest.Outcomes{Applied: 3})
	})
}

func TestReplayFillsInOrder(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Decode.Format = "avro"
		s.post(event("c", 1, "big", lsn(10)))
		s.must(s.once())
		s.settings.Decode.Format = "json"
		s.post(event("u", 1, toast, lsn(11)), event("u", 1, toast, lsn(12)))
		p := s.start(nil)
		_, err := p.Replay(s.t.Context(), ingest.ReplayRequest{})
		s.must(err)
		s.expect(s.committed(), "_event_lsn v", "12 big")
	})
}

func TestFlattenedRowsWithoutASchemaAreFilled(t *testing.T) {
	messages := plain(`{"id":1,"v":"big"}`, `{"id":1,"v":"`+toast+`","n":2}`)
	everyWay(t, func(s *ingest.Settings) { s.Table.Key = []string{"id"} }, messages, func(s *site, in *ingest.Ingester) {
		s.expect(in, "v n", "big 2")
	})
}

func TestOrphanCreatesShareOneWait(t *testing.T) {
	atSite(t, 2, func(s *site) {
		for id := range 5 {
			_, _, create := rekey(0, id, 20+id)
			s.post(create)
		}
		p := s.start(nil)
		pass(61 * time.Second)
		s.expectOutcomes(p, ingest.Outcomes{DeadLettered: 5})
	})
}

func TestAKeyChangeKeepsARowThatTableKeyStillNames(t *testing.T) {
	remove := message{key: `{"id":1}`, value: `{"before":{"id":1,"v":"mail"},"after":null,"source":{"connector":"test",` + lsn(20) + `},"op":"d"}`}
	messages := []message{event("c", 1, "mail", lsn(10)), event("c", 2, "mail", lsn(20)).on(1), remove}
	everyWay(t, func(s *ingest.Settings) { s.Table.Key = []string{"v"} }, messages, func(s *site, in *ingest.Ingester) {
		s.expect(in, "id v", "2 mail")
	})
}

func TestComputedColumnsAreFilledOnlyFromTheirLike(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.post(event("c", 1, "clear", lsn(1)))
		s.must(s.once())
		s.transform(transform.Settings{Columns: map[string]string{"v": "nullif(upper(v), 'NONE')"}})
		s.post(event("u", 1, toast, lsn(2)), event("c", 2, "none", lsn(3)), event("u", 2, toast, lsn(4)), event("c", 3, "x", lsn(5)), event("u", 3, toast, lsn(6)))
		s.must(s.once())
		s.expect(s.committed(), "_event_lsn v", "1 clear", "4 NULL", "6 X")
		s.mentions(s.rows(s.committed(), "main_errors", "cause")[0], "before the transform changed")
	})
}
