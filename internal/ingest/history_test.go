package ingest_test

import (
	"fmt"
	"testing"

	"github.com/tarnstream/tarn/internal/ingest"
)

func keyless(m message) message {
	m.key = ""
	return m
}

func TestHistoryKeepsEveryChangeOnce(t *testing.T) {
	a, b, gone := event("c", 1, "a", lsn(10)), event("u", 1, "b", lsn(20)), event("d", 1, "", lsn(30))
	truncate := event("t", 0, "", lsn(15))
	remove, tombstone, create := rekey(1, 2, 20)
	twin, other := keyless(a), keyless(event("c", 2, "x", lsn(10)))
	for _, c := range []struct {
		name     string
		messages []message
		want     []string
	}{
		{"repeats", []message{a, b, gone, tombstone1, a, b, gone, tombstone1}, []string{"10 c 1 a", "20 u 1 b", "30 d 1 NULL"}},
		{"the last one repeated", []message{a, b, b}, []string{"10 c 1 a", "20 u 1 b"}},
		{"a key that moved", []message{b.on(1), a}, []string{"10 c 1 a", "20 u 1 b"}},
		{"truncates", []message{a, truncate, b, truncate, b}, []string{"10 c 1 a", "15 t NULL NULL", "20 u 1 b"}},
		{"truncates out of order", []message{a, event("t", 0, "", lsn(25)).on(1), truncate, truncate.on(1)}, []string{"10 c 1 a", "15 t NULL NULL", "25 t NULL NULL"}},
		{"a truncate first", []message{truncate, b}, []string{"15 t NULL NULL", "20 u 1 b"}},
		{"an insert that waited", []message{event("u", 1, "b", committed(25, 5030)), gone, event("c", 1, "new", committed(20, 5030)), event("u", 1, toast, lsn(40))},
			[]string{"20 c 1 new", "25 u 1 b", "30 d 1 NULL", "40 u 1 new"}},
		{"large values", []message{a, event("u", 1, toast, lsn(11)), remove, tombstone, create},
			[]string{"10 c 1 a", "11 u 1 a", "20 c 2 a", "20 d 1 a"}},
		{"no key", []message{twin, other, twin, keyless(b), twin, other, twin, keyless(b)}, []string{"10 c 1 a", "10 c 1 a", "10 c 2 x", "20 u 1 b"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			everyWay(t, func(s *ingest.Settings) { s.Table.Mode = ingest.History }, c.messages, func(s *site, in *ingest.Ingester) {
				s.expect(in, "_event_lsn _change_operation_type id v", c.want...)
			})
		})
	}
}

func TestATableKeepsItsMode(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.post(event("c", 1, "a", lsn(10)))
		s.must(s.once())
		s.settings.Table.Mode = ingest.History
		s.mentions(fmt.Sprint(s.once()), "table.mode", "tarn reingest t")
	})
}

func TestAHistoryKeepsTiesAndLateLetters(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Mode, s.settings.Decode.Format = ingest.History, "avro"
		s.post(event("c", 1, "a", oracle("10", "9")))
		s.must(s.once())
		s.settings.Decode.Format = "json"
		s.post(event("u", 1, "b", oracle("20", "19")), event("u", 1, "c", oracle("20", "19")))
		_, err := s.start(nil).Replay(s.t.Context(), ingest.ReplayRequest{})
		s.must(err)
		s.expect(s.committed(), "v", "a", "b", "c")
	})
}

func TestADeleteCarriesOnlyItsKey(t *testing.T) {
	everyWay(t, func(s *ingest.Settings) { s.Table.Mode = ingest.History }, []message{flat("c", 1, "a", 1), flat("d", 2, "secret", 2)}, func(s *site, in *ingest.Ingester) {
		s.expect(in, "id v", "1 a", "2 NULL")
	})
}
