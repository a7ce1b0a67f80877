package ingest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/transform"
)

// event is a Debezium envelope without a schema. source is the inside of its source block.
func event(op string, id int, v, source string) message {
	m, after := message{key: fmt.Sprintf(`{"id":%d}`, id)}, fmt.Sprintf(`{"id":%d,"v":%q}`, id, v)
	if op == "d" || op == "t" {
		after = "null"
	}
	if op == "t" {
		m.key = ""
	}
	m.value = fmt.Sprintf(`{"before":null,"after":%s,"source":{"connector":"test",%s},"op":%q}`, after, source, op)
	return m
}

func lsn(n int) string { return fmt.Sprintf(`"lsn":%d,"ts_ms":%d`, n, 5000+n) }

// committed is for a transaction that wrote before another, and may commit after it.
func committed(lsn, ms int) string { return fmt.Sprintf(`"lsn":%d,"ts_ms":%d`, lsn, ms) }

const noLSN = `"lsn":null,"ts_ms":9000`

func binlog(file string, pos, row int, gtid string) string {
	return fmt.Sprintf(`"file":"bin.%s","pos":%d,"row":%d,"gtid":%q,"ts_ms":5000`, file, pos, row, gtid)
}

func sqlServer(commit, change string, serial int) string {
	return fmt.Sprintf(`"commit_lsn":%q,"change_lsn":%q,"event_serial_no":%d`, commit, change, serial)
}

func oracle(commit, change string) string {
	return fmt.Sprintf(`"scn":%q,"commit_scn":%q`, change, commit)
}

// flat is an event after ExtractNewRecordState with add.fields and rewritten deletes.
func flat(op string, id int, v string, lsn int) message {
	return message{key: fmt.Sprintf(`{"id":%d}`, id), value: fmt.Sprintf(`{"id":%d,"v":%q,"__deleted":"%t","__op":%q,"__lsn":%d}`, id, v, op == "d", op, lsn)}
}

// named is one with that transform's defaults, which only the names of its schemas give away.
func named(id int, v string) message {
	const form = `{"schema":{"type":"struct","name":"shop.public.t.%s","fields":[{"field":"id","type":"int32"}%s]},"payload":{"id":%d%s}}`
	return message{key: fmt.Sprintf(form, "Key", "", id, ""), value: fmt.Sprintf(form, "Value", `,{"field":"v","type":"string"}`, id, `,"v":"`+v+`"`)}
}

var tombstone1 = message{key: `{"id":1}`}

func TestWhichChangeWins(t *testing.T) {
	if testing.Short() {
		t.Skip("its cases differ only in what one goroutine decides")
	}
	for _, c := range []struct {
		name, order string
		messages    []message
		want        []string
		stale       int64
	}{
		{name: "insert then update", want: []string{"1 b"},
			messages: []message{event("c", 1, "a", lsn(10)), event("u", 1, "b", lsn(20))}},
		{name: "positions fall between keys", want: []string{"1 a", "2 b"},
			messages: []message{event("c", 1, "a", lsn(20)), event("c", 2, "b", lsn(10))}},
		{name: "a replay cannot revive a deleted row", stale: 2, messages: []message{
			event("c", 1, "a", lsn(10)), event("u", 1, "b", lsn(20)), event("d", 1, "", lsn(30)), tombstone1,
			event("c", 1, "a", lsn(10)), event("u", 1, "b", lsn(20))}},
		{name: "a replayed delete's tombstone is control", want: []string{"1 c"}, stale: 1, messages: []message{
			event("c", 1, "a", lsn(10)), event("d", 1, "", lsn(20)), tombstone1, event("c", 1, "c", lsn(30)),
			event("d", 1, "", lsn(20)), tombstone1}},
		{name: "a lone tombstone deletes and keeps the position", stale: 1, messages: []message{
			event("c", 1, "a", lsn(10)), event("u", 1, "b", lsn(20)), tombstone1, event("c", 1, "a", lsn(10))}},
		{name: "an insert that waited for a delete", want: []string{"1 new"}, stale: 1, messages: []message{
			event("c", 1, "a", lsn(10)), event("d", 1, "", lsn(30)), tombstone1, event("c", 1, "new", committed(20, 5031)), event("c", 1, "a", lsn(10))}},
		{name: "and committed in its millisecond", want: []string{"1 new"}, messages: []message{
			event("c", 1, "a", lsn(10)), event("d", 1, "", lsn(30)), event("c", 1, "new", committed(20, 5030))}},
		{name: "and the delete was compacted away", want: []string{"1 new"}, messages: []message{
			event("u", 1, "a", lsn(30)), event("c", 1, "new", committed(20, 5031))}},
		{name: "and both are repeated", want: []string{"1 new"}, messages: []message{
			event("d", 1, "", lsn(30)), event("c", 1, "new", committed(20, 5031)), event("d", 1, "", lsn(30)), event("c", 1, "new", committed(20, 5031))}},
		{name: "by position alone it is lost", order: "position", stale: 1, messages: []message{
			event("c", 1, "a", lsn(10)), event("d", 1, "", lsn(30)), event("c", 1, "new", committed(20, 5031))}},
		{name: "equal positions go by the log", want: []string{"1 b"},
			messages: []message{event("c", 1, "a", lsn(10)), event("u", 1, "b", lsn(10))}},
		{name: "a read without a position wins", want: []string{"1 read"}, stale: 1, messages: []message{
			event("u", 1, "a", lsn(100)), event("r", 1, "read", noLSN), event("u", 1, "replayed", lsn(90))}},
		{name: "a transaction in flight beats the snapshot", want: []string{"1 b"},
			messages: []message{event("r", 1, "a", lsn(100)), event("u", 1, "b", lsn(90))}},
		{name: "by position alone it does not", order: "position", want: []string{"1 a"}, stale: 1,
			messages: []message{event("r", 1, "a", lsn(100)), event("u", 1, "b", lsn(90))}},
		{name: "by log a replay wins", order: "log", want: []string{"1 a"},
			messages: []message{event("u", 1, "b", lsn(20)), event("c", 1, "a", lsn(10))}},
		{name: "failover", want: []string{"1 b"},
			messages: []message{event("c", 1, "a", lsn(100)), event("u", 1, "b", `"lsn":5,"ts_ms":60000`)}},
		{name: "a restore and a new snapshot", want: []string{"1 c"}, messages: []message{
			event("c", 1, "a", lsn(100)), event("r", 1, "b", `"lsn":5,"ts_ms":60000`), event("u", 1, "c", `"lsn":6,"ts_ms":60001`)}},
		{name: "binlog positions are numbers", want: []string{"1 d"}, stale: 1, messages: []message{
			event("c", 1, "a", binlog("999999", 23, 0, "")), event("u", 1, "b", binlog("999999", 123, 0, "")),
			event("u", 1, "d", binlog("1000000", 4, 1, "")), event("u", 1, "c", binlog("1000000", 4, 0, ""))}},
		{name: "GTIDs outrank binlogs, and a read keeps them", want: []string{"1 read"}, stale: 1, messages: []message{
			event("c", 1, "a", binlog("000009", 4, 0, "uuid:7")), event("u", 1, "b", binlog("000001", 4, 0, "uuid:8")),
			event("r", 1, "read", binlog("000001", 9, 0, "")), event("c", 1, "a", binlog("000009", 4, 0, "uuid:7"))}},
		{name: "MariaDB", want: []string{"1 b"}, stale: 1, messages: []message{
			event("u", 1, "b", binlog("000001", 4, 0, "0-1-10")), event("c", 1, "a", binlog("000002", 4, 0, "0-1-9"))}},
		{name: "SQL Server", want: []string{"1 read"}, stale: 2, messages: []message{
			event("c", 1, "a", sqlServer("0000000a:00000100:0002", "0000000a:000000ff:0009", 1)),
			event("u", 1, "b", sqlServer("0000000a:00000100:0002", "0000000a:000000ff:0009", 2)),
			event("u", 1, "c", sqlServer("0000000a:000000f0:0002", "0000000b:00000000:0001", 1)), event("r", 1, "read", sqlServer("0000000b:00000000:0001", "", 0)),
			event("c", 1, "a", sqlServer("0000000a:00000100:0002", "0000000a:000000ff:0009", 1))}},
		{name: "Oracle", want: []string{"1 read"}, stale: 2, messages: []message{
			event("c", 1, "a", oracle("99", "98")), event("u", 1, "b", oracle("100", "97")), event("c", 1, "a", oracle("99", "98")),
			event("r", 1, "read", oracle("", "200")), event("u", 1, "c", oracle("100", "96"))}},
		{name: "flattened", want: []string{"1 b", "3 streamed"}, stale: 1, messages: []message{
			flat("c", 1, "a", 10), flat("u", 1, "b", 20), flat("c", 1, "a", 10), flat("c", 2, "x", 30), flat("d", 2, "", 40), flat("r", 3, "read", 60), flat("u", 3, "streamed", 50)}},
		{name: "flattened without added fields", want: []string{"2 c"}, messages: []message{named(1, "a"), named(2, "b"), {key: named(1, "").key}, named(2, "c")}},
		{name: "a key that moved to another partition", want: []string{"1 b"}, stale: -1,
			messages: []message{event("u", 1, "b", lsn(20)).on(1), event("c", 1, "a", lsn(10))}},
		{name: "truncate", want: []string{"3 c", "4 d"}, messages: []message{
			event("c", 1, "a", lsn(1)), event("c", 2, "b", lsn(2)), event("t", 0, "", lsn(3)), event("c", 3, "c", lsn(4)), event("c", 4, "d", lsn(5))}},
		{name: "truncate read first", want: []string{"3 c", "4 d"}, stale: -1, messages: []message{
			event("t", 0, "", lsn(3)), event("c", 1, "a", lsn(1)).on(1), event("c", 2, "b", lsn(2)).on(2),
			event("c", 3, "c", lsn(4)).on(1), event("c", 4, "d", lsn(5)).on(2)}},
		{name: "truncate read last", want: []string{"3 c", "4 d"}, stale: -1, messages: []message{
			event("c", 1, "a", lsn(1)).on(1), event("c", 2, "b", lsn(2)).on(2),
			event("c", 3, "c", lsn(4)).on(1), event("c", 4, "d", lsn(5)).on(2), event("t", 0, "", lsn(3))}},
		{name: "a replayed truncate spares a later read", want: []string{"1 read"}, stale: 1,
			messages: []message{event("t", 0, "", lsn(3)), event("r", 1, "read", noLSN), event("t", 0, "", lsn(3))}},
	} {
		t.Run(c.name, func(t *testing.T) {
			everyWay(t, func(s *ingest.Settings) { s.Table.Order = c.order }, c.messages, func(s *site, in *ingest.Ingester) {
				s.expect(in, "id v", c.want...)
				// Across partitions, which of two changes counts as stale depends on which is read first.
				if got := s.status(in).Outcomes; got.Total() != int64(len(c.messages)) || c.stale >= 0 && got.Stale != c.stale {
					s.t.Errorf("outcomes %+v, want %d stale of %d", got, c.stale, len(c.messages))
				}
			})
		})
	}
}

func TestARepeatedTransactionCannotReviveTheRowThatItDeleted(t *testing.T) {
	atSite(t, 1, func(s *site) {
		insert := event("c", 1, "a", committed(10, 5030))
		p := s.start(nil)
		s.post(insert)
		s.post(event("d", 1, "", committed(20, 5030)))
		s.clockMs += 6000
		s.post(insert)
		s.post(event("c", 2, "b", lsn(40)))
		pass(time.Second)
		s.expect(p.Ingester, "id v", "2 b")
	})
}

func TestAReplayedLetterDoesNotUndoTheInsertThatWaitedForIt(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.post(event("c", 2, "other", lsn(5)), event("u", 1, toast, committed(25, 5030)), event("d", 1, "", lsn(30)), event("c", 1, "new", committed(20, 5031)))
		p := s.start(nil)
		pass(time.Second)
		replayed, err := p.Replay(s.t.Context(), ingest.ReplayRequest{})
		if s.must(err); len(replayed) != 1 || replayed[0].Stale != 1 {
			s.t.Errorf("%+v", replayed)
		}
		s.expect(p.Ingester, "id v", "1 new", "2 other")
	})
}

func TestAFilteredInsertThatWaitedRemovesTheRow(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.transform(transform.Settings{Where: "v <> 'hidden'"})
		s.post(event("u", 1, "a", lsn(30)), event("c", 1, "hidden", committed(20, 5031)), event("c", 2, "b", lsn(40)))
		s.must(s.once())
		s.expect(s.committed(), "id v", "2 b")
	})
}

func TestAReadShowsTheLastStreamedPosition(t *testing.T) {
	messages := []message{
		event("c", 1, "a", binlog("000007", 40, 2, "uuid:9")), event("r", 1, "b", binlog("000008", 1, 0, "")), event("r", 2, "c", binlog("000008", 1, 0, "")),
	}
	everyWay(t, nil, messages, func(s *site, in *ingest.Ingester) {
		s.expect(in, "id _change_operation_type _event_bin_file _event_pos _event_row _event_seq _event_gtid",
			"1 r bin.000007 40 2 000007.40 uuid:9", "2 r NULL NULL NULL NULL NULL")
	})
}

func TestAKeylessTableIsAChangeLog(t *testing.T) {
	insert := event("c", 1, "a", lsn(1))
	insert.key = ""
	remove := message{value: `{"before":{"id":1,"v":"a"},"after":null,"source":{"connector":"test","lsn":2},"op":"d"}`}
	everyWay(t, nil, []message{insert, insert, remove, {}}, func(s *site, in *ingest.Ingester) {
		s.expect(in, "_change_operation_type id v", "c 1 a", "c 1 a", "d 1 a")
	})
}

func TestPlainRecordsByKeyAndColumn(t *testing.T) {
	messages := []message{
		{key: "9"},
		{key: "1", value: `{"id":1,"at":"2026-01-02T00:00:00+01:00","v":"new"}`},
		{key: "1", value: `{"id":1,"at":"2026-01-01T22:00:00Z","v":"old"}`},
		{key: "2", value: `{"id":2,"at":"2026-01-01T00:00:00Z","v":"first"}`},
		{key: "2", value: `{"id":2,"at":"2026-01-01T00:00:00Z","v":"tie"}`},
		{key: "3", value: `{"id":3,"at":"2027-01-01T00:00:00Z","v":"gone"}`},
		{key: `{"id":3}`},
		{key: "4", value: `{"id":4,"at":"2027-01-01T00:00:00Z","v":"gone"}`},
		{key: "4"},
		{key: "4", value: `{"id":4,"at":"2020-01-01T00:00:00Z","v":"back"}`},
	}
	configure := func(s *ingest.Settings) { s.Table.Key, s.Table.Order = []string{"id"}, "at" }
	everyWay(t, configure, messages, func(s *site, in *ingest.Ingester) {
		s.expect(in, "id v", "1 new", "2 tie", "4 back")
	})
}
