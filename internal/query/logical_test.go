package query

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func (f *fixture) fill(name, rowsJSON string, fields ...arrow.Field) {
	schema := schemaOf(fields...)
	f.set(name, &table.View{Schema: schema, Hot: hot(rowSet(), f.batch(schema, rowsJSON))})
}

func regionalOrders(t *testing.T) *fixture {
	f := newFixture(t, Settings{LogicalTables: LogicalTables{
		"orders": {"ORDERS_US", "orders_*"}, "broken": {"orders_eu", "notes"}, "early": {"orders_eu", "secret"}, "none": {"x*"}, "Clash": {"notes"},
	}})
	f.engine.options.Reserved = func(name string) bool { return strings.HasSuffix(name, "__reingest") }
	f.fill("orders_us", `[{"id": 1, "total": "1.5", "at": "2024-01-02", "to": {"zip": 1}, "tags": [1]}]`,
		field(1, "id", record.Int), field(2, "total", record.Decimal(3, 1)), field(3, "at", record.Date),
		field(4, "to", record.StructOf(field(5, "zip", record.Int))), field(6, "tags", listOf(7, record.Int)))
	f.fill("orders_eu", `[{"ID": 5000000000, "vat": true, "total": "2.25", "at": "2024-01-03T04:00:00", "to": {"city": "Oslo"}, "tags": [0.5], "_table": 7}]`,
		field(1, "vat", record.Bool), field(2, "ID", record.Long), field(3, "total", record.Decimal(3, 2)), field(4, "at", record.Timestamp),
		field(5, "to", record.StructOf(field(6, "city", record.String))), field(7, "tags", listOf(8, record.Double)), field(9, "_table", record.Int))
	f.fill("orders_eu__reingest", `[{"id": 9}]`, field(1, "id", record.Int))
	f.fill("notes", `[{"id": "a"}]`, field(1, "id", record.String))
	f.fill("clash", `[]`, field(1, "id", record.Int))
	return f
}

func TestLogicalTableIsTheUnionByName(t *testing.T) {
	f := regionalOrders(t)
	f.expect("FROM orders ORDER BY id",
		"[[1 1.50 2024-01-02T00:00:00 [1 <nil>] [1] <nil> <nil> orders_us] [5000000000 2.25 2024-01-03T04:00:00 [<nil> Oslo] [0.5] true 7 orders_eu]]")
	f.expect("SELECT count(*) FROM tarn.Orders", "[[2]]")
	f.expect("WITH orders_us AS (SELECT 3 AS id) SELECT sum(id) FROM orders JOIN orders_us USING (id)", "[[<nil>]]")
	described, err := f.engine.Query(f.Context(), "FROM orders")
	f.must(err)
	info, err := f.engine.Table(f.Context(), access.Anyone(), "orders")
	f.must(err)
	for i, c := range described.Columns {
		if got := info.Columns[i]; got.Name != c.Name || got.SQLType != c.SQLType {
			t.Errorf("the catalog has %s %s, and a query %s %s", got.Name, got.SQLType, c.Name, c.SQLType)
		}
	}

	pins, view := 0, f.views["orders_us"]
	f.views["orders_us"] = func() *table.View { pins++; return view() }
	if f.expect("SELECT count(*) FROM orders JOIN orders_us USING (id)", "[[1]]"); pins != 1 {
		t.Errorf("a part that is named too was pinned %d times", pins)
	}
	f.fill("orders_uk", `[{"id": 2, "stamp": "x"}]`, field(1, "id", record.Int), field(2, "stamp", record.String))
	f.expect("SELECT id, stamp FROM orders WHERE id < 3 ORDER BY id", "[[1 <nil>] [2 x]]")

	f.refuse("FROM broken", Invalid, `column "id" is string in its part "notes", and long in another`)
	f.refuse("FROM early", Invalid, `its part "secret" does not exist`)
	f.refuse("FROM none", Invalid, "has no parts yet")
	f.refuse("FROM clash", Invalid, "names both a table and a logical table")
}

func TestReadersSeeOnlyTheirTables(t *testing.T) {
	f := regionalOrders(t)
	reader := &access.User{Role: access.Reader, Tables: []string{"orders", "early", "*_us"}}
	ask := func(user *access.User, sql string) string {
		c, err := f.engine.Start(f.Context(), Request{SQL: sql, User: user})
		if e, failed := errors.AsType[*Error](err); failed {
			return e.Message
		}
		defer c.Close()
		chunk, err := c.Next()
		f.must(err)
		return fmt.Sprint(chunk.Values(), c.Stats().Tables)
	}
	for _, c := range [][2]string{
		{"SELECT count(id) FROM orders", "[[2]] [orders]"},
		{"SELECT _table_ FROM orders ORDER BY id", "[[orders_us] [orders]] [orders]"},
		{"SELECT count(id) FROM orders WHERE _table_ = 'orders_eu'", "[[0]] [orders]"},
		{"SELECT count(id) FROM orders WHERE _table_ = 'orders'", "[[1]] [orders]"},
		{"FROM orders_eu", `table "orders_eu" does not exist; did you mean "orders_us"?`},
		{"FROM orders, orders_eu", `table "orders_eu" does not exist; did you mean "orders_us"?`},
		{"FROM notes", `table "notes" does not exist; the tables are early, orders, orders_us`},
		{"FROM note", `table "note" does not exist; the tables are early, orders, orders_us`},
		{"FROM early", `logical table "early": one of its parts does not exist; wait for its first record, or correct query.logical_tables`},
	} {
		if got := ask(reader, c[0]); got != c[1] {
			t.Errorf("%s:\n got %s\nwant %s", c[0], got, c[1])
		}
	}
	for _, explain := range []string{"EXPLAIN", "EXPLAIN ANALYZE"} {
		if got := ask(reader, explain+" FROM orders WHERE id > 0"); strings.Contains(got, "orders_eu") || !strings.Contains(got, "orders_us") {
			t.Errorf("%s gave %s", explain, got)
		}
	}
	if got := ask(nil, "FROM orders"); !strings.Contains(got, "there are no tables") {
		t.Errorf("nobody got %s", got)
	}
	infos, err := f.engine.Catalog(f.Context(), reader)
	f.must(err)
	var got []string
	for _, info := range infos {
		got = append(got, fmt.Sprint(info.Name, " ", len(info.Columns), info.Parts))
	}
	if want := "early 0 [], orders 8 [orders_us], orders_us 5 []"; strings.Join(got, ", ") != want {
		t.Errorf("the catalog is %q, want %s", got, want)
	}
}

func TestLogicalTablesSkipFilesAndCountWhatTheyRead(t *testing.T) {
	f := newFixture(t, Settings{LogicalTables: LogicalTables{"both": {"u", "t"}}})
	schema := schemaOf(field(1, "id", record.Int), field(2, "total", record.Decimal(3, 1)))
	f.stored().add("", f.batch(schema, `[{"id": 1, "total": "1.3"}, {"id": 2, "total": "1.3"}]`), f.batch(schema, `[{"id": 3, "total": "2.0"}]`))
	f.fill("u", `[{"id": 4, "total": "0.25", "vat": true}]`, field(1, "vat", record.Bool), field(2, "total", record.Decimal(3, 2)), field(3, "id", record.Long))
	// After the answer come the segments, those that are hot, those that were read, and their rows.
	for sql, want := range map[string]string{
		`SELECT count(*) FROM "both"`:                       "[[4]] 3 1 0 0",
		`SELECT sum(id) FROM "both"`:                        "[[10]] 3 1 3 4",
		`SELECT sum(id) FROM "both" WHERE id > 2`:           "[[7]] 3 1 2 2",
		`SELECT sum(id) FROM "both" WHERE total > '1.25'`:   "[[6]] 3 1 3 4",
		`SELECT sum(id) FROM "both" WHERE vat`:              "[[4]] 3 1 1 1",
		`SELECT sum(id) FROM "both" WHERE vat IS NULL`:      "[[6]] 3 1 3 4",
		`SELECT sum(id) FROM "both" WHERE _table = 'u'`:     "[[4]] 3 1 1 1",
		`SELECT sum(id) FROM "both" WHERE _table <> 'u'`:    "[[6]] 3 1 3 4",
		`SELECT sum(t.id) FROM "both" b, t WHERE b.id = 3`:  "[[6]] 3 1 3 4",
		`SELECT sum(id) FROM "both" WHERE id = 50000000000`: "[[<nil>]] 3 1 1 1",
	} {
		c, err := f.engine.Start(f.Context(), Request{SQL: sql, User: access.Anyone()})
		f.must(err)
		chunk, err := c.Next()
		f.must(err)
		s := c.Stats()
		if got := fmt.Sprint(chunk.Values(), s.Segments, s.HotSegments, s.SegmentsRead, s.RowsRead); got != want || s.TableRows != 4 {
			t.Errorf("%s: got %s of %d rows, want %s", sql, got, s.TableRows, want)
		}
		c.Close()
	}
}

func TestLogicalTablesAreValidated(t *testing.T) {
	for want, tables := range map[string]LogicalTables{
		"only letters":       {"a.b": {"t"}},
		"differ only in":     {"a": {"t"}, "A": {"t"}},
		"has no parts":       {"a": {}},
		"nor a glob":         {"a": {"t["}},
		"a logical table to": {"a": {"B"}, "b": {"t"}},
	} {
		if err := tables.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", tables, err, want)
		}
	}
}

// history is tables that never change, and cannot be read before a time.
type history struct {
	*fixture
	since map[string]lake.TooEarly
}

func (h history) ViewAt(ctx context.Context, name string, at time.Time) (*table.View, error) {
	if at.Before(h.since[name].Earliest) {
		return nil, h.since[name]
	}
	return h.View(ctx, name, 0)
}

func TestAsOfLeavesOutYoungerParts(t *testing.T) {
	f := regionalOrders(t)
	year := func(n int) time.Time { return time.Date(n, 1, 1, 0, 0, 0, 0, time.UTC) }
	since := map[string]lake.TooEarly{"orders_us": {Earliest: year(2024)}, "orders_eu": {Earliest: year(2022)}}
	f.Tables = history{f, since}
	f.expect("SET asOf = '2025-01-01'; SELECT count(*) FROM orders", "[[2]]")
	f.expect("SET asOf = '2023-01-01'; SELECT id FROM orders WHERE id > 0", "[[5000000000]]")
	f.refuse("SET asOf = '2023-01-01'; FROM orders, orders_us", Invalid, `table "orders_us" cannot be read as of 2023`)
	f.refuse("SET asOf = '2021-01-01'; FROM orders", Invalid, "first commit; the earliest time possible is 2022")
	since["orders_us"] = lake.TooEarly{Earliest: year(2024), Expired: true}
	f.refuse("SET asOf = '2023-01-01'; FROM orders", Invalid, "have expired")
}
