package query

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func TestAReaderReachesOnlyTheirTables(t *testing.T) {
	f, schema := withOrders(t, Settings{}), schemaOf(field(1, "salary", record.String))
	f.set("shop_payroll", &table.View{Schema: schema, Files: []table.FileView{f.seal("b.parquet", numbered(schema, 0, 2))}})
	ask := func(sql string, params ...string) string {
		f.expect("SELECT min(salary) FROM shop_payroll", "[[salary-0]]") // Which leaves its view in the one session.
		r := withParams(sql, params...)
		r.User = &access.User{Name: "ann", Role: access.Reader, Tables: []string{"shop_orders"}}
		_, describeErr := f.engine.Describe(t.Context(), r)
		result, err := f.engine.collect(t.Context(), r)
		if err != nil {
			return fmt.Sprint("error: ", err, "; ", describeErr)
		}
		return fmt.Sprint(result.Rows)
	}
	// A hidden table must be just like one that does not exist.
	for _, sql := range []string{
		"FROM NAME", "SELECT count(*) FROM tarn.NAME", "DESCRIBE NAME", "SUMMARIZE NAME", "SHOW NAME", "TABLE NAME", "FROM 'NAME'", "DESCRIBE FROM NAME",
		"EXPLAIN FROM NAME", "EXPLAIN ANALYZE FROM NAME", "SET timeoutMs = 9000; FROM NAME", "SET x = (FROM NAME); SELECT 1",
		"SELECT (FROM NAME LIMIT 1)", "FROM shop_orders, LATERAL (FROM NAME)", "FROM range((SELECT count(*) FROM NAME))", "PIVOT NAME ON x IN ('a')",
		"WITH NAME AS (FROM NAME) FROM NAME", "FROM (WITH NAME AS (SELECT 1) SELECT 1), NAME", "WITH NAME AS (SELECT 1) FROM tarn.NAME",
		"FROM query_table('NAME')", "FROM query('FROM NAME')", "FROM NAME()", "SELECT NAME FROM shop_orders", "SELECT NAME.* FROM shop_orders",
		"SELECT NULL::NAME", "SELECT NAME(1)", "FROM tarn_session_1.tarn.NAME",
	} {
		hidden, absent := ask(strings.ReplaceAll(sql, "NAME", "shop_payroll")), ask(strings.ReplaceAll(sql, "NAME", "shop_payrolx"))
		if !strings.HasPrefix(hidden, "error") || strings.Contains(absent, "payroll") || hidden != strings.ReplaceAll(absent, "payrolx", "payroll") {
			t.Errorf("%s\nhidden: %s\nabsent: %s", sql, hidden, absent)
		}
	}
	for _, sql := range []string{"FROM $1", "FROM query_table($1)", "DESCRIBE $1", "SELECT salry FROM shop_orders WHERE note = $1"} {
		if got := ask(sql, "=shop_payroll"); !strings.HasPrefix(got, "error") || strings.Contains(got, "salary") {
			t.Errorf("%s: got %s", sql, got)
		}
	}
	if got := ask("SHOW TABLES"); got != "[[shop_orders]]" {
		t.Errorf("SHOW TABLES: got %s", got)
	}

	// Even without the check, the view would not be there.
	session, err := f.engine.db.Session(t.Context())
	f.must(err)
	defer session.Release()
	if _, err := session.Prepare("FROM shop_payroll"); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("got %v", err)
	}
}

func TestSetChangesNothingInDuckDB(t *testing.T) {
	f := withOrders(t, Settings{})
	f.expect("SET default_order = 'DESC'; SELECT id FROM shop_orders ORDER BY id", "[[1] [2] [3]]")
	session, err := f.engine.db.Session(t.Context())
	f.must(err)
	defer session.Release()
	if _, err := session.Query("SET enable_external_access = true"); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("got %v", err)
	}
}

func TestExplainAndDescribe(t *testing.T) {
	f := withOrders(t, Settings{})
	view := f.views["shop_orders"]()
	view.Key = []arrow.Field{view.Schema.Field(0)}
	f.expect("DESCRIBE tarn.shop_orders;", "[[id BIGINT YES PRI <nil> <nil>] [note VARCHAR YES <nil> <nil> <nil>]]")
	f.expect("show tables", "[[shop_orders]]")
	for _, explain := range []string{"EXPLAIN", "explain plan for", "EXPLAIN ANALYZE"} {
		plan := f.answer(explain + " SELECT note, count(*) FROM shop_orders WHERE id > 0 GROUP BY 1")
		for _, want := range []string{"Tables: shop_orders (3 rows)", "Data files: 1 read, 0 skipped", "GROUP_BY", "SCAN files", "SCAN memory", "shop_orders.id > 0"} {
			if !strings.Contains(plan, want) {
				t.Errorf("no %q in %s", want, plan)
			}
		}
		for _, leak := range []string{"tarn_", "parquet", "/", "file_index"} {
			if strings.Contains(strings.ToLower(plan), leak) {
				t.Errorf("%q in %s", leak, plan)
			}
		}
		if ran := strings.Contains(plan, " ms)"); ran != strings.Contains(explain, "ANALYZE") {
			t.Errorf("%s: got %s", explain, plan)
		}
	}
}

func TestWhatDuckDBDoesNotCountIsBounded(t *testing.T) {
	f := newFixture(t, Settings{})
	nest := func(open, end string, n int) string {
		return "SELECT " + strings.Repeat(open, n) + "1" + strings.Repeat(end, n)
	}
	for sql, want := range map[string]string{
		"SELECT 1 IN (1" + strings.Repeat(",1", maxTokens/2) + ")": "words and signs",
		"SELECT a" + strings.Repeat(".a", maxNameParts):            "parts",
		nest("nullif(", ", 2)", 13):                                "repeat their arguments",
		"SELECT repeat(repeat('ab', 10_000), 100 * 100)":           "repeat would",
		"SELECT lpad('a', 1e8::INT, 'b')":                          "lpad would",
		"SELECT printf('%-100000000d', 1)":                         "printf would",
		"SELECT format('{:>100000000}', 1)":                        "format would",
		"SELECT list_resize([1], 5000000)":                         "list_resize would",
		"SELECT len(range(5000000))":                               "range would",
		"FROM unnest(generate_series(1, 10000000, 2))":             "generate_series would",
	} {
		f.refuse(sql, TooLarge, want)
	}
	doubled := "SELECT 1 a0"
	for i := range 13 {
		doubled += fmt.Sprintf(", a%d + a%[1]d a%d", i, i+1)
	}
	f.refuse(doubled, TooLarge, "aliases")
	_, err := f.engine.collect(t.Context(), withParams("SELECT repeat('a', $1)", "INTEGER=100000000"))
	f.failed("a parameter", err, TooLarge, "repeat would")
	f.refuse(nest("(", ")", 2000), Parse, "nested too deeply")
	f.expect(nest("abs(", ")", 50), "[[1]]")
	f.expect("SELECT range(5000000, 5000002), range(0, 10000000, 5000000) FROM range(5000000000) LIMIT 1", "[[[5000000 5000001] [0 5000000]]]")
}

func TestRunawayMemoryStopsTheQueriesThatRanMeanwhile(t *testing.T) {
	f := newFixture(t, Settings{})
	if _, ok := nativeBytes(); ok != (runtime.GOOS == "linux") {
		t.Error("the process's memory is not known")
	}
	before := f.start(withParams("SELECT 1"))
	f.engine.checkGrowth(0)
	f.engine.checkGrowth(1 << 40)
	_, err := before.Next()
	f.failed("before", err, TooLarge, "memory.limit")
	f.expect("SELECT 1", "[[1]]")
}

func TestSpillIsBounded(t *testing.T) {
	e := New(nil, Options{Settings: Settings{MaxSpillSize: 1 << 20}, MemoryBytes: 48 << 20, TempDir: t.TempDir()})
	defer e.Close()
	const sql = "SELECT hash(range), range FROM range(6000000) ORDER BY 1 OFFSET 5999999"
	_, err := e.Query(t.Context(), sql)
	(&fixture{TB: t}).failed(sql, err, TooLarge, "query.max_spill_size")
}
