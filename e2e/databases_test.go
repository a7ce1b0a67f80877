//go:build e2e

package e2e

import (
	dbsql "database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/sql"
	"github.com/tarnstream/tarn/internal/unit"
)

const databasePassword = "hunter2/@#%"

// A database is a server to be read by source.sql, and what is particular to it.
type database struct {
	*dbsql.DB
	url         string
	stop, start func()
	// series is a FROM clause of the numbers i from 1 to %d.
	series string
	types  []typeCase
	// ladders are types, each with values that rise by as little as it can. A tie is spelled in the ways that | separates.
	ladders map[string][]string
	// compositeKey is the columns a, b and v of a table, and keyRow its row for i.
	compositeKey, keyRow string
	// writing is a query that would write.
	writing string
}

// A typeCase is a value in a column, and its type and text in tarn's SQL.
type typeCase struct{ declared, value, want string }

func TestSQLSourceOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := startPostgres(t)
	server.sql(`CREATE USER reader PASSWORD '` + databasePassword + `' IN ROLE pg_read_all_data; ALTER USER postgres PASSWORD 'postgres';
		ALTER USER reader SET DateStyle = 'SQL, DMY'; ALTER USER reader SET TimeZone = 'Asia/Kolkata'; ALTER USER reader SET extra_float_digits = 0;
		ALTER USER reader SET bytea_output = escape; CREATE TYPE mood AS ENUM ('so so', 'ok'); CREATE DOMAIN price AS numeric(6,2);
		CREATE SEQUENCE tickets; GRANT ALL ON tickets TO reader`)
	addr := net.JoinHostPort(server.host, server.port)
	pool, err := dbsql.Open("pgx", "postgres://postgres:postgres@"+addr+"/shop")
	must(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	pool.SetMaxIdleConns(0) // They would not outlast a restart.
	database{
		DB: pool, url: "postgres://reader@" + addr + "/shop", stop: server.stop, start: server.start,
		series: "generate_series(1, %d) AS i", writing: "SELECT nextval('tickets') AS v",
		compositeKey: "a uuid, b text, v int", keyRow: "md5((i % 3)::text)::uuid, 'k' || i, i",
		types: []typeCase{
			{"boolean", "true", "BOOLEAN true"},
			{"smallint", "-32768", "INTEGER -32768"},
			{"bigint", "9223372036854775807", "BIGINT 9223372036854775807"},
			{"real", "0.1", "FLOAT 0.1"},
			{"float8", "0.1::float8 + 0.2::float8", "DOUBLE 0.30000000000000004"},
			{"float8", "'-Infinity'", "DOUBLE -inf"},
			{"numeric(38,10)", "-1234567890123456789012345678.0123456789", "DECIMAL(38,10) -1234567890123456789012345678.0123456789"},
			{"numeric", "1.000000000000000000000000000000000000000010", "VARCHAR 1.000000000000000000000000000000000000000010"},
			{"price", "12.5", "DECIMAL(6,2) 12.50"},
			{"money", "1234.5", "VARCHAR 1234.50"},
			{"text", "''", "VARCHAR "},
			{"char(3)", "'é'", "VARCHAR é  "},
			{"date", "'0001-02-03'", "DATE 0001-02-03"},
			{"date", "'infinity'", "DATE 9999-12-31"},
			{"time", "'23:59:59.999999'", "TIME 23:59:59.999999"},
			{"timetz", "'01:02:03+04'", "VARCHAR 01:02:03+04"},
			{"timestamp", "'1969-12-31 23:59:59.000001'", "TIMESTAMP 1969-12-31 23:59:59.000001"},
			{"timestamptz", "'2026-01-02 03:04:05.678901+05:30'", "TIMESTAMP WITH TIME ZONE 2026-01-01 21:34:05.678901+00"},
			{"interval", "'1 month 2 days 3 seconds'", "VARCHAR P1M2DT3S"},
			{"uuid", "'00112233-4455-6677-8899-aabbccddeeff'", "UUID 00112233-4455-6677-8899-aabbccddeeff"},
			{"jsonb", `'{"a": [1.10, null]}'`, `VARCHAR {"a": [1.10, null]}`},
			{"bytea", `'\x00ff'`, `BLOB \x00\xFF`},
			{"bit(1)", "B'1'", "BOOLEAN true"},
			{"varbit", "B'00101'", "VARCHAR 00101"},
			{"inet", "'192.0.2.1/24'", "VARCHAR 192.0.2.1/24"},
			{"mood[]", `'{"so so",ok}'`, "VARCHAR[] [so so, ok]"},
			{"int[][]", "'{{1,2},{3,NULL}}'", "INTEGER[][] [[1, 2], [3, NULL]]"},
			{"numeric(4,2)[]", "'{1.5}'", "DECIMAL(4,2)[] [1.50]"},
			{"timestamptz[]", "'{2026-01-02 00:00:00Z}'", "TIMESTAMP WITH TIME ZONE[] ['2026-01-02 00:00:00+00']"},
			{"int", "NULL", "INTEGER null"},
		},
		ladders: map[string][]string{
			"bigint":      {"9007199254740992", "9007199254740993", "9007199254740994"},
			"numeric":     {"1.0|1.00|1", "1.00000000000000000000001", "2|2.0"},
			"timestamptz": {"'2026-01-01 00:00:00Z'|'2026-01-01 01:00:00+01'", "'2026-01-01 00:00:00.000001Z'", "'2026-01-01 00:00:00.000002Z'"},
			"date":        {"'2026-01-02'", "'2026-01-03'", "'2026-02-01'"},
			"text":        {"''", `'a''; --\'`, "'é'"},
		},
	}.check(t)
}

func TestSQLSourceOnMySQL(t *testing.T) {
	t.Parallel()
	server := startMySQL(t)
	_, err := server.open("").Exec("CREATE DATABASE shop; CREATE USER reader IDENTIFIED BY '" + databasePassword + `'; GRANT ALL ON shop.* TO reader;
		CREATE TABLE shop.tickets (n int); CREATE FUNCTION shop.ticket() RETURNS int BEGIN INSERT INTO shop.tickets VALUES (1); RETURN 1; END`)
	must(t, err)
	pool := server.open("shop")
	pool.SetMaxIdleConns(0) // They would not outlast a restart.
	database{
		DB: pool, url: "mysql://reader@" + server.addr + "/shop", stop: server.stop, start: server.start,
		series: `JSON_TABLE(CONCAT('[0', REPEAT(',0', %d - 1), ']'), '$[*]' COLUMNS (i FOR ORDINALITY)) AS s`, writing: "SELECT ticket() AS v",
		compositeKey: "a binary(2), b varchar(9), v int", keyRow: "CHAR(255 - i % 3, 0), CONCAT(IF(i % 2, 'k', 'K'), i), i",
		types: []typeCase{
			{"tinyint(1)", "2", "INTEGER 2"},
			{"int unsigned", "4294967295", "BIGINT 4294967295"},
			{"bigint", "-9223372036854775808", "BIGINT -9223372036854775808"},
			{"bigint unsigned", "18446744073709551615", "DECIMAL(20,0) 18446744073709551615"},
			{"float", "1.2345678", "FLOAT 1.2345678"},
			{"double", "0.1e0 + 0.2e0", "DOUBLE 0.30000000000000004"},
			{"decimal(38,10)", "-1234567890123456789012345678.0123456789", "DECIMAL(38,10) -1234567890123456789012345678.0123456789"},
			{"decimal(4,2) unsigned", "99.99", "DECIMAL(4,2) 99.99"},
			{"decimal(6,2) zerofill", "1.5", "DECIMAL(6,2) 1.50"},
			{"decimal(65,30)", "1.5", "VARCHAR 1.500000000000000000000000000000"},
			{"varchar(5) CHARACTER SET latin1", "'é'", "VARCHAR é"},
			{"text", "''", "VARCHAR "},
			{"varchar(5) COLLATE utf8mb4_bin", "'😀'", "VARCHAR 😀"},
			{"enum('b', 'a')", "'a'", "VARCHAR a"},
			{"set('a', 'b')", "'a,b'", "VARCHAR a,b"},
			{"year", "2026", "INTEGER 2026"},
			{"date", "'1000-02-03'", "DATE 1000-02-03"},
			{"date", "'0000-00-00'", "DATE null"},
			{"time(3)", "'-838:59:58.5'", "VARCHAR -838:59:58.500"},
			{"datetime(6)", "'1969-12-31 23:59:59.000001'", "TIMESTAMP 1969-12-31 23:59:59.000001"},
			{"datetime", "'0000-00-00 00:00:00'", "TIMESTAMP null"},
			{"timestamp(6)", "'2026-01-02 03:04:05.678901'", "TIMESTAMP WITH TIME ZONE 2026-01-01 21:34:05.678901+00"},
			{"json", `'{"a": [1, null]}'`, `VARCHAR {"a": [1, null]}`},
			{"blob", "x'00ff'", `BLOB \x00\xFF`},
			{"bit(1)", "1", "BOOLEAN true"},
			{"bit(9)", "257", `BLOB \x01\x01`},
		},
		ladders: map[string][]string{
			"bigint":          {"9007199254740992", "9007199254740993", "9007199254740994"},
			"bigint unsigned": {"18446744073709551613", "18446744073709551614", "18446744073709551615"},
			"decimal(50,25)":  {"1", "1.0000000000000000000000001", "1.0000000000000000000000002"},
			"timestamp(6)":    {"'2026-01-01 00:00:00'", "'2026-01-01 00:00:00.000001'", "'2026-01-01 00:00:00.000002'"},
			"datetime":        {"'0000-00-00 00:00:00'", "'2026-00-00 00:00:00'", "'2026-01-01 00:00:00'"},
			"varchar(9)":      {"''", "'e'|'É'|'E'", `'f''; --'`},
		},
	}.check(t)
}

func (db database) check(t *testing.T) {
	t.Run("types", db.checkTypes)
	t.Run("ties", db.checkTies)
	t.Run("large", db.checkLarge)
	t.Run("key", db.checkOneTimeReadByKey)
	t.Run("late", db.checkLateCommit)
	t.Run("mistakes", db.checkMistakes)
	db.checkKillsAndOutage(t) // The server that it starts again belongs to this test.
}

func (db database) exec(t *testing.T, format string, args ...any) {
	t.Helper()
	_, err := db.Exec(fmt.Sprintf(format, args...))
	must(t, err)
}

// site takes the keys of source.sql but for the server's, and the pipeline's others.
func (db database) site(t *testing.T, keys, pipeline string) *site {
	dir := t.TempDir()
	s := &site{t: t, dir: dir, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml")}
	must(t, os.WriteFile(s.configPath, fmt.Appendf(nil, `
data_dir: %q
http: {listen: "127.0.0.1:0"}
pipelines: [{name: main, source: {sql: {url: %q, password: %q, %s}}, %s}]
`, s.dataDir, db.url, databasePassword, keys, pipeline), 0o600))
	return s
}

func (db database) checkTypes(t *testing.T) {
	var declared, values, selected []string
	for i, c := range db.types {
		declared, values = append(declared, fmt.Sprintf("c%d %s", i, c.declared)), append(values, c.value)
		selected = append(selected, fmt.Sprintf("typeof(c%d) || ' ' || coalesce(c%[1]d::VARCHAR, 'null') AS c%[1]d", i))
	}
	db.exec(t, "CREATE TABLE kinds (%s); INSERT INTO kinds VALUES (%s)", strings.Join(declared, ", "), strings.Join(values, ", "))
	s := db.site(t, "table: kinds", "")
	for range 2 { // The second run has nothing to do.
		must(t, s.launch("--once").wait())
	}
	rows, err := s.sql("SELECT " + strings.Join(selected, ", ") + " FROM kinds")
	if err != nil || len(rows) != 1 {
		t.Fatalf("got %d rows and %v; dead letters:\n%s", len(rows), err, s.tarn("errors", "list"))
	}
	for i, c := range db.types {
		if got := rows[0][fmt.Sprint("c", i)]; got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.declared, c.value, got, c.want)
		}
	}
}

func (db database) settings(table, column string) sql.Settings {
	s := sql.DefaultSettings()
	s.URL, s.Password, s.Table, s.Column = db.url, databasePassword, table, column
	return s
}

// A poller reads a column v with a new reader each time, as if each batch were followed by a crash.
type poller struct {
	t        *testing.T
	settings sql.Settings
	cursor   string
	got      []string
}

// take keeps up to n rows of the next batch.
func (p *poller) take(n int) (pull.Batch, error) {
	stream, err := sql.Open(p.settings)
	if err != nil {
		return pull.Batch{}, err
	}
	defer stream.Close()
	reader, err := stream.Open(p.t.Context(), source.Topic{}, 0, p.cursor, p.settings.Start)
	if err != nil {
		return pull.Batch{}, err
	}
	defer reader.Close()
	b, err := reader.Next(p.t.Context())
	if err != nil {
		return b, err
	}
	b.Messages = b.Messages[:min(n, len(b.Messages))]
	for _, m := range b.Messages {
		var row struct{ V json.RawMessage }
		err = errors.Join(err, json.Unmarshal(m.Value, &row))
		p.got = append(p.got, string(row.V))
	}
	p.cursor = b.Cursor(len(b.Messages))
	return b, err
}

// catchUp takes n rows at a time until there are no more, and requires that all it has read is what a query gives.
func (db database) catchUp(p *poller, n int, query string) {
	p.t.Helper()
	rows, err := db.Query(query)
	must(p.t, err)
	var want []string
	for rows.Next() {
		want = append(want, "")
		must(p.t, rows.Scan(&want[len(want)-1]))
	}
	must(p.t, rows.Err())
	for more := true; more && len(p.got) <= len(want); {
		b, err := p.take(n)
		must(p.t, err)
		more = len(b.Messages) > 0
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(p.got)), want) {
		p.t.Errorf("%s: read %d rows, want %d:\n%.200s\n%.200s", p.settings.Summary(), len(p.got), len(want), fmt.Sprint(p.got), fmt.Sprint(want))
	}
}

func (db database) checkTies(t *testing.T) {
	for n, declared := range slices.Sorted(maps.Keys(db.ladders)) {
		t.Run(declared, func(t *testing.T) {
			table := fmt.Sprint("ladder", n)
			db.exec(t, "CREATE TABLE %s (at %s, v int)", table, declared)
			p := &poller{t: t, settings: db.settings(table, "at")}
			for i, step := range db.ladders[declared] {
				for range 2 { // The second time, identical rows come after the poll.
					var rows []string
					for j, value := range strings.Split(step, "|") {
						rows = append(rows, fmt.Sprintf("(%s, %d)", value, 10*i+j))
					}
					db.exec(t, "INSERT INTO %s VALUES %s", table, strings.Join(rows, ", "))
					db.catchUp(p, 2, "SELECT v FROM "+table)
				}
			}
			db.catchUp(&poller{t: t, settings: p.settings}, 4, "SELECT v FROM "+table)
			if strings.HasPrefix(declared, "timestamp") {
				p = &poller{t: t, settings: p.settings}
				at := map[bool]string{true: "2026-01-01T00:00:00.000001Z", false: "2026-01-01T00:00:00.000001+05:30"}[declared == "timestamptz"]
				must(t, p.settings.Start.UnmarshalText([]byte(at)))
				db.catchUp(p, 4, "SELECT v FROM "+table+" WHERE v >= 10")
				p = &poller{t: t, settings: db.settings(table, "at")}
				p.settings.StartAfter = at
				db.catchUp(p, 4, "SELECT v FROM "+table+" WHERE v >= 20")
			}
		})
	}
}

// checkLarge has more rows tie than a batch holds or a cursor lists, with no key and many of them identical.
func (db database) checkLarge(t *testing.T) {
	db.exec(t, "CREATE TABLE heap (at int, v int); INSERT INTO heap SELECT 1, i %% 7000 FROM "+db.series, 10000)
	query := db.settings("", "at")
	query.Query, query.Topic = "SELECT v, at FROM heap WHERE at > 0; ", "q"
	pollers := []*poller{{t: t, settings: db.settings("heap", "at")}, {t: t, settings: query}}
	for _, p := range append(pollers, &poller{t: t, settings: db.settings("heap", "")}) {
		db.catchUp(p, 3000, "SELECT v FROM heap")
	}
	db.exec(t, "INSERT INTO heap SELECT 1, i * 50 FROM "+db.series, 200)
	for _, p := range pollers {
		db.catchUp(p, 150, "SELECT v FROM heap")
	}
}

func (db database) checkOneTimeReadByKey(t *testing.T) {
	db.exec(t, "CREATE TABLE pairs (%s, PRIMARY KEY (a, b)); INSERT INTO pairs SELECT %s FROM "+db.series, db.compositeKey, db.keyRow, 20)
	p := &poller{t: t, settings: db.settings("pairs", "")}
	b, err := p.take(1)
	must(t, err)
	if key := string(b.Messages[0].Key); !strings.HasPrefix(key, `{"a":`) || !strings.Contains(key, `,"b":`) || strings.Contains(p.cursor, "hashes") {
		t.Errorf("the key is %s, and the cursor %s", key, p.cursor)
	}
	db.catchUp(p, 3, "SELECT v FROM pairs")
}

// checkLateCommit commits a lower value while a reader that has seen a higher one waits out its delay.
func (db database) checkLateCommit(t *testing.T) {
	db.exec(t, "CREATE TABLE late (v int PRIMARY KEY)")
	slow, err := db.Begin()
	must(t, err)
	_, err = slow.Exec("INSERT INTO late VALUES (1)")
	must(t, err)
	db.exec(t, "INSERT INTO late VALUES (2)")
	p := &poller{t: t, settings: db.settings("late", "v")}
	p.settings.Delay = unit.Duration(3 * time.Second)
	committed := make(chan error)
	time.AfterFunc(300*time.Millisecond, func() { committed <- slow.Commit() })
	_, err = p.take(9)
	if must(t, errors.Join(err, <-committed)); !slices.Equal(p.got, []string{"1", "2"}) {
		t.Errorf("read %v", p.got)
	}
}

func (db database) checkMistakes(t *testing.T) {
	db.exec(t, "CREATE TABLE plain (at int, v json); INSERT INTO plain VALUES (NULL, '1')")
	query := func(text string) func(*sql.Settings) {
		return func(s *sql.Settings) { s.Table, s.Query, s.Topic = "", text, "q" }
	}
	for _, c := range []struct {
		want   string
		change func(*sql.Settings)
	}{
		{"check the user, password", func(s *sql.Settings) { s.Password = "hunter2, but wrong" }},
		{"and database", func(s *sql.Settings) { s.URL += "s" }},
		{"correct source.sql.table", func(s *sql.Settings) { s.Table = "plane" }},
		{`no column "when"`, func(s *sql.Settings) { s.Column = "when" }},
		{"cannot be polled on", func(s *sql.Settings) { s.Column = "v" }},
		{"is NULL in some rows", func(s *sql.Settings) { s.Column = "at" }},
		{"source.sql.query", query("SELECT nothing FROM plain")},
		{"name", query("SELECT at, at FROM plain")},
		{"has a parameter", query("SELECT * FROM plain WHERE at > " + map[bool]string{true: "?", false: "$1"}[strings.HasPrefix(db.url, "mysql")])},
		{"only transaction", query(db.writing)},
	} {
		p := &poller{t: t, settings: db.settings("plain", "")}
		c.change(&p.settings)
		_, err := p.take(1)
		if text := strings.ToLower(fmt.Sprint(err)); !failure.IsClassified(err) || failure.ClassOf(err) != failure.Fatal ||
			!strings.Contains(text, strings.ToLower(c.want)) || strings.Contains(text, "hunter2") {
			t.Errorf("got %v, want a fatal error with %q and no password", err, c.want)
		}
		t.Log(err)
	}
}

// checkKillsAndOutage feeds a table and a sink while rows come and change. The table is appended to, so a repeat would show.
func (db database) checkKillsAndOutage(t *testing.T) {
	const perRound = 9000
	db.exec(t, "CREATE TABLE orders (id int PRIMARY KEY, at int NOT NULL)")
	sink := newReceiver(t)
	sink.start(1 << 30)
	const commit = "table: {commit: {interval: 100ms, rows: 1000}}"
	log := db.site(t, `query: "SELECT * FROM orders", topic: orders, column: at, poll_interval: 50ms`,
		commit+`, forward: {sinks: [{http: {url: "http://`+sink.addr+`"}}]}`)
	added := 0
	add := func() {
		db.exec(t, "INSERT INTO orders SELECT i + %d, %[1]d + FLOOR(i / 6000) FROM "+strings.Replace(db.series, "%d", "%[2]d", 1), added, perRound)
		added += perRound
	}
	holds := func(s *site, query string, want func(int64) bool) func() error {
		return func() error {
			n, err := s.count(query)
			if err == nil && !want(n) {
				err = fmt.Errorf("%s: %d", query, n)
			}
			return err
		}
	}
	for range 3 {
		add()
		node := log.launch()
		log.awaitServing(node)
		must(t, node.await(holds(log, "SELECT count(*) AS n FROM orders", func(n int64) bool { return n > int64(added-perRound) })))
		node.kill()
	}
	node := log.launch()
	log.awaitServing(node)
	db.stop()
	if _, err := (&poller{t: t, settings: db.settings("orders", "at")}).take(1); failure.ClassOf(err) != failure.Retriable {
		t.Errorf("with the server down: %v", err)
	}
	db.start()
	add()
	all := func(n int64) bool { return n == int64(added) }
	must(t, node.await(holds(log, "SELECT count(DISTINCT id) AS n FROM orders", all)))
	must(t, node.await(func() error {
		got, _ := sink.received()
		values := map[string]bool{}
		for _, d := range got {
			values[d.Value] = true
		}
		if len(values) != added || !values[`{"id":1,"at":0}`] {
			return fmt.Errorf("%d of %d rows were forwarded", len(values), added)
		}
		return nil
	}))
	log.terminate(node)
	must(t, holds(log, "SELECT count(*) AS n FROM orders", all)())

	// A table's own key makes an update replace its row.
	latest := db.site(t, "table: orders, column: at", "")
	must(t, latest.launch("--once").wait())
	db.exec(t, "UPDATE orders SET at = 99999 WHERE id <= 10")
	must(t, latest.launch("--once").wait())
	must(t, holds(latest, "SELECT count(*) AS n FROM orders", all)())
	must(t, holds(latest, "SELECT count(*) AS n FROM orders WHERE orders.at = 99999", func(n int64) bool { return n == 10 })())
}
