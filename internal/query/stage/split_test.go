package stage_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/stage"
)

var seed = flag.Uint64("seed", 1, "deals the rows, and generates the queries")

// edges has NULL in every column but id, and names that the stages use too.
const edges = `SELECT i AS id, nullif(i % 4, 3)::INTEGER AS g, ['a', 'B', 'b', 'some longer text', NULL][i % 5 + 1] AS s,
	if(i % 7 = 0, NULL, i * 37 % 101 - 50) AS n, if(i % 9 = 0, NULL, 9223372036854775807 - i) AS big,
	if(i % 6 = 0, NULL, i * 1.37 - 20)::DECIMAL(9,2) AS d, nullif(0.05, i % 8 * 0.05)::DECIMAL(15,2) AS rate, (i * 123456789012345678901234)::DECIMAL(38,10) AS wide,
	['NaN', 'inf', '1.5', NULL, '-2'][i % 5 + 1]::DOUBLE AS f, nullif(i / 4, 1)::FLOAT AS r, nullif(i % 3, 2) = 1 AS b, NULL::INTEGER AS nothing,
	TIMESTAMPTZ '2024-01-01' + to_hours(nullif(i, 5) * 7) AS "at", DATE '2024-02-27' + nullif(i % 6, 5)::INTEGER AS day,
	if(i % 11 = 0, NULL, {x: i % 3, "Y z": [i % 2]}) AS st, [i % 2, NULL][:i % 3] AS l, '{"k": ' || i % 3 || '}' AS j, i % 2 AS c1, i % 3 AS a1, i % 5 AS "Odd ""one"""
	FROM range(60) AS numbers(i)`

const splitCases = `
SELECT count(*), count(n), count(nothing), count(1), count_if(b), sum(n), sum(big), sum(d), sum(wide), sum(r), sum(f), sum(b), sum(nothing) FROM t
SELECT avg(n), avg(big), mean(d), avg(wide), avg(r), avg(f), avg(nothing), avg(-rate), avg(rate) = 0.05, avg(d)::DECIMAL(9,1) FROM t
SELECT min(s), max(s), min(f), max(f), max(d), min("at"), max(day), max(st), min(l), max(md5(s)::UUID), min(g::TINYINT), bool_and(b), bool_or(b), bool_or(nothing > 1) FROM t
SELECT count(*) FILTER (b), sum(d) FILTER (WHERE n > 99), avg(n) FILTER (g = 1), count(DISTINCT s) FILTER (WHERE g = 0 AND id < 9), count(*) FILTER (false) FROM t
SELECT count(DISTINCT s), count(DISTINCT f), sum(DISTINCT g), avg(DISTINCT d), max(DISTINCT n), count(*), sum(g), count(DISTINCT 1), count(DISTINCT st) FROM t
SELECT g, count(DISTINCT g), count(DISTINCT n % 5), count(*), avg(d) FROM t GROUP BY g ORDER BY g
SELECT max("at") - min("at"), round(sum(d) / count(*), 1), CASE WHEN min(n) < 0 THEN 'below' END, 'text', 1, NULL, [min(n), max(n)] FROM t
SELECT count(*), count(*), sum(n) AS x, sum(n) AS x, sum(n) AS "a ""b" FROM tarn.t
SELECT sum(n) AS total, total * 2 AS twice, twice + count(*) FROM t HAVING total < 1000 OR total IS NULL
SELECT 1 FROM t HAVING count(*) = 0
SELECT 1 FROM t ORDER BY count(*)
SELECT count(*) FROM t GROUP BY ()
SELECT 'a', count(*) FROM t GROUP BY 1
SELECT 'a', count(*) FROM t GROUP BY ALL
SELECT NULL AS k, 1 AS one, round(sum(d), 2) FROM t GROUP BY k, one ORDER BY one
SELECT typeof(n), count(*) FROM t GROUP BY ALL
SELECT s, g + 1 AS h, sum(n) + g, count(*) FROM t GROUP BY s, g ORDER BY ALL DESC NULLS FIRST
SELECT upper(S) AS u, count(*) FROM t AS "X y" WHERE u <> 'A' GROUP BY UPPER("x Y".s) ORDER BY upper(s) || 'x'
SELECT g % 2 AS g, count(*) FROM t GROUP BY g ORDER BY g, 2, t.g
SELECT g % 2 AS g, count(*) FROM t GROUP BY 1 ORDER BY g DESC
SELECT g AS s, s AS g, sum(n) AS n FROM t GROUP BY ALL HAVING sum(n) > -99 ORDER BY s, g, sum(n)
SELECT g AS g, sum(d) FROM t GROUP BY 1 HAVING g > 0 ORDER BY -g
SELECT g, id % 2, count(*) AS c FROM t GROUP BY ALL HAVING g > 0 AND c > 1 ORDER BY ALL
SELECT count(*) FROM t GROUP BY g, b HAVING g IS NOT NULL AND max(id) > 50 ORDER BY min(id) DESC LIMIT 3 OFFSET 1
SELECT f, st, l, j->'k', count(*) FROM t WHERE id < 20 GROUP BY ALL ORDER BY ALL OFFSET 2
SELECT st.x, t.st."Y z"[1] AS y, j->>'k', sum(st.x) FROM t GROUP BY ALL ORDER BY st.x, y, 3
SELECT date_trunc('day', "at") AS bucket, extract(month FROM day), count(*) FROM t WHERE "at" < '2024-01-09'::DATE + INTERVAL 1 DAY GROUP BY 1, 2 ORDER BY 1, 2
SELECT a1 AS c1, c1 AS a1, sum("Odd ""one""") AS c2 FROM t WHERE c1 = 1 OR a1 = 1 GROUP BY 1, 2 ORDER BY c2, c1, a1
SELECT g FROM t GROUP BY g ORDER BY g LIMIT 0
SELECT DISTINCT g, b, 'x' FROM t ORDER BY g DESC, 2 LIMIT 5
SELECT DISTINCT 1 FROM t
SELECT DISTINCT count(*) > 4 FROM t GROUP BY g, s ORDER BY 1
SELECT DISTINCT g FROM t GROUP BY g, s ORDER BY 1
SELECT count(*) FROM t WHERE NOT (n NOT BETWEEN -9 AND 9 OR s NOT IN ('a', 'it''s')) IS DISTINCT FROM -(-n) ^ 2 > 1e1 AND s NOT ILIKE '_\%' ESCAPE '\'
SELECT * FROM t ORDER BY n DESC NULLS FIRST, id LIMIT 9 OFFSET 4
SELECT x.* EXCLUDE (ID, st), id + 1 FROM t AS x WHERE b ORDER BY 3, x.id DESC LIMIT 5
SELECT -id AS id, s FROM t ORDER BY id LIMIT 3
SELECT -id AS id, s FROM t ORDER BY t.id LIMIT 3
SELECT 7 AS k, n + 1 AS m, m * 2, NULL FROM t WHERE m > 0 ORDER BY k, -m, id LIMIT 70
SELECT s, s, f FROM t ORDER BY ALL DESC LIMIT 13
SELECT id FROM t ORDER BY id LIMIT 0
SELECT id FROM t ORDER BY id LIMIT 5 OFFSET 58
SELECT 1 FROM t LIMIT 7 OFFSET 55
SELECT g FROM t WHERE g = 1 LIMIT 4`

const wholeCases = `
SELECT 1
SELECT id FROM t ORDER BY id
SELECT id FROM t ORDER BY id OFFSET 3
SELECT id FROM t ORDER BY id LIMIT 10%
SELECT id FROM t ORDER BY id LIMIT 1 + 1
SELECT id FROM t ORDER BY id LIMIT NULL
SELECT id, sum(n) OVER (ORDER BY id) FROM t ORDER BY id LIMIT 3
SELECT id FROM t QUALIFY row_number() OVER (ORDER BY id) > 2 ORDER BY id LIMIT 3
SELECT count(*) FROM t WHERE n > (SELECT avg(n) FROM t)
SELECT count(*) FROM t, t AS u
SELECT count(*) FROM (FROM t LIMIT 5)
WITH t AS (SELECT 1) SELECT count(*) FROM t
SELECT count(*) FROM t UNION ALL SELECT 1 ORDER BY 1
SELECT count(*) FROM t WHERE random() < 2
SELECT count(*) FROM t WHERE "at" < now()
SELECT count(*) FROM t WHERE day < current_date
SELECT count(*) FROM t WHERE age("at") > INTERVAL 1 DAY
SELECT s AS "user", count(*) FROM t WHERE user <> 'a' GROUP BY 1 ORDER BY 1
SELECT count(*) FROM t USING SAMPLE 5
SELECT count(*) FROM t TABLESAMPLE 5 ROWS
SELECT sum(g) FROM t AS u(g, id)
SELECT g, count(*) FROM t GROUP BY ROLLUP (g) ORDER BY ALL
SELECT g, grouping(g) FROM t GROUP BY g ORDER BY ALL
SELECT median(n), count(*) FROM t
SELECT geomean(id + 1) FROM t LIMIT 1
SELECT max(n, 2) FROM t
SELECT sum(n ORDER BY id) FROM t
SELECT avg("at") FROM t
SELECT max("at" - day) FROM t
SELECT count(*) FROM t GROUP BY s COLLATE nocase ORDER BY 1
SELECT count(DISTINCT s::VARCHAR COLLATE nocase) FROM t
SELECT max(s::ENUM('some longer text', 'b', 'a', 'B')) FROM t
SELECT DISTINCT ON (g) g, id FROM t ORDER BY g, id LIMIT 2
SELECT unnest(l) FROM t ORDER BY 1 LIMIT 3
SELECT * REPLACE (-id AS id) FROM t ORDER BY 1 LIMIT 3
SELECT st.* FROM t ORDER BY id LIMIT 3
SELECT max(COLUMNS('^[gn]$')) FROM t
SELECT g, sum(n) AS n FROM t GROUP BY g HAVING n > 0 ORDER BY g
SELECT id % 2, count(*) FROM t GROUP BY ALL HAVING id % 2 > 0
SELECT id % 2 AS odd, count(*) FROM t GROUP BY ALL HAVING odd > 0
SELECT -id AS id FROM t ORDER BY id + 0 LIMIT 3
SELECT {a: id, n: -id}.a FROM t ORDER BY id LIMIT 3`

func lines(cases string) []string { return strings.Split(strings.TrimSpace(cases), "\n") }

func TestStagesGiveTheStatementsAnswer(t *testing.T) {
	c := newCluster(t, *seed)
	c.load("t", edges)
	all := map[string]stage.Stages{}
	for i, sql := range lines(splitCases) {
		if testing.Short() && i%3 > 0 {
			continue
		}
		if _, stages, split := c.compare(sql); split {
			all[sql] = stages
		} else {
			t.Errorf("%s is not split", sql)
		}
	}
	if testing.Short() {
		return
	}
	// An empty table, on workers that run their leaves and then on none.
	c.load("t", edges+" WHERE i < 0")
	for sql, stages := range all {
		want := c.run(c.single, stage.Statement{SQL: sql})
		for _, streams := range [][]duck.Stream{nil, {c.workers[0].stream(func([]int) stage.Statement { return stages.Leaf })}} {
			c.check(c.broker.BindResult(stage.Leaves, stages.Leaf.Columns, streams))
			c.same(sql, stages, c.run(c.broker, stages.Final), want)
		}
	}
}

func TestWhatIsDoubtfulRunsWhole(t *testing.T) {
	c := newCluster(t, *seed)
	c.load("t", edges)
	for _, sql := range lines(wholeCases) {
		statement, err := c.broker.Prepare(sql)
		if err != nil {
			t.Errorf("%s: %v", sql, err)
			continue
		}
		if stages, split := stage.Split(c.broker, stage.Statement{SQL: sql, Columns: statement.Columns}); split {
			t.Errorf("%s is split into\n%s\n%s", sql, stages.Leaf.SQL, stages.Final.SQL)
		}
		statement.Close()
	}

	doubling := "SELECT id AS x0"
	for i := range 25 {
		doubling += fmt.Sprintf(", x%d + x%[1]d AS x%d", i, i+1)
	}
	if _, split := stage.Split(c.broker, stage.Statement{SQL: doubling + " FROM t LIMIT 1", Columns: make([]duck.Column, 26)}); split {
		t.Error("aliases that double at each step are written out")
	}
}

func TestEachStageGetsItsOwnParameters(t *testing.T) {
	c := newCluster(t, *seed)
	c.load("t", edges)
	for _, q := range []struct{ sql, values, leaf, final string }{
		{"SELECT g, count(*) FILTER (s = $3) FROM t WHERE id > $2 GROUP BY g HAVING sum(id) > $1 AND min(id) > $2 ORDER BY g LIMIT $4", "380 4 a 2", "a 4", "380 4"},
		{"SELECT sum(n * $2::INTEGER) + $1::INTEGER FROM t", "1 2", "2", "1"},
		{"SELECT id FROM t WHERE d < ? ORDER BY id DESC LIMIT ?::BIGINT OFFSET ?", "9.5 3 2", "9.5", ""},
		{"SELECT id // $1::INTEGER, count(*) FROM t GROUP BY 1 ORDER BY 1", "25", "25", ""},
		{sql: "SELECT max(coalesce(n, $1)) FROM t", values: "2"},
		{sql: "SELECT id FROM t ORDER BY id LIMIT $1", values: "2.6"},
	} {
		var arguments []duck.Argument
		for _, value := range strings.Fields(q.values) {
			arguments = append(arguments, duck.Argument{Text: value})
		}
		values := func(s stage.Statement) string {
			var texts []string
			for _, a := range s.Arguments {
				texts = append(texts, a.Text)
			}
			return strings.Join(texts, " ")
		}
		if _, stages, split := c.compare(q.sql, arguments...); split != (q.leaf != "") || values(stages.Leaf) != q.leaf || values(stages.Final) != q.final {
			t.Errorf("%s gave %+v and %v", q.sql, stages, split)
		}
	}
}

func TestLeavesSendLittle(t *testing.T) {
	c := newCluster(t, *seed)
	c.load("t", "SELECT range AS id FROM range(300)")
	for sql, want := range map[string]int{
		"SELECT avg(id), count(*) FROM t":                                    1,
		"SELECT id % 2, count(DISTINCT id % 4) FROM t GROUP BY 1 ORDER BY 1": 4,
		"SELECT id FROM t ORDER BY id DESC LIMIT 3 OFFSET 2":                 5,
	} {
		_, stages, _ := c.compare(sql)
		if got := len(c.run(c.workers[0].session, stages.Leaf).rows); got != want {
			t.Errorf("the leaf of %s has %d rows, and should have %d", sql, got, want)
		}
	}
}
