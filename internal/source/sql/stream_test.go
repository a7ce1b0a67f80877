package sql

import (
	"context"
	dbsql "database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	"github.com/tarnstream/tarn/internal/unit"
)

// site is an SQLite file whose table is t, and a reader that can be restarted.
type site struct {
	*testing.T
	Settings
	db        *dbsql.DB
	batchRows int
	reader    pull.Reader
	cursor    string
}

func newSite(t *testing.T, column, statements string) *site {
	path := filepath.Join(t.TempDir(), "a b#%.db")
	db, err := dbsql.Open("sqlite", path+"?_pragma=synchronous(off)&_pragma=busy_timeout(60000)")
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	s := &site{T: t, Settings: DefaultSettings(), db: db, batchRows: 700}
	s.File, s.Table, s.Column, s.PollInterval = unit.Path(path), "t", column, unit.Duration(time.Millisecond)
	t.Cleanup(func() {
		s.stop()
		_ = db.Close()
	})
	s.exec(statements)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) exec(statements string) {
	s.Helper()
	_, err := s.db.Exec(statements)
	s.must(err)
}

// series is a table of the numbers i from 1 to last.
func series(last int) string {
	return fmt.Sprintf("(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n)", last)
}

func (s *site) stream() *Stream {
	stream, err := Open(s.Settings)
	s.must(err)
	stream.batchRows = s.batchRows
	return stream
}

// stop makes the next read start from the cursor.
func (s *site) stop() {
	if s.reader != nil {
		s.reader.Close()
		s.reader = nil
	}
}

func (s *site) next() (b pull.Batch, err error) {
	if s.reader == nil {
		if s.reader, err = s.stream().Open(s.Context(), source.Topic{}, 0, s.cursor, s.Start); err != nil {
			return b, err
		}
	}
	s.reader.(pull.Waker).Wake()
	if b, err = s.reader.Next(s.Context()); err != nil {
		s.stop()
		return b, err
	}
	s.cursor = b.Cursor(len(b.Messages))
	return b, nil
}

func (s *site) drain() (msgs []record.Message, _ error) {
	for {
		b, err := s.next()
		if msgs = append(msgs, b.Messages...); err != nil || b.AtEnd {
			return msgs, err
		}
	}
}

// names returns each message's column v.
func names(msgs []record.Message) (found []string) {
	for _, m := range msgs {
		var row struct{ V json.RawMessage }
		_ = json.Unmarshal(m.Value, &row)
		found = append(found, strings.Trim(string(row.V), `"`))
	}
	return found
}

func (s *site) read() []string {
	s.Helper()
	msgs, err := s.drain()
	s.must(err)
	return names(msgs)
}

// crash reads one batch, of which the first n rows are committed.
func (s *site) crash(n int) []string {
	s.Helper()
	b, err := s.next()
	s.must(err)
	n = min(n, len(b.Messages))
	s.stop()
	s.cursor = b.Cursor(n)
	return names(b.Messages[:n])
}

func (s *site) same(got, want []string) {
	s.Helper()
	if got, want := slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		s.Fatalf("read %d rows, want %d:\n%.300s\n%.300s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *site) expect(want ...string) {
	s.Helper()
	s.same(s.read(), want)
}

// column returns what a query of one column gives.
func (s *site) column(query string) (values []string) {
	var list string
	s.must(s.db.QueryRow("SELECT json_group_array(CAST(v AS TEXT)) FROM (" + query + ")").Scan(&list))
	s.must(json.Unmarshal([]byte(list), &values))
	return values
}

func (s *site) refused(words ...string) {
	s.Helper()
	_, err := s.drain()
	if err == nil || !failure.IsClassified(err) || failure.ClassOf(err) != failure.Fatal ||
		slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		s.Fatalf("got %v, want a fatal error with %q", err, words)
	}
}

func TestContract(t *testing.T) {
	pulltest.Run(t, func(t *testing.T) pulltest.Harness {
		s := newSite(t, "at", "CREATE TABLE t (at INT, v TEXT)")
		s.batchRows = 2
		at := 0
		return pulltest.Harness{
			Open: func() pull.Stream { return s.stream() },
			Add: func(words []string) {
				at++
				for _, word := range words {
					s.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, '%s')", at, word))
				}
			},
			Break: func() { s.exec("BEGIN EXCLUSIVE") },
			Mend:  func() { s.exec("COMMIT") },
			Newer: func(cursor string) string { return strings.Replace(cursor, `"sql":1`, `"sql":2`, 1) },
		}
	})
}

// Rows come at the last value or above it, some of them identical, between polls and crashes.
func TestTiesAreReadOnce(t *testing.T) {
	for name, c := range map[string]struct{ table, at, query string }{
		"key":       {"id BLOB PRIMARY KEY DEFAULT (randomblob(8)), at INT, v", "%d", ""},
		"no key":    {"at INT, v", "%d", ""},
		"query":     {"at INT, v", "%d", "SELECT * FROM t ORDER BY random() -- any order\n;"},
		"real":      {"at REAL, v", "1 + %d * 2.3e-16", ""},
		"large":     {"at INT, v", "9007199254740992 + %d", ""},
		"timestamp": {"at TIMESTAMP, v", "'2026-01-01 00:00:00.000000%03d'", ""},
		"any case":  {"at TEXT COLLATE NOCASE, v", "iif(random() > 0, 'k', 'K') || '''%03d'", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "at", "CREATE TABLE t ("+c.table+")")
			if s.batchRows = 3; c.query != "" {
				s.Table, s.Query, s.Topic = "", c.query, "q"
			}
			random, at := rand.New(rand.NewPCG(1, 2)), 0
			var got []string
			for range 15 {
				for range random.IntN(9) {
					at += random.IntN(8) / 7
					s.exec(fmt.Sprintf("INSERT INTO t (at, v) VALUES ("+c.at+", '%[1]d-%d')", at, random.IntN(3)))
				}
				if random.IntN(3) == 0 {
					got = append(got, s.read()...)
				} else {
					got = append(got, s.crash(random.IntN(4))...)
				}
			}
			s.same(append(got, s.read()...), s.column("SELECT v FROM t"))
		})
	}
}

func TestTieLargerThanACursorLists(t *testing.T) {
	for name, table := range map[string]string{"key": "id INTEGER PRIMARY KEY", "no key": "id INT"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "at", "CREATE TABLE t ("+table+", at INT, v); INSERT INTO t SELECT 2 * i, 7, i FROM "+series(1500))
			s.same(slices.Concat(s.crash(700), s.crash(400), s.crash(1), s.read()), s.column("SELECT v FROM t"))
			if len(s.cursor) > 20<<10 {
				t.Fatalf("the cursor takes %d bytes", len(s.cursor))
			}

			// While tarn is down rows join the tie in its middle, leave it, and change within it.
			s.stop()
			s.exec("INSERT INTO t SELECT 2 * i + 1, 7, -i FROM " + series(90) + "; DELETE FROM t WHERE v BETWEEN 500 AND 520; UPDATE t SET v = -999 WHERE v = 600")
			s.same(append(s.crash(30), s.read()...), s.column("SELECT v FROM t WHERE v < 0"))
			s.stop()
			s.exec("UPDATE t SET at = 8 WHERE v IN (1, 2)")
			s.expect("1", "2")
		})
	}
}

func TestRunningReaderTakesAnyChangeToALargeTie(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (id INTEGER PRIMARY KEY, at INT, v); INSERT INTO t SELECT 2 * i, 7, i FROM "+series(1100))
	s.read()
	before := s.cursor
	s.exec("INSERT INTO t SELECT 2 * i + 1, 7, -i FROM " + series(1100))
	s.expect(s.column("SELECT v FROM t WHERE v < 0")...)

	s.stop()
	s.cursor = before
	s.refused("cannot tell", "allow_repeats")
	s.AllowRepeats = true
	s.expect(s.column("SELECT v FROM t")...)
}

func TestRowThatChangesBackIsRead(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (id INTEGER PRIMARY KEY, at INT, v); INSERT INTO t VALUES (1, 7, 'a')")
	s.expect("a")
	for _, v := range []string{"b", "a"} {
		s.stop()
		s.exec("UPDATE t SET v = '" + v + "'")
		s.expect(v)
	}
}

func TestOneTimeReadByKey(t *testing.T) {
	s := newSite(t, "", "CREATE TABLE t (a TEXT, b INT, v, PRIMARY KEY (a, b)); INSERT INTO t SELECT iif(i % 2, '', 'k'), -i, i FROM "+series(10))
	s.batchRows = 4
	s.same(s.crash(3), []string{"9", "7", "5"})
	s.exec("DELETE FROM t WHERE v IN (9, 5); UPDATE t SET v = 70 WHERE v = 7")
	s.expect("3", "1", "10", "8", "6", "4", "2")

	s.stop()
	s.exec("DROP TABLE t")
	s.expect()
}

func TestOneTimeReadWithoutKey(t *testing.T) {
	for name, table := range map[string]string{"none": "id, v", "null in it": "id TEXT PRIMARY KEY, v"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "", "CREATE TABLE t ("+table+"); INSERT INTO t SELECT NULL, i / 3 FROM "+series(1500))
			all := s.column("SELECT v FROM t")
			got := slices.Concat(s.crash(2), s.crash(700), s.crash(400))
			middle := s.cursor
			s.exec("DELETE FROM t WHERE v = 5")
			s.same(append(got, s.read()...), all)

			s.stop()
			s.cursor = middle
			s.exec("UPDATE t SET v = -rowid")
			s.refused("cannot tell where the interrupted read stopped")
		})
	}
}

func TestColumnsChange(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v, w); INSERT INTO t VALUES (1, 'a', 0)")
	s.expect("a")
	s.exec("ALTER TABLE t ADD x DEFAULT 5; INSERT INTO t VALUES (1, 'b', 0, 6)")
	s.expect("b")
	s.exec("ALTER TABLE t DROP w")
	s.refused("columns have been dropped")
}

func TestNullsAreNotPassedOver(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (1, 'a')")
	s.expect("a")
	s.exec("INSERT INTO t VALUES (NULL, 'b'), (2, 'c')")
	s.refused(`"at" is NULL`, "skip_nulls")
	s.SkipNulls = true
	s.expect("c")
}

func TestStrayTextDoesNotMoveTheCursor(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (1, 'a'), ('n/a', 'b')")
	s.refused(`"n/a" after "1"`)
	s.exec("UPDATE t SET at = 2 WHERE v = 'b'")
	s.expect("a", "b")
}

func TestDelayLetsALowerValueCommit(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (2, 'b')")
	s.Delay = unit.Duration(time.Millisecond)
	stream := s.stream()
	// Between the look at the highest value and the reading, one row comes below it and one above.
	stream.db = hooked{stream.db, func() {
		s.exec("INSERT OR IGNORE INTO t (rowid, at, v) VALUES (10, 1, 'a'), (11, 4, 'd')")
	}}
	var err error
	s.reader, err = stream.Open(t.Context(), source.Topic{}, 0, "", source.Start{})
	s.must(err)
	s.expect("a", "b")
	s.exec("INSERT INTO t VALUES (3, 'c')")
	s.expect("c", "d")
}

// hooked calls a function after each transaction.
type hooked struct {
	database
	ended func()
}

type hookedSession struct {
	session
	ended func()
}

func (h hooked) connect(ctx context.Context) (session, error) {
	s, err := h.database.connect(ctx)
	return hookedSession{s, h.ended}, err
}

func (h hookedSession) end(ctx context.Context) error {
	defer h.ended()
	return h.session.end(ctx)
}

func TestStartAfter(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (9, 'a'), (10, 'b'), (11, 'c')")
	s.StartAfter = "ten"
	s.refused("start_after", "not a number")
	s.StartAfter = "10"
	s.expect("c")

	s.stop()
	s.cursor, s.StartAfter = "", ""
	s.must(s.Start.UnmarshalText([]byte("36h")))
	s.refused("start at a time", "start_after")
}

func TestOddNames(t *testing.T) {
	s := newSite(t, `the "at"`, `CREATE TABLE "a.b ""c""" ("The ""at""" INT, "order", v); INSERT INTO "a.b ""c""" VALUES (1, 2, 'a')`)
	s.Table = `main."a.b ""c"""`
	s.expect("a")
	if got := s.TopicName(); got != `a.b "c"` {
		t.Errorf("the topic is %q", got)
	}
}

func TestMistakesAreFatal(t *testing.T) {
	query := func(text string) func(*site) { return func(s *site) { s.Table, s.Query, s.Topic = "", text, "q" } }
	for want, change := range map[string]func(*site){
		"no such table":     func(s *site) { s.Table = "u" },
		`no column "when"`:  func(s *site) { s.Column = "when" },
		`no column "id"`:    func(s *site) { s.Key = []string{"id"} },
		"no such column":    query("SELECT at, w FROM t"),
		"syntax error":      query("DELETE FROM t RETURNING at"),
		"no such file":      func(s *site) { s.File += "x" },
		"is not a database": func(s *site) { s.must(os.WriteFile(string(s.File), []byte(strings.Repeat("text", 100)), 0o600)) },
	} {
		s := newSite(t, "at", "CREATE TABLE t (at INT, v)")
		change(s)
		s.refused(want)
		if files, _ := os.ReadDir(filepath.Dir(string(s.File))); len(files) != 1 {
			t.Errorf("%s: the folder holds %v", want, files)
		}
	}
}

func TestCursorOfAnotherSourceIsRefused(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (1, 'a')")
	s.Table, s.Query, s.Topic = "", "SELECT * FROM t", "q"
	s.expect("a")
	s.stop()
	s.Query = "SELECT *\n  FROM t;"
	s.expect()
	s.stop()
	s.Column = "v"
	s.refused(`polled on "at"`, `polled on "v"`, "reingest")
	s.Column, s.Query = "at", "SELECT * FROM t WHERE at > 0"
	s.refused("the stored cursor is for a query")
	s.cursor = `{"files":1}`
	s.refused("not that of an sql source")
}

func TestReplacedFileIsOpenedAgain(t *testing.T) {
	s := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (1, 'a')")
	s.expect("a")
	other := newSite(t, "at", "CREATE TABLE t (at INT, v); INSERT INTO t VALUES (1, 'a'), (1, 'b')")
	s.must(os.Rename(string(other.File), string(s.File)))
	s.expect("b")
}
