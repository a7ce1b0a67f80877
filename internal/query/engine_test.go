package query

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

func withOrders(t *testing.T, settings Settings) *fixture {
	f := newFixture(t, settings)
	schema := schemaOf(field(1, "id", record.Long), field(2, "note", record.String))
	f.set("shop_orders", &table.View{Schema: schema, Files: []table.FileView{f.seal("a.parquet", numbered(schema, 0, 2), 0)}, Hot: hot(rowSet(), numbered(schema, 2, 4))})
	return f
}

func TestOrdinarySQLIsAllowed(t *testing.T) {
	f := withOrders(t, Settings{})
	for sql, want := range map[string]string{
		"select sum(tarn.Shop_Orders.id) from TARN.SHOP_ORDERS; -- done":                                "[[6]]",
		"WITH shop_orders AS (FROM shop_orders WHERE id > 2), b AS (FROM shop_orders) SELECT id FROM B": "[[3]]",
		"WITH shop_orders AS (SELECT 0) SELECT count(*) FROM tarn.shop_orders":                          "[[3]]",
		"WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) FROM r":            "[[1] [2] [3]]",
		"WITH a AS (SELECT 1) FROM a UNION ALL SELECT (FROM a)":                                         "[[1] [1]]",
		"SELECT DISTINCT rank() OVER (ORDER BY id DESC) r FROM shop_orders ORDER BY r ASC LIMIT 2":      "[[1] [2]]",
		"FROM range(1), unnest([5]), (VALUES (1.50::DECIMAL(4,2))) LIMIT 100%":                          "[[0 5 1.50]]",
		"PIVOT (SELECT id FROM shop_orders) ON id IN (1, 9) USING count(*)":                             "[[1 0]]",
		"SELECT column_name FROM (DESCRIBE shop_orders)":                                                "[[id] [note]]",
		"SELECT count(*) FROM shop_orders USING SAMPLE 2 ROWS":                                          "[[2]]",
		"SELECT list_transform([1], lambda x: x + 1), DATE '2024-01-02', 'tarn_hot(1)', x'41' IS NULL":  "[[[2] 2024-01-02 tarn_hot(1) false]]",
		"SELECT TIMESTAMPTZ '2024-01-02 00:30:00+01'::DATE, 'infinity'::TIMESTAMP, TIME '24:00:00'":     "[[2024-01-01 infinity 24:00:00]]",
		"SELECT INTERVAL 3 DAY a, [1, 2]::INT[2] a, {'i': INTERVAL 1 HOUR}, NULL, 'b'::ENUM('b'); -- '": "[[3 days [1 2] [01:00:00] <nil> b]]",
		"SELECT -170141183460469231731687303715884105727, 18446744073709551615::UBIGINT, row(1, 'a')":   "[[-170141183460469231731687303715884105727 18446744073709551615 [1 a]]]",
	} {
		f.expect(sql, want)
	}
}

func TestSQLCanOnlyReadTables(t *testing.T) {
	f := withOrders(t, Settings{})
	f.expect("SELECT count(*) FROM shop_orders", "[[3]]")
	paths := strings.NewReplacer(
		"FILE", strings.ReplaceAll(filepath.Join(f.dir, "a.parquet"), "'", "''"),
		"OUT", strings.ReplaceAll(filepath.Join(f.dir, "out.csv"), "'", "''"))
	for _, sql := range []string{
		"COPY shop_orders TO 'OUT'", "ATTACH 'OUT'", "INSTALL json", "LOAD json", "SET VARIABLE x = 1", "SET threads = 1", "USE memory",
		"DROP VIEW shop_orders", "CREATE TABLE x (a INT)", "EXPLAIN DROP VIEW shop_orders", "EXPLAIN ANALYZE COPY shop_orders TO 'OUT'", "EXPLAIN FROM read_text('FILE')", "EXPLAIN EXPLAIN SELECT 1",
		"SET enable_external_access = true; FROM read_text('FILE')", "SET VARIABLE x = 1; SELECT 1", "SELECT 1; SET timeoutMs = 1", "SET TimeZone = 'CET'; SELECT 1",
		"RESET threads", "DESCRIBE FROM read_parquet('FILE')", "PRAGMA version", "CALL range(1)", "SHOW TABLES FROM system.main", "SHOW ALL TABLES",
		"SELECT 1; SELECT 2", "SELECT 1; DROP VIEW shop_orders",
		"WITH x AS (COPY shop_orders TO 'OUT') SELECT 1", "WITH x AS (INSERT INTO shop_orders VALUES (1, '') RETURNING *) FROM x",
		"WITH x AS (DELETE FROM shop_orders RETURNING *) FROM x",
		"FROM read_parquet('FILE')", "FROM read_text('FILE')", "FROM glob('FILE')", "FROM query('SELECT 1')", "FROM query_table('shop_orders')",
		"FROM duckdb_views()", "FROM tarn_hot(2)", "FROM range((SELECT count(*) FROM read_blob('FILE')))",
		"SELECT 1 ORDER BY (FROM read_text('FILE'))", "SUMMARIZE FROM read_parquet('FILE')",
		"SELECT TARN_LIVE(2, 0, 0)", "SELECT getvariable('x')", "SELECT system.main.current_setting('threads')",
		"SELECT ('threads').current_setting()", "SELECT json_serialize_plan('SELECT 1')", "SELECT pg_get_viewdef(1)", "SELECT setseed(0)",
	} {
		f.refuse(paths.Replace(sql), NotAllowed, "")
	}
	for _, sql := range []string{
		"FROM 'FILE'", "FROM a.parquet", "DESCRIBE 'FILE'", "FROM duckdb_views", "FROM system.information_schema.tables", "FROM memory.tarn.shop_orders",
		"WITH sqlite_master AS (FROM sqlite_master) FROM sqlite_master",
		"WITH RECURSIVE sqlite_master AS (FROM sqlite_master) FROM sqlite_master",
		"WITH RECURSIVE sqlite_master AS (FROM sqlite_master UNION FROM sqlite_master) FROM sqlite_master",
		"WITH a AS (FROM sqlite_master), sqlite_master AS (SELECT 1) FROM a",
		"FROM (WITH sqlite_master AS (SELECT 1) SELECT 1), sqlite_master",
		"(WITH sqlite_master AS (SELECT 1) SELECT 1) UNION SELECT 1 FROM sqlite_master",
		"WITH sqlite_master AS (SELECT 1) FROM main.sqlite_master",
		"WITH sqlite_master AS (SELECT 1) FROM tarn.sqlite_master",
		"WITH \"duc\u212Adb_views\" AS (SELECT 1) FROM duckdb_views", // Unicode folds the Kelvin sign to k; DuckDB does not.
	} {
		f.refuse(paths.Replace(sql), UnknownTable, "does not exist")
	}
	if entries, _ := os.ReadDir(f.dir); len(entries) != 1 {
		t.Errorf("the warehouse now holds %v", entries)
	}
}

// Macros expand after the check, so one that a new DuckDB brings could get round it.
func TestMacrosThatReadDuckDBAreDenied(t *testing.T) {
	f := withOrders(t, Settings{})
	f.expect("SELECT 1", "[[1]]")
	session, err := f.engine.db.Session(t.Context())
	f.must(err)
	defer session.Release()
	rows, err := session.Query(`SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type = 'macro'
		AND regexp_matches(macro_definition, 'duckdb_|pragma_|` + strings.Join(duck.DeniedFunctions, "|") + "')")
	f.must(err)
	defer rows.Close()
	macros, err := rows.All()
	if err != nil || len(macros) == 0 {
		t.Fatal(macros, err)
	}
	for _, macro := range macros {
		f.refuse("SELECT "+macro[0].(string)+"()", NotAllowed, "")
	}
}

func TestFilesOutsideReadDirsAreRefused(t *testing.T) {
	f := withOrders(t, Settings{})
	view := f.views["shop_orders"]()
	outside := filepath.Join(t.TempDir(), "a.parquet")
	f.must(os.Rename(view.Files[0].Location, outside))
	f.refuse("FROM shop_orders", Execution, "a.parquet")
	view.Files[0].Location = outside
	f.refuse("FROM shop_orders", Execution, "disabled by configuration")
}

func TestErrorsSayWhatToDo(t *testing.T) {
	f := withOrders(t, Settings{MaxResultSize: 1 << 20})
	f.refuse("SELECT 'é',\n'é' FORM t", Parse, "line 2, column 10")
	f.refuse(" -- nothing", Parse, "empty")
	f.refuse("SELECT 1\x00; DROP", Parse, "NUL")
	f.refuse("SELECT '\xff'", Parse, "UTF-8")
	f.refuse("SELECT "+strings.Repeat("1+", 5000)+"1", Parse, "")
	f.refuse("SELECT 1"+strings.Repeat(" ", MaxSQLBytes), TooLarge, "limit")
	f.refuse("FROM orders", UnknownTable, `did you mean "shop_orders"`)
	f.refuse("FROM shop_ordres", UnknownTable, `did you mean "shop_orders"`)
	f.refuse("FROM shop.orders", UnknownTable, `try "shop_orders"`)
	f.refuse("FROM people", UnknownTable, "the tables are shop_orders")
	f.refuse("SELECT nte FROM shop_orders", UnknownColumn, `"note"`)
	f.refuse("SELECT o.nte FROM shop_orders o", UnknownColumn, "nte")
	f.refuse("SELECT nosuch(1)", Invalid, "nosuch")
	f.refuse("SELECT $1", Invalid, "parameters")
	f.refuse("SELECT note::INT FROM shop_orders", Execution, "note-")
	f.refuse("SELECT if(range < 999999, 1, error('late')) FROM range(1000000) WHERE range % 100 = 99", Execution, "late")
	f.refuse("FROM range(100000000000)", TooLarge, "query.max_result_size")
	f.refuse("SET timeoutMs = 9000;\nSET é = 'é'; EXPLAIN SELECT 1 FORM t OPTION(a = 1)", Parse, "line 2, column 36")
	f.expect("SELECT count(*) FROM shop_orders", "[[3]]")
}

const endless = "SELECT sum(hash(range)) FROM shop_orders, range(1000000000000)"

func TestTimeoutInterrupts(t *testing.T) {
	withOrders(t, Settings{Timeout: unit.Duration(100 * time.Millisecond)}).refuse(endless, Timeout, "query.timeout")
}

func TestCancelAndCloseInterrupt(t *testing.T) {
	f := withOrders(t, Settings{})
	view := f.views["shop_orders"]()
	ctx, cancel := context.WithCancel(t.Context())
	f.views["shop_orders"] = func() *table.View { cancel(); return view }
	_, err := f.engine.Query(ctx, endless)
	if e, ok := errors.AsType[*Error](err); !ok || e.Reason != Canceled {
		t.Errorf("got %v, want a cancellation", err)
	}
	f.expect("SELECT count(*) FROM shop_orders", "[[3]]")

	f.views["shop_orders"] = func() *table.View { go f.engine.Close(); return view }
	f.refuse(endless, Canceled, "shutting down")
	f.refuse("SELECT 1", Canceled, "shutting down")
}
