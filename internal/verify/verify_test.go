package verify_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/unit"
	"github.com/tarnstream/tarn/internal/verify"
)

func TestTamperingIsCaught(t *testing.T) {
	const fewer, more = "the files hold 2 live rows, and tarn last committed 3", "the files hold 4 live rows, and tarn last committed 3"
	for _, c := range []struct {
		name            string
		tamper          func(*site)
		keyed, appended []string
	}{
		{"nothing", func(*site) {}, []string{"ok=true, 3 of 3 verified, 0 unverifiable"}, []string{"ok=true, 3 of 3 verified, 0 unverifiable"}},
		{"a file removed", func(s *site) { s.commit(lake.Change{Remove: []lake.File{s.fileWith(2)}}) },
			[]string{"ok=false, 2 of 2 verified, 0 unverifiable", "missing id=3 source=0:2 row=none", fewer},
			[]string{"ok=false, 2 of 2 verified, 0 unverifiable", "missing source=0:2 row=none", fewer}},
		{"a value altered", func(s *site) { s.tamper(2, true, map[string]any{"v": "x"}) },
			[]string{"ok=false, 2 of 3 verified, 0 unverifiable", `altered id=3 source=0:2 row=0:2 v "c" "x"`},
			[]string{"ok=false, 2 of 3 verified, 0 unverifiable", `altered source=0:2 row=0:2 v "c" "x"`}},
		{"a row added", func(s *site) { s.tamper(2, false, map[string]any{"id": 9, "_source_offset": 7}) },
			[]string{"ok=false, 3 of 4 verified, 0 unverifiable", "unexpected id=9 source=none row=0:7", more},
			[]string{"ok=false, 3 of 4 verified, 0 unverifiable", "unexpected source=none row=0:7", more}},
		{"a row repeated", func(s *site) { s.tamper(2, false, nil) },
			[]string{"ok=false, 2 of 4 verified, 0 unverifiable", "duplicate id=3 source=0:2 row=0:2", more},
			[]string{"ok=false, 2 of 4 verified, 0 unverifiable", "duplicate source=0:2 row=0:2", more}},
		{"a row hidden among those that aged out", func(s *site) { s.ageOut(0, 2); s.tamper(2, true, map[string]any{"_source_offset": 1}) },
			[]string{"ok=false, 0 of 3 verified, 2 unverifiable", "aged_out 0:0-1", "altered id=3 source=0:2 row=0:1 _source_offset 0:2 0:1",
				"the rows' offsets add up to 2, and those that tarn last committed to 3"},
			[]string{"ok=false, 0 of 3 verified, 1 unverifiable", "aged_out 0:0-1", "duplicate source=none row=0:1", "missing source=0:2 row=none",
				"the rows' offsets add up to 2, and those that tarn last committed to 3"}},
		{"a file removed after others aged out", func(s *site) { s.ageOut(0, 1); s.commit(lake.Change{Remove: []lake.File{s.fileWith(2)}}) },
			[]string{"ok=false, 1 of 2 verified, 1 unverifiable", "aged_out 0:0-0", "missing id=3 source=0:2 row=none", fewer},
			[]string{"ok=false, 1 of 2 verified, 1 unverifiable", "aged_out 0:0-0", "missing source=0:2 row=none", fewer}},
	} {
		t.Run(c.name+"/keyed", func(t *testing.T) {
			s := newSite(t, 1, nil)
			s.ingest(event("c", 1, "a", 1), event("c", 2, "b", 2))
			s.ingest(event("c", 3, "c", 3))
			c.tamper(s)
			s.expect(c.keyed...)
		})
		t.Run(c.name+"/appended", func(t *testing.T) {
			s := newSite(t, 1, nil)
			s.ingest(values(`{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`)...)
			s.ingest(values(`{"id":3,"v":"c"}`)...)
			c.tamper(s)
			s.expect(c.appended...)
		})
	}
}

func TestRowsThatShouldHaveGoneAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		later message
		want  string
	}{
		"deleted":   {event("d", 1, "", 2), "unexpected id=1 source=0:2 row=0:1"},
		"nulled":    {tombstone(1), "unexpected id=1 source=0:2 row=0:1"},
		"truncated": {event("t", 0, "", 2), "unexpected id=1 source=0:2 row=0:1"},
	} {
		for _, agedOut := range []int64{0, 1, 2} {
			t.Run(fmt.Sprint(name, agedOut), func(t *testing.T) {
				s := newSite(t, 1, nil)
				s.ingest(event("c", 2, "kept", 9), event("c", 1, "a", 1), c.later)
				s.ageOut(0, agedOut)
				s.tamper(0, false, map[string]any{"id": 1, "v": "a", "rank": 1, "_event_lsn": 1, "_source_offset": 1})
				if r := s.verify(); r.Totals.Sum() != 1 || !strings.Contains(strings.Join(summarize(r), "\n"), c.want) {
					t.Errorf("%q", summarize(r))
				}
			})
		}
	}
}

// A table that was built by other rules stands in for a fault in ingest's.
func TestTheWrongWinnerIsCaught(t *testing.T) {
	for _, order := range []string{"source", "position", "rank"} {
		t.Run(order, func(t *testing.T) {
			s := newSite(t, 1, nil)
			s.settings.Table.Order = "log"
			s.ingest(event("c", 2, "z", 1), event("u", 1, "new", 20), event("u", 1, "old", 10))
			s.expect("ok=true, 2 of 2 verified, 0 unverifiable")
			s.settings.Table.Order = order
			for before := range int64(2) {
				s.ageOut(0, before)
				if got := strings.Join(summarize(s.verify()), "\n"); !strings.Contains(got, `altered id=1 source=0:1 row=0:2 v "new" "old"`) {
					t.Errorf("%s", got)
				}
			}
		})
	}
}

func TestReplaysOfWhatAgedOut(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(
		event("u", 1, "new", 20), event("d", 2, "", 21), tombstone(2), event("u", 3, "a", 22), event("t", 0, "", 5), event("c", 4, "again", 30), event("d", 4, "", 23),
		tombstone(4), event("r", 3, "read", 40), event("u", 1, "old", 10), event("u", 2, "old", 11), event("u", 3, "old", 12), event("c", 5, "truncated", 4))
	s.expect("ok=true, 3 of 3 verified, 0 unverifiable")
	s.ageOut(0, 7)
	s.expect("ok=true, 1 of 3 verified, 3 unverifiable", "aged_out 0:0-6")
}

func TestAnInsertThatWaitedForADeleteIsExpected(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(event("c", 1, "old", 10), event("d", 1, "", 30), tombstone(1), event("c", 1, "new", 20), event("d", 2, "", 50))
	s.now = s.now.Add(time.Minute)
	s.ingest(event("c", 2, "repeated", 40))
	s.expect("ok=true, 1 of 1 verified, 0 unverifiable")
}

func TestResets(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(event("c", 1, "a", 1), event("c", 2, "b", 2))
	s.send(event("c", 3, "skipped", 3), event("u", 1, "skipped", 4))
	s.reset("latest")
	s.ingest(event("u", 2, "c", 5), event("d", 1, "", 6))
	s.expect("ok=true, 1 of 1 verified, 0 unverifiable", "skipped 0:2-3")
	s.reset("0:2")
	s.expect("ok=true, 0 of 1 verified, 2 unverifiable", "rewound 0:2-5")
	s.ingest()
	s.expect("ok=true, 2 of 2 verified, 0 unverifiable")
}

func TestRecreatedTopic(t *testing.T) {
	for name, key := range map[string][]string{"keyed": {"id"}, "appended": nil} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1, nil)
			s.settings.Table.Key = key
			s.ingest(values(`{"id":1}`, `{"id":2}`, `not json`)...)
			client, err := kgo.NewClient(kgo.SeedBrokers(s.broker.Addr()))
			s.must(err)
			defer client.Close()
			_, err = kadm.NewClient(client).DeleteTopic(t.Context(), topic)
			s.must(err)
			s.expect("ok=true, 0 of 2 verified, 2 unverifiable", "replaced 0:0-2")

			s.broker.Producer.Close() // It remembers the old topic's id.
			s.broker.Producer, err = sandbox.NewProducer(s.broker.Addr())
			s.must(err)
			s.must(s.broker.CreateTopic(t.Context(), topic, 1, nil))
			s.now = s.now.Add(1e9)
			s.send(values(`{"id":3}`, `{"id":4}`, `{"id":5}`)...)
			s.reset("earliest")
			s.ingest()
			s.expect("ok=true, 3 of 5 verified, 2 unverifiable")
		})
	}
}

func TestCompaction(t *testing.T) {
	s := newSite(t, 1, map[string]string{"cleanup.policy": "compact"})
	s.ingest(event("c", 1, "a", 1))
	s.ingest(event("c", 2, "b", 2))
	s.ingest(event("c", 3, "c", 3))
	s.send(event("u", 2, "not yet read", 4))
	s.send(event("c", 4, "not yet read", 5))
	s.broker.Cluster().Compact()
	s.expect("ok=true, 2 of 3 verified, 1 unverifiable", "compacted 0:1-1")
	s.tamper(2, true, map[string]any{"id": 9})
	s.expect("ok=false, 1 of 3 verified, 1 unverifiable", "compacted 0:1-1", "missing id=3 source=0:2 row=none", "unexpected id=9 source=none row=0:2")
}

func TestRowsPastTheRetentionAreNotMissed(t *testing.T) {
	s := newSite(t, 1, map[string]string{"retention.ms": "-1"})
	s.settings.Table.Retention, s.now = unit.Duration(time.Hour), time.Now().Add(-2*time.Hour)
	s.send(values(`{"n":1}`, `{"n":2}`)...)
	s.now = time.Now()
	s.ingest(values(`{"n":3}`, `{"n":4}`)...)
	s.expect("ok=true, 2 of 2 verified, 0 unverifiable")
	s.commit(lake.Change{Remove: s.table().State().Data})
	if r := s.verify(); r.OK || len(r.Differences) != 2 {
		t.Errorf("without the newer rows: %q", summarize(r))
	}
}

func TestAbortedTransactionsAreNoGap(t *testing.T) {
	s := newSite(t, 1, nil)
	producer, err := sandbox.NewProducer(s.broker.Addr(), kgo.TransactionalID("shop"))
	s.must(err)
	defer producer.Close()
	s.must(producer.Transact(t.Context(), kgo.TryAbort, s.record(message{value: `{"id":1}`})))
	s.must(producer.Transact(t.Context(), kgo.TryCommit, s.record(message{value: `{"id":2}`})))
	s.ingest(message{key: "null value"})
	s.expect("ok=true, 1 of 1 verified, 0 unverifiable")
	s.tamper(2, false, map[string]any{"id": 1, "_source_offset": 0})
	s.expect("ok=false, 1 of 2 verified, 0 unverifiable", "unexpected source=none row=0:0", "the files hold 2 live rows, and tarn last committed 1")
}

func TestALedgerThatLiesIsCaught(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(values(`{"id":1}`, `{"id":2}`)...)
	table := s.table()
	ledger := strings.NewReplacer(`"control":0`, `"control":1`, `"absent":0`, `"absent":1`, `"dead_lettered":0`, `"dead_lettered":1`).Replace(table.State().Ledger)
	_, err := table.Commit(t.Context(), lake.Change{Schema: table.State().Schema, Ledger: ledger})
	s.must(err)
	s.expect("ok=false, 2 of 2 verified, 0 unverifiable",
		"the ledger counts 1 dead letters, and 0 are open",
		"partition 0: the ledger has 5 outcomes for 2 offsets",
		"partition 0: the ledger counts 1 absent offsets, and the log lacks 0",
		"partition 0: the ledger counts 1 control offsets, and the log has 0 markers and 0 null values")
}

// framed is an Avro message. Small positive integers take one byte, doubled.
func framed(schema int, body ...byte) message {
	return message{value: string(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(schema)), body...))}
}

func avroRecord(fields string) string {
	return `{"type":"record","name":"r","fields":[` + fields + `]}`
}

func TestDeadLetters(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(message{value: `{"n":1}`}, framed(77, 4), message{value: `{"n":"text"}`}, message{value: `{"n":3}`})
	s.expect("ok=true, 2 of 2 verified, 0 unverifiable")
	s.registry.Import(77, avroRecord(`{"name":"n","type":"long"}`))
	s.expect("ok=true, 2 of 2 verified, 0 unverifiable")
	s.operate(func(in *ingest.Ingester) error {
		_, err := in.Replay(s.context(), ingest.ReplayRequest{})
		return err
	})
	s.expect("ok=true, 3 of 3 verified, 0 unverifiable")
	if r := s.verify(); r.OpenLetters != 1 {
		t.Errorf("%d open letters", r.OpenLetters)
	}

	// With a registry that has lost the schema, that record has neither a row to show nor a letter.
	var err error
	s.registry, err = sandbox.NewRegistry()
	s.must(err)
	defer s.registry.Close()
	s.expect("ok=false, 2 of 3 verified, 1 unverifiable", "undecodable source=0:1 row=none")
}

func TestARegistryOutageIsWaitedOut(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(framed(s.registry.Register(avroRecord(`{"name":"n","type":"long"}`)), 2))
	s.registry.Fail(sandbox.Status(http.StatusServiceUnavailable))
	onWaiting := func(act func()) verify.Options {
		return verify.Options{Progress: func(p verify.Progress) {
			if p.Waiting != "" {
				act()
			}
		}}
	}
	ctx, cancel := context.WithCancel(s.context())
	if _, err := verify.Table(ctx, s.ingester(), topic, onWaiting(cancel)); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "503") {
		t.Errorf("giving up: %v", err)
	}
	if r, err := verify.Table(s.context(), s.ingester(), topic, onWaiting(s.registry.Recover)); err != nil || !r.OK || r.Verified != 1 {
		t.Errorf("waiting: %+v, %v", r, err)
	}
}

func TestEvolvingJSON(t *testing.T) {
	s := newSite(t, 1, nil)
	s.ingest(values(`{"n":1,"tags":[],"o":{},"s":[],"deep":{"a":1,"b":[[]]},"_pos":1,"N":"upper","_source_offset":"mine"}`)...)
	s.ingest(values(`{"n":1.5,"tags":["a",null],"o":{"x":{"y":true}},"s":"text","deep":{"b":[[1]],"c":null},"late":1}`, `{"tags":[],"o":{}}`)...)
	s.ingest(values(`{"n":12345678901234567890.25,"never":[],"deep":{"a":0.5}}`)...)
	s.expect("ok=true, 4 of 4 verified, 0 unverifiable")
}

func TestColumnsThatChangeTypeTwice(t *testing.T) {
	s := newSite(t, 1, nil)
	schema := func(at, x string) int {
		return s.registry.Register(avroRecord(`{"name":"at","type":` + at + `},{"name":"x","type":"` + x + `"}`))
	}
	s.ingest(
		framed(schema(`{"type":"int","logicalType":"date"}`, "float"), 2, 0xcd, 0xcc, 0xcc, 0x3d),
		framed(schema(`{"type":"long","logicalType":"timestamp-micros"}`, "double"), 2, 0, 0, 0, 0, 0, 0, 0xf0, 0x3f),
		framed(schema(`"string"`, "string"), 2, 'a', 2, 'b'))
	s.expect("ok=true, 3 of 3 verified, 0 unverifiable")
}

func TestALogOfChanges(t *testing.T) {
	s := newSite(t, 1, nil)
	messages := []message{event("t", 0, "", 1), event("c", 1, "a", 2), event("u", 1, "b", 3), event("d", 1, "", 4), {}, event("t", 0, "", 5)}
	for i := range messages {
		messages[i].key = ""
	}
	s.ingest(messages...)
	s.expect("ok=true, 4 of 4 verified, 0 unverifiable")
	s.commit(lake.Change{Remove: []lake.File{s.fileWith(1)}})
	if r := s.verify(); r.Totals != (verify.Totals{Missing: 4}) {
		t.Errorf("%q", summarize(r))
	}
}
