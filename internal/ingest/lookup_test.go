package ingest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/transform"
)

var lookupSeed = flag.Uint64("lookup.seed", 1, "the seed of the changes and queries that lookups are tested with")

// checkIndex requires a view's index to find, of a segment's rows, just the live ones.
// It has the keys of all those rows, from first on, and located picks that segment's answer.
func (s *site) checkIndex(view *table.View, arrays []arrow.Array, first int, deleted record.RowSet, located func(*table.Found) []int) error {
	var keys []arrow.Array
	for _, f := range view.Key {
		keys = append(keys, arrays[record.ByID(view.Schema.Fields(), f)])
	}
	found := view.Index.Find(s.t.Context(), keys)
	if found == nil {
		return errors.New("the key index does not answer")
	}
	rows := located(found)
	for row := first; row < first+keys[0].Len(); row++ {
		if _, has := slices.BinarySearch(rows, row); has == deleted.Has(row) {
			return fmt.Errorf("the key index finds row %d: %t; it is deleted: %t", row, has, has)
		}
	}
	return nil
}

// unindexed are an ingester's tables without their key indexes.
type unindexed struct{ *ingest.Ingester }

func (u unindexed) View(ctx context.Context, name string, shard int) (*table.View, error) {
	view, err := u.Ingester.View(ctx, name, shard)
	if err == nil {
		view.Index = nil
	}
	return view, err
}

// answer returns a query's sorted rows or its error, and the rows that it read.
func answer(ctx context.Context, e *query.Engine, r query.Request) (string, int64) {
	r.User = access.Anyone()
	c, err := e.Start(ctx, r)
	if err != nil {
		return "error", 0
	}
	defer c.Close()
	var rows []string
	for {
		chunk, err := c.Next()
		if err != nil {
			return "error", 0
		} else if chunk == nil {
			slices.Sort(rows)
			return strings.Join(rows, "\n"), c.Stats().RowsRead
		}
		for _, row := range chunk.Values() {
			rows = append(rows, fmt.Sprint(row))
		}
	}
}

// lookups are queries in which each @ is a test for some key. Those that are indexed must read no more rows than they name.
var lookups = []struct {
	sql     string
	indexed bool
}{
	{"FROM t WHERE @", true},
	{"SELECT v, tags FROM t WHERE @ OR @ OR @", true},
	{"SELECT count(*) FROM t WHERE (@ OR @) AND v % 2 = 0", true},
	{"SELECT t FROM t WHERE @", true},
	{"SELECT x.to_json(), x.place.city FROM tarn.t x WHERE @", true},
	{"SELECT #2, #3 FROM t WHERE @", true},
	{"SELECT COLUMNS('^(v|late)$') FROM t WHERE @", true},
	{"SELECT place.city.upper() FROM t WHERE @ ORDER BY v", true},
	{"SELECT 1 FROM (SELECT a FROM t WHERE @) JOIN (SELECT a FROM t WHERE @) USING (a)", true},
	{"SELECT v, (SELECT max(n) FROM range(9) r(n) WHERE n < v % 9) FROM t WHERE @", true},
	{"SELECT v, _table, _source_offset FROM every WHERE @ UNION ALL SELECT v, '', 0 FROM t WHERE @", true},
	{"FROM t WHERE @ AND @", true},
	{"SELECT count(*) FROM t NATURAL JOIN (VALUES (0), (1), (2)) n(v) WHERE @", false},
	{"SELECT v, (SELECT count(*) FROM t) FROM t WHERE @", false},
	{"SELECT count(*) FROM t WHERE NOT (@)", false},
	{"SELECT v FROM t WHERE @ OR v < 3", false},
	{"SELECT count(*), count(v) FROM range(2) LEFT JOIN t ON @", true},
	{"SELECT count(*), count(range) FROM t LEFT JOIN range(2) ON @", false},
}

func TestLookupsAgreeWithScans(t *testing.T) {
	const keys = 3000
	text := func(format string) func(int) string {
		return func(n int) string { return fmt.Sprintf(format, n*7919%keys) }
	}
	for name, c := range map[string]struct {
		types map[string]string // The key is these, of a and b.
		value func(n int) string
		// odd are conditions on a, given a value, that compare it in some other way.
		odd []string
	}{
		"text":      {map[string]string{"a": "string"}, text("Ké%d"), []string{"a = lower('%s') COLLATE NOCASE", "a COLLATE NOCASE = lower('%s')", "a IN ('%s', NULL)"}},
		"uuid":      {map[string]string{"a": "uuid"}, text("f%07x-0000-4000-8000-00000000000a"), []string{"a = upper('%s')::UUID", "a = '{%s}'", "a = '%s'::VARCHAR"}},
		"int":       {map[string]string{"a": "int"}, text("-%d"), []string{"a = %s", "a = %s + 4294967296", "a = %s.0", "a = %s.4", "a = '%s.4'", "a = %s::DOUBLE"}},
		"decimal":   {map[string]string{"a": "decimal(9,2)"}, text("%d.50"), []string{"a = %s", "a = %s0", "a = %s1", "a = '%s1'"}},
		"composite": {map[string]string{"a": "timestamp", "b": "long"}, text("2024-01-02T03:04:05.%06d"), []string{"a = '%s'", "a::DATE = '%s' AND b = 1", "a = '%s'::TIMESTAMPTZ AND b IN (0, 1)"}},
	} {
		if testing.Short() && name != "text" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atSite(t, 1, func(s *site) {
				r, dir := rand.New(rand.NewPCG(*lookupSeed, 0)), s.t.TempDir()
				s.settings.Table.Columns, s.settings.Table.Key = transform.Types{}, slices.Sorted(maps.Keys(c.types))
				for column, typeName := range c.types {
					var declared transform.Type
					s.must(declared.UnmarshalText([]byte(typeName)))
					s.settings.Table.Columns[column] = declared
				}
				catalog := s.world.Catalog(nil)
				catalog.Files = store.Local{Disk: store.OS{}}
				// The pool is too small for the index.
				p := s.startWithin(iceberg.New(catalog, catalog.Files, dir), 1<<30, table.NewIndexPool(s.t.TempDir(), 1))
				options := query.Options{Settings: query.Settings{LogicalTables: query.LogicalTables{"every": {"*"}}}, ReadDirs: []string{dir}, Reserved: p.Reserved}
				indexed, scanning := query.New(p, options), query.New(unindexed{p.Ingester}, options)
				defer indexed.Close()
				defer scanning.Close()

				change := func(n int, more string) {
					key := fmt.Sprintf(`"a":%q`, c.value(n))
					if len(c.types) > 1 {
						key += fmt.Sprintf(`,"b":%d`, n%2)
					}
					m := message{key: "{" + key + "}", value: fmt.Sprintf(`{%s,"v":%d,"tags":[%d],"place":{"city":"c%d"}%s}`, key, r.IntN(99), n, n, more)}
					if r.IntN(8) == 0 {
						m.value = ""
					}
					s.post(m)
				}
				test := func() string {
					n := r.IntN(keys)
					if len(c.types) > 1 {
						return fmt.Sprintf("(b = %d AND a = '%s')", n%2, c.value(n))
					}
					return fmt.Sprintf("a = '%s'", c.value(n))
				}
				answered := 0
				compare := func(request query.Request, mostRows int64) {
					got, read := answer(s.t.Context(), indexed, request)
					want, _ := answer(s.t.Context(), scanning, request)
					if answered += min(len(want), 1); got != want || read > mostRows || got == "error" {
						s.t.Errorf("seed %d: %s %v read %d rows\n got %s\nwant %s", *lookupSeed, request.SQL, request.Params, read, got, want)
					}
				}
				for n := range keys {
					change(n, "")
				}
				asked := 0
				for round, step := range []func(){func() { s.commit(p) }, func() { s.compact(p) }, func() { s.commit(p) }} {
					synctest.Wait()
					step()
					for range keys / 3 {
						change(r.IntN(keys), strings.Repeat(`,"late":true`, round/2))
					}
					pass(time.Second)
					for range len(lookups) / 3 {
						l := lookups[asked]
						asked++
						sql, mostRows := l.sql, int64(keys)
						for strings.Contains(sql, "@") {
							sql = strings.Replace(sql, "@", test(), 1)
						}
						if l.indexed {
							mostRows = 3
						}
						compare(query.Request{SQL: sql}, mostRows)
					}
					compare(query.Request{SQL: "FROM t WHERE " + test() + strings.Repeat(" OR "+test(), 2)}, 2)
				}
				for _, odd := range c.odd {
					compare(query.Request{SQL: "FROM t WHERE " + fmt.Sprintf(odd, c.value(r.IntN(keys)))}, keys)
				}
				many := make([]string, 200)
				for i := range many {
					many[i] = test()
				}
				compare(query.Request{SQL: "FROM t WHERE " + strings.Join(many, " OR ")}, keys)
				params := []query.Param{{Text: c.value(2)}, {Text: c.value(4)}}
				compare(query.Request{SQL: "FROM t WHERE a IN ($1, $2)" + strings.Repeat(" AND b = 0", len(c.types)-1), Params: params}, 2)
				if len(c.types) > 1 {
					for _, where := range []string{"(a, b) IN (('%s'::TIMESTAMP, 0), ('%s'::TIMESTAMP, 1))", "(b, a) = (0, '%s'::TIMESTAMP) OR (b, a) = (1, '%s'::TIMESTAMP)"} {
						compare(query.Request{SQL: "FROM t WHERE " + fmt.Sprintf(where, c.value(6), c.value(7))}, 2)
					}
				} else {
					compare(query.Request{SQL: fmt.Sprintf("FROM t WHERE (a, 1) IN (('%s', 1), ('%s', 2))", c.value(6), c.value(7))}, 2)
					compare(query.Request{SQL: fmt.Sprintf("FROM t WHERE (a, late) IN (('%s', NULL), ('%s', true))", c.value(6), c.value(7))}, 2)
				}
				if answered < len(lookups) {
					s.t.Errorf("only %d queries had rows", answered)
				}
			})
		})
	}
}
