package pgwire

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/record"
)

type (
	parse    = pgproto3.Parse
	bind     = pgproto3.Bind
	describe = pgproto3.Describe
	execute  = pgproto3.Execute
	simple   = pgproto3.Query
)

var syncUp = &pgproto3.Sync{}

func TestSimpleQueries(t *testing.T) {
	c := newFixture(t, Options{}).connect("")
	c.exchange("EmptyQueryResponse I", &simple{String: "-- ping\n; /* a /* b */ */"})
	c.exchange("RowDescription [;] SELECT 1 RowDescription SELECT 0 42703 I", &simple{String: "SELECT ';'; FROM orders; SELECT nope; SELECT 3"})
	for sql, want := range map[string]string{
		"SELEC 1": "42601", "SELECT (1": "42601", "SELECT '": "42601", "FROM nope": "42P01", "SELECT nope(1)": "42883", "SELECT 1 // 0": "22012",
		"SELECT 'x'::INT": "22P02", "SELECT 'x'::DATE": "22007", "SELECT 127::TINYINT + 1::TINYINT": "22003", "SELECT $1": "42P02",
		"SELECT id, count(*) FROM orders": "42803", "DELETE FROM orders": "25006", "COPY orders TO STDOUT": "0A000",
		"FROM read_text('x')": "42501", "SELECT " + strings.Repeat("(", 2000): "54000", "SELECT repeat('x', 70000000)": "54000",
		strings.Repeat("SELECT $65535;", 2000): "54000", "SELECT " + strings.Repeat("current_setting(a),", 2000): "54000",
		"SELECT 1 = ANY('{1,2}'), 1 = ANY('{}'), '{a,b}'::name[], ('{1}'::int[])[1]": "t|f|{a,b}|1",
		"SELECT version(), pg_catalog.current_schema(), current_user":                "PostgreSQL 14.0 (tarn)|tarn|anyone",
	} {
		c.expect(sql, want)
	}
	result := c.PgConn().ExecParams(t.Context(), `SELECT count(*), max(1), 1 AS "max(x)", version()`, nil, nil, nil, nil).Read()
	c.must(result.Err)
	for i, want := range []string{"count", "max", "max(x)", "version"} {
		if got := result.FieldDescriptions[i].Name; got != want {
			t.Errorf("column %d is named %q, want %q", i, got, want)
		}
	}
}

func TestExtendedProtocol(t *testing.T) {
	f := newFixture(t, Options{})
	c := f.connect("")
	three := [][]byte{[]byte("3")}
	c.exchange("ParseComplete [20] RowDescription BindComplete BindComplete [0] [1] PortalSuspended [0] PortalSuspended [2] SELECT 1 CloseComplete 34000 I",
		&parse{Name: "s", Query: "SELECT i FROM range(9) t(i) WHERE i < $1"}, &describe{ObjectType: 'S', Name: "s"},
		&bind{DestinationPortal: "a", PreparedStatement: "s", Parameters: three}, &bind{DestinationPortal: "b", PreparedStatement: "s", Parameters: three},
		&execute{Portal: "a", MaxRows: 2}, &execute{Portal: "b", MaxRows: 1}, &execute{Portal: "a"},
		&pgproto3.Close{ObjectType: 'P', Name: "b"}, &execute{Portal: "b"}, &parse{Query: "SELECT 'skipped'"}, &bind{}, &execute{}, syncUp)
	c.exchange("34000 I", &execute{Portal: "a"}, syncUp)
	c.exchange("42P05 I", &parse{Name: "s", Query: "SELECT 1"}, syncUp)
	c.exchange("08P01 I", &bind{PreparedStatement: "s"}, syncUp)
	c.exchange("22P03 I", &bind{PreparedStatement: "s", Parameters: three, ParameterFormatCodes: []int16{1}}, syncUp)
	c.exchange("42601 I", &parse{Query: "SELECT 1; SELECT 2"}, syncUp)
	c.exchange("ParseComplete BindComplete NoData EmptyQueryResponse I", &parse{}, &bind{}, &describe{ObjectType: 'P'}, &execute{}, syncUp)
	c.expect("DEALLOCATE s", "DEALLOCATE")
	c.exchange("26000 I", &bind{PreparedStatement: "s"}, syncUp)

	c.exchange("ParseComplete [] RowDescription I", &parse{Name: "all", Query: "FROM secrets"}, &describe{ObjectType: 'S', Name: "all"}, syncUp)
	f.setTable("secrets", record.Field("pin", record.Long), record.Field("more", record.Long))
	c.exchange("BindComplete 0A000 I", &bind{PreparedStatement: "all"}, &execute{}, syncUp)

	// Only a result that is computed as it is read can begin.
	c.expect("BEGIN; DECLARE c CURSOR FOR FROM range(1000000000000); FETCH 2 FROM c", "0;1")
	c.expect("FETCH c", "2")
	c.expect("COMMIT; FETCH c", invalidCursorName)
	c.exchange("08P01 closed", &pgproto3.CopyDone{})
}

func TestTransactionsAndSettings(t *testing.T) {
	c := newFixture(t, Options{}).connect(`options='-c statement_timeout=1min --application-name=a\\ b' timezone=Europe/Berlin`)
	for _, step := range [][3]string{
		{"SHOW application_name", "a b", "I"},
		{"SHOW TIME ZONE", "UTC", "I"},
		{"SET TIME ZONE 'Europe/Berlin'", invalidParameterValue, "I"},
		{"SET client_min_messages TO warning; SET TIME ZONE INTERVAL '+00:00' HOUR TO MINUTE;", "SET", "I"},
		{"SET TIME ZONE INTERVAL '-00:00:00'", "SET", "I"},
		{"SET TIME ZONE INTERVAL '+01:00' HOUR TO MINUTE", invalidParameterValue, "I"},
		{"SET timeoutMs = 90000; SHOW timeoutMs", "90000", "I"},
		{"RESET timeoutMs; SELECT current_setting('timeoutMs')", "1min", "I"},
		{"SET application_name = pooled; DECLARE c CURSOR WITH HOLD FOR SELECT 1", "DECLARE CURSOR", "I"},
		{"SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;", "RESET", "I"}, // asyncpg's pool.
		{"SHOW application_name", "a b", "I"},
		{"FETCH c", invalidCursorName, "I"},
		{"SET client_encoding = LATIN1", invalidParameterValue, "I"},
		{"SET DateStyle TO ISO, DMY; SET search_path = \"$user\", public", "SET", "I"},
		{"SET server_version = 1", cantChangeRuntimeParam, "I"},
		{"SET enable_external_access = true", undefinedObject, "I"},
		{"SET asOf = 'soon'", invalidParameterValue, "I"},
		{"SET waitForLatest = true; SELECT nope", "42703", "I"},
		{"SHOW waitForLatest", "false", "I"},
		{"BEGIN ISOLATION LEVEL SERIALIZABLE", featureNotSupported, "I"},
		{"SAVEPOINT a", noActiveTransaction, "I"},
		{"START TRANSACTION READ ONLY; SET application_name = kept; SET LOCAL statement_timeout = '2min'; SAVEPOINT a", "SAVEPOINT", "T"},
		{"SET application_name = undone; SELECT nope", "42703", "E"},
		{"SELECT 1", inFailedTransaction, "E"},
		{"ROLLBACK TO b", invalidSavepoint, "E"},
		{"ROLLBACK TO SAVEPOINT a; RELEASE a; SHOW statement_timeout", "2min", "T"},
		{"COMMIT; SELECT current_setting('application_name'), setting FROM pg_settings WHERE name = 'statement_timeout'", "kept|1min", "I"},
		{"BEGIN; SELECT nope", "42703", "E"},
		{"COMMIT", "ROLLBACK", "I"},
		{"SET statement_timeout = 1", "SET", "I"},
		{"SELECT sum(i) FROM range(1000000000000) t(i)", "57014", "I"},
		{"DISCARD ALL; SHOW statement_timeout", "1min", "I"},
		{"SET application_name TO 'last'", "SET", "I"},
	} {
		if c.expect(step[0], step[1]); string(c.PgConn().TxStatus()) != step[2] {
			t.Errorf("%s leaves the status %c, want %s", step[0], c.PgConn().TxStatus(), step[2])
		}
	}
	if got := c.PgConn().ParameterStatus("application_name"); got != "last" {
		t.Errorf("the client was told the name %q", got)
	}
}

func TestCancelAndShutdown(t *testing.T) {
	f := newFixture(t, Options{})
	opened := make(chan struct{}, 1)
	f.opened = opened
	c, waiting := f.connect(""), f.connect("")
	begin := func() {
		c.PgConn().Frontend().Send(&simple{String: "SELECT sum(i) FROM range(1000000000000) t(i) WHERE i NOT IN (SELECT id FROM orders)"})
		c.must(c.PgConn().Frontend().Flush())
		<-opened
	}
	stopped := func(want string) {
		t.Helper()
		if got := strings.TrimPrefix(transcribe(c.PgConn().Frontend()), "RowDescription "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	begin()
	c.must(c.PgConn().CancelRequest(t.Context()))
	stopped("57014 I")
	c.must(c.PgConn().CancelRequest(t.Context()))
	c.expect("SELECT 1", "1")

	endless, _ := (&simple{String: "SELECT sum(i) FROM range(1000000000000) t(i)"}).Encode(nil)
	if answer := string(play(f.server, endless)); !strings.Contains(answer, "canceled") {
		t.Errorf("a query outlives its client: %q", answer)
	}

	endless = nil
	for _, m := range []pgproto3.FrontendMessage{&parse{Query: "SELECT sum(i) FROM range(1000000000000) t(i)"}, &bind{}, &execute{}, syncUp} {
		endless, _ = m.Encode(endless)
	}
	if answer := string(play(f.server, endless)); !strings.Contains(answer, "canceled") {
		t.Errorf("a query outlives a client that sent Sync: %q", answer)
	}

	f.server.mu.Lock()
	f.server.conns[waiting.PgConn().PID()].interrupt.Store(new(context.CancelFunc(func() { t.Error("another connection's key cancels") })))
	f.server.mu.Unlock()
	f.server.cancel(waiting.PgConn().PID(), c.PgConn().SecretKey())

	begin()
	c.must(f.server.Close())
	stopped("57P01 closed")
	waiting.exchange("57P01 closed")
}

func TestStartup(t *testing.T) {
	f := newFixture(t, Options{})
	for sent, want := range map[string]string{
		"\x00\x00\x00\x10\x00\x03\x00\x00user\x00a\x00\x00": "AuthenticationOk I",
		"\x00\x00\x00\x10\x00\x03\x00\x09user\x00a\x00\x00": "NegotiateProtocolVersion AuthenticationOk I",
		"\x00\x00\x00\x10\x00\x02\x00\x00user\x00a\x00\x00": "0A000 closed",
		"\x00\x00\x00\x08\x00\x03\x00\x00":                  "08P01 closed",
		"\x00\x00\x00\x09\x00\x03\x00\x00\x00":              "28000 closed",
		"\x00\x00\x00\x08\x04\xd2\x16\x2fearly":             "08P01 closed",
		"GET / HTTP/1.1\r\n\r\n":                            "08P01 closed",
	} {
		socket, err := net.Dial("tcp", f.server.Addr().String())
		f.must(err)
		_, err = socket.Write([]byte(sent))
		f.must(err)
		if got := transcribe(pgproto3.NewFrontend(socket, socket)); got != want {
			t.Errorf("%q: got %s, want %s", sent, got, want)
		}
		f.must(socket.Close())
	}
	c := f.connect("max_protocol_version=3.2")
	_, err := c.PgConn().Conn().Write([]byte("Q\x7f\x00\x00\x00"))
	f.must(err)
	c.exchange("08P01 closed")

	f = newFixture(t, Options{})
	f.connect("")
	f.server.mu.Lock()
	f.server.maxConnections = 1
	f.server.mu.Unlock()
	if _, err := f.dial(""); state(err) != tooManyConnections {
		t.Errorf("one connection too many: %v", err)
	}
}

func TestUsersSeeOnlyTheirTables(t *testing.T) {
	web := httptest.NewTLSServer(nil) // For its certificate.
	web.Close()
	f := newFixture(t, Options{TLS: &tls.Config{Certificates: web.TLS.Certificates}},
		access.Account{Name: "ann", Password: "ann's secret", Tables: []string{"ord*"}}, access.Account{Name: "root", Password: "rootsecret", Role: access.Admin})
	for settings, want := range map[string]string{
		"user=ann password=wrong": invalidPassword, "user=nobody password=wrong": invalidPassword, "user=ann password=rootsecret": invalidPassword,
		"user=root password=rootsecret sslmode=disable": invalidAuthorization,
	} {
		if _, err := f.dial("sslmode=require " + settings); state(err) != want {
			t.Errorf("%s: got %v, want %s", settings, err, want)
		}
	}
	root, ann := f.connect("user=root password=rootsecret"), f.connect(`user=ann password='ann\'s secret'`)
	// Each of ann's queries follows root's, on the same session of the engine.
	for _, test := range [][3]string{
		{"SELECT count(*) FROM secrets", "0", "42P01"},
		{"SELECT tables.table_name FROM information_schema.tables ORDER BY 1", "orders;secrets", "orders"},
		{"SELECT column_name, data_type FROM information_schema.columns ORDER BY 1", "id|bigint;pin|bigint;total|numeric", "id|bigint;total|numeric"},
		{"SELECT relname FROM pg_catalog.pg_class WHERE relkind = 'r' ORDER BY 1", "orders;secrets", "orders"},
		{"SELECT count(*) FROM pg_attribute", "3", "2"},
		{"SELECT count(pg_get_constraintdef(oid)), 'secrets'::regclass IS NULL FROM pg_constraint", "2|f", "1|t"},
		{`SELECT count(*) FROM pg_class WHERE relname LIKE '%\_pkey'`, "2", "1"},
		{"SELECT rolname FROM pg_roles", "root", "ann"},
		{"SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'tarn.orders'::regclass AND attnum = 2", "numeric(10,2)", "numeric(10,2)"},
		{"FROM tarn.pg_class", "42P01", "42P01"},
		{"FROM system.information_schema.tables", "42P01", "42P01"},
		{"FROM information_schema.character_sets", "42P01", "42P01"},
		{"FROM pg_catalog.pg_prepared_statements", "42P01", "42P01"},
		{"FROM pg_catalog.duckdb_settings()", "42501", "42501"},
		{"SELECT current_setting('temp_directory') IS NULL", "t", "t"},
		{"SELECT system.main.current_setting('temp_directory')", "42501", "42501"},
	} {
		root.expect(test[0], test[1])
		ann.expect(test[0], test[2])
	}
	f.setTable("pg_type", record.Field("own", record.Long))
	root.expect("SELECT count(own) FROM pg_type", "0")
	ann.expect("SELECT typarray FROM pg_type WHERE oid = 'integer'::text::regtype::oid", "1007")
}
